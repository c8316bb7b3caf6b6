"""The mistakes that leave a lattice product right and let its key's owner read more. Big integers judge."""

import copy
import math
import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from leveret_core.crypto import lattice, lattice_plan, randomness
from leveret_core.crypto.cipher import Product
from leveret_core.crypto.lattice_cut import Mask, top_bits
from leveret_core.crypto.lattice_plan import MASK_BYTES, SEED_BYTES, SWITCHING
from leveret_core.crypto.lattice_product import Encrypted, fresh_zeros
from leveret_core.crypto.polynomials import DEGREE, Modulus
from tests.support.lattice import lattice_pair, mask_and_body, nearest, numbers, times

DEVIATION = math.sqrt(10.5)
RAGGED = Product(70, 27, 61, 30, 58)


def assert_errors(errors):
    errors = errors.astype(np.int64)
    assert np.abs(errors).max() <= 21
    assert errors.std() == pytest.approx(DEVIATION, rel=0.06)


def assert_ternary(secret):
    assert np.bincount(secret + 1) / DEGREE == pytest.approx([1 / 3] * 3, abs=0.04)


def assert_unrelated(polynomials):
    correlations = np.corrcoef(np.array(polynomials, float))
    assert np.abs(correlations - np.eye(len(polynomials))).max() < 0.08


def recording(patch, name):
    """Every polynomial that `randomness` draws in this way from now on."""
    draw, drawn = getattr(randomness, name), []

    def recorded(*shape):
        drawn.extend((found := draw(*shape)).reshape(-1, DEGREE).copy())
        return found

    patch.setattr(randomness, name, recorded)
    return drawn


@pytest.fixture(scope="module", params=[176, pytest.param(208, marks=pytest.mark.long)])
def product(request):
    """An unpacked, ragged product, with each band as the cipher had it before the cut and as it should be.

    The first band's clear entries are at their bound, and the second's are zero. One zero is made ahead.
    """
    bits, rng = request.param, np.random.default_rng(0)
    (owner, peer), modulus = lattice_pair(bits=bits), Modulus(bits)
    tiles = owner._own.tiles(RAGGED)
    assert tiles.depth(RAGGED) > 1 and tiles.bands(RAGGED) > 2 and tiles.across(RAGGED) == 1
    assert RAGGED.rows % tiles.rows and RAGGED.inner % tiles.inner
    clear = rng.integers(-(2**30), 2**30, (RAGGED.rows, RAGGED.inner))
    clear[: tiles.rows], clear[tiles.rows : 2 * tiles.rows] = np.sign(clear[: tiles.rows]) << 30, 0
    secret = rng.integers(-(2**58), 2**58, (RAGGED.inner, RAGGED.columns))
    addend = rng.integers(-(2**58), 2**58, (RAGGED.rows, RAGGED.columns))
    operands, uncut, bands = owner.encrypt(secret, RAGGED), [], Encrypted.bands

    def watched(self, *arguments):
        for found in bands(self, *arguments):
            whole = [
                sum(
                    limb.reshape(len(limb), -1).astype(object) << self.width * at
                    for at, limb in enumerate(each)
                )
                for each in found
            ]
            uncut.extend(zip(*(each % 2**bits for each in whole), strict=True))
            yield found

    with pytest.MonkeyPatch.context() as patch:
        multipliers, errors = recording(patch, "ternary"), recording(patch, "errors")
        patch.setattr(Encrypted, "bands", watched)
        peer.prepare([], [Product(1, 1, 1, 30, 58)])
        sent = peer.multiply(clear, peer.check(operands, RAGGED), addend, RAGGED)

    samples = [mask_and_body(each, modulus) for each in (owner.public_key()[0], *operands)]
    found = []
    for band, (mask, body) in enumerate(uncut):
        rows = slice(band * tiles.rows, (band + 1) * tiles.rows)
        factors = np.zeros((len(operands), DEGREE), np.int64)
        for (row, inner), entry in np.ndenumerate(clear[rows]):
            factors[inner // tiles.inner, inner % tiles.inner + tiles.inner * tiles.columns * row] = entry
        terms = list(zip(samples, [multipliers[band], *factors], strict=True))
        exact = [
            (sum(times(sample[half], factor) for sample, factor in terms) + errors[2 * band + half]) % 2**bits
            for half in (0, 1)
        ]
        results = (clear[rows].astype(object) @ secret.astype(object)).ravel()
        pad = times(mask, owner._secret.polynomial)[:: tiles.inner][: len(results)]
        found.append(
            SimpleNamespace(
                mask=mask,
                body=body[: len(results)],
                exact_mask=exact[0],
                exact_body=exact[1][:: tiles.inner][: len(results)],
                noiseless_body=(pad + (results << bits - 59)) % 2**bits,
                addend=addend[rows].ravel().astype(object),
                sent_body=numbers(sent[0], 8).reshape(addend.shape)[rows].ravel(),
                sent_mask=numbers(sent[1 + band][: 8 * DEGREE], 8) << 8
                | numbers(sent[1 + band][8 * DEGREE :], 1),
            )
        )
    return SimpleNamespace(
        bits=bits, bands=found, multipliers=multipliers, errors=errors, terms=tiles.rows * RAGGED.inner
    )


def test_a_band_is_exact_to_its_lowest_bit_with_its_whole_encryption_of_zero(product):
    for band in product.bands:
        assert band.mask.tolist() == band.exact_mask.tolist()
        assert band.body.tolist() == band.exact_body.tolist()


def test_each_band_has_a_multiplier_and_errors_of_its_own_even_a_band_of_zeros(product):
    assert len(product.multipliers) == len(product.errors) / 2 == len(product.bands)
    for multiplier in product.multipliers:
        assert_ternary(multiplier)
    for errors in product.errors:
        assert_errors(errors)
    assert_unrelated([*product.multipliers, *product.errors, *(band.sent_mask for band in product.bands)])


def test_what_is_sent_is_the_top_of_the_whole_sum_and_would_be_the_same_without_noise(product):
    for band in product.bands:
        assert band.sent_mask.tolist() == (band.exact_mask >> product.bits - 72).tolist()
        for body in (band.exact_body, band.noiseless_body):
            assert (
                band.sent_body.tolist() == (((body >> product.bits - 64) + 32 * band.addend) % 2**64).tolist()
            )


def test_the_noise_before_the_cut_is_within_the_bound_and_does_depend_on_the_clear_matrix(product):
    at_bound, of_zeros = (
        np.abs(nearest(band.body - band.noiseless_body, product.bits)).mean() for band in product.bands[:2]
    )
    assert at_bound < lattice_plan.noise(RAGGED)
    assert at_bound == pytest.approx(0.8 * DEVIATION * 2**30 * math.sqrt(product.terms), rel=0.2)
    assert of_zeros == pytest.approx(0.8 * DEVIATION * math.sqrt(4 * DEGREE / 3), rel=0.2)


def test_the_bound_is_nearly_reached_by_a_band_of_all_rows_at_their_bound():
    shape, (owner, peer) = Product(DEGREE, 1, 1, 30, 58), lattice_pair()
    clear = np.random.default_rng(0).choice([-(2**30), 2**30], (DEGREE, 1))
    encrypted = peer.check(owner.encrypt(np.zeros((1, 1), np.int64), shape), shape)
    ((masks, bodies),) = encrypted.bands(clear, 0, fresh_zeros)
    mask, body = (
        sum(limb.ravel().astype(object) << encrypted.width * at for at, limb in enumerate(each)) % 2**176
        for each in (masks, bodies)
    )
    noise = np.abs(nearest(body - times(mask, owner._secret.polynomial), 176)).mean()
    assert 0.7 < noise / lattice_plan.noise(shape) < 0.9
    assert lattice_plan.leak(shape, 176) == lattice_plan.noise(shape) / 2**112


@pytest.mark.parametrize("bits", lattice_plan.MODULUS_BITS)
@pytest.mark.parametrize("width", [11, 19, 22, 26, 36])
def test_a_cut_rounds_down_on_either_side_of_every_tie(bits, width):
    edges = [
        (odd << bits - cut - 1) + step for cut in (64, 72) for odd in range(-4, 5) for step in (-1, 0, 1)
    ]
    words = np.array(edges, object) % 2**bits
    places = range(-(-bits // width))
    limbs = np.array([words >> width * place & 2**width - 1 for place in places], np.int64)
    borrowed = np.random.default_rng(0).integers(-(2**12), 2**12, limbs[1:].shape)
    limbs[1:] -= borrowed
    limbs[:-1] += borrowed << width
    mask = Mask.cut(limbs, width, bits)
    assert (mask.high.view(np.uint64).astype(object) << 8 | mask.low).tolist() == (
        words >> bits - 72
    ).tolist()
    assert top_bits(limbs, width, bits).view(np.uint64).tolist() == (words >> bits - 64).tolist()


@pytest.mark.parametrize("pack", [1, 4])
@pytest.mark.parametrize("rows", [1, 70])
def test_of_a_body_only_the_results_are_sent(pack, rows):
    (owner, peer), ones = lattice_pair(pack), np.ones((70, 61), np.int64)
    assert owner._own.tiles(RAGGED).pack == pack
    encrypted = peer.check(owner.encrypt(ones[:27], RAGGED), RAGGED)
    bodies, *masks = sent = peer.multiply(ones[:rows, :27], encrypted, ones[:rows], RAGGED)
    assert len(bodies) == 8 * rows * 61
    assert {len(mask) for mask in masks} == {MASK_BYTES} == {9 * DEGREE}
    assert (owner.decrypt(sent, rows, RAGGED) == 28).all()


def test_every_key_and_operand_has_a_seed_and_an_error_of_its_own():
    (owner, _), shape, zero = lattice_pair(2), Product(1, 1, 1, 19, 58), np.zeros((1, 1), np.int64)
    first, second, (key, *switching) = owner._secret.polynomial, owner._second.polynomial, owner.public_key()
    owner.prepare([shape, shape], [])
    operands = [owner.encrypt(zero, shape)[0] for _ in range(4)]
    assert len({sample[:SEED_BYTES] for sample in (key, *switching, *operands)}) == 7

    def phase(sample, modulus, secret):
        mask, body = mask_and_body(sample, modulus)
        return nearest(body - times(mask, secret), modulus.bits)

    errors = [phase(sample, Modulus(176), first) for sample in (key, *operands)]
    for power, sample in enumerate(switching):
        raised = times(np.eye(1, DEGREE, power, np.int64)[0], first) * (np.arange(DEGREE) % 2 == 0)
        errors.append(phase(sample, SWITCHING, second) + (raised << 80))
    for each in errors:
        assert_errors(each)
    assert_ternary(first)
    assert_ternary(second)
    assert_unrelated([first, second, *errors])


def test_all_secrets_come_from_the_operating_system(monkeypatch):
    def secrets():
        np.random.seed(0)
        (owner, _), (zero,) = lattice_pair(2), fresh_zeros(1)
        drawn = owner._secret.polynomial, owner._second.polynomial, *vars(zero).values()
        return [each.tobytes() for each in drawn] + [key[:SEED_BYTES] for key in owner.public_key()]

    assert not set(secrets()) & set(secrets())
    repeats = []
    for _ in range(2):
        monkeypatch.setattr(os, "urandom", np.random.default_rng(0).bytes)
        repeats.append(secrets())
    assert repeats[0] == repeats[1]


def test_threads_never_share_a_prepared_zero():
    (owner, peer), shape, zero = lattice_pair(), Product(1, 1, 1, 19, 58), np.zeros((1, 1), np.int64)
    encrypted = peer.check(owner.encrypt(zero, shape), shape)
    peer.prepare([], [shape] * 8)
    with ThreadPoolExecutor(4) as pool:
        masks = list(pool.map(lambda _: peer.multiply(zero, encrypted, zero, shape)[1], range(12)))
    assert_unrelated([Mask.read(mask).high for mask in masks])


def test_a_zero_that_is_used_while_more_are_prepared_does_not_return_to_the_stock(monkeypatch):
    (owner, peer), shape, zero = lattice_pair(), Product(1, 1, 1, 19, 58), np.zeros((1, 1), np.int64)
    encrypted, masks = peer.check(owner.encrypt(zero, shape), shape), []
    peer.prepare([], [shape])

    def interrupted(count):
        if count:
            masks.append(peer.multiply(zero, encrypted, zero, shape)[1])
        return fresh_zeros(count)

    with monkeypatch.context() as patch:
        patch.setattr(lattice, "fresh_zeros", interrupted)
        peer.prepare([], [shape] * 2)
    masks += [peer.multiply(zero, encrypted, zero, shape)[1] for _ in range(2)]
    assert len(set(masks)) == 3


def test_the_cuts_and_the_widest_packing_leave_most_of_the_room_for_rounding(monkeypatch):
    """A result is right while its 64 bits are off by less than 16."""
    monkeypatch.setattr(lattice_plan.Plan, "tiles", lambda *_: lattice_plan.Tiles(32, 256, 32))
    (owner, peer), shape = lattice_pair(32), Product(32, 1, 256, 30, 58)
    zeros = np.zeros((32, 256), np.int64)
    encrypted = peer.check(owner.encrypt(zeros[:1], shape), shape)
    bodies, mask = peer.multiply(zeros[:, :1] + 2**30, encrypted, zeros, shape)
    whole = numbers(mask[: 8 * DEGREE], 8) << 8 | numbers(mask[8 * DEGREE :], 1)
    pad = (times(whole, owner._second.polynomial) >> 8).reshape(256, 32).T.ravel()
    assert np.abs(nearest(numbers(bodies, 8) - pad, 64)).max() <= 4


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, pickle.dumps])
def test_secrets_and_prepared_zeros_can_be_neither_copied_nor_stored(duplicate):
    owner, _ = lattice_pair()
    for holder in (owner, owner._secret, *fresh_zeros(1)):
        with pytest.raises(TypeError, match="cannot be copied or stored"):
            duplicate(holder)
