"""The lattice cipher's arithmetic at its limits, its planner, and SEAL as an oracle."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from leveret_core.crypto import lattice_plan, lattice_product, polynomials
from leveret_core.crypto.cipher import Product
from leveret_core.crypto.lattice_cut import Mask
from leveret_core.crypto.lattice_plan import MODULUS_BITS, SWITCHING, Plan, Tiles, choose_plan
from leveret_core.crypto.layer_settings import LayerSettings, step_bytes
from leveret_core.crypto.polynomials import DEGREE, Modulus
from leveret_core.errors import LeveretError
from tests.support.lattice import lattice_pair

CREDIT = LayerSettings("lattice", 32, 32, 256)


def multiplied(pair, product, clear):
    """The cipher's result, and that of int64 arithmetic, which is exact modulo 2**64."""
    (owner, peer), rng = pair, np.random.default_rng(0)
    secret = rng.integers(-(2**58), 2**58, (product.inner, product.columns))
    addend = rng.integers(-(2**58), 2**58, (len(clear), product.columns))
    result = peer.multiply(clear, peer.check(owner.encrypt(secret, product), product), addend, product)
    return owner.decrypt(result, len(clear), product), (clear @ secret + addend) % 2**59


@pytest.mark.parametrize(
    ("tiles", "shape", "bits"),
    [
        (Tiles(4, 100, 4), (170, 6, 101), 176),  # Packs that span columns of tiles, and the last of one band.
        (Tiles(64, 50, 2), (37, 3, 50), 184),  # More bands than are summed at once.
        (Tiles(1, 3, 1), (5, 35, 2), 192),  # More operands than are held.
        (Tiles(4096, 1, 2), (3, 5000, 1), 200),
        (Tiles(32, 256, 32), (33, 32, 256), 208),
    ],
)
def test_any_tiles_are_exact_at_every_modulus(monkeypatch, tiles, shape, bits):
    monkeypatch.setattr(Plan, "tiles", lambda *_: tiles)
    clear = np.random.default_rng(1).integers(-(2**30), 2**30, shape[:2])
    np.testing.assert_array_equal(*multiplied(lattice_pair(tiles.pack, bits), Product(*shape, 30, 58), clear))


@pytest.fixture
def half_the_residue(monkeypatch):
    """Each inverse FFT must also pass when it is doubled, which doubles its residues exactly."""
    halves = polynomials.halves

    def strict(products):
        found = halves(products)
        assert (halves(2 * products) == 2 * found).all()
        return found

    for module in (polynomials, lattice_product):
        monkeypatch.setattr(module, "halves", strict)


@pytest.mark.parametrize("clear_bits", [13, 19, 30])
def test_clear_entries_at_their_bound_leave_half_of_the_residue_that_is_allowed(half_the_residue, clear_bits):
    product, rng = Product(32, 32, 32, clear_bits, 58), np.random.default_rng(1)
    pair = lattice_pair(2)
    width = lattice_product.limb_bits(176, clear_bits, pair[0]._own.tiles(product).rows * 32)
    worst = 2**clear_bits - (clear_bits >= width) * 2 ** (width - 1)  # Its lowest digit is at its bound too.
    np.testing.assert_array_equal(*multiplied(pair, product, rng.choice([-worst, worst], (32, 32))))


@pytest.mark.parametrize("shape", [(2, 12_000, 1), (1, 24_000, 2), (1, 24_000, 8)])
def test_a_long_inner_dimension_at_its_bound_leaves_no_larger_residue(half_the_residue, shape):
    """A body's coefficient then sums thousands of frequencies, and few coefficients are there to check."""
    pair, product, rng = lattice_pair(mbps=100.0), Product(*shape, 19, 58), np.random.default_rng(1)
    assert pair[0]._own.tiles(product).inner >= 1024
    for _ in range(4):
        np.testing.assert_array_equal(*multiplied(pair, product, rng.choice([-1, 1], shape[:2]) << 19))


@pytest.mark.parametrize("width", [19, 36])
def test_a_masks_centred_limbs_are_small_and_add_up_to_it(width):
    edges = [sign * (1 << bit) + step for bit in range(72) for sign in (1, -1) for step in (-1, 0, 1)]
    words = np.array(edges, object) % 2**72
    limbs = Mask((words >> 8).astype(np.uint64).view(np.int64), (words & 255).astype(np.uint8)).centred(width)
    assert np.abs(limbs).max() <= 2 ** (width - 1)
    assert (sum(limb.astype(object) << width * at for at, limb in enumerate(limbs)) % 2**72 == words).all()


@pytest.mark.parametrize("width", [28, 36])
def test_limbs_that_are_too_wide_stop_the_product(monkeypatch, width):
    monkeypatch.setattr(lattice_product, "limb_bits", lambda *_: width)
    clear = np.random.default_rng(1).choice([-(2**19), 2**19], (32, 32))
    with pytest.raises(LeveretError, match="lost precision"):
        multiplied(lattice_pair(), Product(32, 32, 32, 19, 58), clear)


def test_seal_gives_the_same_bits_and_allows_these_moduli_at_128_bits():
    seal = pytest.importorskip("seal")
    from tests.support.seal_cipher.cipher import SealCipher

    assert max(*MODULUS_BITS, SWITCHING.bits) <= seal.CoeffModulus.MaxBitCount(
        DEGREE, seal.sec_level_type.tc128
    )
    owner, peer = SealCipher(None), SealCipher(None)
    peer.meet(owner.public_key())
    product, clear = Product(70, 9, 61, 19, 58), np.random.default_rng(1).integers(-(2**19), 2**19, (70, 9))
    ours, theirs = (multiplied(pair, product, clear)[0] for pair in (lattice_pair(4), (owner, peer)))
    np.testing.assert_array_equal(ours, theirs)


@given(st.integers(1, 10**5), st.integers(1, 10**4), st.integers(1, 10**4), st.sampled_from([1, 2, 32]))
def test_tiles_fit_a_polynomial_and_their_pack(rows, inner, columns, pack):
    tiles = Plan(Modulus(176), 100.0, True, pack).tiles(Product(rows, inner, columns, 19, 58))
    assert tiles.rows >= 1 and (DEGREE // 2) % tiles.inner == tiles.inner % tiles.pack == 0
    assert tiles.pack in (1, pack)


def test_a_slower_link_gets_more_packing_and_no_link_that_of_100_mbps():
    sizes = [step_bytes(replace(CREDIT, link_mbps=mbps)) for mbps in (10, 100, None, 1000, 10**5)]
    assert sizes[0] < sizes[1] == sizes[2] < 1.5e6 < sizes[3] <= sizes[4]


def test_a_small_layer_has_no_switching_keys():
    assert [plan.switching_keys for plan in LayerSettings("lattice", 8, 8, 64).lattice_plans] == [0, 0]


def test_no_link_is_so_fast_that_a_large_step_outgrows_its_limit():
    product = Product(30_000, 300, 300, 19, 58)
    assert choose_plan((product,), 176, 10**6, True).traffic(product) <= lattice_plan._LARGE_BYTES
