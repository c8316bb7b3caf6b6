"""A binned host on the real stack, from the SDK to online reasons."""

import pytest
from torch import nn, optim

from leveret.pipeline import HeteroNN, InteractiveLayer, PipeLine
from tests.support import serving


@pytest.mark.long
def test_a_binned_host_trains_from_the_sdk_and_is_served_with_reasons(federation, bank):
    for party in ("bank", "bureau"):
        federation.edit_site(party, policy={"allow_serving": True, "allow_reasons": True})
    network, top = HeteroNN(name="binned", epochs=4, batch_size=40), nn.Linear(4, 1)
    own = network.get_party_instance("guest", "bank").component_param(dataset="left", label="y")
    own.add_bottom_model(nn.Linear(2, 4)).add_top_model(top).set_interactive_layer(InteractiveLayer(4))
    host = network.get_party_instance("host", "bureau").component_param(dataset="right")
    assert host.add_bottom_model("binned", out_dim=3).get_bottom_model() == "binned"
    network.compile(optim.Adam(top.parameters(), lr=0.05), nn.BCEWithLogitsLoss())

    summary = PipeLine(site=federation.site("bank")).add_component(network).fit().summary

    version = bank.registry.version(summary["model"])
    assert summary["metrics"]["train"]["auc"] > 0.85 and summary["binned_hosts"] == ["bureau"]
    _, labels, columns = summary["verdicts"]
    assert labels["headline"] == "Not sent" and "A search finds" in columns["reason"]
    assert version["privacy"]["label_protection"] == "no_gradient"
    assert version["privacy"]["feature_leak_r2"] == summary["feature_leak_r2"]["bureau"] < 1
    truth = serving.batch_predictions(bank, summary["model"], {"bank": "left", "bureau": "right"}, reasons=1)
    with serving.serving(bank, summary["model"]) as caller:
        serving.assert_alike(caller.predictions(*list(truth)[:20], reasons=1), truth)
    assert "bureau:#2" in {row["reason_1"] for row in truth.values()}
