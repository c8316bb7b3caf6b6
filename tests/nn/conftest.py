import sys

import pytest

SITE_CODE = """
import torch
from torch import nn

OFFSET = torch.zeros(1)


class TinyNet(nn.Module):
    def __init__(self, in_dim, hidden, out_dim):
        super().__init__()
        self.fc1 = nn.Linear(in_dim, hidden)
        self.fc2 = nn.Linear(hidden, out_dim)

    def forward(self, rows):
        return self.fc2(self.fc1(rows).relu()) + OFFSET


class NeedsValues(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = torch.ones(1).item()
        self.head = nn.LazyLinear(3)

    def forward(self, rows):
        if rows.max().item() > 100:
            raise ValueError(f"too large: {rows.max().item()}")
        return self.head(rows) * self.scale


class ScaledError(nn.Module):
    def __init__(self, scale):
        super().__init__()
        self.scale = scale

    def forward(self, output, target):
        return self.scale * (output - target).abs().mean()


class NotAModule:
    pass
"""


@pytest.fixture
def tiny_net(tmp_path, monkeypatch):
    """Makes the module `tiny_net` importable, and gives a CustModel entry for it."""
    (tmp_path / "tiny_net.py").write_text(SITE_CODE)
    monkeypatch.syspath_prepend(tmp_path)
    param = {"in_dim": 10, "hidden": 6, "out_dim": 2}
    yield {"layer": "CustModel", "module_name": "tiny_net", "class_name": "TinyNet", "param": param}
    sys.modules.pop("tiny_net", None)
