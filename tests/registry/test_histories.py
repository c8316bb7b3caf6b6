"""A history travels as changes, from a job's process to whoever watches it."""

import random
from types import SimpleNamespace

from leveret.party.histories import ToldHistories
from leveret.party.resources import Resources
from leveret_core.jobs.events import Event, Progress
from leveret_core.jobs.history import HistoryChange
from leveret_core.wire.signed import Signed
from tests.registry.bench import KEYS, event


def epochs(count, loss=1.0):
    return [{"epoch": index + 1, "loss": loss / (index + 1)} for index in range(count)]


def tell(bench, serial, change, job="j", signer="bank"):
    told = event(job, serial).model_copy(update={"history_change": change})
    bench.deliver(KEYS[signer].sign(told).to_bytes())


def test_a_worker_sends_each_entry_once_and_then_the_whole():
    posted = []
    worker = SimpleNamespace(
        party="bank",
        site=SimpleNamespace(keys=KEYS["bank"]),
        histories=ToldHistories(),
        outbox=SimpleNamespace(holds=lambda job: False, post=lambda job, body, final: posted.append(body)),
        _serials=iter(range(1000)),
    )
    for count in range(1, 202):
        ending = SimpleNamespace(error=None) if count == 201 else None
        entry = SimpleNamespace(
            id="j", attempt=1, progress=Progress(history=epochs(count)), ending=ending, card=None
        )
        Resources.publish(worker, entry, event("j").facts, "succeeded" if ending else "running")
    *running, last = [Event.model_validate_json(Signed.parse(body).content) for body in posted]
    assert [each.history_change.entries for each in running] == [[entry] for entry in epochs(200)]
    assert not any(each.progress.history for each in running)
    assert (last.progress.history, last.history_change) == (epochs(201), None)


def test_the_history_is_whole_whatever_is_replaced_lost_or_rewritten(bench):
    chance, told, history, unsent = random.Random(3), ToldHistories(), [], False
    for serial in range(1, 90):
        if chance.random() < 0.15:
            history = history[: chance.randrange(len(history) + 1)]
        if history and chance.random() < 0.3:
            history = [*history[:-1], history[-1] | {"validate": {"auc": chance.random()}}]
        history = [*history, {"epoch": len(history) + 1, "loss": chance.random()}]
        change = told.change("j", history, unsent)
        if not (unsent := chance.random() < 0.3):
            tell(bench, serial, change)
            assert bench.bank.job("j")["history"] == history

    history = history + epochs(2)
    told.change("j", history[:-1], unsent)
    tell(bench, 100, told.change("j", history, False))
    shown = bench.bank.job("j")["history"]
    assert len(shown) < len(history) and shown == history[: len(shown)]
    told.arrived("j", bench.bank.standing()["unfinished"][0]["history_entries"])
    tell(bench, 101, told.change("j", history, False))
    assert bench.bank.job("j")["history"] == bench.bank.jobs()[0]["history"] == history


def test_only_the_lead_tells_the_history_and_a_whole_one_replaces_its_changes(bench):
    tell(bench, 1, HistoryChange(kept=0, entries=epochs(5)))
    tell(bench, 1, HistoryChange(kept=0, entries=epochs(9)), signer="bureau")
    assert bench.bank.job("j")["history"] == epochs(5)
    bench.report("bank", "j", 2, progress={"history": epochs(3, loss=2)})
    assert bench.bank.job("j")["history"] == epochs(3, loss=2)
    assert bench.http("GET", "/v1/jobs/j?history_from=3").json()["history"] == []


def test_a_watcher_fetches_only_the_end(bench):
    tell(bench, 1, HistoryChange(kept=0, entries=epochs(5)))
    earlier = bench.bank.job("j")
    tell(bench, 2, HistoryChange.between(epochs(5), epochs(8)))
    assert bench.http("GET", "/v1/jobs/j?history_from=4").json()["history"] == epochs(8)[4:]
    assert bench.bank.job("j", earlier) == bench.bank.job("j")
    earlier["history"][0] = "not fetched again"
    assert bench.bank.job("j", earlier)["history"] == ["not fetched again", *epochs(8)[1:]]
    assert bench.bank.job("j", earlier | {"attempts": 0})["history"] == epochs(8)
    bench.report("bank", "j", 3, "succeeded", {"history": epochs(8)})
    assert bench.bank.job("j", earlier)["history"] == epochs(8)
