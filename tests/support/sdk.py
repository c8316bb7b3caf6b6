"""Small data and components for tests of the SDK and of FATE's scripts."""

import numpy as np
import pandas as pd
import pytest
from torch import nn, optim

from leveret.pipeline import HeteroNN, InteractiveLayer


def people(rows=120, seed=0):
    """The label follows `c`, which the vertical guest does not hold."""
    generator = np.random.default_rng(seed)
    frame = pd.DataFrame(generator.normal(size=(rows, 4)), columns=list("abcd"))
    frame.insert(0, "y", (frame["c"] + 0.2 * generator.normal(size=rows) > 0).astype(int))
    frame.insert(0, "id", [f"{row:04d}" for row in range(rows)])
    return frame


def vertical(name="churn", guest="bank", host="bureau", **settings):
    clear = {"encrypt_param": {"method": "none"}, "label_protection": {"method": "none"}}
    network = HeteroNN(name=name, **{"epochs": 4, "batch_size": 20, **clear, **settings})
    top = nn.Sequential(nn.Linear(4, 1), nn.Sigmoid())
    own = network.get_party_instance(role="guest", party_id=guest)
    own.add_bottom_model(nn.Linear(2, 4)).add_top_model(top)
    own.set_interactive_layer(InteractiveLayer(out_dim=4, activation="tanh"))
    network.get_party_instance(role="host", party_id=host).add_bottom_model(nn.Linear(2, 4))
    return network.compile(optim.Adam(top.parameters(), lr=0.05), nn.BCELoss())


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    """Each test runs in an empty folder, and so has an embedded home of its own."""
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "SITE", "DATA"):
        monkeypatch.delenv(f"LEVERET_{name}", raising=False)
