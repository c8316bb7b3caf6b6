"""Showing a running job: a live bar in a terminal, and occasional lines anywhere else."""

from __future__ import annotations

import time
from typing import Any, Self

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

from leveret.text import duration, printable

_LINE_SECONDS = 5.0


class ProgressDisplay:
    """A watcher for `Workspace.run`, inside a `with` block. It writes to standard error."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False)
        self._live = self._console.is_terminal
        self._bar = Progress(
            SpinnerColumn(),
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TextColumn("{task.fields[figures]}", markup=False),
            console=self._console,
            transient=True,
            refresh_per_second=4,
            disable=not self._live,
        )
        self._task = self._bar.add_task("starting", total=None, figures="")
        self._last_line = ("", 0.0)

    def __enter__(self) -> Self:
        if self._live:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._bar.stop()

    def __call__(self, summary: dict[str, Any]) -> None:
        state = summary["state"]
        doing = printable(summary.get("waiting") or (state == "running" and summary.get("phase")) or state)
        figures = _figures(summary) if state == "running" else ""
        total, steps = summary.get("total_steps"), summary.get("steps", 0)
        self._bar.update(self._task, description=doing, total=total, completed=steps, figures=figures)
        last_doing, at = self._last_line
        if not self._live and (doing != last_doing or time.monotonic() - at > _LINE_SECONDS):
            self._last_line = doing, time.monotonic()
            self._console.print(f"{summary['job']}: {doing}  {figures}".rstrip(), soft_wrap=True)


def _figures(summary: dict[str, Any]) -> str:
    steps, total = summary["steps"], summary["total_steps"]
    if not steps:
        return ""
    parts = [f"step {steps:,}/{total:,}" if total else f"step {steps:,}"]
    if summary["loss"] is not None:
        parts.append(f"loss {summary['loss']:.4f}")
    if total and total > steps:
        parts.append(f"{duration(summary['train_seconds'] * (total - steps) / steps)} left")
    return "  ".join(parts)
