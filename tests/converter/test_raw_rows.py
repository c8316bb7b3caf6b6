"""Each export, through its recipe, takes the rows that `leveret predict` takes."""

import json
import runpy
from dataclasses import replace
from decimal import Decimal

import joblib
import numpy as np
import pandas as pd
import pytest

from leveret.converter import export_model, recipe
from leveret.converter.description import describe_inputs
from leveret.converter.formats import exporters
from leveret.converter.native import Native
from leveret_core.data.load import dataset_from_frame
from leveret_core.data.preprocess import NumericColumn, TextColumn
from leveret_core.data.style import Style
from leveret_core.errors import LeveretError
from leveret_core.jobs.conversions import recipe_notice
from leveret_core.models.predictor import load_predictor
from tests.converter import made_up

COLUMNS = [
    NumericColumn(
        name="age", fill=40, mean=40, scale=12, bounds=(16, 90), special=[-999, 0], indicators=[-999]
    ),
    TextColumn(name="Home Town", categories=["Bad Ems", "Gießen", "Oslo"]),
    NumericColumn(name="opened", kind="date", fill=19e3, mean=19e3, scale=400, bounds=(18e3, 20e3)),
    NumericColumn(
        name="owed", fill=-1, mean=900, scale=500, bounds=(0, 3000), special=[9999], indicators=[9999]
    ),
]
STYLES = {
    "opened": Style(kind="date", date_order="dmy", date_mark="/", latest_year=2060),
    "owed": Style(kind="number", decimal=",", thousands=True),
}
ROWS = pd.DataFrame(
    [
        ["-999", " OSLO", "01/02/2022", "1.234"],
        ["0", "bad  ems", "2022-02-01", "12,5"],
        ["", "GIESSEN", "1 Mar 2021", "9999"],
        ["250", "Olso", "03/04/21 3:30 PM", "N/A"],
        ["-5", "", "2031-01-01 12:00", "(7)"],
        ["33.5", "null", "", "2.500.000"],
    ],
    columns=["AGE", "home_town", "opened", "owed"],
).assign(id="x")


def made(build):
    model = build(columns=COLUMNS)
    styles = {name: style.model_dump() for name, style in STYLES.items()}
    manifest = model.manifest.model_copy(
        update={"preprocessing": model.manifest.preprocessing | {"styles": styles}}
    )
    return replace(model, manifest=manifest)


def predicted(model, rows):
    predictor = load_predictor(model)
    return predictor.predict(
        dataset_from_frame(rows, name="rows", id=None, kinds=predictor.preprocessor.settled)
    ).score


def test_every_recipe_gives_the_scores_of_predict(tmp_path):
    logistic, trees = made(made_up.logistic), made(made_up.trees)
    pairs = {"sklearn": logistic, "pytorch": logistic, "lightgbm": trees, "onnx": trees}
    pairs |= {"tensorflow": made(made_up.network)}
    assert pairs.keys() == exporters().keys()
    for name, model in pairs.items():
        if exporters()[name].available:
            export_model(model, name, tmp_path)
            score = runpy.run_path(str(tmp_path / f"{name}_recipe.py"))["score"]
            for rows in (ROWS, ROWS[:1], ROWS[:1].assign(owed=Decimal("1.234"))):
                np.testing.assert_allclose(
                    score(rows)[:, -1], predicted(model, rows), atol=1e-5, err_msg=name
                )
    notice = recipe_notice(tmp_path, "lightgbm", (tmp_path / "lightgbm.manifest.json").read_bytes())
    assert all(words in notice for words in ("dates", "categories", "special values", "lightgbm_recipe.py"))
    assert "The lightgbm file cannot" in notice and "does, go through" in notice


def test_files_hold_bounds_and_special_values_and_scikit_learn_letter_case_too(tmp_path):
    model = made(made_up.logistic)
    export_model(model, "onnx", tmp_path)
    assert json.loads((tmp_path / "onnx.manifest.json").read_bytes())["outside"] == [
        "turn dates into days",
        "number categories",
    ]
    rows = pd.DataFrame(
        {"age": [-999, 0, 250], "Home Town": [" OSLO", None, "bad ems"], "owed": [9999, None, -5]}
    )
    got = joblib.load(export_model(model, "sklearn", tmp_path)).predict_proba(rows.assign(opened=25_000))
    np.testing.assert_allclose(got[:, 1], predicted(model, rows.assign(opened="2040-01-01")))


@pytest.mark.parametrize(
    ("column", "cell", "words"),
    [
        ("AGE", "old", "cannot be read"),
        ("AGE", "1,234", "two ways"),
        ("opened", "01-02-2022", "two ways"),
        ("opened", "7", "cannot be read"),
    ],
)
def test_a_recipe_refuses_what_it_cannot_read_for_certain(column, cell, words):
    manifest = describe_inputs(Native(made(made_up.logistic)), exporters()["onnx"])
    with pytest.raises(ValueError, match=words):
        recipe.prepare(ROWS[:1].assign(**{column: cell}), manifest)


@pytest.mark.parametrize(
    ("step", "spoilt"),
    [
        (
            "recipe._text",
            lambda cell, style: cell.lower() if style["kind"] == "date" else cell.replace("N/A", ""),
        ),
        ("recipe._days", lambda text, form="ISO8601", days=recipe._days: days(text, form) + 1),
        ("native.Native._special", [[]] * len(COLUMNS)),
        ("native.Encoding.bounded", False),
    ],
    ids=["letter case", "dates", "special values", "bounds"],
)
def test_the_converters_check_catches_a_lost_step(tmp_path, monkeypatch, step, spoilt):
    monkeypatch.setattr(f"leveret.converter.{step}", spoilt)
    with pytest.raises(LeveretError, match="withheld"):
        export_model(made(made_up.logistic), "sklearn", tmp_path)
