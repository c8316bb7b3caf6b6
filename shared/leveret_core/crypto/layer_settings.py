"""What both parties agree on about a shared layer, and the fixed-point scales that follow from it.

Shares cannot be truncated, so the scales must multiply out: the weights carry the fraction bits of `a`
and of `lr·d` together, and `z` carries those of `a` and of the weights.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from leveret_core import limits
from leveret_core.crypto import lattice_plan, paillier_plan
from leveret_core.crypto.cipher import Product
from leveret_core.crypto.lattice_plan import MODULUS_BITS, PLAIN_BITS
from leveret_core.crypto.ring import Ring
from leveret_core.errors import InputError

MAGNITUDE_BITS = 6
MAGNITUDE = 1 << MAGNITUDE_BITS
"""Operands and results stay below this."""
MARGIN_BITS = 40
"""All results of a job together are within 2**-40 of ones made without their clear operands."""

_WHOLE_BITS = MAGNITUDE_BITS + 3  # A sign, and room to see that a result has passed the limit.
_DEFAULT_PRECISION = 13
_UPDATE_BITS = 24
_MAX_PRECISION = {"lattice": (PLAIN_BITS - _WHOLE_BITS) // 3, "paillier": 63}
_STEP_BYTES = limits.MESSAGE_BYTES // 2


@dataclass(frozen=True)
class LayerSettings:
    """A layer from the host's `width` outputs to `out_dim`. Both parties build the same settings.

    `batch_rows` and `link_mbps` only tune the packing. `precision` is the number of fraction bits kept of
    the host's output and of the gradient.

    Without `gradient` the host gets none, and has no key. Unless it `trains`, the layer only scores. It is
    planned for `steps` full batches, as one of `layers` that share their job's bound on leaks.
    """

    method: Literal["lattice", "paillier"]
    width: int
    out_dim: int
    batch_rows: int
    key_length: int = 2048
    precision: int | None = None
    link_mbps: float | None = None
    gradient: bool = True
    trains: bool = True
    steps: int = 1
    layers: int = 1

    @property
    def operand_bits(self) -> int:
        """Fraction bits of `a`, and of `d` once its largest entry is scaled to 1."""
        return _DEFAULT_PRECISION if self.precision is None else self.precision

    @property
    def update_bits(self) -> int:
        """Fraction bits of `lr·d`."""
        if self.method == "lattice":
            return min(_UPDATE_BITS, PLAIN_BITS - _WHOLE_BITS - 2 * self.operand_bits)
        return max(_UPDATE_BITS, self.operand_bits)

    @property
    def weight_bits(self) -> int:
        return self.operand_bits + self.update_bits

    @property
    def result_bits(self) -> int:
        return self.operand_bits + self.weight_bits

    @property
    def ring(self) -> Ring:
        return Ring(PLAIN_BITS if self.method == "lattice" else self.result_bits + _WHOLE_BITS)

    @property
    def output(self) -> Product:
        """`a @ [Wg]`."""
        clear_bits = self.operand_bits + MAGNITUDE_BITS
        return Product(self.batch_rows, self.width, self.out_dim, clear_bits, self.ring.bits - 1)

    @property
    def slopes(self) -> Product:
        """`d @ [Whᵀ]`."""
        return Product(self.batch_rows, self.out_dim, self.width, self.operand_bits, self.ring.bits - 1)

    def update(self, rows: int) -> Product:
        """`(lr·d)ᵀ @ [a]` or, without a gradient, `aᵀ @ [lr·d]`."""
        step_bits, input_bits = self.update_bits + MAGNITUDE_BITS, self.operand_bits + MAGNITUDE_BITS
        if self.gradient:
            return Product(self.out_dim, rows, self.width, step_bits, input_bits)
        return Product(self.width, rows, self.out_dim, input_bits, step_bits)

    @property
    def guest_products(self) -> tuple[Product, ...]:
        """Those of a step that are under the guest's key."""
        return (self.output,) + (self.update(self.batch_rows),) * (self.trains and not self.gradient)

    @property
    def host_products(self) -> tuple[Product, ...]:
        """Those of a step that are under the host's key."""
        return ((self.slopes,) + (self.update(self.batch_rows),) * self.trains) * self.gradient

    @property
    def step(self) -> tuple[Product, ...]:
        """The products of a step on a full batch."""
        return *self.guest_products, *self.host_products

    @property
    def allowance(self) -> float:
        """This layer's part of what the job may leak."""
        return 2.0**-MARGIN_BITS / self.layers

    @cached_property
    def modulus_bits(self) -> int:
        """The lattice cipher's narrowest modulus that keeps all steps within the allowance, or its widest."""
        for bits in MODULUS_BITS:
            step = sum(each.rows * each.columns * lattice_plan.leak(each, bits) for each in self.step)
            if self.steps * step <= self.allowance:
                break
        return bits

    @cached_property
    def lattice_plans(self) -> tuple[lattice_plan.Plan, lattice_plan.Plan | None]:
        """Under the guest's key, and under the host's if it needs one."""
        terms, hosts = (self.modulus_bits, self.link_mbps, self.trains), self.host_products
        guests = lattice_plan.choose_plan(self.guest_products, *terms)
        return guests, lattice_plan.choose_plan(hosts, *terms) if hosts else None

    @cached_property
    def paillier_plan(self) -> paillier_plan.Plan:
        """A key too short for one slot with the whole job's mask is lengthened."""
        results = self.layers * self.steps * sum(each.rows * each.columns for each in self.step)
        mask_bits = MARGIN_BITS + results.bit_length()
        least = (paillier_plan.least_key_length(each, self.ring.bits, mask_bits) for each in self.step)
        return paillier_plan.Plan(self.ring.bits, max(self.key_length, *least), mask_bits)

    def leak(self, product: Product, rows: int) -> float:
        """A bound on the distance of a result with this many rows from one made without its clear matrix."""
        lattice = self.method == "lattice"
        each = lattice_plan.leak(product, self.modulus_bits) if lattice else self.paillier_plan.leak(product)
        return rows * product.columns * each


def check_settings(settings: LayerSettings) -> None:
    """Refuse a layer that its cipher cannot compute exactly, privately and within a message."""
    if min(settings.width, settings.out_dim, settings.batch_rows) < 1:
        raise InputError("bad_layer", "The interactive layer's widths and batch_size must be 1 or more.")
    most = _MAX_PRECISION[settings.method]
    if not 0 <= settings.operand_bits <= most:
        other = f" The paillier cipher holds {_MAX_PRECISION['paillier']}." * (settings.method == "lattice")
        raise InputError(
            "bad_precision",
            f"floating_point_precision is {settings.precision}, but the {settings.method} cipher holds 0 to "
            f"{most} bits. Leave it out, or choose a value in that range.{other}",
        )
    if settings.method == "paillier":
        _check_key_length(settings)
    if (size := step_bytes(settings)) > _STEP_BYTES:
        raise InputError(
            "layer_too_large",
            f"A batch of {settings.batch_rows:,} rows through a layer of {settings.width} by "
            f"{settings.out_dim} needs {size // limits.MIB:,} MiB of ciphertext a step, and the limit is "
            f"{_STEP_BYTES // limits.MIB:,} MiB. Lower batch_size, or narrow the layer.",
        )
    if (margin := job_margin(settings)) < MARGIN_BITS:
        raise InputError(
            "past_leak_bound",
            f"Over this whole job, the encrypted layer's leak could be bounded by 2^-{margin:.1f} only, and "
            f"the limit is 2^-{MARGIN_BITS}. Use fewer epochs, folds or hosts, or narrow the layer.",
        )


def _check_key_length(settings: LayerSettings) -> None:
    lengths = paillier_plan.KEY_LENGTHS
    bits = settings.ring.bits, paillier_plan.LEAST_MASK_BITS
    least = max(lengths[0], *(paillier_plan.least_key_length(each, *bits) for each in settings.step))
    if not least <= settings.key_length <= lengths[-1]:
        raise InputError(
            "bad_key_length",
            f"key_length is {settings.key_length}, but this layer and floating_point_precision need "
            f"{least} to {lengths[-1]} bits. Use 2048.",
        )


def step_bytes(settings: LayerSettings) -> int:
    """The ciphertext that one step on a full batch sends, in both directions together."""
    if settings.method == "paillier":
        return sum(map(settings.paillier_plan.traffic, settings.step))
    guests, hosts = settings.lattice_plans
    theirs = sum(map(hosts.traffic, settings.host_products)) if hosts else 0
    return sum(map(guests.traffic, settings.guest_products)) + theirs


def privacy_margin(settings: LayerSettings) -> float:
    """m such that all of a step's results are within 2**-m of ones made without their clear operands."""
    return -math.log2(sum(settings.leak(product, product.rows) for product in settings.step))


def job_margin(settings: LayerSettings) -> float:
    """The same for all `steps` of all `layers`."""
    return privacy_margin(settings) - math.log2(settings.steps * settings.layers)
