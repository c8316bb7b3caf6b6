"""One browser, one tab, one registry and one embedded home for all tests of the pages.

A test that changes a model uses a name of its own.
"""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from leveret.stack.embedded import Embedded
from leveret.ui.server import serving
from leveret_core.jobs.parse import parse_job
from tests.registry.bench import Bench
from tests.registry.pages.browsing import DESK, PATIENCE_MS
from tests.support import jobs


@pytest.fixture(scope="package")
def tab():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on PATH.")
    quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
    quiet.append("--js-flags=--no-turbofan --no-maglev")  # Optimising axe costs more than it saves.
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=quiet) as browser,
    ):
        tab = browser.new_page(timezone_id="Europe/Berlin", viewport=DESK)
        tab.faults, tab.origins = [], set()
        tab.set_default_timeout(PATIENCE_MS)
        tab.on("pageerror", lambda error: tab.faults.append(error))
        tab.on("console", lambda line: "Failed to load resource" in line.text or tab.faults.append(line.text))
        tab.on(
            "request", lambda call: any(one in call.url for one in tab.origins) or tab.faults.append(call.url)
        )
        yield tab


@pytest.fixture
def page(tab):
    """The tab, which fails its test on a script error, a blocked resource or a call to another host."""
    tab.faults.clear()
    tab.set_viewport_size(DESK)
    yield tab
    tab.evaluate("document.querySelector('.account button')?.click()")
    assert tab.faults == []


@pytest.fixture(scope="package")
def bench():
    with Bench() as started:
        yield started


@pytest.fixture(scope="package")
def space(tmp_path_factory):
    """A profile, a scorecard `card` and a horizontal model `pooled`, from real jobs."""
    folder = tmp_path_factory.mktemp("pages")
    held_out = {"validation_fraction": 0.5}
    card = jobs.vertical_regression("card", scorecard={"points": 600}, baseline=True) | held_out
    pooled = jobs.light("pooled", "bank", "bureau")
    with Embedded(folder / "home", jobs.write_data(folder / "data")) as space:
        for name, kind, document in (
            ("valued", "profile", card),
            ("card", "train", card),
            ("pooled", "train", pooled),
        ):
            job = parse_job(document)
            assert space.run(job, space.request(job, kind, name))["error"] is None
        yield space


@pytest.fixture(scope="package")
def local(space):
    with serving(space) as pages:
        yield pages
