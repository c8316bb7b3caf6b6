"""`leveret.converter`, as FATE's users call it."""

import json
import subprocess
import sys
import textwrap

import numpy as np
import pytest
import safetensors.numpy

from leveret.converter import (
    export_model,
    get_default_target_framework,
    load_converted_model,
    model_convert,
    save_converted_model,
)
from leveret_core.errors import InputError
from tests.converter import made_up


@pytest.mark.parametrize(
    ("build", "module", "framework", "filename", "score"),
    [
        (made_up.logistic, "HomoLR", "sklearn", "sklearn.joblib", lambda m, x: m.predict_proba(x)[:, 1]),
        (made_up.network, "homonn", "pytorch", "pytorch.pth", lambda m, x: m(_tensor(x))[:, 0]),
        (made_up.trees, "HomoSecureboost", "lightgbm", "lgb.txt", lambda m, x: m.predict(x)),
    ],
)
def test_each_module_converts_to_its_default_and_survives_saving(
    tmp_path, build, module, framework, filename, score
):
    model, rows = build(), made_up.table()
    assert get_default_target_framework(model, module) == framework
    name, converted = model_convert(model, module)
    assert name == framework
    assert save_converted_model(converted, name, str(tmp_path / "new")) == str(tmp_path / "new" / filename)
    got = score(load_converted_model(name, str(tmp_path / "new")), rows.to_numpy())
    np.testing.assert_allclose(got, made_up.scores(model, rows)[:, 0], atol=1e-6)


def _tensor(rows):
    import torch

    return torch.tensor(rows)


@pytest.mark.parametrize(("alias", "name"), [("scikit-learn", "sklearn"), ("Torch", "pytorch")])
def test_an_alias_gives_the_canonical_name(alias, name):
    assert model_convert(made_up.logistic(), "HomoLR", alias)[0] == name


def test_a_bundle_may_be_a_folder_a_zip_its_bytes_or_a_dict_of_its_files(tmp_path):
    model = made_up.logistic()
    files = {path.name: path.read_bytes() for path in model.save(tmp_path / "native")}
    (tmp_path / "native.zip").write_bytes(model.to_bytes())
    parsed = {
        "manifest.json": json.loads(files["manifest.json"]),
        "weights.safetensors": safetensors.numpy.load(files["weights.safetensors"]),
    }
    for contents in (tmp_path / "native", str(tmp_path / "native.zip"), model.to_bytes(), files, parsed):
        np.testing.assert_array_equal(model_convert(contents, "HomoLR")[1][-1].coef_, model.tensors["weight"])


@pytest.mark.parametrize(
    ("contents", "message"),
    [({}, "--format native"), (None, "--format native"), (b"junk", "not a Leveret model")],
)
def test_anything_else_is_refused_with_what_to_give(contents, message):
    with pytest.raises(InputError, match=message):
        model_convert(contents, "HomoLR")


@pytest.mark.parametrize(
    ("module", "framework"), [("HeteroNN", None), ("HeteroNN", "torch"), ("HomoLR", "lightgbm")]
)
def test_a_pair_that_does_not_convert_gives_none_and_a_log_line(caplog, module, framework):
    assert model_convert(made_up.logistic(), module, framework) == (None, None)
    assert f"{module} does not convert" in caplog.text


def test_mistakes_raise_as_in_fate_and_name_the_cause(tmp_path):
    with pytest.raises(ImportError, match="Did you mean 'sklearn'"):
        model_convert(made_up.logistic(), "HomoLR", "sklern")
    with pytest.raises(NotImplementedError, match="The formats are: lightgbm, onnx"):
        save_converted_model(object(), "caffe", tmp_path)
    with pytest.raises(NotImplementedError, match="'caffe' is not a format"):
        load_converted_model("caffe", tmp_path)
    with pytest.raises(FileNotFoundError, match=r"no pytorch\.pth"):
        load_converted_model("pytorch", tmp_path)
    with pytest.raises(InputError, match="This is a homo_lr model, not HomoNN"):
        model_convert(made_up.logistic(), "HomoNN")
    with pytest.raises(InputError, match="possible formats are: lightgbm, onnx, native"):
        export_model(made_up.trees(), "sklearn", tmp_path)


def test_a_new_file_is_a_new_format_and_announcing_imports_no_framework(tmp_path):
    (tmp_path / "plain.py").write_text(
        "from leveret.converter.formats.sklearn import Sklearn\n"
        "EXPORTER = type('Plain', (Sklearn,), {'name': 'plain', 'aliases': ()})()\n"
    )
    script = f"""
        import sys
        from leveret.converter import formats, service
        formats.__path__.append({str(tmp_path)!r})
        print(*sorted(exporter.format.name for exporter in formats.exporters().values()))
        print(*sys.modules.keys() & {{"torch", "sklearn", "lightgbm", "onnx", "tensorflow", "pandas"}})
    """
    output = subprocess.check_output([sys.executable, "-c", textwrap.dedent(script)], text=True)
    assert output == "lightgbm onnx plain pytorch sklearn tensorflow\n\n"
