"""Most mistakes here would leak and still give the right ids, so every message is compared with an oracle."""

import os
import pickle
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

from leveret_core.crypto import psi_cuckoo, psi_plan, psi_transfers, psi_values, transfer_matrix
from leveret_core.crypto.base_transfers import Session
from leveret_core.crypto.psi_plan import Plan
from leveret_core.crypto.psi_transfers import GuestSide, HostSide
from leveret_core.crypto.psi_values import Finder, Values
from leveret_core.crypto.randomness import Stream
from leveret_core.errors import LeveretError, ProtocolError
from tests.support.chance import at_chance, bits_of
from tests.support.psi_oracle import Oracle, as_bytes, in_order

SESSION, SEED = Session("job", 1, "host", "guest"), bytes(range(32))
GUEST = [*(f"id {n}" for n in range(0, 300, 2)), "Zoë", "张" * 40]
HOST = [*(f"id {n}" for n in range(100, 4000)), "张" * 40]


def exchange(guest_ids=GUEST, host_ids=HOST, wide=False):
    """One intersection up to the host's tags, in several blocks and pieces, with all of its secrets."""
    keys, hashed, tags = [], [], psi_transfers._tags
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(psi_plan, "BLOCK_BINS", 128)
        patch.setattr(psi_plan, "_LEAST_IDS", 220)
        patch.setattr(psi_plan, "_NARROW_IDS", 0 if wide else 10**6)
        patch.setattr(psi_values, "PIECE", 1000)
        patch.setattr(psi_transfers, "_BATCH", 100)
        patch.setattr(transfer_matrix, "Stream", lambda key: keys.append(key) or Stream(key))
        patch.setattr(
            psi_transfers, "_tags", lambda rows, *rest: hashed.append(len(rows)) or tags(rows, *rest)
        )
        plan = Plan(len(guest_ids), len(host_ids))
        guest = GuestSide(SESSION, SEED, plan)
        host = HostSide(SESSION, SEED, plan, guest.offer)
        guest.accept(host.answer)
        guest.place(guest_ids)
        host.place(host_ids)
        blocks, work = list(guest.blocks()), [hashed.copy()]
        for block, message in zip(plan.blocks, blocks, strict=True):
            hashed.clear()
            host.take(block, message)
            work.append(sum(hashed))
        pieces, finder, bits = list(host.tags()), guest.finder(), plan.code_bits
        for piece in pieces:
            finder.look_for(piece.high, piece.low)
        oracle = Oracle(SEED, plan.bins, bits)
        shared = np.flatnonzero(finder.found)
        digests = list(guest.digests(shared))
    zeros, ones = (oracle.stream_rows(keys[at : at + bits]) for at in (bits, 2 * bits))
    codes = [a ^ b ^ c for a, b, c in zip(zeros, ones, oracle.message_rows(blocks), strict=True)]
    secret = sum((keys[at] == keys[2 * bits + at]) << at for at in range(bits))
    return SimpleNamespace(**locals())


@pytest.fixture(scope="module")
def runs():
    return {"one": exchange(), "again": exchange(), "wide": exchange(wide=True)}


@pytest.fixture(params=["one", "wide"])
def run(runs, request):
    return runs[request.param]


def placed(run):
    """The guest's id in each bin that has one, found from the codes that it sent."""
    known = {run.oracle.code_and_bins(one)[0]: one for one in run.guest_ids}
    return {at: known[code] for at, code in enumerate(run.codes) if code in known}


def empty_codes(run):
    filled = placed(run)
    return [code for at, code in enumerate(run.codes) if at not in filled]


def spread(numbers, bits):
    return np.array([[number >> at & 1 for at in range(bits)] for number in numbers])


def values(raw):
    raw = in_order(raw)
    return np.frombuffer(b"".join(one[:8] for one in raw), "<u8"), np.frombuffer(
        b"".join(one[8:] for one in raw), f"<u{len(raw[0]) - 8}"
    )


def test_the_guest_finds_the_shared_ids_and_names_them_by_sorted_digests(run):
    shared = [one for one in GUEST if one in HOST]
    assert [GUEST[at] for at in run.shared] == shared and len(shared) == 101
    assert as_bytes(run.digests) == in_order(map(run.oracle.digest, shared))
    finder = run.host.finder(len(shared))
    finder.look_for(run.digests[0].high, run.digests[0].low)
    assert [HOST[at] for at in np.flatnonzero(finder.found)] == shared


def test_each_code_is_sent_once_in_one_of_its_bins_under_streams_that_go_on_across_blocks(run):
    assert [block.shape for block in run.blocks] == [(run.bits, 2), (run.bits, 2), (run.bits, 1)]
    assert sorted(placed(run).values()) == sorted(GUEST)
    assert all(at in run.oracle.code_and_bins(one)[1] for at, one in placed(run).items())


def test_an_empty_bin_takes_a_fresh_random_code(runs):
    codes = [code for run in (runs["one"], runs["again"]) for code in empty_codes(run)]
    assert len(set(codes)) == len(codes) == 2 * (320 - len(GUEST))
    assert all(map(at_chance, spread(codes, 448)))


def test_the_host_sends_three_tags_an_id_all_sorted_together(run):
    expected, coincide = [], 0
    for one in HOST:
        code, bins = run.oracle.code_and_bins(one)
        coincide += len(set(bins)) < 3
        for choice, at in enumerate(bins):
            row = run.zeros[at] ^ (run.codes[at] & run.secret)
            expected.append(run.oracle.tag(row ^ (code & run.secret), at, choice))
    assert as_bytes(run.pieces) == in_order(expected)
    assert coincide and len(set(expected)) == 3 * len(HOST) and len(run.pieces) > 1


def test_the_guest_can_compute_no_tag_but_those_of_its_own_ids(run):
    """It tries each of its rows, of empty bins too. Only the bin of a shared id gives a tag."""
    tries = {run.oracle.tag(row, at, choice): at for at, row in enumerate(run.zeros) for choice in range(3)}
    ids = placed(run)
    assert {ids[tries[tag]] for tag in as_bytes(run.pieces) if tag in tries} == {*GUEST} & {*HOST}


def test_an_empty_bin_is_never_looked_up(run):
    filled = placed(run)
    tags = [
        run.oracle.tag(row, at, choice)
        for at, row in enumerate(run.zeros)
        for choice in range(3)
        if at not in filled
    ]
    finder = Finder(run.finder._own, len(tags), "host", "tags")
    finder.look_for(*values(tags))
    assert not finder.found.any()


def test_every_secret_is_fresh_even_under_one_seed(runs):
    one, again = runs["one"], runs["again"]
    assert all(at_chance(spread([secret], 448)) for secret in (one.secret, one.secret ^ again.secret))
    assert len({one.secret >> at & (2**64 - 1) for at in range(0, 448, 64)}) == 7
    assert len({*one.keys, *again.keys}) == 4 * 448 and one.guest.offer != again.guest.offer
    assert not {*as_bytes(one.pieces)} & {*as_bytes(again.pieces)}
    for side in (one.guest, one.host):
        with pytest.raises(TypeError, match="cannot be copied"):
            pickle.dumps(side)


def test_an_outsider_who_knows_the_seed_and_every_id_sees_only_chance(runs):
    run = runs["one"]
    sent, ids = run.oracle.message_rows(run.blocks), placed(run)
    unmasked = spread([sent[at] ^ run.codes[at] for at in range(len(sent))], 448)
    assert all(map(at_chance, unmasked)) and all(map(at_chance, unmasked.T))
    assert at_chance(unmasked[:128] ^ unmasked[128:256]) and at_chance(unmasked[:, 1:] ^ unmasked[:, :-1])
    assert at_chance(bits_of(np.frombuffer(b"".join(as_bytes(run.pieces)), np.uint8)))
    guesses = {
        run.oracle.tag(row, at, z) for at in ids for row in (0, sent[at], run.codes[at]) for z in range(3)
    }
    assert not guesses & {*as_bytes(run.pieces)}


def test_the_work_in_a_block_does_not_depend_on_the_ids(runs):
    other = exchange([f"a{n}" for n in range(len(GUEST))], [f"b{n}" for n in range(len(HOST))])
    assert other.work == runs["one"].work and other.work[0] == [128, 128, 64] and not len(other.shared)


def test_the_work_on_a_piece_of_tags_does_not_depend_on_how_many_match():
    """A host can time it, by the guest's `Taken`, and must not learn its own overlap."""
    work = []

    class Watched(np.ndarray):
        def __getitem__(self, at):
            work[-1].append(np.size(at))
            return self.view(np.ndarray)[at].view(Watched)

    own, others = ([os.urandom(12) for _ in range(50)] for _ in range(2))
    for shared in (0, 7, 50):
        work.append([])
        finder = Finder(Values(*(part.view(Watched) for part in values(own))), 50, "host", "tags")
        work[-1].clear()
        finder.look_for(*values(own[:shared] + others[shared:]))
        assert finder.found.sum() == shared
    assert work[0] == work[1] == work[2] and 50 in work[0]


@pytest.mark.parametrize("size", [12, 16], ids=["tag", "digest"])
def test_every_byte_is_compared(size):
    own = os.urandom(size)
    for at in range(-1, size):
        finder = Finder(Values(*values([own])), 1, "peer", "values")
        finder.look_for(*values([bytes(byte ^ (place == at) for place, byte in enumerate(own))]))
        assert finder.found.tolist() == [at < 0]


def test_values_that_begin_alike_are_still_sorted_and_told_apart(monkeypatch):
    monkeypatch.setattr(psi_values, "PIECE", 4)
    rng = np.random.default_rng(0)
    for highs in (3, 20, 60):
        every = rng.permutation(np.argwhere(np.ones((highs, 6))).astype(np.uint64))
        own, theirs = Values(*every[:12].T), Values(*every[6:17].T)
        pieces, finder = list(theirs.sorted_pieces()), Finder(own, 11, "peer", "values")
        assert as_bytes(pieces) == in_order(as_bytes([theirs]))
        for piece in pieces:
            finder.look_for(piece.high, piece.low)
        assert finder.found.tolist() == [False] * 6 + [True] * 6


@pytest.mark.parametrize("second", [[3, 4], [2, 4], [5, 4], [4, 4]])
def test_values_that_repeat_or_go_back_are_refused(monkeypatch, second):
    monkeypatch.setattr(psi_values, "PIECE", 2)
    first, low = np.array([1, 3], np.uint64), np.zeros(2, np.uint32)
    finder = Finder(Values(first, low), 4, "peer", "tags")
    finder.look_for(first, low)
    with pytest.raises(ProtocolError, match="peer sent tags that repeat or are out of order"):
        finder.look_for(np.array(second, np.uint64), low)


def test_a_full_table_places_every_id_in_one_of_its_own_bins():
    rng = np.random.default_rng(0)
    for ids in (0, 1, 8192, 8192, 8192, 50_000):
        bins = Plan(ids, 1).bins
        wanted = rng.integers(bins, size=3 * ids, dtype=np.uint32)
        table = psi_cuckoo.place(wanted, bins)
        filled = np.flatnonzero(table != psi_cuckoo.EMPTY)
        assert (wanted[table[filled]] == filled).all()
        assert Counter((table[filled] // 3).tolist()) == Counter(range(ids))


def test_an_id_without_a_place_is_an_error_and_never_a_lost_row():
    with pytest.raises(LeveretError, match="Submit the job again") as caught:
        psi_cuckoo.place(np.tile(np.array([5, 6, 7], np.uint32), 4), 64)
    assert caught.value.code == "unlucky_hashes"
