import contextlib
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest

from leveret_core.errors import InputError, RefusedError
from leveret_core.jobs.orders import Order, Request
from leveret_core.site.file import Site
from leveret_core.site.ledger import Labels, Ledger
from leveret_core.site.ledger_file import LedgerFile
from leveret_core.site.policy import Policy
from tests.support.jobs import horizontal, vertical, vertical_trees


def ledger_in(folder, party="bank", budget=None):
    unused = dict.fromkeys(("broker_url", "registry_url", "registry_token"), "")
    return Ledger(Site(party=party, state_dir=folder, policy=Policy(epsilon_budget=budget), **unused))


def order(id, job=None, submitter="bank"):
    return Order(request=Request(id=id, job=job or vertical()), submitter=submitter, created_at=0)


def spend(ledger, job, draw, epsilon, dataset="left", content="january"):
    ledger.record(order(job), {dataset: None})
    ledger.spend(order(job), Labels(dataset, content, draw, "decoy" if epsilon else "none", epsilon))


def spent(ledger):
    return {one["dataset"]: one["epsilon_spent"] for one in ledger.statement()["datasets"]}


def test_draws_add_up_to_the_budget_and_a_repeat_is_free(tmp_path):
    ledger = ledger_in(tmp_path, budget=0.3)
    for job, draw, epsilon in [("a", "one", 0.1), ("a", "one", 0.1), ("b", "one", 0.1), ("c", "two", 0.2)]:
        spend(ledger, job, draw, epsilon)
    for dataset, content in [("left", "january"), ("left", "february"), ("copy", "january")]:
        with pytest.raises(
            RefusedError, match=r"spent an epsilon of 0.3 of its 0.3 .*policy\.epsilon_budget"
        ):
            spend(ledger, "d", "three", 0.01, dataset, content)
    with pytest.raises(RefusedError, match="needs decoys"):
        spend(ledger, "e", "true", None)
    spend(ledger, "f", "three", 0.01, "other", "march")
    spend(ledger_in(tmp_path, budget=0), "c", "two", 0.2)
    assert spent(ledger) == {"copy": 0, "left": 0.3, "other": 0.01}


def test_jobs_at_once_cannot_overdraw(tmp_path):
    def paid(number):
        with contextlib.suppress(RefusedError):
            spend(ledger_in(tmp_path, budget=3), f"job{number}", f"draw{number}", 1)
            return True

    with ThreadPoolExecutor(8) as pool:
        assert sum(filter(None, pool.map(paid, range(8)))) == 3


@pytest.mark.parametrize(
    ("party", "job", "to", "decoy_rate"),
    [
        ("bank", vertical_trees(hosts=("bureau", "north")), ["analyst", "bureau", "north"], None),
        ("bureau", vertical_trees(hosts=("bureau", "north")), ["analyst", "bank"], 0.25),
        ("bureau", horizontal(), ["analyst", "arbiter", "bank", "north"], None),
    ],
)
def test_a_job_has_one_line_which_says_who_heard(tmp_path, party, job, to, decoy_rate):
    ledger = ledger_in(tmp_path, party)
    for rows in (None, 240, None, 240):
        ledger.record(order("a", job, "analyst"), {"rows": rows})
    ((line,),) = (one["releases"] for one in ledger.statement()["datasets"])
    assert (line["to"], line["rows"], line["decoy_rate"]) == (to, 240, decoy_rate)


DAMAGE = {
    "emptied": lambda path: path.write_bytes(b""),
    "deleted": lambda path: path.unlink(),
    "halved": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
    "overwritten": lambda path: path.write_bytes(b"x" * 9000),
    "last page zeroed": lambda path: path.write_bytes(path.read_bytes()[:-4096] + bytes(4096)),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_ledger_stops_the_site_until_its_owner_starts_again(tmp_path, damage):
    ledger, file = ledger_in(tmp_path, budget=1), LedgerFile(tmp_path, "bank")
    spend(ledger, "a", "one", 1)
    with pytest.raises(InputError, match="is sound"):
        file.start_again()
    damage(tmp_path / "ledger.db")
    for use in (lambda: spend(ledger, "b", "two", 1), ledger.statement):
        with pytest.raises(InputError, match=r"bank's ledger, ledger\.db .*--start-again"):
            use()
    file.start_again()
    spend(ledger, "b", "two", 1)
    assert ledger.statement()["started_again"] and spent(ledger) == {"left": 1}
    assert "ledger_started_again" in (tmp_path / "audit.jsonl").read_text()


def test_a_newer_ledger_is_refused_and_never_replaced(tmp_path):
    ledger = ledger_in(tmp_path)
    assert not spent(ledger) and not list(tmp_path.iterdir())
    spend(ledger, "a", "one", 1)
    assert not (tmp_path / "ledger.db").stat().st_mode & 0o077
    with contextlib.closing(sqlite3.connect(tmp_path / "ledger.db")) as database:
        database.execute("PRAGMA user_version = 3")
    for use in (ledger.statement, LedgerFile(tmp_path, "bank").start_again):
        with pytest.raises(InputError, match="newer release"):
            use()
