import copy
import pickle
from datetime import date

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn, optim

from leveret.nn import recover_sequential_from_dict
from leveret.pipeline import (
    CustLoss,
    CustModel,
    DatasetParam,
    HeteroNN,
    HeteroSecureBoost,
    HomoLR,
    HomoNN,
    HomoSecureBoost,
    InteractiveLayer,
    PipeLine,
    Sequential,
    TrainerParam,
)
from leveret_core.errors import InputError
from leveret_core.jobs.parse import read_job
from tests.support.sdk import people, vertical


def job_of(component, **roles):
    return PipeLine().set_roles(**roles).add_component(component).to_job()


def homo_nn(**settings):
    model = nn.Sequential(nn.Linear(4, 1), nn.Sigmoid())
    return HomoNN(model=model, loss=nn.BCELoss, optimizer=optim.SGD(model.parameters(), lr=0.5), **settings)


def test_a_vertical_component_compiles_to_the_job_that_one_would_write():
    assert job_of(vertical(label="y", validation_fraction=0.2)) == {
        "name": "churn",
        "algorithm": "hetero_nn",
        "validation_fraction": 0.2,
        "parties": {
            "bank": {"role": "guest", "dataset": "bank", "label": "y", "bottom": [linear(2, 4)]},
            "bureau": {"role": "host", "dataset": "bureau", "bottom": [linear(2, 4)]},
        },
        "interactive": {"layer": "InteractiveLayer", "out_dim": 4, "activation": "tanh"},
        "top": [linear(4, 1), {"layer": "Sigmoid"}],
        "loss": {"loss_fn": "BCELoss"},
        "optimizer": {"optimizer": "Adam", "lr": 0.05},
        "params": {
            "epochs": 4,
            "batch_size": 20,
            "encrypt_param": {"method": "none"},
            "label_protection": {"method": "none"},
        },
    }


def linear(inputs, outputs):
    return {"layer": "Linear", "in_features": inputs, "out_features": outputs}


@pytest.mark.parametrize("name", ["job.yaml", "job.json"])
def test_a_saved_job_reads_back_the_same(tmp_path, name):
    pipeline = PipeLine().add_component(vertical(label="y", tol=1e-7))
    pipeline.save_job(tmp_path / name)
    assert read_job(tmp_path / name).document() == pipeline.to_job()


def test_a_setting_for_fewer_parties_wins():
    trees = HomoSecureBoost(label="y", dataset="common")
    trees.get_party_instance("host", "a").component_param(dataset="own")
    trees.get_party_instance("host", ["a", "b"]).component_param(dataset="pair")
    trees.get_party_instance("host").component_param(dataset="hosts")
    parties = job_of(trees, guest=9999, host=["a", "b", "c"], arbiter="hub")["parties"]
    found = {name: party.get("dataset") for name, party in parties.items()}
    assert found == {"guest-9999": "common", "a": "own", "b": "pair", "c": "hosts", "hub": None}
    assert trees.get_party_instance("host", "a") is trees.get_party_instance("host", ["a"])


def test_trainer_and_dataset_params_and_numpy_values_reach_the_job():
    network = homo_nn(label="y", features=people().columns[2:], trainer=TrainerParam(epochs=np.int64(3)))
    network.add_dataset(DatasetParam("table", flatten_label=True))
    job = job_of(network, guest="a", host="b")
    assert job["params"] == {"epochs": 3} and job["optimizer"] == {"optimizer": "SGD", "lr": 0.5}
    assert job["parties"]["b"]["features"] == list("abcd")
    assert job["parties"]["b"]["dataset_param"] == {"dataset_name": "table", "param": {"flatten_label": True}}


def test_a_host_can_set_neither_the_top_nor_the_interactive_layer():
    for host in (HeteroNN().get_party_instance("host", 10000), HeteroNN().set_role("host")):
        with pytest.raises(RuntimeError, match="host cannot set the top model"):
            host.add_top_model(nn.Linear(2, 1))
        with pytest.raises(InputError, match="host cannot set the interactive layer"):
            host.set_interactive_layer(InteractiveLayer(out_dim=2))
    with pytest.raises(InputError, match="must be an InteractiveLayer"):
        HeteroNN().set_interactive_layer(nn.Linear(2, 2))


def test_a_second_bottom_replaces_the_first_with_a_warning():
    network, second = HeteroNN(), nn.Sequential(nn.Linear(3, 2))
    guest = network.get_party_instance("guest", 9999).add_bottom_model(nn.Linear(5, 4))
    with pytest.warns(UserWarning, match="bottom model replaces"):
        guest.add_bottom_model(second)
    assert guest.get_bottom_model() is second
    assert network.get_bottom_model() == {9999: second} and network.get_top_model() is None


def test_a_hosts_bottom_may_be_the_word_binned_and_no_other_network_may():
    network = HeteroNN()
    host = network.get_party_instance("host", "lab").add_bottom_model(" Binned", out_dim=3)
    assert host.settings == {"bottom_nn_define": "binned", "out_dim": 3}
    assert copy.deepcopy(network).get_bottom_model() == {"lab": "binned"}
    with pytest.warns(UserWarning, match="bottom model replaces"):
        assert "out_dim" not in host.add_bottom_model(nn.Linear(2, 2)).settings
    with pytest.raises(InputError, match="A str is not a network"):
        network.add_top_model("binned")


def test_a_layer_that_cannot_be_described_is_refused_at_once_by_name():
    class Gate(nn.Module):
        pass

    guest = HeteroNN().get_party_instance("guest")
    with pytest.raises(InputError, match=r"\[1\] \(Gate\) cannot be written"):
        guest.add_bottom_model(nn.Sequential(nn.Linear(2, 2), Gate()))
    with pytest.raises(InputError, match="The class Linear is not a network"):
        HomoNN(model=nn.Linear)
    with pytest.raises(InputError, match="'mse_loss' cannot be a job's loss"):
        HomoNN(loss=nn.functional.mse_loss)
    assert guest.get_bottom_model() is None


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda one: pickle.loads(pickle.dumps(one))])  # noqa: S301
@pytest.mark.parametrize("make", [vertical, homo_nn, HomoLR, HomoSecureBoost])
def test_components_survive_copying_and_pickling_and_share_nothing(make, clone):
    original, roles = make(label="y"), {"guest": "bank", "host": "bureau"}
    before, twin = job_of(original, **roles), clone(original)
    assert job_of(twin, **roles) == before
    twin.get_party_instance("host", "bureau").component_param(dataset="other")
    assert job_of(twin, **roles)["parties"]["bureau"]["dataset"] == "other"
    assert job_of(original, **roles) == before


def test_the_holder_describes_what_it_was_given_in_fates_shape():
    holder = Sequential()
    assert holder.is_empty() and holder.get_model() is None and holder.get_layer_type() is None
    with pytest.raises(InputError, match="empty"):
        holder.get_network_config()
    holder.add(nn.Sequential(nn.Linear(3, 2), nn.ReLU()))
    holder.add(nn.Linear(2, 1))
    config = holder.get_network_config()
    assert list(config) == ["0-0", "1-1", "2-2"] and holder.get_layer_type() == "torch"
    rebuilt, rows = recover_sequential_from_dict(config), torch.randn(5, 3)
    rebuilt.load_state_dict(dict(zip(rebuilt.state_dict(), holder.get_model().parameters(), strict=True)))
    assert torch.equal(rebuilt(rows), holder.get_model()(rows))
    assert holder.get_loss_config(nn.HuberLoss(delta=2)) == {"loss_fn": "HuberLoss", "delta": 2}
    assert holder.get_optimizer_config(optim.RMSprop) == {"optimizer": "RMSprop"}
    with pytest.raises(InputError, match="cannot mix definition and torch"):
        holder.add({"layer": "ReLU"})


def test_definitions_and_custom_classes_pass_through():
    numbered = {"1-b": {"layer": "ReLU"}, "0-a": linear(2, 2)}
    assert Sequential(numbered).layers() == [linear(2, 2), {"layer": "ReLU"}]
    custom = CustModel("torch.nn", "Linear", in_features=3, out_features=2)
    assert custom.get_pytorch_model()(torch.zeros(1, 3)).shape == (1, 2)
    job = job_of(HomoNN(model=custom, loss=CustLoss("losses", "Focal", gamma=2), label="y"), guest=1, host=2)
    assert job["model"][0]["param"] == {"in_features": 3, "out_features": 2}
    assert job["loss"]["param"] == {"gamma": 2}


def test_mistakes_are_named_before_anything_runs():
    with pytest.raises(InputError, match=r"HomoLR has no setting 'max_iters'. Did you mean 'max_iter'"):
        HomoLR(max_iters=3)
    with pytest.raises(InputError, match="set_interactive_layer sets it"):
        job_of(HeteroNN(), guest="a", host="b")
    with pytest.raises(InputError, match="'bureau' has settings, but set_roles lacks it"):
        job_of(vertical(), guest="bank", host="agency")
    with pytest.raises(InputError, match="already has a component named 'homolr_0'"):
        PipeLine().add_component(HomoLR()).add_component(HomoLR())
    with pytest.raises(InputError, match="no trainer 'mine'"):
        job_of(homo_nn(trainer=TrainerParam("mine")), guest="a", host="b")
    network = vertical(label="y")
    network.get_party_instance("host", "bureau").component_param(epochs=9)
    with pytest.raises(InputError, match="'epochs' holds for the whole job"):
        job_of(network)


def test_vertical_trees_take_the_job_files_settings_and_leave_fates_to_a_reader():
    trees = HeteroSecureBoost(name="risk", label="y", num_trees=3, feature_protection={"rate": 0.5})
    pipeline = PipeLine().set_roles(guest="bank", host=["bureau", "telco"]).add_component(trees)
    job = pipeline.to_job()
    assert (job["algorithm"], job["params"]["feature_protection"]) == ("hetero_secureboost", {"rate": 0.5})
    assert [party.get("label") for party in job["parties"].values()] == ["y", None, None]
    trees.component_param(run_goss=True)
    with pytest.raises(InputError, match="run_goss"):
        pipeline.compile()


def test_weights_exclusions_and_special_values_reach_the_job():
    component = HomoLR(name="weighed", label="y", weight="w", class_weight={np.int64(1): np.float32(2)})
    component.get_party_instance("guest", "east").component_param(special_values=[-999, date(9999, 12, 31)])
    component.get_party_instance("host", "west").component_param(exclude=pd.Index(["note"]))
    job = PipeLine().add_component(component).to_job()
    assert job["class_weight"] == {"1": 2} and job["parties"]["east"]["special_values"] == [
        -999,
        "9999-12-31",
    ]
    assert (job["parties"]["west"]["weight"], job["parties"]["west"]["exclude"]) == ("w", ["note"])
