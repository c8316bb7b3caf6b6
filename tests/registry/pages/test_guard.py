"""Who can reach `leveret ui`, and what the registry can put on its pages."""

import hashlib
import socket
import stat
import threading
from pathlib import Path
from urllib.request import url2pathname

import httpx
import pytest

from leveret.ui.server import serving
from leveret_core.errors import InputError
from leveret_registry.api.app import PAGES
from tests.support.servers import PATIENCE, eventually

CHECKS = "/local/models/pooled/versions/1/checks/"


@pytest.fixture
def http(local):
    headers = {"Authorization": f"Bearer {local.token}"}
    with httpx.Client(base_url=local.url, headers=headers, trust_env=False, timeout=PATIENCE) as client:
        yield client


def test_only_this_run_s_token_from_this_origin_opens_anything(http, space, local):
    for path in ("/v1/me", "/local/jobs/valued", "/local/as/bank/v1/me"):
        assert http.get(path, headers={"Origin": local.url}).status_code == 200
        for token in (
            "",
            f"Bearer {space.token}",
            f"Bearer {space.own_site('bank').registry_token}",
            b"Bearer \xe9",
        ):
            assert http.get(path, headers={"Authorization": token}).status_code == 401
        for foreign in (
            {"Host": "127.0.0.1.example.org"},
            {"Origin": "http://127.0.0.1:1"},
            {"Origin": "null"},
        ):
            assert http.get(path, headers=foreign).status_code == 403
    assert http.get("/", headers={"Host": "example.org"}).status_code == 403
    assert http.get(f"/reports/{'0' * 64}").status_code == 404
    assert stat.S_IMODE(Path(url2pathname(local.opener.removeprefix("file://"))).stat().st_mode) == 0o600
    with serving(space) as another:
        assert another.token != local.token


def test_the_registry_s_routes_keep_their_rules(http, space):
    assert http.get("/v1/me").json() == {"principal": "operator"}
    assert http.get("/healthz", headers={"Authorization": ""}).json() == {"status": "ok"}
    for prefix in ("", "/local/as/bureau", "/local/as/stranger"):
        assert http.put(f"{prefix}/v1/models/card/aliases/a", json={"version": 1}).status_code == 403
    assert not (space.home / "parties" / "stranger").exists()
    part = http.get("/local/as/bank/v1/models/card/versions/1/download")
    assert hashlib.sha256(part.content).hexdigest() == part.headers["X-Checksum-SHA256"]
    assert http.patch("/v1/models/card/versions/1", content=bytes(2_000_000)).status_code == 413
    assert http.post(CHECKS + "drift", json={"datasets": "../home/keys"}).status_code == 422


def test_no_answer_of_the_registry_can_run_as_a_page(http, space, monkeypatch):
    for kind in ("text/html", "text/javascript", "image/svg+xml"):
        headers = {"Content-Type": kind, "Content-Security-Policy": "", "Set-Cookie": "a=b", "Location": "/"}
        monkeypatch.setattr(
            space.registry, "relay", lambda *_, given=headers: httpx.Response(302, headers=given)
        )
        got = http.get("/metrics").headers
        assert (got["Content-Type"], got["X-Content-Type-Options"]) == ("application/octet-stream", "nosniff")
        assert "default-src 'none'" in got["Content-Security-Policy"]
        assert not {"set-cookie", "location"} & set(got)


def test_one_check_runs_at_a_time_and_a_fault_in_it_is_reported(http, monkeypatch):
    go_on = threading.Event()
    monkeypatch.setattr("leveret.client.drifting.drift", lambda *_: go_on.wait(PATIENCE) / 0)
    assert http.post(CHECKS + "drift", json={"datasets": "rows_bank"}).status_code == 202
    assert "drift of pooled/1 is still being made" in http.post(CHECKS + "report", json={}).json()["detail"]
    go_on.set()
    eventually(lambda: http.get(CHECKS + "drift").json()["state"] == "failed")


def test_a_port_in_use_is_explained(space):
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(InputError, match="Give another --port"),
        serving(space, taken.getsockname()[1]),
    ):
        pass


def test_preact_is_as_its_makers_built_it():
    digest = hashlib.sha256((PAGES / "preact" / "preact.mjs").read_bytes()).hexdigest()
    assert digest in (PAGES / "preact" / "README.md").read_text()
