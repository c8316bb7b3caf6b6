"""A binned host: its bins, its numbers against plain torch, and every use of its model."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

from leveret_core.algorithms import algorithm_named
from leveret_core.crypto.shared_layer import open_shares
from leveret_core.errors import InputError, LeveretError
from leveret_core.jobs.base import Protections
from leveret_core.jobs.orders import Order, Request
from leveret_core.jobs.parse import parse_job
from leveret_core.models.explanation import Opened
from leveret_core.runtime.entry import run
from leveret_core.site.policy import Policy
from leveret_core.vertical import pace
from leveret_core.vertical.network.bins import Bins
from leveret_core.vertical.network.design import GuestDesign
from leveret_core.vertical.network.layer import HostEnd
from leveret_core.vertical.rows import preprocessor_of, read_own
from tests.support.roles import run_roles
from tests.support.vertical import (
    LATTICE,
    NONE,
    PAILLIER,
    assert_same_parts,
    binned_job,
    losses,
    parts,
    predict,
    save,
    scored,
    start_as_unencrypted,
    train,
    write_tables,
)
from tests.vertical.test_reasons import REASONS, listed
from tests.vertical.test_resume import crashing, results


def weights_of(ran, host="bureau"):
    guest = parts(ran)["bank"]
    design, share = GuestDesign.of(guest), guest.tensors[f"layer.{host}"]
    settings = design.cipher_for(host).layer(design.host_widths[host])
    return open_shares(settings, share, parts(ran)[host].tensors["share"]) if settings else share


def steps(table, host="bureau"):
    """Of columns without ties, whose rows 16 divides."""
    places = [pd.qcut(cells, 16, labels=False).to_numpy() for _, cells in table.filter(like=host).items()]
    found = np.hstack([0.4 * (place[:, None] <= np.arange(16)) for place in places])
    return torch.tensor(found - found.mean(axis=0)).float()


def plain_torch(job, tables):
    """Each epoch's loss, and the host's weights at the end."""
    own, bins = (
        torch.tensor(tables["bank"].filter(like="bank").to_numpy()).float(),
        steps(tables["bureau"]),
    )
    labels, outputs = torch.tensor(tables["bank"].y.to_numpy()), job["top"][0]["out_features"]
    labels = labels if outputs > 1 else labels.float()[:, None]
    torch.manual_seed(100)
    top = nn.Sequential(nn.ReLU(), nn.Linear(8, outputs), *[nn.Sigmoid()] * (len(job["top"]) - 1))
    bottom = nn.Sequential(nn.Linear(3, 5), nn.ReLU())
    linear, bias, lift = nn.Linear(5, 8), nn.Linear(48, 8).bias, nn.Linear(2, 8, bias=False)
    weights = (torch.empty(48, 2).uniform_(-1, 1) * 0.2 / 48**0.5).requires_grad_()
    optimizers = [
        torch.optim.Adam([*top.parameters(), *bottom.parameters(), lift.weight], 0.02),
        torch.optim.SGD([*linear.parameters(), bias], 0.1),
        torch.optim.SGD([weights], 0.5),
    ]
    history = [0.0] * job["params"]["epochs"]
    for epoch in range(len(history)):
        for rows in np.random.default_rng([100, epoch]).permutation(len(own)).reshape(-1, 32):
            output = top(linear(bottom(own[rows])) + bias + lift(bins[rows] @ weights))
            (loss := getattr(nn, job["loss"]["loss_fn"])()(output, labels[rows])).backward()
            for optimizer in optimizers:
                optimizer.step()
                optimizer.zero_grad()
            history[epoch] += loss.item() * 32 / len(own)
    return history, weights.detach().numpy()


@pytest.mark.parametrize(
    ("task", "cipher"),
    [("binary", LATTICE), ("multi", PAILLIER), ("regression", NONE)],
    ids=["binary", "multi", "regression"],
)
@pytest.mark.long_but_first
def test_training_equals_plain_torch(tmp_path, monkeypatch, task, cipher):
    start_as_unencrypted(monkeypatch)
    tables, job = write_tables(tmp_path, 64, task), binned_job(task, encrypt_param=cipher) | {"scale": "none"}
    ran, (history, weights) = train(job, tmp_path), plain_torch(job, tables)
    np.testing.assert_allclose(losses(ran), history, atol=2e-4)
    np.testing.assert_allclose(weights_of(ran), weights, atol=2e-4)
    in_clear = any("reads the bin" in text for text in ran["bureau"].last.warnings)
    assert in_clear == (cipher == NONE) == (ran["bank"].last.details["feature_leak_r2"]["bureau"] == 1)


def test_gaps_special_values_and_categories_have_bins_and_a_cell_without_one_is_average(tmp_path):
    tables = write_tables(tmp_path, 64)
    amounts = np.r_[[np.nan] * 4, [-999] * 12, 1e30, np.arange(47.0)]
    own = tables["bureau"][["id"]].assign(amount=amounts, town=["a", "b", "b", None] * 16, flag=[0, 1] * 32)
    save(tmp_path, bureau=own, new=own[:2].assign(amount=[-1e9, 1e35], town=["c", "A"], flag=[np.nan, 7]))
    job = binned_job(encrypt_param=NONE, epochs=1)
    job["parties"]["bureau"]["special_values"] = [-999]

    def role(ctx):
        part = run(ctx).bundle
        if ctx.role == "host":
            like, bins = preprocessor_of(part), Bins(part.tensors)
            new = like.inputs(read_own(ctx.job, ctx.party, ctx.source("new"), "new", "predict", like))
            old = like.inputs(read_own(ctx.job, ctx.party, ctx.source("bureau"), "old", "predict", like))
            new, old = torch.tensor(new), torch.tensor(old)
            found = bins.held(old).sum(dim=0), bins.mean, bins.held(new), bins(new), bins(old)
            return [one.numpy() for one in found]

    ran = train(job, tmp_path, role)
    counts, shares, held, new, old = ran["bureau"].returned
    assert counts.tolist() == (shares * 64).tolist() == [3] * 16 + [12, 4] + [16, 32, 16] + [32, 32]
    assert [np.flatnonzero(row).tolist() for row in held] == [[0, 20], [15, 18, 22]]
    assert new[:, 21:].tolist() == [[0, 0], [-0.5, 0.5]]
    np.testing.assert_allclose(new[0, :16], 0.4 * (1 - np.arange(1, 17) / 16), atol=1e-6)
    assert (
        np.abs(old.mean(axis=0)).max() < 1e-6 and not old[:, :16][np.isnan(amounts) | (amounts == -999)].any()
    )
    with pytest.raises(LeveretError, match="has gaps"):
        train(job | {"impute": "none"}, tmp_path)


def test_hundreds_of_columns_that_agree_do_not_make_training_diverge(tmp_path):
    tables, rng = write_tables(tmp_path, 256, "regression"), np.random.default_rng(0)
    flags = tables["bank"][["y"]].to_numpy() + rng.normal(scale=0.3, size=(256, 300)) > 0
    save(tmp_path, bureau=pd.DataFrame(flags.astype(int)).add_prefix("flag").assign(id=tables["bank"].id))
    ran = train(binned_job("regression", encrypt_param=NONE, epochs=6), tmp_path)
    assert ran["bank"].last.metrics["train"]["rmse"] < 0.55 * tables["bank"].y.std()


@pytest.mark.parametrize(
    ("party", "changes", "message"),
    [
        ("bank", {"bottom": "binned"}, "only a host's 'bottom' can be 'binned'"),
        ("bank", {"out_dim": 2}, "'out_dim' goes with 'bottom: binned'"),
        ("bureau", {"bottom": "bins"}, "a list of layers, or the word 'binned'"),
        ("bureau", {"out_dim": 0}, "out_dim"),
    ],
)
def test_a_job_file_that_cannot_work_is_named(party, changes, message):
    job = binned_job()
    job["parties"][party] |= changes
    with pytest.raises(InputError, match=message):
        parse_job(job)


def test_a_host_that_names_no_network_is_binned(tmp_path):
    write_tables(tmp_path)
    named, unnamed = (binned_job(encrypt_param=NONE, epochs=1) for _ in range(2))
    named["parties"]["bureau"]["out_dim"] = 3
    unnamed["parties"]["bureau"] = {"role": "host", "dataset": "bureau", "out_dim": 3}
    assert parse_job(unnamed).binned == {"bureau": 3}
    assert_same_parts(train(named, tmp_path), train(unnamed, tmp_path))


def test_protections_are_those_of_the_hosts_that_get_a_gradient():
    job = binned_job(hosts={"bureau": 3, "north": 3})
    assert parse_job(job).protections() == Protections("lattice", None, "decoy", None, 8)
    job["parties"]["north"] |= {"bottom": " Binned", "out_dim": 3}
    assert parse_job(job).protections() == Protections("lattice", None, "no_gradient", None, 3)
    with pytest.raises(InputError, match="gives labels away to a binned one"):
        parse_job(binned_job(selector_param={"method": "relative"}))


@pytest.mark.parametrize(("most", "refusing"), [(1, ["bureau", "north"]), (2, ["north"]), (8, [])])
def test_max_out_dim_rules_on_each_hosts_own_width(most, refusing):
    request = Request(id="test", kind="train", job=binned_job(hosts={"bureau": 3, "north": 3}))
    order, policy = Order(request=request, submitter="bank", created_at=0), Policy(max_out_dim=most)
    assert [host for host in order.job.hosts if list(policy.refusals(host, order))] == refusing


@pytest.fixture(scope="module")
def linear(tmp_path_factory):
    """A regression that is linear in the guest's columns and in the host's bins."""
    folder = tmp_path_factory.mktemp("linear")
    tables, job = write_tables(folder, 320, "regression"), binned_job("regression", batch_size=64, epochs=2)
    job["interactive"]["activation"], job["params"]["fallback"] = "none", True
    job["parties"]["bank"]["bottom"] = [{"layer": "Identity"}]
    ran = train(job, folder)
    tensors = parts(ran)["bank"].tensors
    top, own = tensors["top.0.weight"][0], tables["bank"].filter(like="bank")
    effects = (own - own.mean()) / own.std(ddof=0) * (top @ tensors["interactive.guest_model.weight"])
    points = (weights_of(ran) @ (top @ tensors["lifts.0.weight"])).reshape(3, 16)
    points = 0.4 * points[:, ::-1].cumsum(axis=1)[:, ::-1]
    for at, cuts in enumerate(parts(ran)["bureau"].tensors["high"].reshape(3, 16)):
        theirs = points[at, cuts.searchsorted(tables["bureau"][f"bureau{at}"].astype(np.float32))]
        effects[f"bureau{at}"] = theirs - theirs.mean()
    effects.columns = [f"{name[:-1]}:{name}" for name in effects]
    return SimpleNamespace(job=job, folder=folder, ran=ran, tables=tables, effects=effects)


def test_scores_and_reasons_are_exact_and_the_host_learns_only_the_gradients_direction(linear):
    top, lift = (parts(linear.ran)["bank"].tensors[f"{name}.0.weight"] for name in ("top", "lifts"))
    direction = (top @ lift) / np.linalg.norm(top @ lift)

    def role(ctx):
        slopes, seen = HostEnd.slopes, []
        HostEnd.slopes = lambda *arguments: seen.append(slopes(*arguments)) or seen[-1]
        outcome = run(ctx)
        assert bool(seen) == (ctx.role == "host")
        assert all(np.abs(one - direction @ weights_of(linear.ran).T).max() < 1e-3 for one in seen)
        return outcome

    found = predict(linear.job, linear.folder, linear.ran, role=role, reasons=3, submitter="bank")
    assert (found.prediction - linear.effects.sum(axis=1)).std() < 1e-3
    assert (found[REASONS].astype(object).fillna("") == listed(linear.effects)).all(axis=1).mean() > 0.98


def test_only_all_parts_together_rank_a_binned_hosts_columns(linear):
    def explained(party, *others):
        held = parts(linear.ran)
        found = algorithm_named("hetero_nn").explain(Opened(held[party], {one: held[one] for one in others}))
        return {one.column: one.importance for one in found.columns}, " ".join(found.notes)

    effects = linear.effects["bureau:bureau0"].to_numpy()
    expected = np.abs(effects[:, None] - effects).mean()
    assert explained("bank", "bureau")[0]["bureau0"] == pytest.approx(expected, rel=0.05)
    assert "*" in explained("bank")[0] and "own part" not in explained("bank")[1]
    assert not explained("bureau")[0] and "exist only as shares" in explained("bureau")[1]


@pytest.mark.long
def test_it_is_checked_evaluated_watched_for_drift_and_falls_back(linear):
    job, folder, ran = linear.job, linear.folder, linear.ran
    assert run_roles(run, job, folder, kind="check")["bank"].last.details["estimate"]["bytes"] > 0
    evaluated = json.loads(scored(job, folder, ran, "evaluate"))["metrics"]["rmse"]
    assert evaluated == pytest.approx(ran["bank"].last.metrics["train"]["rmse"], abs=1e-3)
    save(folder, moved=linear.tables["bureau"][20:].eval("bureau1 = bureau1 + 2"))
    drift = json.loads(scored(job, folder, ran, "drift", datasets={"bureau": "moved"}))["columns"]
    assert [one["column"] for one in drift if one["psi"] > 0.2] == ["bureau1"]
    found = predict(job, folder, ran, datasets={"bureau": "moved"}, reasons=2, submitter="bank")
    assert found.status.tolist() == ["fallback"] * 20 + ["ok"] * 300


@pytest.mark.long
def test_a_warm_start_keeps_the_bins_and_refuses_another_kind_of_host(linear):
    job, folder, models = linear.job | {"warm_start": "parent"}, linear.folder, parts(linear.ran)
    save(folder, fewer=linear.tables["bureau"][:200])
    own = job["parties"]["bureau"]

    def with_host(**changes):
        return job | {"parties": job["parties"] | {"bureau": own | changes}}

    ran = train(with_host(dataset="fewer"), folder, models=models)
    assert losses(ran)[0] < losses(linear.ran)[-1] and ran["bank"].last.history[0]["epoch"] == 3
    np.testing.assert_array_equal(parts(ran)["bureau"].tensors["high"], models["bureau"].tensors["high"])
    for changes in ({"out_dim": 3}, {"bottom": [{"layer": "Identity"}]}):
        with pytest.raises(LeveretError, match=r"binned|their sizes"):
            train(with_host(**changes), folder, models=models)


@pytest.mark.long
@pytest.mark.parametrize("cipher", [LATTICE, PAILLIER, NONE], ids=["lattice", "paillier", "none"])
def test_a_mixed_job_with_folds_and_weights_resumes_bit_for_bit(tmp_path, monkeypatch, cipher):
    monkeypatch.setattr(pace, "SECONDS", 0)
    write_tables(tmp_path, hosts=("bureau", "north"))
    params = {"early_stopping_rounds": 1, "cv_param": {"need_cv": True, "n_splits": 2}, "baseline": True}
    job = binned_job(hosts={"bureau": 3, "north": 3}, encrypt_param=cipher, epochs=2, **params)
    job |= {"validation_fraction": 0.25, "class_weight": "balanced"}
    unbroken, broken = train(job, tmp_path), train(job, tmp_path, crashing(4, 9, 9), checkpoint_seconds=0)
    assert results(unbroken) == results(broken) and unbroken["north"].notes == broken["north"].notes
    np.testing.assert_array_equal(weights_of(unbroken), weights_of(broken))
    pd.testing.assert_frame_equal(
        *(predict(job, tmp_path, ran) for ran in (unbroken, broken)), check_exact=True
    )
    progress = broken["bank"].last
    assert (progress.details["label_protection"], progress.details["epsilon"]) == ("decoy", 1)
    assert progress.leak_auc and list(progress.details["feature_leak_r2"]) == ["bureau", "north"]
