"""The report's sections, in order."""

from __future__ import annotations

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from leveret import findings
from leveret.findings import Table, filled, number, percent
from leveret.report.blocks import Block, Bullets, Facts, Heading
from leveret.report.columns import columns
from leveret.report.evaluation import FEWEST_ROWS, evaluation, training
from leveret.report.material import Material
from leveret_core.algorithms import algorithm_named
from leveret_core.data.preprocess import Preprocessor
from leveret_core.jobs.manifest import Privacy
from leveret_core.jobs.private import Spent
from leveret_core.jobs.statement import Terms, statement_of

_HEADLINE = {"binary": ("auc", "gini", "ks"), "multi": ("auc", "accuracy"), "regression": ("rmse", "r2")}


def heading(material: Material) -> dict[str, Any]:
    """What stands above the sections."""
    found, model, tiles, verdicts = material.evaluation, material.version["model"], [], []
    if found and found["rows"] >= FEWEST_ROWS:
        for name in (name for name in _HEADLINE[found["task"]] if name in found["metrics"]):
            span = findings.span(found.get("intervals", {}).get(name))
            tiles.append((findings.metric_title(name), number(found["metrics"][name]), span))
        compared = {"the guest alone": found.get("gain")}
        compared |= {other["model"]: other["comparison"] for other in found.get("against", [])}
        verdicts = [findings.verdict(model, other, one) for other, one in compared.items() if one]
    return {
        "model": model,
        "kind": algorithm_named(material.job.algorithm).title,
        "made": f"{_when(datetime.now(UTC).timestamp())} by Leveret {version('leveret')}",
        "tiles": tiles,
        "measured": found and f"Measured on {material.evaluated_on}, with {found['rows']:,} rows scored.",
        "verdicts": verdicts,
    }


def sections(material: Material) -> dict[str, list[Block]]:
    parts = {
        "Purpose and lineage": _purpose,
        "Warnings": _warnings,
        "Data and overlap": _data,
        "Evaluation": evaluation,
        "Training": training,
        "What drives the score": columns,
        "What each party learned": _privacy,
        "Settings": _settings,
    }
    return {title: [*part(material)] for title, part in parts.items()}


def _purpose(material: Material) -> Iterator[Block]:
    found, manifest = material.version, next(iter(material.manifests.values()))
    yield found["description"] or "No purpose is recorded. `leveret models describe` adds one."
    label = material.names.settings()["parties"][material.job.guest]["label"]
    classes = [*map(str, manifest.classes or ())]
    if manifest.positive_index is not None:
        classes[manifest.positive_index] += " (positive)"
    yield Facts(
        [
            ("Predicts", f"{label}: {', '.join(classes) or found['task']}"),
            ("Algorithm", found["algorithm"]),
            ("Owner", found["owner"]),
            ("Trained", f"{_when(found['created_at'])}, as submitted by {found['lineage']['submitter']}"),
            ("Job", found["job"]),
            ("Goes on from", found["parent"]),
            ("Continued by", ", ".join(found["lineage"]["children"])),
            ("Aliases", ", ".join(found["aliases"])),
            ("Tags", ", ".join(f"{key}={value}" for key, value in found["tags"].items())),
            ("Libraries", ", ".join(f"{name} {release}" for name, release in manifest.libraries.items())),
            *((f"SHA-256, {part['party']}", part["sha256"]) for part in found["parts"]),
        ]
    )
    periods = [
        {"rounds": f"{one['first_round']} to {one['last_round']}", "clients": ", ".join(one["clients"])}
        for one in manifest.participation or ()
    ]
    yield filled("Who took part", periods)
    moves = [
        {
            "alias": move["alias"],
            **{f"{key} version": str(move[key] or "") for key in ("from", "to")},
            "by": move["by"],
            "when": _when(move["at"]),
        }
        for move in material.alias_moves
    ]
    yield filled("Moves of aliases", moves)


def _warnings(material: Material) -> Iterator[Block]:
    yield Bullets(material.warnings) if material.warnings else "Neither training nor evaluation gave any."


def _data(material: Material) -> Iterator[Block]:
    job, rows, lines = material.job, material.version["rows"], []
    for party, role in material.version["parties"].items():
        own, kept = job.parties.get(party), material.references.get(party)
        marks = material.version["lineage"]["datasets"].get(party, {})
        named = [f"{name} ({marks.get(name, '')[:12]})" for name in (own.datasets if own else [])]
        line = {"party": party, "role": role} | dict(zip(("dataset", "validated on"), named, strict=False))
        if kept and kept.ids and kept.shared:
            line |= {"ids": f"{kept.ids:,}", "shared": f"{kept.shared:,} ({kept.shared / kept.ids:.0%})"}
        lines.append(line)
    whose = "that all parties share" if job.vertical else "of all parties together"
    if material.summary.get("uncounted"):
        whose = "of the parties that counted at the end"
    held = f" It held {job.validation_fraction:.0%} of the ids out." * bool(job.validation_fraction)
    count = "about " * bool(job.private) + f"{rows:,}"
    yield f"It was trained on {count} rows {whose}.{held} Each dataset's fingerprint follows its name."
    yield filled("", lines)
    for party, manifest in material.manifests.items():
        seen = [(one, one.seen) for one in Preprocessor.model_validate(manifest.preprocessing).columns]
        described = [
            {
                "column": one.name,
                "holds": f"{len(one.indicators)} categories" if one.kind == "text" else f"{one.kind}s",
                "gaps": percent(own.gaps / own.rows) if own else "",
                "special values": percent(sum(own.counts) / own.rows)
                if own and own.counts and one.kind != "text"
                else "",
            }
            for one, own in seen
        ]
        yield filled(f"{party}'s columns" if job.vertical else "Columns", described)


def _privacy(material: Material) -> Iterator[Block]:
    privacy = material.version["privacy"]
    terms = Terms(Privacy.model_validate(privacy), material.version["parties"])
    statement = statement_of(algorithm_named(material.job.algorithm), terms)
    yield Facts([(one.topic, f"{one.headline}. {one.reason}") for one in statement.verdicts])
    if privacy.get("differential_privacy"):
        spent = Spent.model_validate(privacy["differential_privacy"])
        yield Heading("Differential privacy")
        yield (
            f"For any one row, added or removed: {spent.in_words()}. The row count, the columns' statistics "
            "and the training metrics have noise. The guarantee does not cover any evaluation on a dataset "
            "in this report, nor:"
        )
        yield Bullets(spent.outside)
    for group in statement.learned:
        yield Heading(group.title)
        yield Bullets(group.facts)
    yield statement.trust


def _settings(material: Material) -> Iterator[Block]:
    given = [path for path, _ in _flat(material.job.document())]
    lines: dict[bool, list[list[str]]] = {True: [], False: []}
    for path, value in _flat(material.names.settings()):
        stated = any(f"{one}.".startswith(f"{path}.") or path.startswith(f"{one}.") for one in given)
        if path not in ("name", "description", "version") and (stated or value not in (None, [], {})):
            lines[stated].append([path, _spelt(value)])
    yield Table("As the job gave them", ["setting", "value"], lines[True])
    yield Table("Left at their defaults", ["setting", "value"], lines[False])


def _flat(tree: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(tree, dict) and tree:
        for key, value in tree.items():
            yield from _flat(value, f"{path}.{key}" if path else key)
    else:
        yield path, tree


def _spelt(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.12g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _when(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%d %H:%M UTC")
