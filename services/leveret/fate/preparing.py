"""The components between a Reader and an algorithm, as the settings of the job that they feed."""

from __future__ import annotations

from typing import Any

from leveret.fate.binning import bin_columns, correlate, encode
from leveret.fate.notes import Note, Notes, unusual
from leveret.fate.preparation import Preparation
from leveret.fate.selecting import select
from leveret.fate.splitting import split
from leveret.fate.wiring import BINNING, PEARSON, PROFILING, SELECTION, Party, Wiring, bad_fate
from leveret_core.errors import InputError

_SCALES = {"standard_scale": "standard", "min_max_scale": "minmax", "none": "none"}
_TRANSFORM_DEFAULTS = {
    "data_type": "float64",
    "delimitor": ",",
    "need_run": True,
    "outlier_replace": False,
    "outlier_replace_value": 0,
    "output_format": "dense",
    "tag_value_delimitor": ":",
    "tag_with_value": False,
    "with_match_id": False,
}
_HIDING_IDS = {"cardinality_only": False, "sync_intersect_ids": True}
_SCALE_DEFAULTS = {
    "mode": "normal",
    "scale_col_indexes": -1,
    "scale_names": [],
    "with_mean": True,
    "with_std": True,
}


def prepare(
    wiring: Wiring, chain: list[str], party: Party, notes: Notes, header: list[str] | None = None
) -> Preparation:
    """`header` is that of the party's table, if it can be seen from here."""
    reader, *steps = chain
    others = {key: value for key, value in wiring.settings(reader, party).items() if key != "table"}
    notes.left_out(reader, others, "A Reader only names a table.")
    done = Preparation(training=bool(wiring.trainers()), columns=header and header[1:])
    for name in steps:
        fitted = wiring.model_of(name)
        if fitted != name:  # it applies the model of another component, and so that one's settings
            own = unusual(wiring.settings(name, party), wiring.settings(fitted, party))
            notes.left_out(name, own, f"It applies the model of {fitted}.")
        for judge in wiring.sources(fitted, "isometric_model"):
            if judge not in map(wiring.model_of, steps) and wiring.kind(judge) in PROFILING:
                _step(wiring, judge, party, done, Note(notes, judge), aside=True)
            if wiring.kind(judge) in PROFILING and wiring.chain(judge)[0] != wiring.chain(fitted)[0]:
                notes.add(fitted, f"columns are judged on its own rows, not on those of {judge}.")
        told = fitted if wiring.kind(name) in PROFILING else name
        _step(wiring, fitted, party, done, Note(notes, told))
    return done


def _step(
    wiring: Wiring, name: str, party: Party, done: Preparation, note: Note, aside: bool = False
) -> None:
    """A step that stands `aside` only values columns for a selection, and changes no row."""
    kind, settings = wiring.kind(name), wiring.settings(name, party)
    guests = None if party.role == "guest" else wiring.settings(name, wiring.guest)
    if kind == "datatransform":
        _transform(note.where, settings, done, note.notes)
    elif kind == "featurescale":
        _scale(note.where, settings, done, note.notes)
    elif kind == "sampleweight":
        _weigh(note.where, settings, done, note.notes)
    elif kind == "intersection":
        _intersect(settings, done, note, alone=name in wiring.studies())
    elif kind == BINNING:
        bin_columns(settings, guests, done, note, transforms=done.training and not aside)
    elif kind == SELECTION:
        select(settings, guests, done, note)
    elif kind == PEARSON:
        correlate(settings, guests, done, note)
    elif kind == "onehotencoder":
        encode(settings, guests, done, note)
    else:
        split(settings, done, note)


def _intersect(settings: dict[str, Any], done: Preparation, note: Note, alone: bool) -> None:
    done.intersected = True
    if alone:
        hiding = unusual({key: settings.get(key) for key in _HIDING_IDS}, _HIDING_IDS)
        note.refuse(hiding, "Every party would learn which of its ids are shared.")
        joining = unusual({"join_method": settings.get("join_method")}, {"join_method": "inner_join"})
        note.refuse(joining, "Only the ids that all parties have are counted.")
    note("ids are matched by private set intersection, within the job.")
    note.left_out(settings, "Leveret chooses the method and its settings.")


def _transform(name: str, settings: dict[str, Any], done: Preparation, notes: Notes) -> None:
    if (layout := settings.pop("input_format", "dense")) != "dense":
        raise InputError(
            "unsupported", f"{name} reads the format '{layout}'. Leveret reads dense tables only."
        )
    label = settings.pop("label_name", "y")
    done.label = label if settings.pop("with_label", False) else None
    done.take_out(done.label)
    done.table_columns = done.columns
    # A label keeps the type that it has in the file. Only a profile has no algorithm to say what it is.
    done.amounts = str(settings.pop("label_type", "int")).startswith("float")
    method, value = settings.pop("missing_fill_method", None), settings.pop("default_value", 0)
    if settings.pop("missing_fill", False):
        designated = method in (None, "designated")
        done.impute = value if designated and isinstance(value, int | float) else "mean"
        if done.impute == "mean" and method != "mean":
            asked = {"default_value": value} if designated else {"missing_fill_method": method}
            notes.left_out(name, asked, "Gaps are filled with the mean, or with one number for all columns.")
    reason = "A job has no such step. Prepare the file itself, or set its reading options in the site file."
    notes.left_out(name, unusual(settings, _TRANSFORM_DEFAULTS), reason)


def _weigh(name: str, settings: dict[str, Any], done: Preparation, notes: Notes) -> None:
    column, classes = settings.pop("sample_weight_name", None), settings.pop("class_weight", None)
    if not settings.pop("need_run", True) or not (column or classes):
        return
    done.weight, done.class_weight = column, None if column else classes
    if column:
        done.take_out(column)
        if done.scale != "none" or done.transformed:
            notes.add(name, f"the weights are '{column}' as the file has it, not scaled or binned.")
        notes.add(name, "metrics are weighted by the column too, so rows to validate on need it.")
        notes.left_out(name, {"class_weight": classes} if classes else {}, "As in FATE, the column decides.")
    reason = "Trees take weights as they are, and other models divide them by their mean."
    notes.left_out(name, unusual(settings, {"normalize": False}), reason)


def _scale(name: str, settings: dict[str, Any], done: Preparation, notes: Notes) -> None:
    method = str(settings.pop("method", "standard_scale")).lower()
    if method not in _SCALES:
        raise bad_fate(f"The method of {name} must be standard_scale or min_max_scale.")
    if not settings.pop("need_run", True) or method == "none":
        return
    if done.scale != "none":
        notes.add(name, "a job scales once, so this replaces the FeatureScale before it.")
    if done.transformed:
        notes.add(name, "the values of bins are not scaled, so alpha shrinks their coefficients otherwise.")
    done.scale = _SCALES[method]
    notes.left_out(name, unusual(settings, _SCALE_DEFAULTS), "Every numeric column is scaled, without caps.")
