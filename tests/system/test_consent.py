"""Each site stays in charge: its policy, its approval, its log, and what its peers get to see."""

import json
import shutil

import pytest

from leveret.client import models
from leveret.client.ask import ask
from leveret.client.workspace import send_signed
from leveret_core.errors import LeveretError
from leveret_core.jobs.control import Command, Directive
from leveret_core.jobs.orders import Order
from leveret_core.site.keys import Keys
from leveret_core.transport.bus import CONTROL, Address
from leveret_core.transport.connect import connect
from tests.support.jobs import endless, vertical
from tests.support.running import audit_log, member_of, metric, run, submit, until, until_training
from tests.support.servers import eventually
from tests.support.stack import command

DATASETS = {"bank": "left", "bureau": "right"}


def test_unencrypted_training_needs_every_partys_consent_and_is_recorded(federation, bank):
    job = vertical("in-the-clear", method="none")
    for party in ("bank", "bureau"):
        summary = run(bank, job)
        assert (summary["state"], summary["error"]["party"]) == ("refused", party)
        assert "policy.allow_unencrypted" in summary["error"]["message"]
        federation.edit_site(party, policy={"allow_unencrypted": True})
    assert bank.registry.version(run(bank, job)["model"])["privacy"]["encryption"] == "none"


def test_too_small_an_intersection_is_refused_by_its_rule(federation, bank):
    federation.edit_site("bureau", policy={"min_intersection": 1000})
    summary = run(bank, vertical("few"))
    assert summary["state"] == "refused" and "policy.min_intersection" in summary["error"]["message"]


def test_a_host_limits_who_scores_with_its_part_and_how_much(federation, bank):
    model = run(bank, vertical("scored"))["model"]
    for rule, value in [("max_scored_rows", 239), ("scorers", ["north"])]:
        federation.edit_site("bureau", policy={rule: value})
        with pytest.raises(LeveretError, match=rf"bureau .*policy\.{rule}"):
            models.predict(bank, model, DATASETS)


def test_a_host_cannot_score_by_misdescribing_the_model(federation, bank):
    model = run(bank, vertical("described"))["model"]
    summary = run(bank, vertical("described", epochs=3), kind="predict", model=model, datasets=DATASETS)
    assert summary["error"]["code"] == "wrong_model"


def test_approval_shows_the_dataset_columns_and_cipher(federation, bank):
    federation.edit_site("bureau", policy={"require_approval": True})
    site = ["--site", federation.site("bureau")]
    approved, rejected = submit(bank, vertical("approved")), submit(bank, vertical("rejected"))
    for job_id in (approved, rejected):
        until(
            bank, job_id, lambda job: job["state"] == job["parties"]["bureau"]["state"] == "awaiting_approval"
        )
    shown = command("jobs", "show", approved, *site).stdout
    assert "dataset right: id, c, d, e" in shown and "lattice" in shown

    send_signed(
        bank.site, "bureau", Command(to="bureau", job=rejected, verb="approve")
    )  # not the bank's to give
    assert command("jobs", "approve", approved, *site).exit_code == 0
    assert bank.wait(approved)["state"] == "succeeded"
    assert command("jobs", "reject", rejected, *site).exit_code == 0
    summary = bank.wait(rejected)
    assert (summary["state"], summary["attempts"], summary["error"]["party"]) == ("refused", 0, "bureau")

    received, _, ended = lines = audit_log(federation, "bureau", approved)
    assert [line["action"] for line in lines] == ["received", "approved", "succeeded"]
    assert (received["submitter"], received["datasets"], list(ended["datasets"])) == (
        "bank",
        ["right"],
        ["right"],
    )


def test_an_approval_that_never_comes_ends_the_job(federation, bank):
    federation.edit_site("bureau", policy={"require_approval": True, "approval_hours": 0.0003})
    assert "policy.approval_hours" in run(bank, vertical("unapproved"))["error"]["message"]


def test_a_bad_cell_stops_all_with_one_reason_and_only_its_owner_sees_the_row(federation, bank):
    (federation.data / "broken.csv").write_text(
        (federation.data / "right.csv").read_text() + "marker-id,1,marker-word,1\n"
    )
    job = vertical("broken")
    job["parties"]["bureau"]["dataset"] = "broken"
    summary = run(bank, job)
    assert (summary["state"], summary["error"]["party"]) == ("failed", "bureau")
    assert [party["error"] for party in summary["parties"].values()] == [summary["error"]] * 2
    assert "marker" not in json.dumps(summary) + "".join(map(federation.log, ("bank", "bureau", "registry")))
    with member_of(federation, "bureau") as bureau:
        assert "marker-word" in bureau.summary(summary["job"])["notes"]["bureau"]["error_detail"]
    assert any(
        json.loads(line).get("job") == summary["job"] for line in federation.log("bureau").splitlines()
    )
    assert run(bank, vertical("next"))["state"] == "succeeded"


def test_check_reports_what_is_wrong_at_every_party(federation, bank):
    federation.edit_site("bureau", policy={"max_out_dim": 2, "datasets": []})
    job = vertical("checked")
    job["parties"]["bank"]["label"] = "yy"
    problems = {name: view["problems"] for name, view in run(bank, job, kind="check")["parties"].items()}
    assert "yy" in problems["bank"][0]["message"]
    assert [problem["code"] for problem in problems["bureau"]] == ["policy", "policy"]


def test_a_peer_lists_only_published_datasets(federation, bank):
    right = str(federation.data / "right.csv")
    federation.edit_site("bureau", datasets={"scores": {"path": right, "publish": True}, "private": right})
    listed = command("datasets", "list", "--party", "bureau", "--site", federation.site("bank"), "--json")
    assert json.loads(listed.stdout) == [{"name": "scores", "columns": ["id", "c", "d", "e"]}]
    federation.edit_site("bureau", policy={"peers": ["north"]})
    with pytest.raises(LeveretError, match=r"policy\.peers"):
        ask(bank.site, "bureau", "datasets")


@pytest.mark.long
def test_a_party_that_lost_its_disk_but_kept_its_keys_scores_as_before(federation, bank):
    model = run(bank, vertical("restored"))["model"]
    before = models.predict(bank, model, DATASETS)
    federation.stop("bureau")
    shutil.rmtree(federation.load_site("bureau").state_dir)
    federation.start("bureau")
    assert models.predict(bank, model, DATASETS) == before


def test_strangers_and_forgeries_cannot_touch_a_running_job(federation, bank):
    job_id = submit(bank, endless("guarded"))
    until_training(bank, job_id)
    north = federation.load_site("north")
    order = json.loads((bank.site.state_dir / "active" / job_id / "entry.json").read_text())["order"]

    digest = Order.model_validate(order).digest
    end = Directive(to="bureau", serial=2**62, job=job_id, digest=digest, ending={"state": "cancelled"})
    bodies = {
        "malformed": b"junk",
        "altered": Keys.generate("bank").sign(end).to_bytes(),
        "unknown_signer": Keys.generate("stranger").sign(end).to_bytes(),
        "misaddressed": bank.site.keys.sign(end.model_copy(update={"to": "north"})).to_bytes(),
        "replayed": bank.site.keys.sign(end.model_copy(update={"serial": 1})).to_bytes(),
    }
    counters = {reason: f'leveret_messages_dropped_total{{reason="{reason}"}}' for reason in bodies}
    before = {reason: metric(federation, "bureau", name) for reason, name in counters.items()}
    bus = connect(north.broker_url)
    for body in (north.keys.sign(end).to_bytes(), *bodies.values()):
        bus.send(Address("bureau", CONTROL), body, durable=True)
    bus.close()
    send_signed(north, "bank", Command(to="bank", job=job_id, verb="cancel"))
    eventually(
        lambda: all(metric(federation, "bureau", counters[reason]) > before[reason] for reason in bodies)
    )
    summary = until_training(bank, job_id, bank.summary(job_id)["steps"] + 30)
    assert (summary["state"], summary["attempts"]) == ("running", 1)
    bank.command(job_id, "cancel")
    assert bank.wait(job_id)["error"]["party"] == "bank"
