"""Helpers for the tests of federation commands."""

import contextlib
import json
import random

from typer.testing import CliRunner

from leveret.cli.main import app
from leveret_core.errors import UnreachableError
from leveret_core.transport.connect import connect


def command(*arguments, input=None):
    """Run a command in this process. A `LeveretError` is raised, as `main` is not there to print it."""
    return CliRunner().invoke(app, list(map(str, arguments)), input=input, catch_exceptions=False)


def answer(*arguments):
    return json.loads(command(*arguments, "--json").stdout)


def enrol(kit, folder, party):
    """Take `party` through joining, as it and the operator would. Returns its site file and fingerprint."""
    made = answer("join", folder, "--party", party)
    given = answer(
        *("members", "add", made["card"], "--federation", kit),
        *("--fingerprint", made["fingerprint"], "--out", folder.with_suffix(".json")),
    )
    command("join", folder, "--credentials", given["credentials"], "--fingerprint", given["fingerprint"])
    return folder / "site.yaml", made["fingerprint"]


def can_log_in(site):
    try:
        with contextlib.closing(connect(site.broker_url, site.ca_file)):
            return True
    except UnreachableError as error:
        if error.code != "broker_refused":
            raise
        return False


def small_job(data, name, guest, host):
    """Write two datasets of 60 rows into `data`, and return an encrypted job on them."""
    draw = random.Random(0)
    rows = [(row, draw.gauss(0, 1), draw.gauss(0, 1)) for row in range(60)]
    (data / f"{name}-guest.csv").write_text(
        "id,y,a\n" + "".join(f"{i},{int(a + b > 0)},{a}\n" for i, a, b in rows)
    )
    (data / f"{name}-host.csv").write_text("id,b\n" + "".join(f"{i},{b}\n" for i, _, b in rows))
    bottom = [{"layer": "Linear", "out_features": 2}]
    return {
        "name": name,
        "algorithm": "hetero_nn",
        "parties": {
            guest: {"role": "guest", "dataset": f"{name}-guest", "label": "y", "bottom": bottom},
            host: {"role": "host", "dataset": f"{name}-host", "bottom": bottom},
        },
        "interactive": {"out_dim": 2},
        "top": [{"layer": "Linear", "out_features": 1}, {"layer": "Sigmoid"}],
        "loss": {"loss_fn": "BCELoss"},
        "optimizer": {"optimizer": "Adam", "lr": 0.01},
        "params": {"epochs": 1, "batch_size": 30},
    }
