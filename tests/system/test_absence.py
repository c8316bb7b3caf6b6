"""`min_clients` on the real stack: five clients, of which some are killed."""

import pandas as pd
import psutil
import pytest

from leveret.client import models
from leveret.pipeline import HomoLR, HomoNN, HomoSecureBoost, PipeLine
from tests.support.jobs import horizontal, write_data
from tests.support.running import leftovers, submit, until, until_training
from tests.support.servers import eventually
from tests.support.stack import answer, command

CLIENTS = ("bank", "bureau", "north", "south", "outsider")
LENGTHS = {
    "homo_lr": {"optimizer": "sgd", "learning_rate": 0.5, "max_iter": 100, "early_stop": "none"},
    "homo_nn": {"epochs": 100},
    "homo_secureboost": {"num_trees": 50, "tree_param": {"max_depth": 3}},
}


@pytest.fixture
def five(federation, bank):
    rows = pd.concat(pd.read_csv(federation.data / f"rows_{name}.csv") for name in CLIENTS[:3])
    for at, name in enumerate(CLIENTS):
        rows.iloc[at::5].to_csv(federation.data / f"fifth_{name}.csv", index=False)
    federation.start(*CLIENTS, "arbiter")
    yield federation
    federation.stop("outsider")


def job_of(algorithm, name, **params):
    job = horizontal(
        algorithm, name, **{"min_clients": 4, "grace_seconds": 5, **LENGTHS[algorithm], **params}
    )
    job["parties"] = {name: {"role": "host", "dataset": f"fifth_{name}", "label": "y"} for name in CLIENTS}
    job["parties"]["bank"]["role"] = "guest"
    return job


def counts(summary):
    return [len(period["clients"]) for period in summary["participation"]]


@pytest.mark.parametrize(
    "algorithm",
    ["homo_lr", *(pytest.param(name, marks=pytest.mark.long) for name in ("homo_nn", "homo_secureboost"))],
)
def test_five_clients_finish_after_one_is_killed_and_it_cleans_up_when_it_returns(
    five, bank, algorithm, tmp_path
):
    job_id = submit(bank, job_of(algorithm, f"outlives-{algorithm}"))
    until_training(bank, job_id, steps=2)
    five.kill("outsider")
    summary = bank.wait(job_id, timeout=120)
    assert (summary["state"], summary["absent"], counts(summary)) == ("succeeded", ["outsider"], [5, 4])
    assert (summary["parties"]["outsider"]["state"], summary["uncounted"]) == ("absent", ["outsider"])
    assert summary["metrics"]["train"]["auc"] > 0.9
    model, site = summary["model"], ("--site", five.site("bank"))
    version = answer("models", "show", model, *site)
    assert version["lineage"]["participation"] == models.whole(bank, model).manifest.participation
    assert "lacks the rows of outsider in rounds" in " ".join(version["warnings"])
    assert "set aside some rows" in version["learned"]["host"]
    command("models", "report", model, "--out", tmp_path / "report.html", *site)
    for text in (command("models", "show", model, *site).stdout, (tmp_path / "report.html").read_text()):
        assert f"1 to {summary['participation'][0]['last_round']}" in text
        assert (
            all(verdict["reason"] in text for verdict in summary["verdicts"])
            and "set aside some rows" in text
        )

    five.start("outsider")
    until(bank, job_id, lambda summary: summary["parties"]["outsider"]["state"] == "succeeded")
    eventually(lambda: not leftovers(five, CLIENTS), "the job's leftovers to go")


@pytest.mark.long
def test_a_client_that_is_started_again_rejoins_and_so_does_one_that_missed_the_start(five, bank):
    five.stop("south")
    job_id = submit(bank, job_of("homo_lr", "rejoined", min_clients=3, max_iter=1000))
    until_training(bank, job_id, steps=2)
    five.kill("outsider")
    until(bank, job_id, lambda summary: counts(summary) == [4, 3] or summary["error"])
    five.start("outsider", "south")
    summary = bank.wait(job_id, timeout=180)
    assert (summary["state"], summary["absent"], summary["rows"]) == ("succeeded", [], 240)
    assert counts(summary)[:2] == [4, 3] and counts(summary)[-1] == 5
    assert {party["state"] for party in summary["parties"].values()} == {"succeeded"}


@pytest.mark.long
def test_a_frozen_worker_is_left_out_though_its_process_trains_on_and_rejoins_when_it_wakes(five, bank):
    job_id = submit(bank, job_of("homo_lr", "frozen", max_iter=10_000))
    until_training(bank, job_id, steps=2)
    worker = psutil.Process(five.pid("outsider"))
    worker.suspend()
    try:
        until(bank, job_id, lambda summary: counts(summary) == [5, 4])
        assert bank.summary(job_id)["parties"]["outsider"]["state"] == "absent"
    finally:
        worker.resume()
    until(bank, job_id, lambda summary: counts(summary) == [5, 4, 5])
    bank.command(job_id, "cancel")
    assert bank.wait(job_id, timeout=60)["state"] == "cancelled"
    eventually(lambda: not leftovers(five, CLIENTS), "the job's leftovers to go")


@pytest.mark.long
def test_a_job_below_its_minimum_fails_and_names_who_is_missing(five, bank):
    job_id = submit(bank, job_of("homo_lr", "too-few", max_iter=10_000) | {"deadline_seconds": 10})
    until_training(bank, job_id)
    five.kill("south"), five.kill("outsider")
    error = bank.wait(job_id, timeout=60)["error"]
    assert (
        error["code"] == "party_lost"
        and "Without south, outsider, the job has 3 of the 4" in error["message"]
    )
    five.start("south", "outsider")
    eventually(lambda: not leftovers(five, CLIENTS), "the job's leftovers to go")


@pytest.mark.long
def test_a_pipeline_takes_the_settings_and_runs_embedded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = {name: pd.read_csv(write_data(tmp_path) / f"rows_{name}.csv") for name in CLIENTS[:3]}
    for component in (HomoLR, HomoSecureBoost):
        pipeline = PipeLine().set_roles(guest="bank", host=["bureau", "north"])
        pipeline.add_component(component(label="y", min_clients=2, grace_seconds=20))
        summary = pipeline.fit(data=data).summary
        assert (summary["absent"], counts(summary)) == ([], [3])
    assert HomoNN(min_clients=2).min_clients == 2
