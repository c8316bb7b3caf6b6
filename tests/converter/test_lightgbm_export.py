import lightgbm
import numpy as np
import pytest

from leveret.converter import export_model
from leveret_core.data.preprocess import NumericColumn
from leveret_core.errors import InputError
from tests.converter import made_up
from tests.converter.made_up import MIXED, REGION


@pytest.fixture
def exported(tmp_path):
    return lambda model: lightgbm.Booster(model_file=export_model(model, "lightgbm", tmp_path))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"positive_index": 0},
        {"link": "softmax", "classes": ["a", "b", "c"]},
        {"link": "identity", "classes": None},
        {"link": "exp", "classes": None},
        {"zero_as_missing": True},
        {"zero_as_missing": True, "fill": 0.0},
        {"fill": 30.0},
    ],
    ids=str,
)
def test_raw_rows_with_gaps_zeros_and_texts_score_as_the_model_does(exported, settings):
    model, rows = made_up.trees(MIXED, **settings), made_up.table(MIXED)
    got = exported(model).predict(made_up.coded(rows))
    np.testing.assert_allclose(got.reshape(len(rows), -1), made_up.scores(model, rows), rtol=1e-12)


def test_a_frame_with_category_columns_needs_no_codes(exported):
    model, rows = made_up.trees(MIXED), made_up.table(MIXED)
    got = exported(model).predict(rows.astype({REGION.name: "category"}))
    np.testing.assert_allclose(got, made_up.scores(model, rows)[:, 0], rtol=1e-12)


def test_contributions_are_by_raw_column_and_add_up_to_the_margin(exported):
    booster, rows = exported(made_up.trees(MIXED)), made_up.coded(made_up.table(MIXED))
    contributions = booster.predict(rows, pred_contrib=True)
    assert contributions.shape == (len(rows), len(MIXED) + 1)
    assert contributions.any(axis=0).all()
    np.testing.assert_allclose(contributions.sum(axis=1), booster.predict(rows, raw_score=True), atol=1e-9)


def test_names_that_lightgbm_cannot_hold_are_mended_and_stay_distinct(exported):
    names = ["a b", "a:b", 'say "x": [1]', "größe=\t2"]
    booster = exported(made_up.trees([NumericColumn(name=name) for name in names]))
    assert booster.feature_name() == ["a_b", "a_b_", "say__x____1_", "größe=_2"]
    assert booster.dump_model()["feature_names"] == booster.feature_name()


def test_gaps_and_zeros_that_part_ways_are_refused_with_another_format(exported):
    with pytest.raises(InputError, match=r"fills gaps and also takes 0 as missing.*Take the onnx format"):
        exported(made_up.trees(zero_as_missing=True, fill=0.1))
