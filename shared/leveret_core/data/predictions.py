"""A model's outputs as the table that users get."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from leveret_core.data.labels import Label
from leveret_core.data.packed_ids import id_texts

_NUMBER = r"[-+]?[0-9]+\.?[0-9]*(?:[eE][-+]?[0-9]+)?"


def probabilities(outputs: ArrayLike, class_count: int) -> NDArray[np.float64]:
    """One column for each class. A single column for two classes is the probability of the second."""
    given = np.asarray(outputs, np.float64)
    if class_count == 2 and given.size == len(given):
        return np.column_stack([1 - given.reshape(-1), given.reshape(-1)])
    return given.reshape(len(given), class_count)


def decide(chances: NDArray[np.float64], positive_index: int | None, threshold: float) -> NDArray[Any]:
    """Each row's class number: of two, the positive one above the threshold; of more, the likeliest."""
    if chances.shape[1] != 2:
        return np.asarray(chances.argmax(axis=1))
    positive = 1 if positive_index is None else positive_index
    return np.where(chances[:, positive] > threshold, positive, 1 - positive)


def prediction_frame(
    ids: Sequence[str],
    matched: ArrayLike | None,
    outputs: ArrayLike,
    classes: Sequence[Label] | None,
    positive_index: int | None = None,
    threshold: float = 0.5,
    flags: NDArray[Any] | None = None,
) -> pd.DataFrame:
    """A row for every id. No `classes` means regression.

    `outputs` and `flags` have an entry for each matched id, in order. A row whose output is NaN has failed.
    """
    found = np.arange(len(ids)) if matched is None else np.flatnonzero(np.asarray(matched, bool))
    scored = has_answer(outputs)
    given = np.asarray(outputs, np.float64)[scored]
    if classes is None:
        columns = {"prediction": given.reshape(-1)}
    else:
        chances = probabilities(given, len(classes))
        # Nullable types keep integers and booleans as they are beside rows without a score.
        labels = pd.Series(list(classes)).to_numpy() if len(given) == len(ids) else pd.array(list(classes))
        columns = {"prediction": labels.take(decide(chances, positive_index, threshold))}
        if len(classes) == 2:
            columns["score"] = chances[:, 1 if positive_index is None else positive_index]
        else:
            columns |= {f"score_{label}": chances[:, index] for index, label in enumerate(classes)}
    statuses, texts = np.zeros(len(ids), np.int64), np.full(len(ids), "", object)
    statuses[found], texts[found] = 1 + scored, "" if flags is None else flags
    texts[(statuses == 1) & (texts == "")] = "the model's output is out of range"
    frame = pd.DataFrame(columns, index=found[scored]).reindex(pd.RangeIndex(len(ids)))
    frame.insert(0, "id", pd.array(id_texts(ids), "str"))
    frame.insert(1, "status", pd.array(["unmatched", "failed", "ok"], "str").take(statuses))
    frame["flags"] = pd.array(texts, "str")
    return frame


def has_answer(outputs: ArrayLike) -> NDArray[np.bool_]:
    finite = np.isfinite(np.asarray(outputs, np.float64))
    return np.asarray(finite.all(axis=tuple(range(1, finite.ndim))))


def predictions_csv(frame: pd.DataFrame) -> bytes:
    """UTF-8 CSV at full precision. Text that a spreadsheet would run as a formula gets an apostrophe."""
    guarded = frame.copy(deep=False)
    for name, column in frame.items():
        if pd.api.types.is_string_dtype(column.dtype):
            texts = column.astype("str")
            risky = texts.str.match(r"\s*[-=+@\t\r]") & ~texts.str.fullmatch(_NUMBER)
            guarded[name] = texts.where(~risky, "'" + texts)
    # With CRLF as the line end, a cell that holds either character is quoted.
    return str(guarded.to_csv(index=False, lineterminator="\r\n" if _has_return(guarded) else "\n")).encode()


def _has_return(frame: pd.DataFrame) -> bool:
    return any(column.str.contains("\r").any() for _, column in frame.items() if column.dtype == "str")
