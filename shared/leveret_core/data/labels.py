"""Between the user's own labels and the class numbers that models train on."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from leveret_core import limits
from leveret_core.data.names import tidy, unquoted, value_key
from leveret_core.errors import InputError

Label = int | float | str | bool

_FRACTIONAL_CLASSES = 20
_TRUTHS = {
    word: truth
    for truth, words in (
        ("1", "1 yes y t ja oui si sí sim wahr vrai verdadero 是"),
        ("0", "0 no n f nein nee non não falsch faux falso 否"),
    )
    for word in words.split()
}


def class_list(labels: ArrayLike) -> list[Label]:
    """The distinct labels, sorted. Measurements are refused: they call for regression."""
    codes, distinct = _distinct(labels)
    classes = merge_classes([distinct])
    fractional = any(isinstance(label, float) for label in classes)
    if fractional and len(classes) > min(_FRACTIONAL_CLASSES, max(2, len(codes) // 2)):
        raise InputError(
            "bad_labels",
            "The label is continuous, but the job is a classification. Make it a regression, or choose a "
            "column of classes.",
        )
    return classes


def merge_classes(lists: Iterable[Iterable[Label]]) -> list[Label]:
    """One sorted list of every party's classes, whatever the order of the parties."""
    spellings: dict[str, Label] = {}
    for label in sorted((_plain(label) for labels in lists for label in labels), key=repr):
        spellings.setdefault(_key(label), label)
    if len(spellings) > limits.CLASSES:
        raise InputError(
            "bad_labels",
            f"The label has more than {limits.CLASSES} classes. A measurement calls for a regression.",
        )
    if any(isinstance(label, str) for label in spellings.values()):
        _refuse_respellings(spellings)
        return [str(spellings[key]) for key in sorted(spellings)]
    return sorted(spellings.values())


def encode_labels(labels: ArrayLike, classes: Sequence[Label]) -> NDArray[np.int64]:
    """Each label's position in `classes`."""
    codes, distinct = _distinct(labels)
    positions = {_key(label): position for position, label in enumerate(classes)}
    if unknown := [label for label in distinct if _key(label) not in positions]:
        raise InputError(
            "bad_labels",
            "Some labels are not among the model's classes. Correct them, or train on every class.",
            detail=f"{unknown[:10]} are not in {list(classes)[:20]}.",
        )
    return np.array([positions[_key(label)] for label in distinct], np.int64).take(codes)


def among(labels: ArrayLike, classes: Sequence[Label]) -> NDArray[np.bool_]:
    """Which labels are one of `classes`."""
    (codes, distinct), keys = _distinct(labels), {*map(_key, classes)}
    return np.array([_key(label) in keys for label in distinct], bool).take(codes)


def regression_targets(labels: ArrayLike) -> NDArray[np.float64]:
    try:
        targets = np.asarray(labels).reshape(-1).astype(np.float64)
    except (TypeError, ValueError) as error:
        message = "The label is text, but the job is a regression. Classify, or choose a numeric column."
        raise InputError("bad_labels", message, detail=str(error)) from None
    if not np.isfinite(targets).all():
        raise InputError("bad_labels", "Some labels are empty or infinite. Correct them, or remove the rows.")
    return targets


def positive_index(classes: Sequence[Label], positive_label: Label | None = None) -> int:
    """The position of the class that a binary score is about: by default the last."""
    if positive_label is None:
        return len(classes) - 1
    keys = [_key(label) for label in classes]
    if _key(positive_label) not in keys:
        message = "The job's positive_label is not one of the label's classes."
        raise InputError("bad_labels", message, detail=f"The classes are {list(classes)[:20]}.")
    return keys.index(_key(positive_label))


def _distinct(labels: ArrayLike) -> tuple[NDArray[np.int64], list[Label]]:
    codes, distinct = pd.factorize(np.asarray(labels).reshape(-1))
    if (codes < 0).any():
        raise InputError("bad_labels", "Some labels are empty. Fill them in, or remove the rows.")
    return codes, distinct.tolist()


def _plain(label: Label | np.generic) -> Label:
    plain: Label = label.item() if isinstance(label, np.generic) else label
    if isinstance(plain, str):
        return tidy(plain)
    return int(plain) if isinstance(plain, float) and plain.is_integer() else plain


def _key(label: Label) -> str:
    """1, 1.0, "1" and true are one class, as they are when one column holds them all."""
    key = re.sub(r"^(-?[0-9]+)\.0+$", r"\1", value_key(unquoted(str(_plain(label)))))
    return {"true": "1", "false": "0"}.get(key, key)


def _refuse_respellings(spellings: dict[str, Label]) -> None:
    """They are never merged: where one file has 1 and another has yes, 1 may well stand for no."""
    # Among other classes, a single letter is a grade or a code.
    all_truths = spellings.keys() <= _TRUTHS.keys()
    seen: dict[str, Label] = {}
    for key, label in spellings.items():
        meaning = _TRUTHS[key] if key in _TRUTHS and (all_truths or len(key) > 1) else _loose(key)
        if seen.setdefault(meaning, label) is not label:
            raise InputError(
                "bad_labels",
                "The label has two spellings of one class, such as 1 and yes. Write each class in one way, "
                "at every party that has labels.",
                detail=f"It has both {seen[meaning]!r} and {label!r}.",
            )


def _loose(key: str) -> str:
    """A word without its accents, a final full stop, or what stands between its letters."""
    if len(key) < 4:
        return key
    bare = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", key))
    return re.sub(r"(?<=[a-z])[ _-]+(?=[a-z])|\.$", "", bare)
