"""Networks of each kind that exports must hold, as arguments of `made_up.network`."""

import numpy as np

from tests.converter import made_up


def layer(name, **arguments):
    return {"layer": name, **arguments}


def op(name, **arguments):
    return {"op": name, **arguments}


def linear(width):
    return layer("Linear", out_features=width)


IMAGES = np.random.default_rng(4).random((20, 2, 9, 9), np.float32)
TOKENS = np.random.default_rng(4).integers(30, size=(20, 6))
LOGITS, CLASSES = {"loss_fn": "BCEWithLogitsLoss"}, {"loss_fn": "CrossEntropyLoss"}

NETWORKS = {
    "dense": {"columns": made_up.MIXED},
    "first class positive": {"layers": [linear(1)], "loss": LOGITS, "positive_index": 0},
    "two outputs": {"layers": [linear(2)], "loss": CLASSES},
    "a logit for each class": {"layers": [linear(3)], "loss": LOGITS, "classes": "abc"},
    "log-probabilities": {
        "layers": [linear(3), layer("LogSoftmax", dim=1)],
        "loss": {"loss_fn": "NLLLoss"},
        "classes": "abc",
    },
    "regression": {
        "layers": [linear(4), layer("Tanh"), linear(1)],
        "loss": {"loss_fn": "MSELoss"},
        "classes": None,
    },
    "ops": {
        "layers": [
            linear(12),
            op("Reshape", shape=[-1, 3, 4]),
            op("SelectRange", dim=-1, start=1, end=None),
            op("Unsqueeze", dim=1),
            op("Sum", dim=2),
            op("Squeeze"),
            op("Astype", cast_type="float32"),
            op("Select", dim=1, index=-1),
        ],
        "loss": LOGITS,
    },
    "convolutional": {
        "layers": [
            layer("Conv2d", out_channels=4, kernel_size=3, padding=1, stride=2),
            layer("BatchNorm2d"),
            layer("ReLU"),
            layer("MaxPool2d", kernel_size=2),
            layer("Flatten"),
            linear(3),
        ],
        "loss": CLASSES,
        "classes": [1, 2, 5],
        "sample": IMAGES,
    },
    "recurrent": {
        "layers": [
            layer("Embedding", num_embeddings=30, embedding_dim=4),
            layer("LSTM", hidden_size=5, batch_first=True),
            op("Index", index=0),
            op("Select", dim=1, index=-1),
            linear(1),
        ],
        "loss": LOGITS,
        "sample": TOKENS,
    },
}


def rows_for(model):
    """Rows as the native predictor takes them, and as an export does."""
    preprocessing = model.manifest.preprocessing
    if shape := preprocessing["shape"]:
        rows = TOKENS if len(shape) == 1 else IMAGES
        return rows, rows
    rows = made_up.table(made_up.MIXED)[model.manifest.feature_names]
    return rows, made_up.coded(rows)
