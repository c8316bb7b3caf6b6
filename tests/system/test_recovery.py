"""Real processes and the real broker, killed."""

import contextlib
import os
import time

import pandas as pd
import psutil
import pytest

from leveret.client import models
from leveret.stack import management
from leveret_core.jobs.events import FINISHED
from tests.support import chaos
from tests.support.jobs import endless, endless_light, horizontal, light, vertical
from tests.support.running import job_processes, leftovers, member_of, run, submit, until, until_training
from tests.support.servers import PATIENCE, eventually, leveret

PAIR = ("bank", "bureau")
LIGHT = ("north", "south", "arbiter")


@pytest.mark.long
@pytest.mark.timeout(900)
def test_every_kind_of_fault_leaves_the_same_model_registered_once(federation):
    trial = chaos.Chaos(federation, seed=1, documents=chaos.workloads(length=0.6))
    report = trial.run(faults=len(trial.kinds), reach=0.6)
    assert report.problems == []
    assert report.finished == report.identical == report.registered_once == report.jobs >= 4
    assert report.attempts > report.jobs


def test_a_cut_connection_and_killed_servers_leave_the_same_model_registered_once(federation, north):
    federation.start(*LIGHT)
    job = light("shaken", optimizer="adam", max_iter=300, early_stop="none")
    expected = models.predict(north, run(north, job)["model"], "rows_north")
    job_id = submit(north, job)

    @contextlib.contextmanager
    def paused(attempt):
        """The host's side stands still, so that the job cannot end before its fault."""
        until(north, job_id, lambda summary: summary["attempts"] >= attempt and summary["steps"])
        process = eventually(lambda: job_processes(federation, "south"))[-1]
        process.suspend()
        yield
        with contextlib.suppress(psutil.NoSuchProcess):
            process.resume()

    with paused(1):
        federation.cut_connections("south")
    with paused(2):
        federation.kill("registry")
        federation.kill("rabbitmq")
    federation.start("registry", "rabbitmq")
    summary = north.wait(job_id, timeout=PATIENCE)
    assert (summary["model"], north.registry.model("shaken")["version_count"]) == ("shaken/2", 2)
    assert summary["attempts"] >= 3 and models.predict(north, "shaken/2", "rows_north") == expected
    eventually(lambda: not leftovers(federation, LIGHT))


def test_a_job_resumes_from_its_checkpoint_and_not_from_the_start(federation, bank):
    job_id = submit(bank, endless("resumed"))
    folder = bank.site.state_dir / "active" / job_id
    eventually(lambda: any(int(path.name.split("-")[0]) >= 3 for path in folder.glob("*.checkpoint")))
    seconds = bank.summary(job_id)["train_seconds"]
    job_processes(federation, "bureau")[0].kill()
    assert seconds > 3
    until(bank, job_id, lambda summary: summary["attempts"] == 2)
    eventually(lambda: any(folder.glob("*-2.checkpoint")))
    assert min(int(path.name.split("-")[0]) for path in folder.glob("*-2.checkpoint")) >= 3
    bank.command(job_id, "cancel")
    assert bank.wait(job_id)["state"] == "cancelled"


@pytest.mark.parametrize("lost", LIGHT)
@pytest.mark.long_but_first
def test_a_party_that_stays_away_fails_the_job_everywhere_by_name(federation, north, lost):
    federation.start(*LIGHT)
    job_id = submit(north, endless_light("abandoned") | {"deadline_seconds": 6})
    until_training(north, job_id)
    (orphan,) = job_processes(federation, lost)
    federation.kill(lost, children=False)
    orphan.wait(30)
    error = north.wait(job_id, timeout=120)["error"]
    assert (error["code"], error["party"]) == ("party_lost", lost)
    federation.start(lost)
    summary = until(
        north, job_id, lambda job: all(view["state"] == "failed" for view in job["parties"].values())
    )
    # With the lead gone, each of the others words its own advice.
    shared = ("code", "party") if lost == "north" else error
    assert all(view["error"][key] == error[key] for view in summary["parties"].values() for key in shared)
    assert run(north, light("after-the-loss"))["state"] == "succeeded"
    eventually(lambda: not leftovers(federation, LIGHT))


def test_a_party_that_never_starts_is_named_with_the_deadline(federation, bank):
    federation.stop("south")
    job_id = submit(bank, vertical("unstarted", host="south") | {"deadline_seconds": 8})
    waiting = until(bank, job_id, lambda summary: summary["waiting"])
    assert waiting["state"] == "queued" and "south" in waiting["waiting"] and "8 s" in waiting["waiting"]
    assert bank.wait(job_id)["error"]["party"] == "south"


def test_a_step_longer_than_the_deadline_and_the_brokers_heartbeat_is_not_death(federation, bank, tmp_path):
    (tmp_path / "slow_layers.py").write_text(
        "import time, torch\n"
        "class Slow(torch.nn.Module):\n"
        "    def forward(self, rows):\n"
        "        if len(rows) == 240 and self.training:\n"
        "            time.sleep(11)\n"
        "        return rows\n"
    )
    url = federation.broker_url("south") + "?heartbeat=3"
    federation.edit_site("south", broker_url=url, policy={"custom_modules": ["slow_layers"]})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
        federation.restart("south")
    job = vertical("slow", host="south", epochs=1, batch_size=-1) | {"deadline_seconds": 7}
    job["parties"]["south"]["bottom"].append(
        {"layer": "CustModel", "module_name": "slow_layers", "class_name": "Slow"}
    )
    summary = run(bank, job)
    federation.stop("south")
    assert (summary["state"], summary["attempts"]) == ("succeeded", 1) and summary["train_seconds"] > 10


def test_a_job_that_keeps_crashing_is_failed(federation, bank):
    job_id = submit(bank, endless("crashing"))

    def kill_until_it_ends():
        for process in job_processes(federation, "bureau"):
            with contextlib.suppress(psutil.Error):
                process.kill()
        summary = bank.registry.job(job_id)
        return summary and summary["error"]

    error = eventually(kill_until_it_ends)
    assert (error["code"], error["party"]) == ("keeps_crashing", "bureau")


@pytest.mark.parametrize("canceller", PAIR)
@pytest.mark.parametrize("moment", ["queued", "training"])
@pytest.mark.long_but_first
def test_any_party_can_cancel_at_any_moment(federation, bank, canceller, moment):
    job_id = submit(bank, endless("cancelled"))
    until_training(bank, job_id, steps=int(moment == "training"))
    with member_of(federation, canceller) as member:
        member.command(job_id, "cancel")
    summary = bank.wait(job_id)
    assert (summary["state"], summary["error"]["party"], summary["model"]) == ("cancelled", canceller, None)
    eventually(lambda: not leftovers(federation, PAIR))


@pytest.mark.long
def test_services_start_in_any_order_and_find_the_jobs_and_cancels_that_were_queued(federation, north):
    federation.stop(*LIGHT, "registry", "minio")
    job_id, unseen = submit(north, light("patient")), submit(north, endless_light("unseen"))
    assert "cancel is queued" in leveret("jobs", "cancel", unseen, "--site", federation.site("north")).stderr
    federation.kill("rabbitmq")  # what it has confirmed must be on its disk
    log = federation.kit.log_file("north")
    logged = len(federation.log("north")) if log.exists() else 0
    federation.start(*LIGHT, wait=False)
    eventually(lambda: "Waiting for the broker" in federation.log("north")[logged:])
    federation.start("rabbitmq")
    eventually(lambda: "The registry at" in federation.log("north")[logged:])
    federation.start("registry", wait=False)
    time.sleep(3)
    federation.start("minio", "registry")
    assert north.wait(job_id)["model"] == "patient/1"
    assert north.wait(unseen)["state"] == "cancelled"


def test_the_store_may_be_down_at_the_moment_of_the_upload(federation, bank):
    expected = models.predict(
        bank, run(bank, vertical("stored-late"))["model"], {"bank": "left", "bureau": "right"}
    )
    federation.kill("minio")
    job_id = submit(bank, vertical("stored-late"))
    until(bank, job_id, lambda summary: summary["phase"] == "storing")
    job_processes(federation, "bureau")[0].kill()
    until(bank, job_id, lambda summary: summary["attempts"] == 2)
    assert bank.registry.model("stored-late")["version_count"] == 1
    federation.start("minio")
    assert bank.wait(job_id)["model"] == "stored-late/2"
    assert models.predict(bank, "stored-late/2", {"bank": "left", "bureau": "right"}) == expected


@pytest.mark.timeout(600)
@pytest.mark.parametrize("each", [4, pytest.param(25, marks=pytest.mark.long)])
def test_crossed_jobs_share_one_slot_a_party_and_leave_nothing(federation, bank, each):
    for party in PAIR:
        federation.edit_site(party, policy={"allow_unencrypted": True}, compute={"slots": 1})
    queues = set(federation.queues())
    documents = [
        vertical(f"crossed-{each}-{guest}", "none", guest, host, epochs=1)
        for guest, host in (PAIR, PAIR[::-1])
    ]
    job_ids = [submit(bank, document) for document in documents * each]

    def all_ended():
        assert len(job_processes(federation, "bureau")) <= 2  # one may be on its way out
        states = {job["job"]: job["state"] for job in bank.registry.jobs(limit=50)}
        time.sleep(0.5)
        return all(states.get(job_id) in FINISHED for job_id in job_ids)

    eventually(all_ended, seconds=400)
    made = {bank.summary(job_id)["model"] for job_id in job_ids}
    assert made == {f"crossed-{each}-{guest}/{number + 1}" for guest in PAIR for number in range(each)}
    eventually(lambda: not leftovers(federation, PAIR) and set(federation.queues()) <= queues)


def test_hosts_need_no_way_to_reach_each_other(federation, bank):
    federation.start("north", "arbiter")
    job = vertical("three-parties", epochs=1)
    job["parties"]["north"] = job["parties"]["bureau"]
    try:
        for host in ("bureau", "north"):
            rights = management.request(federation.kit, "GET", f"permissions/leveret/{host}")
            rights["write"] = rf"^leveret\.(to\.(bank|arbiter|registry)|q\.{host}\..+)$"
            management.request(federation.kit, "PUT", f"permissions/leveret/{host}", rights)
        assert [run(bank, each)["state"] for each in (job, horizontal(name="star"))] == ["succeeded"] * 2
    finally:
        management.synchronise(federation.kit)


def aligning(federation, bank, name, strangers):
    """A job that has begun its intersection, with this many more ids at each party."""
    job = vertical(name)
    for party in job["parties"].values():
        table = pd.read_csv(federation.data / f"{party['dataset']}.csv", dtype={"id": str})
        party["dataset"] += f"_{strangers}"
        more = table.sample(strangers, replace=True, random_state=0)
        more["id"] = [f"{party['dataset']}-{row}" for row in range(strangers)]
        pd.concat([table, more]).to_parquet(federation.data / f"{party['dataset']}.parquet", index=False)
    job_id = submit(bank, job)
    until(bank, job_id, lambda summary: summary["phase"] == "aligning")
    return job_id


@pytest.mark.long
def test_a_cancel_ends_a_long_set_intersection(federation, bank):
    job_id = aligning(federation, bank, "never-aligned", 1_500_000)
    bank.command(job_id, "cancel")
    summary = bank.wait(job_id)
    assert summary["state"] == "cancelled" and not summary["rows"]
    eventually(lambda: not leftovers(federation, PAIR), "the job's processes and queues to go")


def test_a_job_survives_a_kill_during_the_set_intersection(federation, bank):
    job_id = aligning(federation, bank, "aligned-twice", 300_000)
    job_processes(federation, "bureau")[0].kill()
    summary = bank.wait(job_id)
    assert (summary["state"], summary["attempts"], summary["rows"]) == ("succeeded", 2, 240)


def test_two_hundred_steps_use_one_queue_a_party(federation, bank):
    for party in PAIR:
        federation.edit_site(party, policy={"allow_unencrypted": True})
    job_id = submit(bank, endless("long", method="none"))
    queues = []
    for steps in (1, 200):
        until_training(bank, job_id, steps)
        queues.append([name for name in federation.queues() if job_id in name])
    bank.command(job_id, "cancel")
    assert len(queues[0]) == 2 and queues[0] == queues[1]
    assert bank.wait(job_id)["state"] == "cancelled"
