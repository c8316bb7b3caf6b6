import numpy as np
import pytest

from leveret.converter import export_model, model_convert
from leveret_core.errors import InputError
from tests.converter import made_up
from tests.converter.networks import IMAGES, LOGITS, NETWORKS, TOKENS, layer, linear, op, rows_for


@pytest.fixture(scope="module")
def tf():
    return pytest.importorskip("tensorflow")


def assert_scores(module, model):
    rows, raw = rows_for(model)
    expected = made_up.scores(model, rows)
    for count in (1, len(raw)):
        got = module(raw[:count]).numpy()
        np.testing.assert_allclose(got[:, -expected.shape[1] :], expected[:count], atol=1e-5)


@pytest.mark.parametrize("name", [name for name in NETWORKS if name != "recurrent"])
def test_a_saved_model_gives_the_models_scores(tf, tmp_path, name):
    model = made_up.network(**NETWORKS[name])
    assert_scores(tf.saved_model.load(export_model(model, "tf_keras", tmp_path)), model)


def test_the_serving_signature_takes_float32_rows_and_gives_scores(tf, tmp_path):
    model, rows = made_up.network(), made_up.table().astype(np.float32)
    loaded = tf.saved_model.load(export_model(model, "tf", tmp_path))
    got = loaded.signatures["serving_default"](rows=tf.constant(rows.to_numpy()))["scores"]
    np.testing.assert_allclose(got, made_up.scores(model, rows.astype(float)), atol=1e-5)


ACTIVATIONS = "LeakyReLU ELU CELU SELU GELU SiLU Mish PReLU Hardswish Softsign Hardtanh Softplus LogSigmoid"
STACKS = {
    "activations": [
        *map(layer, ACTIVATIONS.split()),
        layer("Hardsigmoid"),
        layer("ReLU6"),
        layer("LayerNorm"),
    ],
    "dilation, stride and groups": [
        layer("Conv2d", out_channels=4, kernel_size=[2, 3], dilation=2, stride=2, groups=2, bias=False)
    ],
    "uneven and mirrored padding": [
        layer("Conv2d", out_channels=3, kernel_size=4, padding="same", padding_mode="reflect")
    ],
    "padded pools": [
        layer("MaxPool2d", kernel_size=3, stride=1, padding=1),
        layer("AvgPool2d", kernel_size=3, stride=2, padding=1, count_include_pad=False),
        layer("AvgPool2d", kernel_size=2, padding=1),
    ],
    "adaptive pools": [
        layer("AdaptiveAvgPool2d", output_size=[4, 5]),
        layer("AdaptiveMaxPool2d", output_size=2),
    ],
    "one and three dimensions": [
        layer("Flatten", start_dim=2),
        layer("Conv1d", out_channels=2, kernel_size=2),
        layer("MaxPool1d", kernel_size=2),
        layer("Softmax", dim=1),
        layer("Unflatten", dim=2, unflattened_size=[2, -1, 5]),
        layer("Conv3d", out_channels=2, kernel_size=2),
    ],
}


@pytest.mark.parametrize("name", STACKS)
def test_each_layer_computes_what_torchs_does(tf, name):
    model = made_up.network([*STACKS[name], layer("Flatten"), linear(1)], LOGITS, sample=IMAGES)
    assert_scores(model_convert(model, "HomoNN", "tensorflow")[1], model)


def test_tokens_go_in_as_integers(tf):
    layers = [layer("Embedding", num_embeddings=30, embedding_dim=4), linear(3), op("Sum", dim=1), linear(1)]
    model = made_up.network(layers, LOGITS, sample=TOKENS)
    assert_scores(model_convert(model, "HomoNN", "tensorflow")[1], model)


def test_a_recurrent_network_is_refused_with_the_layer_and_the_other_formats(tf):
    with pytest.raises(InputError, match=r"not this LSTM layer\. Take the onnx or pytorch format"):
        model_convert(made_up.network(**NETWORKS["recurrent"]), "HomoNN", "tf")
