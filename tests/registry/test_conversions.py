import hashlib
import io
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from leveret_core.errors import InputError, RefusedError, UnreachableError
from leveret_core.jobs.conversions import ConversionRequest
from leveret_registry import conversions
from tests.registry.bench import FORMATS, VERTICAL
from tests.support.servers import eventually

DOWNLOAD = "/v1/models/credit/versions/latest/download"
REQUEST = ConversionRequest(name="credit", number=1, format="sklearn")


def test_twenty_simultaneous_downloads_cause_one_conversion_which_is_kept(bench, monkeypatch):
    monkeypatch.setattr(conversions, "UNANSWERED_SECONDS", 600)
    bench.train("j", content=b"abc")
    together = threading.Barrier(20)
    requests = bench.start_converter()

    def fetch(name):
        together.wait()
        return bench.bureau.download("credit", name)

    with ThreadPoolExecutor(20) as pool:
        files = list(pool.map(fetch, [None, "sklearn", "scikit-learn", " SKLearn"] * 5))
    assert {(f.content, f.filename, f.format, f.manifest) for f in files} == {
        (b"cba", "sklearn.joblib", "sklearn", None)
    }
    assert bench.metric('conversions_total{outcome="requested"}') == 1
    bench.restart()
    assert bench.http("GET", DOWNLOAD + "?wait=0").content == b"cba"
    assert requests == [REQUEST]
    assert bench.converter.begin_conversion(REQUEST) is None
    (made,) = bench.bank.version("credit")["lineage"]["conversions"]
    assert (made["format"], made["size"], made["sha256"]) == (
        "sklearn",
        3,
        hashlib.sha256(b"cba").hexdigest(),
    )


def test_a_download_waits_for_the_first_converter_ever(bench):
    bench.train("j", content=b"abc")
    waiting = bench.http("GET", DOWNLOAD + "?wait=0.2")
    assert (waiting.status_code, waiting.headers["Retry-After"]) == (202, "2")
    with pytest.raises(UnreachableError, match=r"not converted within 0\.1 s. No converter has reported"):
        bench.bank.download("credit", timeout=0.1)
    with ThreadPoolExecutor() as pool:
        download = pool.submit(bench.bank.download, "credit")
        bench.start_converter()
        assert download.result().content == b"cba"


def test_a_request_that_no_converter_answers_is_published_again(bench, monkeypatch):
    monkeypatch.setattr(conversions, "UNANSWERED_SECONDS", 0.2)
    bench.train("j", content=b"abc")
    requests = bench.start_converter(lambda request: len(requests) > 1 and bench.reverse(request))
    assert bench.bank.download("credit").content == b"cba"
    assert requests[:2] == [REQUEST, REQUEST]


def test_a_request_published_again_does_not_lose_a_slow_converters_manifest(bench):
    bench.train("j")
    bench.converter.announce(FORMATS)
    bench.http("GET", DOWNLOAD + "?wait=0")
    bench.converter.begin_conversion(REQUEST)
    bench.http("PUT", "/v1/converter/credit/1/sklearn/manifest", "converter", content=b"{}")
    bench.converter.announce(FORMATS)
    bench.http("GET", DOWNLOAD + "?wait=0")
    assert bench.metric('conversions_total{outcome="requested"}') == 2
    bench.converter.put_conversion(REQUEST, b"file")
    assert bench.bank.download("credit").manifest == b"{}"


def test_a_failure_gives_its_reason_blocks_nothing_and_is_not_for_ever(bench, monkeypatch):
    def work(request):
        if len(requests) == 1:
            bench.converter.fail_conversion(request, "Out of memory.")
        else:
            bench.reverse(request)

    monkeypatch.setattr(conversions, "FAILURE_SECONDS", 600)
    bench.train("j", content=b"abc")
    requests = bench.start_converter(work)
    for _ in range(2):
        with pytest.raises(InputError, match=r"credit/1 could not be converted to sklearn\. Out of memory"):
            bench.bank.download("credit")
    assert bench.bank.download("credit", "onnx").filename == "model.onnx"
    bench.converter.announce(FORMATS)
    assert bench.bank.download("credit").content == b"cba"


def test_a_model_that_keeps_killing_the_converter_fails_and_leaves_the_queue(bench):
    bench.train("j", content=b"abc")
    bench.converter.announce(FORMATS)
    bench.http("GET", DOWNLOAD + "?wait=0")
    assert [bench.converter.begin_conversion(REQUEST) for _ in range(4)] == [b"abc", b"abc", b"abc", None]
    with pytest.raises(InputError, match="began 3 times and never finished"):
        bench.bank.download("credit")


def test_an_impossible_pair_lists_the_possible_formats(bench):
    bench.train("vertical", VERTICAL, name="split")
    with pytest.raises(InputError, match=r"is a vertical model.*formats are: native\.$"):
        bench.bank.download("split", "onnx")
    bench.train("j")
    bench.converter.announce(FORMATS)
    answer = bench.http("GET", DOWNLOAD + "?format=lightgbm")
    assert (answer.status_code, answer.json()["formats"]) == (422, ["sklearn", "tensorflow", "native"])
    with pytest.raises(InputError, match="Did you mean 'sklearn'"):
        bench.bank.download("credit", "sklern")
    assert bench.bank.version("credit")["formats"] == ["sklearn", "tensorflow", "native"]


def test_a_folder_comes_as_a_zip_with_its_manifest_and_unpacks_only_itself(bench, tmp_path):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("saved_model/graph.pb", "graph")
        archive.writestr("../elsewhere", "stray")
    bench.train("j")
    bench.start_converter(lambda request: bench.converter.put_conversion(request, packed.getvalue(), b"{}"))
    download, out = bench.bank.download("credit", "tf"), tmp_path / "out"
    assert (download.filename, download.save(out)) == ("saved_model.zip", out / "saved_model")
    written = {str(path.relative_to(out)): path.read_text() for path in out.rglob("*") if path.is_file()}
    assert written == {"saved_model/graph.pb": "graph", "tensorflow.manifest.json": "{}"}


def test_a_damaged_conversion_is_made_again_but_a_damaged_bundle_is_named(bench):
    def damage(content):
        next(path for path in bench.objects() if path.read_bytes() == content).write_bytes(b"rot")

    bench.train("j", content=b"abc")
    requests = bench.start_converter(lambda request: bench.reverse(request, b"{}"))
    bench.bank.download("credit")
    for content in (b"cba", b"{}"):
        damage(content)
        again = bench.bank.download("credit")
        assert (again.content, again.manifest) == (b"cba", b"{}")
    assert len(requests) == 3
    damage(b"abc")
    with pytest.raises(InputError, match="fails its checksum"):
        bench.bank.download("credit", "onnx")


def test_a_converter_reads_only_what_is_wanted_and_nobody_else_converts(bench):
    bench.train("j")
    assert bench.converter.begin_conversion(REQUEST) is None
    assert (bench.converter.models(), bench.converter.jobs()) == ([], [])
    bench.converter.put_conversion(REQUEST, b"unasked")
    assert bench.bank.version("credit")["lineage"]["conversions"] == []
    for attempt in (lambda: bench.bank.announce([]), lambda: bench.operator.put_conversion(REQUEST, b"x")):
        with pytest.raises(RefusedError, match="Only a converter"):
            attempt()


def test_a_waiting_download_is_told_to_come_back_when_the_registry_stops(bench):
    bench.train("j")
    requests = bench.start_converter(lambda request: None)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(bench.http, "GET", DOWNLOAD)
        eventually(lambda: requests)
        bench.registry.stopping.set()
        assert waiting.result(30).status_code == 202
