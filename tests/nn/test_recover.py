import pytest
import torch
from torch import nn

from leveret.nn import (
    recover_layer_from_dict,
    recover_loss_fn_from_dict,
    recover_optimizer_from_dict,
    recover_sequential_from_dict,
)
from leveret_core.errors import InputError, RefusedError

LINEAR = {"layer": "Linear", "in_features": 3, "out_features": 1}


def test_the_four_functions_keep_fates_shapes():
    layer, name = recover_layer_from_dict(LINEAR)
    assert (type(layer), name) == (nn.Linear, "Linear")
    network = recover_sequential_from_dict({"1-1": {"layer": "Sigmoid"}, "0-0": LINEAR})
    assert [type(member) for member in network] == [nn.Linear, nn.Sigmoid]
    assert recover_loss_fn_from_dict({"loss_fn": "L1Loss"})(torch.ones(1), torch.zeros(1)) == 1
    optimizer = recover_optimizer_from_dict({"optimizer": "Adam", "lr": 0.5}, network.parameters())
    assert optimizer.param_groups[0]["params"][0] is network[0].weight


def test_an_optimizer_recovered_without_parameters_takes_them_later():
    optimizer = recover_optimizer_from_dict({"optimizer": "SGD", "lr": 0.5})
    weight = nn.Parameter(torch.ones(1))
    optimizer.add_param_group({"params": [weight]})
    weight.sum().backward()
    optimizer.step()
    assert weight.item() == 0.5


def test_an_entry_that_names_no_layer_is_explained():
    with pytest.raises(InputError, match="'layer' or 'op'"):
        recover_layer_from_dict({"in_features": 3})


def test_custom_modules_follow_the_keyword_then_the_site_file_and_are_otherwise_allowed(
    tiny_net, tmp_path, monkeypatch
):
    monkeypatch.delenv("LEVERET_SITE", raising=False)
    layer, name = recover_layer_from_dict(tiny_net)
    assert (type(layer).__name__, name) == ("TinyNet", "CustModel")

    site = tmp_path / "site.yaml"
    site.write_text("party: bank\nbroker_url: unused\nregistry_url: unused\nregistry_token: unused\n")
    monkeypatch.setenv("LEVERET_SITE", str(site))
    with pytest.raises(RefusedError, match=r"policy\.custom_modules"):
        recover_sequential_from_dict([tiny_net])
    assert recover_sequential_from_dict([tiny_net], allowed_modules=["tiny_net"]).fc1.in_features == 10
    site.write_text(site.read_text() + "policy: {custom_modules: [tiny_net]}\n")
    assert recover_sequential_from_dict([tiny_net]).fc1.in_features == 10
