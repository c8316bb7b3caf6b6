"""A job's history travels as changes, or its cost would grow with the square of the job's length."""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel, NonNegativeInt

History = list[dict[str, Any]]


class HistoryChange(BaseModel, frozen=True):
    """The first `kept` entries stand, and `entries` take the place of the rest."""

    kept: NonNegativeInt
    entries: History

    @classmethod
    def between(cls, told: History, now: History) -> HistoryChange:
        kept = min(len(told), len(now))
        if told[:kept] != now[:kept]:
            kept = next(index for index in range(kept) if told[index] != now[index])
        return cls(kept=kept, entries=now[kept:])

    def applied_to(self, history: History) -> History:
        return history[: self.kept] + self.entries
