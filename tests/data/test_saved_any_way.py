"""A table, saved in any supported way, trains the same model and scores the same, or is refused by cause."""

import datetime
import gzip
import re
from collections import Counter
from decimal import Decimal
from random import Random

import numpy as np
import pandas as pd
import pyarrow as pa

from leveret_core.data.labels import class_list, encode_labels
from leveret_core.data.preprocess import Preprocessor
from leveret_core.errors import InputError
from tests.data.saving import as_csv, as_parquet, as_workbook

NAMES = ["id", "amount", "rate", "born", "opened", "wait", "town", "y"]
CAUSES = "can be read two ways|could be 11000 or 11"
SERIAL_0 = datetime.date(1899, 12, 30)
DATES = [
    "%Y-%m-%d",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%y",
    "%m/%d/%y",
    "%d-%b-%y",
    "%Y%m%d",
    "%b %d, %Y",
    "serial",
]


def made_up(dice, count):
    def date(start, years):
        return datetime.date(start, 1, 1) + datetime.timedelta(dice.randrange(365 * years))

    return [
        [
            id,
            dice.choice([dice.randrange(10**7) / 100, float(dice.randrange(1000, 9000)), None]),
            dice.randrange(1, 9000) / 1000,
            date(1945, 55),
            date(2016, 6),
            datetime.timedelta(hours=dice.randrange(1, 200)),
            dice.choice(["Zürich", "New York", "St. John's, NL", None]),
            number % 2,
        ]
        for number, id in enumerate(dice.sample(range(500, 20_000, 250), count))
    ]


def as_text(dice, rows, locale):
    decimal, thousands, dates = locale
    marks = str.maketrans({".": decimal, ",": thousands})
    gap, ids = dice.choice(["", "NA", "#N/A"]), dice.choice(["{}", "{:,}", "{}.0", "'{}"])

    def cell(value):
        if isinstance(value, datetime.date):
            return (value - SERIAL_0).days if dates == "serial" else value.strftime(dates)
        if isinstance(value, float):
            return f"{value:,}".removesuffix(".0").translate(marks)
        return gap if value is None else str(value)

    return [[ids.format(row[0]).translate(marks), *map(cell, row[1:])] for row in rows]


def saved(dice, rows, locale):
    """The content of a file and its name."""
    frame, way = pd.DataFrame(rows, columns=NAMES), dice.randrange(8)
    if way == 0:
        return frame.set_index("id").astype({"born": "datetime64[s]"}).to_parquet(), "rows.parquet"
    if way == 1:
        for name in NAMES[:3]:
            frame[name] = [None if pd.isna(value) else Decimal(f"{value:.3f}") for value in frame[name]]
        table = pa.table(frame.astype({"opened": "datetime64[s]", "wait": "timedelta64[s]"}))
        return as_parquet(table, use_deprecated_int96_timestamps=True), "rows.parquet"
    if way == 2:
        glossary = [[name, "what it means"] for name in NAMES]
        return as_workbook(Glossary=glossary, Rows=[["Loans"], [], NAMES, *rows]), "rows.xlsx"
    header = [dice.choice([str.upper, str.title, str])(name) for name in NAMES]
    lines = [*[["Loans"], []] * dice.randrange(2), header, *as_text(dice, rows, locale)]
    text = as_csv(
        lines, delimiter=dice.choice(";" if locale[0] == "," else ",;\t"), quoting=dice.randrange(2)
    )
    return (gzip.compress(text.encode()), "rows.csv.gz") if way == 3 else (text, "rows.csv")


def any_locale(dice):
    marks = dice.choice([(".", ""), (".", ","), (".", "'"), (",", ""), (",", "."), (",", "\u202f")])
    return *marks, dice.choice(DATES)


def fitted(inputs, labels):
    return np.linalg.lstsq(np.column_stack([np.ones(len(inputs)), inputs]), labels, rcond=1e-8)[0]


def independent(rows, like):
    """The model's inputs, worked out from the values that were saved."""

    def numbers(rows):
        cells = [[*row[1:3], row[3].toordinal(), row[4].toordinal(), row[5].total_seconds()] for row in rows]
        return np.array(cells, float)

    scaled = np.nan_to_num((numbers(rows) - np.nanmean(numbers(like), 0)) / np.nanstd(numbers(like), 0))
    towns = sorted({row[6] for row in like} - {None})
    return np.column_stack([scaled, [[row[6] == town for town in towns] for row in rows]])


def test_any_way_of_saving_gives_the_same_model_and_scores(read):
    outcomes = Counter()
    for seed in range(24):
        dice = Random(seed)
        rows, locale = made_up(dice, 33), any_locale(dice)
        train, new = rows[:30], rows[30 : 30 + dice.randint(1, 3)]
        weights = fitted(independent(train, train), [row[-1] for row in train])
        # Nothing can tell one row's 04/09/2021 in the other order from that of training.
        other = any_locale(dice)
        other = locale if "/" in other[2] and "/" in locale[2] else other
        try:
            trained = read(*saved(dice, train, locale), label="y")
            model = Preprocessor.model_validate_json(Preprocessor.fit(trained).model_dump_json())
            labels = encode_labels(trained.labels, class_list(trained.labels))
            found = fitted(model.transform(trained, np.float64), labels)
            np.testing.assert_allclose(found, weights, atol=1e-7, err_msg=f"seed {seed}")
            scored = read(*saved(dice, new, other), kinds=model.settled, scoring=True)
        except InputError as error:
            outcomes["refused" if re.search(CAUSES, error.message) else error.message] += 1
            continue
        assert [*trained.ids, *scored.ids] == [str(row[0]) for row in train + new], seed
        scores = model.transform(scored, np.float64) @ found[1:]
        np.testing.assert_allclose(
            scores, independent(new, train) @ weights[1:], atol=1e-6, err_msg=str(seed)
        )
        outcomes["same"] += 1
    assert outcomes.keys() <= {"same", "refused"} and outcomes["same"] > 2 * outcomes["refused"]
