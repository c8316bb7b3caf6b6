"""One version's page: its files, its privacy card, and text that users wrote."""

from playwright.sync_api import expect

from leveret_core.jobs.events import Failure
from leveret_core.jobs.manifest import Privacy
from tests.registry.bench import FORMATS
from tests.registry.pages.browsing import DESK, PHONE, button, check_access, go, panel, visit

MARKUP = '<img src=x onerror="alert(1)"><b>bold</b>'
TOO_WIDE = """[...document.querySelectorAll("html, .panel, .cards")]
    .filter((box) => box.scrollWidth > box.clientWidth + 1).map((box) => box.textContent.slice(0, 40))"""


def test_files_are_named_by_version_and_a_missing_converter_locks_nothing(page, bench):
    bench.train("file-1", content=b"one", name="file")
    bench.train("file-2", content=b"two", name="file", parent="file/1")
    bench.converter.announce(FORMATS)
    visit(page, bench, "models/file%40latest", "analyst")
    files = panel(page, "Download")
    expect(panel(page, "Lineage")).to_contain_text("Started fromfile/1")
    expect(files).to_contain_text("leveret models download file/2 --out file-2")
    expect(files.get_by_role("button")).to_have_text(["scikit-learn", "TensorFlow", "Native bundle"])
    button(files, "scikit-learn").click()
    expect(files).to_contain_text("No converter has taken the request yet")
    with page.expect_download() as saving:
        button(files, "Native bundle").click()
    assert saving.value.suggested_filename == "file-2.zip"
    check_access(page)
    button(files, "Stop waiting").click()
    expect(files.get_by_role("status")).to_be_empty()

    def work(request):
        if request.format == "sklearn":
            bench.reverse(request, b"{}")
        else:
            bench.converter.fail_conversion(request, "This layer has no twin.")

    bench.start_converter(work)
    saved = []
    page.on("download", lambda file: saved.append(file))
    with page.expect_download(lambda file: "manifest" in file.suggested_filename):
        button(files, "scikit-learn").click()
    found = {file.suggested_filename: file.path().read_bytes() for file in saved}
    assert found == {"file-2.sklearn.joblib": b"owt", "file-2.sklearn.manifest.json": b"{}"}
    button(files, "TensorFlow").click()
    expect(files).to_contain_text("This layer has no twin.")


def test_what_users_wrote_stays_text_and_fits_however_long(page, bench):
    name, text = "n" * 100, MARKUP + "w" * 400
    metrics = {"train": {MARKUP: 1, "auc": MARKUP}}
    about = {
        "description": text,
        "warnings": [text],
        "metrics": {"train": {"auc": 0.9}, "validate": {"auc": 0.8, MARKUP: 1}},
        "privacy": Privacy(encryption=MARKUP),
    }
    bench.train("long", about=about, document={text: text}, parent="javascript:alert(1)", name=name)
    bench.bank.describe(name, tags={name: text}), bench.bank.set_alias(name, name)
    progress = {"warnings": [text], "datasets": {text: text}, "history": [{"loss": MARKUP, "train": 1}]}
    failure = Failure(code=MARKUP, party=MARKUP, message=text)
    bench.report(
        "bank", "bad", 1, "failed", progress | {"metrics": metrics}, failure, name=text, kind="train"
    )
    visit(page, bench, "models")
    for route, title, shown in [
        ("jobs", "Jobs", MARKUP),
        ("jobs/bad", text, MARKUP),
        ("models", "Models", name),
        (f"models/{name}", name, MARKUP),
        (f"models/{name}?compare=1,1", "Comparison", MARKUP),
        (f"models/{name}@{name}", f"{name}/1", MARKUP),
    ]:
        go(page, route)
        expect(page.locator("h1")).to_have_text(title)
        expect(page.locator("main")).to_contain_text(shown)
        assert page.locator("main img, main b, main a:not([href^='#/'])").count() == 0
        for size in (DESK, PHONE):
            page.set_viewport_size(size)
            assert page.evaluate(TOO_WIDE) == [], (route, size)
