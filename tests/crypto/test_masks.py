import itertools
import os

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from scipy.stats import chisquare

from leveret_core.crypto import masks
from leveret_core.crypto.masks import Masks, Notes, accumulate, new_group_secret, open_group_secret
from leveret_core.errors import ProtocolError


def masks_of(*names):
    pairs = {frozenset(pair): os.urandom(32) for pair in itertools.combinations(names, 2)}
    group = os.urandom(32)
    return [
        Masks(me, {peer: pairs[frozenset((me, peer))] for peer in names if peer != me}, group) for me in names
    ]


def shares_and_total(clients, values):
    shares = [array.copy() for array in values]
    total = np.zeros_like(values[0])
    for client, share in zip(clients, shares, strict=True):
        client.hide(share)
        accumulate(total, share)
    return shares, total


def is_uniform(words):
    return chisquare(np.bincount(words.view(np.uint8), minlength=256)).pvalue > 1e-9


@pytest.mark.parametrize("dtype", [np.uint32, np.uint64])
@pytest.mark.parametrize("names", [("b", "a"), ("m", "z", "a", "k", "c")])
def test_masks_cancel_exactly_round_after_round(dtype, names):
    clients, generator = masks_of(*names), np.random.default_rng(0)
    for length in (1, 0, 3, 40_001, 7):
        values = generator.integers(np.iinfo(dtype).max, size=(len(names), length), dtype=dtype)
        _, total = shares_and_total(clients, list(values))
        for client in clients:
            client.reveal(revealed := total.copy())
            assert np.array_equal(revealed, values.sum(axis=0, dtype=dtype))


def test_a_mask_does_not_depend_on_where_the_words_lie_in_memory():
    pairs, group = {"b": os.urandom(32)}, os.urandom(32)
    shares = [np.zeros(70_020, np.uint32)[skipped:][:70_001] for skipped in range(16)]
    for share in shares:
        Masks("a", pairs, group).hide(share)
    assert len({share.tobytes() for share in shares}) == 1 and (shares[0] == 0).sum() < 3


def test_bytes_are_added_as_one_wide_integer():
    clients, numbers = masks_of("a", "b", "c"), [2**500 - 1, 1, 3**200]
    _, total = shares_and_total(clients, [np.frombuffer(n.to_bytes(70, "little"), np.uint8) for n in numbers])
    clients[1].reveal(total)
    assert int.from_bytes(total.tobytes(), "little") == sum(numbers)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint32, np.uint64])
def test_shares_of_zeros_are_uniform_and_so_is_their_total(dtype):
    zeros = np.zeros(30_000, dtype)
    shares, total = shares_and_total(masks_of("a", "b", "c"), [zeros] * 3)
    assert all(map(is_uniform, [*shares, total]))
    assert not is_uniform(zeros)


def test_a_client_that_also_holds_the_group_secret_cannot_unmask_a_share():
    clients = masks_of("a", "b", "c")
    shares, _ = shares_and_total(clients, [np.zeros(30_000, np.uint64)] * 3)
    clients[2].reveal(shares[0])
    assert is_uniform(shares[0])


def test_no_mask_is_used_twice():
    client = masks_of("a", "b")[0]
    rounds = np.zeros((4, 20_000), np.uint64)
    for words in rounds:
        client.hide(words)
    assert len(np.unique(rounds)) == rounds.size


@pytest.mark.parametrize("route", [masks._by_ctr, masks._by_gcm])
def test_either_route_gives_aes_256_of_a_counter_that_never_repeats(route, monkeypatch):
    """So machines that chose differently agree. The third share here needs another nonce."""
    monkeypatch.setattr(masks, "_quickest", lambda: route)
    monkeypatch.setattr(masks, "_BYTES_A_NONCE", 100_000)
    secret = os.urandom(32)
    shares = [np.zeros(7, np.uint8), np.zeros(20_001, "<u4"), np.zeros(3000, "<u8")]
    stream = masks._Stream(secret)
    for share in shares:
        masks._apply([(stream, 1)], share)
    aes = Cipher(algorithms.AES256(masks._derive(secret, "mask")), modes.ECB()).encryptor()
    for nonce, parts in enumerate([shares[:2], shares[2:]]):
        counters = b"".join(nonce.to_bytes(12) + count.to_bytes(4) for count in range(2, 6000))
        assert aes.update(counters).startswith(b"".join(part.tobytes() for part in parts))


def test_notes_open_in_order_and_hide_their_length():
    secret = os.urandom(32)
    sender, reader = Notes(secret), Notes(secret)
    notes = [b"", b"\0\x80\0", b"income" * 300]
    boxes = [sender.seal("a", note) for note in notes]
    assert len(set(map(len, boxes))) == 1
    assert [reader.open("a", box) for box in boxes] == notes
    with pytest.raises(ProtocolError, match="altered on its way"):
        reader.open("a", boxes[0])
    with pytest.raises(ProtocolError, match="What b sealed"):
        Notes(secret).open("b", boxes[0])


def test_the_group_secret_opens_only_under_its_pair_secret():
    pairs = [os.urandom(32), os.urandom(32)]
    secret, wrapped = new_group_secret(pairs)
    assert [open_group_secret("a", *both) for both in zip(pairs, wrapped, strict=True)] == [secret] * 2
    with pytest.raises(ProtocolError, match="altered on its way"):
        open_group_secret("a", pairs[0], wrapped[1])
