"""What a site has released about each dataset and to whom, and `policy.epsilon_budget`.

A line is written before anything is sent. It is keyed by its job, so a later attempt adds nothing. Labels are
charged by the draw of decoys: the same draw shown again, to anyone, tells no more about a row. A job
with differential privacy is charged as it goes, and holds the rest of its epsilon until it has ended.
"""

from __future__ import annotations

import json
import math
import sqlite3
import time
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

from leveret_core.errors import RefusedError
from leveret_core.jobs.orders import Order
from leveret_core.jobs.private import Charge, Spent
from leveret_core.site.file import Site
from leveret_core.site.handed import is_handed
from leveret_core.site.journal import Journal
from leveret_core.site.ledger_file import LedgerFile
from leveret_core.site.policy import refusal

HANDED = "(handed rows)"
"""Stands for every dataset that the site's own user has handed to its worker. No other has such a name."""

_RECORD = """
    INSERT INTO releases VALUES (
        :dataset, :job, :kind, :model, :time, :algorithm, :submitter, :receivers, :rows, :decoy_rate
    ) ON CONFLICT DO UPDATE SET rows = coalesce(
        CASE kind WHEN 'serve' THEN rows + :rows ELSE max(rows, :rows) END, rows, :rows
    )
"""
_SAME_ROWS = """
    dataset = :dataset OR fingerprint = :fingerprint
    OR fingerprint IN (SELECT fingerprint FROM labels WHERE dataset = :dataset)
    OR fingerprint IN (SELECT fingerprint FROM private WHERE dataset = :dataset)
"""
_DRAWS = f"SELECT DISTINCT draw, epsilon FROM labels WHERE {_SAME_ROWS}"
_PRIVATE = f"SELECT DISTINCT job, terms, promised, epsilon, delta FROM private WHERE {_SAME_ROWS}"


class Labels(NamedTuple):
    """A dataset's labels, as a job shows them to its hosts."""

    dataset: str
    fingerprint: str
    """The same content under another name has the same budget."""
    draw: str
    """The same for two jobs only if they draw the same decoys."""
    protection: str
    epsilon: float | None
    """None where nothing bounds what the hosts learn."""


class Ledger:
    def __init__(self, site: Site) -> None:
        self._site, self._file = site, LedgerFile(site.state_dir, site.party)

    def record(self, order: Order, rows: dict[str, int | None]) -> None:
        """`rows` has each dataset that `order` reads, with a count if known. A session's counts add up."""
        line = {
            "job": order.id,
            "kind": order.kind,
            "model": order.model if order.scores else order.job.name,
            "time": time.time(),
            "algorithm": order.job.algorithm,
            "submitter": order.submitter,
            "receivers": json.dumps(self._receivers(order)),
            "decoy_rate": self._decoy_rate(order),
        }
        with self._file.transaction() as database:
            lines = [line | {"dataset": _listed(name), "rows": count} for name, count in rows.items()]
            database.executemany(_RECORD, lines)

    def check_budget(self, labels: Labels) -> None:
        with self._file.transaction(verified=True) as database:
            self._check_budget(database, labels)

    def spend(self, order: Order, labels: Labels) -> None:
        """Check and charge in one step, so that two jobs at once cannot both take what is left."""
        with self._file.transaction(verified=True) as database:
            self._check_budget(database, labels)
            line = _listed(labels.dataset), order.id, labels.draw, labels.fingerprint, *labels[3:]
            database.execute("INSERT OR IGNORE INTO labels VALUES (?, ?, ?, ?, ?, ?)", line)

    def open_account(self, order: Order, datasets: Mapping[str, str], hold: bool = True) -> list[Charge]:
        """What a private job has been charged so far. It is refused unless all of its epsilon fits.

        `datasets` has the fingerprint of each. With `hold`, no other job can then take that epsilon.
        """
        assert order.private
        promised, budget = order.private.epsilon, self._site.policy.epsilon_budget
        with self._file.transaction(verified=True) as database:
            for name, fingerprint in datasets.items():
                taken = self._taken(database, _listed(name), fingerprint, but=order.digest)
                if budget is not None and round(taken + promised, 9) > budget:
                    raise self._over_budget(name, taken, f"this job would cost {promised:g}")
                if hold:
                    line = _listed(name), order.id, order.digest, fingerprint, promised
                    database.execute("INSERT OR IGNORE INTO private VALUES (?, ?, ?, ?, ?, 0, 0, '[]')", line)
            own = database.execute("SELECT charges FROM private WHERE terms = ?", [order.digest]).fetchone()
        return [Charge.model_validate(one) for one in json.loads(own["charges"])] if own else []

    def charge(self, order: Order, datasets: Mapping[str, str], spent: Spent) -> None:
        """Record all that a job with an open account has spent."""
        charges = json.dumps([one.model_dump() for one in spent.charges])
        figures = spent.promised_epsilon, spent.epsilon, spent.delta if spent.charges else 0, charges
        lines = [(_listed(name), order.id, order.digest, mark, *figures) for name, mark in datasets.items()]
        with self._file.transaction() as database:
            database.executemany("INSERT OR REPLACE INTO private VALUES (?, ?, ?, ?, ?, ?, ?, ?)", lines)

    def statement(self) -> dict[str, Any]:
        """Every dataset that has a line, with its lines from the oldest."""
        site = self._site
        head = {"party": site.party, "epsilon_budget": site.policy.epsilon_budget}
        if not self._file.begun:
            return head | {"since": None, "started_again": False, "datasets": []}
        with self._file.transaction(verified=True) as database:
            since, after_damage = database.execute("SELECT * FROM begun").fetchone()
            labels = {(row["dataset"], row["job"]): row for row in database.execute("SELECT * FROM labels")}
            private = {(row["dataset"], row["job"]): row for row in database.execute("SELECT * FROM private")}
            lines: dict[str, list[dict[str, Any]]] = defaultdict(list)
            for row in database.execute("SELECT * FROM releases ORDER BY dataset, time"):
                key = (row["dataset"], row["job"]) if row["kind"] == "train" else ("", "")
                lines[row["dataset"]].append(_line(row, labels.get(key), private.get(key)))
            datasets = [_account(database, name, own) for name, own in lines.items()]
        return head | {"since": since, "started_again": bool(after_damage), "datasets": datasets}

    def _check_budget(self, database: sqlite3.Connection, labels: Labels) -> None:
        party, budget = self._site.party, self._site.policy.epsilon_budget
        if budget is None:
            return
        if labels.epsilon is None:
            raise refusal(party, "epsilon_budget", "keeps a budget for its labels, so a network needs decoys")
        draws = _draws(database, _listed(labels.dataset), labels.fingerprint)
        taken = self._taken(database, _listed(labels.dataset), labels.fingerprint)
        if labels.draw not in draws and round(taken + labels.epsilon, 9) > budget:
            raise self._over_budget(
                labels.dataset, taken, f"this job's new decoys would cost {labels.epsilon:g}"
            )

    def _taken(self, database: sqlite3.Connection, dataset: str, fingerprint: str, but: str = "") -> float:
        """What is spent, or held by jobs that have not ended. `but` is an order's digest to leave out."""
        journal = Journal(self._site.state_dir)
        private = (
            row["promised"] if journal.folder(row["job"]).exists() else row["epsilon"]
            for row in _private(database, dataset, fingerprint)
            if row["terms"] != but
        )
        return _spent(_draws(database, dataset, fingerprint)) + math.fsum(private)

    def _over_budget(self, dataset: str, taken: float, cost: str) -> RefusedError:
        budget = self._site.policy.epsilon_budget
        what = f"has spent an epsilon of {taken:g} of its {budget:g} on the dataset '{dataset}', and {cost}"
        return refusal(self._site.party, "epsilon_budget", what)

    def _receivers(self, order: Order) -> list[str]:
        """A vertical job's host speaks to its guest alone. The submitter reads the outcome."""
        job, party = order.job, self._site.party
        others = [job.guest] if job.vertical and party != job.guest else job.roles
        return sorted({*others, order.submitter} - {party})

    def _decoy_rate(self, order: Order) -> float | None:
        if order.scores or not order.job.vertical or self._site.party == order.job.guest:
            return None
        if order.kind == "profile":
            return self._site.policy.profile_decoy_rate
        return order.job.protections().decoy_rate


def _listed(dataset: str) -> str:
    return HANDED if is_handed(dataset) else dataset


def _draws(database: sqlite3.Connection, dataset: str, fingerprint: str | None) -> dict[str, float | None]:
    return dict(map(tuple, database.execute(_DRAWS, {"dataset": dataset, "fingerprint": fingerprint})))


def _private(database: sqlite3.Connection, dataset: str, fingerprint: str | None) -> list[sqlite3.Row]:
    return database.execute(_PRIVATE, {"dataset": dataset, "fingerprint": fingerprint}).fetchall()


def _spent(draws: dict[str, float | None]) -> float:
    return round(math.fsum(filter(None, draws.values())), 9)


def _line(row: sqlite3.Row, labels: sqlite3.Row | None, private: sqlite3.Row | None) -> dict[str, Any]:
    return {
        **{key: row[key] for key in ("time", "job", "kind", "algorithm", "model", "submitter", "rows")},
        "to": json.loads(row["receivers"]),
        "decoy_rate": row["decoy_rate"],
        "label_protection": labels["protection"] if labels else None,
        "epsilon": labels["epsilon"] if labels else None,
        "differential_privacy": private and {key: private[key] for key in ("epsilon", "delta")},
    }


def _account(database: sqlite3.Connection, dataset: str, lines: list[dict[str, Any]]) -> dict[str, Any]:
    draws, private = _draws(database, dataset, None), _private(database, dataset, None)
    return {
        "dataset": dataset,
        "to": sorted({party for line in lines for party in line["to"]}),
        "epsilon_spent": round(_spent(draws) + math.fsum(row["epsilon"] for row in private), 9),
        "delta_spent": math.fsum(row["delta"] for row in private),
        "labels_unprotected": None in draws.values(),
        "releases": lines,
    }
