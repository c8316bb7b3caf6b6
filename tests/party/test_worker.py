"""A worker's own rules, on embedded state."""

import os
import time
from pathlib import Path

import psutil
import pytest

from leveret.party import driver, resources
from leveret.party.forking import fork_servers
from leveret.party.life.routing import check_order
from leveret.party.watchdog import Watchdog
from leveret.stack.embedded import Embedded
from leveret_core.errors import InputError
from leveret_core.jobs.events import Event, Facts, Failure
from leveret_core.jobs.orders import Order, Request
from leveret_core.jobs.parse import parse_job
from leveret_core.jobs.summary import summarise
from leveret_core.transport.bus import Delivery
from tests.support.jobs import endless, horizontal, vertical, write_data
from tests.support.running import run, submit, until, until_training
from tests.support.servers import eventually, gone


@pytest.fixture
def space(tmp_path):
    with Embedded(tmp_path / "home", write_data(tmp_path / "data")) as embedded:
        yield embedded


def test_a_job_without_an_id_is_neither_doubled_nor_lost_when_the_broker_delivers_it_again(space):
    job = parse_job(horizontal())
    space.submitter(job)
    body = job.model_dump_json(by_alias=True, exclude_unset=True).encode()
    new, repeat, twin = (False, 1000), (True, 1000), (False, 1000)
    unseen, unstamped = (True, 1001), (True, None)
    taken = []
    for again, stamp in (new, repeat, unseen, unseen, twin, unstamped):
        space._workers["bank"]._on_job(Delivery(body, "bank", again=again, stamp=stamp))
        taken.append((space.home / "parties/bank/audit.jsonl").read_text().count('"received"'))
    assert taken == [1, 1, 2, 2, 3, 4]


def test_a_worker_whose_loop_fails_says_that_it_is_unwell_and_mends_itself(space, monkeypatch):
    space.submitter(parse_job(horizontal()))
    worker = space._workers["bank"]
    watchdog = Watchdog(worker.pulses)
    with monkeypatch.context() as broken:
        broken.setattr(worker._sessions, "tick", lambda: 1 / 0)
        eventually(lambda: not watchdog.well)
    assert run(space, horizontal())["state"] == "succeeded" and watchdog.well


def test_each_party_has_one_client_of_the_registry(space):
    bank, again, north = (space.registry_as(space.own_site(name)) for name in ("bank", "bank", "north"))
    assert bank is again and bank is not north and north.jobs() == []


def test_a_worker_holds_a_bounded_number_of_jobs(space, monkeypatch):
    monkeypatch.setattr(driver, "ACTIVE_JOBS", 1)
    until_training(space, submit(space, endless()))
    assert run(space, vertical())["error"]["code"] == "too_many_jobs"


def test_a_job_beyond_the_slots_says_that_it_waits(space):
    for _ in range(2):
        until_training(space, submit(space, endless()))
    summary = until(space, submit(space, vertical()), lambda summary: summary["waiting"])
    assert (summary["state"], summary["waiting"]) == ("queued", "Waiting for a free slot at bank.")


def test_serials_keep_growing_when_the_clock_goes_back(tmp_path, monkeypatch):
    before = next(resources._serials(tmp_path / "serial"))
    monkeypatch.setattr(time, "time_ns", lambda: 0)
    assert next(resources._serials(tmp_path / "serial")) > before


@pytest.mark.parametrize(
    ("asked", "fits"), [(None, False), ("other", False), ("m/2", False), ("m@best", True)]
)
def test_a_lead_cannot_pin_a_model_that_the_submitter_did_not_name(asked, fits):
    request = Request(id="x", job=vertical() | {"warm_start": asked})
    order = Order(request=request, submitter="bank", model="m/1", created_at=0)
    try:
        check_order(order)
    except InputError as error:
        assert "another model" in error.message and not fits  # noqa: PT017
    else:
        assert fits


def test_a_registered_version_means_success_even_if_its_parties_gave_up_too_soon():
    facts = Facts(lead="bank", parties={"bank": "guest", "bureau": "host"}, created_at=0)
    lost = Failure(code="party_lost", party="bank", message="")
    events = {
        "bank": Event(job="x", serial=1, at=1, facts=facts, state="running"),
        "bureau": Event(job="x", serial=1, at=2, facts=facts, state="failed", error=lost),
    }
    assert summarise(facts, events, None)["state"] == "failed"
    summary = summarise(facts, events, "m/1")
    assert (summary["state"], summary["error"]) == ("succeeded", None)


@pytest.mark.parametrize("leads", [None, "Waiting for bureau, which does not answer."])
def test_a_members_own_trouble_is_shown_unless_the_lead_knows_more(leads):
    facts = Facts(lead="bank", parties={"bank": "guest", "bureau": "host"}, created_at=0)
    said = {"bank": leads, "bureau": "bureau waits up to 5 s. Its disk is full."}
    events = {
        party: Event(job="x", serial=1, at=1, facts=facts, state="running", waiting=waiting)
        for party, waiting in said.items()
    }
    assert summarise(facts, events, None)["waiting"] == (leads or said["bureau"])


def test_a_job_that_spreads_over_cores_leaves_no_process_or_semaphore(space, monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 4)
    job = endless()
    job["params"]["encrypt_param"] = {"method": "paillier", "key_length": 1024}
    job_id = submit(space, job)
    until_training(space, job_id)
    started = psutil.Process(fork_servers().start_for(job["algorithm"])._server.pid).children(recursive=True)

    def semaphores():
        return [path for each in started for path in Path("/dev/shm").glob(f"sem.loky-{each.pid}-*")]

    assert len(started) > 2 and semaphores()
    space.command(job_id, "cancel")
    eventually(lambda: all(map(gone, started)), seconds=60)
    assert not semaphores()
