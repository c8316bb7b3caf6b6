import inspect
import json
from collections import OrderedDict

import pytest
import torch
from torch import nn

from leveret_core.errors import InputError
from leveret_core.nn.build import build_network
from leveret_core.nn.describe import describe_loss, describe_network, describe_optimizer
from leveret_core.nn.losses import build_loss
from leveret_core.nn.optimizers import OPTIMIZERS, build_optimizer

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")

MODULES = {
    name: cls for name, cls in vars(nn).items() if isinstance(cls, type) and issubclass(cls, nn.Module)
}
LOSSES = [name for name in MODULES if "Loss" in name and name != "AdaptiveLogSoftmaxWithLoss"]
CONTAINERS = {
    "Container",
    "DataParallel",
    "Module",
    "ModuleDict",
    "ModuleList",
    "ParameterDict",
    "ParameterList",
    "Sequential",
}
BY_HAND = {
    "AdaptiveLogSoftmaxWithLoss": lambda: nn.AdaptiveLogSoftmaxWithLoss(16, 9, [2, 4], div_value=2.0),
    "FractionalMaxPool2d": lambda: nn.FractionalMaxPool2d(2, output_ratio=0.5),
    "FractionalMaxPool3d": lambda: nn.FractionalMaxPool3d(2, output_size=(1, 2, 3)),
    "GRU": lambda: nn.GRU(2, 3, 2, bidirectional=True, dropout=0.2),
    "LSTM": lambda: nn.LSTM(2, 3, proj_size=2, batch_first=True),
    "RNN": lambda: nn.RNN(2, 3, nonlinearity="relu", bias=False),
    "RNNBase": lambda: nn.RNNBase("GRU", 2, 3),
    "RNNCellBase": lambda: nn.RNNCellBase(2, 3, True, 4),
    "Transformer": lambda: nn.Transformer(4, 2, 2, 1, 8, activation="gelu"),
    "TransformerDecoder": lambda: nn.TransformerDecoder(nn.TransformerDecoderLayer(4, 2, 8), 2),
    "TransformerEncoder": lambda: nn.TransformerEncoder(
        nn.TransformerEncoderLayer(4, 2, 8, 0.3, nn.ELU(0.5), 1e-3, True), 2, nn.LayerNorm(4)
    ),
    "Unflatten": lambda: nn.Unflatten(1, (2, 3)),
    "Upsample": lambda: nn.Upsample(scale_factor=(2, 3), mode="bilinear", align_corners=True),
}


def unusual(cls):
    """An instance with every flag flipped and every fraction changed, so that a lost argument shows."""
    arguments = {}
    for name, parameter in inspect.signature(cls).parameters.items():
        if parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL) or name.startswith("_"):
            continue
        if parameter.default is parameter.empty:
            arguments[name] = 2
        elif isinstance(parameter.default, bool):
            arguments[name] = not parameter.default
        elif isinstance(parameter.default, float):
            arguments[name] = parameter.default / 2 or 0.25
    return cls(**arguments)


def through_json(definition):
    return json.loads(json.dumps(definition, allow_nan=False))


def settings(module):
    public = [
        {key: repr(value) for key, value in vars(part).items() if key[0] != "_"} for part in module.modules()
    ]
    return repr(module), public


@pytest.mark.parametrize("name", sorted(MODULES.keys() - CONTAINERS - set(LOSSES)))
def test_every_layer_of_torch_comes_back_with_its_settings_and_seeded_weights(name):
    torch.manual_seed(1)
    original = BY_HAND.get(name, lambda: unusual(MODULES[name]))()
    definition = through_json(describe_network(original))
    torch.manual_seed(1)
    (rebuilt,) = build_network(definition)
    assert settings(rebuilt) == settings(original)
    if not name.startswith("Lazy"):
        torch.testing.assert_close(rebuilt.state_dict(), original.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("name", LOSSES)
def test_every_loss_of_torch_comes_back_with_its_settings(name):
    original = unusual(MODULES[name])
    assert settings(build_loss(through_json(describe_loss(original)))) == settings(original)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_every_optimizer_comes_back_with_its_settings(name):
    weights = list(nn.Linear(2, 2, bias=False).parameters())
    original = OPTIMIZERS[name](
        weights, lr=0.03, **({} if name == "LBFGS" else {"maximize": True} if name != "Muon" else {})
    )
    assert build_optimizer(through_json(describe_optimizer(original)), weights).defaults == original.defaults


def test_a_description_is_short_and_keeps_names_nesting_and_a_reused_activation():
    relu = nn.ReLU()
    inner = nn.Sequential(nn.Linear(3, 2, bias=False), relu, nn.Dropout(0.1), relu)
    state = torch.get_rng_state()
    assert describe_network(nn.Sequential(OrderedDict(body=inner, head=nn.Sigmoid()))) == [
        {
            "layer": "Sequential",
            "name": "body",
            "layers": [
                {"layer": "Linear", "in_features": 3, "out_features": 2, "bias": False},
                {"layer": "ReLU"},
                {"layer": "Dropout", "p": 0.1},
                {"layer": "ReLU"},
            ],
        },
        {"layer": "Sigmoid", "name": "head"},
    ]
    assert torch.equal(state, torch.get_rng_state())


def test_class_weights_a_loss_class_and_another_dtype_are_described():
    assert describe_loss(nn.NLLLoss(torch.tensor([1.0, 3.0]))) == {"loss_fn": "NLLLoss", "weight": [1, 3]}
    assert describe_loss(nn.BCELoss) == {"loss_fn": "BCELoss"}
    assert build_network(describe_network(nn.Linear(1, 1).double()))[0].weight.dtype == torch.float64


class Linear(nn.Linear):
    pass


def hooked():
    layer = nn.Tanh()
    layer.register_forward_hook(lambda *_: None)
    return layer


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Linear(1, 1), r"model\[1\] \(Linear\) .* not a layer of torch.nn.* CustModel"),
        (nn.ModuleList, r"\(ModuleList\) cannot be written"),
        (lambda: nn.Linear(1, 1).requires_grad_(False), "its weight is not what its arguments give"),
        (lambda: nn.utils.spectral_norm(nn.Linear(1, 1)), r"\(Linear\) cannot be written"),
        (hooked, "list of hooks"),
        (
            lambda: nn.TransformerEncoderLayer(2, 1, 2, activation=torch.tanh),
            "activation .* JSON cannot hold",
        ),
        (
            lambda: nn.Sequential(*[nn.Linear(1, 1)] * 2),
            "'1.0.weight' and '1.1.weight' are one shared weight",
        ),
    ],
)
def test_what_a_definition_would_lose_is_refused_by_name(make, message):
    with pytest.raises(InputError, match=message):
        describe_network(nn.Sequential(nn.ReLU(), make()))


def test_an_optimizer_with_differing_groups_is_refused():
    layer = nn.Linear(1, 1)
    optimizer = torch.optim.SGD([{"params": [layer.weight]}, {"params": [layer.bias], "lr": 0.5}])
    with pytest.raises(InputError, match="groups with different settings"):
        describe_optimizer(optimizer)
