import pytest
import torch
from torch import nn

from leveret_core.errors import InputError, RefusedError
from leveret_core.nn.build import build_network
from leveret_core.nn.losses import build_loss, check_output, fit_target, probabilities
from leveret_core.nn.optimizers import build_optimizer, check_trainable

ENTROPY = {"loss_fn": "CustLoss", "loss_module_name": "cross_entropy", "class_name": "CrossEntropyLoss"}
WEIGHTED = {"loss_fn": "CustLoss", "loss_module_name": "weighted_loss.py", "class_name": "WeightedBCE"}
LOGITS = torch.tensor([[0.2, 0.3, 0.5], [0.9, 0.05, 0.05]])  # These only look like probabilities.


def named(name, **arguments):
    return {"loss_fn": name, **arguments}


def ending(width, last):
    tail = [{"layer": last, **({"dim": 1} if "max" in last else {})}] if last else []
    return [{"layer": "Linear", "out_features": width}, *tail]


@pytest.mark.parametrize(
    ("definition", "last", "width", "classes"),
    [
        (named("BCELoss"), "Sigmoid", 1, 2),
        (named("BCELoss"), "Softmax", 3, 3),
        (named("BCEWithLogitsLoss", pos_weight=2), None, 1, 2),
        (named("BCEWithLogitsLoss"), None, 3, 3),
        (named("CrossEntropyLoss", weight=[1, 2]), None, 2, 2),
        (named("CrossEntropyLoss"), "Softmax", 3, 3),
        (named("NLLLoss"), "LogSoftmax", 3, 3),
        (named("KLDivLoss", reduction="batchmean", log_target=True), "LogSoftmax", 3, 3),
        (named("MSELoss"), None, 3, 3),
        (named("SoftMarginLoss"), None, 1, 2),
        (named("MultiMarginLoss"), None, 3, 3),
        (named("MultiLabelMarginLoss"), None, 3, 3),
        (named("MultiLabelSoftMarginLoss"), None, 3, 3),
        (ENTROPY, "Softmax", 3, 3),
        (WEIGHTED, "Sigmoid", 1, 2),
    ],
)
def test_a_classifier_learns_separable_classes_under_each_loss(definition, last, width, classes):
    labels = torch.arange(12) % classes
    rows = torch.eye(classes)[labels]
    layers = ending(width, last)
    check_output(definition, layers, width, classes)
    torch.manual_seed(0)
    network, loss = build_network(layers, sample=rows), build_loss(definition)
    optimizer = build_optimizer({"optimizer": "Adam", "lr": 0.1}, network.parameters())
    for _ in range(30):
        optimizer.zero_grad()
        output = network(rows)
        loss(output, fit_target(loss, output, labels)).backward()
        optimizer.step()
    scores = probabilities(definition, network(rows), classes, layers)
    assert torch.equal(scores.argmax(1), labels)
    torch.testing.assert_close(scores.sum(1), torch.ones(12))


@pytest.mark.parametrize(
    ("definition", "last", "output", "expected"),
    [
        (named("CrossEntropyLoss"), None, LOGITS, LOGITS.softmax(1)),
        (named("CrossEntropyLoss"), "Softmax", LOGITS, LOGITS),
        (named("NLLLoss"), "LogSoftmax", LOGITS.log(), LOGITS),
        (named("BCELoss"), "Sigmoid", torch.tensor([0.25]), torch.tensor([[0.75, 0.25]])),
        (named("BCEWithLogitsLoss"), None, torch.tensor([[0.0]]), torch.tensor([[0.5, 0.5]])),
        (named("BCELoss"), "Sigmoid", torch.empty(0, 1), torch.empty(0, 2)),
    ],
)
def test_the_meaning_of_outputs_comes_from_the_definitions_and_not_their_values(
    definition, last, output, expected
):
    layers = [ending(1, last), {"op": "Squeeze"}]
    torch.testing.assert_close(probabilities(definition, output, expected.shape[1], layers), expected)


@pytest.mark.parametrize("shape", [(3,), (3, 1)])
def test_regression_targets_never_broadcast_against_the_output(shape):
    targets = torch.tensor([1.5, 2.5, 4.0], dtype=torch.float64)
    output = targets.float().reshape(shape)
    loss = build_loss(named("MSELoss"))
    assert loss(output, fit_target(loss, output, targets)) == 0


def test_class_weights_and_the_bundled_losses_match_their_formulas():
    labels = torch.tensor([2, 0])
    expected = nn.CrossEntropyLoss(torch.tensor([1.0, 2.0, 5.0]))(LOGITS, labels)
    assert build_loss(named("CrossEntropyLoss", weight=[1, 2, 5]))(LOGITS, labels) == expected
    each = -torch.tensor([0.5, 0.9]).log()
    torch.testing.assert_close(
        build_loss(ENTROPY | {"param": {"reduction": "sum"}})(LOGITS, labels), each.sum()
    )
    weighted = build_loss(WEIGHTED)(
        torch.tensor([[0.5], [0.9]]), (torch.ones(2, 1), torch.tensor([3.0, 1.0]))
    )
    torch.testing.assert_close(weighted, (3 * each[0] + each[1]) / 4)


def test_a_sites_own_loss_needs_its_policy(tiny_net):
    definition = named("CustLoss", loss_module_name="tiny_net", class_name="ScaledError", param={"scale": 3})
    with pytest.raises(RefusedError, match=r"policy\.custom_modules"):
        build_loss(definition)
    assert build_loss(definition, allowed_modules=["tiny_net"])(torch.ones(2), torch.zeros(2)) == 3


@pytest.mark.parametrize(
    ("definition", "last", "width", "classes", "message"),
    [
        (named("BCELoss"), None, 1, 2, "End the network with Sigmoid"),
        (named("BCEWithLogitsLoss"), "Sigmoid", 1, 2, "takes logits, but the network gives probabilities"),
        (named("NLLLoss"), "Softmax", 3, 3, "End the network with LogSoftmax"),
        (named("CrossEntropyLoss"), None, 1, 2, "one output for each class"),
        (named("CrossEntropyLoss"), None, 3, 4, "gives 3 outputs, but 4 classes need 4"),
        (named("CrossEntropyLoss"), None, 1, None, "this is a regression"),
        (named("MSELoss"), None, 2, None, "a regression needs 1"),
        (named("BCELoss"), "Softmax", 1, 2, "softmax over one output is constant"),
        (named("CrossEntropyLoss", weight=[1, 2]), None, 3, 3, "'weight' has 2 values"),
        (named("BCELoss", weight=[1, 2]), "Sigmoid", 1, 2, "BCEWithLogitsLoss with one pos_weight"),
        (named("BCELoss", weight=[-1]), "Sigmoid", 1, 2, "not negative"),
        (named("BCELoss", weight="balanced"), "Sigmoid", 1, 2, "must be a number or a list of numbers"),
        (named("MSELoss", reduction="none"), None, 1, None, "one number for a batch"),
        (named("MSELoss", reduction="average"), None, 1, None, "unknown reduction"),
        (named("TripletMarginLoss"), None, 1, 2, "does not compare one output with one label"),
        (named("BCE_Loss"), None, 1, 2, "Did you mean 'BCELoss'"),
        ({"loss": "BCELoss"}, None, 1, 2, "expected a mapping like"),
    ],
)
def test_a_loss_that_cannot_learn_from_the_network_is_explained(definition, last, width, classes, message):
    with pytest.raises(InputError, match=message):
        check_output(definition, ending(width, last), width, classes)


def test_sgd_has_fates_default_rate():
    assert build_optimizer({"optimizer": "sgd"}, nn.Linear(1, 1).parameters()).defaults["lr"] == 0.01


def test_an_optimizer_without_weights_says_so():
    with pytest.raises(InputError, match="no weights to train"):
        build_optimizer({"optimizer": "Adam"}, nn.ReLU().parameters())


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        ({"optimizer": "Adm"}, "Did you mean 'Adam'"),
        ({"optimizer": "Adam", "learning_rate": 1}, "Did you mean 'lr'"),
        ({"optimizer": "Adam", "lr": -1}, r"optimizer \(Adam\): cannot be built: Invalid learning rate"),
        ({"optimizer": "Adam", "lr": "fast"}, "'lr' cannot be text"),
        ({"optimizer": "Adam", "lr": float("inf")}, "'lr' is not a number"),
        ({"optimizer": "Adam", "params": [1]}, "unknown argument 'params'"),
        ({"optimizer": "Adam", "capturable": True}, "'capturable' cannot be used"),
        ({"optimizer": "LBFGS"}, "many times for one step"),
        ({"optimizer": "SparseAdam"}, "cannot train ordinary weights"),
        ("SGD", "expected a mapping like"),
    ],
)
def test_an_optimizer_that_cannot_train_is_explained(definition, message):
    with pytest.raises(InputError, match=message):
        check_trainable(definition)


def test_a_loss_with_weights_of_its_own_is_held_to_the_limit():
    with pytest.raises(InputError, match="over the limit"):
        build_loss(named("LinearCrossEntropyLoss", in_features=10**6, num_classes=10**6))
