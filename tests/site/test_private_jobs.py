"""What a site asks of jobs with differential privacy, and how its ledger counts them."""

import contextlib
import sqlite3

import pytest

from leveret_core.errors import RefusedError
from leveret_core.jobs.orders import Order, Request
from leveret_core.jobs.private import Charge, Spent
from leveret_core.site.journal import Journal
from leveret_core.site.policy import Policy
from tests.site.test_ledger import ledger_in, order, spend, spent
from tests.support.jobs import horizontal, vertical

CHARGES = [Charge(what="rows", noise_multiplier=9)]


def private(epsilon=3, delta=1e-5):
    return horizontal("homo_lr", differential_privacy={"epsilon": epsilon, "delta": delta})


def refusals(job, kind="train", **rules):
    asked = Order(request=Request(id="a", kind=kind, job=job), submitter="bank", created_at=0)
    return " ".join(error.message for error in Policy(**rules).refusals("bank", asked))


def test_a_site_that_requires_privacy_offers_its_datasets_for_nothing_else():
    required = {"epsilon": 3, "delta": 1e-5}
    for job, kind in [(private(), "train"), (private(1, 1e-6), "check")]:
        assert not refusals(job, kind, differential_privacy=required)
    weaker = [
        private(3.1),
        private(3, 1e-4),
        horizontal("homo_lr"),
        horizontal("homo_secureboost"),
        vertical(),
    ]
    for job, kind in [*((job, "train") for job in weaker), (private(), "profile")]:
        assert "policy.differential_privacy" in refusals(job, kind, differential_privacy=required)
    assert not refusals(horizontal("homo_lr"), differential_privacy=required | {"datasets": ["other"]})
    assert "policy.max_epsilon" in refusals(private(), max_epsilon=2)


def test_a_running_job_holds_all_of_its_epsilon_and_an_ended_one_what_it_spent(tmp_path):
    ledger, first, rows = ledger_in(tmp_path, budget=5), order("a", private()), {"left": "january"}
    Journal(tmp_path).folder("a").mkdir(parents=True)
    ledger.record(first, {"left": None})
    assert ledger.open_account(first, rows) == []
    ledger.charge(first, rows, Spent(epsilon=1, delta=1e-5, promised_epsilon=3, rdp_order=8, charges=CHARGES))
    assert ledger.open_account(first, rows) == CHARGES
    for datasets in (rows, {"left": "february"}, {"copy": "january"}):
        with pytest.raises(RefusedError, match="epsilon of 3 of its 5"):
            ledger.open_account(order("b", private()), datasets)
    Journal(tmp_path).discard("a")
    spend(ledger, "c", "decoys", 1.5)
    with pytest.raises(RefusedError, match=r"epsilon of 2\.5 of its 5"):
        ledger.open_account(order("b", private()), rows)
    with pytest.raises(RefusedError, match=r"epsilon of 2\.5 of its 5"):
        spend(ledger, "d", "others", 3)
    assert ledger.open_account(order("b", private(2.5)), rows) == []
    (account,) = ledger.statement()["datasets"]
    assert (account["epsilon_spent"], account["delta_spent"]) == (2.5, 1e-5)
    assert account["releases"][0]["differential_privacy"] == {"epsilon": 1, "delta": 1e-5}


def test_a_ledger_of_version_1_keeps_its_lines(tmp_path):
    ledger = ledger_in(tmp_path, budget=3.5)
    spend(ledger, "a", "one", 1)
    with contextlib.closing(sqlite3.connect(tmp_path / "ledger.db")) as database:
        database.executescript("DROP TABLE private; PRAGMA user_version = 1")
    with pytest.raises(RefusedError, match="epsilon of 1 of"):
        ledger.open_account(order("b", private()), {"left": "january"})
    assert spent(ledger) == {"left": 1}
