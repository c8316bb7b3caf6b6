"""Both methods of set intersection over a link."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest

from leveret_core import limits
from leveret_core.crypto import psi_cuckoo, psi_plan, psi_transfers, psi_values
from leveret_core.crypto.psi_plan import Plan
from leveret_core.crypto.randomness import public_seed
from leveret_core.errors import LeveretError
from leveret_core.runtime.entry import run
from leveret_core.site.file import Compute
from leveret_core.transport import link
from leveret_core.vertical import rows
from leveret_core.vertical.alignment import intersect
from leveret_core.vertical.messages import IdCount, Taken
from leveret_core.vertical.pieces import AHEAD
from leveret_core.wire.messages import Message
from tests.support.psi_oracle import Oracle, as_bytes, in_order
from tests.support.roles import run_roles
from tests.support.servers import eventually
from tests.support.vertical import assert_same_parts, record, save, scored, write_tables

SLOW = {"compute": Compute(link_mbps=0.01)}


def job_of(*hosts):
    parties = {"bank": {"role": "guest", "dataset": "bank", "label": "y"}}
    parties |= {name: {"role": "host", "dataset": name} for name in hosts}
    params = {"num_trees": 1, "tree_param": {"max_depth": 2}}
    return {"name": "ids", "algorithm": "hetero_secureboost", "parties": parties, "params": params}


def matched(folder, ids, before=lambda ctx: None, times=1, **options):
    """What each party found, sent and received."""

    def role(ctx):
        own = [str(one) for one in ids[ctx.party]]
        sent, got = record(ctx, "send", Message), record(ctx, "receive", Message)
        before(ctx)
        found = [intersect(ctx, own) for _ in range(times)][-1]
        assert found.dtype == np.int64
        return SimpleNamespace(found=found.tolist(), sent=sent, got=got, size=ctx.link.bytes_sent)

    ran = run_roles(role, job_of(*list(ids)[1:]), folder, tidy=True, **options)
    return {party: one.returned for party, one in ran.items()}


def named(messages, name):
    return [one for one in messages if one.wire_name == name]


def kinds(messages):
    return [name for name, _ in itertools.groupby(one.wire_name for one in messages)]


def use_transfers(monkeypatch, yes=True):
    monkeypatch.setattr(Plan, "by_transfers", yes)


@pytest.mark.parametrize("by_transfers", [True, False], ids=["transfers", "curve"])
@pytest.mark.parametrize(
    ("bank", "bureau"),
    [("", "ab"), ("ab", ""), ("a", "a"), ("abc", "xy"), ("dbbbbadc", "ebebcccca")],
    ids=["empty guest", "empty host", "one id", "no overlap", "repeats"],
)
def test_both_methods_give_the_first_places_of_the_shared_ids(
    tmp_path, monkeypatch, by_transfers, bank, bureau
):
    use_transfers(monkeypatch, by_transfers)
    ids = {"bank": bank, "bureau": bureau}
    ran = matched(tmp_path, ids)
    for party, own in ids.items():
        assert ran[party].found == sorted(map(own.index, {*bank} & {*bureau}))
        assert ran[party].sent[0].ids == len({*own})
    tags = as_bytes(named(ran["bureau"].sent, "IdTags"))
    assert len({*tags}) == len(tags) == 3 * len({*bureau}) * by_transfers


def test_hosts_with_different_methods_learn_only_the_ids_that_all_have(tmp_path):
    ids = {
        "bank": range(900),
        "north": range(0, 8000, 2),
        "slow": range(3000, 0, -3),
        "south": range(30, 5000),
    }
    ran = matched(tmp_path, ids, sites={"slow": SLOW})
    shared = range(30, 900, 6)
    for party, own in ids.items():
        assert ran[party].found == sorted(map(own.index, shared))
    assert kinds(ran["slow"].got) == ["IdCount", "Blinded", "Shared"]
    assert len(ran["slow"].got[-1].places) == len(shared)
    for host in ("north", "south"):
        got, own = ran[host].got, ran[host].sent[0]
        assert kinds(got) == ["IdCount", "TransferOffer", "BinBlock", "SharedCount", "SharedDigests"]
        assert (got[0].ids, got[0].link_mbps) == (900, None)
        oracle = Oracle(public_seed("test", 1, {"bank": got[0].nonce, host: own.nonce}), 1, 448)
        assert as_bytes(named(got, "SharedDigests")) == in_order(oracle.digest(str(one)) for one in shared)
    assert len({one.nonce for one in named(ran["bank"].sent, "IdCount")}) == 3
    assert len({one.point for one in named(ran["bank"].sent, "TransferOffer")}) == 2


def test_a_second_intersection_in_one_attempt_shares_nothing_with_the_first(tmp_path, monkeypatch):
    use_transfers(monkeypatch)
    ran = matched(tmp_path, {"bank": "abc", "bureau": "bcd"}, times=2)
    sent = ran["bank"].sent + ran["bureau"].sent
    assert len({one.nonce for one in named(sent, "IdCount")}) == 4
    assert (
        len({*as_bytes(named(sent, "SharedDigests"))}) == 4 and len({*as_bytes(named(sent, "IdTags"))}) == 18
    )


@pytest.mark.parametrize(("sites", "cost"), [({}, "transfer_cost"), ({"bank": SLOW}, "curve_cost")])
def test_either_partys_link_decides_the_method_whose_bytes_are_as_estimated(tmp_path, sites, cost):
    ran = matched(tmp_path, {"bank": range(1000), "bureau": range(2500)}, sites=sites)
    estimate = getattr(Plan(1000, 2500), cost).bytes
    assert estimate < ran["bank"].size + ran["bureau"].size < estimate + 2000


def test_a_large_set_goes_in_pieces_of_which_few_wait_unread(tmp_path, monkeypatch):
    """The limit on a message, and on all that waits, is far below what either party sends."""
    monkeypatch.setattr(psi_plan, "BLOCK_BINS", 128)
    monkeypatch.setattr(psi_values, "PIECE", 400)
    monkeypatch.setattr(limits, "MESSAGE_BYTES", (AHEAD + 2) * 56 * 128)
    ran = matched(tmp_path, {"bank": range(9000), "bureau": range(1000, 12_000)})
    assert ran["bank"].found == list(range(1000, 9000)) and ran["bureau"].found == list(range(8000))
    assert min(one.size for one in ran.values()) > 5 * limits.MESSAGE_BYTES
    for party, other, runs in (
        ("bank", "bureau", ["BinBlock", "SharedDigests"]),
        ("bureau", "bank", ["IdTags"]),
    ):
        held_back = sum(len(named(ran[party].sent, name)) - AHEAD for name in runs)
        assert len(named(ran[party].got, "Taken")) == len(named(ran[other].sent, "Taken")) == held_back


def test_heartbeats_cross_while_the_guest_waits_for_a_busy_host(tmp_path, monkeypatch):
    use_transfers(monkeypatch)
    monkeypatch.setattr(link, "HEARTBEAT_SECONDS", 0.01)
    monkeypatch.setattr(psi_plan, "BLOCK_BINS", 1024)
    peers, take = {}, psi_transfers.HostSide.take

    def busy(side, block, message):
        if not block.start:
            eventually(lambda: peers["bank"].awaited and peers["bank"].chunks_sent == 2 + AHEAD + 1)
            heard = [peer.beats_received for peer in peers.values()]
            eventually(lambda: min(np.subtract([one.beats_received for one in peers.values()], heard)) > 3)
            assert peers["bank"].chunks_sent == 2 + AHEAD + 1 and not peers["bank"].stalled_beats
        take(side, block, message)

    monkeypatch.setattr(psi_transfers.HostSide, "take", busy)
    ids = {"bank": "abc", "bureau": "bcd"}
    ran = matched(tmp_path, ids, lambda ctx: peers.update({ctx.party: ctx.link._peers[ctx.peers[0]]}))
    assert ran["bank"].found == [1, 2]


def changed(**changes):
    return lambda message: message.model_copy(
        update={field: change(getattr(message, field)) for field, change in changes.items()}
    )


@pytest.mark.parametrize(
    ("party", "name", "change", "code"),
    [
        ("bureau", "IdCount", changed(ids=lambda _: 10**12), "unexpected_message"),
        ("bureau", "IdCount", changed(link_mbps=lambda _: float("nan")), "unexpected_message"),
        ("bank", "IdCount", changed(nonce=lambda _: b""), "bad_nonce"),
        ("bank", "TransferOffer", changed(point=lambda _: bytes(32)), "bad_points"),
        ("bureau", "TransferAnswer", changed(points=lambda points: points[:128]), "bad_ciphertext"),
        ("bank", "BinBlock", changed(bits=lambda bits: bits[:, 1:]), "bad_ciphertext"),
        ("bureau", "IdTags", changed(high=lambda high: high[1:], low=lambda low: low[1:]), "bad_ciphertext"),
        ("bureau", "IdTags", changed(low=lambda low: low.astype(float)), "bad_ciphertext"),
        ("bureau", "IdTags", lambda _: Taken(), "unexpected_message"),
        ("bank", "SharedCount", changed(count=lambda _: 4), "out_of_step"),
        ("bank", "SharedDigests", changed(low=lambda low: ~low), "out_of_step"),
        ("bank", "SharedDigests", changed(high=np.flip, low=np.flip), "bad_ciphertext"),
        ("bureau", "Blinded", changed(points=lambda points: points[1:]), "out_of_step"),
        ("bank", "Blinded", changed(points=lambda points: points[1:]), "out_of_step"),
    ],
)
def test_a_malformed_message_stops_the_job_and_names_its_sender(
    tmp_path, monkeypatch, party, name, change, code
):
    def spoil(ctx):
        send = ctx.link.send
        if ctx.party == party:
            ctx.link.send = lambda to, one: send(to, change(one) if one.wire_name == name else one)

    use_transfers(monkeypatch, name != "Blinded")
    with pytest.raises(LeveretError) as caught:
        matched(tmp_path, {"bank": "abc", "bureau": "bcd"}, spoil)
    assert (caught.value.code, caught.value.party) == (code, party)


def test_a_guest_whose_ids_find_no_place_sends_no_block(tmp_path, monkeypatch):
    use_transfers(monkeypatch)
    monkeypatch.setattr(psi_cuckoo, "ROUNDS", 1)
    monkeypatch.delattr(psi_transfers.GuestSide, "blocks")
    with pytest.raises(LeveretError, match="Submit the job again"):
        matched(tmp_path, {"bank": range(3000), "bureau": "a"})


def test_too_many_ids_are_refused_by_their_owner(tmp_path, monkeypatch):
    assert IdCount(ids=limits.INTERSECTED_IDS, link_mbps=None, nonce=b"")
    monkeypatch.setattr(limits, "INTERSECTED_IDS", 3)
    with pytest.raises(LeveretError, match="bureau has over 3 ids"):
        matched(tmp_path, {"bank": "abc", "bureau": "abcd"})


def test_both_methods_give_the_same_model_and_predictions(tmp_path, monkeypatch):
    tables, job, results = write_tables(tmp_path), job_of("bureau"), []
    bank, bureau = tables["bank"][:70].sample(frac=1, random_state=1), tables["bureau"][:9:-1]
    save(tmp_path, bank=bank, bureau=bureau, asked=bank.iloc[[*range(70), 3, 3, 20]])
    for by_transfers in (True, False):
        use_transfers(monkeypatch, by_transfers)
        trained = run_roles(run, job, tmp_path)
        results.append((trained, scored(job, tmp_path, trained, datasets={"bank": "asked"})))
    assert_same_parts(results[0][0], results[1][0])
    assert results[0][1] == results[1][1] and results[0][0]["bank"].last.rows == 60


def test_a_checks_estimate_includes_the_intersection(tmp_path, monkeypatch):
    write_tables(tmp_path)
    use_transfers(monkeypatch)
    stopwatch = rows.Stopwatch
    monkeypatch.setattr(rows, "Stopwatch", lambda: stopwatch(1e6))
    estimate = run_roles(run, job_of("bureau"), tmp_path, kind="check")["bank"].last.details["estimate"]
    sent = sum(one.last.bytes_sent for one in run_roles(run, job_of("bureau"), tmp_path).values())
    assert 1e6 < estimate["seconds"] < 2e6 and estimate["bytes"] == pytest.approx(sent, rel=0.2)
