"""Lists in pages. A cursor is the key of the last row given, so rows that come and go shift nothing."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from leveret_core.jobs.names import is_name
from leveret_registry.problems import Problem


@dataclass(frozen=True)
class Page:
    limit: int = 50
    cursor: str | None = None

    def of(
        self, connection: sa.Connection, query: Any, key: Any, view: Callable[[Any], object]
    ) -> dict[str, Any]:
        """A page of `query`: by falling `key` if that is a number, and otherwise by rising name."""
        numbered = isinstance(key.type, sa.Integer)
        if self.cursor is not None:
            if not (is_number if numbered else is_name)(self.cursor):
                raise Problem(422, "bad_request", "cursor must be the 'next' of the page before.")
            query = query.where(key < int(self.cursor) if numbered else key > self.cursor)
        rows = connection.execute(query.order_by(key.desc() if numbered else key).limit(self.limit + 1)).all()
        following = str(getattr(rows[-2], key.name)) if len(rows) > self.limit else None
        return {"items": [view(row) for row in rows[: self.limit]], "next": following}


def is_number(text: str) -> bool:
    """Whether `text` is a whole number that fits an SQL integer."""
    return text.isascii() and text.isdigit() and len(text) <= 9
