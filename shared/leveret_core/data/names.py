"""How headers, labels and categories are compared: spaces, letter case and Unicode form don't matter."""

from __future__ import annotations

import unicodedata

_INVISIBLE = str.maketrans("", "", "\0\u200b\ufeff")


def tidy(text: str) -> str:
    """`text` in NFC, trimmed, with each run of white space as one space."""
    return " ".join(unicodedata.normalize("NFC", text).translate(_INVISIBLE).split())


def value_key(text: str) -> str:
    """Two labels or categories are the same when their keys are equal."""
    return unicodedata.normalize("NFKC", tidy(text)).casefold()


def column_key(name: str) -> str:
    """Two column names are the same when their keys are equal. A space counts as an underscore."""
    return value_key(name).replace(" ", "_")
