"""Both ciphers against whole-number arithmetic, and what their results show to the key's owner."""

import math

import gmpy2
import joblib
import numpy as np
import phe
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from leveret_core.crypto.lattice_wire import expand, unpack
from leveret_core.crypto.seal_arrays import cipher_words, context, plain_words, primes

from leveret_core.crypto import lattice_plan, paillier_keys, paillier_plan
from leveret_core.crypto.cipher import Product
from leveret_core.crypto.lattice import LatticeCipher
from leveret_core.crypto.lattice_plan import DEGREE, SEED_BYTES, choose_tiles
from leveret_core.crypto.paillier import PaillierCipher
from leveret_core.crypto.ring import Ring

RING = Ring(59)
MODULUS = 1 << 59


def pair_of(make):
    owner, peer = make(), make()
    owner.meet(peer.public_key())
    peer.meet(owner.public_key())
    return owner, peer


@pytest.fixture(scope="module")
def lattice():
    return pair_of(lambda: LatticeCipher(None))


@pytest.fixture(scope="module")
def paillier():
    return pair_of(lambda: PaillierCipher(RING, 512))


@pytest.fixture(params=["lattice", "paillier"])
def either(request):
    return request.getfixturevalue(request.param)


def assert_exact(pair, product, clear, secret, addend):
    owner, peer = pair
    encrypted = peer.check(owner.encrypt(secret, product), product)
    result = owner.decrypt(peer.multiply(clear, encrypted, addend, product), len(clear), product)
    expected = (clear.astype(object) @ secret.astype(object) + addend.astype(object)) % MODULUS
    assert result.tolist() == expected.tolist()


def assert_exact_at_random(pair, planned, rows, inner, columns):
    rng = np.random.default_rng([rows, inner, columns])
    clear = rng.integers(-(2**30), 2**30, (rows, inner))
    secret, addend = (
        rng.integers(-(2**58), 2**58, (inner, columns)),
        rng.integers(-(2**62), 2**62, (rows, columns)),
    )
    assert_exact(pair, Product(planned, inner, columns, 30, 58), clear, secret, addend)


@settings(max_examples=40)
@given(st.integers(1, 600), st.integers(1, 300), st.integers(1, 70), st.integers(1, 70))
@example(256, 256, 32, 32)
@example(256, 1, 32, 32)
@example(1, 1, 1, 1)
@example(1, 1, 9000, 1)
@example(1, 1, 1, 9000)
@example(30_000, 30_000, 1, 1)
@example(1, 70, 128, 64)  # More running sums than are held at once.
def test_a_lattice_product_is_exact_for_any_shape(lattice, planned, rows, inner, columns):
    assert_exact_at_random(lattice, planned, rows, inner, columns)


@settings(max_examples=30)
@given(st.integers(1, 300), st.integers(1, 40), st.integers(1, 20), st.integers(1, 12))
@example(1, 1, 1, 1)
@example(256, 7, 2, 1)
@example(2, 2, 300, 4)  # More bases than are tabled at once.
def test_a_paillier_product_is_exact_for_any_shape(paillier, planned, rows, inner, columns):
    assert_exact_at_random(paillier, planned, rows, inner, columns)


@pytest.mark.parametrize("clear", [0, 2**30, -(2**30)])
@pytest.mark.parametrize("secret", [0, 2**58 - 1, -(2**58)])
@pytest.mark.parametrize("addend", [0, -1])
def test_operands_of_zero_and_at_their_bounds_are_exact(either, clear, secret, addend):
    matrices = np.full((5, 16), clear), np.full((16, 3), secret), np.full((5, 3), addend)
    assert_exact(either, Product(5, 16, 3, 30, 58), *matrices)


def test_tiles_of_zeros_among_others_are_exact(lattice):
    product, rng = Product(256, 32, 32, 19, 58), np.random.default_rng(0)
    inner = choose_tiles(product, None).inner
    clear, secret = rng.integers(-99, 99, (256, 32)), rng.integers(-99, 99, (32, 32))
    secret[inner : 3 * inner] = clear[:100] = clear[:, :inner] = 0
    assert_exact(lattice, product, clear, secret, np.zeros((256, 32), np.int64))


def test_a_slow_link_gets_tiles_that_send_less():
    shapes = [Product(rows, 48, 24, 19, 58) for rows in range(50, 1000, 50)]
    assert (
        sum(choose_tiles(each, 1.0).traffic(each) - choose_tiles(each, None).traffic(each) for each in shapes)
        < 0
    )


def test_no_randomness_is_used_twice_even_when_it_is_made_ahead(either):
    owner, peer = either
    product, zeros = Product(1, 1, 1, 19, 58), np.zeros((1, 1), np.int64)
    operands, results = [], []
    for _ in range(2):
        owner.prepare([product, product], [])
        peer.prepare([], [product, product])
        for _ in range(3):
            operands += owner.encrypt(zeros, product)
            results += peer.multiply(zeros, operands[:1], zeros, product)
    assert len({blob[:32] for blob in operands}) == len({blob[:32] for blob in results}) == 6


def test_a_seeded_lattice_operand_keeps_the_error_that_the_margin_assumes(lattice):
    owner, _ = lattice
    (blob,) = owner.encrypt(np.zeros((1, 1), np.int64), Product(1, 1, 1, 19, 58))
    raw, mask = context(DEGREE, None), expand(blob[:SEED_BYTES])
    operand = raw.ciphertext(unpack(blob, 3, DEGREE, SEED_BYTES), mask, transformed=True)
    phase = plain_words(owner._raw_decryptor.decrypt(operand)).reshape(3, DEGREE)
    residues = cipher_words(raw.evaluator.transform_from_ntt(raw.ciphertext(phase, mask, transformed=True)))
    errors = [(row + 100) % prime - 100 for row, prime in zip(residues[0], primes(), strict=False)]
    assert errors[0].tolist() == errors[1].tolist() == errors[2].tolist()
    assert np.abs(errors[0]).max() <= 21
    assert errors[0].std() == pytest.approx(math.sqrt(10.5), rel=0.06)
    assert (mask / np.array(primes()[:3])[:, None]).mean(axis=1) == pytest.approx([0.5] * 3, abs=0.03)


def test_the_lattice_parameters_pass_seals_check_for_128_bits():
    qualifiers = context(DEGREE, lattice_plan.PLAIN_BITS).seal.key_context_data().qualifiers()
    assert qualifiers.parameters_set()
    assert qualifiers.sec_level.name == "tc128"


@pytest.mark.parametrize("size", [0, 2**30])
def test_a_lattice_result_is_flooded_alike_whatever_the_clear_matrix(lattice, size):
    owner, peer = lattice
    product, zeros = Product(DEGREE, 1, 1, 30, 58), np.zeros((DEGREE, 1), np.int64)
    (blob,) = peer.multiply(zeros + size, owner.encrypt(zeros[:1], product), zeros, product)
    raw, (mask, body) = context(DEGREE, None), np.hsplit(unpack(blob, 2, 2 * DEGREE), 2)
    result = raw.evaluator.transform_to_ntt(raw.ciphertext(body, mask, transformed=False))
    phase = plain_words(owner._raw_decryptor.decrypt(result)).reshape(2, DEGREE)
    residues = cipher_words(raw.evaluator.transform_from_ntt(raw.ciphertext(phase, mask, transformed=True)))
    noise = ((residues[0, 0] + 2**40) % primes()[0] - 2**40) / 2.0**lattice_plan.FLOOD_BITS
    counts, _ = np.histogram(noise, bins=4, range=(-0.5, 0.5))
    assert counts / DEGREE == pytest.approx([0.25] * 4, abs=0.04)
    assert (mask[0] / primes()[0]).std() == pytest.approx(12**-0.5, abs=0.02)


def test_a_lattice_result_holds_no_coefficient_of_its_body_but_the_results(lattice):
    owner, peer = lattice
    product, ones = Product(3, 5, 2, 19, 58), np.ones((5, 5), np.int64)
    (blob,) = peer.multiply(ones[:3], owner.encrypt(ones[:, :2], product), ones[:3, :2], product)
    assert len(blob) == (DEGREE + 3 * 2) * lattice_plan.RESULT_BYTES_EACH


def test_paillier_ciphertexts_are_those_of_python_paillier():
    public, secret = paillier_keys.generate(1024)
    their_public = phe.PaillierPublicKey(int(public.modulus))
    their_secret = phe.PaillierPrivateKey(their_public, int(secret.p), int(secret.q))
    messages = [0, 1, 3**500, int(public.modulus) - 1]
    zeros = paillier_keys.zeros([public.exponent_bytes] * 4, public)
    ours = [paillier_keys.add_plain(zero, each, public) for zero, each in zip(zeros, messages, strict=True)]
    theirs = [gmpy2.mpz(their_public.raw_encrypt(each)) for each in messages]
    (total,) = paillier_keys.combine([[7, -(2**40), 12345, -1]], theirs, public)

    assert public.modulus.bit_length() == 1024
    assert [their_secret.raw_decrypt(int(each)) for each in ours] == messages
    assert paillier_keys.decrypt(theirs, secret) == messages
    assert their_secret.raw_decrypt(int(total)) == 12345 * 3**500 - 2**40 + 1


def test_a_paillier_slot_hides_its_carry_under_forty_bits_or_more(paillier):
    owner, peer = paillier
    product, zeros = Product(60, 32, 3, 19, 58), np.zeros((60, 32), np.int64)
    packing = paillier_plan.choose_packing(product, RING.bits, 512)
    (blob,) = peer.multiply(zeros, owner.encrypt(zeros[:32, :3], product), zeros[:, :3], product)
    messages = paillier_keys.decrypt(owner._numbers(blob), owner._secret)
    carries = [(message % (1 << packing.slot_bits)) >> RING.bits for message in messages]
    largest_carry = 32 * 2**19 * 2**58 >> RING.bits
    assert max(carries) - min(carries) > largest_carry << 40


@given(st.integers(1, 30_000), st.integers(1, 500), st.integers(0, 30), st.integers(256, 4096))
def test_every_paillier_packing_fits_its_key_and_keeps_its_masks(inner, columns, clear_bits, key_length):
    packing = paillier_plan.choose_packing(Product(64, inner, columns, clear_bits, 58), RING.bits, key_length)
    assert packing.slot_bits * packing.columns * packing.fold < key_length
    assert paillier_plan.leak(packing, RING.bits) <= 2**-40


def test_paillier_gives_the_same_result_on_worker_processes(paillier, monkeypatch):
    pools, parallel = [], joblib.Parallel
    monkeypatch.setattr(joblib, "Parallel", lambda: pools.append(parallel()) or pools[-1])
    assert_exact_at_random(paillier, 40, 40, 20, 3)
    assert not pools
    with joblib.parallel_config(backend="loky", n_jobs=2):
        assert_exact_at_random(paillier, 40, 40, 20, 3)
    assert {pool.n_jobs for pool in pools} == {2}
