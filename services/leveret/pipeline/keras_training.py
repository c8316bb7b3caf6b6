"""Keras optimizers and losses to definitions."""

from __future__ import annotations

from typing import Any

from leveret.pipeline.keras_layers import keras_name, refusal

LOSS_NAMES = {
    "binary_crossentropy": "BinaryCrossentropy",
    "categorical_crossentropy": "CategoricalCrossentropy",
    "sparse_categorical_crossentropy": "SparseCategoricalCrossentropy",
    "mean_squared_error": "MeanSquaredError",
    "mse": "MeanSquaredError",
    "mean_absolute_error": "MeanAbsoluteError",
    "mae": "MeanAbsoluteError",
    "huber": "Huber",
}
# Keras's optimizer: torch's, and its arguments by their Keras names.
_OPTIMIZERS: dict[str, tuple[str, dict[str, str]]] = {
    "Adadelta": ("Adadelta", {"rho": "rho"}),
    "Adagrad": ("Adagrad", {"initial_accumulator_value": "initial_accumulator_value"}),
    "Adam": ("Adam", {"amsgrad": "amsgrad"}),
    "AdamW": ("AdamW", {"amsgrad": "amsgrad", "weight_decay": "weight_decay"}),
    "Adamax": ("Adamax", {}),
    "Nadam": ("NAdam", {}),
    "RMSprop": ("RMSprop", {"rho": "alpha", "momentum": "momentum", "centered": "centered"}),
    "SGD": ("SGD", {"momentum": "momentum", "nesterov": "nesterov"}),
}
_WITHOUT_COUNTERPART = (
    *("clipnorm", "clipvalue", "decay", "global_clipnorm", "gradient_accumulation_steps", "use_ema"),
    "weight_decay",
)


def translate_optimizer(optimizer: Any) -> dict[str, Any]:
    kind = keras_name(optimizer)
    if kind not in _OPTIMIZERS:
        raise refusal(f"optimizer {kind}", f"it is none of {', '.join(_OPTIMIZERS)}")
    (name, arguments), config = _OPTIMIZERS[kind], optimizer.get_config()
    if isinstance(config["learning_rate"], dict):
        raise refusal(f"optimizer {kind}", "a job has no schedule for its learning rate")
    for key in _WITHOUT_COUNTERPART:
        if config.get(key) and key not in arguments:
            raise refusal(f"optimizer {kind}", f"its '{key}' has no counterpart in a job")
    # Keras keeps the rate in float32, where 0.01 has become 0.009999999776.
    definition = {"optimizer": name, "lr": float(f"{config['learning_rate']:.7g}")}
    if "beta_1" in config:
        definition["betas"] = [config["beta_1"], config["beta_2"]]
    names = arguments | {"epsilon": "eps"}
    return definition | {ours: config[theirs] for theirs, ours in names.items() if theirs in config}


def translate_loss(loss: Any) -> dict[str, Any]:
    kind = LOSS_NAMES[loss] if isinstance(loss, str) else keras_name(loss)
    if kind not in LOSS_NAMES.values():
        raise refusal(f"loss {kind}", f"it is none of {', '.join(dict.fromkeys(LOSS_NAMES.values()))}")
    config = {} if isinstance(loss, str) else loss.get_config()
    if config.get("label_smoothing") or config.get("ignore_class") is not None:
        raise refusal(f"loss {kind}", "it smooths labels or ignores a class")
    if config.get("reduction", "mean") not in ("mean", "auto", "sum_over_batch_size"):
        raise refusal(f"loss {kind}", "it is not a mean over the batch")
    logits = config.get("from_logits")
    match kind:
        case "BinaryCrossentropy":
            return {"loss_fn": "BCEWithLogitsLoss" if logits else "BCELoss"}
        case "MeanSquaredError":
            return {"loss_fn": "MSELoss"}
        case "MeanAbsoluteError":
            return {"loss_fn": "L1Loss"}
        case "Huber":
            return {"loss_fn": "HuberLoss", "delta": config.get("delta", 1.0)}
    on_probabilities = {"loss_module_name": "cross_entropy", "class_name": "CrossEntropyLoss"}
    return {"loss_fn": "CrossEntropyLoss"} if logits else {"loss_fn": "CustLoss", **on_probabilities}
