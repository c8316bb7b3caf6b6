"""The privacy card, and the verdicts beside jobs and versions."""

from playwright.sync_api import expect

from leveret_core.jobs.manifest import Privacy
from leveret_core.jobs.private import OUTSIDE, Spent
from tests.registry.bench import VERTICAL
from tests.registry.pages.browsing import check_access, go, panel, visit


def test_a_verdict_follows_the_leak_and_not_the_protections_name(page, bench):
    cases = [
        ("decoy", 0.3, 0.57, ".good", "Mostly hidden", "57 times in 100"),
        ("decoy", 1, 0.73, ".warn", "Partly exposed", "73 times in 100"),
        ("decoy", 8, 1.0, ".bad", "Exposed", "100 times in 100"),
        ("coae", None, 1.0, ".bad", "Exposed", "CoAE is no protection"),
    ]
    for place, (method, epsilon, auc, *_) in enumerate(cases):
        privacy = Privacy(encryption="lattice", label_protection=method, epsilon=epsilon, leak_auc=auc)
        bench.train(f"judged-{place}", VERTICAL, name="judged", about={"privacy": privacy})
    visit(page, bench, "models/judged", "operator")
    expect(panel(page, "Versions").locator(".badge")).to_have_text(
        ["Exposed", "Exposed", "Partly exposed", "Not measured"]
    )
    go(page, "models/judged?compare=1,3")
    expect(panel(page, "Overview")).to_contain_text("The guest's labelsMostly hiddenExposed")
    for number, (*_, colour, headline, words) in enumerate(cases, 1):
        go(page, f"models/judged/{number}")
        labels = panel(page, "Privacy").locator(".verdict", has_text="The guest's labels")
        expect(labels).to_contain_text(words)
        expect(labels.locator(colour)).to_have_text(headline)
    for words in ("How many ids each host has", "every id that is asked for", "What bureau (host) learned"):
        expect(panel(page, "Privacy")).to_contain_text(words)
    expect(panel(page, "Download")).to_contain_text("operator holds none")
    expect(panel(page, "Download").get_by_role("button")).to_have_count(0)
    check_access(page)


def test_a_bare_model_is_red_and_its_part_is_its_owners(page, bench):
    bench.train("bare", VERTICAL, about={"privacy": Privacy(encryption="none", label_protection="none")})
    visit(page, bench, "models/credit/latest", "bureau")
    expect(panel(page, "Privacy").locator(".bad")).to_have_text(["Not encrypted", "Exposed"])
    expect(panel(page, "Privacy")).to_contain_text("can give the row's label away")
    with page.expect_download() as saving:
        page.get_by_role("button", name="Your sealed part").click()
    assert saving.value.path().read_bytes() == b"bureau's part of bare"


def test_a_horizontal_card_says_what_all_see_and_what_is_guaranteed(page, bench):
    spent = Spent(epsilon=1, delta=1e-5, promised_epsilon=1, rdp_order=20, outside=OUTSIDE)
    bench.train("open", name="rows", about={"privacy": Privacy(encryption="masks")})
    bench.train(
        "noisy", name="rows", about={"privacy": Privacy(encryption="masks", differential_privacy=spent)}
    )
    visit(page, bench, "models/rows/1")
    card = panel(page, "Privacy")
    for words in ("No guarantee", "categories, rare ones too", "The model itself, with its column names"):
        expect(card).to_contain_text(words)
    go(page, "models/rows/2")
    for words in ("Guaranteed", "more than 2.8 times as likely", OUTSIDE[-1]):
        expect(card).to_contain_text(words)
    expect(page.locator("main")).to_contain_text(
        "ε = 1 of 1 is spent. The row count and the metrics have noise"
    )


def test_a_job_and_its_model_give_one_verdict_on_decoy_cells(page, bench):
    privacy = Privacy(encryption="lattice", decoy_rate=0.25, feature_leak_r2=0.61)
    details = {
        "decoy_rate": 0.25,
        "feature_leak_r2": {"bureau": 0.61, "agency": 0.2},
        "calibration": {"slope": 1.2, "rows": 6000},
    }
    bench.train("decoys", "hetero_secureboost", name="decoys", about={"privacy": privacy})
    bench.report("bank", "decoys", 3, "succeeded", {"details": details}, algorithm="hetero_secureboost")
    visit(page, bench, "jobs/decoys")
    verdict = "Partly exposedFrom a table with 25% decoy cells, the guest could account for 61%"
    for words in (verdict, "bureau: 0.6100", "by 1.2000, as fitted on the true cells of 6,000 rows"):
        expect(panel(page, "Privacy")).to_contain_text(words)
    page.get_by_role("link", name="Model decoys/1").click()
    expect(panel(page, "Privacy")).to_contain_text("What bank (guest) learned")
    expect(panel(page, "Privacy")).to_contain_text(verdict)
