import torch

from leveret_core.nn.build import build_network
from leveret_core.nn.optimizers import build_optimizer


def test_numbers_in_quotes_or_with_a_point_mean_what_they_say():
    network = build_network([{"layer": "Linear", "in_features": 13.0, "out_features": "2"}])
    assert network(torch.zeros(1, 13)).shape == (1, 2)
    assert build_optimizer({"optimizer": "Adam", "lr": "0.01"}, network.parameters()).defaults["lr"] == 0.01
