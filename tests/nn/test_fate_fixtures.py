"""Definitions that FATE 1.11's client wrote, against what FATE computed from them."""

import json
import math

import pytest
import torch

from leveret_core.nn.build import build_network
from leveret_core.nn.describe import describe_network
from leveret_core.nn.losses import build_loss
from leveret_core.nn.optimizers import build_optimizer
from tests.support.reference import FIXTURES, needs_reference

pytestmark = [needs_reference, pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")]
NAMES = sorted(path.name.removesuffix(".meta.json") for path in FIXTURES.glob("networks/*.meta.json"))
CORRECTED = {"09_op_select_range": lambda rows: rows[:, 1:3], "11_initializer_dirac": lambda rows: rows}


def read(name):
    return json.loads((FIXTURES / f"{name}.json").read_text())


def make_input(spec):
    counter = 7 * torch.arange(math.prod(spec["shape"])).reshape(spec["shape"])
    return counter % spec["max_exclusive"] if spec["dtype"] == "int64" else (counter % 11 - 5) / 4


@pytest.mark.parametrize("with_sample", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_a_network_gives_its_recorded_shapes_and_values(name, with_sample, tiny_net):
    meta = read(f"networks/{name}.meta")
    rows = make_input(meta["input"])
    hosts = [make_input(spec) for spec in meta.get("host_inputs", [])]
    torch.manual_seed(100)
    sample = rows if with_sample and not hosts else None
    network = build_network(read(f"networks/{name}"), allowed_modules=["tiny_net"], sample=sample).eval()
    output = network[0](rows, hosts) if hosts else network(rows)

    assert sum(weight.numel() for weight in network.parameters()) == meta["parameter_count"]
    assert sum(buffer.numel() for buffer in network.buffers()) == meta["buffer_count"]
    if name in CORRECTED:
        assert torch.equal(output, CORRECTED[name](rows))
        return
    assert list(output.shape) == meta["output"]["shape"]
    if meta["loads_in_fate_1_11_4"]:
        assert {key: list(value.shape) for key, value in network.state_dict().items()} == meta[
            "state_dict_shapes"
        ]
        assert output.flatten()[:8].tolist() == pytest.approx(meta["seed_100_output_head"], abs=2e-5)


@pytest.mark.parametrize("name", NAMES)
def test_a_built_network_is_described_under_the_same_weight_names(name, tiny_net):
    network = build_network(read(f"networks/{name}"), allowed_modules=["tiny_net"])
    again = build_network(json.loads(json.dumps(describe_network(network))), allowed_modules=["tiny_net"])
    assert repr(again) == repr(network)


def test_every_layer_in_the_catalogue_builds_with_the_defaults_that_fate_writes():
    block = {"d_model": 4, "nhead": 2, "dim_feedforward": 4}
    values = {
        "mode": "LSTM",
        "bias": True,
        "encoder_layer": {"layer": "TransformerEncoderLayer", **block},
        "decoder_layer": {"layer": "TransformerDecoderLayer", **block},
    }
    recurrent = {"input_size": 2, "hidden_size": 2}
    extras = {"RNN": recurrent, "GRU": recurrent, "LSTM": recurrent, "Transformer": block}
    extras |= {name: {"output_size": 2} for name in ("FractionalMaxPool2d", "FractionalMaxPool3d")}
    catalogue = read("layer_catalog")
    assert len(catalogue) == 103
    for name, known in catalogue.items():
        required = {key: values.get(key, 2) for key in known["required"]}
        entry = {"layer": name, **known["defaults"], **required, **extras.get(name, {})}
        assert type(build_network([entry])[0]) is getattr(
            torch.nn, name, torch.nn.modules.linear.NonDynamicallyQuantizableLinear
        )


def test_every_optimizer_builds_with_its_arguments():
    for definition in read("optimizers").values():
        optimizer = build_optimizer(definition, torch.nn.Linear(2, 2).parameters())
        assert type(optimizer) is getattr(torch.optim, definition["optimizer"])
        for key in definition.keys() - {"optimizer", "config_type", "max_eval"}:
            assert json.loads(json.dumps(optimizer.defaults[key])) == definition[key]


def test_every_loss_builds_with_its_arguments():
    for definition in read("losses").values():
        loss = build_loss(definition)
        assert loss.reduction == definition.get("reduction", "mean")
        assert definition["loss_fn"] in ("CustLoss", type(loss).__name__)
