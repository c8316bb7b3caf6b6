"""The report's evaluation. No figure is of so few rows that it would describe one."""

from __future__ import annotations

from collections.abc import Iterator

from markupsafe import Markup

from leveret import findings
from leveret.findings import Found, Table
from leveret.report import charts
from leveret.report.blocks import Block, Figures, Heading, Tables
from leveret.report.material import Material

FEWEST_ROWS, _FEWEST_FOR_TABLES = 10, 100
_MOST_CURVES = 8
_SPLITS = {"train": "training", "validate": "validation", "unmatched": "unknown to a host"}


def evaluation(material: Material) -> Iterator[Block]:
    found, model = material.evaluation, material.version["model"]
    if not found and material.job.private:
        yield "A model with differential privacy keeps no evaluation. Give the report a labelled dataset."
        return
    if not found:
        yield (
            "Your part of this version keeps no evaluation. Only the guest's does, if training could score "
            "rows, and the first release kept none. Make the report with labelled datasets to get one."
        )
        return
    yield f"These figures are of {material.evaluated_on}. {findings.counts(found)}"
    if found["rows"] < FEWEST_ROWS:
        yield f"Figures of under {FEWEST_ROWS} rows would describe those rows, and are left out."
        return
    yield findings.metrics("", {one.get("model") or model: one for one in (found, *found.get("against", []))})
    if "intervals" not in found:
        yield "They were summed over all parties. For intervals, make the report with a labelled dataset."
    if found["rows"] >= _FEWEST_FOR_TABLES:
        yield from _ranking(material, found)
    else:
        yield f"Charts and deciles need {_FEWEST_FOR_TABLES} rows."
    if material.job.vertical:
        yield Heading("Gain over the guest alone")
        yield _gain(material, found)
    for other in found.get("against", []):
        if other["comparison"]:
            yield Heading(f"Against {other['model']}")
            yield findings.differences(model, other["model"], other["comparison"])
    if (fallback := found.get("fallback")) and fallback["rows"] >= FEWEST_ROWS:
        yield Heading("Rows that got the fallback's score")
        yield findings.metrics("", {"fallback": fallback})
    if parts := [one for one in found.get("segments", []) if one["rows"] >= FEWEST_ROWS]:
        yield Heading(f"By {found['segment_column']}")
        yield from _segments({**found, "segments": parts})


def training(material: Material) -> Iterator[Block]:
    summary, metrics = material.summary, material.version["metrics"]
    results = {
        f"{_SPLITS.get(split, split)}{whose}": {"rows": None, "metrics": values}
        for whose, splits in {"": metrics, ", guest alone": summary.get("baseline") or {}}.items()
        for split, values in splits.items()
        if values
    }
    if cv := summary.get("cv"):
        results[f"mean of {len(cv['folds'])} folds"] = {"rows": None, "metrics": cv["mean"]}
    if results:
        yield findings.metrics("", results)
    if summary.get("decoy_rate"):
        yield "Training metrics are those of the hosts' decoy cells, and understate the model."
    counts = summary.get("fallback_rows") or {}
    if own := {split: rows for split, rows in counts.items() if rows >= FEWEST_ROWS}:
        results = {
            _SPLITS[split]: {"rows": own[split], "metrics": summary["fallback"][split]} for split in own
        }
        yield findings.metrics("The fallback, on all of the guest's rows", results)
    if len(entries := [one for one in summary["history"] if one.get("loss") is not None]) > 2:
        yield Figures([("The loss as training went on", charts.history(entries))])


def _ranking(material: Material, found: Found) -> Iterator[Block]:
    bands, classes = found.get("lift"), found.get("classes") or []
    shown = {str(one["label"]): one for one in classes[:_MOST_CURVES]} or {"": found}
    figures: list[tuple[str, Markup]] = []
    if curves := {name: one["roc"] for name, one in shown.items() if one.get("roc")}:
        figures.append(("ROC curve. The dotted line is chance", charts.roc(curves)))
    if curves := {name: one["lift"] for name, one in shown.items() if one.get("lift")}:
        figures.append(("Calibration by decile. The dotted line is perfect", charts.calibration(curves)))
    if bands and bands[0]["lift"] is not None:
        figures.append(("Each decile's outcome, as a multiple of the mean", charts.lift(bands)))
    if material.stability:
        worst = max(material.stability, key=lambda one: one["psi"])
        whose = f"the score of {worst['label']}" if material.stability[1:] else "the score"
        figures.append((f"Stability of {whose}: PSI {worst['psi']:.3f}", charts.stability(worst["bins"])))
    yield Figures(figures)
    if bands:
        yield findings.lift(bands)
    if classes:
        yield findings.classes(classes)
    small: list[Table] = [findings.confusion(found["confusion"])] if found.get("confusion") else []
    if common := [one for one in found.get("calibration", []) if one["rows"] >= FEWEST_ROWS]:
        small.append(
            findings.calibration(common, f"Calibration, where {FEWEST_ROWS} rows or more score alike")
        )
    yield from small if classes else [Tables(small)]


def _gain(material: Material, found: Found) -> Block:
    if found["gain"]:
        return findings.differences(material.version["model"], "the guest alone", found["gain"])
    return "It takes rows that were not trained on, and a job with 'baseline' or 'fallback'."


def _segments(found: Found) -> Iterator[Block]:
    name = "rmse" if found["task"] == "regression" else "auc"
    lines = [
        (one["segment"], one["metrics"][name], one["intervals"].get(name))
        for one in found["segments"]
        if one["metrics"][name] is not None
    ]
    if lines:
        drawing = charts.intervals(findings.metric_title(name), lines, found["metrics"][name])
        yield Figures(
            [("Each segment with its 95% interval. The dotted line is all rows", drawing)], wide=True
        )
    yield from findings.segments(found)
