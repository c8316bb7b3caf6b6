import json
import sys
import zipfile

import numpy as np
import pytest
import torch

from leveret.converter import export_model, load_converted_model, model_convert, save_converted_model
from leveret_core.errors import RefusedError
from tests.converter import made_up
from tests.converter.made_up import MIXED, NUMBERS
from tests.converter.networks import NETWORKS, rows_for


@pytest.fixture
def exported(tmp_path):
    return lambda model: torch.load(export_model(model, "pytorch", tmp_path), weights_only=False)


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_of_torchs_own_classes_gives_the_models_scores(exported, name):
    model = made_up.network(**NETWORKS[name])
    rows, raw = rows_for(model)
    module, expected = exported(model), made_up.scores(model, rows)
    assert all(type(part).__module__.startswith("torch.") and not part.training for part in module.modules())
    for count in (1, len(raw)):
        got = module(torch.tensor(raw[:count])).numpy()
        np.testing.assert_allclose(got[:, -expected.shape[1] :], expected[:count], atol=1e-6)


@pytest.mark.parametrize(
    "settings",
    [{}, {"positive_index": 0}, {"link": "softmax", "classes": [1, 2, 5]}, {"link": "ovr", "classes": "abc"}],
    ids=str,
)
def test_a_logistic_model_gives_the_models_scores(exported, settings):
    model, rows = made_up.logistic(MIXED, **settings), made_up.table(MIXED)
    got = exported(model)(torch.tensor(made_up.coded(rows)))
    np.testing.assert_allclose(got, made_up.scores(model, rows), atol=1e-6)


@pytest.mark.parametrize("build", [made_up.logistic, made_up.network])
def test_float32_rows_with_a_column_near_a_billion_lose_nothing_to_cancellation(exported, build):
    model, rows = build(), made_up.table(NUMBERS).astype(np.float32)
    got = exported(model)(torch.tensor(rows.to_numpy()))
    assert got.dtype == torch.float32
    np.testing.assert_allclose(got, made_up.scores(model, rows.astype(np.float64)), atol=1e-6)


def test_the_pickle_names_no_class_outside_torch(tmp_path):
    path = export_model(made_up.network(**NETWORKS["ops"]), "pytorch", tmp_path)
    named = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    assert {name.split(".")[0] for name in named} - {"builtins"} == {"torch"}
    assert b"leveret" not in zipfile.ZipFile(path).read("pytorch/data.pkl")


def test_a_row_of_the_wrong_width_is_refused(exported):
    with pytest.raises(AssertionError, match="takes 5 raw columns"):
        exported(made_up.network(columns=MIXED))(torch.zeros(3, 6))


def test_the_manifest_gives_the_column_order_and_each_texts_number(tmp_path):
    export_model(made_up.network(columns=MIXED, classes=["no", "yes"]), "torch", tmp_path)
    manifest = json.loads((tmp_path / "pytorch.manifest.json").read_text("utf-8"))
    assert [column["name"] for column in manifest["columns"]] == [column.name for column in MIXED]
    assert manifest["columns"][1]["categories"] == made_up.REGION.categories
    assert "position in categories" in manifest["columns"][1]["give"]
    assert (manifest["output"], manifest["positive_label"]) == ("the probability of positive_label", "yes")


@pytest.fixture
def own_code(tmp_path, monkeypatch):
    (tmp_path / "own_nets.py").write_text(
        "from torch import nn\n"
        "class Gated(nn.Linear):\n"
        "    def forward(self, x):\n"
        "        return super().forward(x * x.sigmoid())\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    sizes = {"in_features": 4, "out_features": 1}
    layers = [{"layer": "CustModel", "module_name": "own_nets", "class_name": "Gated", "param": sizes}]
    model = made_up.network(layers, {"loss_fn": "BCEWithLogitsLoss"}, allowed=["own_nets"])
    del sys.modules["own_nets"]
    yield model
    sys.modules.pop("own_nets", None)


def test_a_sites_own_code_is_not_imported_unasked_and_the_refusal_gives_the_way(own_code):
    with pytest.raises(RefusedError, match=r"model_convert\(DIR, 'HomoNN', custom_modules=\['own_nets'\]\)"):
        model_convert(own_code, "HomoNN")
    assert "own_nets" not in sys.modules


def test_a_sites_own_code_leaves_by_torch_export_and_runs_without_the_code(own_code, tmp_path):
    rows = made_up.table()
    expected = made_up.scores(own_code, rows, ["own_nets"])
    framework, program = model_convert(own_code, "HomoNN", custom_modules=["own_nets"])
    assert save_converted_model(program, framework, tmp_path / "out").endswith("pytorch.pt2")
    del sys.modules["own_nets"]
    (tmp_path / "own_nets.py").unlink()
    module = load_converted_model("torch", tmp_path / "out").module()
    for count in (1, 100):
        np.testing.assert_allclose(
            module(torch.tensor(made_up.coded(rows[:count]))), expected[:count], atol=1e-6
        )
    assert module(torch.zeros(2, 4, dtype=torch.float32)).shape == (2, 1)
