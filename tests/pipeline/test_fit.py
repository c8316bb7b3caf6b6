import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from torch import nn, optim

from leveret.pipeline import HomoLR, HomoNN, HomoSecureBoost, LeveretError, PipeLine, load_model
from leveret_core.errors import InputError
from tests.support.sdk import people, vertical

pytestmark = pytest.mark.filterwarnings("ignore:With two clients", "ignore:A host can work out")


def halves(frame):
    return {"a": frame.iloc[::2], "b": frame.iloc[1::2]}


def horizontal(component, **place):
    return PipeLine(**place).set_roles(guest="a", host="b").add_component(component)


def test_a_vertical_job_takes_frames_and_files_and_predicts_under_the_callers_index(tmp_path):
    frame = people().assign(y=lambda rows: rows["y"].map({0: "=leave", 1: "stay"}))
    frame.loc[3, "id"], frame.loc[4, "id"] = "=1+1", "NA"
    bank, bureau = frame[["id", "y", "a", "b"]].set_axis(range(500, 620)), frame[["id", "c", "d"]]
    bureau.iloc[:1:-1].to_csv(tmp_path / "bureau.csv", index=False, sep=";")
    network = vertical(label="y", validation_freqs=1)
    network.get_party_instance("guest", "bank").component_param(dataset=bank)
    states = []
    pipeline = PipeLine(data={"bureau": "bureau.csv"}).add_component(network)
    summary, history, model = pipeline.fit(callback_func=lambda now: states.append(now["state"]))

    assert (summary["rows"], summary["model"], states[-1]) == (118, "churn/1", "succeeded")
    assert history["epoch"].tolist() == [1, 2, 3, 4] and history["train_auc"].iloc[-1] > 0.9
    assert pipeline.get_component("churn").get_summary() is summary
    predicted = pickle.loads(pickle.dumps(model)).predict(  # noqa: S301
        {"bank": bank.drop(columns="y"), "bureau": "bureau"}
    )
    assert predicted.index.equals(bank.index) and predicted["id"].tolist() == bank["id"].tolist()
    assert predicted["status"].tolist() == ["unmatched"] * 2 + ["ok"] * 118
    assert set(predicted["prediction"].dropna()) == {"=leave", "stay"}
    auc = roc_auc_score(bank["y"].iloc[2:] == "stay", predicted["score"].iloc[2:])
    assert auc == pytest.approx(summary["metrics"]["train"]["auc"])
    assert auc == pytest.approx(model.evaluate({"bank": bank, "bureau": bureau.iloc[2:]})["metrics"]["auc"])
    assert {path.parent.name for path in model.download("parts")} == {"bank", "bureau"}
    with pytest.raises(InputError, match="needs each party's rows"):
        model.predict(bank)
    with pytest.raises(InputError, match="vertical"):
        model.convert()


def test_logistic_regression_from_frames_equals_the_pooled_model_and_converts():
    frame = people().set_index("id")
    model = horizontal(HomoLR(name="risk", label="y", alpha=0.1, scale="none")).fit(data=halves(frame)).model
    columns = frame.drop(columns="y")
    pooled = LogisticRegression(C=1 / (0.1 * len(frame)), tol=1e-10).fit(columns, frame["y"])
    expected = pooled.predict_proba(columns[::-1])[:, 1]
    predicted = load_model("risk").predict(columns[::-1])
    assert predicted.index.equals(columns.index[::-1]) and model.classes() == [0, 1]
    assert np.allclose(predicted["score"], expected, atol=1e-6)
    assert predicted.sort_values("id")["id"].tolist() == frame.index.tolist()
    assert np.allclose(model.convert().predict_proba(columns[::-1])[:, 1], expected, atol=1e-6)
    with pytest.raises(InputError, match="cannot be had as lightgbm"):
        model.convert("lightgbm")


def test_trained_weights_load_into_the_users_own_module():
    frame, module = people(), nn.Sequential(nn.Linear(4, 3), nn.ReLU(), nn.Linear(3, 1), nn.Sigmoid())
    network = HomoNN(model=module, label="y", epochs=2, scale="none")
    network.compile(optim.Adam(module.parameters(), lr=0.1), nn.BCELoss())
    model = horizontal(network).fit(data=halves(frame)).model
    module.load_state_dict({name: torch.tensor(array) for name, array in model.bundle().tensors.items()})
    own = module(torch.tensor(frame[list("abcd")].to_numpy(), dtype=torch.float32)).detach().ravel()
    assert np.allclose(own, model.predict(frame)["score"], atol=1e-6)


def test_a_folder_serves_datasets_by_name_and_a_model_warm_starts_the_next_job(tmp_path):
    for party, rows in halves(people()).items():
        rows.to_csv(tmp_path / f"{party}.csv", index=False)
    first = horizontal(HomoSecureBoost(label="y", num_trees=2), data=tmp_path)
    assert first.check()["estimate"]["steps"] == 2
    with pytest.warns(UserWarning, match="With two clients"):
        parent = first.fit()
    child = horizontal(HomoSecureBoost(label="y", num_trees=3, warm_start=parent.model)).fit(data=tmp_path)
    assert child.summary["parent"] == parent.model.ref and child.summary["loss"] < parent.summary["loss"]
    assert len(child.model.bundle().tensors["tree_start"]) == 6
    assert child.model.evaluate("a")["rows"] == 60


def test_a_failed_job_raises_with_the_party_and_the_users_own_detail():
    with pytest.raises(LeveretError, match="no label column 'outcome'") as caught:
        horizontal(HomoLR(label="outcome")).fit(data=halves(people()))
    assert caught.value.party in ("a", "b") and "Its columns are: id, y" in caught.value.__notes__[0]


def test_rows_that_cannot_be_used_are_refused_before_the_job_starts():
    frame, pipeline = people().drop(columns="id"), PipeLine().add_component(vertical(label="y"))
    for message, bank in {
        "index only counts rows": frame,
        "There is no file": "missing.csv",
        "not a ndarray": frame.to_numpy(),
    }.items():
        with pytest.raises(InputError, match=message):
            pipeline.fit(data={"bank": bank, "bureau": people()})
    with pytest.raises(InputError, match="folder, or a dict"):
        pipeline.fit(data=pd.DataFrame())
    with pytest.raises(InputError, match=r"Did you mean fit\(data"):
        pipeline.fit({"bank": frame})
