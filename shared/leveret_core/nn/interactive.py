"""The layer that joins the bottom networks, in the clear: what vertical training computes jointly."""

from __future__ import annotations

from collections.abc import Sequence

from torch import Tensor, nn

from leveret_core import limits

_ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh, "sigmoid": nn.Sigmoid, "none": nn.Identity}


class InteractiveLayer(nn.Module):
    """dropout(activation(the guest's linear map + the sum of the hosts' linear maps)).

    A width of None is taken from the first input. `host_dim` is one width for all hosts, or one for each.
    """

    def __init__(
        self,
        out_dim: int,
        guest_dim: int | None = None,
        host_num: int = 1,
        host_dim: int | Sequence[int | None] | None = None,
        activation: str | None = "relu",
        dropout: float | None = None,
        guest_bias: bool = True,
        host_bias: bool = True,
        need_guest: bool = True,
    ) -> None:
        super().__init__()
        if not 1 <= host_num < limits.PARTIES:
            raise ValueError(f"host_num must be from 1 to {limits.PARTIES - 1}.")
        host_dims = host_dim if isinstance(host_dim, Sequence) else [host_dim] * host_num
        if len(host_dims) != host_num:
            raise ValueError(f"host_dim lists {len(host_dims)} widths for {host_num} hosts.")
        if str(activation).lower() not in _ACTIVATIONS:
            raise ValueError(f"activation must be one of {', '.join(_ACTIVATIONS)}.")
        self.out_dim, self.guest_dim, self.host_num, self.host_dim = out_dim, guest_dim, host_num, host_dim
        self.activation, self.dropout = activation, dropout
        self.guest_bias, self.host_bias, self.need_guest = guest_bias, host_bias, need_guest
        self.guest_model = _linear(guest_dim, out_dim, guest_bias) if need_guest else None
        self.host_model = nn.ModuleList(_linear(width, out_dim, host_bias) for width in host_dims)
        self.finish = nn.Sequential(_ACTIVATIONS[str(activation).lower()]())
        if dropout:
            self.finish.append(nn.Dropout(dropout))

    def forward(self, guest: Tensor | None, hosts: Tensor | Sequence[Tensor]) -> Tensor:
        hosts = [hosts] if isinstance(hosts, Tensor) else hosts
        if len(hosts) != self.host_num:
            raise ValueError(f"InteractiveLayer has host_num {self.host_num}, but got {len(hosts)} inputs.")
        terms = [] if self.guest_model is None else [self.guest_model(guest)]
        terms += [linear(values) for linear, values in zip(self.host_model, hosts, strict=True)]
        output: Tensor = self.finish(sum(terms))
        return output


def _linear(width: int | None, out_dim: int, bias: bool) -> nn.Linear:
    return nn.LazyLinear(out_dim, bias) if width is None else nn.Linear(width, out_dim, bias)
