"""The layers that cannot be trained with differential privacy, as far as a job file shows. No torch."""

from __future__ import annotations

from leveret_core.nn.definitions import Entry, Network, bad_network, is_kind, kind_of, layers

BATCH_NORM = "it normalises each row by the others in its batch. Use LayerNorm or GroupNorm"
MIXES_ROWS = "a row's result depends on the other rows in its batch. Keep the rows apart, along axis 0"
KEEPS_STATISTICS = "it keeps statistics of the rows, which would have no noise. Turn them off"
FOLLOWS_TOKENS = "'max_norm' and 'scale_grad_by_freq' depend on the other rows' tokens. Leave them out"
NO_ROW_GRADIENTS = "Opacus cannot find each row's own gradient for it. Use other layers"

_FUSED = ("RNN", "LSTM", "GRU", "MultiheadAttention", "EmbeddingBag")


def refusal(why: str) -> str:
    return f"it cannot be trained with 'differential_privacy': {why}"


def check_private(network: Network, where: str) -> None:
    for _, entry, place in layers(network, where):
        if why := _fault(entry):
            raise bad_network(place, refusal(why))


def _fault(entry: Entry) -> str | None:
    kind = (kind_of(entry) or "").casefold()
    if "batchnorm" in kind:
        return BATCH_NORM
    if "instancenorm" in kind and entry.get("track_running_stats"):
        return KEEPS_STATISTICS
    if is_kind(entry, "Embedding") and (entry.get("max_norm") or entry.get("scale_grad_by_freq")):
        return FOLLOWS_TOKENS
    if is_kind(entry, *_FUSED) or kind.startswith("transformer"):
        return NO_ROW_GRADIENTS
    across = is_kind(entry, "Softmax", "LogSoftmax", "Softmin", "GLU", "Sum", "Select", "SelectRange")
    return MIXES_ROWS if across and entry.get("dim") == 0 else None
