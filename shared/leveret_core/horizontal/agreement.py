"""A client's rows, and the columns and classes that all clients agree on before training."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leveret_core.data.dataset import Dataset, Kind, bad_data, held_out
from leveret_core.data.labels import Label, class_list, encode_labels, regression_targets
from leveret_core.data.names import column_key
from leveret_core.data.preprocess import Impute, Preprocessor, refuse_gaps
from leveret_core.data.style import Style
from leveret_core.errors import InputError
from leveret_core.horizontal.conventions import (
    ByClient,
    Spans,
    check_kind,
    check_late_kind,
    common_classes,
    common_styles,
    told,
    year_spans,
)
from leveret_core.horizontal.job import HorizontalJob
from leveret_core.horizontal.row_keys import row_keys
from leveret_core.horizontal.set_aside import counted
from leveret_core.horizontal.team import Team
from leveret_core.models.reading import read_dataset
from leveret_core.runtime.context import Context


@dataclass(frozen=True)
class AgreedRows:
    """Rows sorted by id, with the guest's column names in the guest's order. No classes means regression."""

    train: Dataset
    validate: Dataset
    kinds: dict[str, Kind]
    classes: list[Label] | None
    held: dict[str, ByClient] = field(default_factory=dict)
    """How each column is written at every client that the job has met. A warm start needs none of this."""
    spans: Spans = field(default_factory=dict)
    met: list[str] = field(default_factory=list)

    def targets(self, dataset: Dataset) -> NDArray[Any]:
        assert dataset.labels is not None
        if self.classes is None:
            return regression_targets(dataset.labels)
        return encode_labels(dataset.labels, self.classes)

    def terms(self, warm_start: bool) -> dict[str, Any]:
        """What holds for the rest of the job, whoever comes or goes. A warm start agrees on no styles."""
        held = {name: {client: told(one) for client, one in by.items()} for name, by in self.held.items()}
        ways = {"held": {} if warm_start else held, "spans": self.spans, "met": self.met}
        return {"kinds": self.kinds, "classes": self.classes} | ways

    def restyled(self, fitted: Preprocessor) -> Preprocessor:
        """An earlier attempt's preprocessor, without the ways that a host which came since does not share."""
        if not self.held:
            return fitted
        return fitted.model_copy(update={"styles": {name: self.train.styles[name] for name in fitted.styles}})


def load_own(ctx: Context, job: HorizontalJob, classifies: bool, impute: Impute) -> Dataset:
    """This client's training file, checked as far as it can be alone."""
    parent = ctx.model.manifest if ctx.model else None
    if parent and (parent.algorithm != job.algorithm or (parent.classes is not None) != classifies):
        problem = f"'warm_start' names a {parent.algorithm} model for {parent.task}, which this job is not."
        raise InputError("bad_warm_start", problem)
    inherited = Preprocessor.model_validate(parent.preprocessing) if parent else None
    dataset = _read(ctx, job, job.parties[ctx.party].datasets[0], inherited.settled if inherited else None)
    assert dataset.labels is not None
    if classifies:
        class_list(dataset.labels)
    else:
        regression_targets(dataset.labels)
    if dataset.frame is not None and not dataset.columns:
        raise bad_data(dataset.name, "it has no columns to train on beside the id and the label.")
    if inherited:
        inherited.inputs(dataset)
    elif impute == "none":
        for name in dataset.columns:
            refuse_gaps(dataset, name)
    return dataset


def agree_on_rows(
    ctx: Context,
    job: HorizontalJob,
    team: Team,
    own: Dataset,
    classifies: bool,
    terms: dict[str, Any] | None = None,
) -> AgreedRows:
    """`terms` are those of an earlier attempt, which may have had other clients.

    A host that comes late is compared with all that came before it, whether or not they are here now.

    A private job settles no classes here, and tells nothing of its values' range.
    """
    assert own.labels is not None
    private = job.private is not None
    classifies = classifies and not private
    notes = team.exchange(
        {
            "columns": _filled_styles(own, private),
            "shape": None if own.rows is None else Preprocessor.fit(own).shape,
            "classes": class_list(own.labels) if classifies else [],
        }
    )

    def settle() -> tuple[AgreedRows, dict[str, ByClient]]:
        held = _common_columns(job, ctx.party, own.name, notes, terms["held"] if terms else {})
        inherited = {column_key(name): one.kind for name, one in own.styles.items()} if ctx.model else {}
        kinds: dict[str, Kind] = {
            name: next((one.kind for one in held[name].values()), inherited.get(column_key(name), "number"))
            for name in held
        }
        if terms:
            kinds, classes = terms["kinds"], terms["classes"]
            for column in () if ctx.model else held:
                check_late_kind(column, kinds[column], held[column], ctx.party, own.name)
        else:
            classes = _common_classes(ctx, notes) if classifies else None
        train = _renamed(own, kinds)
        if train.numbered and train.frame is not None and not private:
            unsettled = AgreedRows(train, train, kinds, classes)
            train = _keyed(job, train, unsettled.targets(train))
        if name := job.parties[ctx.party].validation:
            validate = _renamed(_read(ctx, job, name, dict(train.styles)), kinds)
        else:
            fraction = job.validation_fraction
            aside = held_out(train.ids, fraction) if fraction else np.zeros(len(train), bool)
            train, validate = train.take(~aside) if fraction else train, train.take(aside)
        agreed = AgreedRows(train, validate, kinds, classes)
        for dataset in () if private else (train, validate):
            agreed.targets(dataset)
        return agreed, held

    agreed, held = team.agree(settle)
    if own.numbered:
        ctx.warn(
            f"{ctx.party}'s dataset has no column 'id', so each row is held out on its own. If a column "
            "holds ids, name it under 'id', or it may be trained on."
        )
    if ctx.model:
        return agreed
    met, spans = (terms["met"], terms["spans"]) if terms else ([], {})
    if new := [client for client in team.clients if client not in met]:
        spans = year_spans(team, agreed.train.take([]) if private else counted(ctx, agreed.train), spans)
    train = replace(agreed.train, styles=common_styles(agreed.kinds, held, spans, ctx.warn))
    return replace(agreed, train=train, held=held, spans=spans, met=met + new)


def _read(ctx: Context, job: HorizontalJob, name: str, styles: dict[str, Style] | None) -> Dataset:
    rows = read_dataset(job, ctx.party, ctx.source(name), name, "train", styles or None)
    return rows if rows.numbered else rows.sorted_by_id()


def _keyed(job: HorizontalJob, rows: Dataset, targets: NDArray[Any]) -> Dataset:
    """Folds that are not shuffled are runs of the file."""
    keyed, cv = replace(rows, ids=row_keys(rows, targets)), job.params.cv_param
    return keyed if cv.need_cv and not cv.shuffle else keyed.sorted_by_id()


def _filled_styles(dataset: Dataset, private: bool) -> dict[str, dict[str, object] | None]:
    """A column of nothing but gaps fits any kind. That numbers could be serial dates bounds all of them."""
    styles = {
        name: style.model_copy(update={"serial": None}) if private and style.kind == "number" else style
        for name, style in dataset.styles.items()
    }
    return {name: told(styles[name]) if dataset.column(name).notna().any() else None for name in styles}


def _common_columns(
    job: HorizontalJob, party: str, dataset: str, notes: dict[str, Any], earlier: dict[str, Any]
) -> dict[str, ByClient]:
    """Each client checks its own side, so that an error names the party that must act."""
    if notes[party]["shape"] != notes[job.guest]["shape"]:
        own, theirs = (
            "a table" if shape is None else f"rows of shape {shape}"
            for shape in (notes[party]["shape"], notes[job.guest]["shape"])
        )
        raise bad_data(dataset, f"it gives {own}, but {job.guest}'s gives {theirs}. Read both alike.")
    held = {
        client: {column_key(name): style for name, style in note["columns"].items()}
        for client, note in notes.items()
    }
    for other in notes if party == job.guest else [job.guest]:
        if missing := [name for name in notes[other]["columns"] if column_key(name) not in held[party]]:
            problem = (
                f"{party} lacks columns that {other} has: {', '.join(map(repr, missing[:20]))}. Add them, or "
                "list the columns that all have under the guest's 'features'."
            )
            raise bad_data(dataset, problem, code="missing_column")
    columns: dict[str, ByClient] = {}
    for name in notes[job.guest]["columns"]:
        found = {client: style for client in notes if (style := held[client].get(column_key(name)))}
        found = earlier.get(name, {}) | found
        columns[name] = {client: Style.model_validate(style) for client, style in found.items()}
        check_kind(name, columns[name], party, dataset)
    return columns


def _common_classes(ctx: Context, notes: dict[str, Any]) -> list[Label]:
    if ctx.model and ctx.model.manifest.classes:
        return list(ctx.model.manifest.classes)
    return common_classes({client: note["classes"] for client, note in notes.items()}, ctx.warn)


def _renamed(dataset: Dataset, kinds: dict[str, Kind]) -> Dataset:
    if dataset.frame is None:
        return dataset
    own = {column_key(name): name for name in dataset.columns}
    frame = dataset.frame[[own[column_key(name)] for name in kinds]].set_axis(list(kinds), axis=1)
    read = {name: dataset.styles[own[column_key(name)]] for name in kinds}
    styles = {name: one if one.kind == kinds[name] else Style(kind=kinds[name]) for name, one in read.items()}
    dates = frozenset(name for name in kinds if kinds[name] == "date")
    return replace(dataset, frame=frame, dates=dates, styles=styles)
