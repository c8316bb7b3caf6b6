"""Showing a running job, wherever Python runs."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from html import escape

from leveret.client.progress import ProgressDisplay
from leveret.client.workspace import Summary, Watcher


@contextlib.contextmanager
def watching() -> Iterator[Watcher]:
    """In a notebook, one output that is redrawn. It needs no widgets, which not every notebook has."""
    ipython = sys.modules.get("IPython")
    if ipython is None or not hasattr(ipython.get_ipython(), "kernel"):
        with ProgressDisplay() as display:
            yield display
        return
    output = ipython.display.display(_bar({"state": "starting"}), raw=True, display_id=True)
    yield lambda summary: output.update(_bar(summary), raw=True)


def _bar(summary: Summary) -> dict[str, str]:
    steps, total, loss = summary.get("steps"), summary.get("total_steps"), summary.get("loss")
    doing = summary.get("waiting") or (summary["state"] == "running" and summary.get("phase"))
    figures = [
        f"step {steps:,}/{total:,}" if steps and total else "",
        "" if loss is None else f"loss {loss:.4f}",
    ]
    text = ", ".join(filter(None, [doing or summary["state"], *figures]))
    share = 1 if summary["state"] == "succeeded" else steps / total if steps and total else 0
    return {"text/plain": text, "text/html": f'<progress value="{share:.3f}"></progress> {escape(text)}'}
