import numpy as np
import pandas as pd
import pytest

from leveret_core.crypto.layer_settings import LayerSettings
from leveret_core.crypto.shared_layer import open_shares
from leveret_core.errors import LeveretError
from leveret_core.runtime.entry import run
from leveret_core.site.file import Compute
from leveret_core.site.policy import Policy
from leveret_core.vertical.network import windowed
from leveret_core.vertical.network.messages import EncryptedOutput, Gradient, Output, Terms
from tests.support.vertical import (
    LATTICE,
    PAILLIER,
    assert_same_parts,
    bottom,
    losses,
    ordinary_network,
    parts,
    predict,
    record,
    save,
    small_job,
    start_as_unencrypted,
    train,
    write_tables,
)

TWO_HOSTS = {"bureau": 4, "telco": 7}


def each_epoch(epoch):
    return np.split(np.random.default_rng([100, epoch]).permutation(80), [32, 64])


@pytest.mark.parametrize(("task", "hosts"), [("binary", None), ("multi", None), ("regression", TWO_HOSTS)])
def test_unencrypted_training_equals_one_ordinary_network(tmp_path, task, hosts):
    tables = write_tables(tmp_path, task=task, hosts=hosts or ["bureau"])
    job = small_job(task, hosts) | {"scale": "none"}
    ran = train(job, tmp_path)
    history, outputs = ordinary_network(job, tables, each_epoch)
    np.testing.assert_allclose(losses(ran), history, atol=1e-6)
    answers = predict(job, tmp_path, ran).filter(like="prediction" if task == "regression" else "score")
    np.testing.assert_allclose(answers, outputs.softmax(1) if task == "multi" else outputs, atol=1e-5)
    assert (ran["bank"].last.rows, ran["bank"].last.steps) == (80, 9)


@pytest.mark.parametrize("protection", ["none", "decoy"])
def test_a_top_that_begins_in_place_trains_as_one_that_does_not(tmp_path, protection):
    write_tables(tmp_path)
    trained = []
    for inplace in (False, True):
        job = small_job(label_protection={"method": protection})
        job["interactive"] = {"out_dim": 4, "activation": "none"}
        job["top"] = [{"layer": "ReLU", "inplace": inplace}, *job["top"]]
        trained.append(losses(train(job, tmp_path)))
    assert trained[0] == trained[1]


def test_shuffling_once_gives_fates_batches_in_every_epoch(tmp_path):
    tables, job = write_tables(tmp_path), small_job(shuffle="once") | {"scale": "none"}
    order = list(range(80))
    np.random.RandomState(100).shuffle(order)
    history, _ = ordinary_network(job, tables, lambda _: [order[:32], order[32:64], order[64:]])
    np.testing.assert_allclose(losses(train(job, tmp_path)), history, atol=1e-6)


@pytest.mark.parametrize("cipher", [LATTICE, PAILLIER], ids=["lattice", "paillier"])
def test_two_encrypted_hosts_of_unequal_width_track_the_clear_network(tmp_path, monkeypatch, cipher):
    start_as_unencrypted(monkeypatch)
    tables = write_tables(tmp_path, hosts=TWO_HOSTS)
    job = small_job(hosts=TWO_HOSTS, encrypt_param=cipher, epochs=2) | {"scale": "none"}
    ran = train(job, tmp_path)
    history, outputs = ordinary_network(job, tables, each_epoch)
    np.testing.assert_allclose(losses(ran), history, atol=1e-3)
    np.testing.assert_allclose(predict(job, tmp_path, ran)["score"], outputs[:, 0], atol=5e-3)


@pytest.mark.parametrize(("width", "out_dim", "batch"), [(1, 1, 1), (33, 3, 7), (2, 130, -1)])
def test_the_lattice_layer_takes_any_width_and_batch_size(tmp_path, monkeypatch, width, out_dim, batch):
    start_as_unencrypted(monkeypatch)
    write_tables(tmp_path, rows=10)
    job = small_job(hosts={"bureau": width}, batch_size=batch, epochs=1 + (batch < 0))
    job["interactive"] = {"out_dim": out_dim, "activation": "Tanh"}
    clear = train(job, tmp_path)
    job["params"]["encrypt_param"] = LATTICE
    encrypted = parts(train(job, tmp_path))
    shares = encrypted["bank"].tensors["layer.bureau"], encrypted["bureau"].tensors["share"]
    weights = open_shares(LayerSettings("lattice", width, out_dim, 1), *shares)
    np.testing.assert_allclose(weights, parts(clear)["bank"].tensors["layer.bureau"], atol=1e-3)


def test_an_encrypted_job_starts_from_secrets_and_sends_nothing_in_clear(tmp_path):
    def role(ctx):
        seen = record(ctx, "send", Output, Gradient)
        outcome = run(ctx)
        assert not seen
        return outcome

    write_tables(tmp_path, rows=20)
    job = small_job(encrypt_param=LATTICE, epochs=1) | {"optimizer": {"optimizer": "SGD", "lr": 0}}
    real = {name: {"simulation": False} for name in job["parties"]}
    one, other = (parts(train(job, tmp_path, role, sites=real)) for _ in range(2))
    for name, key in (("bureau", "layers.0.weight"), ("bank", "top.0.weight")):
        assert not np.allclose(one[name].tensors[key], other[name].tensors[key])


def test_both_ends_pack_for_the_slower_link(tmp_path):
    def role(ctx):
        seen = record(ctx, "receive", Terms)
        run(ctx)
        return [terms.link_mbps for terms in seen]

    write_tables(tmp_path, rows=20)
    sites = {"bank": {"compute": Compute(link_mbps=500)}, "bureau": {"compute": Compute(link_mbps=10)}}
    assert train(small_job(encrypt_param=LATTICE, epochs=1), tmp_path, role, sites=sites)[
        "bureau"
    ].returned == [10]


def test_the_layers_are_planned_for_all_rows_that_pass_them_at_all_hosts(tmp_path):
    def role(ctx):
        terms, outputs = record(ctx, "receive", Terms), record(ctx, "send", EncryptedOutput)
        run(ctx)
        return [(each.steps, each.layers) for each in terms], len(outputs)

    write_tables(tmp_path, rows=24)
    folds, selector = {"need_cv": True, "n_splits": 2}, {"method": "relative"}
    job = small_job(encrypt_param=LATTICE, epochs=1, batch_size=8, cv_param=folds, selector_param=selector)
    planned, passes = train(job, tmp_path, role)["bureau"].returned
    assert planned == [(8, 6), (8, 6), (11, 6)]
    assert 0 < passes <= sum(steps for steps, _ in planned)


def test_inputs_that_are_encoded_a_window_at_a_time_train_the_same_model(tmp_path):
    def role(ctx):
        windowed._WHOLE_VALUES, windowed._WINDOW_ROWS = 0, 9
        follow, orders = windowed.WindowedRows.follow, []
        windowed.WindowedRows.follow = lambda self, order: orders.append(order) or follow(self, order)
        outcome = run(ctx)
        assert any((np.diff(order) < 0).any() for order in orders)
        return outcome

    write_tables(tmp_path, rows=40)
    job = small_job(encrypt_param=LATTICE, epochs=1, batch_size=6)
    whole, by_window = parts(train(job, tmp_path)), parts(train(job, tmp_path, role))
    for name, key in (("bureau", "layers.0.weight"), ("bank", "top.0.weight")):
        np.testing.assert_array_equal(whole[name].tensors[key], by_window[name].tensors[key])


@pytest.mark.parametrize("party", ["bank", "bureau"])
def test_training_without_encryption_needs_every_partys_consent(tmp_path, party):
    write_tables(tmp_path)
    with pytest.raises(LeveretError, match=f"{party} does not work without encryption"):
        train(small_job(), tmp_path, sites={party: {"policy": Policy(allow_unprotected_labels=True)}})


@pytest.mark.parametrize(
    ("cipher", "message"),
    [
        (LATTICE, "bureau stopped at step 1. The host's bottom output reached 64"),
        ({"method": "none"}, "at step"),
    ],
)
def test_numbers_out_of_range_stop_the_job_with_party_and_step(tmp_path, cipher, message):
    tables = write_tables(tmp_path, task="regression")
    save(tmp_path, bureau=tables["bureau"].assign(bureau0=1e9))
    job = small_job("regression", encrypt_param=cipher, interactive_layer_lr=10)
    with pytest.raises(LeveretError, match=message) as caught:
        train(job | {"scale": "none", "optimizer": {"optimizer": "SGD", "lr": 10}}, tmp_path)
    assert (
        f"{caught.value.party} stopped" in caught.value.message
        and "lower the learning" in caught.value.message
    )


def test_labels_as_integers_floats_or_columns_give_the_same_model(tmp_path):
    bank = write_tables(tmp_path, task="multi")["bank"]
    plain = train(small_job("multi"), tmp_path)
    save(tmp_path, bank=bank.astype({"y": float}))
    shaped = {"dataset_name": "table", "param": {"label_shape": [-1, 1], "label_dtype": "double"}}
    assert_same_parts(plain, train(small_job("multi", dataset=shaped), tmp_path))


def test_a_continuous_label_is_refused_in_a_classification(tmp_path):
    write_tables(tmp_path, task="regression")
    with pytest.raises(LeveretError, match="label is continuous"):
        train(small_job(), tmp_path)


def test_integer_boolean_float64_and_text_columns_all_train(tmp_path):
    bureau = write_tables(tmp_path, rows=200)["bureau"]
    (tmp_path / "bureau.csv").unlink()
    signal = bureau.pop("bureau0")
    mixed = {
        "whole": (3 * signal).astype(int),
        "flag": signal > 0,
        "word": np.where(signal > 1, "high", "low"),
    }
    bureau.assign(**mixed).to_parquet(tmp_path / "bureau.parquet")
    assert train(small_job(epochs=6), tmp_path)["bank"].last.metrics["train"]["auc"] > 0.9


def test_a_lone_last_row_joins_the_batch_before_it_and_one_row_is_predicted(tmp_path):
    bank = write_tables(tmp_path, rows=65)["bank"]
    job = small_job(epochs=1)
    job["parties"]["bureau"]["bottom"] = bottom(4, {"layer": "BatchNorm1d"})
    ran = train(job, tmp_path)
    assert ran["bank"].last.steps == 2
    save(tmp_path, one=bank[64:].drop(columns="y"))
    every, one = predict(job, tmp_path, ran), predict(job, tmp_path, ran, datasets={"bank": "one"})
    assert len(every) == 65
    pd.testing.assert_frame_equal(one, every[64:].reset_index(drop=True), atol=1e-6)


def test_a_guest_with_labels_only_trains_and_predicts(tmp_path):
    bank = write_tables(tmp_path, rows=200)["bank"]
    save(tmp_path, bank=bank[["id", "y"]], ids=bank[["id"]])
    job = small_job(epochs=8)
    with pytest.raises(LeveretError, match="Remove 'bottom' to bring labels only"):
        train(job, tmp_path)
    del job["parties"]["bank"]["bottom"]
    job["interactive"]["host_bias"] = False
    predicted = predict(job, tmp_path, train(job, tmp_path), datasets={"bank": "ids"})
    assert (predicted["prediction"] == bank["y"]).mean() > 0.75


def test_bottoms_without_weights_leave_the_learning_to_the_interactive_layer(tmp_path):
    write_tables(tmp_path, rows=200)
    job = small_job(epochs=8, interactive_layer_lr=0.5)
    for party in job["parties"].values():
        party["bottom"] = [{"layer": "Identity"}]
    assert train(job, tmp_path)["bank"].last.metrics["train"]["auc"] > 0.95


@pytest.mark.parametrize(
    ("changes", "party", "message"),
    [
        (
            {"interactive": {"out_dim": 8, "host_dim": 5}},
            "bureau",
            "gives 6 values a row, but 'interactive' expects 5",
        ),
        ({"top": [{"layer": "Linear", "out_features": 3}]}, "bank", "2 classes need 1 or 2"),
        ({"params": {"floating_point_precision": 23}}, "bureau", "the lattice cipher holds 0 to 16"),
        ({"positive_label": "yes"}, "bank", "not one of the label's classes"),
    ],
)
def test_a_job_that_cannot_train_fails_before_alignment(tmp_path, monkeypatch, changes, party, message):
    monkeypatch.delattr("leveret_core.vertical.rows.intersect")
    write_tables(tmp_path)
    with pytest.raises(LeveretError, match=message) as caught:
        train(small_job() | changes, tmp_path)
    assert caught.value.party == party


def test_a_device_that_is_not_there_is_named(tmp_path):
    write_tables(tmp_path)
    with pytest.raises(LeveretError, match="'cuda:99', which torch cannot use here"):
        train(small_job(), tmp_path, sites={"bureau": {"compute": Compute(device="cuda:99")}})
