"""One attempt's lines in its site's ledger."""

from __future__ import annotations

import hashlib
import json

from leveret_core.data.names import column_key
from leveret_core.jobs.events import Progress
from leveret_core.jobs.orders import Order
from leveret_core.jobs.private import Charge, Spent
from leveret_core.site.file import Site
from leveret_core.site.ledger import Labels, Ledger


class Releases:
    """`lasting_key` is the one that decoys are drawn with."""

    def __init__(self, site: Site, order: Order, lasting_key: bytes) -> None:
        self._site, self._order, self._key, self._ledger = site, order, lasting_key, Ledger(site)
        self._recorded: dict[str, int | None] = {}

    def record(self, progress: Progress) -> None:
        """Enter the datasets read so far. In a vertical job, the first has the count of shared rows."""
        order = self._order
        counted = order.datasets(self._site.party)[:1] if order.job.vertical else []
        rows = {name: progress.rows if name in counted else None for name in progress.datasets}
        if rows != self._recorded:
            self._ledger.record(order, rows)
            self._recorded = rows

    def labels(self, progress: Progress, protection: str, epsilon: float | None, scale: object) -> Labels:
        """The training labels under `protection`. `scale` is the decoys' classes or bounds."""
        party = self._order.job.parties[self._site.party]
        assert party.dataset is not None and party.label is not None
        columns = party.id if isinstance(party.id, list) else [party.id]
        ids = [one and column_key(one) for one in columns], self._site.source(party.dataset).id_pattern
        terms = json.dumps([column_key(party.label), ids, protection, epsilon, scale])
        draw = hashlib.blake2b(terms.encode(), key=self._key, digest_size=16, person=b"ledger").hexdigest()
        return Labels(party.dataset, progress.datasets[party.dataset], draw, protection, epsilon)

    def check_account(self, progress: Progress) -> None:
        """Raise unless the site's budget has room for this private job."""
        self._ledger.open_account(self._order, progress.datasets, hold=False)

    def open_account(self, progress: Progress) -> list[Charge]:
        return self._ledger.open_account(self._order, progress.datasets)

    def charge(self, progress: Progress, spent: Spent) -> None:
        self._ledger.charge(self._order, progress.datasets, spent)

    def check_budget(self, labels: Labels) -> None:
        self._ledger.check_budget(labels)

    def spend(self, labels: Labels) -> None:
        self._ledger.spend(self._order, labels)
