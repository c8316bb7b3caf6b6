"""Keras layers to definitions, from their `get_config()`. Keras itself is never imported.

A job builds torch layers and sends no weights, so the order of an image's axes does not matter: a Conv2D
becomes torch's, over the channels-first images that jobs read. Input widths are left for the job to infer.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from leveret_core.errors import InputError
from leveret_core.nn.definitions import Entry

Config = dict[str, Any]

_ACTIVATIONS: dict[str, Entry] = {
    "elu": {"layer": "ELU"},
    "gelu": {"layer": "GELU"},
    "leaky_relu": {"layer": "LeakyReLU", "negative_slope": 0.2},
    "relu": {"layer": "ReLU"},
    "relu6": {"layer": "ReLU6"},
    "selu": {"layer": "SELU"},
    "sigmoid": {"layer": "Sigmoid"},
    "silu": {"layer": "SiLU"},
    "softmax": {"layer": "Softmax", "dim": -1},
    "softplus": {"layer": "Softplus"},
    "softsign": {"layer": "Softsign"},
    "swish": {"layer": "SiLU"},
    "tanh": {"layer": "Tanh"},
}
# Keras's initializer: torch's function, and its arguments by their Keras names.
_INITIALIZERS: dict[str, tuple[str, dict[str, str]]] = {
    "Constant": ("constant", {"value": "val"}),
    "GlorotNormal": ("xavier_normal", {}),
    "GlorotUniform": ("xavier_uniform", {}),
    "HeNormal": ("kaiming_normal", {}),
    "HeUniform": ("kaiming_uniform", {}),
    "Ones": ("ones", {}),
    "Orthogonal": ("orthogonal", {"gain": "gain"}),
    "RandomNormal": ("normal", {"mean": "mean", "stddev": "std"}),
    "RandomUniform": ("uniform", {"minval": "a", "maxval": "b"}),
    "Zeros": ("zeros", {}),
}
# Settings that have no counterpart, with the values at which they do nothing.
_INERT: dict[str, tuple[object, ...]] = {
    "axis": (-1, [-1]),
    "center": (True,),
    "keepdims": (False,),
    "lora_rank": (None,),
    "mask_zero": (False,),
    "max_value": (None,),
    "noise_shape": (None,),
    "quantization_config": (None,),
    "renorm": (False,),
    "rms_scaling": (False,),
    "scale": (True,),
    "threshold": (0,),
    "trainable": (True,),
}
_IMAGE_LAYERS = ("Conv2D", "MaxPooling2D", "AveragePooling2D")
_FLATTEN: Entry = {"layer": "Flatten", "start_dim": 1}


class _Untranslatable(Exception):
    pass


def is_keras(thing: object) -> bool:
    return any(map(_from_keras, (thing if isinstance(thing, type) else type(thing)).__mro__))


def keras_name(thing: object) -> str:
    """The name of one of Keras's own classes. A user's subclass gets one that no table has."""
    cls = type(thing)
    return cls.__name__ if _from_keras(cls) else f"{cls.__module__}.{cls.__name__}"


def refusal(what: str, reason: str) -> InputError:
    return InputError(
        "not_describable", f"The Keras {what} cannot be translated: {reason}. Write it with torch instead."
    )


def translate_layers(parts: list[Any]) -> list[Entry]:
    entries: list[Entry] = []
    image = tokens = False
    for layer in _flattened(parts):
        kind = keras_name(layer)
        try:
            if hasattr(layer, "layers"):
                raise _Untranslatable("only a Sequential model has one order of layers")
            if tokens and kind == "BatchNormalization":
                raise _Untranslatable("after an Embedding it needs a Flatten before it")
            config = _config(layer)
            entries += _translate(kind, config, image) + _activation(config.get("activation"))
            _refuse_extras(config)
        except _Untranslatable as error:
            raise refusal(f"{kind} '{layer.name}'", str(error)) from None
        image = kind in _IMAGE_LAYERS or (image and kind != "Flatten" and not kind.startswith("Global"))
        tokens = kind == "Embedding" or (tokens and kind != "Flatten")
    return entries


def _config(layer: Any) -> Config:
    """Once built, a layer may count its `axis` from the front."""
    config: Config = layer.get_config()
    if "axis" in config:
        last = len((layer.get_build_config() or {}).get("input_shape") or ()) - 1
        config["axis"] = -1 if config["axis"] in (last, [last]) else config["axis"]
    return config


def _from_keras(cls: type) -> bool:
    return cls.__module__.partition(".")[0] in ("keras", "tf_keras", "tensorflow")


def _flattened(parts: list[Any]) -> Iterator[Any]:
    for part in parts:
        if keras_name(part) == "Sequential":
            yield from _flattened(part.layers)
        elif hasattr(part, "get_config") and hasattr(part, "trainable"):
            yield part
        elif keras_name(part) != "KerasTensor":  # what `keras.Input` returns
            raise refusal(keras_name(part), "it is not a layer")


def _translate(kind: str, config: Config, image: bool) -> list[Entry]:
    if image and (
        kind in ("Dense", "LayerNormalization", "Softmax") or config.get("activation") == "softmax"
    ):
        raise _Untranslatable("it works on an image's last axis, so it needs a Flatten before it")
    match kind:
        case "InputLayer" | "Activation":
            return []
        case "Dense":
            return [{"layer": "Linear", "out_features": config["units"], **_weights(config)}]
        case "Embedding":
            sizes = {"num_embeddings": config["input_dim"], "embedding_dim": config["output_dim"]}
            rule = _initializer(config["embeddings_initializer"])
            return [{"layer": "Embedding", **sizes, "initializer": {"weight": rule}}]
        case "Dropout":
            return [{"layer": "Dropout", "p": config["rate"]}]
        case "Flatten":
            return [dict(_FLATTEN)]
        case "ReLU" | "LeakyReLU":
            slope = float(config.get("negative_slope") or config.get("alpha") or 0)
            return [{"layer": "LeakyReLU", "negative_slope": slope} if slope else {"layer": "ReLU"}]
        case "ELU":
            return [{"layer": "ELU", "alpha": float(config["alpha"])}]
        case "Softmax":
            return _activation("softmax")
        case "BatchNormalization":
            name = "BatchNorm2d" if image else "BatchNorm1d"
            return [{"layer": name, "eps": config["epsilon"], "momentum": round(1 - config["momentum"], 12)}]
        case "LayerNormalization":
            return [{"layer": "LayerNorm", "eps": config["epsilon"]}]
        case "GlobalAveragePooling2D" | "GlobalMaxPooling2D":
            name = "AdaptiveMaxPool2d" if "Max" in kind else "AdaptiveAvgPool2d"
            return [{"layer": name, "output_size": 1}, dict(_FLATTEN)]
    if kind in _IMAGE_LAYERS:
        return [_window(kind, config)]
    raise _Untranslatable("it is not among the common layers")


def _window(kind: str, config: Config) -> Entry:
    stride = list(config["strides"])
    if config["padding"] != "valid" and (kind != "Conv2D" or stride != [1, 1]):
        raise _Untranslatable(f"torch has no padding '{config['padding']}' with these strides")
    if kind != "Conv2D":
        name = "MaxPool2d" if kind == "MaxPooling2D" else "AvgPool2d"
        return {"layer": name, "kernel_size": list(config["pool_size"]), "stride": stride}
    return {
        "layer": "Conv2d",
        "out_channels": config["filters"],
        "kernel_size": list(config["kernel_size"]),
        "stride": stride,
        "padding": config["padding"],
        "dilation": list(config["dilation_rate"]),
        "groups": config["groups"],
        **_weights(config),
    }


def _activation(name: object) -> list[Entry]:
    if name in (None, "linear"):
        return []
    if not isinstance(name, str) or name not in _ACTIVATIONS:
        raise _Untranslatable(f"its activation is none of {', '.join(_ACTIVATIONS)}")
    return [dict(_ACTIVATIONS[name])]


def _weights(config: Config) -> Entry:
    rules = {"weight": _initializer(config["kernel_initializer"])}
    if config["use_bias"]:
        rules["bias"] = _initializer(config["bias_initializer"])
    return {"bias": config["use_bias"], "initializer": rules}


def _initializer(given: Config) -> Entry:
    if given["class_name"] not in _INITIALIZERS:
        raise _Untranslatable(f"its initializer is none of {', '.join(_INITIALIZERS)}")
    function, names = _INITIALIZERS[given["class_name"]]
    return {"init_func": function, "param": {ours: given["config"][theirs] for theirs, ours in names.items()}}


def _refuse_extras(config: Config) -> None:
    for key, value in config.items():
        if value not in _INERT.get(
            key, (None,) if key.endswith(("_regularizer", "_constraint")) else (value,)
        ):
            raise _Untranslatable(f"its '{key}' has no counterpart in a job")
