import hashlib
import unicodedata
from dataclasses import replace

import numpy as np
import pytest

from leveret_core.errors import LeveretError
from leveret_core.site.policy import SIMULATION
from leveret_core.vertical.alignment import intersect
from leveret_core.vertical.messages import Shared
from leveret_core.vertical.network.inputs import NetworkRows
from tests.support.roles import Crash
from tests.support.vertical import assert_same_parts, record, save, small_job, train, write_tables


def shared_ids(ctx):
    holding = ctx.agree(lambda: NetworkRows(ctx, ctx.job))
    return holding.train.take(holding.align()["train"]).ids


def write_ids(folder, bank, bureau, encoding="utf-8", end="\n"):
    (folder / "bank.csv").write_text(
        "id,x,y\n" + "".join(f"{one},{n},{n % 2}\n" for n, one in enumerate(bank))
    )
    lines = ["id,z", *(f"{one},{n}" for n, one in enumerate(bureau))]
    (folder / "bureau.csv").write_bytes((end.join(lines) + end).encode(encoding))


def test_each_host_learns_only_the_ids_that_all_parties_have(tmp_path):
    ids = {"bank": range(0, 300), "bureau": range(0, 400, 2), "telco": range(399, 0, -3)}

    def role(ctx):
        own, told = [str(one) for one in ids[ctx.party]], record(ctx, "receive", Shared)
        return {own[position] for position in intersect(ctx, own)}, [len(one.places) for one in told]

    ran = train(small_job(hosts={"bureau": 2, "telco": 2}), tmp_path, role)
    everyones = {str(one) for one in range(6, 300, 6)}
    assert ran["bank"].returned == (everyones, [])
    assert ran["bureau"].returned == ran["telco"].returned == (everyones, [len(everyones)])


def test_the_places_of_shared_ids_say_nothing_of_a_files_order(tmp_path):
    def role(ctx):
        told = record(ctx, "send", Shared)
        for _ in range(2):
            intersect(ctx, [f"{n:03}" for n in range(20 if ctx.role == "guest" else 200)])
        return [message.places.tolist() for message in told]

    first, second = train(small_job(), tmp_path, role)["bank"].returned
    assert first != second and max(first) > 20 and first == sorted(first)


def test_the_order_of_files_and_rows_that_others_lack_change_nothing(tmp_path):
    tables = write_tables(tmp_path, rows=100)
    save(tmp_path, **{name: table[10:90] for name, table in tables.items()})
    tidy = train(small_job(), tmp_path)
    save(tmp_path, bank=tables["bank"][:90].sample(frac=1, random_state=1), bureau=tables["bureau"][:9:-1])
    assert_same_parts(tidy, train(small_job(), tmp_path))


def test_ids_hashed_at_one_party_only_stop_all_before_any_id_is_sent(tmp_path, monkeypatch):
    monkeypatch.delattr("leveret_core.vertical.rows.intersect")
    write_ids(tmp_path, "abc", [hashlib.sha256(one.encode()).hexdigest() for one in "abc"])
    with pytest.raises(
        LeveretError, match="bank's ids are plain text, but bureau's are hashes of 64 lower-case"
    ):
        train(small_job(), tmp_path, shared_ids)


def test_ids_meet_in_one_text_form_that_never_passes_through_a_float(tmp_path):
    long, accented = 123456789012345678, "Zoë"
    bank = ["7", "8", "9", "10", long, long + 2, accented]
    bureau = ['"7"', "8.0", "009", "10 ", long, long + 1, unicodedata.normalize("NFD", accented)]
    write_ids(tmp_path, bank, bureau, "utf-8-sig", "\r\n")
    ran = train(small_job(), tmp_path, shared_ids)
    assert ran["bank"].returned == ran["bureau"].returned == ["10", str(long), "7", "8", accented]
    assert "Some of bureau's ids have leading zeros, and none of bank's" in ran["bank"].last.warnings[0]


@pytest.mark.parametrize(
    ("bank", "bureau", "encoding", "party", "message"),
    [
        (["7", "8"], ["007", "008"], "utf-8", "bank", "No id is in every party's dataset"),
        ("aab", "abb", "utf-8", "bank", "each id must appear once"),
        ("ab", ["a", "\u00e9", "e\u0301"], "utf-8", "bureau", "each id must appear once"),
        ("ab", ["a", "张三"], "gbk", "bureau", "encoding"),
    ],
    ids=["no overlap", "duplicates", "duplicates once normalised", "undecodable"],
)
def test_ids_that_cannot_be_aligned_are_refused(tmp_path, bank, bureau, encoding, party, message):
    write_ids(tmp_path, bank, bureau, encoding)
    with pytest.raises(LeveretError, match=message) as caught:
        train(small_job(), tmp_path, shared_ids)
    assert caught.value.party == party


def test_a_host_refuses_an_overlap_below_its_policys_least(tmp_path):
    write_ids(tmp_path, "abcd", "cdef")
    strict = {"bureau": {"policy": SIMULATION.model_copy(update={"min_intersection": 3})}}
    with pytest.raises(LeveretError, match="bureau needs at least 3 shared rows"):
        train(small_job(), tmp_path, sites=strict)


def test_a_host_refuses_places_that_are_not_its_own(tmp_path):
    def role(ctx):
        send = ctx.link.send
        ctx.link.send = lambda to, m: send(
            to, Shared(places=np.array([0, 5])) if isinstance(m, Shared) else m
        )
        intersect(ctx, ["a", "b"])

    with pytest.raises(LeveretError, match="bank sent values that do not fit"):
        train(small_job(), tmp_path, role)


def test_a_first_release_job_goes_on_only_if_its_rows_still_pair_the_same_people(tmp_path):
    def role(ctx, respelled):
        rows = ctx.agree(lambda: NetworkRows(ctx, ctx.job))
        if ctx.resumed:
            return rows.train.take(rows.align()["train"]).ids
        ctx.began_with = 1
        rows.train = replace(rows.train, ids=[respelled.get(one, one) for one in rows.train.ids])
        rows.align()
        ctx.agree(lambda: None)
        raise Crash

    write_ids(tmp_path, ["1", "11001", "2"], ["1", "11001", "2", "3"])
    ran = train(small_job(), tmp_path, lambda ctx: role(ctx, {}))
    assert ran["bank"].returned == ran["bureau"].returned == ["1", "11001", "2"]
    with pytest.raises(LeveretError, match="read some of its ids differently"):
        train(small_job(), tmp_path, lambda ctx: role(ctx, {"11001": "11,001"} if ctx.role == "host" else {}))
