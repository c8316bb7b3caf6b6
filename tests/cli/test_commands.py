"""The command line on embedded state, as a user's shell would run it."""

import json
import signal
import subprocess
import sys
from signal import signal as set_handler  # the real one, which `cli` replaces

import pandas as pd
import psutil
import pytest
import yaml

from leveret.cli.main import main
from leveret_core.models.bundle import Bundle
from tests.support.jobs import endless_light, horizontal, vertical, write_data
from tests.support.servers import eventually, free_ports, gone


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command in this process, where all commands share one fork server."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    for variable in ("LEVERET_HOME", "LEVERET_SITE"):
        monkeypatch.setenv(variable, "")
    write_data(tmp_path / "data")

    def run(line, status=0):
        monkeypatch.setattr(sys, "argv", ["leveret", *line.split()])
        with pytest.raises(SystemExit) as exited:
            main()
        printed = capsys.readouterr()
        assert exited.value.code == status, printed
        return json.loads(printed.out) if "--json" in line else printed.out + printed.err

    return run


def job_file(document, name="job.yaml"):
    with open(name, "w") as file:
        yaml.safe_dump(document, file, sort_keys=False)
    return name


def test_the_demo_shows_the_partner_helping_and_its_next_steps_work(cli):
    printed = cli("demo")
    summary = cli(f"jobs show {cli('jobs list --json')[0]['job']} --json")
    assert summary["metrics"]["validate"]["auc"] > summary["baseline"]["validate"]["auc"] + 0.1
    assert cli("models show demo --json")["privacy"] == {
        "encryption": "lattice",
        "key_length": None,
        "label_protection": "decoy",
        "epsilon": 1.0,
        "leak_auc": summary["leak_auc"],
        "feature_leak_r2": summary["feature_leak_r2"]["lab"],
    }
    assert all(verdict["reason"] in printed for verdict in summary["verdicts"])
    predict, _ = (line.split(maxsplit=1)[1] for line in printed.splitlines() if line.startswith("  leveret "))
    cli(predict)
    assert set(pd.read_csv("scores.csv").prediction) == {"benign", "malignant"}


def test_a_vertical_model_is_checked_trained_scored_evaluated_and_downloaded(cli, tmp_path):
    path = job_file(vertical(epochs=8))
    checked = cli(f"check {path} --data data --json")
    summary = cli(f"run {path} --data data --json")
    assert (summary["state"], summary["model"], summary["attempts"]) == ("succeeded", "vertical/1", 1)
    assert (
        summary["rows"] == checked["rows"] == 240 and summary["steps"] == checked["estimate"]["steps"] == 24
    )
    assert 0.5 < checked["estimate"]["bytes"] / summary["bytes_sent"] < 2
    assert [line["epoch"] for line in summary["history"]] == sorted(
        line["epoch"] for line in summary["history"]
    )
    assert cli(f"jobs wait {summary['job']} --json") == cli(f"jobs show {summary['job']} --json") == summary

    datasets = "--dataset bank=left --dataset bureau=right_fewer --data data"
    assert cli(f"predict vertical {datasets} --out out/p.csv --json")["unmatched"] == 10
    assert list(pd.read_csv("out/p.csv")) == ["id", "status", "prediction", "score", "flags"]
    evaluated = cli(f"evaluate vertical/1 {datasets} --json")
    assert evaluated["rows"] == 230
    assert evaluated["metrics"]["auc"] == pytest.approx(summary["metrics"]["train"]["auc"], abs=0.02)

    assert cli("models report vertical --out out/report.html --json")["model"] == "vertical/1"
    assert "these figures flatter the model" in (tmp_path / "out" / "report.html").read_text()
    assert "Give the datasets too" in cli("models report vertical --segment a --out report.html", 2)

    cli("models download vertical --out parts")
    assert [Bundle.load(tmp_path / "parts" / name).manifest.part for name in ("bank", "bureau")] == [
        "bank",
        "bureau",
    ]
    assert "--dataset bank=NAME --dataset bureau=NAME" in cli(
        "predict vertical --dataset left --out p.csv", 2
    )
    assert "native" in cli("models download vertical --format sklearn --out parts", 2)


def test_versions_are_aliased_described_compared_and_deleted(cli):
    for alpha in (0.001, 10):
        cli(f"run {job_file(horizontal(alpha=alpha))} --data data")
    assert "horizontal@best is now horizontal/1" in cli("models alias horizontal/1 best")
    cli("models describe horizontal@best chosen --tag stage=live")
    assert all(
        words in cli("models show horizontal@best") for words in ("chosen", "stage=live", "horizontal/1")
    )
    assert "horizontal/2" in cli("models list") and "best" in cli("models list horizontal")

    line = "evaluate horizontal@best --against horizontal --dataset rows_north --data data"
    compared = cli(f"{line} --json")
    assert compared["metrics"]["log_loss"] < compared["against"][0]["metrics"]["log_loss"]
    assert compared["against"][0]["comparison"]["differences"]["log_loss"]["verdict"] == "better"
    assert "was trained on this dataset" in compared["warnings"][0]
    printed = cli(f"{line} --segment a --cut-off 0.3")
    assert all(words in printed for words in ("Calibration of horizontal/1", "above 0.3", "Metrics by a"))
    for options, words in {
        "--segment ab": "no segment column 'ab'",
        "--segment Y": "label cannot be",
        "--cut-off 580": "--cut-off-points",
        "--cut-off-points 580": "no scorecard",
        "--held-out": "no 'validation_fraction'",
    }.items():
        assert words in cli(f"{line} {options}", 2)

    pd.read_csv("data/rows_north.csv").eval("d = d + 2").to_csv("data/moved.csv", index=False)
    assert "DRIFTED" not in cli("drift horizontal/1 --dataset rows_north --data data --threshold 0.25")
    assert cli("drift horizontal/1 --dataset moved --data data --json")["drifted"]
    assert "DRIFTED" in cli("drift horizontal/1 --dataset moved --data data --threshold 0.25 --bins", 4)

    assert "Move or remove the alias" in cli("models delete horizontal/1 --yes", 1)
    cli("models alias horizontal best --remove")
    cli("models delete horizontal/1 --yes")
    assert [version["model"] for version in cli("models list horizontal --json")] == ["horizontal/2"]


def test_a_hosts_file_is_scored_by_its_own_names_for_the_id_and_the_label(cli, tmp_path):
    rows = pd.read_csv("data/rows_north.csv", dtype={"id": str})
    rows.rename(columns={"id": "customer", "y": "late"}).to_csv("data/own.csv", index=False)
    job = horizontal()
    job["parties"]["north"] |= {"dataset": "own", "id": "customer", "label": "late"}
    cli(f"run {job_file(job)} --data data")
    own, usual = (
        cli(f"evaluate horizontal --dataset {name} --data data --json")
        for name in ("north=own", "rows_north")
    )
    own, usual = json.loads(json.dumps([own, usual]), parse_float=lambda text: round(float(text), 10))
    assert own | {"warnings": []} == usual and own["rows"] == 80


def test_a_typed_home_holds_over_the_site_of_the_environment(cli, monkeypatch):
    for line in ("models list --home here --json", "--home here models list --json"):
        monkeypatch.setenv("LEVERET_SITE", "missing.yaml")
        assert "site file cannot be read" in cli("models list", 2)
        assert cli(line) == []


def test_a_failed_job_exits_with_1_and_shows_the_owner_its_details(cli, tmp_path):
    with (tmp_path / "data/right.csv").open("a") as file:
        file.write("9999,1,inf,1\n")
    path = job_file(vertical())
    printed = cli(f"run {path} --data data", 1)
    assert "Error at bureau" in printed and "For bureau alone" in printed
    assert cli(f"run {path} --data data --json", 1)["error"]["party"] == "bureau"
    assert "Error at bureau" in cli(f"check {path} --data data", 1)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("run missing.yaml --data data", "cannot be read"),
        ("run job.yaml", "Give --data DIR"),
        ("run job.yaml --data nowhere", "does not exist"),
        ("run job.yaml --data data --detach", "--detach needs --site"),
        ("run job.yaml --data data --id a/b", "a name starts with"),
        ("jobs show nothing", "no job 'nothing'"),
        ("models show nothing", "no model 'nothing'"),
        ("models delete nothing", "by its number"),
        ("jobs list --site missing.yaml", "site file cannot be read"),
        ("jobs list --site site.yaml --home here", "not both"),
        ("--site site.yaml --home here jobs list", "not both"),
        ("jobs list --home job.yaml", "cannot be made"),
    ],
)
def test_bad_input_exits_with_2_and_says_why(cli, line, words):
    job_file(vertical())
    assert words in cli(line, 2)


def test_a_federation_that_is_down_exits_with_3(cli):
    with free_ports() as base:
        cli(f"init fed --party bank --party bureau --base-port {base}")
        for line in ("jobs list", f"run {job_file(vertical())}", "run job.yaml --detach"):
            assert cli(f"{line} --site fed/bank/site.yaml --json", 3)["error"]["code"].endswith(
                "_unreachable"
            )


def test_datasets_are_listed_with_their_columns(cli):
    assert {"name": "left", "columns": ["id", "a", "b", "y"]} in cli("datasets list --data data --json")


@pytest.mark.parametrize("how", ["cancel", signal.SIGINT, signal.SIGKILL], ids=str)
@pytest.mark.long_but_first
def test_a_run_that_is_stopped_shows_as_cancelled_and_leaves_no_process(cli, tmp_path, how):
    job = endless_light(guest="bank")
    command = [sys.executable, "-m", "leveret", "run", job_file(job), "--data", "data", "--id", "long"]
    # A test run that was started in the background ignores SIGINT, and its children would too.
    with subprocess.Popen(command, preexec_fn=lambda: set_handler(signal.SIGINT, signal.SIG_DFL)) as process:
        try:
            eventually(lambda: any(tmp_path.glob(".leveret/parties/bank/active/long/*.checkpoint")))
            assert cli("jobs show long --json")["state"] == "running"
            children = psutil.Process(process.pid).children(recursive=True)
            cli("jobs cancel long") if how == "cancel" else process.send_signal(how)
            assert process.wait(60) != 0
        finally:
            process.kill()
    assert len(children) == 4  # the fork server, two clients and the arbiter
    eventually(lambda: all(map(gone, children)))
    assert cli("jobs wait long --json", 1)["state"] == "cancelled"
    assert not any(tmp_path.glob(".leveret/parties/*/active/*"))


def test_help_and_the_worker_import_nothing_heavy():
    def imported(module):
        code = f"import sys, {module}; print(*sys.modules)"
        return set(subprocess.check_output([sys.executable, "-c", code], text=True).split())

    assert not imported("leveret.cli.main") & {"torch", "numpy", "pydantic", "httpx", "sqlalchemy"}
    assert not imported("leveret.party.service, leveret_registry.server") & {"torch", "pandas"}


def test_the_shell_completes_commands(cli, monkeypatch):
    monkeypatch.setenv("_LEVERET_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", "leveret models do")
    monkeypatch.setenv("COMP_CWORD", "2")
    assert cli("").split() == ["download"]
