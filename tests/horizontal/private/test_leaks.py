"""Ways by which one row could show beside the noisy sums, or a sum be charged too little."""

from types import SimpleNamespace

import numpy as np
import pytest
from pydantic import ValidationError
from scipy.stats import norm

from leveret_core.errors import InputError, LeveretError
from leveret_core.horizontal.private import client, descent, survey
from leveret_core.horizontal.private.accounting import Accountant
from leveret_core.horizontal.private.budget import Budget
from leveret_core.horizontal.team import Team
from leveret_core.jobs.private import Charge
from leveret_core.runtime.entry import run
from tests.horizontal.clients import halves, table, train
from tests.horizontal.private.test_jobs import ROWS, logistic, spent

pytestmark = pytest.mark.filterwarnings("ignore:Optimal order", "ignore:Full backward hook")


def test_only_its_owner_hears_how_many_rows_are_faulty():
    ran = {}

    def role(ctx):
        ran[ctx.party] = ctx._sink
        return run(ctx)

    bank, north = halves(ROWS)
    frames, parties = [bank, north.assign(w=[-1] * 137 + [1] * 1363)], {"north": {"weight": "w"}}
    with pytest.raises(LeveretError, match="only north is told why") as caught:
        train(logistic(), frames, kind="check", parties=parties, role=role, tidy=True)
    assert "137" not in caught.value.message + repr(ran["north"].last.problems)
    assert "137 rows" in ran["north"].notes["error_detail"]


def test_a_row_of_no_listed_class_shows_in_no_check_and_many_are_warned_of():
    frame = ROWS.assign(y=np.where(ROWS.y, "Late", "Paid"))
    frame.loc[2000, "y"], job = "Jailed", logistic(given={"classes": ["Late", "Paid"]})
    checked = train(job, halves(frame), kind="check").ran
    assert checked["north"].notes["rows_left_out"].startswith("1 for training and 0")
    assert not checked["bank"].notes and checked["north"].last.warnings == checked["bank"].last.warnings
    frame.loc[:499, "y"] = "Payed"
    (warning,) = [one for one in train(job, halves(frame)).progress.warnings if "left out" in one]
    assert abs(int(warning.split()[1]) - 501) < 100


@pytest.mark.long
def test_rows_that_a_warm_start_cannot_use_are_not_dropped_in_silence():
    parent, (bank, north) = train(logistic(), halves(ROWS)), halves(ROWS)
    child = train(logistic(), [bank, north.assign(y=north.y + 2)], parent=parent)
    assert "rows were left out" in " ".join(child.progress.warnings)
    assert child.ran["north"].notes["rows_left_out"].startswith("1,500 for")


def test_a_class_is_told_alike_whether_or_not_one_label_has_a_fraction(monkeypatch):
    frame, told, exchange = table(3000, 3).astype({"y": float}), [], Team.exchange
    frame.loc[7, "y"] = 1.5
    monkeypatch.setattr(Team, "exchange", lambda team, note: told.append(note) or exchange(team, note))
    train(logistic(max_iter=1), halves(frame))
    names = [repr([name for name, _ in note[0]]) for note in told if note and str(note).startswith("[[[")]
    assert names == ["[0, 1, 2]"] * 2


def test_without_ids_nothing_in_the_file_or_the_job_says_who_is_held_out(monkeypatch):
    """By a row's place or its label's type, one more row would move others in or out."""
    held, agree = [], client.agree_on_rows

    def agreeing(ctx, *given):
        rows = agree(ctx, *given)
        held.extend([{*rows.validate.column("x1")}] * (ctx.party == "bank"))
        return rows

    monkeypatch.setattr(client, "agree_on_rows", agreeing)
    for _ in range(2):  # The harness makes new keys each time.
        train(logistic() | {"validation_fraction": 0.3}, halves(ROWS.drop(columns="id")), kind="check")
    assert abs(len(held[0]) - 450) < 110 and abs(len(held[0] & held[1]) - 135) < 70


def test_a_plan_from_the_guest_cannot_make_a_sum_over_all_rows_cheaper(monkeypatch):
    plan_of = descent.plan_of

    def cheap(*given):
        plan = plan_of(*given)
        return plan.model_copy(update={"scoring": plan.scoring.model_copy(update={"sample_rate": 0.5})})

    monkeypatch.setattr(descent, "plan_of", cheap)
    charges = spent(train(logistic(max_iter=2), halves(ROWS)), "north")["charges"]
    assert [one["sample_rate"] for one in charges if one["what"] == "metrics"] == [1]


@pytest.mark.parametrize("wrong", [{"max_weight": -1}, {"class_weights": [2]}, {"class_weights": [np.nan]}])
def test_findings_from_the_guest_cannot_lift_a_rows_weight(wrong):
    sound = {"classes": None, "rows": 9, "clients": 2, "total_weight": 9, "preprocessor": {}}
    sound |= {"max_weight": 1, "class_weights": [1]}
    survey.Findings.model_validate(sound)
    with pytest.raises(ValidationError):
        survey.Findings.model_validate(sound | wrong)


def bare_budget():
    budget = Budget.__new__(Budget)
    budget.accountant, budget.charges, budget._ctx = Accountant(3, 1e-5), [], SimpleNamespace(party="bank")
    return budget


def test_no_charge_gives_budget_back():
    with pytest.raises(InputError, match="used up"):
        bare_budget().spend(Charge(what="training", noise_multiplier=9).model_copy(update={"steps": -5}))


@pytest.mark.parametrize(("share", "columns"), [(0.05, 1), (0.0625, 30)])
def test_as_many_searches_as_the_budget_holds_name_a_lone_row_within_a_tenth_of_delta(share, columns):
    budget = bare_budget()
    charge = budget.share("classes", share)
    passes = norm.sf(budget.fewest(charge, columns), 1, charge.noise_multiplier * np.sqrt(columns))
    assert 0.9e-6 < passes * columns / share <= 1e-6
