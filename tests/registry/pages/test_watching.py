"""Signing in, finding jobs and models, and following them."""

import re

import pytest
from playwright.sync_api import expect

from leveret_core.jobs.events import Failure
from leveret_registry import access
from tests.registry.bench import VERTICAL
from tests.registry.pages.browsing import PHONE, button, check_access, go, panel, visit


def epochs(*losses):
    return [
        {"epoch": n, "loss": loss, "validate": {"auc": 0.7, "ks": n / 10}} for n, loss in enumerate(losses, 1)
    ]


def test_signing_in_takes_a_good_token_and_lasts_until_it_is_revoked(page, bench):
    bench.train("first", name="first")
    page.origins.add(bench.url)
    front = page.goto(bench.url)
    assert "default-src 'none'; script-src 'self'" in front.headers["content-security-policy"]
    for token, reason in [("wrong", "does not know this token"), ("né", "not a token")]:
        page.get_by_label("Token").fill(token)
        button(page, "Sign in").click()
        expect(page.get_by_role("alert")).to_contain_text(reason)
    check_access(page)
    page.get_by_label("Token").fill(f" {bench.tokens['bureau']} ")
    page.keyboard.press("Enter")
    expect(page.get_by_role("link", name="first")).to_be_visible()
    button(page, "Sign out").click()
    assert page.evaluate("[sessionStorage.length, localStorage.length, document.cookie]") == [0, 0, ""]

    page.goto(f"{bench.url}/#token={bench.tokens['outsider']}")
    expect(page.locator("main")).to_contain_text("No jobs yet")
    assert page.url == f"{bench.url}/#/jobs"
    go(page, "models/first")
    expect(page.locator("main")).to_contain_text("no model 'first' that outsider may see")
    access.revoke(bench.settings.access_file, "outsider")
    expect(page.get_by_role("alert")).to_contain_text("does not know this token")


def test_a_job_is_followed_live_through_an_outage_to_its_failure(page, bench):
    def report(*how, signer="bank", **more):
        bench.report(signer, "live", *how, name="live", **more)

    report(1, "queued", {"details": {"estimate": {"steps": 120, "seconds": 90, "bytes": 3e9}}})
    visit(page, bench, "jobs?state=queued")
    page.get_by_role("link", name="live").click()
    expect(page.locator("h1 + .badge")).to_have_text("Queued")
    expect(page.locator("h1")).to_be_focused()
    expect(page.locator(".notice.busy")).to_contain_text("120 steps in about 1 min 30 s, with 3.0 GB")

    far = {"steps": 30, "total_steps": 120, "bytes_sent": 2_000_000, "phase": "training"}
    report(1, signer="bureau", progress=far | {"steps": 29, "bytes_sent": 500_000})
    report(2, progress=far | {"history": epochs(0.7, None, 0.5)})
    dots = panel(page, "Loss").locator("circle")
    expect(dots).to_have_count(2)
    with page.expect_response(re.compile(r"/v1/jobs/live\?history_from=2")):
        report(3, progress=far | {"history": epochs(0.7, None, 0.5, 0.4)})
    expect(dots).to_have_count(3)
    heights = [float(dot.get_attribute("cy")) for dot in dots.all()]
    assert (heights[1] - heights[0]) / (heights[2] - heights[0]) == pytest.approx(2 / 3)
    assert heights == sorted(heights)
    expect(page.get_by_role("row", name="bureau")).to_contain_text("Training · 29 of 120 steps")
    expect(page.locator(".figures")).to_contain_text("Traffic2.5 MBAttempts1")
    page.get_by_label("Metric", exact=True).select_option("ks")
    expect(panel(page, "Scores").locator("circle").last).to_have_text("Validation, epoch 4: 0.4000")
    check_access(page)

    page.context.set_offline(True)
    expect(page.locator("#outage")).to_have_text("The registry cannot be reached. Trying again.")
    expect(dots).to_have_count(3)
    report(4, "failed", error=Failure(code="party_lost", party="bureau", message="It is gone."))
    page.context.set_offline(False)
    expect(page.locator(".notice.bad")).to_have_text("Party lost, at bureauIt is gone.")
    expect(page.locator("#outage")).to_be_empty()


def test_an_absent_host_and_the_rounds_that_it_missed_are_shown_for_the_job_and_its_version(page, bench):
    periods = [
        {"first_round": 1, "last_round": 1, "clients": ["bank", "bureau", "outsider"]},
        {"first_round": 2, "last_round": 9, "clients": ["bank", "bureau"]},
    ]
    details = {"absent": ["outsider"], "participation": periods}
    roles = {"bank": "guest", "bureau": "host", "outsider": "host", "analyst": "arbiter"}
    facts = {"name": "fewer", "parties": roles}
    bench.report("bank", "fewer", progress={"details": details}, **facts)
    bench.report("outsider", "fewer", **facts)
    visit(page, bench, "jobs/fewer")
    expect(page.locator(".notice.warn")).to_have_text("AbsentThe job goes on without outsider.")
    expect(panel(page, "Parties").get_by_role("row", name="outsider")).to_contain_text("Absent")
    cells = panel(page, "Participation").locator("td")
    shown = ["1", "bank, bureau, outsider", "–", "2 to 9", "bank, bureau", "outsider"]
    expect(cells).to_have_text(shown)

    bench.train("fewer", progress={"details": details | {"uncounted": ["outsider"]}}, **facts)
    expect(page.locator(".notice.warn")).to_contain_text("ended without outsider")
    assert bench.bank.version("fewer")["lineage"]["participation"] == periods
    page.set_viewport_size(PHONE)
    page.get_by_role("link", name="Model fewer/1").click()
    expect(page.locator("h1")).to_have_text("fewer/1")
    expect(cells).to_have_text(shown)
    expect(panel(page, "Participation")).to_contain_text("metrics lack the rows of outsider.")
    check_access(page)


@pytest.mark.long_but_first
@pytest.mark.parametrize("jobs", [30, 300])
def test_a_job_is_found_among_many_and_the_search_is_in_the_address(page, bench, jobs):
    others = {"bank": "guest", "outsider": "host"}
    bench.report("bank", "needle", 1, "failed", name="many_needle", algorithm=VERTICAL, parties=others)
    for number in range(jobs):
        bench.report("bank", f"hay-{jobs}-{number}", 1, "cancelled", name=f"many-{number}")
    rows = page.locator("tbody tr")
    visit(page, bench, "jobs")
    page.get_by_label("Search").press_sequentially("MANY_")
    expect(rows).to_have_text([re.compile("many_needle")])
    assert page.url.endswith("#/jobs?q=MANY_")
    expect(page.get_by_label("Search")).to_be_focused()
    check_access(page)

    for label, value in [("State", "failed"), ("Party", "outsider"), ("Algorithm", VERTICAL)]:
        go(page, "jobs?q=many")
        expect(rows).to_have_count(25)
        page.get_by_role("combobox", name=label).select_option(value)
        expect(rows).to_have_text([re.compile("many_needle")])
    with page.expect_response(re.compile(r"/v1/jobs\?")) as listed:
        page.reload()
    assert "history" not in listed.value.json()["items"][0]
    expect(page.get_by_role("combobox", name="Algorithm")).to_have_value(VERTICAL)
    expect(page.get_by_label("Search")).to_have_value("many")

    page.get_by_role("combobox", name="Algorithm").select_option("")
    page.get_by_role("link", name="Older").click()
    expect(rows.first).to_contain_text(f"many-{jobs - 26}")
    bench.report("bank", f"late-{jobs}", name="many-late")
    page.get_by_role("link", name="Show the newest").click()
    expect(rows.first).to_contain_text("many-late")


def test_models_are_searched_with_the_newest_first(page, bench):
    for name, algorithm in [("shelf-a", VERTICAL), ("shelf-b", "homo_lr")]:
        bench.train(name, algorithm, about={"metrics": {"validate": {"auc": 0.75}}}, name=name)
    bench.bank.set_alias("shelf-a", "live")
    page.set_viewport_size(PHONE)
    visit(page, bench, "models?q=shelf")
    names = page.locator(".lead a")
    expect(names).to_have_text(["shelf-b", "shelf-a"])
    for shown in (page.locator("#principal"), page.get_by_text("AUC 0.7500").first):
        expect(shown).to_be_in_viewport(ratio=1)
    check_access(page)
    page.get_by_role("combobox", name="State").select_option("Has an alias")
    expect(names).to_have_text(["shelf-a"])
    page.get_by_role("combobox", name="Party").select_option("outsider")
    expect(page.locator("main")).to_contain_text("No models match")


def test_focus_scroll_and_selected_text_stay_as_rows_arrive(page, bench):
    for number in range(3):
        bench.report("bank", f"calm-{number}", name=f"calm-{number}")
    page.set_viewport_size({"width": 1010, "height": 300})
    visit(page, bench, "jobs?q=calm")
    expect(page.locator("tbody tr")).to_have_count(3)
    link, table = page.get_by_role("link", name="calm-1"), page.get_by_role("group", name="Jobs")
    link.focus()
    link.evaluate("link => getSelection().selectAllChildren(link)")
    table.evaluate("box => { box.firstChild.style.width = '2000px'; box.scrollLeft = 40 }")
    bench.report("bank", "calm-3", name="calm-3")
    bench.report("bank", "calm-1", 2, "cancelled", name="calm-1")
    expect(page.locator("tbody tr")).to_have_count(4)
    expect(page.get_by_role("row", name="calm-1")).to_contain_text("Cancelled")
    expect(link).to_be_focused()
    assert table.evaluate("box => [box.scrollLeft, getSelection().toString()]") == [40, "calm-1"]
