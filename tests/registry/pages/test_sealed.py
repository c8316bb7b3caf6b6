"""Profiles, explanations, evaluations, drift and reports of real jobs, with and without keys."""

import json
import re
import subprocess
import sys
from itertools import islice

import pytest
from playwright.sync_api import expect

from leveret.client import explaining, models
from leveret.client.profiles import with_profile
from leveret.client.workspace import Federation
from leveret.ui.server import serving
from leveret_core.jobs.parse import parse_job
from tests.registry.bench import VERTICAL
from tests.registry.pages.browsing import PHONE, button, check_access, go, panel, sign_in, visit
from tests.support import jobs
from tests.support.running import member_of

RANKED = "Columns by information value"


def embedded(page, local, route):
    sign_in(page, local.url, local.token, "operator", route)


def fill(page, **datasets):
    for party, name in datasets.items():
        page.get_by_label(f"{party}'s dataset").fill(name)


def test_a_profile_ranks_its_columns_and_opens_their_bins(page, space, local):
    columns = with_profile(space, space.summary("valued"))["columns"]
    page.set_viewport_size(PHONE)
    page.origins |= {local.url, local.opener}
    page.goto(local.opener)
    expect(page.locator("#principal")).to_have_text("operator")
    go(page, "jobs/valued")
    ranked = panel(page, RANKED)
    expect(ranked.locator(".name")).to_have_text([f"{one['party']}:{one['column']}" for one in columns])
    expect(ranked.locator(".line .number")).to_have_text([f"{one['iv']:.3f}" for one in columns])
    ranked.locator("summary").nth(1).press("Enter")
    for one, shown in zip(columns[:2], ranked.locator("details[open]").all(), strict=True):
        expect(shown.locator("td.words")).to_have_text([each["label"] for each in one["bins"]])
        expect(shown.locator(".gauge")).to_have_text([f"{each['woe']:+.3f}" for each in one["bins"]])
    check_access(page)


def test_a_scorecard_shows_its_importance_points_and_evaluation(page, space, local):
    columns = explaining.explain(space, "card/1")["columns"]
    embedded(page, local, "models/card/1?tab=explanation")
    expect(panel(page, "Importance").locator(".name").first).to_have_text(f"bureau:{columns[0]['column']}")
    points = panel(page, "Points").locator(".gauge")
    expect(points.first).to_be_visible()
    assert [*map(float, points.all_inner_texts())] == [
        each["points"] for one in columns for each in one["bins"]
    ]
    check_access(page)

    page.get_by_role("link", name="Evaluation").click()
    kept = models.parts(space, space.registry.version("card/1"))["bank"].manifest.reference["evaluation"]
    expect(page.locator(".figures")).to_contain_text(f"AUC{kept['metrics']['auc']:.4f}95%")
    expect(panel(page, "ROC curve").locator("circle")).to_have_count(len(kept["roc"]))
    expect(panel(page, "Gain over the guest alone").get_by_role("row", name="AUC")).to_contain_text("Better")
    check_access(page)


def test_drift_is_checked_from_the_page_and_a_wrong_dataset_is_explained(page, space, local):
    embedded(page, local, "models/pooled/1?tab=drift")
    fill(page, bank="rows_nroth")
    button(page, "Check for drift").click()
    expect(page.get_by_role("alert")).to_contain_text("Did you mean 'rows_north'")

    go(page, "models/card/1?tab=drift")
    expect(page.locator("h1")).to_have_text("card/1")
    (space.data / "shifted.csv").write_text(
        "id,c,d,e\n" + "".join(f"{n:04d},0,9,0\n" for n in range(jobs.ROWS))
    )
    fill(page, bank="left", bureau="shifted")
    button(page, "Check for drift").click()
    expect(page.locator(".notice.bad")).to_contain_text("These rows have drifted")
    lines = panel(page, "Columns").locator(".line")
    expect(lines.filter(has_text="bureau:d")).to_contain_text("Drifted")
    expect(lines.filter(has_text="bank:a")).not_to_contain_text("Drifted")
    check_access(page)


@pytest.mark.long
def test_a_horizontal_model_is_evaluated_on_new_rows_and_explained(page, local):
    embedded(page, local, "models/pooled/1?tab=evaluation")
    expect(page.locator("main")).to_contain_text("these figures flatter the model")
    page.get_by_text("Evaluate on other rows").click()
    fill(page, bank="rows_north")
    page.get_by_label("Against").fill("pooled/1")
    page.get_by_label("By column").fill("a")
    button(page, "Evaluate").click()
    expect(page.locator("main")).to_contain_text("Of 'rows_north'")
    expect(panel(page, "Against pooled/1")).to_contain_text("On the 80 rows")
    expect(panel(page, "By a").locator("td.words")).to_have_count(5)

    page.get_by_role("link", name="Explanation").click()
    expect(panel(page, "Importance").locator(".name").first).to_have_text("d")
    expect(panel(page, "Coefficients")).to_contain_text("Intercept")
    check_access(page)


def test_embedded_the_user_acts_as_the_owner_and_makes_a_report(page, space, local):
    embedded(page, local, "models/pooled/1")
    button(page, "Set an alias").click()
    page.keyboard.type("live\n")
    expect(page.locator("h1 + .chip")).to_have_text("@live")
    assert space.registry.changes("pooled")[0]["by"] == "bank"

    page.get_by_role("link", name="Report").click()
    button(page, "Make the report").click()
    report = page.frame_locator("iframe")
    expect(report.locator("h1")).to_have_text("pooled/1")
    expect(report.locator("h2").first).to_have_css("border-bottom-width", "2px")
    check_access(page)
    with page.expect_download() as saving:
        page.get_by_role("link", name="Save").click()
    assert saving.value.suggested_filename == "pooled-1.report.html"
    assert "What each party learned" in saving.value.path().read_text()


@pytest.mark.long
def test_a_host_sees_only_its_own_side(page, space, tmp_path):
    (tmp_path / "site.json").write_text(
        space.own_site("bureau").model_dump_json(exclude={"simulation", "policy"})
    )
    with Federation(tmp_path / "site.json") as bureau, serving(bureau) as pages:
        sign_in(page, pages.url, pages.token, "bureau", "jobs/valued")
        expect(panel(page, "bureau's own columns").locator("strong")).to_have_text(["c", "d", "e"])
        expect(page.locator("main")).to_contain_text("sealed for bank")
        expect(panel(page, RANKED)).to_have_count(0)
        check_access(page)
        go(page, "models/card/1?tab=explanation")
        expect(panel(page, "Importance").locator(".name")).to_have_text([re.compile("^bureau:")] * 3)
        expect(page.locator("main")).to_contain_text("Only bank, which owns card")
        page.get_by_role("link", name="Evaluation").click()
        expect(page.locator("main")).to_contain_text("No evaluation is kept")
        button(page, "Sign out").click()


def test_the_registry_shows_what_it_can_read_and_says_how_to_see_the_rest(page, space, bench):
    bench.train("whole", content=models.whole(space, "pooled").to_bytes(), name="whole")
    bench.train("parted", VERTICAL, name="parted")
    values = {"details": {"information_values": {"age": 0.01, "debt": 0.4}}}
    bench.report("bank", "pooled-profile", 1, "succeeded", values, kind="profile")
    visit(page, bench, "jobs/pooled-profile")
    expect(panel(page, RANKED).locator(".line")).to_have_text(["debt0.400Strong", "age0.010No use"])
    expect(panel(page, "Profile")).to_contain_text("leveret jobs show pooled-profile")
    check_access(page)
    go(page, "models/whole/1?tab=evaluation")
    expect(panel(page, "Lift").locator("circle").first).to_be_attached()
    for tab, line in {
        "explanation": "models explain parted/1",
        "evaluation": "evaluate parted/1 --dataset bank=NAME --dataset bureau=NAME",
        "drift": "drift parted/1 --dataset bank=NAME --dataset bureau=NAME",
        "report": "models report parted/1 --out parted-1.report.html",
    }.items():
        go(page, f"models/parted/1?tab={tab}")
        commands = ["leveret ui --site site.yaml --local", f"leveret {line} --site site.yaml"]
        expect(page.locator(".command")).to_have_text(commands)


@pytest.mark.long
def test_the_command_serves_a_member_of_a_real_federation(page, federation):
    jobs.write_data(federation.data)
    federation.start("bank", "bureau")
    job = parse_job(jobs.vertical_trees("paged"))
    with member_of(federation) as bank:
        profile = bank.run(job, bank.request(job, "profile"))["job"]
        model = bank.run(job)["model"]
    line = [sys.executable, "-m", "leveret", "ui", "--no-browser", "--json", "--local"]
    with subprocess.Popen(
        [*line, "--site", federation.site("bank")], stdout=subprocess.PIPE, text=True
    ) as ui:
        try:
            url, token = json.loads("".join(islice(ui.stdout, 3)))["url"].split("/#token=")
            assert token != bank.site.registry_token
            sign_in(page, url, token, "bank", f"jobs/{profile}")
            expect(panel(page, RANKED).locator(".name").first).to_have_text("bureau:#2")
            go(page, f"models/{model}?tab=explanation")
            expect(panel(page, "Importance")).to_contain_text("bureau:#2")
            for tab, verb, shown in [
                ("Drift", "Check for drift", "Columns"),
                ("Report", "Make the report", "Report"),
            ]:
                page.get_by_role("link", name=tab).click()
                expect(button(page, verb)).to_be_visible()
                fill(page, bank="left", bureau="right")
                button(page, verb).click()
                expect(panel(page, shown)).to_be_visible()
            expect(page.frame_locator("iframe").locator("header")).to_contain_text("240 rows scored")
            button(page, "Sign out").click()
        finally:
            ui.terminate()
    assert ui.returncode == 0
