import copy
import pickle
import subprocess
import sys

import pytest
import torch
from torch import nn

from leveret_core.errors import InputError, RefusedError
from leveret_core.nn.build import build_network, resolve_network
from leveret_core.nn.definitions import check_network, custom_modules, module_allowed

ROWS = torch.linspace(-1, 1, 40).reshape(4, 10)
RELU = {"layer": "ReLU"}
BLOCK = {"layer": "TransformerEncoderLayer", "nhead": 1, "dim_feedforward": 4, "batch_first": True}
SEQUENCES = {"op": "Reshape", "shape": [-1, 5, 2]}


def linear(out_features, **more):
    return {"layer": "Linear", "out_features": out_features, **more}


def rule(name, part="weight", **param):
    return {part: {"init_func": name, "param": param}}


def test_inferred_sizes_give_the_weights_and_generator_state_of_building_by_hand():
    definition = [
        {"op": "Unsqueeze", "dim": 1},
        {"layer": "Conv1d", "out_channels": 3, "kernel_size": 3},
        {"layer": "LazyBatchNorm1d"},
        {"layer": "Dropout"},
        {"layer": "Flatten"},
        linear(6),
        {"layer": "LayerNorm"},
        {"layer": "LazyLinear", "out_features": 2, "initializer": rule("normal", std=0.1)},
    ]
    torch.manual_seed(3)
    built = build_network(definition, sample=ROWS)
    state = torch.get_rng_state()
    torch.manual_seed(3)
    by_hand = nn.Sequential(
        *(nn.Identity(), nn.Conv1d(1, 3, 3), nn.BatchNorm1d(3), nn.Dropout(), nn.Flatten()),
        *(nn.Linear(24, 6), nn.LayerNorm(6), nn.Linear(6, 2)),
    )
    nn.init.normal_(by_hand[7].weight, std=0.1)
    assert torch.equal(state, torch.get_rng_state())
    torch.testing.assert_close(built.state_dict(), by_hand.state_dict(), rtol=0, atol=0)
    assert [type(layer) for layer in built[1:]] == [type(layer) for layer in by_hand[1:]]
    assert all(layer.training for layer in built.modules())


def test_a_network_without_ops_pickles_with_torch_alone():
    network = build_network([{"op": "Flatten", "start_dim": 1}, [linear(2), RELU]], sample=ROWS)
    assert b"leveret" not in pickle.dumps(network)


def test_a_resolved_definition_builds_without_a_sample_and_the_original_is_untouched():
    shared = linear(4)
    definition = [
        SEQUENCES,
        {"layer": "TransformerEncoder", "encoder_layer": BLOCK, "num_layers": 2},
        shared,
        [shared],
    ]
    before = copy.deepcopy(definition)
    resolved = resolve_network(definition, ROWS)
    assert definition == before
    assert resolved[1]["encoder_layer"]["d_model"] == 2
    assert (resolved[2]["in_features"], resolved[3][0]["in_features"]) == (2, 4)
    assert build_network(resolved)(ROWS).shape == (4, 5, 4)


def test_the_trial_changes_neither_the_sample_nor_the_weights():
    rows = ROWS.clone()
    build_network([{"layer": "ReLU", "inplace": True}], sample=rows)
    assert torch.equal(rows, ROWS)
    embedding = {"layer": "Embedding", "num_embeddings": 2, "embedding_dim": 2, "max_norm": 0.1}
    network = build_network([embedding | {"initializer": rule("ones")}], sample=torch.tensor([[0], [1]]))
    assert network[0].weight.eq(1).all()


def test_without_a_sample_a_missing_size_is_lazy_and_its_initializer_waits_for_it():
    network = build_network([linear(2, initializer=rule("constant", val=2))])
    network(ROWS)
    assert torch.equal(network[0].weight, torch.full((2, 10), 2.0))
    nn.init.zeros_(network[0].weight)
    network(ROWS)
    assert not network[0].weight.any()


def test_initializers_reach_every_recurrent_layer_and_pass_over_normalising_gains():
    lstm = {"layer": "LSTM", "input_size": 2, "hidden_size": 2, "num_layers": 2, "bidirectional": True}
    weights = build_network([lstm | {"initializer": rule("ones") | rule("zeros", "bias")}]).state_dict()
    assert all(tensor.eq("weight" in name).all() for name, tensor in weights.items())
    members = [linear(10), {"layer": "BatchNorm1d"}]
    network = build_network(
        {"layer": "Sequential", "layers": members, "initializer": rule("eye")}, sample=ROWS
    )
    assert torch.equal(network[0].weight, torch.eye(10))
    assert network[1].weight.eq(1).all()


@pytest.mark.parametrize(
    ("keys", "order"),
    [
        (["10-a", "2-b", "1-c"], ["1-c", "2-b", "10-a"]),
        ([1, 0], ["0", "1"]),
        (["2-b", "layer", "1-c"], ["2-b", "layer", "1-c"]),
    ],
)
def test_keys_run_by_number_unless_one_has_none(keys, order):
    assert list(dict(build_network(dict.fromkeys(keys, RELU)).named_children())) == order


@pytest.mark.parametrize(
    ("entry", "rows", "expected"),
    [
        ({"layer": "Flatten"}, ROWS.reshape(4, 5, 2), ROWS),
        ({"op": "Flatten"}, ROWS, ROWS.flatten()),
        ({"layer": "relu"}, ROWS, ROWS.relu()),
        ({"op": "Squeeze"}, ROWS[:1, None, :, None], ROWS[:1]),
        ({"op": "Select", "dim": 1, "idx": -1}, ROWS, ROWS[:, -1]),
        ({"op": "SelectRange", "dim": -1, "start": -3, "end": None}, ROWS, ROWS[:, -3:]),
        ({"op": "Astype", "cast_type": "int"}, ROWS * 5, (ROWS * 5).int()),
    ],
)
def test_a_step_computes_what_its_name_says(entry, rows, expected):
    torch.testing.assert_close(build_network([entry])(rows), expected)


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        (
            [RELU, linear(2, in_features=13)],
            r"^bank.bottom\[1\] \(Linear\): in_features is 13, .* is 10 wide",
        ),
        (
            [linear(3), [{"layer": "BatchNorm1d", "num_features": 4}]],
            r"\[1\]\[0\] \(BatchNorm1d\).* 4, .* 3 wide",
        ),
        ([{"layer": "Liner"}], "unknown layer 'Liner'. Did you mean 'Linear'"),
        (
            [{"layer": "Linear", "out_feature": 2}],
            "unknown argument 'out_feature'. Did you mean 'out_features'",
        ),
        ([{"layer": "Linear"}], "'out_features' is required"),
        ([linear(2, bias="no")], "'bias' must be true or false"),
        ([linear("four")], "'out_features' must be a whole number"),
        ([linear(0)], "sizes must be 1 or more"),
        ([linear(-1)], r"\(Linear\): cannot be built"),
        ([linear(2, device="cuda")], "'device' cannot be set"),
        ([linear(2, dtype="load")], "unknown dtype"),
        ([linear(2, initializer=rule("xavier"))], "unknown init_func 'xavier'. Did you mean 'xavier_"),
        ([linear(2, initializer=rule("normal", stdev=1))], "Did you mean 'std'"),
        ([linear(2, initializer=rule("dirac"))], r"dirac cannot fill a tensor of shape \[2, 10\]"),
        ([linear(2, initializer="zeros")], "'initializer' must be like"),
        ([{"layer": "Dropout", "p": float("nan")}], "'p' is not a number"),
        ([{"layer": "DataParallel", "module": RELU}], "unknown layer"),
        ([{"layer": "Parameter"}], "unknown layer"),
        ([{"layer": "Conv1d", "out_channels": 1, "kernel_size": 1}], "needs an input with 3 axes"),
        ([SEQUENCES, {"layer": "GRU", "hidden_size": 2}], "Set batch_first: true"),
        (
            [SEQUENCES, {"layer": "GRU", "hidden_size": 2, "batch_first": True}, RELU],
            "Pick one with {op: Index",
        ),
        ([{"op": "Flatten"}], r"4 rows went in and shape \[40\] came out"),
        ([{"op": "Reshape", "shape": [-1, 7]}], r"\(Reshape\): it cannot take an input of shape \[4, 10\]"),
        ([{"op": "Astype", "cast_type": "load"}], "cast_type must be one of"),
        ([], "there are no layers"),
        (["ReLU"], r"\[0\]: expected a layer such as"),
        ([{"out_features": 2}], r"\[0\]: expected a layer such as"),
        ([{"layer": "ReLU", "op": "Sum"}], "not both"),
        ([RELU | {"name": "1"}, RELU], "names must differ"),
        ([RELU | {"name": "forward"}], "name cannot be used"),
    ],
)
@pytest.mark.filterwarnings("ignore:Initializing zero-element")
def test_a_wrong_definition_is_explained(definition, message):
    with pytest.raises(InputError, match=message):
        build_network(definition, where="bank.bottom", sample=ROWS)


def stacked(inner, depth):
    for _ in range(depth):
        inner = {"layer": "TransformerEncoder", "encoder_layer": inner, "num_layers": 100}
    return inner


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        ([linear(10**12)], "weights, over the limit of 200,000,000"),
        ([linear(12_000)] * 3, r"model\[2\] \(Linear\) brings the network to"),
        ([{"layer": "LSTM", "input_size": 1, "hidden_size": 1, "num_layers": 10**9}], "limit of 1000 layers"),
        ([stacked(BLOCK, 2)], "limit of 1000 layers"),
        ([RELU] * 1001, "limit of 1000 layers"),
        ([stacked(BLOCK, 40)], "nested more than 32 levels"),
        ([{"layer": "ZeroPad1d", "padding": 10**12}], "values for each row"),
    ],
)
def test_an_oversized_network_is_refused_before_memory_is_spent(definition, message):
    with pytest.raises(InputError, match=message):
        build_network(definition, sample=ROWS)


def test_buffers_and_a_sites_own_weights_count_towards_the_limit(tiny_net):
    tiny_net["param"]["hidden"] = 10**12
    for entry in (tiny_net, {"layer": "BatchNorm1d", "num_features": 10**12, "affine": False}):
        with pytest.raises(InputError, match="over the limit"):
            build_network([entry], allowed_modules=["*"])


def test_a_failure_on_real_rows_keeps_their_values_out_of_the_message(tiny_net):
    entry = tiny_net | {"class_name": "NeedsValues", "param": {}}
    with pytest.raises(InputError, match=r"\[0\] \(CustModel\): it fails on the first rows") as caught:
        build_network([entry], allowed_modules=["tiny_net"], sample=torch.full((2, 3), 4321.0))
    assert "4321" not in caught.value.message
    assert "4321" in caught.value.detail
    with pytest.raises(InputError, match=r"\(Embedding\): it fails on the first rows \(IndexError\)"):
        build_network(
            [{"layer": "Embedding", "num_embeddings": 2, "embedding_dim": 2}], sample=torch.tensor([[5]])
        )


def test_sizes_are_inferred_through_a_sites_own_class_and_its_lazy_parts_are_initialised(tiny_net):
    entry = tiny_net | {"class_name": "NeedsValues", "param": {}, "initializer": rule("ones")}
    network = build_network([linear(5), entry, linear(1)], allowed_modules=["tiny_net"], sample=ROWS)
    assert torch.equal(network[1].head.weight, torch.ones(3, 5))
    assert network[2].in_features == 3
    assert network[1].training


def test_an_unlisted_module_is_refused_without_being_imported(tiny_net):
    for definition in (
        [tiny_net],
        [{"layer": "TransformerEncoder", "encoder_layer": tiny_net, "num_layers": 1}],
    ):
        with pytest.raises(RefusedError, match=r"'tiny_net' is not in .* policy\.custom_modules"):
            build_network(definition, allowed_modules=["tiny", "tiny_net.*"])
    assert "tiny_net" not in sys.modules


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"class_name": "NotAModule"}, "no torch.nn.Module class named 'NotAModule'"),
        ({"class_name": "TinyNett"}, "Did you mean 'TinyNet'"),
        ({"module_name": "tiny_net_absent"}, "cannot be imported at this site"),
        ({"module_name": "../tiny_net"}, "names as Python imports them"),
        ({"module_name": "tiny_net.__main__"}, "names as Python imports them"),
        ({"param": {"width": 1}}, "TinyNet cannot be built from 'param'"),
        ({"hidden": 1}, "arguments go under 'param'"),
    ],
)
def test_a_wrong_custom_entry_is_explained(tiny_net, change, message):
    with pytest.raises(InputError, match=message):
        build_network([tiny_net | change], allowed_modules=["*"])


def test_custom_modules_are_found_at_any_depth_but_bundled_losses_need_none():
    def model(name):
        return {"layer": "CustModel", "module_name": name, "class_name": "Net"}

    def loss(name):
        return {"loss_fn": "CustLoss", "loss_module_name": name, "class_name": "WeightedBCE"}

    network = {"0-0": [[model("a.py")]], "1-1": {"layer": "TransformerEncoder", "norm": model("b.c")}}
    check_network(network, "model")
    assert custom_modules(network, None, loss("d"), loss("weighted_loss.py")) == {"a", "b.c", "d"}


def test_a_policy_covers_exact_names_and_what_lies_under_a_package():
    names = ["lab", "lab.nets", "lab.nets.deep", "laboratory.nets"]
    assert [module_allowed(name, ["lab.*"]) for name in names] == [False, True, True, False]
    assert [module_allowed(name, ["lab"]) for name in names] == [True, False, False, False]
    assert module_allowed("lab", ["*"]) and not module_allowed("lab", [])


def test_definitions_are_read_without_importing_torch():
    script = "import sys, leveret_core.nn.definitions; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
