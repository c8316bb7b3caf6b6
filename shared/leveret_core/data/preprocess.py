"""From raw columns to a model's inputs. It is plain data, so it travels in manifests and into exports."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike, NDArray
from pydantic import Field

from leveret_core import limits
from leveret_core.data.dataset import Dataset, Kind, Rows, bad_data
from leveret_core.data.encoding import Impute, NumericColumn, Scale, TextColumn, amounts_in, numbers_in
from leveret_core.data.names import column_key
from leveret_core.data.style import Style
from leveret_core.errors import InputError
from leveret_core.plain import Settings

__all__ = ["Impute", "NumericColumn", "Preprocessor", "Rows", "Scale", "TextColumn", "column_key"]

Special = Mapping[str, Sequence[float]]
"""Each column's special values."""


class Preprocessor(Settings):
    """Tables have `columns`. Other datasets pass through unchanged, and `shape` is that of one row."""

    version: Literal[1, 2] = 2
    columns: list[Annotated[NumericColumn | TextColumn, Field(discriminator="kind")]] = Field(
        default_factory=list
    )
    refuse_gaps: bool = False
    shape: list[int] | None = None
    tails: float | None = None
    """How far from 0 a scaled amount may lie, if the model has such a limit."""
    styles: dict[str, Style] = Field(default_factory=dict)

    @classmethod
    def fit(
        cls,
        dataset: Dataset,
        scale: Scale = "standard",
        impute: Impute = "mean",
        special: Special | None = None,
    ) -> Self:
        """`impute` fills gaps with the mean or a number, refuses them (`none`) or keeps them (`keep`)."""
        if dataset.rows is not None:
            return cls(shape=_row_shape(dataset.rows))
        columns: list[NumericColumn | TextColumn] = []
        for name, kind in dataset.kinds.items():
            cells = dataset.column(name)
            if impute == "none":
                refuse_gaps(dataset, name)
            if kind == "text":
                if is_free_text(counts := category_counts(cells)):
                    raise free_text(dataset.name, name)
                columns.append(TextColumn.from_counts(name, counts))
                continue
            codes = {code: int((numbers_in(cells) == code).sum()) for code in (special or {}).get(name, ())}
            amounts = amounts_in(cells, list(codes))
            amounts = amounts[~np.isnan(amounts)]
            # Sorted, so that rounding in the sums doesn't depend on the order of the file.
            values = np.sort(amounts) if len(amounts) else np.zeros(1)
            statistics = {"mean": values.mean(), "std": values.std(), "low": values[0], "high": values[-1]}
            columns.append(
                NumericColumn.from_statistics(
                    name,
                    count=len(amounts),
                    scale=scale,
                    impute=impute,
                    kind=kind,
                    special=codes,
                    **statistics,
                )
            )
        styles = {name: dataset.styles[name] for name in dataset.columns if name in dataset.styles}
        return cls(columns=columns, refuse_gaps=impute == "none", styles=styles)

    @property
    def kinds(self) -> dict[str, Kind]:
        """The raw columns that the model needs."""
        return {column.name: column.kind for column in self.columns}

    @property
    def settled(self) -> dict[str, Style]:
        """Those columns with the way that each was written, as `load_dataset` takes them."""
        return {name: self.styles.get(name) or Style.unrecorded(kind) for name, kind in self.kinds.items()}

    @property
    def feature_names(self) -> list[str]:
        """The inputs after encoding. An indicator's is `column=category`, or `column=special value`."""
        if self.shape is not None:
            return [f"x{index}" for index in range(self.width)]
        return [name for column in self.columns for name in column.input_names]

    @property
    def owners(self) -> list[str]:
        """The raw column that each input comes from."""
        return [column.name for column in self.columns for _ in column.input_names] or self.feature_names

    @property
    def width(self) -> int:
        """How many numbers a row has after encoding."""
        return len(self.feature_names) if self.shape is None else math.prod(self.shape)

    def inputs(self, dataset: Dataset) -> Rows:
        """What a network takes: an array for a table, and rows on demand for anything else."""
        if dataset.rows is None and self.shape is None:
            return self.transform(dataset)
        shape = None if dataset.rows is None else _row_shape(dataset.rows)
        if dataset.rows is None or shape != self.shape:
            has, needs = ("a table" if one is None else f"rows of shape {one}" for one in (shape, self.shape))
            raise bad_data(
                dataset.name, f"it gives {has}, but the model takes {needs}. Read it as in training."
            )
        return dataset.rows

    def transform(self, dataset: Dataset, dtype: DTypeLike = np.float32) -> NDArray[Any]:
        """All rows as one array, `width` wide. Columns are matched by name, and others are ignored."""
        if dataset.rows is not None or self.shape is not None:
            return (
                self.inputs(dataset)[np.arange(len(dataset))].reshape(len(dataset), self.width).astype(dtype)
            )
        encoded = np.zeros((len(dataset), self.width), dtype)
        start = 0
        for column, cells in self.cells(dataset):
            if self.refuse_gaps:
                refuse_gaps(dataset, str(cells.name))
            if isinstance(column, NumericColumn):
                encoded[:, start] = _scaled(column, cells, dataset, float(np.finfo(encoded.dtype).max))
                start += 1
            if column.indicators:
                places = column.places(cells)
                known = np.flatnonzero(places >= 0)
                encoded[known, start + places[known]] = 1
                start += len(column.indicators)
        return encoded

    def cells(self, dataset: Dataset) -> Iterator[tuple[NumericColumn | TextColumn, pd.Series]]:
        """Each of the model's columns with the dataset's cells for it."""
        names = {column_key(name): name for name in dataset.columns}
        if missing := [column.name for column in self.columns if column_key(column.name) not in names]:
            problem = f"it lacks columns that the model needs: {', '.join(map(repr, missing[:20]))}."
            raise bad_data(dataset.name, problem, code="missing_column")
        for column in self.columns:
            cells = dataset.column(names[column_key(column.name)])
            fits = cells.dtype.kind == "f" and (cells.name in dataset.dates) == (column.kind == "date")
            if column.kind != "text" and not fits and cells.notna().any():
                problem = f"column '{column.name}' must hold {column.kind}s, as it did in training."
                raise bad_data(dataset.name, problem)
            yield column, cells


def category_counts(cells: pd.Series) -> dict[str, int]:
    counts = cells.value_counts()
    return dict(zip(counts.index.tolist(), counts.tolist(), strict=True))


def is_free_text(counts: Mapping[str, int]) -> bool:
    """Whether these look like names or addresses."""
    return len(counts) > max(limits.CATEGORIES, sum(counts.values()) / 2)


def free_text(dataset: str, name: str) -> InputError:
    problem = f"column '{name}' has too many different texts to be categories. List it under 'exclude'."
    return bad_data(dataset, problem, code="too_many_categories")


def refuse_gaps(dataset: Dataset, name: str) -> None:
    if (gaps := dataset.column(name).isna().to_numpy()).any():
        problem = (
            f"column '{name}' has gaps, which 'impute: none' forbids. Fill them in, or remove that setting."
        )
        raise bad_data(
            dataset.name, problem, f"{gaps.sum()} gaps, the first at id {dataset.ids[gaps.argmax()]!r}."
        )


def _row_shape(rows: Rows) -> list[int]:
    return list(rows[np.arange(0)].shape[1:])


def _scaled(column: NumericColumn, cells: pd.Series, dataset: Dataset, largest: float) -> NDArray[np.float64]:
    values = column.scaled(cells)
    if (huge := (np.abs(values) > largest) | np.isinf(numbers_in(cells))).any():
        detail = f"Column '{column.name}', id {dataset.ids[int(huge.argmax())]!r}."
        problem = "a cell is unreadable, or too far from the training data to compute with."
        raise bad_data(dataset.name, problem, detail)
    return values
