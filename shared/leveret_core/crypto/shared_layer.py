"""A linear layer whose weights exist only as two additive shares, W = Wg + Wh, one at each party.

Each party has its own key; [x]g is x under the guest's. With `a` the host's output and `d` the gradient at
z = aW, a step is one round trip:

    host to guest   [a]h, [Wh]h;  [a·Wg + a·Wh]g      the guest reads z
    guest to host   [Wg − R]g;  [d·Whᵀ + d·Wgᵀ]h, [R − lr·aᵀd]h    the host reads its gradient, and adds to Wh

R is uniform. What stands before a semicolon needs no product, so it leaves ahead, and travels and is made
ready while the products are computed. A layer without a gradient takes the step of one_key_layer.py.
Keys and masks are fresh and cancel exactly. Only rounding and the noise on results come from the caller's
generator, so the same W and generator give the same bits. Nothing here does any I/O.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import joblib
import numpy as np
from numpy.typing import NDArray

from leveret_core.crypto.cipher import Cipher, Integers, Payload, Product, malformed
from leveret_core.crypto.lattice import LatticeCipher
from leveret_core.crypto.layer_settings import (
    MAGNITUDE,
    LayerSettings,
    check_settings,
    privacy_margin,
    step_bytes,
)
from leveret_core.crypto.paillier import PaillierCipher
from leveret_core.errors import InputError, LeveretError, ProtocolError

__all__ = [
    "GuestLayer",
    "HostLayer",
    "LayerSettings",
    "Payload",
    "Share",
    "check_settings",
    "new_share",
    "open_shares",
    "privacy_margin",
]

Floats = NDArray[np.floating[Any]]
Share = NDArray[np.int64]
"""width × out_dim × digits: one party's share of the weights."""

_MAX_EXPONENT = 200
_THREADED_BYTES = 32 << 20  # Two products of a larger step at once would take over 100 MB more.
_SLOW_DOWN = "Scale the columns and the label, or lower the learning rates."


def new_share(settings: LayerSettings, weights: Floats) -> Share:
    """Encode one party's private starting weights. The layer starts from the sum of both parties'."""
    _expect_shape(weights, settings.width, settings.out_dim)
    bounded = _bounded(weights, "A starting weight of the interactive layer", "Use a smaller initializer.")
    return settings.ring.to_limbs(settings.ring.encode(bounded, settings.weight_bits))


def open_shares(settings: LayerSettings, guest_share: Share, host_share: Share) -> NDArray[np.float64]:
    """The weights. No party of a job can compute this."""
    ring = settings.ring
    return ring.decode(ring.from_limbs(guest_share) + ring.from_limbs(host_share), settings.weight_bits)


def cipher_of(settings: LayerSettings, at_guest: bool) -> Cipher:
    guests, hosts = settings.lattice_plans if settings.method == "lattice" else (None, None)
    if guests:
        return LatticeCipher(guests, hosts) if at_guest else LatticeCipher(hosts, guests)
    host_key = bool(settings.host_products)
    return PaillierCipher(
        settings.paillier_plan, own_key=at_guest or host_key, peer_key=not at_guest or host_key
    )


class _Side:
    def __init__(self, settings: LayerSettings, share: Share) -> None:
        check_settings(settings)
        if share.dtype != np.int64 or share.shape != (settings.width, settings.out_dim, settings.ring.limbs):
            raise InputError(
                "bad_share",
                "The stored share of the interactive layer does not fit this layer. Use the widths, cipher "
                "and floating_point_precision that it was trained with.",
            )
        self._settings = settings
        self._ring = settings.ring
        self._weights = self._ring.from_limbs(share)
        self._cipher = cipher_of(settings, at_guest=isinstance(self, GuestLayer))
        self._leaked = 0.0

    @property
    def share(self) -> Share:
        return self._ring.to_limbs(self._weights)

    def _product(
        self, clear: Integers, encrypted: object, addend: Integers, product: Product
    ) -> Callable[[], list[bytes]]:
        """The work of one product, once its leak is counted. Each side counts for itself."""
        self._leaked += self._settings.leak(product, len(clear))
        if self._leaked > self._settings.allowance:
            raise ProtocolError(
                "past_leak_bound",
                "The encrypted layer has been asked for more rows than its bound on leaks allows under one "
                "set of keys. Start a new job or session.",
            )
        return partial(self._cipher.multiply, clear, encrypted, addend, product)

    def _noise(self, operand: Integers, columns: int, rng: np.random.Generator) -> Integers:
        """Half a unit of the operand's last place, without which an exact product could be factored.

        A caller's generator repeats from job to job. A row's noise depends on that row too, or a peer could
        read it off a product with zeros, or cancel it between two products. It depends on no other row, or
        asking for one row in changing company would average it out.
        """
        key = rng.bytes(32)
        streams = (hashlib.shake_256(key + row.tobytes()) for row in operand.astype("<f8"))
        words = np.frombuffer(b"".join(each.digest(8 * columns) for each in streams), "<i8").reshape(
            -1, columns
        )
        return self._ring.encode(words * 2.0**-64, self._settings.weight_bits)

    def _read(self, residues: Integers, what: str) -> NDArray[np.float64]:
        return _bounded(self._ring.decode(residues, self._settings.result_bits), what, _SLOW_DOWN)


class GuestLayer(_Side):
    """The party that learns `z`, and supplies the gradient."""

    _next: Integers | None = None
    _inputs: object = None
    _host_share: object = None

    def __init__(self, settings: LayerSettings, share: Share) -> None:
        super().__init__(settings, share)
        # Paillier spreads each product over the cores itself.
        fits = settings.method == "lattice" and step_bytes(settings) <= _THREADED_BYTES
        self._threaded = fits and joblib.effective_n_jobs(None) > 1

    def opening(self) -> Payload:
        share = self._cipher.encrypt(self._weights, self._settings.output)
        return {"key": self._cipher.public_key(), "share": share}

    def open(self, payload: Payload) -> None:
        (key,) = fields(payload, "key")
        self._cipher.meet(key)

    def forward(self, payload: Payload, rows: int, strict: bool = True) -> NDArray[np.float64]:
        """A row that has passed the limit is an error if `strict`, and otherwise NaN."""
        (output,) = fields(payload, "output")
        residues = self._cipher.decrypt(output, rows, self._settings.output)
        if strict:
            return self._read(residues, "The interactive layer's output")
        z = self._ring.decode(residues, self._settings.result_bits)
        return np.where((np.abs(z) < MAGNITUDE).all(axis=1, keepdims=True), z, np.nan)

    def next_share(self) -> Payload:
        """The share that the next `backward` leaves us with. It is uniform, and so is its difference R."""
        self._next = self._ring.uniform((self._settings.width, self._settings.out_dim))
        return {"share": self._cipher.encrypt(self._next, self._settings.output)}

    def take_operands(self, payload: Payload, rows: int) -> None:
        """What the host's `operands` gave for the next `backward`."""
        inputs, share = fields(payload, "inputs", "share")
        inputs = self._cipher.check(inputs, self._settings.update(rows))
        self.take_share(share)
        self._inputs = inputs

    def take_share(self, encrypted_share: object) -> None:
        """What the host's `encrypted_share` gave, for any number of `gradient`s."""
        self._host_share = self._cipher.check(encrypted_share, self._settings.slopes)

    def backward(self, d: Floats, lr: float, rng: np.random.Generator) -> Payload:
        """Each call needs a `next_share` and a `take_operands` of its own."""
        assert self._next is not None and self._inputs is not None
        step, d, product = self._step(d, lr, rng), np.asarray(d, np.float64), self._settings.update(len(d))
        update = self._product(-step.T, self._inputs, (self._weights - self._next).T, product)
        if self._threaded:
            with ThreadPoolExecutor(1) as pool:
                updating = pool.submit(update)
                payload = self.gradient(d, rng) | {"update": updating.result()}
        else:
            payload = self.gradient(d, rng) | {"update": update()}
        self._weights, self._next, self._inputs, self._host_share = self._next, None, None, None
        return payload

    def _step(self, d: Floats, lr: float, rng: np.random.Generator) -> Integers:
        """`lr·d` in fixed point."""
        _expect_shape(d, len(d), self._settings.out_dim)
        what = "The gradient at the interactive layer, times interactive_layer_lr,"
        with np.errstate(invalid="ignore", over="ignore"):
            step = _bounded(lr * np.asarray(d, np.float64), what, _SLOW_DOWN)
        step = np.ldexp(step, self._settings.update_bits)
        # Plain rounding would turn most of a large batch's small entries to zero.
        return self._ring.encode(np.floor(step) + (rng.random(d.shape) < step - np.floor(step)), 0)

    def gradient(self, d: NDArray[np.float64], rng: np.random.Generator) -> Payload:
        """`d·Wᵀ` for the host. It changes no weight."""
        assert self._host_share is not None
        settings = self._settings
        _, exponent = math.frexp(max(np.abs(d).max(), 2.0**-_MAX_EXPONENT))
        if exponent > _MAX_EXPONENT:
            raise _overflow("The gradient at the interactive layer", _SLOW_DOWN)
        scaled = self._ring.encode(d, settings.operand_bits - exponent)
        own_part = scaled @ self._weights.T + self._noise(scaled, settings.width, rng)
        product = self._product(scaled, self._host_share, own_part, settings.slopes)
        return {"gradient": product(), "exponent": exponent}

    def prepare(self) -> None:
        """Do the part of the next `backward` that needs no operand. Call it while the host computes."""
        self._cipher.prepare([], self._settings.host_products)


class HostLayer(_Side):
    """The party that supplies `a`, and learns its gradient."""

    _rows: int | None = None
    """Those of the batch that waits for its backward pass."""
    _next_share: object = None

    def opening(self) -> Payload:
        return {"key": self._cipher.public_key()}

    def open(self, payload: Payload) -> None:
        key, share = fields(payload, "key", "share")
        self._cipher.meet(key)
        self._guest_share = self._cipher.check(share, self._settings.output)

    def operands(self, a: Floats) -> Payload:
        """What the guest needs for the backward pass of a batch."""
        inputs = self._cipher.encrypt(self._scaled(a), self._settings.update(len(a)))
        return {"inputs": inputs, "share": self.encrypted_share()}

    def forward(self, a: Floats, rng: np.random.Generator, train: bool) -> Payload:
        settings, scaled = self._settings, self._scaled(a)
        own_part = scaled @ self._weights + self._noise(scaled, settings.out_dim, rng)
        self._rows = len(a) if train else None
        return {"output": self._product(scaled, self._guest_share, own_part, settings.output)()}

    def _scaled(self, a: Floats) -> Integers:
        _expect_shape(a, len(a), self._settings.width)
        remedy = (
            "Scale the host's columns, end its bottom in Tanh or a normalisation, or lower the learning rate."
        )
        return self._ring.encode(_bounded(a, "The host's bottom output", remedy), self._settings.operand_bits)

    def encrypted_share(self) -> list[bytes]:
        assert self._settings.gradient
        return self._cipher.encrypt(self._weights.T, self._settings.slopes)

    def take_next_share(self, payload: Payload) -> None:
        """What the guest's `next_share` gave. It counts from the next `backward` on."""
        (share,) = fields(payload, "share")
        self._next_share = self._cipher.check(share, self._settings.output)

    def gradient(self, payload: Payload, rows: int) -> NDArray[np.float64]:
        """Read what the guest's method of this name gave."""
        gradient, exponent = fields(payload, "gradient", "exponent")
        if type(exponent) is not int or abs(exponent) > _MAX_EXPONENT:
            raise malformed("a gradient with an impossible scale")
        residues = self._cipher.decrypt(gradient, rows, self._settings.slopes)
        return np.ldexp(self._read(residues, "The host's scaled gradient"), exponent)

    def backward(self, payload: Payload) -> NDArray[np.float64]:
        """Take the step. Returns the gradient."""
        if self._rows is None or self._next_share is None:
            raise malformed("a gradient for no training batch")
        settings, rows = self._settings, self._rows
        update, gradient, exponent = fields(payload, "update", "gradient", "exponent")
        change = self._cipher.decrypt(update, settings.out_dim, settings.update(rows))
        found = self.gradient({"gradient": gradient, "exponent": exponent}, rows)
        self._weights = self._ring.centre(self._weights + change.T)
        self._guest_share, self._next_share, self._rows = self._next_share, None, None
        return found

    def prepare(self) -> None:
        """Do the part of the next step that needs no operand. Call it while the guest computes."""
        self._cipher.prepare(self._settings.host_products, [self._settings.output])


def fields(payload: object, *names: str) -> list[Any]:
    if not isinstance(payload, dict) or payload.keys() != set(names):
        raise malformed("a message of the interactive layer with the wrong fields")
    return [payload[name] for name in names]


def _expect_shape(matrix: Floats, rows: int, columns: int) -> None:
    if matrix.shape != (rows, columns) or rows < 1:
        raise InputError(
            "bad_layer",
            f"The interactive layer needs {max(rows, 1)} by {columns} values, but got the shape "
            f"{matrix.shape}. Make the networks' widths fit it.",
        )


def _bounded(values: Floats, what: str, remedy: str) -> NDArray[np.float64]:
    if not -MAGNITUDE < values.min() <= values.max() < MAGNITUDE:
        raise _overflow(what, remedy)
    return np.asarray(values, np.float64)


def _overflow(what: str, remedy: str) -> LeveretError:
    return LeveretError(
        "overflow",
        f"{what} reached {MAGNITUDE} or is not a number, which the encrypted layer cannot hold. {remedy}",
    )
