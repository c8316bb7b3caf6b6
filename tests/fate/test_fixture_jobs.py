"""FATE's own job files, imported and trained."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from leveret.cli.main import app
from leveret.client import models
from leveret.client.workspace import require_success
from leveret.stack.embedded import Embedded
from leveret_core.jobs.parse import parse_job, read_job
from tests.support.reference import DATA, FIXTURES, needs_reference

pytestmark = needs_reference

QUICK_START = FIXTURES / "sdk_jobs" / "hetero_nn_quick_start_conf.json"


def training_jobs():
    found = {
        conf: [conf.with_name(conf.name.replace("_conf", "_dsl"))]
        for conf in FIXTURES.glob("sdk_jobs/*conf.json")
    }
    for suite in FIXTURES.glob("dsl_v2/*/*testsuite.json"):
        for task in json.loads(suite.read_text())["tasks"].values():
            found[suite.parent / task["conf"]] = [suite.parent / task["dsl"], "--testsuite", suite]
    return {conf: rest for conf, rest in sorted(found.items()) if "predict" not in conf.name}


JOBS = training_jobs()
# Between them: each algorithm and task, several hosts, validation, folds and a warm start.
SAMPLE = {
    *("hetero_nn_train_binary_multi_host_conf", "hetero_nn_train_with_warm_start_conf"),
    *("homo_lr_cv_conf", "homo_lr_one_vs_all_conf", "homo_nn_train_regression_conf"),
    "test_secureboost_train_binary_with_missing_value_conf",
}


@pytest.fixture(scope="module")
def space(tmp_path_factory):
    with Embedded(tmp_path_factory.mktemp("home"), DATA) as embedded:
        yield embedded


def imported(conf, **params):
    """The job files that the command writes, with these settings changed."""
    arguments = ["import-fate", conf, *JOBS[conf], "--out", "job.yaml", "--json"]
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    documents = [read_job(Path(path)).document() for path in json.loads(done.stdout)["jobs"]]
    return [document | {"params": document["params"] | params} for document in documents]


def train(space, document):
    return require_success(space.run(parse_job(document)))


def test_every_training_conf_is_among_the_cases():
    confs = {conf for conf in FIXTURES.rglob("*conf.json") if "predict" not in conf.name}
    assert confs == set(JOBS) and len(confs) == 34 and {conf.stem for conf in confs} > SAMPLE


@pytest.mark.parametrize("conf", JOBS, ids=lambda conf: conf.stem)
def test_a_training_conf_imports(conf):
    assert imported(conf)


@pytest.mark.parametrize(
    "conf",
    [
        pytest.param(conf, id=conf.stem, marks=() if conf.stem in SAMPLE else pytest.mark.long)
        for conf in JOBS
    ],
)
@pytest.mark.long_but_first
def test_a_training_conf_imports_and_trains(space, conf):
    previous = None
    for document in imported(conf):
        params = document["params"]
        if document["algorithm"] == "hetero_nn":
            assert params["encrypt_param"] == {"method": "paillier", "key_length": 2048}
            params["encrypt_param"] = {"method": "none"}
        (rounds,) = params.keys() & {"epochs", "max_iter", "num_trees"}
        params[rounds] = min(params[rounds], 2)
        summary = train(space, document)
        assert len(summary["history"]) == params[rounds] and np.isfinite(summary["loss"])
        assert summary["parent"] == previous
        assert ("cv" in summary) == params.get("cv_param", {}).get("need_cv", False)
        assert ("validate" in summary["metrics"]) == ("validate" in document["parties"]["guest-9999"])
        previous = summary["model"]


def test_the_quick_start_reproduces_fates_published_losses_and_scores(space):
    (document,) = imported(QUICK_START, encrypt_param={"method": "none"})
    history = train(space, document)["history"]
    assert [epoch["loss"] for epoch in history] == pytest.approx([0.992958, 0.965843], abs=2e-6)
    one_pair = 1 / (357 * 212)  # Two scores are so close that the processor's rounding decides their order.
    assert [epoch["train"]["auc"] for epoch in history] == pytest.approx([0.885062, 0.931637], abs=one_pair)


@pytest.mark.parametrize(
    "changes",
    [
        {"encrypt_param": {"method": "lattice"}},
        pytest.param({"epochs": 1, "validation_freqs": None}, marks=pytest.mark.long),
    ],
    ids=["lattice", "paillier"],
)
def test_the_quick_start_runs_under_either_cipher(space, changes):
    (document,) = imported(QUICK_START, **changes)
    summary = train(space, document)
    privacy = space.registry.version(summary["model"])["privacy"]
    assert privacy["encryption"] == document["params"]["encrypt_param"]["method"]
    assert summary["rows"] == 569 and 0 < summary["loss"] < 2


def test_imported_trees_start_from_zero_as_fates_do(space):
    conf = FIXTURES / "dsl_v2" / "homo_secureboost" / "test_secureboost_train_regression_conf.json"
    (document,) = imported(conf, num_trees=1, tree_param={"min_impurity_split": 1e12})
    model = models.whole(space, train(space, document)["model"])
    labels = pd.concat(pd.read_csv(DATA / f"student_homo_{role}.csv")["y"] for role in ("guest", "host"))
    assert model.tensors["base_score"].tolist() == [0]
    assert model.tensors["value"] == pytest.approx([0.3 * 2 * labels.sum() / (2 * len(labels) + 0.1)])
