"""`differential_privacy` from the command line and the SDK, embedded and on the real stack."""

import json

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from torch import nn, optim

from leveret.client import models
from leveret.pipeline import HomoLR, HomoNN, LeveretError, PipeLine
from tests.horizontal.private.test_jobs import raw_table
from tests.support.jobs import horizontal
from tests.support.running import submit, until_training
from tests.support.sdk import people
from tests.support.serving import serving
from tests.support.stack import answer, command

pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("ignore::UserWarning")]

PRIVATE = {"epsilon": 3, "delta": 1e-5}


def test_a_job_survives_a_killed_host_and_every_view_shows_what_it_spent(federation, bank, tmp_path):
    job = horizontal("homo_lr", "private", max_iter=200, differential_privacy=PRIVATE)
    frame, site = people(3000), ("--site", federation.site("bank"))
    for at, (name, party) in enumerate(job["parties"].items()):
        party["dataset"] = f"private_{name}"
        frame.iloc[at :: len(job["parties"])].to_csv(federation.data / f"private_{name}.csv", index=False)
    federation.start(*job["parties"], "arbiter")
    (file := tmp_path / "job.json").write_text(json.dumps(job))
    assert "No epsilon was spent" in command("check", file, *site).stdout
    job_id, host = submit(bank, job), [*job["parties"]][-1]
    until_training(bank, job_id, steps=5)
    federation.kill(host)
    federation.start(host)
    summary = bank.wait(job_id, timeout=200)
    spent, model = summary["differential_privacy"], summary["model"]
    assert (summary["state"], spent["steps"]) == ("succeeded", 200) and summary["attempts"] > 1
    assert 2.99 < spent["epsilon"] <= 3 and summary["metrics"]["train"]["auc"] > 0.85
    assert answer("models", "show", model, *site)["privacy"]["differential_privacy"] == spent
    assert models.whole(bank, model).manifest.differential_privacy.epsilon == spent["epsilon"]
    with serving(bank, model) as caller:
        (served,) = caller.predictions(frame.drop(columns="y").iloc[0].to_dict())
    assert served["status"] == "ok" and 0 < served["score"] < 1
    for shown in (("models", "show", model), ("jobs", "show", job_id)):
        assert "Outside the budget" in command(*shown, *site).stdout
    (account,) = answer("datasets", "ledger", f"private_{host}", "--site", federation.site(host))
    assert account["epsilon_spent"] == spent["epsilon"]
    assert "differential privacy, epsilon" in command("datasets", "ledger", "private_bank", *site).stdout


@pytest.mark.parametrize("linear", [True, False])
def test_the_sdk_trains_explains_reports_and_exports(linear, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = raw_table()
    settings = {"label": "y", "special_values": [-999], "differential_privacy": PRIVATE}
    if linear:
        component = HomoLR(name="private", max_iter=30, **settings)
    else:
        network = nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 1))
        component = HomoNN(name="private", model=network, epochs=3, **settings)
        component.compile(optim.Adam(network.parameters(), 0.05), nn.BCEWithLogitsLoss())
    place = {"home": tmp_path / "home", "data": {"a": frame.iloc[::2], "b": frame.iloc[1::2]}}
    summary, history, model = PipeLine(**place).set_roles(guest="a", host="b").add_component(component).fit()
    assert 2.99 < summary["differential_privacy"]["epsilon"] <= 3 and pd.isna(history["loss"]).all()
    predicted = model.predict(frame, reasons=2)
    assert roc_auc_score(frame.y == "Paid", predicted["score"]) > 0.9
    assert (predicted["flags"] != "").mean() < 0.02 and predicted["reason_1"].nunique() > 3
    assert all(one["importance"] > 0 for one in model.explain()["columns"])
    model.report(tmp_path / "report.html")
    assert "For any one row" in (tmp_path / "report.html").read_text()
    for form in ("sklearn", "onnx") if linear else ("pytorch",):
        assert model.download(tmp_path / form, format=form)
    with pytest.raises(LeveretError, match="keeps no distributions"):
        model.drift(frame)


def test_a_site_requires_privacy_and_a_network_outlives_a_host_within_its_epsilon(federation, bank):
    job = horizontal("homo_nn", "outlives", epochs=30, min_clients=2, grace_seconds=5)
    frame = people(3000, seed=1)  # Another test's file would bring its account in the ledger.
    for at, (name, party) in enumerate(job["parties"].items()):
        party["dataset"] = f"guarded_{name}"
        frame.iloc[at::3].to_csv(federation.data / f"guarded_{name}.csv", index=False)
    federation.start(*job["parties"], "arbiter")
    federation.edit_site("bank", policy={"differential_privacy": PRIVATE, "epsilon_budget": 4})
    assert "policy.differential_privacy" in bank.wait(submit(bank, job), timeout=120)["error"]["message"]
    job["params"]["differential_privacy"] = PRIVATE
    job_id = submit(bank, job)
    until_training(bank, job_id, steps=8)
    federation.kill("north")
    summary = bank.wait(job_id, timeout=200)
    assert (summary["state"], summary["absent"]) == ("succeeded", ["north"])
    assert 2.9 < summary["differential_privacy"]["epsilon"] <= 3 and summary["metrics"]["train"]["auc"] > 0.75
    (gone,) = answer("datasets", "ledger", "guarded_north", "--site", federation.site("north"))
    assert 0 < gone["epsilon_spent"] < summary["differential_privacy"]["epsilon"]
    federation.start("north")
    assert "policy.epsilon_budget" in bank.wait(submit(bank, job), timeout=120)["error"]["message"]
