"""Counterparts of the two custom losses that come with FATE, so that jobs which name them need no module."""

from __future__ import annotations

from torch import Tensor, nn
from torch.nn import functional


class ProbabilityCrossEntropy(nn.Module):
    """Cross-entropy of class indices under probabilities, for networks that end in Softmax."""

    def __init__(self, reduction: str = "mean") -> None:
        super().__init__()
        self.reduction = reduction

    def forward(self, output: Tensor, labels: Tensor) -> Tensor:
        return functional.nll_loss((output + 1e-8).log(), labels.flatten(), reduction=self.reduction)


class WeightedBCE(nn.Module):
    """The weighted mean of binary cross-entropy. The target is labels, or (labels, row weights)."""

    def forward(self, output: Tensor, target: Tensor | tuple[Tensor, Tensor]) -> Tensor:
        if isinstance(target, Tensor):
            return functional.binary_cross_entropy(output, target)
        labels, weights = target
        losses = functional.binary_cross_entropy(output, labels, reduction="none").reshape(len(output), -1)
        return (losses.mean(1) * weights.flatten()).sum() / weights.sum()


BUNDLED: dict[tuple[str, str], type[nn.Module]] = {
    ("cross_entropy", "CrossEntropyLoss"): ProbabilityCrossEntropy,
    ("weighted_loss", "WeightedBCE"): WeightedBCE,
}
