"""The token, bad requests, limits and the command line."""

import json
import logging
import shlex
import signal
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from leveret.serve.server import Port
from leveret.stack import tls
from leveret_core import limits
from leveret_core.errors import InputError
from tests.support.servers import eventually
from tests.support.serving import TOKEN, command, problem

ROW = {"id": "x", "a": 1, "b": 2, "c": 3, "d": 4, "e": None}


def test_only_the_token_opens_predict(horizontal):
    url = horizontal.base_url.join("/v1/predict")
    for header in (
        None,
        "Bearer",
        f"Bearer {TOKEN}x",
        f"Bearer {TOKEN[:-1]}",
        f"Basic {TOKEN}",
        b"Bearer \xff",
    ):
        with httpx.Client(verify=False) as stranger:
            answer = stranger.post(
                url, json={"rows": [ROW]}, headers={"Authorization": header} if header else {}
            )
        assert problem(answer, 401)["code"] == "unauthorized"
        assert answer.headers["WWW-Authenticate"] == "Bearer"
    assert 'leveret_serve_requests_total{status="401"} 6.0' in horizontal.get("/metrics").text
    assert horizontal.predictions(ROW)[0]["status"] == "ok"


def test_the_server_describes_itself(horizontal, horizontal_model):
    assert horizontal.get("/healthz").json() == {"status": "ok"}
    assert horizontal.get("/readyz").json() == {"status": "ready", "model": horizontal_model}
    assert horizontal.ask().json() == {"model": horizontal_model, "predictions": []}
    route = horizontal.get("/openapi.json").json()["paths"]["/v1/predict"]["post"]
    assert "rows" in route["requestBody"]["content"]["application/json"]["schema"]["properties"]
    assert route["security"]
    assert problem(horizontal.get("/v1/predict"), 405)["code"] == "method_not_allowed"
    assert problem(horizontal.get("/predict"), 404)["code"] == "not_found"


def body(*rows):
    return json.dumps({"rows": rows})


def test_bad_requests_are_explained_and_never_logged(horizontal, caplog):
    caplog.set_level(logging.INFO)
    misspelt = {"ee" if name == "e" else name: value for name, value in ROW.items()}
    for content, status, message in [
        ("", 400, "Invalid JSON"),
        (b'{"rows": [{"a": "secret\xff"}]}', 400, "Invalid JSON"),
        ('{"rows": ' + "[" * 100_000, 400, "Invalid JSON"),
        ('[{"id": "secret"}]', 422, "must look like"),
        ('{"rows": ["secret"]}', 422, "must look like"),
        (body(ROW, {**ROW, "b": ["secret"]}), 422, "Row 2: 'b' must be a number, text"),
        (body(ROW, {**ROW, "b": "secret"}), 422, "Data row 2, column 'b': 'secret'"),
        (body({**ROW, "b": float("inf")}), 422, "column 'b'"),
        (body(ROW, misspelt), 422, "Row 2 lacks 'e'. Give every column, with null for a gap. It has 'ee'"),
        (body({"id": "secret"}), 422, "Row 1 lacks 'a', 'b', 'c', 'd', 'e'"),
        (body({**ROW, "A": 1}), 422, "names a column twice"),
        (body({**ROW, "id": None}), 422, "the id 'id' is empty"),
        (body({**ROW, "id": 1e20}), 422, "floating-point"),
        (body(ROW, {name: 1 for name in "abcde"}), 422, "Give every row an 'id'"),
        (body({**ROW, "id": "secret" * 200}), 422, "longer than 1000 characters"),
        (body(*[ROW] * (limits.SERVING_ROWS + 1)), 413, "at most 1000 rows"),
        (" " * (limits.SERVING_BODY_BYTES + 1), 413, "at most 4 MiB"),
        (iter([b" " * limits.MIB] * 5), 413, "at most 4 MiB"),
    ]:
        assert message in problem(horizontal.post("/v1/predict", content=content), status)["detail"]
    assert len(horizontal.predictions(*[ROW] * limits.SERVING_ROWS)) == limits.SERVING_ROWS
    assert horizontal.post("/v1/predict", content=body(ROW).encode("utf-8-sig")).is_success
    assert "secret" not in caplog.text


def test_a_stuck_server_sheds_load_and_gives_up_on_time(horizontal, monkeypatch):
    version, entered, release = horizontal.service.version, threading.Event(), threading.Event()
    predict = version.predict
    monkeypatch.setattr(
        version, "predict", lambda batch: entered.set() or (release.wait() and predict(batch))
    )
    with ThreadPoolExecutor(1) as pool, monkeypatch.context() as patch:
        first = pool.submit(horizontal.ask, ROW)
        entered.wait()
        patch.setattr(limits, "SERVING_REQUESTS", 1)
        shed = horizontal.ask(ROW)
        patch.setattr(limits, "SERVING_REQUESTS", 2)
        patch.setattr(limits, "SERVING_SECONDS", 1)
        late = horizontal.ask(ROW)
        release.set()
    assert (problem(shed, 503)["code"], shed.headers["Retry-After"]) == ("overloaded", "1")
    assert problem(late, 503)["code"] == "timeout"
    assert first.result().is_success and horizontal.ask(ROW).is_success
    assert 'leveret_serve_rows_total{status="ok"} 2.0' in horizontal.get("/metrics").text


def test_a_taken_port_and_a_bad_certificate_are_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="already in use"):
        Port("127.0.0.1", taken.getsockname()[1])
    (pem := tmp_path / "empty.pem").touch()
    with pytest.raises(InputError, match="together"):
        Port("127.0.0.1", 0, pem)
    with pytest.raises(InputError, match="PEM certificate"):
        Port("127.0.0.1", 0, pem, pem)


def test_embedded_serving_prints_a_request_that_works_and_stops_on_sigterm(space, horizontal_model, tmp_path):
    tls.make_authority(tmp_path)
    tls.certify(tmp_path, tmp_path, ["127.0.0.1"])
    secure = "--tls-cert", tmp_path / "public.crt", "--tls-key", tmp_path / "private.key"
    with command(horizontal_model, "--home", space.home, *secure) as (process, url):
        assert url.startswith("https://127.0.0.1:")
        process.stdout.readline()
        curl = shlex.split(process.stdout.readline())
        assert curl[:2] == ["curl", f"{url}/v1/predict"]
        headers = dict(curl[at + 1].split(": ") for at, word in enumerate(curl) if word == "-H")
        trust = ssl.create_default_context(cafile=tmp_path / tls.CA_FILE)
        answer = httpx.post(curl[1], headers=headers, content=curl[-1], verify=trust, timeout=60)
        assert answer.json()["predictions"][0]["status"] == "ok"
        process.send_signal(signal.SIGTERM)
        eventually(lambda: process.poll() is not None)
        assert process.returncode == 0
        assert headers["Authorization"].split()[1] not in process.stderr.read()
