"""Job files, and scoring with a finished model."""

import subprocess
import sys

import numpy as np
import pytest

from leveret_core.data.source import Source
from leveret_core.errors import InputError
from leveret_core.jobs.parse import parse_job
from leveret_core.models.bundle import Bundle
from leveret_core.models.predictor import load_predictor
from tests.horizontal.clients import each_job, halves, logistic_job, network_job, table, train, trees_job

PARTIES = {"a": {"role": "guest", "dataset": "d", "label": "y"}, "b": {"role": "host", "dataset": "d"}}


@pytest.fixture(scope="module")
def bundles():
    return {job["algorithm"]: train(job, halves(table())).bundle for job in each_job()}


def job_of(settings, **parties):
    return parse_job({"name": "test", "parties": PARTIES | parties} | settings)


def test_the_arbiter_is_implied_unless_a_party_has_that_role():
    assert job_of(logistic_job()).roles == {"a": "guest", "b": "host", "arbiter": "arbiter"}
    named = job_of(logistic_job(), c={"role": "arbiter"})
    assert (named.hub, list(named.roles)) == ("c", ["a", "b", "c"])


@pytest.mark.parametrize(
    ("settings", "parties", "message"),
    [
        (logistic_job(), {"arbiter": PARTIES["b"]}, "another party needs 'role: arbiter'"),
        (logistic_job(), {"a": {"role": "guest", "dataset": "d"}}, "needs a 'label'"),
        (logistic_job(max_itr=3), {}, "Did you mean 'max_iter'"),
        (logistic_job(early_stopping_rounds=2), {}, "needs 'validation_fraction'"),
        (trees_job(objective_param={"objective": "huber"}), {}, r"huber needs 'params: \[x\]'"),
        (trees_job(task_type="classification", objective_param={"objective": "lse"}), {}, "does not fit"),
        (network_job() | {"model": []}, {}, "there are no layers"),
    ],
)
def test_a_wrong_job_says_what_to_change(settings, parties, message):
    with pytest.raises(InputError, match=message):
        job_of(settings, **parties)


def test_only_clients_import_a_jobs_custom_modules():
    job = job_of(
        network_job() | {"model": [{"layer": "CustModel", "module_name": "nets", "class_name": "Net"}]}
    )
    assert (job.custom_modules("b"), job.custom_modules("arbiter")) == ({"nets"}, set())


@pytest.mark.parametrize("algorithm", ["homo_lr", "homo_secureboost", "homo_nn"])
def test_a_saved_model_scores_every_row_of_a_file_with_no_party_online(bundles, algorithm, tmp_path):
    frame = table(200, seed=1).iloc[[*range(199, -1, -1), 0]]
    frame.drop(columns="y").assign(note="x").iloc[:, ::-1].to_csv(tmp_path / "new.csv", index=False)
    predictor = load_predictor(Bundle.from_bytes(bundles[algorithm].to_bytes()))
    predictions = predictor.predict(predictor.read(Source(path=tmp_path / "new.csv"), "new", label=False))
    assert predictions.id.tolist() == frame.id.tolist()
    assert (predictions.prediction.to_numpy() == frame.y).mean() > 0.8
    with pytest.raises(InputError, match="'y'"):
        predictor.read(Source(path=tmp_path / "new.csv"), "new", label=True)


def test_logistic_and_tree_models_load_without_torch(bundles, tmp_path):
    for name in ("homo_lr", "homo_secureboost"):
        (tmp_path / name).write_bytes(bundles[name].to_bytes())
    script = (
        "import sys, pathlib; from leveret_core.models import bundle, predictor\n"
        "loaded = [predictor.load_predictor(bundle.Bundle.load(path)) for path in pathlib.Path().iterdir()]\n"
        "print(len(loaded), 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "2 False\n"


@pytest.mark.parametrize(
    ("algorithm", "name"), [("homo_lr", "weight"), ("homo_secureboost", "left"), ("homo_nn", "0.bias")]
)
def test_weights_that_do_not_fit_the_manifest_are_refused(bundles, algorithm, name):
    bundle = bundles[algorithm]
    wrong = np.zeros_like(bundle.tensors[name]) if name == "left" else np.zeros(3)
    with pytest.raises(InputError, match="do not fit its manifest"):
        load_predictor(Bundle(bundle.manifest, bundle.tensors | {name: wrong}))
