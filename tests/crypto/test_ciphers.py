"""Both ciphers against whole-number arithmetic, and what their results show to the key's owner."""

import copy
import pickle

import gmpy2
import joblib
import numpy as np
import phe
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from leveret_core.crypto import paillier_keys, paillier_plan
from leveret_core.crypto.cipher import Product
from leveret_core.crypto.paillier import PaillierCipher
from leveret_core.crypto.ring import Ring
from leveret_core.errors import LeveretError
from tests.support.lattice import lattice_pair

RING = Ring(59)
MODULUS = 1 << 59
PAILLIER = paillier_plan.Plan(RING.bits, 512, 66)


def pair_of(make):
    owner, peer = make(), make()
    owner.meet(peer.public_key())
    peer.meet(owner.public_key())
    return owner, peer


@pytest.fixture(scope="module")
def lattice():
    return lattice_pair(4, mbps=100.0)


@pytest.fixture(scope="module")
def paillier():
    return pair_of(lambda: PaillierCipher(PAILLIER))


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


@settings(max_examples=20)
@given(st.integers(1, 600), st.integers(1, 300), st.integers(1, 70), st.integers(1, 70))
@example(256, 256, 32, 32)
@example(256, 1, 32, 32)
@example(1, 1, 1, 1)
@example(1, 1, 9000, 1)
@example(1, 1, 1, 9000)
@example(30_000, 30_000, 1, 1)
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
    inner = lattice[0]._own.tiles(product).inner
    clear, secret = rng.integers(-99, 99, (256, 32)), rng.integers(-99, 99, (32, 32))
    secret[inner : 3 * inner] = clear[:100] = clear[:, :inner] = 0
    assert_exact(lattice, product, clear, secret, np.zeros((256, 32), np.int64))


@pytest.mark.parametrize("entry", [2**19 + 1, -(2**19) - 1, -1 % MODULUS])
def test_a_clear_entry_past_its_bound_is_refused_though_the_result_would_be_right(either, entry):
    with pytest.raises(LeveretError, match="too large to stay hidden"):
        assert_exact(either, Product(1, 1, 1, 19, 58), *np.full((3, 1, 1), entry))


def test_no_randomness_is_used_twice_even_when_it_is_made_ahead(either):
    owner, peer = either
    product, zeros = Product(1, 1, 1, 19, 58), np.zeros((1, 1), np.int64)
    operands, results = [], []
    for _ in range(2):
        owner.prepare([product, product], [])
        peer.prepare([], [product, product])
        for _ in range(3):
            operands += owner.encrypt(zeros, product)
            results += peer.multiply(zeros, peer.check(operands[:1], product), zeros, product)[-1:]
    assert len({blob[:32] for blob in operands}) == len({blob[:32] for blob in results}) == 6


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, pickle.dumps])
def test_a_paillier_cipher_with_its_prepared_zeros_can_be_neither_copied_nor_stored(paillier, duplicate):
    with pytest.raises(TypeError, match="cannot be copied or stored"):
        duplicate(paillier[0])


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


def test_a_paillier_slot_hides_its_carry_under_as_many_bits_as_planned(paillier):
    owner, peer = paillier
    product, zeros = Product(60, 32, 3, 19, 58), np.zeros((60, 32), np.int64)
    packing = PAILLIER.parts(product)[0].packing
    encrypted = peer.check(owner.encrypt(zeros[:32, :3], product), product)
    (blob,) = peer.multiply(zeros, encrypted, zeros[:, :3], product)
    messages = paillier_keys.decrypt(owner._numbers(blob), owner._secret)
    carries = [(message % (1 << packing.slot_bits)) >> RING.bits for message in messages]
    largest_carry = 32 * 2**19 * 2**58 >> RING.bits
    assert max(carries) - min(carries) > largest_carry << PAILLIER.mask_bits


def test_a_paillier_result_has_an_exponent_224_bits_longer_than_an_operands(monkeypatch):
    (owner, peer), drawn = pair_of(lambda: PaillierCipher(PAILLIER)), []
    draw = paillier_keys.secrets.token_bytes
    monkeypatch.setattr(
        paillier_keys.secrets, "token_bytes", lambda size: drawn.append(draw(size)) or drawn[-1]
    )
    product, zero = Product(1, 1, 1, 19, 58), np.zeros((1, 1), np.int64)
    (operand,) = owner.encrypt(zero, product)
    (result,) = peer.multiply(zero + 5, peer.check([operand], product), zero, product)
    assert [8 * len(digits) for digits in drawn] == [256, 256 + 224]
    own, flood = (
        sum(int(digit) << 8 * place for place, digit in enumerate(np.frombuffer(digits, np.int8)))
        for digits in drawn
    )
    key, (ciphertext,) = owner._own, owner._numbers(result)
    assert ciphertext % key.modulus == gmpy2.powmod(key.residue, 5 * own + flood, key.modulus)


@given(st.integers(1, 30_000), st.integers(1, 500), st.integers(0, 30), st.integers(256, 4096))
def test_every_paillier_packing_fits_its_key_and_keeps_its_masks(inner, columns, clear_bits, key_length):
    plan, product = paillier_plan.Plan(RING.bits, key_length, 66), Product(64, inner, columns, clear_bits, 58)
    parts = plan.parts(product)
    assert [column for part in parts for column in range(columns)[part.columns]] == list(range(columns))
    for packing in (part.packing for part in parts):
        assert packing.slot_bits * packing.columns * packing.fold < key_length
    assert plan.leak(product) <= 2**-66


def test_paillier_columns_that_are_left_over_share_results_among_rows(paillier):
    product = Product(60, 2, 4, 30, 58)
    assert [(part.packing.columns, part.packing.fold) for part in PAILLIER.parts(product)] == [(3, 1), (1, 3)]
    assert_exact_at_random(paillier, 60, 59, 2, 4)


def test_paillier_gives_the_same_result_on_worker_processes(paillier, monkeypatch):
    pools, parallel = [], joblib.Parallel
    monkeypatch.setattr(joblib, "Parallel", lambda: pools.append(parallel()) or pools[-1])
    assert_exact_at_random(paillier, 40, 40, 20, 3)
    assert not pools
    with joblib.parallel_config(backend="loky", n_jobs=2):
        assert_exact_at_random(paillier, 40, 40, 20, 3)
    assert {pool.n_jobs for pool in pools} == {2}
