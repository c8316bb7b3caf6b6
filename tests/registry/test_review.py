"""The record of changes, guarded moves, searching, and the best of comparable versions."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from leveret_core.errors import InputError, RefusedError
from leveret_core.jobs.manifest import Privacy
from leveret_core.jobs.private import Spent
from leveret_registry import changes, search
from leveret_registry.database import Database
from leveret_registry.paging import Page
from tests.registry.bench import VERTICAL, event, validated


def test_every_change_is_recorded_for_those_who_may_see_its_version(bench):
    bench.train("shared"), bench.train("apart", parties={"bank": "guest", "outsider": "host"})
    bench.bank.describe("credit/1", "a \0 é", {"stage": "trial", "absent": None})
    bench.bank.describe("credit/1", "a \0 é", {"stage": None})
    bench.bank.set_alias("credit/2", "live")
    with pytest.raises(RefusedError):
        bench.bank.delete_version("credit/2")
    bench.bank.delete_version("credit/1")

    def seen(client):
        return [
            tuple(one[key] for key in ("kind", "subject", "version", "from", "to", "by"))
            for one in client.changes("credit")
        ]

    assert seen(bench.bureau) == [
        ("deletion", None, 1, None, None, "bank"),
        ("tag", "stage", 1, "trial", None, "bank"),
        ("tag", "stage", 1, None, "trial", "bank"),
        ("description", None, 1, "", "a \0 é", "bank"),
    ]
    assert seen(bench.outsider) == [("alias", "live", 2, None, 2, "bank")]
    assert (len(seen(bench.bank)), len(bench.bank.alias_log("credit"))) == (5, 1)
    with pytest.raises(InputError, match="it was deleted by bank on 2"):
        bench.bureau.version("credit/1")
    assert "deleted" not in bench.http("GET", "/v1/models/credit/versions/1", "outsider").text
    assert bench.http("GET", "/v1/models/credit/changes", "converter").status_code == 404


def test_of_moves_that_expect_the_same_version_only_one_is_made(bench):
    for job in "abcd":
        bench.train(job)
    bench.bank.set_alias("credit/1", "live", expected=0)
    with ThreadPoolExecutor() as pool:
        moves = [pool.submit(bench.bank.set_alias, f"credit/{number}", "live", 1) for number in (2, 3, 4)]
    assert sorted(getattr(move.exception(), "code", "") for move in moves) == [
        "",
        "alias_moved",
        "alias_moved",
    ]
    assert bench.http("DELETE", "/v1/models/credit/aliases/live?expected=1").status_code == 409
    for deleted in (False, True):
        if deleted:
            bench.bank.delete_version("credit/1")
        last = bench.bank.model("credit")["last_moves"]["live"]
        assert (last["from"], last["from_deleted"]) == (1, deleted)


def test_a_search_finds_only_what_the_caller_may_see(bench):
    bench.train("one", name="b_x"), bench.train("two", VERTICAL, name="a-x")
    bench.train("three", name="b_x", parties={"bank": "guest", "outsider": "host"})
    bench.report("bank", "odd", name="\0", kind="profile")
    bench.bank.set_alias("b_x/2", "live")

    def found(path, as_="bank"):
        return [
            one.get("job") or one["name"] for one in bench.http("GET", f"/v1/{path}", as_).json()["items"]
        ]

    assert found("jobs?q=_X") == found("jobs?q=b_x/") == ["three", "one"]
    assert found("jobs?q=%25") == found("jobs?party=outsider", "bureau") == []
    assert found("jobs?kind=profile") == found("jobs?q=od") == ["odd"]
    assert (found("models"), found("models?order=newest")) == (["a-x", "b_x"], ["b_x", "a-x"])
    assert found("models?order=newest&cursor=3") == found(f"models?algorithm={VERTICAL}") == ["a-x"]
    assert found("models?aliased=true") == found("models?party=outsider") == ["b_x"]
    assert found("models?aliased=true", "bureau") == found("models?party=outsider", "bureau") == []
    assert bench.http("GET", "/v1/jobs?q=%00").status_code == 422


def test_versions_are_ranked_only_against_their_like(bench):
    for auc in (0.7, 0.8, 0.8):
        validated(bench, "m", {"auc": auc}, rate=auc)
    for unlike in (
        {"data": "other"},
        {"validation_fraction": 0.3},
        {"task": "multi"},
        {"positive_label": "no"},
    ):
        validated(bench, "m", {"auc": 0.9}, **unlike)
    for rmse in (2.0, 3.0):
        validated(bench, "m", {"rmse": rmse}, task="regression")
    for job, split in [("a", "validate"), ("b", "validate"), ("c", "train")]:
        bench.train(job, name="m", about={"metrics": {split: {"auc": 1.0}}})
    sets = bench.http("GET", "/v1/models/m/standings").json()["sets"]
    assert [one["versions"] for one in sets] == [[1, 2, 3], [4], [5], [6], [7], [8, 9], [10], [11]]
    assert (sets[0]["best"], sets[5]["best"]) == ([2, 3], [8])
    assert bench.http("GET", "/v1/models/m/standings", "outsider").status_code == 404


def test_a_version_that_was_scored_without_a_client_is_ranked_only_with_others_that_were(bench):
    two = {party: {"dataset": "rows", "label": "y"} for party in ("bank", "bureau")}
    three = two | {"outsider": two["bank"]}
    validated(bench, "m", {"auc": 0.7})
    validated(bench, "m", {"auc": 0.7}, details={"absent": ["bureau"], "uncounted": []})
    validated(bench, "m", {"auc": 0.9}, details={"absent": [], "uncounted": ["bureau"]})
    for _ in range(2):
        validated(bench, "m", {"auc": 0.8}, details={"uncounted": ["outsider"]}, parties=three)
    sets = bench.http("GET", "/v1/models/m/standings").json()["sets"]
    assert [one["versions"] for one in sets] == [[1, 2], [3], [4, 5]]


def test_noisy_scores_are_ranked_with_no_other(bench):
    spent = Spent(epsilon=1, delta=1e-5, promised_epsilon=1, rdp_order=20)
    for one in (None, spent, spent, None):
        validated(bench, "m", {"auc": 0.7}, privacy=Privacy(encryption="masks", differential_privacy=one))
    sets = bench.http("GET", "/v1/models/m/standings").json()["sets"]
    assert [one["versions"] for one in sets] == [[1, 4], [2], [3]]


def test_the_registry_gives_no_evaluation_of_what_it_cannot_read(bench):
    bench.train("sealed", VERTICAL), bench.train("junk")
    asked = [("bank", 1), ("bank", 2), ("outsider", 2)]
    answers = [bench.http("GET", f"/v1/models/credit/versions/{v}/evaluation", who) for who, v in asked]
    assert [one.status_code for one in answers] == [403, 422, 404]


def test_earlier_moves_stay_in_the_record_and_earlier_jobs_can_be_searched(database_url):
    with contextlib.closing(Database(database_url)) as database:
        with database.writing() as connection:
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", "leveret_registry:migrations")
            command.upgrade(config, "3")
            for statement in (
                "models VALUES ('credit', 'bank', 1)",
                "alias_moves (name, alias, number, moved_by, at) VALUES ('credit', 'live', 1, 'bank', 5)",
                "jobs (id, state, facts, summary, model) VALUES ('j', '', :facts, :summary, 'credit/1')",
            ):
                values = {"facts": event("j").facts.model_dump_json(), "summary": '{"history": []}'}
                connection.execute(sa.text(f"INSERT INTO {statement}"), values)
        database.upgrade()
        with database.writing() as connection:
            changes.record(connection, "credit", "deletion", "bank", number=1)
            record = changes.listing(connection, "credit", "operator", Page())["items"]
            moves = changes.alias_moves(connection, "credit", "bank", Page())["items"]
            wanted = search.Search("cred", algorithm="homo_lr")
            found = search.find_jobs(connection, "operator", wanted, None, "train", False, Page())["items"]
    assert moves == [{"alias": "live", "from": None, "to": 1, "by": "bank", "at": 5}]
    assert ([one["kind"] for one in record], len(found)) == (["deletion", "alias"], 1)
