"""Whole jobs with `differential_privacy`, with real parties and no server."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from leveret_core.errors import LeveretError
from leveret_core.horizontal.private import budget as budgets
from leveret_core.horizontal.private.noise import unit
from leveret_core.horizontal.team import Team
from leveret_core.runtime.entry import run
from leveret_core.site.file import Site
from leveret_core.site.ledger import Ledger
from leveret_core.site.policy import SIMULATION
from tests.horizontal.clients import (
    breaking,
    deal,
    halves,
    logistic_job,
    network_job,
    same_tensors,
    table,
    train,
)
from tests.horizontal.private.accountant import exact_epsilon, renyi_epsilon
from tests.support.roles import Crash

pytestmark = pytest.mark.filterwarnings("ignore:Optimal order", "ignore:Full backward hook")

ROWS = table(3000)


def privacy(epsilon=3, **given):
    return {"differential_privacy": {"epsilon": epsilon, "delta": 1e-5, **given}}


def logistic(epsilon=3, given=None, **params):
    return logistic_job(**{"max_iter": 8, "learning_rate": 0.5} | params, **privacy(epsilon, **given or {}))


def spent(trained, party="bank"):
    return trained.ran[party].last.details["differential_privacy"]


def auc(trained, frame=ROWS):
    return roc_auc_score(frame.y, trained.outputs(frame)[:, 1])


def account(folder, party="bank"):
    unused = dict.fromkeys(("broker_url", "registry_url", "registry_token"), "")
    return Ledger(Site(party=party, state_dir=folder, **unused)).statement()["datasets"][0]


def raw_table(rows=9000):
    random = np.random.default_rng(0)
    income, year = random.lognormal(10.5, 0.6, rows), random.integers(2010, 2020, rows)
    days, town = random.integers(0, 900, rows), random.choice(["Leeds", "York", "Hull"], rows)
    signal = np.log(income) / 0.6 + (year - 2015) / 3 + days / 260 + 2 * (town == "York")
    frame = pd.DataFrame({"id": range(rows), "income": income.round(2), "year": year, "town": town})
    frame["opened"] = (np.datetime64("2021-01-01") + days).astype(str)
    frame["name"] = [f"person {row}" for row in range(rows)]
    frame["y"] = np.where(signal > np.quantile(signal, 0.7), "Late", "Paid")
    frame.loc[::10, "income"], frame.loc[1::10, "year"] = np.nan, -999
    frame.loc[5, ["income", "town"]], frame.loc[6, "y"] = [9.87654321e11, "Lundy"], "Jailed"
    return frame


def test_a_raw_table_trains_and_nothing_rare_or_exact_leaves_a_client(monkeypatch):
    frame, notes, sums, noisy = raw_table(), [], [], []
    send, add, noised = Team._send_note, Team.add, budgets.noised
    monkeypatch.setattr(Team, "_send_note", lambda *all, **how: notes.append(all[1]) or send(*all, **how))
    monkeypatch.setattr(budgets, "noised", lambda *given: noisy.append(out := noised(*given)) or out)

    def adding(team, words):
        sums.append(any(words is one for one in noisy) or not words.any())
        return add(team, words)

    monkeypatch.setattr(Team, "add", adding)
    monkeypatch.setattr(Team, "_add_integers", None)
    job = logistic(max_iter=20) | {"validation_fraction": 0.2}
    trained = train(job, halves(frame), parties={"bank": {"special_values": [-999]}})
    manifest, found = trained.bundle.manifest, spent(trained)
    public = (
        repr(notes) + manifest.model_dump_json() + "".join(repr(one.last) for one in trained.ran.values())
    )
    assert len(sums) > 40 and all(sums)
    assert not [secret for secret in ("Lundy", "Jailed", "person ", "98765432") if secret in public]
    assert manifest.classes == ["Late", "Paid"] and manifest.reference is None
    columns = {one["name"]: one for one in manifest.preprocessing["columns"]}
    assert columns["town"]["categories"] == ["Hull", "Leeds", "York"] and "name" not in columns
    assert columns["income"]["bounds"][1] < 1e7 and abs(columns["year"]["mean"] - 2014.5) < 3
    assert auc(trained, frame.assign(y=frame.y == "Paid")) > 0.9
    assert manifest.metrics["validate"]["auc"] > 0.7 and not trained.ran["north"].last.metrics
    assert trained.progress.loss is None and "local_metrics" not in trained.progress.details
    assert manifest.differential_privacy.model_dump(mode="json") == found == spent(trained, "north")
    assert 2.99 < found["epsilon"] <= 3 and found["steps"] == 20 and found["outside"]
    assert renyi_epsilon(found["charges"], found["rdp_order"], 9e-6) == pytest.approx(
        found["epsilon"], abs=2e-4
    )


def test_one_row_moves_each_sum_no_further_than_its_charge_allows(monkeypatch):
    """The noise is taken out, and the second job hears the first one's sums, so both take the same path."""
    frame = raw_table(3000).drop(index=6, columns="name").assign(w=lambda rows: 1 + rows.id % 3)
    odd = {
        "id": -1,
        "income": -1e30,
        "year": 7e9,
        "town": "York",
        "opened": "1950-01-01",
        "y": "Late",
        "w": 1e9,
    }
    sent, heard = {"bank": [], "north": []}, {"bank": [], "north": []}

    def recording(budget, values, deviation):
        words = budget._team.add(np.rint(values / unit(deviation)).astype(np.int64))
        party = budget._ctx.party
        sent[party].append((values, deviation, budget.charges))
        heard[party].append(words * unit(deviation))
        return heard[party][len(sent[party]) - 1]

    monkeypatch.setattr(budgets.Budget, "paid_total", recording)
    given = {"classes": ["Late", "Paid"], "categories": {"town": ["York", "Hull"]}}
    job, runs = logistic(8, given, max_iter=3) | {"class_weight": "balanced"}, []
    for extra in ([], [odd]):
        bank, north = halves(frame)
        train(job, [pd.concat([bank, pd.DataFrame(extra)]), north], parties={"bank": {"weight": "w"}})
        runs.append(sent["bank"])
        sent.update(bank=[], north=[])
    moves, before = {}, []
    for (values, deviation, charges), (others, *_) in zip(*runs, strict=True):
        (charge,), before = [one for one in charges if one not in before], charges
        moved = np.linalg.norm(values - others) / (deviation / charge.noise_multiplier)
        moves[charge.what] = max(moves.get(charge.what, 0), moved)
    assert set(moves) == {"weights", "rows", "columns", "training", "metrics"}
    assert all(0.5 < moved <= 1 + 1e-6 for moved in moves.values()), moves


def test_every_client_adds_noise_of_the_stated_size_that_no_seed_repeats():
    """With inputs of 0, one step of plain SGD leaves nothing but the noise in the weights."""
    frame = pd.DataFrame(0.0, range(200), [f"x{at}" for at in range(200)]).assign(y=[0, 1] * 100)
    job = logistic(20, {"max_grad_norm": 2}, optimizer="sgd", learning_rate=1, max_iter=1, penalty="none")
    one, other = (train(job | {"scale": "none"}, halves(frame)) for _ in range(2))
    weights = [each.bundle.tensors["weight"][0] for each in (one, other)]
    expected = spent(one)["noise_multiplier"] * 2 * np.sqrt(2) / one.progress.rows
    assert weights[0].std() == pytest.approx(expected, rel=0.23) and abs(np.corrcoef(weights)[0, 1]) < 0.4


def test_what_a_crash_loses_stays_charged_even_at_a_site_that_was_restored(tmp_path):
    def restoring(ctx):
        if ctx.party == "bank" and ctx.link.session.attempt == 2:
            for name in ("ledger.db", "ledger.begun"):
                (tmp_path / name).unlink()
        return run(ctx)

    sites = {"bank": {"state_dir": tmp_path}}
    trained = train(logistic(), halves(ROWS), role=breaking(3, 5, then=restoring), sites=sites, tidy=True)
    found = spent(trained)
    assert (found["steps"], trained.progress.steps) == (8, 6) and 2.99 < found["epsilon"] <= 3
    assert "2 of 8 steps were lost" in " ".join(trained.progress.warnings) and auc(trained) > 0.85
    assert account(tmp_path)["epsilon_spent"] == found["epsilon"]


def crashing_at(what, times):
    def role(ctx):
        charge = ctx.releases.charge

        def charging(progress, now):
            charge(progress, now)
            if ctx.party == "north" and sum(one.steps for one in now.charges if one.what == what) == due:
                raise Crash

        due = ctx.link.session.attempt if ctx.link.session.attempt <= times else None
        ctx.releases.charge = charging
        return run(ctx)

    return role


@pytest.mark.long
def test_a_survey_is_charged_again_and_endless_crashes_fail_the_job_within_its_epsilon(tmp_path):
    found = spent(train(logistic(), halves(ROWS), role=crashing_at("columns", 1), tidy=True))
    assert found["charges"][0]["steps"] == 2 and found["steps"] == 8 and found["epsilon"] <= 3
    sites = {"north": {"state_dir": tmp_path}}
    with pytest.raises(LeveretError, match="used up"):
        train(logistic(), halves(ROWS), role=crashing_at("rows", 9), sites=sites, tidy=True)
    assert 0.3 < account(tmp_path, "north")["epsilon_spent"] < 1.5


@pytest.mark.long
def test_a_host_that_leaves_and_returns_with_nothing_keeps_the_same_account():
    job, absences = logistic(min_clients=2), [(), ("south",), ()]
    trained = train(job, deal(ROWS), role=breaking(3, 5), absences=absences, tidy=True)
    assert [len(one["clients"]) for one in trained.bundle.manifest.participation] == [3, 2, 3]
    assert spent(trained, "south") == spent(trained) and spent(trained)["epsilon"] <= 3
    assert "set aside" not in " ".join(trained.progress.warnings) and auc(trained) > 0.85


@pytest.mark.long
def test_the_model_forgets_a_day_order_that_a_late_host_does_not_share():
    days = pd.Timestamp("2001-01-01") + pd.to_timedelta(np.arange(len(ROWS)), "D")
    frames = [
        frame.assign(since=frame.since.dt.strftime(order))
        for frame, order in zip(deal(ROWS.assign(since=days)), ["%d/%m/%Y"] * 2 + ["%m/%d/%Y"], strict=True)
    ]
    absences = [["south"], (), ["south"]]
    trained = train(logistic(min_clients=2), frames, role=breaking(2, 4), absences=absences, tidy=True)
    assert trained.bundle.manifest.preprocessing["styles"]["since"]["date_order"] is None
    assert "'since' in different orders" in " ".join(trained.progress.warnings)


def test_a_check_and_a_faulty_job_spend_nothing_and_a_profile_is_refused(tmp_path):
    sites = {"bank": {"state_dir": tmp_path}}
    checked = train(logistic(), halves(ROWS), kind="check", sites=sites).progress
    assert (checked.phase, checked.rows, checked.details) == ("checked", None, {"estimate": None})
    with pytest.raises(LeveretError, match="'agee', which is no column"):
        train(logistic(given={"bounds": {"agee": [0, 1]}}), halves(ROWS), sites=sites)
    with pytest.raises(LeveretError, match="profile's counts are exact"):
        train(logistic(), halves(ROWS), kind="profile", sites=sites)
    assert account(tmp_path)["epsilon_spent"] == 0
    poor = {"north": {"policy": SIMULATION.model_copy(update={"epsilon_budget": 2})}}
    for kind in ("check", "train"):
        with pytest.raises(LeveretError, match=r"north .* would cost 3 .*epsilon_budget"):
            train(logistic(), halves(ROWS), kind=kind, sites=poor)


@pytest.mark.long
def test_early_stopping_is_charged_in_full_and_a_warm_start_names_its_parent():
    job = logistic(max_iter=40, early_stopping_rounds=1) | {"validation_fraction": 0.3}
    parent = train(job, halves(table(9000)))
    assert parent.progress.steps < 40 and 2.99 < spent(parent)["epsilon"] <= 3
    assert spent(parent)["charges"][-1]["what"] == "early stop"
    child = train(logistic(), halves(ROWS), parent=parent)
    assert "warm_start" in spent(child)["outside"][-1] and auc(child) > 0.85
    assert child.bundle.manifest.preprocessing == parent.bundle.manifest.preprocessing
    plain = train(logistic_job(), halves(ROWS), parent=parent)
    assert plain.bundle.manifest.differential_privacy is None and auc(plain) > 0.9
    assert "has no differential" in " ".join(train(logistic(), halves(ROWS), parent=plain).progress.warnings)


@pytest.mark.long
def test_class_weights_shift_the_scores_as_they_do_without_noise():
    frame = table(9000, 5).assign(y=lambda rows: rows.y == 4)
    job = logistic(8, max_iter=40) | {"class_weight": "balanced"}
    private, plain = (
        train(one, halves(frame)) for one in (job, logistic_job() | {"class_weight": "balanced"})
    )
    assert private.outputs(frame)[:, 1].mean() == pytest.approx(plain.outputs(frame)[:, 1].mean(), abs=0.04)
    assert json.dumps(private.bundle.manifest.classes) == json.dumps(plain.bundle.manifest.classes)


@pytest.mark.long_but_first
@pytest.mark.parametrize("classes", [2, 3, 0])
def test_a_network_trains_through_a_crash(classes):
    frame = table(3000, classes)
    job = network_job(
        max(1, 3 * (classes == 3)), {"layer": "Dropout", "p": 0.1}, batch_size=150, **privacy(8)
    )
    job |= {"loss": {"loss_fn": "MSELoss"}} if not classes else {}
    trained = train(job, halves(frame), role=breaking(2), sites={"north": {"compute": {"ranks": 2}}})
    found, outputs = spent(trained), trained.outputs(frame)
    assert (outputs.argmax(axis=1) == frame.y).mean() > 0.7 if classes else np.std(outputs - frame.y) < 1
    assert found["sample_rate"] < 0.2 and trained.progress.steps == found["steps"] * 4 // 5
    assert 0.7 * 8 < exact_epsilon(found["charges"], 9e-6) < found["epsilon"] <= 8
    assert same_tensors(trained.bundle.tensors, trained.ran["north"].returned.bundle.tensors)
    assert "one process" in " ".join(trained.ran["north"].last.warnings)


@pytest.mark.long
@pytest.mark.parametrize("multi_class", ["multinomial", "ovr"])
def test_logistic_regression_takes_several_classes_and_batches(multi_class):
    frame, job = table(3000, 3), logistic(8, batch_size=300, multi_class=multi_class, penalty="l1")
    assert (train(job, halves(frame)).outputs(frame).argmax(axis=1) == frame.y).mean() > 0.7
