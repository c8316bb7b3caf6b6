"""The lattice cipher: BFV's linear part on our own ring, with matrices packed into coefficients.

An operand is a fresh sample plus the scaled message. The key's owner could read the clear matrix from a
product's noise, from its mask, and from the body's coefficients that hold no result. So each band gets a
fresh encryption of zero and is then cut far above its noise, and of its body only the results are sent.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from leveret_core.crypto.cipher import Integers, Product, blobs, require_bounded
from leveret_core.crypto.lattice_cut import Mask, top_bits
from leveret_core.crypto.lattice_keys import Sample, Secret
from leveret_core.crypto.lattice_packing import Packer, switching_keys
from leveret_core.crypto.lattice_plan import (
    BODY_BITS,
    MASK_BYTES,
    PLAIN_BITS,
    SWITCHING,
    Plan,
    Tiles,
    sample_bytes,
)
from leveret_core.crypto.lattice_product import Encrypted, PublicKey, Zero, fresh_zeros
from leveret_core.crypto.polynomials import DEGREE, Limbs
from leveret_core.crypto.randomness import Unstorable

_SPARE_BITS = BODY_BITS - PLAIN_BITS
_STOCK = 64


class LatticeCipher(Unstorable):
    """The plans are those of the products under our key and under the peer's. Without any there is no key."""

    def __init__(self, own: Plan | None, peer: Plan | None) -> None:
        self._samples: list[Sample] = []
        self._zeros: list[Zero] = []
        self._lock = threading.Lock()
        self._keys: list[bytes] = []
        self._key_sizes: list[int] = []
        if own:
            self._own, self._secret = own, Secret(own.modulus)
            self._keys.append(self._secret.sample().written())
        if own and own.switching_keys:
            self._second = Secret(SWITCHING)
            self._keys += switching_keys(self._secret, self._second, own.pack)
        if peer:
            self._peer = peer
            self._key_sizes = [sample_bytes(peer.modulus)] + [sample_bytes(SWITCHING)] * peer.switching_keys

    def public_key(self) -> list[bytes]:
        return self._keys

    def meet(self, public_key: object) -> None:
        if keys := blobs(public_key, self._key_sizes):
            self._key, self._packer = PublicKey(keys[0], self._peer.modulus), Packer(keys[1:])

    def prepare(self, to_encrypt: Sequence[Product], to_multiply: Sequence[Product]) -> None:
        operands = sum(self._own.tiles(product).operands(product) for product in to_encrypt)
        bands = sum(self._peer.tiles(product).bands(product) for product in to_multiply)
        self._samples += [self._secret.sample() for _ in range(len(self._samples), min(operands, _STOCK))]
        self._zeros += fresh_zeros(min(bands, _STOCK) - len(self._zeros))

    def encrypt(self, matrix: Integers, product: Product) -> list[bytes]:
        tiles, operands = self._own.tiles(product), []
        for columns in _cut(product.columns, tiles.columns):
            for inner in _cut(product.inner, tiles.inner):
                sample = self._samples.pop() if self._samples else self._secret.sample()
                top = self._own.modulus.top(sample.body)
                top += (_message(matrix[inner, columns], tiles) << _SPARE_BITS).view(np.uint64)
                operands.append(sample.written())
        return operands

    def check(self, encrypted: object, product: Product) -> Encrypted:
        tiles = self._peer.tiles(product)
        operands = blobs(encrypted, [sample_bytes(self._peer.modulus)] * tiles.operands(product))
        return Encrypted(operands, product, tiles, self._key)

    def multiply(
        self, clear: Integers, encrypted: Encrypted, addend: Integers, product: Product
    ) -> list[bytes]:
        """The results' bodies as one matrix, and then a mask for each pack."""
        require_bounded(clear, product)
        tiles, bodies, masks = self._peer.tiles(product), addend << _SPARE_BITS, []
        bands = self._cut_bands(clear, encrypted, tiles.across(product))
        for parts in _packs(bodies, tiles):
            pack = list(islice(bands, len(parts)))
            mask = pack[0][0]
            for part, (_, body) in zip(parts, pack, strict=True):
                part += _results(body, tiles, part)
            if len(pack) > 1:
                mask, switched = self._packer.pack([each for each, _ in pack])
                for band, part in enumerate(parts):
                    part += _results(switched[band :: tiles.inner], tiles, part)
            masks.append(mask.written())
        return [bodies.astype("<i8", copy=False).tobytes(), *masks]

    def decrypt(self, result: object, rows: int, product: Product) -> Integers:
        tiles, values = self._own.tiles(product), np.empty((rows, product.columns), np.int64)
        packs = _packs(values, tiles)
        bodies, *masks = blobs(result, [values.nbytes] + [MASK_BYTES] * len(packs))
        values[...] = np.frombuffer(bodies, "<i8").reshape(values.shape)
        for parts, mask in zip(packs, masks, strict=True):
            pad = (self._second if len(parts) > 1 else self._secret).pad(Mask.read(mask))
            for band, part in enumerate(parts):
                part -= _results(pad[band :: tiles.inner], tiles, part)
        return values + (1 << _SPARE_BITS - 1) >> _SPARE_BITS & (1 << PLAIN_BITS) - 1

    def _cut_bands(self, clear: Integers, encrypted: Encrypted, across: int) -> Iterator[tuple[Mask, Limbs]]:
        width, bits = encrypted.width, self._peer.modulus.bits
        for column in range(across):
            for masks, bodies in encrypted.bands(clear, column, self._take_zeros):
                cut = map(Mask, *Mask.cut(masks, width, bits))
                yield from zip(cut, top_bits(bodies, width, bits), strict=True)

    def _take_zeros(self, count: int) -> list[Zero]:
        """Each is handed out once, also among threads."""
        with self._lock:
            taken = self._zeros[:count]
            del self._zeros[:count]  # In place, or a `prepare` that is under way would put them back.
        return taken + fresh_zeros(count - len(taken))


def _cut(length: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, length, step)]


def _message(tile: Integers, tiles: Tiles) -> Limbs:
    raised = np.zeros((DEGREE // tiles.inner, tiles.inner), np.int64)
    raised[: tile.shape[1], ::-1][:, : len(tile)] = tile.T
    below, rest = np.split(raised.ravel(), [tiles.inner - 1])
    return np.concatenate([rest, -below])


def _packs(matrix: Integers, tiles: Tiles) -> list[list[Integers]]:
    """Views of each band's results, by pack."""
    rows, columns = _cut(len(matrix), tiles.rows), _cut(matrix.shape[1], tiles.columns)
    parts = [matrix[band, column] for column in columns for band in rows]
    return [parts[pack] for pack in _cut(len(parts), tiles.pack)]


def _results(every_inner: Limbs, tiles: Tiles, part: Integers) -> Limbs:
    return every_inner[: len(part) * tiles.columns].reshape(len(part), -1)[:, : part.shape[1]]
