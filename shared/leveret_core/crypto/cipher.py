"""The one operation that the shared layer needs from a cipher.

A party encrypts a matrix under its own key. Its peer computes `clear @ encrypted + addend` modulo a power
of two, and returns a ciphertext that tells the key's owner that result and nothing else.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from numpy.typing import NDArray

from leveret_core.errors import LeveretError, ProtocolError

Payload = dict[str, Any]
Integers = NDArray[Any]
"""Whole numbers: int64 where the ring has at most 63 bits, and Python integers where it has more."""


@dataclass(frozen=True)
class Product:
    """The public shape of `clear (rows × inner) @ encrypted (inner × columns)`, which fixes its packing.

    `rows` is what the packing is tuned for; a clear matrix may have any number. A clear entry is at most
    2**clear_bits in magnitude, and an encrypted one at most 2**secret_bits.
    """

    rows: int
    inner: int
    columns: int
    clear_bits: int
    secret_bits: int


class Cipher(Protocol):
    """One party's keys, and the public key of its peer."""

    def public_key(self) -> list[bytes]: ...

    def meet(self, public_key: object) -> None:
        """Check and keep the peer's public key."""

    def encrypt(self, matrix: Integers, product: Product) -> list[bytes]:
        """Encrypt signed integers under our own key."""

    def check(self, encrypted: object, product: Product) -> Any:
        """What the peer's `encrypt` gave, if it is well formed, made ready for `multiply`."""

    def multiply(self, clear: Integers, encrypted: Any, addend: Integers, product: Product) -> list[bytes]:
        """`clear @ encrypted + addend` under the peer's key, re-randomised."""

    def decrypt(self, result: object, rows: int, product: Product) -> Integers:
        """The residues that the peer's `multiply` hid."""

    def prepare(self, to_encrypt: Sequence[Product], to_multiply: Sequence[Product]) -> None:
        """Do now the part of these operations that needs no operand."""


def require_bounded(clear: Integers, product: Product) -> None:
    """A larger entry, such as a negative one's residue, would give the right result and show in it."""
    if not -(1 << product.clear_bits) <= clear.min() <= clear.max() <= 1 << product.clear_bits:
        raise LeveretError(
            "overflow", "A factor of an encrypted product is too large to stay hidden, so nothing was sent."
        )


def malformed(what: str) -> ProtocolError:
    return ProtocolError(
        "bad_ciphertext",
        f"The peer sent {what}. Check that both parties run the same version of Leveret.",
    )


def blobs(value: object, sizes: Sequence[int]) -> list[bytes]:
    """`value`, if it is a list of byte strings of exactly these sizes."""
    if not isinstance(value, list | tuple) or len(value) != len(sizes):
        raise malformed("the wrong number of ciphertexts for this layer and batch")
    if any(not isinstance(blob, bytes) or len(blob) != size for blob, size in zip(value, sizes, strict=True)):
        raise malformed("a ciphertext of the wrong size")
    return list(value)
