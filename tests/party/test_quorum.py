"""The workers' rules for `min_clients`, on seeded schedules and event by event."""

import os
from collections import Counter

import pytest

from leveret.party import reports
from leveret.party.life import actions, events, lead, quorum
from leveret.party.life.state import JobState
from leveret_core.jobs.control import Ending, Status
from leveret_core.jobs.events import Event, Facts, Failure, Progress
from leveret_core.jobs.summary import summarise
from leveret_core.site.journal_entry import Entry
from tests.party.simulated.party import Violation
from tests.party.simulated.quorum import CLIENTS, GRACE_SECONDS, QuorumSchedule, order_of
from tests.party.simulated.schedule import DEADLINE_SECONDS
from tests.party.test_rules import after, only, tick

SEEDS = range(int(os.environ.get("SCHEDULES", 20)))
ORDER = order_of("x", 4, *CLIENTS)
MEMBERS = (*CLIENTS[1:], "arbiter")


@pytest.mark.timeout(max(300, len(SEEDS)))
def test_every_schedule_keeps_the_invariants():
    seen = Counter()
    for seed in SEEDS:
        try:
            jobs = QuorumSchedule(seed).run().jobs.values()
        except Violation as violation:
            raise AssertionError(f"QuorumSchedule({seed}) breaks the rule: {violation}.") from violation
        for job in jobs:
            error, absences = job.ending_at(job.lead).error, list(job.absences.values())
            seen[
                error.code if error else "without" if absences[-1] else "back" if any(absences) else "all"
            ] += 1
    assert min(seen["party_lost"], seen["without"], seen["back"]) > 0


def test_the_invariants_catch_a_lead_that_gives_no_grace(monkeypatch):
    monkeypatch.setattr(quorum, "_silent", lambda step, _: ["east"] * ("east" in step.state.needed))
    with pytest.raises(Violation, match="after the grace period"):
        [QuorumSchedule(seed).run() for seed in SEEDS]


def leading(**fields):
    entry = Entry(id="x", order=ORDER, received_at=0, admitted=True, approved=True, has_slot=True, **fields)
    return JobState.of("bank", entry, (), now=0)


def heard(now, name, stage="ready", **fields):
    status = Status(to="bank", serial=now + 1, job="x", digest=ORDER.digest, stage=stage, **fields)
    return events.Heard(now, name, status)


def seconds(first, last, without):
    return [
        event
        for now in range(first, last + 1)
        for event in (tick(now), *(heard(now, name) for name in MEMBERS if name not in without))
    ]


def test_the_others_start_after_the_grace_period_and_a_restart_remembers_who_is_left_out():
    state, done = after(leading(), *seconds(0, GRACE_SECONDS, ["west"]))
    assert not only(actions.StartProcess, done) and "after 7 s" in only(actions.Publish, done)[-1].waiting
    _, done = after(state, tick(GRACE_SECONDS + 1))
    assert [start.absent for start in only(actions.StartProcess, done)] == [("west",)]
    restarted = JobState.of(
        "bank", Entry.model_validate_json(only(actions.Save, done)[-1].entry.model_dump_json()), (), 0
    )
    _, done = after(restarted, *(heard(0, name, attempt=1) for name in MEMBERS if name != "west"))
    assert [(start.attempt, start.absent) for start in only(actions.StartProcess, done)] == [(2, ("west",))]


@pytest.mark.parametrize(
    ("silent", "words"),
    [
        (["north", "west"], "Without north, west, the job has 3 of the 4 clients"),
        (["arbiter"], "No job goes on without its guest or its arbiter"),
    ],
)
def test_a_job_that_cannot_go_on_fails_at_its_deadline_and_names_the_missing(silent, words):
    state, done = after(leading(), *seconds(0, DEADLINE_SECONDS, silent))
    assert words in only(actions.Publish, done)[-1].waiting and not only(actions.StartProcess, done)
    error = after(state, tick(DEADLINE_SECONDS + 1))[0].entry.ending.error
    assert (error.code, error.party) == ("party_lost", silent[0]) and words in error.message


def running_without(name):
    """Attempt 1, whose members have all said that they run."""
    state, _ = after(leading(absent=(name,)), *seconds(0, 0, [name]))
    return after(state, *(heard(1, each, "running", attempt=1) for each in MEMBERS if each != name))[0]


def stepped(steps):
    return events.ProcessReported(2, reports.Progressed(progress=Progress(steps=steps, total_steps=100)))


def test_a_host_that_returns_does_not_cost_the_work_since_the_last_checkpoint():
    """Or one that comes and goes during a long round would use up the job's attempts."""
    state, done = after(running_without("west"), heard(2, "west", attempt=1), stepped(99), tick(2))
    assert state.entry.absent == ("west",) and not only(actions.StopProcess, done)
    saved = events.ProcessReported(2, reports.Checkpointed())
    assert after(state, saved)[0].entry.absent == ()
    assert after(state, stepped(100), saved)[0].entry.absent == ("west",)


def test_a_host_that_returns_stands_in_for_one_that_has_gone_since():
    state = running_without("west")
    for now in range(2, GRACE_SECONDS + 3):
        others = (heard(now, name, "running", attempt=1) for name in ("east", "south", "arbiter"))
        state, _ = after(state, tick(now), *others, heard(now, "west", attempt=1))
    assert state.entry.absent == ("north",)


@pytest.mark.parametrize(
    ("attempt", "first", "waits_for", "reserves"),
    [(1, "west", None, True), (0, "east", "south", True), (0, "west", "south", False)],
)
def test_a_host_that_is_left_out_takes_its_slot_unless_that_could_deadlock(
    attempt, first, waits_for, reserves
):
    stages = {name: "ready" if name < (waits_for or "z") else "accepted" for name in MEMBERS if name != first}
    state, _ = after(
        leading(absent=(first,), attempt=attempt), *(heard(0, name, stage) for name, stage in stages.items())
    )
    assert not state.attempt_runs and lead.directive(state, first).reserve == reserves


def test_a_host_is_not_waited_for_while_a_later_one_that_is_left_out_may_take_its_slot():
    state = leading(absent=("east", "south"))
    state.asked_to_reserve = frozenset({"south"})
    state, _ = after(state, *(heard(0, name, "accepted") for name in ("north", "west", "east")))
    assert "east" in state.entry.absent


def test_a_lead_that_heard_nobody_leaves_out_nobody_for_being_the_last_to_speak():
    state, _ = after(leading(), *map(tick, range(10)), *seconds(10, 11, ["west"]))
    assert state.entry.absent == ()


@pytest.mark.parametrize(
    ("absent", "verdict", "ends"),
    [
        ((), "refused", True),
        ((), "failed", True),
        (("west",), "failed", False),
        (("west",), "cancelled", True),
    ],
)
def test_a_host_that_refuses_or_fails_ends_the_job_unless_it_was_left_out(absent, verdict, ends):
    state, _ = after(leading(absent=absent), heard(0, "west", "stopped", verdict=Ending(state=verdict)))
    assert bool(state.entry.ending) == ends


@pytest.mark.parametrize(("absent", "shown"), [(["west"], "running"), ([], "failed")])
def test_the_summary_does_not_fail_on_the_word_of_a_host_that_was_left_out(absent, shown):
    facts = Facts(lead="bank", parties=ORDER.job.roles, created_at=0)
    common = {"job": "x", "serial": 1, "at": 0, "facts": facts}
    said = {
        "bank": Event(**common, state="running", progress=Progress(details={"absent": absent})),
        "west": Event(**common, state="failed", error=Failure(code="party_lost", party="west", message="")),
    }
    assert summarise(facts, said, None)["state"] == shown


@pytest.mark.parametrize(
    ("lead_says", "absent", "west_says", "shown"),
    [
        ("succeeded", ["west"], "running", "absent"),
        ("running", ["west"], "running", "absent"),
        ("succeeded", ["west"], None, "absent"),
        ("running", ["west"], "awaiting_approval", "awaiting_approval"),
        ("succeeded", ["west"], "succeeded", "succeeded"),
        ("failed", [], "running", "silent"),
        ("failed", [], None, None),
        ("running", [], "running", "running"),
    ],
)
def test_a_party_that_is_gone_is_not_shown_as_running(lead_says, absent, west_says, shown):
    facts = Facts(lead="bank", parties=ORDER.job.roles, created_at=0)
    common = {"job": "x", "serial": 1, "at": 0, "facts": facts}
    said = {"bank": Event(**common, state=lead_says, progress=Progress(details={"absent": absent}))}
    said |= {"west": Event(**common, state=west_says)} if west_says else {}
    assert summarise(facts, said, None)["parties"]["west"]["state"] == shown
