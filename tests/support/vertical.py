"""Small vertical jobs on made-up rows, and the same networks as one ordinary torch model."""

import io

import numpy as np
import pandas as pd
import torch
from torch import nn

from leveret_core.crypto.shared_layer import new_share
from leveret_core.runtime.entry import run
from leveret_core.vertical.network import guest, host
from tests.support.roles import run_roles

NONE = {"method": "none"}
PAILLIER = {"method": "paillier", "key_length": 512}
LATTICE = {"method": "lattice"}
TASKS = {
    "binary": ([{"layer": "Linear", "out_features": 1}, {"layer": "Sigmoid"}], "BCELoss"),
    "multi": ([{"layer": "Linear", "out_features": 3}], "CrossEntropyLoss"),
    "regression": ([{"layer": "Linear", "out_features": 1}], "MSELoss"),
}


def bottom(width, *more):
    return [{"layer": "Linear", "out_features": width}, *more, {"layer": "ReLU"}]


def write_tables(folder, rows=80, task="binary", hosts=("bureau",), seed=0):
    """A file for each party, named after it. Every party's columns bear on the label, the hosts' most."""
    rng = np.random.default_rng(seed)
    ids = [f"r{row:05}" for row in range(rows)]
    tables = {
        name: pd.DataFrame({"id": ids} | {f"{name}{column}": rng.normal(size=rows) for column in range(3)})
        for name in ("bank", *hosts)
    }
    signal = 0.5 * tables["bank"]["bank0"] + sum(tables[name][f"{name}0"] for name in hosts)
    signal += rng.normal(scale=0.2, size=rows)
    labels = {
        "binary": (signal > 0).astype(int),
        "multi": np.digitize(signal, [-0.5, 0.5]),
        "regression": signal,
    }
    tables["bank"]["y"] = labels[task]
    save(folder, **tables)
    return tables


def save(folder, **tables):
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)


def small_job(task="binary", hosts=None, **params):
    """Unencrypted and without decoys, unless `params` says otherwise. `hosts` gives their widths."""
    top, loss = TASKS[task]
    parties = {"bank": {"role": "guest", "dataset": "bank", "label": "y", "bottom": bottom(5)}}
    for name, width in (hosts or {"bureau": 6}).items():
        parties[name] = {"role": "host", "dataset": name, "bottom": bottom(width)}
    settings = {
        "task_type": "regression" if task == "regression" else "classification",
        "epochs": 3,
        "batch_size": 32,
        "encrypt_param": NONE,
        "label_protection": NONE,
    }
    return {
        "name": "small",
        "algorithm": "hetero_nn",
        "parties": parties,
        "interactive": {"out_dim": 8},
        "top": top,
        "loss": {"loss_fn": loss},
        "optimizer": {"optimizer": "Adam", "lr": 0.02},
        "params": settings | params,
    }


def binned_job(task="binary", hosts=None, **params):
    """With the default protections. The first host is binned."""
    job = small_job(task, hosts, **{"encrypt_param": LATTICE, "label_protection": None} | params)
    job["parties"]["bureau"]["bottom"] = "binned"
    return job


def train(job, data, role=run, **options):
    return run_roles(role, job, data, **options)


def parts(ran):
    return {name: one.returned.bundle for name, one in ran.items()}


def losses(ran):
    return [entry["loss"] for entry in ran["bank"].last.history]


def scored(job, data, trained, kind="predict", role=run, datasets=None, **options):
    datasets = {name: party["dataset"] for name, party in job["parties"].items()} | (datasets or {})
    ran = run_roles(role, job, data, kind=kind, models=parts(trained), datasets=datasets, **options)
    return ran["bank"].returned.output


def predict(job, data, trained, **options):
    return pd.read_csv(io.BytesIO(scored(job, data, trained, **options)), dtype={"id": str})


def assert_same_parts(one, other):
    for name, part in parts(one).items():
        theirs = parts(other)[name].tensors
        assert part.tensors.keys() == theirs.keys()
        for key, tensor in part.tensors.items():
            np.testing.assert_array_equal(tensor, theirs[key], err_msg=f"{name}: {key}")


def start_as_unencrypted(monkeypatch):
    """Give an encrypted job the starting weights that the same job has without encryption."""

    def share_of(fraction):
        def start(cipher, drawn):
            settings = cipher.layer(len(drawn))
            return new_share(settings, drawn * fraction) if settings else drawn

        return start

    for module, fraction in ((guest, 1), (host, 0)):
        monkeypatch.setattr(module, "seed_torch", lambda ctx, job, run: torch.manual_seed(job.seed))
        monkeypatch.setattr(module, "starting_weights", share_of(fraction))


def record(ctx, method, *kinds):
    """The list into which messages of these kinds go as this party sends or receives them."""
    seen, original = [], getattr(ctx.link, method)

    def watching(peer, *arguments):
        result = original(peer, *arguments)
        message = result or arguments[0]
        if isinstance(message, kinds):
            seen.append(message)
        return result

    setattr(ctx.link, method, watching)
    return seen


def ordinary_network(job, tables, batches):
    """Train `small_job`'s networks as one torch model. Returns each epoch's loss, and the final outputs."""
    names, params = list(job["parties"]), job["params"]
    columns = [torch.tensor(tables[name].filter(like=name).to_numpy()).float() for name in names]
    widths = [job["parties"][name]["bottom"][0]["out_features"] for name in names]
    labels, outputs = torch.tensor(tables["bank"]["y"].to_numpy()), job["top"][0]["out_features"]
    labels = labels if outputs > 1 else labels.float()[:, None]

    def new_bottom(width):
        return nn.Sequential(nn.Linear(3, width), nn.ReLU())

    torch.manual_seed(100)
    top = nn.Sequential(nn.ReLU(), nn.Linear(8, outputs), *[nn.Sigmoid()] * (len(job["top"]) - 1))
    bottoms = nn.ModuleList([new_bottom(widths[0])])
    linears = nn.ModuleList(nn.Linear(width, 8) for width in widths)
    for width in widths[1:]:
        torch.manual_seed(100)
        bottoms.append(new_bottom(width))

    def forward(rows):
        return top(
            sum(linear(own(x[rows])) for linear, own, x in zip(linears, bottoms, columns, strict=True))
        )

    optimizers = [
        torch.optim.Adam([*top.parameters(), *bottoms.parameters()], job["optimizer"]["lr"]),
        torch.optim.SGD(linears.parameters(), params.get("interactive_layer_lr", 0.1)),
    ]
    history = [0.0] * params["epochs"]
    for epoch in range(params["epochs"]):
        for rows in batches(epoch):
            loss = getattr(nn, job["loss"]["loss_fn"])()(forward(rows), labels[rows])
            loss.backward()
            for optimizer in optimizers:
                optimizer.step()
                optimizer.zero_grad()
            history[epoch] += loss.item() * len(rows) / len(labels)
    return history, forward(slice(None)).detach()
