import hashlib
import os

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from leveret_core.crypto import randomness
from leveret_core.crypto.polynomials import DEGREE, Modulus, coefficients, inner_products, spectra
from leveret_core.errors import LeveretError, ProtocolError
from tests.support.big_integers import as_words, centre, integers, times, transposed
from tests.support.chance import is_error, is_ternary, unrelated

rng = np.random.default_rng(0)


def test_the_oracle_is_the_negacyclic_matrix():
    a, s = integers(Modulus(160).expand(bytes(32))), rng.integers(-9, 9, DEGREE).astype(object)
    product, other = times(a, s, 160), times(transposed(a), s, 160)
    for k in (0, 1, 4096, DEGREE - 1):
        row = [a[k - j] if j <= k else -a[k - j] for j in range(DEGREE)]
        column = [a[i - k] if k <= i else -a[i - k] for i in range(DEGREE)]
        assert product[k] == s.dot(row) % 2**160
        assert other[k] == s.dot(column) % 2**160


@pytest.mark.parametrize("bits", [64, 128, 160, 176, 208])
@pytest.mark.parametrize("width", [16, 24, 32, 40, 56])
def test_limbs_and_words_are_the_same_numbers(bits, width):
    modulus, q = Modulus(bits), 2**bits
    edges = [0, 1, q - 1, q // 2, q // 2 - 1, 2**width - 1, 2 ** (width - 1)]
    values = np.array(edges + [int.from_bytes(rng.bytes(32)) % q for _ in range(20)], object)
    words = as_words(values, bits)
    places = np.array([2 ** (width * place) for place in range(modulus.limbs(width))], object)
    assert (places @ modulus.split(words, width).astype(object) == values).all()
    centred = modulus.centred(words, width)
    assert np.abs(centred).max() <= 2 ** (width - 1)
    assert (places @ centred.astype(object) % q == values).all()
    assert (modulus.top(words) == values >> bits - 64).all()
    assert (integers(modulus.add(words, words[::-1])) == (values + values[::-1]) % q).all()
    wide = rng.integers(-(2**62), 2**62, (len(places), 20))
    wide[:, :2] = -(2**62), 2**62
    assert (places @ wide.astype(object) % q == integers(modulus.join(wide, width))).all()


@pytest.mark.parametrize("bits", [160, 176, 208])
@pytest.mark.parametrize(
    ("width", "small"),
    [(40, rng.integers(-1, 2, DEGREE)), (40, np.ones(DEGREE, int)), (16, np.full(DEGREE, -11_863_283))],
    ids=["ternary", "all ones", "norm 2^30"],
)
def test_products_are_exact(bits, width, small):
    modulus = Modulus(bits)
    words = modulus.expand(bytes([bits]) * 32)
    product = modulus.join(coefficients(spectra(modulus.centred(words, width)) * spectra(small)), width)
    assert (centre(integers(product) - times(integers(words), small, bits), bits) == 0).all()


def test_inner_products_are_exact_at_their_limit():
    limbs = np.stack([np.full(DEGREE, 2**40 - 1), rng.integers(0, 2**40, DEGREE)])
    secrets = rng.integers(-1, 2, (700, DEGREE), np.int8)
    secrets[0], secrets[1] = 1, -1
    assert (inner_products(limbs, secrets) == limbs @ secrets.T).all()


@pytest.mark.parametrize(
    "value",
    [0.2501, -0.2501, 0.5, 0.7499, 0.3j, 2.0**50, -(2.0**50) - 1, -3 * 2.0**50, -(2.0**53), 2.0**80, np.nan],
)
def test_a_product_that_may_be_inexact_is_refused(value):
    with pytest.raises(LeveretError, match="lost precision"):
        coefficients(np.full(DEGREE // 2, value, complex))


@pytest.mark.parametrize("value", [0.25, -0.25, 0.75, -1.25, 2.0**50 - 1, 1 - 2.0**50])
def test_a_product_within_the_limits_gives_the_nearest_whole_numbers(value):
    found = coefficients(np.full(DEGREE // 2, value - 1j * value))
    assert {at: found[at] for at in np.flatnonzero(found)} == (
        {0: round(value), DEGREE // 2: -round(value)} if round(value) else {}
    )


@pytest.mark.parametrize("bits", [56, 161, 224])
def test_a_modulus_that_is_unsafe_or_ragged_is_refused(bits):
    with pytest.raises(ValueError, match="64 to 208"):
        Modulus(bits)


def test_a_stream_is_aes_in_counter_mode_and_goes_on():
    key = bytes(range(32))
    stream, expected = randomness.Stream(key), Cipher(algorithms.AES(key), modes.CTR(bytes(16))).encryptor()
    assert b"".join(stream.read(size).tobytes() for size in (5, 0, 200_000, 27)) == expected.update(
        bytes(200_032)
    )


def test_secrets_and_errors_have_their_distributions():
    secrets, errors = randomness.ternary(4, 1 << 20), randomness.errors(4, 1 << 18)
    assert is_ternary(secrets) and unrelated(secrets)
    assert is_error(errors) and unrelated(errors)
    assert errors.std() == pytest.approx(3.24, abs=0.02)


@pytest.mark.parametrize("draw", [randomness.ternary, randomness.errors])
def test_each_draw_has_a_full_key_from_the_operating_system(draw, monkeypatch):
    assert unrelated([draw(DEGREE), draw(DEGREE)])
    draws = []
    for last in (0, 0, 1):
        keys = (bytes([count] * 31 + [last]) for count in range(9))
        monkeypatch.setattr(os, "urandom", lambda size, keys=keys: next(keys)[:size])
        draws.append(draw(DEGREE))
    assert (draws[0] == draws[1]).all() and unrelated(draws[1:])


def test_the_public_seed_binds_the_job_the_attempt_and_every_nonce():
    nonces = {party: randomness.new_nonce() for party in "abc"}
    seed = randomness.public_seed("job", 1, nonces)
    assert seed == randomness.public_seed("job", 1, dict(reversed(nonces.items())))
    others = [randomness.public_seed("job", 1, nonces | {party: randomness.new_nonce()}) for party in nonces]
    others += [randomness.public_seed(*place, nonces) for place in (("job", 2), ("jo", "b1"), ("other", 1))]
    assert len({seed, *others}) == 7
    assert randomness.bind("a", 1) == hashlib.sha256(b"\0\0\0\0\0\0\0\1a\0\0\0\0\0\0\0\0011").digest()


@pytest.mark.parametrize("nonce", [b"", bytes(31), "x" * 32, None])
def test_a_bad_nonce_is_laid_at_its_party(nonce):
    with pytest.raises(ProtocolError, match="nonce of b") as caught:
        randomness.public_seed("job", 1, {"a": bytes(32), "b": nonce})
    assert caught.value.party == "b"
