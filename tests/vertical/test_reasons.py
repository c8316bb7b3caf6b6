"""What the parties agree to, and what a query for reasons shows them."""

import json
import math
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from leveret_core.crypto.shared_layer import open_shares
from leveret_core.errors import LeveretError
from leveret_core.jobs.orders import Order, Request
from leveret_core.runtime.entry import run
from leveret_core.site.policy import SIMULATION, Policy
from leveret_core.site.reason_log import DAYS, ReasonLog
from leveret_core.vertical import pace
from leveret_core.vertical.network.design import GuestDesign
from leveret_core.vertical.network.guest_learner import LAYER
from leveret_core.vertical.network.layer import HostEnd
from leveret_core.vertical.reasons import Briefed, Briefing, Query, Ranked
from leveret_core.vertical.regression.job import RegressionJob
from tests.support.roles import Crash, run_roles
from tests.support.vertical import (
    LATTICE,
    PAILLIER,
    parts,
    predict,
    record,
    save,
    small_job,
    train,
    write_tables,
)
from tests.vertical.regression.tables import deal, explained, table
from tests.vertical.regression.test_scorecards import bin_of

REASONS = ["reason_1", "reason_2", "reason_3"]


def listed(effects):
    """The three strongest of those above 0. Of equal ones, the first column's comes first."""
    effects = effects.assign(none=0.0)
    order = np.argsort(-effects.to_numpy().round(9), axis=1, kind="stable")[:, :3]
    return np.where(
        np.take_along_axis(effects.to_numpy(), order, 1) > 1e-9, effects.columns.to_numpy()[order], ""
    )


@pytest.fixture(scope="module")
def card(tmp_path_factory):
    """Its effects are the points that a row lacks against each column's mean."""
    folder, frame = tmp_path_factory.mktemp("card"), table(rows=1000)
    job = deal(folder, frame, scorecard={"decimals": 6}, selection=None, tol=0.01, top={"positive_label": 0})
    ran, effects = train(job, folder), {}
    for party in job["parties"]:
        for column in (one for one in explained(ran, party).columns if one.party == party and one.bins):
            points = bin_of(column, frame[column.column]).points.to_numpy()
            effects[f"{party}:{column.column}"] = points.mean() - points
    return SimpleNamespace(job=job, folder=folder, ran=ran, frame=frame, effects=pd.DataFrame(effects))


def reasons(card, state_dir, datasets=None, role=run, submitter="bank", party="bureau", **rules):
    sites = {party: {"policy": SIMULATION.model_copy(update=rules), "state_dir": state_dir}}
    options = {"reasons": 3, "sites": sites, "datasets": datasets, "role": role, "tidy": True}
    return predict(card.job, card.folder, card.ran, submitter=submitter, **options).astype(object).fillna("")


def test_a_host_counts_and_logs_each_query_and_past_its_limit_counts_as_one_column(card, tmp_path):
    found = reasons(card, tmp_path, reasons_per_id=2)
    np.testing.assert_array_equal(found[REASONS], listed(card.effects))
    assert list(found)[-5:] == ["points", "unexplained", *REASONS] and not found.unexplained.any()

    save(card.folder, twice=card.frame.iloc[[*range(50), *range(50)]])
    found = reasons(card, tmp_path, {"bank": "twice"}, reasons_per_id=2)
    whole = card.effects.filter(like="bank").assign(
        **{"bureau:*": card.effects.filter(like="bureau").sum(axis=1)}
    )
    np.testing.assert_array_equal(found[REASONS], [*listed(card.effects)[:50], *listed(whole)[:50]])
    assert found.unexplained.tolist() == [""] * 50 + ["bureau"] * 50
    first, second = map(json.loads, (tmp_path / "audit.jsonl").read_text().splitlines())
    assert (first["action"], first["submitter"], first["given"]) == (
        "reasons",
        "bank",
        card.frame.id.tolist(),
    )
    assert second["given"] == second["withheld"] == card.frame.id[:50].tolist()


@pytest.mark.parametrize("party", ["bureau", "bank"])
def test_unless_both_sites_allow_them_a_host_hears_nothing_of_them(card, tmp_path, party):
    def role(ctx):
        heard, outcome = record(ctx, "receive", Briefing, Query), run(ctx)
        assert not heard and ("policy.allow_reasons" in " ".join(ctx.progress.warnings)) == (
            ctx.role == "guest"
        )
        return outcome

    found = reasons(card, tmp_path, role=role, party=party, allow_reasons=Policy().allow_reasons)
    assert {*found.unexplained} == {"bureau"} and {*found.reason_1} == {
        "",
        *card.effects.filter(like="bank"),
        "bureau:*",
    }


def test_only_the_guest_may_ask(card, tmp_path):
    with pytest.raises(LeveretError, match="Only its guest, bank, may ask"):
        reasons(card, tmp_path, submitter="bureau")


def test_a_resumed_job_gives_the_same_reasons_and_a_repeated_query_counts_again(card, tmp_path, monkeypatch):
    monkeypatch.setattr(pace, "SECONDS", 0)
    monkeypatch.setattr(RegressionJob, "scored_at_once", 300)

    def role(ctx):
        ctx._checkpoint_seconds, receive, replies = 0, ctx.link.receive, []

        def dying_in_the_second_query(*arguments):
            replies.append(receive(*arguments))
            if ctx.link.session.attempt == 1 and sum(isinstance(one, Ranked) for one in replies) == 2:
                raise Crash
            return replies[-1]

        ctx.link.receive = dying_in_the_second_query
        return run(ctx)

    found = reasons(card, tmp_path / "ample", role=role, reasons_per_id=2)
    np.testing.assert_array_equal(found[REASONS], listed(card.effects))
    found = reasons(card, tmp_path / "scarce", role=role, reasons_per_id=1)
    assert found.unexplained.tolist() == [""] * 300 + ["bureau"] * 300 + [""] * 400


def test_sessions_and_jobs_that_ask_at_once_share_one_limit(card, tmp_path):
    order = Order(request=Request(id="job", job=card.job), submitter="bank", created_at=0)
    policy = Policy(allow_reasons=True, reasons_per_id=3)
    with ThreadPoolExecutor(8) as pool:
        granted = pool.map(lambda _: ReasonLog(tmp_path, order).grant(policy, ["7", "8"]), range(8))
        assert sum(granted).tolist() == [3, 3]


@pytest.mark.parametrize("cipher", [LATTICE, PAILLIER], ids=["lattice", "paillier"])
def test_an_encrypted_cue_is_fresh_and_its_noise_is_there_and_repeats(tmp_path, monkeypatch, cipher):
    def role(ctx):
        heard, slopes = record(ctx, "receive", Query, Briefed), HostEnd.slopes

        def noting(self, cue, rows):
            ctx.note("slopes", found := slopes(self, cue, rows))
            return found

        HostEnd.slopes = noting
        outcome = run(ctx)
        ctx.note("heard", heard[0].cue["gradient"] if ctx.role == "host" else heard[0].payload["share"])
        return outcome

    def asked():
        datasets, options = {name: name for name in ran}, {"reasons": 3, "submitter": "bank"}
        found = run_roles(
            role, job, tmp_path, kind="predict", models=parts(ran), datasets=datasets, **options
        )
        return [one.notes["heard"] for one in found.values()], found["bureau"].notes["slopes"]

    # Its top is linear, so every row's true gradient is the same product of the weights.
    write_tables(tmp_path, 20, "regression")
    job = small_job("regression", encrypt_param=cipher, epochs=1)
    job["interactive"]["activation"] = "none"
    ran = train(job, tmp_path)
    (sent, slopes), (sent_again, slopes_again) = asked(), asked()
    assert all(one != other for one, other in zip(sorted(sent), sorted(sent_again), strict=True))
    np.testing.assert_array_equal(slopes, slopes_again)
    design, guest = GuestDesign.of(parts(ran)["bank"]), parts(ran)["bank"].tensors
    settings = design.cipher.layer(6)
    weights = open_shares(settings, guest[LAYER + "bureau"], parts(ran)["bureau"].tensors["share"])
    (top,) = (tensor[0] for name, tensor in guest.items() if name.startswith("top") and tensor.ndim == 2)
    unit = 2.0 ** (math.frexp(np.abs(top).max())[1] - settings.operand_bits)
    noise = (slopes - np.round(top / unit) * unit @ weights.T) / unit
    assert 0.1 < np.abs(noise).max() <= 0.5


def test_queries_expire_and_a_damaged_count_gives_no_reasons(card, tmp_path):
    order = Order(request=Request(id="job", job=card.job), submitter="bank", created_at=0)
    policy, log = Policy(allow_reasons=True, reasons_per_id=1), ReasonLog(tmp_path, order)
    granted = [log.grant(policy, ["7"], day * 86_400)[0] for day in (1, 2, 1 + DAYS, 2 + DAYS)]
    assert granted == [True, False, False, True] and not log.grant(Policy(), ["8"])[0]
    (other := tmp_path / "other").mkdir()
    (other / "reasons.db").write_text("damaged" * 100)
    with pytest.raises(LeveretError, match="cannot count"):
        ReasonLog(other, order).grant(policy, ["7"])
