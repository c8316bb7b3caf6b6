"""Dates as people write them, as days since 1970. A time without a zone counts as UTC."""

from __future__ import annotations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

_TIME = r"((?:T|,? )[0-9]{1,2}:[0-9]{2}.*)?"
_YEAR_FIRST = rf"^([0-9]{{4}})[-/.年]([0-9]{{1,2}})[-/.月]([0-9]{{1,2}})日?{_TIME}$"
_YEAR_LAST = rf"^([0-9]{{1,2}})[-/.]([0-9]{{1,2}})[-/.]([0-9]{{4}}|[0-9]{{2}}){_TIME}$"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = "[0-9]{1,2}(?:st|nd|rd|th)?"
_NAMED = rf"(?i)^(?:[a-z]{{3,9}},? )?(?:{_DAY}\.?[- /]{_MONTH}|{_MONTH}[- ]{_DAY}),?[- /][0-9]{{2,4}}{_TIME}$"


def looks_like_date(texts: pd.Series) -> NDArray[np.bool_]:
    shaped = texts.str.fullmatch(_YEAR_FIRST) | texts.str.fullmatch(_YEAR_LAST) | texts.str.fullmatch(_NAMED)
    return np.asarray(shaped, bool)


def readings(texts: pd.Series) -> dict[str, NDArray[np.float64]]:
    """The day of each text under each order of day and month, with NaN where it is not a date."""
    texts = texts.where(looks_like_date(texts)).str.replace(_YEAR_FIRST, r"\1-\2-\3\4", regex=True)
    year_last = texts.str.fullmatch(_YEAR_LAST)
    if not year_last.any():
        return dict.fromkeys(("dmy", "mdy"), _days(texts))
    found = {}
    for order, spelling in (("dmy", r"\3-\2-\1\4"), ("mdy", r"\3-\1-\2\4")):
        turned = texts.str.replace(_YEAR_LAST, spelling, regex=True)
        # Two-digit years run from 1969 to 2068, as in POSIX.
        turned = turned.str.replace("^(69|[7-9][0-9])-", r"19\1-", regex=True)
        turned = turned.str.replace("^([0-9]{2})-", r"20\1-", regex=True)
        found[order] = _days(turned.where(year_last, texts))
    return found


def _days(texts: pd.Series) -> NDArray[np.float64]:
    days = _parse(texts, "ISO8601")
    # The general parser is slow, and would swap a thirteenth month with the day.
    wordy = (
        np.isnan(days)
        & texts.str.contains("(?i)[a-z]{2}|,")
        & ~texts.str.contains("^[0-9]{4}-(?:1[3-9]|[2-9][0-9])")
    )
    days[wordy] = _parse(texts[wordy], "mixed")
    return days


def _parse(texts: pd.Series, form: str) -> NDArray[np.float64]:
    moments = pd.to_datetime(texts, format=form, utc=True, errors="coerce").dt.tz_localize(None)
    return np.array((moments.to_numpy("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D"))
