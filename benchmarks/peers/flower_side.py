"""FedAvg rounds on Flower's fastest path: `start_server` over gRPC on loopback, with no protection.

Settings: `port`, `clients`, `widths` of the network, `rounds`, and `skip`, the rounds left untimed. Each
client trains on one batch of 32 random rows, and nothing is evaluated.
"""

import itertools
import json
import multiprocessing
import os
import socket
import time
from pathlib import Path

import flwr
import psutil
import torch
from torch import nn

FOLDER = Path(os.environ["BENCHMARK_FOLDER"])
SETTINGS = json.loads((FOLDER / "settings.json").read_text())
LOOPBACK = "127.0.0.1"
ADDRESS = f"{LOOPBACK}:{SETTINGS['port']}"
BATCH = 32


class Client(flwr.client.NumPyClient):
    def __init__(self):
        widths = SETTINGS["widths"]
        layers = [layer for pair in itertools.pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]
        self._network = nn.Sequential(*layers[:-1])
        self._optimizer = torch.optim.SGD(self._network.parameters(), lr=0.01)
        self._rows, self._labels = torch.randn(BATCH, widths[0]), torch.randint(widths[-1], (BATCH,))

    def get_parameters(self, config):
        return [weights.detach().numpy() for weights in self._network.parameters()]

    def fit(self, parameters, config):
        for own, given in zip(self.get_parameters(config), parameters, strict=True):
            own[...] = given
        self._optimizer.zero_grad()
        nn.functional.cross_entropy(self._network(self._rows), self._labels).backward()
        self._optimizer.step()
        return self.get_parameters(config), BATCH, {}


class Metered(flwr.server.strategy.FedAvg):
    def aggregate_fit(self, server_round, results, failures):
        if failures or len(results) != SETTINGS["clients"]:
            raise RuntimeError(f"Round {server_round} lost a client: {failures}")
        average = super().aggregate_fit(server_round, results, failures)
        if server_round == SETTINGS["skip"]:
            self._start = _clocks()
        if server_round == SETTINGS["skip"] + SETTINGS["rounds"]:
            seconds, cpu = (end - start for start, end in zip(self._start, _clocks(), strict=True))
            received = sum(len(tensor) for _, result in results for tensor in result.parameters.tensors)
            figures = {
                "step_seconds": seconds / SETTINGS["rounds"],
                "step_cpu_seconds": cpu / SETTINGS["rounds"],
                "step_mb": 2 * received / 1e6,
                "steps_timed": SETTINGS["rounds"],
            }
            (FOLDER / "figures.json").write_text(json.dumps(figures))
        return average


def _clocks():
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return time.perf_counter(), sum(sum(each.cpu_times()[:2]) for each in family)


def join():
    torch.set_num_threads(1)
    client = Client().to_client()
    while True:
        with socket.socket() as probe:
            if probe.connect_ex((LOOPBACK, SETTINGS["port"])) == 0:
                break
        time.sleep(0.1)
    flwr.client.start_client(server_address=ADDRESS, client=client, insecure=True)


def main():
    count = SETTINGS["clients"]
    for _ in range(count):
        multiprocessing.get_context("fork").Process(target=join, daemon=True).start()
    flwr.server.start_server(
        server_address=ADDRESS,
        config=flwr.server.ServerConfig(num_rounds=SETTINGS["skip"] + SETTINGS["rounds"]),
        strategy=Metered(fraction_evaluate=0, min_fit_clients=count, min_available_clients=count),
    )


if __name__ == "__main__":
    main()
