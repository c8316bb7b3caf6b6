"""Made-up tables, dealt out to clients, and horizontal jobs over them."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from leveret_core.data.load import dataset_from_frame
from leveret_core.horizontal.team import Team
from leveret_core.models.predictor import load_predictor
from leveret_core.runtime.entry import run
from tests.support.roles import Crash, run_roles

NAMES = ["bank", "north", "south", "east", "west"]
COLUMNS = ["x0", "x1", "x2", "x3"]


def table(rows=300, classes=2, seed=0):
    """Four columns and a noisy label `y`; with no classes it is a measurement."""
    generator = np.random.default_rng(seed)
    values = generator.normal(size=(rows, 4))
    signal = 1.5 * values[:, 0] - values[:, 1] + 0.5 * values[:, 2] + 0.6 * generator.normal(size=rows)
    frame = pd.DataFrame((values * [1, 10, 0.1, 3] + [0, 50, 1, -2]).round(5), columns=COLUMNS)
    labels = pd.qcut(signal, classes, labels=False) if classes else signal.round(5)
    return frame.assign(id=[f"r{seed}-{row:05}" for row in range(rows)], y=labels)


def coarse(classes):
    """Few distinct values, so that LightGBM's bins and ours are the same."""
    frame = table(600, classes)
    frame[COLUMNS] = ((frame[COLUMNS] - frame[COLUMNS].mean()) / frame[COLUMNS].std() * 3).round()
    frame.loc[(frame.y > frame.y.mean()) & (frame.index % 3 == 0), "x3"] = np.nan
    return frame


def deal(frame, *cuts):
    """The frame in runs of rows: by default three of unequal length."""
    cuts = cuts or (len(frame) // 2, len(frame) * 4 // 5)
    return [frame.iloc[rows] for rows in np.split(np.arange(len(frame)), cuts)]


def halves(frame):
    return deal(frame, len(frame) // 2)


def network(outputs=1, *middle):
    model = [{"layer": "Linear", "out_features": 8}, *middle, {"layer": "Tanh"}]
    loss = "BCEWithLogitsLoss" if outputs == 1 else "CrossEntropyLoss"
    return {"model": [*model, {"layer": "Linear", "out_features": outputs}], "loss": {"loss_fn": loss}}


def logistic_job(**params):
    return {"algorithm": "homo_lr", "params": params}


def trees_job(**params):
    return {"algorithm": "homo_secureboost", "params": {"num_trees": 5, "learning_rate": 0.3} | params}


def network_job(outputs=1, *middle, **params):
    settings = {"algorithm": "homo_nn", "optimizer": {"optimizer": "Adam", "lr": 0.03}}
    return settings | network(outputs, *middle) | {"params": {"epochs": 5, "batch_size": 32} | params}


def each_job(classes=2):
    return [logistic_job(), trees_job(), network_job(1 if classes == 2 else classes)]


def algorithm_of(job):
    return job["algorithm"] + "".join(
        f"-{value}" for value in job["params"].values() if isinstance(value, str)
    )


@dataclass
class Trained:
    ran: dict

    @property
    def bundle(self):
        return self.ran["bank"].returned.bundle

    @property
    def progress(self):
        return self.ran["bank"].last

    def outputs(self, frame):
        predictor = load_predictor(self.bundle)
        return predictor.outputs(rows_for(predictor, frame))


def rows_for(predictor, frame):
    label = "y" if "y" in frame else None
    return dataset_from_frame(frame, name="rows", label=label, kinds=predictor.preprocessor.kinds)


def train(job, frames, *, role=run, parent=None, validate=None, parties=None, **options):
    """`validate` gives frames by client, and `parties` changes to their entries in the job."""
    with tempfile.TemporaryDirectory() as folder:
        entries = {}
        for name, frame in zip(NAMES, frames, strict=False):
            frame.to_csv(Path(folder, f"{name}.csv"), index=False)
            entries[name] = {"role": "host" if entries else "guest", "dataset": name, "label": "y"}
            entries[name] |= (parties or {}).get(name, {})
        for name, frame in (validate or {}).items():
            frame.to_csv(Path(folder, f"{name}_new.csv"), index=False)
            entries[name]["validate"] = f"{name}_new"
        if parent:
            job, options["models"] = job | {"warm_start": "parent"}, dict.fromkeys(entries, parent.bundle)
        return Trained(run_roles(role, {"name": "test", "parties": entries} | job, Path(folder), **options))


def breaking(*moments, then=run):
    """Each attempt in turn breaks when the guest reports this step, or this phase."""

    def role(ctx):
        report, attempt = ctx.report, ctx.link.session.attempt

        def reporting(**fields):
            report(**fields)
            if moments[attempt - 1] in (len(fields.get("history", ())), fields.get("phase")):
                raise Crash

        if ctx.party == "bank" and attempt <= len(moments):
            ctx.report = reporting
        return then(ctx)

    return role


def together(work, clients=3):
    """Each client's result of `work(team, number)`, with a real arbiter between them."""

    def role(ctx):
        if ctx.role == "arbiter":
            return run(ctx)
        ctx.agree(lambda: None)
        team = Team(ctx)
        result = work(team, NAMES.index(ctx.party))
        team.end()
        return result

    ran = train(logistic_job(), [table(2)] * clients, role=role, tidy=True).ran
    return [ran[name].returned for name in NAMES[:clients]]


def same_tensors(one, other):
    return one.keys() == other.keys() and all(np.array_equal(one[name], other[name]) for name in one)
