import math

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score
from torch import nn

from leveret_core.errors import LeveretError
from leveret_core.runtime.entry import run
from leveret_core.site.policy import SIMULATION
from leveret_core.vertical.network.decoys import decoy_classes, decoy_values, default_epsilon, swap_chance
from leveret_core.vertical.network.host import HostLearner
from leveret_core.vertical.network.label_audit import LabelAudit
from leveret_core.vertical.network.layer import HostEnd
from leveret_core.vertical.network.objective import DecoyObjective
from leveret_core.vertical.network.seeding import seed_privately
from tests.support.vertical import LATTICE, NONE, bottom, parts, predict, save, small_job, train, write_tables

KEY = b"k" * 32
IDS = [str(row) for row in range(20_000)]


def watching(ctx):
    """Run the job. A host notes the sum, for each row, of the gradients that it decrypted."""
    step, receive, sums, batch = HostLearner.step, HostEnd.receive, {}, []

    def stepping(self, rows):
        batch[:] = rows
        step(self, rows)

    def receiving(self, rows):
        gradient = receive(self, rows)
        for row, values in zip(batch, gradient.numpy(), strict=True):
            sums[row] = sums.get(row, 0) + values * rows
        return gradient

    HostLearner.step, HostEnd.receive = stepping, receiving
    outcome = run(ctx)
    ctx.note("gradients", np.array([sums[row] for row in sorted(sums)]))
    return outcome


def attack(gradients, labels):
    norms, centred = np.linalg.norm(gradients, axis=1), gradients - gradients.mean(axis=0)
    component = centred @ np.linalg.svd(centred, full_matrices=False)[2][0]
    cosine = gradients @ gradients[labels == 1].mean(axis=0) / norms.clip(1e-12)
    return max(0.5 + abs(roc_auc_score(labels, scores) - 0.5) for scores in (norms, component, cosine))


@pytest.mark.parametrize("count", [2, 10])
def test_decoys_follow_randomised_response(count):
    labels, epsilon = np.arange(len(IDS)) % count, default_epsilon(count)
    decoys = decoy_classes(KEY, "y", IDS, labels, list(range(count)), epsilon)
    shifts = np.bincount((decoys - labels) % count) / len(IDS)
    wrong = 1 / (math.exp(epsilon) + count - 1)
    np.testing.assert_allclose(shifts, [wrong * math.exp(epsilon)] + [wrong] * (count - 1), atol=0.01)
    assert roc_auc_score(labels == 0, decoys == 0) == pytest.approx(0.731, abs=0.015)


def test_a_decoy_depends_on_key_column_id_label_and_epsilon_alone():
    labels = np.arange(400) % 2

    def draw(key=KEY, column="Late Payer", rows=slice(400), classes=("no", "yes"), epsilon=1):
        return decoy_classes(key, column, IDS[rows], labels[rows], classes, epsilon).tolist()

    assert draw() == draw(column="late_payer", classes=("No", "YES"), epsilon=1.0)
    assert draw()[300:100:-1] == draw(rows=slice(300, 100, -1))
    for other in (draw(key=b"x" * 32), draw(column="z"), draw(classes=("a", "b")), draw(epsilon=1.001)):
        assert np.mean(np.equal(draw(), other)) < 0.7


def test_a_regressions_decoys_are_laplace_noise_scaled_by_the_range():
    labels = np.full(len(IDS), 3.0)
    noise = decoy_values(KEY, "y", IDS, labels, (0, 10), 2) - labels
    assert abs(noise.mean()) < 0.15 and np.abs(noise).mean() == pytest.approx(5, rel=0.03)
    assert abs(np.corrcoef(noise, decoy_values(KEY, "y", IDS, labels, (0, 11), 2))[0, 1]) < 0.03


@pytest.mark.parametrize(
    ("loss", "width"),
    [(nn.BCEWithLogitsLoss(pos_weight=torch.tensor(3.0)), 1), (nn.CrossEntropyLoss(reduction="sum"), 2)],
)
def test_the_hosts_binary_loss_averages_to_the_true_loss(loss, width):
    output, labels, rows, swap = (
        torch.randn(6, width),
        torch.arange(6) % 2,
        torch.arange(6),
        swap_chance(1, 2),
    )
    kept, flipped = (DecoyObjective(loss, labels, decoys, swap, 2, None) for decoys in (labels, 1 - labels))
    mean = (1 - swap) * kept.hosts_loss(output, rows, None) + swap * flipped.hosts_loss(output, rows, None)
    assert mean.item() == pytest.approx(kept.loss(output, rows).item(), rel=1e-4)


def test_the_hosts_loss_for_many_classes_is_least_at_the_true_probabilities():
    truth, swap = torch.tensor([0.7, 0.2, 0.1]), swap_chance(1, 3)
    logits, every = truth.log().requires_grad_(), torch.arange(3)
    objective = DecoyObjective(nn.CrossEntropyLoss(), every, every, swap, 3, lambda output: output.softmax(1))
    objective.hosts_loss(logits.expand(3, 3), every, truth * (1 - 3 * swap) + swap).backward()
    assert logits.grad.abs().max() < 1e-6


@pytest.mark.parametrize("method", ["decoy", "none"])
@pytest.mark.long_but_first
def test_the_audit_agrees_with_an_attack_on_what_the_host_decrypted(tmp_path, method):
    bank = write_tables(tmp_path, rows=3000)["bank"]
    rare = (bank["bank0"] + np.random.default_rng(1).normal(size=3000) * 2).rank(pct=True) > 0.95
    save(tmp_path, bank=bank.assign(y=rare.astype(int)))
    job = small_job(encrypt_param=LATTICE, label_protection={"method": method}, epochs=2, batch_size=300)
    ran = train(job, tmp_path, watching)
    progress = ran["bank"].last
    assert progress.leak_auc == pytest.approx(
        attack(ran["bureau"].notes["gradients"], rare.to_numpy()), abs=0.03
    )
    assert progress.leak_auc > 0.95 if method == "none" else progress.leak_auc < 0.8
    assert any("can work out most labels" in text for text in progress.warnings) == (method == "none")
    assert parts(ran)["bank"].manifest.details["leak_auc"] == progress.leak_auc


def test_ten_differently_tuned_jobs_leak_no_more_than_one(tmp_path, monkeypatch):
    monkeypatch.setattr("leveret_core.vertical.rows.intersect", lambda ctx, ids: np.arange(len(ids)))
    labels, votes = write_tables(tmp_path, rows=1000)["bank"]["y"].to_numpy(), []
    for trial in range(10):
        job = small_job(label_protection=None, epochs=1, batch_size=100 + 50 * trial) | {
            "name": f"try{trial}"
        }
        gradients = train(job, tmp_path, watching)["bureau"].notes["gradients"]
        votes.append(gradients @ gradients[labels == 1].mean(axis=0) > 0)
    one = max(roc_auc_score(labels, vote) for vote in votes)
    assert 0.65 < one < 0.77 and roc_auc_score(labels, np.sum(votes, axis=0)) < one + 0.03


def test_a_ten_class_job_with_default_decoys_still_gains_from_its_host(tmp_path):
    pixels, digits = load_digits(return_X_y=True)
    table = pd.DataFrame(pixels).add_prefix("p").rename_axis("id")
    save(
        tmp_path,
        bank=table.iloc[:, :16].assign(y=digits).reset_index(),
        bureau=table.iloc[:, 16:].reset_index(),
    )
    job = small_job("multi", {"bureau": 32}, label_protection=None, epochs=15, batch_size=64, baseline=True)
    job["parties"]["bank"]["bottom"] = bottom(32)
    job |= {
        "interactive": {"out_dim": 32},
        "top": [{"layer": "Linear", "out_features": 10}],
        "validation_fraction": 0.2,
    }
    del job["optimizer"]
    progress = train(job, tmp_path)["bank"].last
    assert progress.details["epsilon"] == 2.26 and progress.leak_auc < 0.75
    assert (
        progress.metrics["validate"]["accuracy"]
        > 0.8
        > 0.7
        > progress.details["baseline"]["validate"]["accuracy"]
    )


def test_a_policy_judges_the_epsilon_that_the_classes_call_for(tmp_path):
    write_tables(tmp_path, task="multi")
    strict = {"bank": {"policy": SIMULATION.model_copy(update={"max_epsilon": 1})}}
    with pytest.raises(LeveretError, match="bank allows an epsilon of at most 1"):
        train(small_job("multi", label_protection=None), tmp_path, sites=strict)


def test_selection_under_decoys_ranks_by_the_decoy_and_still_learns_from_the_host(tmp_path):
    bank = write_tables(tmp_path, rows=2000)["bank"]
    bureau = pd.read_csv(tmp_path / "bureau.csv")
    noisy = bureau["bureau0"] + np.random.default_rng(1).normal(size=2000)
    save(tmp_path, bank=bank.assign(y=(noisy > 1.3).astype(int)))
    found = {}
    for method in ("none", "decoy"):
        job = small_job(
            label_protection={"method": method},
            selector_param={"method": "relative"},
            epochs=8,
            batch_size=100,
        )
        found[method] = train(job, tmp_path)["bank"].last
    assert (
        found["decoy"].details["leaks"]["selection"]
        < 0.8
        < 0.85
        < found["none"].details["leaks"]["selection"]
    )
    assert found["decoy"].metrics["train"]["auc"] > found["none"].metrics["train"]["auc"] - 0.03 > 0.8


@pytest.mark.parametrize("task", ["binary", "multi"])
def test_coae_trains_on_codes_that_point_elsewhere_and_predicts_the_truth(tmp_path, task):
    bank = write_tables(tmp_path, rows=300, task=task)["bank"]
    job = small_job(task, label_protection=None, coae_param={"enable": True}, epochs=12)
    ran = train(job, tmp_path)
    codes = parts(ran)["bank"].tensors["confusion.codes"]
    assert (codes.argmax(axis=1) != np.arange(len(codes))).all()
    assert (predict(job, tmp_path, ran)["prediction"] == bank["y"]).mean() > 0.75


def test_a_regressions_decoys_hide_labels_from_the_host_yet_let_it_help(tmp_path):
    labels = write_tables(tmp_path, rows=2000, task="regression")["bank"]["y"]
    told = {}
    for protection in (NONE, {"method": "decoy", "epsilon": 2, "bounds": [-3, 3]}):
        job = small_job("regression", label_protection=protection, epochs=1, batch_size=-1)
        gradients = train(job, tmp_path, watching)["bureau"].notes["gradients"]
        told[protection["method"]] = abs(np.corrcoef(labels, np.linalg.svd(gradients, False)[0][:, 0])[0, 1])
    assert told["decoy"] < 0.35 < 0.7 < told["none"]
    job["params"] |= {"epochs": 5, "batch_size": 100}
    assert train(job, tmp_path)["bank"].last.metrics["train"]["r2"] > 0.7


def test_hosts_see_no_class_name_and_no_loss_of_a_single_batch(tmp_path):
    def role(ctx):
        report, said = ctx.report, []
        ctx.report = lambda **fields: (said.append(fields), report(**fields))
        outcome = run(ctx)
        ctx.note("said", said)
        return outcome

    bank = write_tables(tmp_path)["bank"]
    save(tmp_path, bank=bank.assign(y=np.where(bank["y"], "gout", "rickets")))
    ran = train(small_job(label_protection=None), tmp_path, role)
    said, part = ran["bank"].notes["said"], parts(ran)["bureau"]
    assert sum("loss" in fields for fields in said) == 3
    assert (
        "gout" not in repr(said)
        and b"gout" not in part.to_bytes()
        and b"gout" in parts(ran)["bank"].to_bytes()
    )
    assert (part.manifest.task, part.manifest.metrics) == (None, {})


@pytest.mark.parametrize(("width", "least", "most"), [(1, 0, 0.4), (32, 0.95, 1)])
def test_a_host_alone_hears_how_much_its_output_says_of_its_columns(tmp_path, width, least, most):
    write_tables(tmp_path, rows=400)
    ran = train(small_job(hosts={"bureau": width}, epochs=1), tmp_path)
    figure = ran["bureau"].notes["feature_leak"]
    assert least <= figure["mean_r2"] <= most and list(figure["columns"]) == ["bureau0", "bureau1", "bureau2"]
    assert not ran["bank"].notes and "r2" not in ran["bureau"].last.model_dump_json()


def test_the_audit_keeps_a_bounded_sample_and_sees_fresh_noise_average_out():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=200_000)
    audit = LabelAudit(labels, 4)
    for _ in range(9):
        audit.sent(np.arange(len(labels)), labels[:, None] - 0.5 + 2 * rng.normal(size=(len(labels), 4)))
        audit.end_epoch()
    figures = audit.figures()
    # The classes' means are one standard deviation apart after one epoch, and three after nine.
    assert figures["component_last_epoch"] == pytest.approx(0.760, abs=0.02)
    assert figures["component_all_epochs"] == pytest.approx(0.983, abs=0.01)
    assert len(audit.state()["total"]) < 33_000


def test_a_private_seed_decides_all_of_torchs_state_and_not_32_bits():
    with torch.random.fork_rng():
        seed_privately(1 << 200)
        first, kept = torch.rand(700), torch.initial_seed()
        seed_privately(1 << 200)
        assert torch.equal(first, torch.rand(700))
        torch.manual_seed(kept)
        assert not (first == torch.rand(700)).any()
