import pickle

import numpy as np
import pytest
import torch

from leveret.pipeline import HomoNN, PipeLine, Sequential
from leveret_core.errors import InputError
from leveret_core.nn.build import build_network
from leveret_core.nn.losses import build_loss
from leveret_core.nn.optimizers import build_optimizer
from tests.support.sdk import people


@pytest.fixture(scope="module")
def keras():
    return pytest.importorskip("keras")


def with_the_weights_of(model, sample):
    """The translated network, holding the Keras model's weights."""
    network = build_network(Sequential(model).layers(), sample=sample).eval()
    for ours, theirs in zip(network.parameters(), model.trainable_weights, strict=True):
        values = torch.tensor(theirs.numpy())
        ours.data = values.permute(3, 2, 0, 1) if values.dim() == 4 else values.t()
    return network


def test_a_translated_network_computes_what_keras_does(keras):
    layers = keras.layers
    model = keras.Sequential(
        [
            keras.Input((5,)),
            layers.Dense(7, activation="relu"),
            layers.BatchNormalization(),
            layers.Dropout(0.3),
            keras.Sequential(
                [layers.Dense(6, use_bias=False), layers.LeakyReLU(), layers.LayerNormalization()]
            ),
            layers.Dense(3),
            layers.Activation("softmax"),
        ]
    )
    rows = torch.randn(8, 5)
    assert np.allclose(with_the_weights_of(model, rows)(rows).detach(), model(rows.numpy()), atol=1e-5)
    holder = pickle.loads(pickle.dumps(Sequential(model)))  # noqa: S301
    assert holder.get_layer_type() == "keras" and holder.layers() == Sequential(model).layers()


def test_a_translated_convolution_computes_what_keras_does_on_channels_first(keras):
    layers = keras.layers
    model = keras.Sequential(
        [
            keras.Input((9, 9, 3)),
            layers.Conv2D(4, 3, padding="same", activation="tanh"),
            layers.BatchNormalization(),
            layers.MaxPooling2D(),
            layers.Conv2D(5, 2, strides=2),
            layers.GlobalAveragePooling2D(),
            layers.Dense(2),
        ]
    )
    images = torch.randn(2, 3, 9, 9)
    expected = model(images.permute(0, 2, 3, 1).numpy())
    assert np.allclose(with_the_weights_of(model, images)(images).detach(), expected, atol=1e-5)


def test_keras_optimizers_and_losses_keep_their_settings(keras):
    optimizer = Sequential.get_optimizer_config(keras.optimizers.Adam(0.01, beta_1=0.8))
    assert optimizer == {
        "optimizer": "Adam",
        "lr": 0.01,
        "betas": [0.8, 0.999],
        "amsgrad": False,
        "eps": 1e-7,
    }
    for name in ("Adadelta", "Adagrad", "AdamW", "Adamax", "Nadam", "RMSprop", "SGD"):
        definition = Sequential.get_optimizer_config(getattr(keras.optimizers, name)(0.25))
        assert build_optimizer(definition, [torch.zeros(1)]).defaults["lr"] == 0.25
    outputs, truth = torch.tensor([[0.2], [3.0]]), torch.tensor([[0.0], [1.0]])
    for loss in (keras.losses.BinaryCrossentropy(from_logits=True), keras.losses.Huber(0.5)):
        ours = build_loss(Sequential.get_loss_config(loss))(outputs, truth)
        assert float(ours) == pytest.approx(float(loss(truth.numpy(), outputs.numpy())), abs=1e-6)


@pytest.mark.filterwarnings("ignore:With two clients")
def test_a_keras_classifier_trains(keras):
    frame = people().assign(y=lambda rows: np.digitize(rows["c"], [-0.5, 0.5]))
    model = keras.Sequential(
        [keras.layers.Dense(8, activation="tanh"), keras.layers.Dense(3, activation="softmax")]
    )
    network = HomoNN(model=model, label="y", epochs=10, batch_size=20)
    network.compile(keras.optimizers.Adam(0.05), "sparse_categorical_crossentropy")
    pipeline = PipeLine().set_roles(guest="a", host="b").add_component(network)
    assert pipeline.fit(data={"a": frame[:60], "b": frame[60:]}).summary["metrics"]["train"]["accuracy"] > 0.8


@pytest.mark.filterwarnings("ignore:The object being serialized")
def test_anything_else_from_keras_is_refused_by_name(keras):
    class Dense(keras.layers.Dense):
        pass

    start = keras.Input((2,))
    refused = {
        "LSTM 'memory'.*not among the common": keras.layers.LSTM(2, name="memory"),
        "kernel_regularizer": keras.layers.Dense(2, kernel_regularizer="l2"),
        "trainable": keras.layers.Dense(2, trainable=False),
        "activation": keras.layers.Dense(2, activation=lambda x: x),
        r"test_keras\.Dense": Dense(2),
        "only a Sequential": keras.Model(start, keras.layers.Dense(1)(start)),
    }
    for message, thing in refused.items():
        with pytest.raises(InputError, match=message):
            Sequential(thing)
    with pytest.raises(InputError, match="clipnorm"):
        Sequential.get_optimizer_config(keras.optimizers.SGD(clipnorm=1))
    with pytest.raises(InputError, match="loss Hinge"):
        Sequential.get_loss_config(keras.losses.Hinge())
