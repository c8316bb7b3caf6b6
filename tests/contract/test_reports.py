"""Every entry of the table, from the SDK: its report, a comparison of two versions, and drift."""

import html

import pandas as pd
import pytest

from leveret.client.workspace import require_success
from leveret.pipeline import load_model
from leveret.stack.embedded import Embedded
from leveret_core.algorithms import NAMES, algorithm_named
from leveret_core.jobs.parse import parse_job
from tests.contract.samples import sample_data, sample_job


@pytest.mark.long
@pytest.mark.parametrize("name", NAMES)
def test_it_is_reported_on_compared_and_watched(name, tmp_path):
    job, data = (
        parse_job(sample_job(name) | {"validation_fraction": 0.45}),
        sample_data(name, tmp_path / "data"),
    )
    with Embedded(tmp_path / "home", data) as space:
        summary = require_success(space.run(job))
        statement = space.registry.version(summary["model"])["statement"]
    model = load_model(summary["model"], home=tmp_path / "home", data=data)
    page = html.unescape(model.report(tmp_path / "report.html").read_text())
    headline = summary["metrics"]["validate"]["auc" if job.classifies else "rmse"]
    assert f"<strong>{headline:.4f}" in page and page.count("<svg") >= 3
    assert all(fact in page for group in statement["learned"] for fact in group["facts"])
    assert all(verdict["reason"] in page for verdict in statement["verdicts"])
    # On 106 rows, a Poisson fit's few large errors leave its gain within chance.
    gain = (
        "the guest alone may be chance: RMSE -" if name == "hetero_poisson" else "better than the guest alone"
    )
    assert (gain in page) == job.vertical

    vertical = algorithm_named(name).vertical
    rows = {"bank": "left", "bureau": "right"} if vertical else "rows_bank"
    found = model.evaluate(rows, against=model, held_out=True)
    assert found["against"][0]["comparison"]["verdict"] == "chance"
    moved = pd.read_csv(data / f"{'right' if vertical else 'rows_bank'}.csv", dtype={"id": str}).eval(
        "d = d + 2"
    )
    drift = model.drift({"bank": "left", "bureau": moved} if vertical else moved)
    assert drift["complete"] and drift["score_psi"] > 0.25 and drift["columns"][0]["column"] == "d"
