"""Jobs as any AMQP client starts them, on real RabbitMQ and MinIO."""

import csv
import hashlib

import pandas as pd
import pytest
import yaml
from sklearn.metrics import roc_auc_score

from leveret.client import models
from leveret.stack.embedded import Embedded
from leveret_core.jobs.parse import parse_job
from leveret_core.models.bundle import Bundle
from tests.support.jobs import light, vertical
from tests.support.reference import DATA, JOBS, needs_reference
from tests.support.running import member_of, publish, run
from tests.support.servers import leveret
from tests.support.stack import command


def assert_encrypted_and_sealed(federation, bank, summary):
    version = bank.registry.version(summary["model"])
    assert version["privacy"] | {"leak_auc": None} == {
        "feature_leak_r2": summary["feature_leak_r2"]["bureau"],
        "encryption": "lattice",
        "key_length": None,
        "label_protection": "decoy",
        "epsilon": 1.0,
        "leak_auc": None,
    }
    minio = federation.minio()
    objects = minio.list_objects(federation.bucket, recursive=True)
    stored = [minio.get_object(federation.bucket, entry.object_name).data for entry in objects]
    by_digest = {hashlib.sha256(content).hexdigest(): content for content in stored}
    owners = []
    for part in version["parts"]:
        keys = federation.load_site(part["party"]).keys
        owners.append(Bundle.from_bytes(keys.unseal(by_digest[part["sha256"]])).manifest.part)
    assert owners == ["bank", "bureau"]


def test_a_job_trains_encrypted_from_the_queue_and_scores(federation, bank, tmp_path):
    summary = bank.wait(publish(federation, vertical("queued", epochs=8)))
    assert (summary["state"], summary["rows"], summary["steps"], summary["attempts"]) == (
        "succeeded",
        240,
        24,
        1,
    )
    assert_encrypted_and_sealed(federation, bank, summary)
    datasets, out = (
        ["--dataset", "bank=left_unlabelled", "--dataset", "bureau=right"],
        tmp_path / "scores.csv",
    )
    command("predict", "queued", *datasets, "--site", federation.site("bank"), "--out", out)
    scores, truth = pd.read_csv(out), pd.read_csv(federation.data / "left.csv")
    assert scores.id.tolist() == truth.id.tolist() and roc_auc_score(truth.y, scores.score) > 0.75


@needs_reference
@pytest.mark.long
@pytest.mark.timeout(900)
def test_the_credit_job_trains_encrypted_from_the_queue_and_scores_new_rows(federation, bank, tmp_path):
    job = yaml.safe_load((JOBS / "credit-vertical.yaml").read_text())
    for party, settings in job["parties"].items():
        table = pd.read_csv(DATA / f"{settings['dataset']}.csv")
        table[table.id % 5 != 0].to_csv(federation.data / f"{settings['dataset']}.csv", index=False)
        held_out = table[table.id % 5 == 0]
        held_out.drop(columns="y", errors="ignore").to_csv(federation.data / f"new_{party}.csv", index=False)
        if party == "bank":
            truth = held_out

    summary = bank.wait(publish(federation, job), timeout=800)

    assert (summary["state"], summary["rows"], summary["attempts"]) == ("succeeded", 24_000, 1)
    assert summary["steps"] == 470 and summary["leak_auc"] <= 0.75
    assert_encrypted_and_sealed(federation, bank, summary)

    datasets = ["--dataset", "bank=new_bank", "--dataset", "bureau=new_bureau"]
    out = tmp_path / "scores.csv"
    done = leveret("predict", "credit-vertical", *datasets, "--site", federation.site("bank"), "--out", out)
    assert done.returncode == 0, done.stderr
    scores = pd.read_csv(out)
    assert scores.id.tolist() == truth.id.tolist()
    assert roc_auc_score(truth.y, scores.score) >= 0.765


def test_embedded_and_real_runs_give_identical_predictions(federation, bank, tmp_path):
    for party in ("bank", "bureau"):
        federation.edit_site(party, policy={"allow_unencrypted": True, "allow_unprotected_labels": True})
    job = vertical("same-everywhere", method="none", label_protection={"method": "none"})
    datasets = {"bank": "left_unlabelled", "bureau": "right_fewer"}
    real = models.predict(bank, run(bank, job)["model"], datasets)
    with Embedded(tmp_path, federation.data) as embedded:
        assert models.predict(embedded, embedded.run(parse_job(job))["model"], datasets) == real
    rows = list(csv.DictReader(real.decode().splitlines()))
    assert [row["status"] for row in rows] == ["unmatched"] * 10 + ["ok"] * 230
    assert {row["prediction"] for row in rows[10:]} == {"yes", "no"}


@pytest.mark.long
def test_an_embedded_and_a_real_horizontal_run_give_identical_predictions(federation, north, tmp_path):
    federation.start("north", "south", "arbiter")
    job = light("same-rows", optimizer="adam", max_iter=5, batch_size=20)
    real = models.predict(north, run(north, job)["model"], "rows_north")
    with Embedded(tmp_path, federation.data) as embedded:
        assert models.predict(embedded, embedded.run(parse_job(job))["model"], "rows_north") == real


def test_the_user_is_told_when_the_workers_will_not_read_a_folder_of_data(federation, bank, tmp_path):
    model = run(bank, vertical("own-data"))["model"]
    line = ("evaluate", model, "--dataset", "bank=left", "--dataset", "bureau=right", "--data", tmp_path)
    assert "--data is not read" in command(*line, "--site", federation.site("bank")).stderr


def test_publishing_twice_runs_once(federation, bank):
    job_id = publish(federation, vertical("twice"))
    publish(federation, vertical("twice"), message_id=job_id)
    assert bank.wait(job_id)["model"] == "twice/1"
    publish(federation, vertical("twice"), message_id=job_id)
    assert bank.wait(publish(federation, vertical("twice")))["model"] == "twice/2"
    assert bank.registry.model("twice")["version_count"] == 2


@pytest.mark.parametrize(
    ("body", "properties", "words"),
    [
        (b"\xff\xfe{", {}, "not UTF-8"),
        (b"[1, 2]", {}, "must be a mapping"),
        (b" " * (2 << 20), {}, "over the limit"),
        (b'{"algorithm": "homo_lr", "name": "\\ud800"}', {}, "only text"),
        (b"{}", {"content_type": "application/vnd.leveret.signed+json"}, "malformed"),
        (vertical(epocs=1), {}, "Did you mean 'epochs'"),
        (vertical(guest="bureau", host="bank"), {}, "must be the routing key"),
        (vertical(host="nobody"), {}, "knows no member 'nobody'"),
        (vertical(), {"user_id": None}, "user_id must be the publisher's login"),
        (vertical() | {"warm_start": "no-such-model"}, {}, "no model 'no-such-model'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_job_shows_as_refused(federation, bank, body, properties, words):
    summary = bank.wait(publish(federation, body, **properties))
    assert summary["state"] == "refused" and words in summary["error"]["message"]


def test_a_member_that_is_no_party_can_submit_and_follow_a_job(federation, bank):
    with member_of(federation, "north") as north, member_of(federation, "outsider") as outsider:
        summary = north.wait(publish(federation, vertical("for-north"), login="north"))
        assert (summary["state"], summary["submitter"]) == ("succeeded", "north")
        assert outsider.registry.job(summary["job"]) is None


def test_a_name_belongs_to_the_party_that_first_led_under_it(federation, bank):
    assert run(bank, vertical("owned"))["state"] == "succeeded"
    summary = run(bank, vertical("owned", guest="bureau", host="bank"))
    assert (summary["state"], summary["error"]["code"]) == ("refused", "name_taken")
