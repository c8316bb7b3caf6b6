import pickletools

import joblib
import numpy as np
import pytest

from leveret.converter import export_model
from leveret_core.data.preprocess import NumericColumn
from tests.converter import made_up
from tests.converter.made_up import MIXED, NUMBERS, REGION

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def exported(tmp_path):
    return lambda model: joblib.load(export_model(model, "sklearn", tmp_path))


@pytest.mark.parametrize("columns", [NUMBERS, MIXED, [REGION]], ids=["numbers", "mixed", "text"])
@pytest.mark.parametrize(
    ("link", "classes"),
    [
        ("sigmoid", ["no", "yes"]),
        ("sigmoid", [0.5, 1.5]),
        ("softmax", [1, 2, 5]),
        ("ovr", ["bus", "car", "van"]),
    ],
)
def test_raw_frames_and_arrays_score_as_the_model_does_in_the_users_labels(exported, columns, link, classes):
    model, rows = made_up.logistic(columns, classes, link), made_up.table(columns)
    pipeline, expected = exported(model), made_up.scores(model, rows)
    assert pipeline.classes_.tolist() == classes
    for given in (rows, rows.to_numpy()):
        np.testing.assert_allclose(
            pipeline.predict_proba(given)[:, -expected.shape[1] :], expected, atol=1e-12
        )
        assert pipeline.predict(given).tolist() == made_up.predicted(model, rows)["prediction"].tolist()


def test_a_frames_columns_are_taken_by_name_and_others_are_ignored(exported):
    model, rows = made_up.logistic(MIXED), made_up.table(MIXED)
    as_read = rows.iloc[:, ::-1].assign(id="a1", y="no")
    np.testing.assert_allclose(exported(model).predict_proba(as_read)[:, 1:], made_up.scores(model, rows))


@pytest.mark.parametrize("classes", [["bad", "good"], [-1, 1], [False, True], [0.0, 1.0]])
def test_predict_keeps_the_jobs_threshold_and_positive_label(exported, classes):
    model, rows = made_up.logistic(classes=classes, positive_index=0, threshold=0.2), made_up.table()
    expected = made_up.predicted(model, rows)
    assert expected["score"].between(0.2, 0.5).any()
    assert exported(model).predict(rows).tolist() == expected["prediction"].tolist()


def test_a_model_that_refuses_gaps_still_refuses_them(exported):
    columns = [NumericColumn(name="age", mean=40, scale=12)]
    pipeline = exported(made_up.logistic(columns, refuse_gaps=True))
    with pytest.raises(ValueError, match="contains NaN"):
        pipeline.predict_proba(made_up.table(columns))


def test_the_pickle_names_no_package_but_scikit_learn_and_numpy(exported):
    import pickle

    pipeline = exported(made_up.logistic(MIXED, threshold=0.3))
    operations = pickletools.genops(pickle.dumps(pipeline, protocol=3))
    packages = {name.split()[0].split(".")[0] for code, name, _ in operations if code.name == "GLOBAL"}
    assert packages - {"builtins"} == {"sklearn", "numpy"}
