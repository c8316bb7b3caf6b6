import re
import stat

import pytest

from leveret.client.registry import RegistryClient
from leveret.stack import tls
from leveret.stack.kit import CA_FILE
from leveret_core.errors import InputError, RefusedError, UnreachableError
from leveret_core.site.keys import Keys
from leveret_registry import access
from tests.registry.bench import PARTIES, VERTICAL, Bench, card


def test_a_job_and_its_model_are_seen_by_its_parties_its_submitter_and_the_operator_only(bench):
    bench.train("j")
    bench.bank.set_alias("credit", "champion")
    for client in (bench.bank, bench.bureau, bench.analyst, bench.operator):
        assert client.jobs() == [client.job("j")]
        assert client.models()[0]["latest"]["job"] == "j"
        assert client.download("credit@champion", "native").content == b"bank's part of j"
    assert (bench.outsider.jobs(), bench.outsider.models(), bench.outsider.job("j")) == ([], [], None)
    for path in (
        "",
        "/versions",
        "/versions/1",
        "/versions/champion/download",
        "/versions/1/manifest",
        "/alias-log",
    ):
        hidden = bench.http("GET", f"/v1/models/credit{path}", "outsider")
        absent = bench.http("GET", f"/v1/models/absent{path}", "outsider")
        assert (hidden.status_code, hidden.text.replace("credit", "absent")) == (404, absent.text)


def test_a_party_sees_only_the_versions_that_it_took_part_in(bench):
    bench.train("with")
    bench.train("without", parties={"bank": "guest", "outsider": "host"}, parent="credit/1")
    bench.bank.set_alias("credit/2", "champion")
    model = bench.bureau.model("credit")
    assert (model["latest"]["version"], model["version_count"], model["aliases"]) == (1, 1, {})
    assert (bench.bureau.version("credit")["lineage"]["children"], bench.bureau.alias_log("credit")) == (
        [],
        [],
    )
    for ref in ("credit/2", "credit@champion"):
        with pytest.raises(InputError, match=r"Its newest version is 1\.$"):
            bench.bureau.download(ref, "native")


def test_a_vertical_part_goes_to_its_owner_only(bench):
    bench.train("j", VERTICAL)
    assert bench.bank.download("credit").content == b"bank's part of j"
    assert bench.bureau.download("credit").content == b"bureau's part of j"
    for client in (bench.analyst, bench.operator):
        with pytest.raises(RefusedError, match="for its owner only"):
            client.download("credit")


def test_every_route_under_v1_needs_a_token():
    with Bench() as bench:
        paths = bench.http("GET", "/openapi.json", None).json()["paths"]
        routes = [(verb, path) for path in paths if path.startswith("/v1") for verb in paths[path]]
        assert ("get", "/v1/models/{name}/versions/{v}/download") in routes
        for verb, path in routes:
            assert paths[path][verb]["security"] == [{"token": []}]
            for headers in ({}, {"Authorization": "Bearer wrong"}):
                answer = bench.http(verb, re.sub(r"\{\w+\}", "1", path), None, headers)
                assert (answer.status_code, answer.headers["Content-Type"]) == (
                    401,
                    "application/problem+json",
                )


def test_members_come_and_tokens_go_without_a_restart():
    with Bench() as bench:
        path, theirs = bench.settings.access_file, Keys.generate("insurer").card
        token = access.grant(path, "insurer", theirs)
        assert token not in path.read_text()
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        with RegistryClient(bench.url, token) as insurer:
            assert insurer.members()["insurer"] == theirs
            access.revoke(path, "insurer")
            with pytest.raises(UnreachableError, match="does not know this token"):
                insurer.jobs()
        assert "insurer" in bench.bank.members()
        access.remove(path, "insurer")
        assert set(bench.bank.members()) == set(access.cards(path)) == set(PARTIES)
        with pytest.raises(InputError, match="This card is insurer's"):
            access.grant(path, "bank", theirs)

        path.write_text("{ half a file")
        with pytest.raises(UnreachableError, match="cannot read its access file"):
            bench.bank.jobs()
        with pytest.raises(InputError, match="access file"):
            bench.report("bank", "comes-again")


def test_bodies_past_their_limit_are_refused_whether_or_not_they_state_their_length():
    with Bench(max_upload_bytes=3_000_000) as bench:
        bench.train("j", content=bytes(3_000_000))
        with pytest.raises(InputError, match="limit of 3,000,000 bytes"):
            bench.bank.put_part("j", bytes(3_000_001))
        assert bench.http("PUT", "/v1/jobs/j/part", content=iter([bytes(2_000_000)] * 2)).status_code == 413
        assert bench.http("PUT", "/v1/jobs/j/card", content=b" " * 2_000_000).json()["code"] == "too_large"
        assert len(bench.objects()) == 1


def test_malformed_requests_get_a_problem_and_never_a_server_error(bench):
    bench.train("j")
    template = card().model_dump_json().replace('"metrics":{}', '"metrics":%s')
    for verb, path, body in [
        ("GET", "/v1/nothing", None),
        ("POST", "/v1/jobs", None),
        ("GET", "/v1/jobs/nul%00", None),
        ("GET", "/v1/jobs?limit=0", None),
        ("GET", "/v1/jobs?cursor=99999999999999999999", None),
        ("GET", "/v1/models?cursor=%00", None),
        ("GET", "/v1/models/credit/versions/1/download?wait=nan", None),
        ("GET", "/pages/%2e%2e/settings.py", None),
        ("PUT", "/v1/models/credit/aliases/a", '{"version": true}'),
        ("PUT", "/v1/models/credit/aliases/a", '{"verison": 1}'),
        ("PUT", "/v1/models/credit/aliases/a", '{"\\ud800": 1}'),
        ("PUT", "/v1/models/credit/aliases/a", "[" * 100_000),
        ("PATCH", "/v1/models/credit/versions/1", '{"description": "\\ud800"}'),
        ("PUT", "/v1/jobs/j/card", template % '{"a": {"b": "\\ud800"}}'),
        ("PUT", "/v1/jobs/j/card", template % ('{"a": ' * 300 + "1" + "}" * 300)),
    ]:
        answer = bench.http(verb, path, content=body)
        assert answer.is_client_error, (path, body)
        assert answer.headers["Content-Type"] == "application/problem+json"
        assert answer.json()["detail"]


def test_metrics_count_what_there_is_and_name_none_of_it(bench):
    bench.train("secret-job", name="secret-model", content=b"12345")
    bench.bank.version("secret-model")
    bench.http("GET", "/secret-path")
    text = bench.http("GET", "/metrics", None).text
    assert not re.search("secret|bank|bureau", text)
    assert 'requests_total{route="/v1/models/{name}/versions/{v}",status="200"} 1.0' in text
    assert [bench.metric(name) for name in ('jobs{state="succeeded"}', "versions", "stored_bytes")] == [
        1,
        1,
        5,
    ]


def test_tls_works_with_the_right_authority_and_name_only(tmp_path):
    for authority in ("ours", "theirs"):
        tls.make_authority(tmp_path / authority)
    tls.certify(tmp_path / "ours", tmp_path, ["127.0.0.1"])
    ours, theirs = tmp_path / "ours" / CA_FILE, tmp_path / "theirs" / CA_FILE
    with Bench(tls_cert=tmp_path / "public.crt", tls_key=tmp_path / "private.key", ca_file=ours) as bench:
        assert bench.url.startswith("https://")
        assert bench.bank.download(bench.train("j", content=b"abc"), "native").content == b"abc"
        for url, ca_file, reason in [
            (bench.url, theirs, "untrusted certificate"),
            (bench.url.replace("127.0.0.1", "localhost"), ours, "untrusted certificate"),
            (bench.url.replace("https", "http"), None, "cannot be reached"),
        ]:
            with (
                RegistryClient(url, "token", ca_file) as client,
                pytest.raises(UnreachableError, match=reason),
            ):
                client.jobs()
