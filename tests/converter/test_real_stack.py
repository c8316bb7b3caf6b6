"""Models trained over RabbitMQ, converted by the service and fetched from the registry."""

import json
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import lightgbm
import numpy as np
import pandas as pd
import pytest

from leveret.client import models
from leveret.converter import load_bundle, process, service
from leveret.converter.formats import exporters
from leveret.converter.native import Native
from leveret_core.errors import InputError
from leveret_core.jobs.conversions import MAILBOX
from leveret_core.learning.trees.tree import LEAF
from leveret_core.transport.connect import connect
from tests.converter.made_up import dataset
from tests.support.running import member_of, metric, run
from tests.support.servers import eventually
from tests.support.stack import command

SETTINGS = {
    "homo_lr": {},
    "homo_nn": {
        "model": [
            {"layer": "Linear", "out_features": 6},
            {"layer": "ReLU"},
            {"layer": "Linear", "out_features": 1},
            {"op": "Squeeze"},
        ],
        "loss": {"loss_fn": "BCEWithLogitsLoss"},
        "params": {"epochs": 3, "batch_size": 30},
    },
    "homo_secureboost": {"scale": "standard", "params": {"num_trees": 4, "tree_param": {"max_depth": 3}}},
}


def table(seed, count):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "id": [f"{seed}-{row}" for row in range(count)],
            "monthly income": random.normal(3000, 900, count).round(2),
            "region": random.choice(["east", "north", "south"], count),
            "ratio": random.normal(0, 1, count).round(1),
        }
    )
    risk = (3000 - rows["monthly income"]) / 900 + rows["ratio"] + 2 * (rows["region"] == "north")
    return rows.assign(y=np.where(risk + random.normal(size=count) > 0.5, "late", "in time"))


def train(federation, name, algorithm):
    parties = {
        "bank": {"role": "guest", "dataset": "export-bank", "label": "y"},
        "bureau": {"role": "host", "dataset": "export-bureau", "label": "y"},
    }
    with member_of(federation) as member:
        summary = run(
            member, {"name": name, "algorithm": algorithm, "parties": parties, **SETTINGS[algorithm]}
        )
    assert summary["state"] == "succeeded", summary["error"]
    return summary["model"]


@pytest.fixture(scope="module")
def trained(shared_federation):
    """Models `export-ALGORITHM`, whose training saw no gap, and `export-spare` for failures."""
    federation = shared_federation
    federation.start("rabbitmq", "minio", "registry", "bank", "bureau", "arbiter")
    table(1, 150).to_csv(federation.data / "export-bank.csv", index=False)
    table(2, 150).iloc[:, ::-1].to_csv(federation.data / "export-bureau.csv", index=False)
    for algorithm in SETTINGS:
        train(federation, f"export-{algorithm}", algorithm)
    train(federation, "export-spare", "homo_lr")


@pytest.fixture
def bank(trained, federation):
    with member_of(federation) as member:
        yield member


def predict(federation, model, rows, folder):
    """The scores of `leveret predict`."""
    rows.to_csv(federation.data / "export-rows.csv", index=False)
    site, out = federation.site("bank"), folder / "predictions.csv"
    command(
        "predict", model, "--dataset", "export-rows", "--data", federation.data, "--site", site, "--out", out
    )
    return pd.read_csv(out)["score"].to_numpy()


def fetch(federation, path):
    url, login = f"{federation.registry_url}/v1/models/{path}", f"Bearer {federation.token('bank')}"
    if shutil.which("curl"):
        options = ["--silent", "--fail", "--noproxy", "*", "--header", f"Authorization: {login}"]
        return subprocess.check_output(["curl", *options, url])
    return (
        httpx.get(url, headers={"Authorization": login}, timeout=90, trust_env=False)
        .raise_for_status()
        .content
    )


def test_twenty_downloads_at_once_cause_one_conversion(federation, bank):
    federation.restart("converter")
    path = "export-homo_lr/versions/1/download"
    with ThreadPoolExecutor(20) as pool:
        files = set(pool.map(lambda _: fetch(federation, path), range(20)))
    assert files == {bank.registry.download("export-homo_lr", "scikit-learn").content}
    counted = 'leveret_converter_conversions_total{format="sklearn",outcome="finished"}'
    assert eventually(lambda: metric(federation, "converter", counted)) == 1
    assert federation.log("converter").count("Converting export-homo_lr/1 to sklearn") == 1


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    "wanted",
    [
        {"homo_lr sklearn", "homo_lr onnx", "homo_nn pytorch", "homo_secureboost lightgbm"},
        pytest.param(None, marks=pytest.mark.long),
    ],
    ids=["four", "all"],
)
@pytest.mark.long
def test_each_export_scores_as_predict_does_without_leveret_in_batches_of_1_and_100(
    federation, bank, tmp_path, wanted
):
    federation.start("converter")
    rows = table(3, 100)
    rows.loc[::7, "monthly income"], rows.loc[::5, "region"], rows.loc[1::9, "region"] = np.nan, None, "west"
    expected = {}
    for algorithm in SETTINGS:
        name = f"export-{algorithm}"
        scores = predict(federation, name, rows, tmp_path)
        for format, exporter in exporters().items():
            possible = algorithm in exporter.algorithms and exporter.available
            if f"{algorithm} {format}" in wanted if wanted else possible:
                download = bank.registry.download(name, format)
                assert fetch(federation, f"{name}/versions/1/download?format={format}") == download.content
                download.save(tmp_path / name)
                expected[f"{name} {format}"] = scores
    script = [sys.executable, "-I", Path(__file__).with_name("without_leveret.py")]
    got = json.loads(subprocess.check_output([*script, tmp_path, federation.data / "export-rows.csv"]))
    assert got.keys() == expected.keys() and len(got) >= 4
    for export, (together, alone, untidy) in got.items():
        np.testing.assert_allclose(together, expected[export], rtol=0, atol=1e-5, err_msg=export)
        np.testing.assert_allclose(untidy, expected[export], rtol=0, atol=1e-5, err_msg=export)
        np.testing.assert_allclose(alone, expected[export][:1], rtol=0, atol=1e-5, err_msg=export)


@pytest.fixture
def forest(federation, bank, tmp_path):
    """The trained trees, natively and in LightGBM."""
    federation.start("converter")
    (path,) = models.download(bank, "export-homo_secureboost", None, tmp_path)
    native = Native(load_bundle(bank.registry.download("export-homo_secureboost", "native").content))
    return native, lightgbm.Booster(model_file=path)


def test_trees_from_a_job_that_scales_score_raw_rows_that_lie_exactly_on_thresholds(
    federation, forest, tmp_path
):
    native, booster = forest
    names = native.preprocessor.feature_names
    splits = [
        (names[feature], threshold)
        for tree in native.predictor.trees
        for feature, threshold in zip(tree.feature, tree.threshold, strict=True)
        if feature != LEAF and "=" not in names[feature]
    ]
    rows = table(4, 10 * len(splits))
    for at, (column, threshold) in enumerate(splits * 10):
        rows.loc[at, column] = threshold
    assert {column for column, _ in splits} == {"monthly income", "ratio"}
    got = booster.predict(rows[native.manifest.feature_names].astype({"region": "category"}))
    np.testing.assert_allclose(
        got, predict(federation, "export-homo_secureboost", rows, tmp_path), atol=1e-12
    )


def test_nan_and_zero_reach_the_same_leaves_in_both_although_training_saw_no_gap(forest):
    native, booster = forest
    values = [(np.nan, 0, 2500, 3500), (np.nan, 0, 1, 2), (np.nan, 0, -1, 1)]
    rows = np.stack(np.meshgrid(*values), -1).reshape(-1, 3)
    frame = native.frame(rows)
    inputs = native.preprocessor.transform(dataset(frame), np.float64)
    expected = [(np.cumsum(tree.feature == LEAF) - 1)[tree.leaves(inputs)] for tree in native.predictor.trees]
    np.testing.assert_array_equal(booster.predict(rows, pred_leaf=True).T, expected)


def own_converter(federation, **changes):
    federation.stop("converter")
    return service.Converter(service.load_settings(federation.kit.converter_file).model_copy(update=changes))


def test_a_crash_a_hang_and_a_stray_message_leave_the_queue_free(federation, bank, monkeypatch):
    script = "import os, sys, time; time.sleep(600) if sys.argv[1] == 'onnx' else os.kill(os.getpid(), 9)"
    monkeypatch.setattr(process, "_COMMAND", (sys.executable, "-S", "-c", script))
    with own_converter(federation, timeout_seconds=3):
        bus = connect(federation.broker_url("registry"))
        bus.send(MAILBOX, b"\xff not a request", durable=True)
        bus.close()
        with pytest.raises(InputError, match=r"could not be converted to onnx.*stopped after 3 s"):
            bank.registry.download("export-spare", "onnx")
        with pytest.raises(InputError, match="killed, most likely for lack of memory"):
            bank.registry.download("export-spare", "pytorch")


def test_a_request_outlives_a_registry_outage_and_a_converter_that_stops(
    federation, bank, monkeypatch, caplog
):
    begun = threading.Event()

    def until_stopped(bundle, format, seconds, stop):
        begun.set()
        stop.wait()
        raise process.Stopping

    def during_an_outage(*_):
        federation.stop("registry")
        return process.Converted(b"the file", b"{}")

    monkeypatch.setattr(service, "convert_apart", until_stopped)
    with own_converter(federation) as converter:
        eventually(lambda: converter.ready)
        fetch(federation, "export-spare/versions/1/download?format=sklearn&wait=0")
        eventually(begun.is_set)
    monkeypatch.setattr(service, "convert_apart", during_an_outage)
    with own_converter(federation):  # Nobody asks again, so the request can only come from the queue.
        eventually(lambda: "Waiting for the registry" in caplog.text and not federation.running("registry"))
        monkeypatch.setattr(service, "convert_apart", None)
        federation.start("registry")
        assert bank.registry.download("export-spare", "sklearn").content == b"the file"


def test_a_party_predicts_with_the_other_parties_and_the_broker_stopped(federation, bank, tmp_path):
    rows = table(5, 20)
    before = predict(federation, "export-homo_nn", rows, tmp_path)
    federation.stop("bank", "bureau", "arbiter", "converter", "rabbitmq")
    np.testing.assert_array_equal(predict(federation, "export-homo_nn", rows, tmp_path), before)
