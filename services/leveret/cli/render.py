"""Jobs, metrics and models as text."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import typer

from leveret.cli.common import cell, say, say_json, say_table, tell
from leveret.cli.profiles import say_profile
from leveret.text import duration, size

_HEADLINE = ("auc", "ks", "accuracy", "log_loss", "rmse", "mae", "r2")
_LOSSES = ("mse", "loss")


def when(moment: float | str | None) -> str:
    if moment is None:
        return "-"
    parsed = datetime.fromisoformat(moment) if isinstance(moment, str) else datetime.fromtimestamp(moment)
    return parsed.astimezone().strftime("%Y-%m-%d %H:%M")


def say_fields(fields: Mapping[str, object]) -> None:
    shown = {name: value for name, value in fields.items() if value not in (None, "")}
    for name, value in shown.items():
        say(f"{name:<{max(map(len, shown))}}  {cell(value)}")


def say_metrics(rows: Mapping[str, Mapping[str, Any]]) -> None:
    names = [name for name in _HEADLINE if any(name in metrics for metrics in rows.values())]
    names += [name for name in _LOSSES if any([name] == list(metrics) for metrics in rows.values())]
    if names:
        say("")
        say_table(["", *names], ([row, *map(metrics.get, names)] for row, metrics in rows.items()))


def say_participation(periods: list[dict[str, Any]] | None) -> None:
    if periods:
        say("")
        say_table(
            ["rounds", "clients"],
            ([f"{one['first_round']} to {one['last_round']}", ", ".join(one["clients"])] for one in periods),
        )


def say_verdicts(verdicts: list[dict[str, str]]) -> None:
    if verdicts:
        say("")
    for one in verdicts:
        say(f"{one['topic']}: {one['headline']}. {one['reason']}")


def say_statement(statement: Mapping[str, Any]) -> None:
    say_verdicts(statement["verdicts"])
    for group in statement["learned"]:
        say(f"\n{group['title']}:")
        for fact in group["facts"]:
            say(f"- {fact}")
    say(f"\n{statement['trust']}")


def say_privacy(found: Mapping[str, Any] | None) -> None:
    """What a job with differential privacy has spent, and what that does not cover."""
    if found:
        from leveret_core.jobs.private import Spent

        spent = Spent.model_validate(found)
        say(f"\nDifferential privacy: {spent.in_words()}.")
        say("The row count and the metrics have noise. Outside the budget:")
        for text in spent.outside:
            say(f"- {text}")


def say_job(summary: Mapping[str, Any], bins: bool = False) -> None:
    """`bins` asks for those of a profile."""
    parties = ", ".join(f"{name} ({party['role']})" for name, party in summary["parties"].items())
    trained = summary["steps"] and f"{summary['steps']:,} steps in {duration(summary['train_seconds'])}"
    say_fields(
        {
            "job": summary["job"],
            "state": summary["state"],
            "waiting": summary["waiting"],
            "model": summary["model"],
            "parties": parties,
            "absent": ", ".join(summary.get("absent") or ()),
            "rows": summary["rows"] and f"{summary['rows']:,}",
            "training": trained or None,
            "traffic": size(summary["bytes_sent"]) if summary["bytes_sent"] else None,
            "attempts": summary["attempts"] if summary["attempts"] > 1 else None,
            **_about_hosts_cells(summary),
        }
    )
    say_participation(summary.get("participation"))
    alone = {f"{split}, guest alone": scores for split, scores in (summary.get("baseline") or {}).items()}
    alone |= {f"{split}, fallback": scores for split, scores in (summary.get("fallback") or {}).items()}
    say_metrics(
        {**summary["metrics"], **{row: scores for row, scores in alone.items() if isinstance(scores, dict)}}
    )
    if summary.get("weighted"):
        say("Rows count by their weight.")
    say_verdicts(summary.get("verdicts", []))
    say_privacy(summary.get("differential_privacy"))
    if summary["kind"] == "profile":
        say_profile(summary, bins)
    for party, notes in summary["notes"].items():
        for key, value in notes.items():
            if key not in ("error_detail", "fine_bins", "profile", "drift"):
                say(f"\nFor {party} alone, {key.replace('_', ' ')}: {_plainly(value)}")
        if drift := notes.get("drift"):
            say(f"\nFor {party} alone, the drift of its columns:")
            say_table(
                ["shown as", "column", "PSI"], ([one["code"], one["column"], one["psi"]] for one in drift)
            )
    for warning in summary["warnings"]:
        tell(f"Warning: {warning}")
    say_errors(summary)


def say_errors(summary: Mapping[str, Any]) -> None:
    """The job's error, whatever else its parties found wrong, and the details that are the user's to see."""
    found = [
        summary["error"],
        *(problem for party in summary["parties"].values() for problem in party["problems"]),
    ]
    for party, message in dict.fromkeys(
        (problem["party"], problem["message"]) for problem in found if problem
    ):
        tell(f"Error at {party}: {message}" if party else f"Error: {message}")
    for party, notes in summary["notes"].items():
        if "error_detail" in notes:
            tell(f"For {party} alone: {notes['error_detail']}")


def conclude(summary: Mapping[str, Any], as_json: bool, bins: bool = False) -> None:
    """Show how a job ended, and exit with 1 unless it succeeded."""
    if as_json:
        say_json(summary)
        say_errors(summary)
    else:
        say_job(summary, bins)
    if summary["state"] != "succeeded":
        raise typer.Exit(1)


def _about_hosts_cells(summary: Mapping[str, Any]) -> dict[str, object]:
    rate, fitted = summary.get("decoy_rate"), summary.get("calibration")
    leaks = summary.get("feature_leak_r2", {})
    return {
        "decoys": f"{rate:.0%} of each host's cells; training metrics are those of these cells"
        if rate
        else None,
        "feature leak (R2)": ", ".join(f"{host} {r2:.2f}" for host, r2 in leaks.items()),
        "calibration": fitted
        and f"margins stretched by {fitted['slope']:.2f}, as fitted on {fitted['rows']:,} rows' true cells",
    }


def _plainly(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(
            f"{key} {cell(item)}" for key, item in value.items() if not isinstance(item, dict | list)
        )
    return cell(value)
