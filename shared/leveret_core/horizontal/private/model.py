"""What DP-SGD needs of an algorithm."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from leveret_core.data.dataset import Dataset, Rows
from leveret_core.data.preprocess import Preprocessor
from leveret_core.horizontal.learner import Tensors
from leveret_core.learning.links import Floats
from leveret_core.runtime.context import Context


class Model(ABC):
    """It is built from the job and made-up rows, never from a client's own."""

    module: nn.Module
    optimizer: torch.optim.Optimizer
    epochs: int
    batch_size: int
    """About how many rows an average client gives to a step, or -1 for all."""
    max_grad_norm: float
    """Unless the job gives another."""
    device = "cpu"

    def __init__(self, preprocessor: Preprocessor) -> None:
        self.preprocessor = preprocessor

    def inputs(self, rows: Dataset) -> Rows:
        return self.preprocessor.inputs(rows)

    @abstractmethod
    def losses(self, output: Tensor, targets: Tensor) -> Tensor:
        """Each row's own."""

    @abstractmethod
    def step(self, taken: int, left: float) -> None:
        """Follow the parameters' `grad`. `left` is the share of all steps that is still to come."""

    @abstractmethod
    def outputs(self, inputs: Rows) -> Floats:
        """What the model's predictor would give."""

    @abstractmethod
    def tensors(self) -> Tensors:
        """A copy of the model, as its bundle holds it."""

    @abstractmethod
    def load(self, tensors: Tensors) -> None: ...

    @abstractmethod
    def details(self) -> dict[str, Any]:
        """For the manifest."""


Builder = Callable[[Context, Preprocessor, Tensor, int | None], Model]
"""Takes some made-up inputs, and the number of classes."""
