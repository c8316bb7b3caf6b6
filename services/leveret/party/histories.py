"""How much of each running job's history the registry has been told."""

from __future__ import annotations

from leveret_core.jobs.history import History, HistoryChange


class ToldHistories:
    def __init__(self) -> None:
        self._told: dict[str, tuple[History, int]] = {}
        """By job: the history at its last event, and the entries which that event took as known."""

    def change(self, job: str, history: History, replaces_unsent: bool) -> HistoryChange:
        """What the job's next event carries. One that replaces an unsent event carries its entries too."""
        told, kept = self._told.get(job, ([], 0))
        change = HistoryChange.between(told[:kept] if replaces_unsent else told, history)
        self._told[job] = history, change.kept
        return change

    def arrived(self, job: str, entries: int) -> None:
        """The registry holds this many entries, so any after them were lost and are told again."""
        if job in self._told:
            told, kept = self._told[job]
            self._told[job] = told[:entries], kept

    def forget(self, job: str) -> None:
        self._told.pop(job, None)
