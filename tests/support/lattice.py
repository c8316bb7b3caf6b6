"""Pairs of lattice ciphers, and their polynomials as Python's integers."""

import gmpy2
import numpy as np

from leveret_core.crypto.lattice import LatticeCipher
from leveret_core.crypto.lattice_plan import SEED_BYTES, Plan
from leveret_core.crypto.polynomials import DEGREE, Modulus

_SLOT_BITS = 272


def lattice_pair(pack=1, bits=176, mbps=10.0):
    """A key's owner, and the peer that multiplies under it."""
    plan = Plan(Modulus(bits), mbps, True, pack)
    owner, peer = LatticeCipher(plan, None), LatticeCipher(None, plan)
    owner.meet(peer.public_key())
    peer.meet(owner.public_key())
    return owner, peer


def numbers(data, size):
    data = bytes(data)
    return np.array(
        [int.from_bytes(data[at : at + size], "little") for at in range(0, len(data), size)], object
    )


def mask_and_body(sample, modulus):
    mask, body = modulus.expand(sample[:SEED_BYTES]).tobytes(), sample[SEED_BYTES:]
    return numbers(mask, modulus.word_bytes), numbers(body, modulus.word_bytes)


def times(words, small):
    """The negacyclic product of numbers from 0 up and signed ones of 32 bits, by one long multiplication."""
    plus, minus = (
        gmpy2.pack(np.maximum(sign * small.astype(np.int64), 0).tolist(), _SLOT_BITS) for sign in (1, -1)
    )
    bias = gmpy2.pack([1 << _SLOT_BITS - 1] * 2 * DEGREE, _SLOT_BITS)
    product = gmpy2.pack(words.tolist(), _SLOT_BITS) * (plus - minus) + bias
    slots = np.array([int(slot) for slot in gmpy2.unpack(product, _SLOT_BITS)], object)
    return slots[:DEGREE] - slots[DEGREE:]


def nearest(values, bits):
    return (values + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)
