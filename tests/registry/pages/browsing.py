"""Driving the pages."""

import json

from axe_playwright_python.base import AXE_SCRIPT
from playwright.sync_api import expect

PATIENCE_MS = 60_000
PHONE, DESK = {"width": 375, "height": 760}, {"width": 1280, "height": 800}
expect.set_options(timeout=PATIENCE_MS)


def sign_in(page, url, token, principal, route):
    page.origins.add(url)
    page.goto(f"{url}/#token={token}")
    expect(page.locator("#principal")).to_have_text(principal)
    go(page, route)


def visit(page, bench, route, as_="bank"):
    sign_in(page, bench.url, bench.tokens[as_], as_, route)


def go(page, route):
    page.evaluate("route => { location.hash = `#/${route}` }", route)


def panel(page, title):
    return page.get_by_role("region", name=title, exact=True)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def check_access(page):
    """Every rule that axe has on by default, and that nothing makes the page wider than its window."""
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE_SCRIPT)
    found = page.evaluate("""async () => {
        const { violations } = await axe.run({ resultTypes: ["violations"], iframes: false, preload: false });
        return violations.map(({ id, nodes }) => [id, nodes[0].html, nodes[0].failureSummary]);
    }""")
    assert not found, json.dumps(found, indent=1)
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
