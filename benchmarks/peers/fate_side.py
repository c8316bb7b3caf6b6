"""Steps of FATE 2.2's HeteroNN with the credit job's networks, on random rows of its shape.

Settings: `key_length` (null for the unencrypted layer), `batch`, `steps`, and `skip`, the steps left untimed.
"""

import contextlib
import json
import os
import sys
import time
from pathlib import Path

import psutil
import torch
from fate.arch.federation.api._serdes import _FederationBytesCoder as Coder
from fate.arch.launchers.multiprocess_launcher import launch
from fate.ml.nn.hetero.hetero_nn import HeteroNNTrainerGuest, HeteroNNTrainerHost, TrainingArguments
from fate.ml.nn.model_zoo.hetero_nn_model import HeteroNNModelGuest, HeteroNNModelHost, SSHEArgument
from torch import nn
from torch.utils.data import TensorDataset
from transformers import TrainerCallback

FOLDER = Path(os.environ["BENCHMARK_FOLDER"])
SETTINGS = json.loads((FOLDER / "settings.json").read_text())
WIDTH = 32


class Meter(TrainerCallback):
    """Leaves one party's figures for the timed steps in the folder."""

    def __init__(self, ctx):
        self._role, self._sent = ctx.local.party[0], 0
        whole, split = Coder.encode_base, Coder.encode_split

        def count_whole(message):
            self._sent += len(message)
            return whole(message)

        def count_split(table, size, *more):
            self._sent += size
            return split(table, size, *more)

        Coder.encode_base, Coder.encode_split = count_whole, count_split

    def _read(self):
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        return time.perf_counter(), sum(sum(each.cpu_times()[:4]) for each in family), self._sent

    def on_step_begin(self, args, state, control, **_):
        if state.global_step == SETTINGS["skip"]:
            self._start = self._read()

    def on_step_end(self, args, state, control, **_):
        if state.global_step == SETTINGS["skip"] + SETTINGS["steps"]:
            readings = zip(self._start, self._read(), strict=True)
            used = [(end - start) / SETTINGS["steps"] for start, end in readings]
            (FOLDER / f"{self._role}.json").write_text(json.dumps(used))


def play(ctx):
    torch.set_num_threads(1)
    layer = None
    if SETTINGS["key_length"]:
        ctx.cipher.set_phe(ctx.device, {"kind": "paillier", "key_length": SETTINGS["key_length"]})
        layer = SSHEArgument(WIDTH, WIDTH, WIDTH, layer_lr=0.1)
    rows = SETTINGS["batch"] * (SETTINGS["skip"] + SETTINGS["steps"])
    columns = torch.randn(rows, 13 if ctx.is_on_guest else 10)
    bottom = nn.Sequential(nn.Linear(columns.shape[1], WIDTH), nn.ReLU())
    if layer is None:  # The unencrypted layer only adds its inputs, so the bottoms take its weights.
        bottom.append(nn.Linear(WIDTH, WIDTH))
    arguments = TrainingArguments(
        output_dir=str(FOLDER),
        num_train_epochs=1,
        per_device_train_batch_size=SETTINGS["batch"],
        report_to=[],
    )
    if ctx.is_on_guest:
        top = nn.Sequential(nn.ReLU(), nn.Linear(WIDTH, 1), nn.Sigmoid())
        model, trainer_of = HeteroNNModelGuest(top, bottom, agglayer_arg=layer), HeteroNNTrainerGuest
        own = {"train_set": TensorDataset(columns, (columns[:, :1] > 0).float()), "loss_fn": nn.BCELoss()}
    else:
        model, trainer_of = HeteroNNModelHost(bottom, agglayer_arg=layer), HeteroNNTrainerHost
        own = {"train_set": TensorDataset(columns)}
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    trainer = trainer_of(ctx=ctx, model=model, training_args=arguments, optimizer=optimizer, **own)
    trainer.add_callback(Meter(ctx))
    trainer.train()


def main():
    sys.argv += ["--parties", "guest:9999", "host:10000", "--log_level", "WARNING"]
    sys.argv += ["--data_dir", str(FOLDER / "data")]
    with contextlib.suppress(SystemExit):
        launch(play)
    parties = [json.loads((FOLDER / f"{role}.json").read_text()) for role in ("guest", "host")]
    seconds, cpu, sent = zip(*parties, strict=True)
    figures = {
        "step_seconds": min(seconds),
        "step_cpu_seconds": sum(cpu),
        "step_mb": sum(sent) / 1e6,
        "steps_timed": SETTINGS["steps"],
    }
    (FOLDER / "figures.json").write_text(json.dumps(figures))


if __name__ == "__main__":
    main()
