"""Under `min_clients`: how an attempt's clients come to one state, and who took part in which rounds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from leveret_core.horizontal.set_aside import LEAST_SHARE, MOST_SHARE
from leveret_core.horizontal.team import Team
from leveret_core.runtime.context import Context

Period = dict[str, Any]
"""`first_round` and `last_round`, counted from 1, and the `clients` of those rounds."""


def resumed_together(ctx: Context, team: Team) -> dict[str, Any]:
    """The checkpoint's state. This is collective.

    The guest hands on what all clients held alike. A learner's own state, such as its optimizer's, never
    travels, and is kept only if the clients are those of the checkpoint and all hold it.
    """
    own = ctx.resumed or {}
    if not ctx.order.quorum:
        return own
    holds = team.exchange(bool(own))
    if not holds[ctx.job.guest]:
        return {}
    state = team.announce(lambda: own | {"fit": {"course": own["fit"]["course"]}})
    if all(holds.values()) and state["fit"]["course"]["periods"][-1]["clients"] == team.clients:
        return state | {"fit": own["fit"]}
    return state


def with_round(periods: list[Period], number: int, clients: list[str]) -> list[Period]:
    if periods and periods[-1]["clients"] == clients:
        return [*periods[:-1], periods[-1] | {"last_round": number}]
    return [*periods, {"first_round": number, "last_round": number, "clients": clients}]


def about_absences(
    ctx: Context, periods: list[Period], kept: int, folds: list[dict[str, Any]]
) -> Iterator[str]:
    """Warnings for a model that is that of round `kept`."""
    periods = [
        one | {"last_round": min(one["last_round"], kept)} for one in periods if one["first_round"] <= kept
    ]
    in_folds = [one for fold in folds for one in fold["participation"]]
    for host in ctx.job.hosts:
        missed = [one for one in periods if host not in one["clients"]]
        if len(missed) == len(periods):
            yield f"The model lacks the rows of {host}, which took part in none of its rounds."
        elif missed:
            yield f"The model lacks the rows of {host} in {_rounds(missed)} of {kept}, when it was absent."
        if any(host not in one["clients"] for one in in_folds):
            yield f"Cross-validation lacks the rows of {host} in some rounds or folds."
    short = [fold for fold in folds if "uncounted" in fold]
    for fold in short:
        hosts = ", ".join(fold["uncounted"])
        yield f"The row count and metrics of fold {fold['fold']} lack the rows of {hosts}."
    if ctx.job.private:
        if ctx.absent:
            yield f"The metrics lack the rows of {', '.join(ctx.absent)}."
        return
    if ctx.absent:
        yield f"The row count, metrics and distributions for drift lack the rows of {', '.join(ctx.absent)}."
    if ctx.absent or short or any(one["clients"] != ctx.job.holders() for one in periods + in_folds):
        yield (
            f"While a client was absent, each of the others set aside {LEAST_SHARE:.0%} to {MOST_SHARE:.0%} "
            "of its rows, so that no two sums would differ by just that client's values."
        )


def _rounds(periods: Sequence[Period]) -> str:
    spans: list[list[int]] = []
    for one in periods:
        first = spans.pop()[0] if spans and spans[-1][1] + 1 == one["first_round"] else one["first_round"]
        spans.append([first, one["last_round"]])
    text = ", ".join(f"{first} to {last}" if first < last else str(first) for first, last in spans)
    return f"round {text}" if text.isdigit() else f"rounds {text}"
