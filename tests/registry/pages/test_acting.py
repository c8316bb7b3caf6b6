"""Choosing a version, and what its owner and others can do with it."""

import re

from playwright.sync_api import expect

from tests.registry.bench import validated
from tests.registry.pages.browsing import PHONE, button, check_access, go, panel, visit


def test_only_like_scores_are_ranked_and_the_hint_offers_the_best(page, bench):
    validated(bench, "ranked", {"auc": 0.81, "log_loss": 0.4}, rate=0.1)
    validated(bench, "ranked", {"auc": 0.79, "log_loss": 0.39}, rate=0.2)
    validated(bench, "ranked", {"auc": 0.9}, data="easier")
    bench.train("flattered", name="ranked", about={"metrics": {"train": {"auc": 0.99}}})
    visit(page, bench, "models/ranked")
    versions = panel(page, "Versions")
    expect(versions.locator("[data-title=Validation]")).to_have_text(
        ["Not validated", "AUC 0.9000on rows B", "AUC 0.7900on rows A", "AUC 0.8100Best on rows A"]
    )
    expect(versions.locator("[data-title=Training]").first).to_have_text("AUC 0.9900")
    expect(versions).to_contain_text("validated on different rows")
    expect(panel(page, "Aliases")).to_contain_text("leveret models alias ranked/1 champion")
    check_access(page)

    for number in (4, 3, 2):
        expect(button(page, "Compare ticked versions")).to_be_enabled(enabled=number == 4)
        page.get_by_label(f"Compare version {number}").click()
    page.get_by_label("Compare version 1").click()
    button(page, "Compare ticked versions").click()
    expect(page.locator(".best")).to_have_text(["0.8100", "0.3900"])
    expect(panel(page, "Settings that differ").locator("td")).to_have_text(["params.rate", "0.1", "0.2"])
    check_access(page)
    go(page, "models/ranked?compare=1,3")
    expect(page.locator(".notice")).to_contain_text("cannot be compared")
    expect(page.locator(".best")).to_have_count(0)


def test_others_see_no_action_and_are_told_why(page, bench):
    validated(bench, "theirs", {"auc": 0.8})
    for reader in ("bureau", "operator"):
        for route, shown in [("models/theirs", "Aliases"), ("models/theirs/1", "Lineage")]:
            visit(page, bench, route, reader)
            expect(panel(page, shown)).to_be_visible()
            expect(page.locator("main")).to_contain_text("Only bank, which owns theirs, may move its aliases")
            expect(page.locator("main")).not_to_contain_text(re.compile("Set an alias|models alias|Delete"))


def test_an_alias_is_set_moved_rolled_back_and_removed_by_keyboard(page, bench):
    validated(bench, "moved", {"auc": 0.8}), validated(bench, "moved", {"auc": 0.7})
    visit(page, bench, "models/moved")
    dialog, keys = page.get_by_role("dialog"), page.keyboard

    def points_at():
        expect(dialog).to_be_hidden()
        return bench.bank.model("moved")["aliases"].get("champion")

    button(page, "Set an alias").press("Enter")
    expect(dialog).to_contain_text("moved@champion will point at version 1.Version 1 has the best")
    check_access(page)
    keys.press("Escape")
    assert points_at() is None
    expect(button(page, "Set an alias")).to_be_focused()
    keys.press("Enter"), keys.press("Enter")
    assert points_at() == 1

    button(page, "Move: champion").press("Enter")
    keys.press("Tab"), keys.type("2")
    expect(dialog).to_contain_text("will move from version 1 to version 2")
    expect(dialog).to_contain_text("Version 1, and not 2, has the best")
    keys.press("Enter")
    assert points_at() == 2

    for name, then in [("Roll back to 1: champion", 1), ("Remove: champion", None)]:
        button(page, name).press("Enter")
        expect(button(dialog, "Cancel")).to_be_focused()
        check_access(page)
        keys.press("Tab"), keys.press("Enter")
        assert points_at() == then
    expect(page.locator("#done")).to_have_text("moved@champion is removed.")
    expect(page.locator("h1")).to_be_focused()
    expect(panel(page, "Record of changes").locator("td.lead")).to_have_text(
        [
            "Removed @champion from version 1",
            "Moved @champion from version 2 to version 1",
            "Moved @champion from version 1 to version 2",
            "Set @champion to version 1",
        ]
    )


def test_a_move_does_not_undo_one_that_was_made_meanwhile(page, bench):
    for number in range(3):
        bench.train(f"raced-{number}", name="raced")
    bench.bank.set_alias("raced/1", "constructor")
    visit(page, bench, "models/raced/2")
    button(page, "Set an alias").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Alias").fill("constructor")
    bench.bank.set_alias("raced/3", "constructor")
    button(dialog, "Set alias").click()
    expect(dialog.get_by_role("alert")).to_contain_text("now points at version 3. Nothing was done.")
    expect(dialog).to_contain_text("will move from version 3 to version 2")
    assert bench.bank.version("raced@constructor")["version"] == 3
    button(dialog, "Set alias").click()
    expect(page.locator("h1 + .chip")).to_have_text("@constructor")


def test_describing_sends_only_what_changed(page, bench):
    bench.train("told", name="told")
    bench.bank.describe("told", tags={"stage": "trial", "team": "risk"})
    page.set_viewport_size(PHONE)
    visit(page, bench, "models/told/1")
    button(page, "Describe and tag").click()
    bench.bank.describe("told", tags={"team": "fraud"})
    page.get_by_label("Description").fill("For small loans.")
    button(page, "Remove tag stage").click()
    page.keyboard.press("Enter"), page.keyboard.type("approved")
    page.keyboard.press("Tab"), page.keyboard.type("yes")
    check_access(page)
    button(page, "Save").click()
    expect(page.locator(".heading")).to_contain_text("For small loans.")
    assert bench.bank.version("told")["tags"] == {"team": "fraud", "approved": "yes"}
    go(page, "models/told")
    expect(panel(page, "Record of changes")).to_contain_text("Removed the tag stage of version 1Was: trial")


def test_a_deleted_version_says_who_deleted_it_and_the_record_outlasts_the_model(page, bench):
    bench.train("gone", name="gone")
    for number in range(11):
        bench.bank.set_alias("gone", f"a{number}"), bench.bank.remove_alias("gone", f"a{number}")
    bench.bank.set_alias("gone", "live")
    visit(page, bench, "models/gone@live")
    button(page, "Delete").click()
    expect(page.get_by_role("dialog")).to_have_text(re.compile("in use as @live.*Close$"))
    bench.bank.remove_alias("gone", "live")
    go(page, "models/gone/1")
    expect(page.get_by_role("dialog")).to_be_hidden()
    button(page, "Delete").click()
    check_access(page)
    button(page, "Delete for good").click()
    expect(page.locator(".notice")).to_contain_text(re.compile(r"bank deleted it on .*\d\d:\d\d CES?T"))
    check_access(page)

    visit(page, bench, "jobs?q=gone", "bureau")
    expect(page.locator("[data-title=Model]")).to_have_text(["Version 1Deleted"])
    page.get_by_role("link", name="Version 1").click()
    page.get_by_role("link", name="Other versions of gone").click()
    record = panel(page, "Record of changes").locator("tbody tr")
    expect(record.first).to_have_text(re.compile("Deleted version 1bank.* CES?T"))
    for first in ("Set @a7", "Set @a2"):
        page.get_by_role("link", name="Older").click()
        expect(record.first).to_contain_text(first)
    expect(record.last).to_contain_text("Set @a0 to version 1")


def test_the_focus_goes_to_the_title_when_a_redraw_takes_its_button_away(page, bench):
    validated(bench, "taken", {"auc": 0.8})
    bench.bank.set_alias("taken/1", "live")
    visit(page, bench, "models/taken")
    button(page, "Remove: live").focus()
    assert bench.http("DELETE", "/v1/models/taken/aliases/live").is_success
    expect(page.locator("h1")).to_be_focused()
