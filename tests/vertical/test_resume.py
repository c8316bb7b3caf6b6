import numpy as np
import pytest

from leveret_core.crypto import layer_settings, shared_layer
from leveret_core.runtime.entry import run
from leveret_core.vertical import pace
from leveret_core.vertical.messages import Blinded
from tests.support.roles import Crash
from tests.support.vertical import (
    LATTICE,
    PAILLIER,
    assert_same_parts,
    bottom,
    parts,
    record,
    scored,
    small_job,
    train,
    write_tables,
)


@pytest.fixture(autouse=True)
def _offer_after_every_batch(monkeypatch):
    monkeypatch.setattr(pace, "SECONDS", 0)


def crashing(*offers):
    """A role in which attempt n dies at its `offers[n]`th offer of a checkpoint, at each party in turn."""

    def role(ctx):
        attempt, checkpoint, made = ctx.link.session.attempt, ctx.checkpoint, []
        aligning = record(ctx, "send", Blinded)

        def offer(state, now=False):
            made.append(now)
            if offers[attempt - 1 : attempt] == (len(made),) and ctx.role == ("guest", "host")[attempt % 2]:
                raise Crash
            checkpoint(state, now)

        ctx.checkpoint = offer
        outcome = run(ctx)
        assert attempt == len(offers) + 1 and not aligning
        return outcome

    return role


def noisy(job):
    job["interactive"]["dropout"] = 0.2
    job["parties"]["bureau"]["bottom"] = bottom(4, {"layer": "BatchNorm1d"}, {"layer": "Dropout"})
    return job | {"validation_fraction": 0.25}


def results(ran):
    progress = ran["bank"].last
    details = {key: value for key, value in progress.details.items() if key != "selection"}
    return progress.steps, progress.history, progress.metrics, progress.leak_auc, details


@pytest.mark.parametrize(
    ("params", "offers"),
    [
        ({"early_stopping_rounds": 1, "baseline": True, "epochs": 2}, (2, 2, 2, 2, 2, 3, 3)),
        (
            {"selector_param": {"method": "relative"}, "cv_param": {"need_cv": True, "n_splits": 2}},
            (4, 6, 6, 9),
        ),
        ({"label_protection": {"method": "coae"}}, (4,)),
    ],
    ids=["early stopping", "selection in folds", "coae"],
)
@pytest.mark.long_but_first
def test_a_job_resumed_anywhere_ends_with_the_same_model_and_report(tmp_path, params, offers):
    write_tables(tmp_path)
    job = noisy(small_job(**{"label_protection": None, "batch_size": 20} | params))
    unbroken, broken = train(job, tmp_path), train(job, tmp_path, crashing(*offers), checkpoint_seconds=0)
    assert_same_parts(unbroken, broken)
    assert results(unbroken) == results(broken)


@pytest.mark.parametrize("cipher", [LATTICE, PAILLIER], ids=["lattice", "paillier"])
@pytest.mark.long_but_first
def test_an_encrypted_job_resumes_with_other_shares_and_the_same_predictions(tmp_path, cipher):
    write_tables(tmp_path, rows=40)
    job = noisy(small_job(encrypt_param=cipher, label_protection=None, epochs=2, batch_size=16))
    unbroken, broken = train(job, tmp_path), train(job, tmp_path, crashing(3, 3), checkpoint_seconds=0)
    assert (parts(unbroken)["bureau"].tensors["share"] != parts(broken)["bureau"].tensors["share"]).any()
    assert results(unbroken) == results(broken)
    assert scored(job, tmp_path, unbroken) == scored(job, tmp_path, broken)


@pytest.mark.long_but_first
def test_attempt_k_is_sized_for_its_own_share_of_the_bound_and_a_wider_modulus_changes_no_result(
    tmp_path, monkeypatch
):
    def logging(role):
        def logged(ctx):
            cipher_of, attempt = shared_layer.cipher_of, ctx.link.session.attempt

            def sized(settings, at_guest):
                with (tmp_path / f"{ctx.order.kind}.{ctx.role}").open("a") as log:
                    print(attempt, 1 / settings.layers, settings.modulus_bits, file=log)
                return cipher_of(settings, at_guest)

            shared_layer.cipher_of = sized
            return role(ctx)

        return logged

    write_tables(tmp_path, rows=200)
    job = small_job(encrypt_param=LATTICE, epochs=1, batch_size=64)
    settings = layer_settings.LayerSettings("lattice", 6, 8, 64, steps=8, layers=2)
    monkeypatch.setattr(layer_settings, "MARGIN_BITS", int(layer_settings.job_margin(settings)))
    unbroken, broken = (
        train(job, tmp_path),
        train(job, tmp_path, logging(crashing(2, 2)), checkpoint_seconds=0),
    )
    monkeypatch.setattr(layer_settings, "MARGIN_BITS", 40)
    assert results(unbroken) == results(broken)
    resumed = scored(job, tmp_path, broken, role=logging(crashing(2)), checkpoint_seconds=0)
    assert scored(job, tmp_path, unbroken) == resumed
    for role in ("guest", "host"):
        assert np.loadtxt(tmp_path / f"train.{role}").tolist() == [
            [1, 1 / 2, 176],
            [2, 1 / 6, 184],
            [3, 1 / 12, 184],
        ]
        assert np.loadtxt(tmp_path / f"predict.{role}")[:, 1].tolist() == [1 / 2, 1 / 6]


def test_a_baseline_and_a_fallback_go_on_from_their_own_checkpoints(tmp_path):
    def dying_at_its_third_checkpoint(ctx):
        checkpoint, taken = ctx.checkpoint, []

        def offer(state, now=False):
            taken.extend([now] * (ctx.progress.phase in ("baseline", "fallback")))
            if len(taken) == 3:
                raise Crash
            checkpoint(state, now)

        ctx.checkpoint = offer
        ctx.note("attempt", ctx.link.session.attempt)
        return run(ctx)

    write_tables(tmp_path)
    job = noisy(small_job(baseline=True, fallback=True, epochs=2, batch_size=40, early_stopping_rounds=1))
    unbroken = train(job, tmp_path)
    broken = train(job, tmp_path, dying_at_its_third_checkpoint, checkpoint_seconds=0)
    assert broken["bank"].notes["attempt"] > 3
    assert_same_parts(unbroken, broken)
    assert results(unbroken) == results(broken) and "baseline" in results(broken)[-1]


def test_a_prediction_resumes_where_it_was(tmp_path):
    write_tables(tmp_path, rows=200)
    job = small_job(epochs=1)
    ran = train(job, tmp_path)
    assert scored(job, tmp_path, ran) == scored(job, tmp_path, ran, role=crashing(4), checkpoint_seconds=0)
