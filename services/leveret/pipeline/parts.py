"""Small objects that components take as arguments."""

from __future__ import annotations

from typing import Any

from torch import nn

from leveret_core.nn.build import build_network
from leveret_core.nn.custom import DEFINITION
from leveret_core.nn.definitions import custom_class
from leveret_core.nn.losses import build_loss


class DatasetParam:
    """How rows are shaped: `table`, `image` or `nlp_tokenizer`, with that loader's settings."""

    def __init__(self, dataset_name: str | None = None, **param: Any) -> None:
        self.dataset_name, self.param = dataset_name, param

    def to_dict(self) -> dict[str, Any]:
        return {"dataset_name": self.dataset_name, "param": dict(self.param)}


class TrainerParam:
    """A HomoNN's training settings, grouped as FATE groups them."""

    def __init__(self, trainer_name: str = "fedavg_trainer", **param: Any) -> None:
        self.trainer_name, self.param = trainer_name, param

    def to_dict(self) -> dict[str, Any]:
        return {"trainer_name": self.trainer_name, "param": dict(self.param)}


class CustModel(nn.Module):
    """Stands for `module_name.class_name(**param)`, which each party imports at its own site."""

    def __init__(self, module_name: str, class_name: str, **param: Any) -> None:
        super().__init__()
        entry = {"layer": "CustModel", "module_name": module_name, "class_name": class_name, "param": param}
        custom_class(entry, "module_name", "CustModel")
        setattr(self, DEFINITION, entry)

    def get_pytorch_model(self) -> nn.Module:
        """The module itself, built here."""
        return build_network([getattr(self, DEFINITION)], allowed_modules=["*"])


class CustLoss(nn.Module):
    """Stands for `loss_module_name.class_name(**param)`, which each party imports at its own site."""

    def __init__(self, loss_module_name: str, class_name: str, **param: Any) -> None:
        super().__init__()
        entry = {"loss_fn": "CustLoss", "loss_module_name": loss_module_name, "class_name": class_name}
        custom_class(entry, "loss_module_name", "CustLoss")
        setattr(self, DEFINITION, entry | {"param": param})

    def get_pytorch_model(self) -> nn.Module:
        """The loss itself, built here."""
        return build_loss(getattr(self, DEFINITION), allowed_modules=["*"])
