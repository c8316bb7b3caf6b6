import hashlib

import joblib
import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from hypothesis import given
from hypothesis import strategies as st
from nacl.bindings import crypto_core_ed25519_is_valid_point

from leveret_core.crypto import psi
from leveret_core.crypto.psi import Blinder, match
from leveret_core.errors import ProtocolError

PRIME = 2**255 - 19
ids = st.lists(st.text("ab0é\0", max_size=3), unique=True, max_size=20)


@given(ids, ids)
def test_the_intersection_equals_the_clear_one(mine, theirs):
    me, peer = Blinder(), Blinder()
    rows, places = match(peer.reblind(me.blind(mine * 2)), me.reblind(peer.blind(theirs)))
    assert [(mine * 2)[row] for row in rows] == [theirs[place] for place in places]
    assert rows.tolist() == [row for row, one in enumerate(mine * 2) if one in theirs]


def in_prime_subgroup(point):
    """By libsodium, after mapping to the Edwards form of the curve."""
    u = int.from_bytes(bytes(point), "little")
    return crypto_core_ed25519_is_valid_point(
        ((u - 1) * pow(u + 1, -1, PRIME) % PRIME).to_bytes(32, "little")
    )


def test_no_blinded_point_lies_on_the_twist_as_half_of_plain_digests_would():
    names = [str(number) for number in range(200)]
    assert all(map(in_prime_subgroup, Blinder().blind(names)))
    digests = np.array([list(hashlib.sha256(name.encode()).digest()) for name in names], np.uint8)
    assert 60 < sum(map(in_prime_subgroup, Blinder().reblind(digests))) < 140


def test_blinding_is_x25519_as_openssl_computes_it():
    blinder, points = Blinder(), Blinder().blind(list("abcdef"))
    key = X25519PrivateKey.from_private_bytes(blinder._secret)
    expected = [key.exchange(X25519PublicKey.from_public_bytes(bytes(point))) for point in points]
    assert list(map(bytes, blinder.reblind(points))) == expected


def test_every_blinder_has_a_fresh_key():
    assert not len(match(Blinder().blind(["a"]), Blinder().blind(["a"]))[0])


def test_points_that_differ_in_one_byte_do_not_match():
    points = np.vstack([np.zeros(32, np.uint8), np.eye(32, dtype=np.uint8)])
    assert match(points, points[::-2])[0].tolist() == list(range(0, 33, 2))


def test_points_that_share_only_their_first_word_do_not_match():
    theirs = Blinder().blind(list("abcd"))
    mine = theirs[::-1].copy()
    mine[1:, 8] ^= 1
    assert [found.tolist() for found in match(mine, theirs)] == [[0], [3]]


def test_worker_processes_give_the_same_points(monkeypatch):
    blinder, names = Blinder(), [str(number) for number in range(50)]
    once = blinder.blind(names)
    twice = blinder.reblind(once)
    monkeypatch.setattr(psi, "_CHUNK", 7)
    monkeypatch.setattr(psi, "_PARALLEL_FROM", 0)
    with joblib.parallel_config("loky", n_jobs=2, idle_worker_timeout=1):
        assert (blinder.blind(names) == once).all() and (blinder.reblind(once) == twice).all()


def test_malformed_points_are_refused():
    blinder = Blinder()
    with pytest.raises(ProtocolError, match="small order"):
        blinder.reblind(np.zeros((1, 32), np.uint8))
    for points in (np.zeros((1, 31), np.uint8), np.zeros(32, np.uint8), np.zeros((1, 32))):
        with pytest.raises(ProtocolError, match="other than points"):
            blinder.reblind(points)
    with pytest.raises(ProtocolError, match="same id twice"):
        match(blinder.blind(["a"]), blinder.blind(["a", "b", "b"]))
