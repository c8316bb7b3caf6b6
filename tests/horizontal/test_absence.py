"""`min_clients`, between real roles: the model after a client has gone or come, and the sums taken."""

import itertools
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from leveret_core.crypto.masks import Masks, accumulate
from leveret_core.errors import LeveretError
from leveret_core.horizontal import set_aside as aside
from leveret_core.horizontal.client import Client
from leveret_core.horizontal.messages import Share
from leveret_core.horizontal.team import Team
from leveret_core.jobs.orders import Order, Request
from leveret_core.jobs.parse import parse_job
from leveret_core.runtime.attendance import terms_of
from leveret_core.runtime.entry import run
from leveret_core.site.policy import Policy
from tests.horizontal.clients import (
    COLUMNS,
    NAMES,
    algorithm_of,
    breaking,
    deal,
    logistic_job,
    network_job,
    same_tensors,
    table,
    train,
    trees_job,
)
from tests.support.jobs import horizontal
from tests.support.roles import Crash

FRAME = table(1000)
THREE, FIVE = deal(FRAME), deal(FRAME, 200, 400, 600, 800)
LR, TREES, NN = logistic_job(min_clients=2), trees_job(min_clients=2), network_job(min_clients=2)
ADAM = logistic_job(
    min_clients=2, optimizer="adam", learning_rate=0.2, max_iter=6, batch_size=64, aggregate_iters=2
)


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


def going(job, frames, moments, absences, **options):
    options = {"checkpoint_seconds": 0, "tidy": True} | options
    return train(job, frames, role=breaking(*moments), absences=absences, **options)


def periods(trained):
    found = trained.bundle.manifest.participation
    assert found == trained.progress.details["participation"]
    return [(one["first_round"], one["last_round"], len(one["clients"])) for one in found]


def said(trained):
    return " ".join(trained.progress.warnings)


@pytest.mark.parametrize("job", [long(LR), TREES, long(NN), long(ADAM)], ids=algorithm_of)
def test_with_everyone_there_the_model_is_that_without_min_clients_also_after_a_crash(job):
    plain = train(job | {"params": job["params"] | {"min_clients": None}}, THREE)
    trained = going(job, THREE, [3], [()])
    assert same_tensors(trained.bundle.tensors, plain.bundle.tensors)
    assert trained.progress.warnings == [] and len(periods(trained)) == 1
    assert trained.ran["bank"].notes["checkpointed"][-1] == trained.progress.steps
    assert "checkpointed" not in plain.ran["bank"].notes
    assert plain.bundle.manifest.participation is None and "participation" not in plain.progress.details


@pytest.mark.parametrize("job", [TREES, long(LR), long(NN), long(ADAM)], ids=algorithm_of)
def test_a_client_that_comes_back_gets_the_model_and_counts_again(job):
    last = 5 if job is ADAM else 4
    trained = going(job, THREE, [3, last], [(), ["south"], ()])
    assert periods(trained)[:2] == [(1, 2, 3), (3, last - 1, 2)] and periods(trained)[2][::2] == (last, 3)
    assert "lacks the rows of south in round" in said(trained) and trained.progress.rows == 1000
    assert same_tensors(trained.bundle.tensors, trained.ran["south"].returned.bundle.tensors)
    assert roc_auc_score(FRAME.y, trained.outputs(FRAME)[:, 1]) > 0.93
    if job is LR:
        assert trained.outputs(FRAME) == pytest.approx(train(LR, THREE).outputs(FRAME), abs=1e-6)


def test_the_solver_ends_at_the_optimum_of_the_rows_that_count_under_the_first_scaling():
    def kept(ctx):
        outcome = run(ctx)
        ctx.note("secret", ctx.random.lasting_key)
        return outcome

    options = {"absences": [(), ["west"]], "checkpoint_seconds": 0, "tidy": True}
    trained = train(LR, FIVE, role=breaking(3, then=kept), **options)
    secrets = [trained.ran[name].notes["secret"] for name in NAMES[:4]]
    rows = pd.concat(
        own[~aside.set_aside(secret, NAMES[:4], own.id)] for own, secret in zip(FIVE, secrets, strict=False)
    )
    assert 660 < len(rows) == trained.progress.rows < 780
    scaled = (rows[COLUMNS] - FRAME[COLUMNS].mean()) / FRAME[COLUMNS].std(ddof=0)
    theirs = LogisticRegression(C=1 / (1e-4 * len(rows)), tol=1e-10).fit(scaled, rows.y)
    assert trained.outputs(rows) == pytest.approx(theirs.predict_proba(scaled), abs=1e-5)
    assert "converged without west" in said(trained) and "set aside 5% to 15%" in said(trained)


@pytest.mark.long
def test_trees_keep_their_first_rounds_their_bins_and_a_class_that_only_the_absent_client_had():
    frames = [*deal(FRAME, 500), table(100, seed=1).assign(y=2)]
    whole, trained = train(TREES, frames), going(TREES, frames, [3], [(), ["south"]])
    ours, theirs = trained.bundle.tensors, whole.bundle.tensors
    end = theirs["tree_start"][2 * 3]
    assert np.array_equal(ours["value"][:end], theirs["value"][:end]) and len(ours["tree_start"]) == 16
    assert trained.bundle.manifest.preprocessing == whole.bundle.manifest.preprocessing
    assert trained.bundle.manifest.classes == [0, 1, 2] and "With two clients" in said(trained)


@pytest.mark.long
def test_a_client_that_never_came_or_went_at_the_very_end_is_named():
    never, late = going(LR, THREE, [], [["south"]]), going(TREES, THREE, ["scoring"], [(), ["south"]])
    assert "lacks the rows of south, which took part in none" in said(never)
    assert periods(late) == [(1, 5, 3)] and "The model lacks" not in said(late)
    assert "metrics and distributions for drift lack the rows of south" in said(late)
    assert late.bundle.manifest.reference["rows"] == late.progress.rows < 800


def test_a_client_that_missed_the_final_checkpoint_hears_that_there_is_nothing_to_do():
    def role(ctx):
        if ctx.is_concluded():
            ctx.flush()
            return "concluded", ctx.result
        ctx.conclude({"of": ctx.party})
        raise Crash

    ran = train(LR, THREE, role=role, absences=[["south"], ()], tidy=True).ran
    assert ran["north"].returned == ("concluded", {"of": "north"})
    assert ran["south"].returned == ("concluded", None)
    assert ran["bank"].last.details["uncounted"] == ["south"]


@pytest.mark.long
def test_a_client_that_first_comes_late_must_fit_the_classes_that_were_agreed():
    assert periods(going(TREES, THREE, [3], [["south"], ()])) == [(1, 2, 2), (3, 5, 3)]
    with pytest.raises(LeveretError) as caught:
        going(TREES, [*THREE[:2], THREE[2].assign(y=7)], [3], [["south"], ()])
    assert caught.value.party == "south" and caught.value.code != "internal_error"


def test_early_stopping_compares_only_scores_of_the_same_rows():
    """The validation rows that remain are harder, so no later round would beat the first two."""
    job = trees_job(min_clients=2, early_stopping_rounds=2, num_trees=8, metrics=["log_loss"])
    hard = table(100, seed=2).assign(y=[0, 1] * 50)
    trained = going(job, THREE, [3], [(), ["south"]], validate={"bank": hard, "south": table(900, seed=3)})
    assert (trained.progress.details["best_epoch"], len(trained.progress.history)) == (3, 5)
    assert "south in round 3 of 3" in said(trained)


@pytest.mark.long
def test_early_stopping_that_loses_all_of_its_rows_says_so():
    job = trees_job(min_clients=2, early_stopping_rounds=2)
    trained = going(job, THREE, [3], [(), ["south"]], validate={"south": table(100, seed=3)})
    assert len(trained.progress.history) == 5 and "no rows to validate on without south" in said(trained)


@pytest.mark.long
@pytest.mark.parametrize("job", [LR, TREES, NN], ids=algorithm_of)
def test_folds_class_weights_and_a_warm_start_outlive_a_client(job):
    asked = job | {
        "class_weight": "balanced",
        "params": job["params"] | {"cv_param": {"need_cv": True, "n_splits": 2}},
    }
    trained = going(asked, THREE, [3, "training"], [(), ["south"], ()], parent=train(job, THREE))
    folds = trained.progress.details["cv"]["folds"]
    assert [len(one["clients"]) for one in folds[0]["participation"]] == [3, 2]
    assert min(fold["metrics"]["auc"] for fold in folds) > 0.9 and len(periods(trained)) == 1
    assert "Cross-validation lacks the rows of south" in said(trained) and "The model lacks" not in said(
        trained
    )


def test_a_fold_that_was_trained_with_a_client_and_scored_without_it_says_so(monkeypatch):
    def scoring(client, *args, score=Client._score):
        if client._ctx.link.session.attempt == 1 and client._folds:
            raise Crash
        return score(client, *args)

    monkeypatch.setattr(Client, "_score", scoring)
    job = trees_job(min_clients=2, num_trees=1, cv_param={"need_cv": True, "n_splits": 2})
    trained = going(job, THREE, [], [(), ["south"]])
    first, second = trained.progress.details["cv"]["folds"]
    assert {len(one["clients"]) for fold in (first, second) for one in fold["participation"]} == {3}
    assert first["rows"] + second["rows"] < 950
    assert ("uncounted" in first, second["uncounted"]) == (False, ["south"])
    assert "The row count and metrics of fold 2 lack the rows of south." in trained.progress.warnings


def record(monkeypatch, folder):
    """Have each party write down, by attempt, what the arbiter receives and what lies under the masks."""

    def write(ctx, what, value):
        with (folder / f"{ctx.link.session.attempt} {what}").open("ab") as file:
            np.save(file, value)

    add, share = Team._add_words, Team._share_secret

    def adding(team, words):
        write(team._ctx, f"plain {team._ctx.party}", words)
        return add(team, words)

    def sharing(team, pair_secrets):
        secret = share(team, pair_secrets)
        write(team._ctx, f"secret {team._ctx.party}", np.frombuffer(secret, np.uint8))
        return secret

    monkeypatch.setattr(Team, "_add_words", adding)
    monkeypatch.setattr(Team, "_share_secret", sharing)
    return write


def read(folder):
    found = defaultdict(list)
    for path in folder.iterdir():
        with path.open("rb") as file:
            while file.peek():
                found[path.name].append(np.load(file))
    return found


def added(parts):
    total = parts[0].copy()
    for part in parts[1:]:
        accumulate(total, part)
    return total


def exposed(job, late_share, monkeypatch, folder):
    """The sums of an arbiter that is given the clients' common mask, from which a client's part follows.

    South's share number `late_share` arrives only after the others have given it up. South later comes back.
    """
    write, absences = record(monkeypatch, folder), [(), ["south"], ["south"], ()]

    def recording(ctx):
        receive, count, attempt = ctx.link.receive, itertools.count(1), ctx.link.session.attempt

        def receiving(sender, *kinds):
            if isinstance(message := receive(sender, *kinds), Share):
                write(ctx, f"share {sender}", message.words)
                if sender == ctx.peers[-1] and attempt < 4 and next(count) == late_share:
                    raise Crash
            return message

        if ctx.role == "arbiter":
            ctx.link.receive = receiving
        return run(ctx)

    train(job, THREE, role=recording, absences=absences, tidy=True)
    found, opened = read(folder), defaultdict(list)
    for attempt, absent in enumerate(absences, 1):
        clients = [name for name in NAMES[:3] if name not in absent]
        for secret in found[f"{attempt} secret bank"]:
            masks = Masks("bank", {"north": bytes(32)}, secret.tobytes())
            shares, plain = (
                zip(*(found[f"{attempt} {what} {name}"] for name in clients), strict=False)
                for what in ("share", "plain")
            )
            for received, values in zip(shares, plain, strict=False):
                masks.reveal(total := added(received))
                assert np.array_equal(total, added(values))
                opened[attempt, len(clients)].append((total, values[-1]))
    assert len(opened[1, 3]) == late_share and opened[2, 2]
    without = {total.tobytes() for (_, size), sums in opened.items() if size == 2 for total, _ in sums}
    differences = []
    for total, souths in opened[1, 3] + opened[4, 3]:
        accumulate(others := total.copy(), souths, -1)
        if others.any() and others.tobytes() in without:
            differences.append(souths)
    return differences


@pytest.mark.parametrize(
    ("job", "late_share"), [(TREES, 38), (LR, 1), long(TREES, 20), long(LR, 25), long(NN, 18), long(ADAM, 20)]
)
def test_no_two_sums_differ_by_just_one_clients_part(job, late_share, monkeypatch, tmp_path):
    assert exposed(job, late_share, monkeypatch, tmp_path) == []


@pytest.mark.parametrize(("job", "late_share"), [(LR, 1), long(TREES, 38), long(NN, 18)])
def test_they_would_if_no_rows_were_set_aside(job, late_share, monkeypatch, tmp_path):
    monkeypatch.setattr(aside, "set_aside", lambda secret, clients, ids: np.zeros(len(ids), bool))
    assert exposed(job, late_share, monkeypatch, tmp_path)


def test_the_rows_set_aside_are_a_sites_secret_for_good_and_others_for_other_clients():
    ids = [str(row // 2) for row in range(4000)]
    drawn = aside.set_aside(b"one", NAMES, ids)
    assert np.array_equal(drawn, aside.set_aside(b"one", NAMES[::-1], [*ids, "new"])[:-1])
    for other in (aside.set_aside(b"two", NAMES, ids), aside.set_aside(b"one", NAMES[1:], ids)):
        assert (drawn & other).sum() < drawn.sum() / 4
    shares = [aside.set_aside(bytes([secret]), NAMES, ids[:1000]).mean() for secret in range(30)]
    assert 0.03 < min(shares) < 0.07 and 0.13 < max(shares) < 0.18
    assert {aside.set_aside(bytes([secret]), NAMES, ["a", "a"]).sum() for secret in range(100)} == {1}


def order_of(kind="train", **params):
    request = Request(id="x", kind=kind, job=horizontal(**params))
    return Order(request=request, submitter="bank", created_at=0)


def test_a_party_shares_keys_only_for_a_list_of_clients_that_the_job_allows():
    order = order_of(min_clients=2)
    assert len({terms_of(order), terms_of(order, ["north"]), terms_of(order, ["bureau"])}) == 3
    wrong = [(order, ["north", "bureau"]), (order, ["bank"]), (order, ["arbiter"]), (order_of(), ["north"])]
    for asked, absent in [*wrong, (order_of("check", min_clients=2), ["north"])]:
        with pytest.raises(LeveretError, match="which the job does not allow"):
            terms_of(asked, absent)


@pytest.mark.parametrize(
    ("asked", "least", "refuses"), [(2, 3, True), (3, 3, False), (None, 4, True), (None, 3, False)]
)
def test_a_site_sets_the_fewest_clients_that_it_is_summed_with(asked, least, refuses):
    order, policy = order_of(min_clients=asked), Policy(min_clients=least)
    for party in ("bank", "north"):
        assert ["policy.min_clients" in error.message for error in policy.refusals(party, order)] == [
            True
        ] * refuses
    assert not list(policy.refusals("arbiter", order))


@pytest.mark.parametrize(
    ("params", "problem"),
    [
        ({"min_clients": 4}, "more than the job's 3 clients"),
        ({"min_clients": 1}, "min_clients"),
        ({"min_clients": 2, "grace_seconds": 600}, "less than 'deadline_seconds'"),
    ],
)
def test_a_minimum_that_cannot_hold_is_refused(params, problem):
    with pytest.raises(LeveretError, match=problem):
        parse_job(horizontal(**params))
