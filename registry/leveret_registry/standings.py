"""Which of a model's versions can be compared, and which of those is the best.

Two scores compare only if they are one metric of one task, taken on the same held-out rows. The registry sees
no row, so it goes by what decides them: each party's dataset fingerprint, and the job's settings for reading
and splitting it. Under `min_clients`, so do the clients that were there at the end. Where any of that differs
or is unknown, versions are kept apart.
"""

from __future__ import annotations

import json
import math
from typing import Any

import sqlalchemy as sa

from leveret_registry.jobs import visible
from leveret_registry.tables import jobs, versions

_DECIDING = {"auc": max, "accuracy": max, "rmse": min}
_OF_A_PARTY = ("id", "label", "weight", "dataset_param")


def standings(connection: sa.Connection, name: str, principal: str) -> list[dict[str, Any]]:
    """The sets of comparable versions, oldest first. A version without a validation score is in none."""
    query = (
        sa.select(versions.c.number, jobs.c.card, jobs.c.facts, jobs.c.summary)
        .select_from(versions.join(jobs))
        .where(versions.c.name == name, visible(versions.c.job, principal))
    )
    sets: dict[tuple[str, str, object], dict[int, float]] = {}
    for row in connection.execute(query.order_by(versions.c.number)):
        card = json.loads(row.card)
        scores = card["metrics"].get("validate", {})
        if metric := next((one for one in _DECIDING if _is_score(scores.get(one))), None):
            rows = _rows(json.loads(row.facts)["document"], json.loads(row.summary), card["rows"])
            if card["privacy"].get("differential_privacy"):
                rows = None  # Its score has noise, and its site's secret may have picked the rows.
            sets.setdefault((card["task"], metric, rows or row.number), {})[row.number] = scores[metric]
    return [_ranked(task, metric, scores) for (task, metric, _), scores in sets.items()]


def _ranked(task: str, metric: str, scores: dict[int, float]) -> dict[str, Any]:
    top = _DECIDING[metric](scores.values())
    best = [number for number, score in scores.items() if score == top]
    return {"task": task, "metric": metric, "versions": list(scores), "best": best, "best_score": top}


def _is_score(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def _rows(document: Any, summary: Any, trained_on: int | None) -> str | None:
    """A text that is equal for jobs that were validated on the same rows and labels, or None if unknown."""
    try:
        # Among fewer clients each sets rows aside, and the same ones for the same clients.
        uncounted = summary.get("uncounted") or []
        parties = {
            name: [
                summary["parties"][name]["datasets"][party.get("validate") or party["dataset"]],
                bool(party.get("validate")),
                *(party.get(key) for key in _OF_A_PARTY),
            ]
            for name, party in document["parties"].items()
            if party.get("dataset") and name not in uncounted
        }
        fraction = document.get("validation_fraction")
        # Rows without ids are held out by their cells, so the choice of columns moves the split.
        split = [fraction, trained_on] if fraction else None
        reading = [document.get("positive_label"), document.get("params", {}).get("dataset")]
    except (AttributeError, KeyError, TypeError):
        return None
    return json.dumps([parties, bool(uncounted), split, reading], sort_keys=True)
