"""What a binned host sees of the labels, and what the audit says that the guest sees of the host."""

import numpy as np
import pytest
import torch

from leveret_core.crypto import paired_sums, shared_layer
from leveret_core.errors import LeveretError
from leveret_core.jobs.manifest import Privacy
from leveret_core.runtime.entry import run
from leveret_core.site.ledger import Ledger
from leveret_core.site.policy import SIMULATION, Policy
from leveret_core.vertical import pace
from leveret_core.vertical.network import guest
from leveret_core.vertical.network.feature_audit import feature_leak
from leveret_core.vertical.network.messages import Audit, EncryptedGradient, EncryptedStep, NextShare, Terms
from leveret_core.vertical.network.statement import leaks
from leveret_core.vertical.network.views import COMPONENTS, ROWS, Views, audit_order
from leveret_core.wire.messages import Message
from tests.support.chance import at_chance, bits_of
from tests.support.vertical import LATTICE, NONE, PAILLIER, binned_job, record, save, train, write_tables

STRICT = {"bank": {"policy": Policy(label_protections=["decoy"], epsilon_budget=0, max_epsilon=0.1)}}


def outline(value):
    """All of a message but its ciphertexts, of which the sizes stay."""
    if isinstance(value, Message):
        return value.wire_name, outline(dict(value))
    if isinstance(value, dict):
        return {key: outline(one) for key, one in value.items()}
    if isinstance(value, list | tuple):
        return [outline(one) for one in value]
    return len(value) if isinstance(value, bytes) else value.tolist() if hasattr(value, "tolist") else value


@pytest.fixture(scope="module")
def two_jobs(tmp_path_factory):
    """The same job on other labels, under a strict policy. Each party returns what it saw."""

    def role(ctx):
        pace.SECONDS, heard, joint_leak = 0, record(ctx, "receive", Message), guest.joint_leak
        guest.joint_leak = lambda *given: ctx.note("seen", given[-1].state["closed"]) or joint_leak(*given)
        part = run(ctx).bundle
        if ctx.role == "guest":
            return Ledger(ctx._site).statement()["datasets"][0]
        return heard[[type(one) for one in heard].index(Terms) :], part

    folder = tmp_path_factory.mktemp("two")
    tables, job = write_tables(folder, 128), binned_job(batch_size=64)
    first = train(job, folder, role, sites=STRICT, checkpoint_seconds=1e9)
    save(folder, bank=tables["bank"].assign(y=(np.arange(128) < 9).astype(int)))
    return tables, first, train(job, folder, role, sites=STRICT, checkpoint_seconds=1e9)


def test_other_labels_change_nothing_that_the_host_can_read(two_jobs):
    (heard, part), (other, other_part) = (ran["bureau"].returned for ran in two_jobs[1:])
    assert outline(heard) == outline(other)
    assert {type(one) for one in heard if hasattr(one, "payload")} == {EncryptedStep, NextShare, Audit}
    assert at_chance(part.tensors["share"] >> np.arange(59) & 1)
    for name in part.tensors.keys() - {"share"}:
        np.testing.assert_array_equal(part.tensors[name], other_part.tensors[name])


def test_the_bits_of_the_encrypted_steps_are_at_chance_and_never_repeat(two_jobs):
    heard = [
        one for ran in two_jobs[1:] for one in ran["bureau"].returned[0] if isinstance(one, EncryptedStep)
    ]
    steps = [bits_of(np.frombuffer(b"".join(one.payload["step"]), np.uint8)) for one in heard]
    assert len(steps) == 12 and all(map(at_chance, steps))
    assert all(at_chance(steps[0] ^ other) for other in steps[1:])


def test_the_strictest_guest_accepts_it_and_is_charged_nothing(two_jobs):
    account, progress = two_jobs[1]["bank"].returned, two_jobs[1]["bank"].last
    assert (account["epsilon_spent"], account["labels_unprotected"]) == (0, False)
    assert (progress.details["label_protection"], progress.leak_auc) == ("no_gradient", None)


def test_the_joint_audit_gives_the_r2_of_a_regression_on_all_passes(two_jobs):
    tables, ran, _ = two_jobs
    seen, cells = (
        ran["bank"].notes["seen"],
        tables["bureau"].filter(like="bureau").to_numpy()[audit_order(128)],
    )
    assert seen.shape == (128, 2 * 4)
    cells, seen = (cells - cells[:64].mean(axis=0)) / cells.std(axis=0), seen - seen[:64].mean(axis=0)
    errors = seen[64:] @ np.linalg.lstsq(seen[:64], cells[:64])[0] - cells[64:]
    expected = 1 - (errors**2).sum() / (cells[64:] ** 2).sum()
    assert ran["bank"].last.details["feature_leak_r2"]["bureau"] == pytest.approx(expected, abs=0.03)
    assert expected > 0.06


def test_one_trained_host_brings_back_decoys_and_the_ledger_and_the_binned_one_stays_named(tmp_path):
    def role(ctx):
        heard = record(ctx, "receive", EncryptedGradient)
        run(ctx)
        return Ledger(ctx._site).statement()["datasets"][0] if ctx.role == "guest" else len(heard)

    write_tables(tmp_path, 32, hosts=("bureau", "north"))
    job = binned_job(hosts={"bureau": 3, "north": 3}, epochs=1)
    ran = train(job, tmp_path, role)
    assert (ran["bureau"].returned, ran["north"].returned) == (0, 1)
    assert ran["bank"].returned["epsilon_spent"] == 1
    told = ran["bank"].last.details | {"encryption": "lattice", "feature_leak_r2": 0.1, "leak_auc": 0.7}
    labels, columns = leaks(Privacy(**told))
    assert "decoy" in labels.reason and "bins" in columns.reason and columns.level != "good"
    with pytest.raises(LeveretError, match="max_epsilon"):
        train(job, tmp_path, sites=STRICT)


@pytest.mark.parametrize("cipher", [LATTICE, PAILLIER], ids=["lattice", "paillier"])
@pytest.mark.long_but_first
def test_all_products_of_all_folds_and_of_the_audit_stay_within_the_first_attempts_share(tmp_path, cipher):
    def role(ctx):
        cipher_of, leaks, shares = shared_layer.cipher_of, [], []

        def counting(settings, at_guest):
            made = cipher_of(settings, at_guest)
            multiply = made.multiply
            shares.append(settings.allowance)

            def counted(clear, encrypted, addend, product):
                leaks.append(settings.leak(product, len(clear)))
                return multiply(clear, encrypted, addend, product)

            made.multiply = counted
            return made

        shared_layer.cipher_of = paired_sums.cipher_of = counting
        run(ctx)
        return leaks, shares

    write_tables(tmp_path, 32)
    ran = train(
        binned_job(encrypt_param=cipher, epochs=1, cv_param={"need_cv": True, "n_splits": 2}), tmp_path, role
    )
    leaks, shares = ran["bureau"].returned
    assert len(shares) == 3 + 1 and len(leaks) == 2 * 4 + 3 + 2 and not ran["bank"].returned[0]
    assert sum(leaks) <= sum(shares) <= 2.0**-41


@pytest.mark.long
def test_bins_go_in_clear_only_with_the_hosts_consent(tmp_path):
    write_tables(tmp_path)
    sites = {"bureau": {"policy": SIMULATION.model_copy(update={"allow_unprotected_features": False})}}
    with pytest.raises(LeveretError, match=r"bins in clear.*allow_unprotected_features"):
        train(binned_job(encrypt_param=NONE), tmp_path, sites=sites)


def test_passes_that_each_show_one_column_show_all_together_in_bounded_memory():
    cells = np.random.default_rng(0).normal(size=(300, 6)).astype(np.float32)
    views, figures = Views(300), []
    for column in range(6):
        views.add(np.arange(300), torch.tensor(cells[:, [column] * 100]))
        views.close()
        figures.append(feature_leak(cells, list("abcdef"), lambda rows: rows[:, :1], views)["mean_r2"])
        assert views.state["closed"].shape[1] <= 2 * COMPONENTS
    np.testing.assert_allclose(figures, np.arange(1, 7) / 6, atol=0.03)
    views = Views(10**6)
    views.add(audit_order(10**6)[:9], torch.ones(9, 5000))
    assert views.state["open"].shape == (ROWS, COMPONENTS)
