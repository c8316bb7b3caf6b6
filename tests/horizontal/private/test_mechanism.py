"""The parts of DP-SGD, each against an oracle, and the layers that are refused."""

import copy
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn

from leveret_core.errors import InputError
from leveret_core.horizontal.private import noise
from leveret_core.horizontal.private.accounting import Accountant
from leveret_core.horizontal.private.clipping import Clipper
from leveret_core.horizontal.private.metrics import noisy_scores
from leveret_core.horizontal.private.vetting import vetted
from leveret_core.jobs.parse import parse_job
from leveret_core.jobs.private import Charge, DifferentialPrivacy
from leveret_core.learning.task import Task
from leveret_core.nn.ops import Astype, Reshape
from leveret_core.plain import read_document
from tests.horizontal.clients import logistic_job, network_job, trees_job
from tests.horizontal.private.accountant import exact_epsilon, renyi_epsilon
from tests.support.jobs import vertical

PRIVATE = {"differential_privacy": {"epsilon": 3, "delta": "1e-5"}}


def squares(output, targets):
    return (output.reshape(len(targets), -1).sum(1) - targets) ** 2


def model_of(*layers, losses=squares):
    torch.manual_seed(0)
    module = nn.Sequential(*layers)
    optimizer, width = torch.optim.SGD(module.parameters(), 1), SimpleNamespace(width=4)
    return SimpleNamespace(
        module=module, optimizer=optimizer, losses=losses, device="cpu", preprocessor=width
    )


@pytest.mark.long_but_first
@pytest.mark.parametrize(("epsilon", "rate", "steps"), [(3, 1 / 32, 320), (1, 1, 100), (8, 0.002, 5000)])
def test_the_planned_noise_gives_the_epsilon_by_two_other_accountants(epsilon, rate, steps):
    accountant = Accountant(epsilon, 1e-5)
    first = Charge(what="columns", noise_multiplier=accountant.noise_for(accountant.limit / 5))
    multiplier = accountant.noise_for(accountant.limit - accountant.cost(first), rate, steps)
    charges = [first, Charge(what="training", noise_multiplier=multiplier, sample_rate=rate, steps=steps)]
    reported, plain = accountant.epsilon(charges), [one.model_dump() for one in charges]
    assert 0.99 * epsilon < reported <= epsilon
    assert renyi_epsilon(plain, accountant.order, 9e-6) == pytest.approx(reported, abs=2e-4)
    assert 0.6 * reported < exact_epsilon(plain, 9e-6) < reported


def test_noise_is_gaussian_and_samples_are_poisson_whatever_the_seeds():
    def draws():
        np.random.seed(0)
        torch.manual_seed(0)
        return noise.noised(np.full(50_000, 7.0), 3.0) * noise.unit(3.0), noise.poisson_sample(50_000, 0.1)

    (one, rows), (other, other_rows) = draws(), draws()
    assert stats.kstest(one, "norm", (7, 3)).pvalue > 1e-9 and abs(np.corrcoef(one, other)[0, 1]) < 0.03
    assert abs(len(rows) - 5000) < 450 and abs(len(np.intersect1d(rows, other_rows)) - 500) < 150
    assert np.var([len(noise.poisson_sample(100, 0.1)) for _ in range(2000)]) == pytest.approx(9, rel=0.25)


@pytest.mark.parametrize("weighted", [False, True])
def test_each_row_adds_its_own_gradient_clipped_and_then_weighted(weighted, monkeypatch):
    monkeypatch.setattr("leveret_core.horizontal.private.clipping._VALUES_AT_ONCE", 3000)
    model = model_of(nn.Linear(4, 6), nn.ReLU(inplace=True), nn.LayerNorm(6), nn.Linear(6, 1))
    plain, random = copy.deepcopy(model.module), np.random.default_rng(0)
    inputs, targets = random.normal(size=(20, 4)).astype(np.float32), random.normal(size=20)
    weights, expected, lengths = random.random(20) if weighted else None, 0, []
    for row in range(1, 20):
        loss = squares(plain(torch.tensor(inputs[[row]])), torch.tensor(targets[[row]])).sum()
        gradient = torch.cat([one.reshape(-1) for one in torch.autograd.grad(loss, plain.parameters())])
        lengths.append(float(gradient.norm()))
        expected += gradient.numpy() * min(1, 5 / lengths[-1]) * (weights[row] if weighted else 1)
    assert min(lengths) < 5 < max(lengths)
    inputs[0, 0] = np.nan
    clipper = Clipper(model, 5.0)
    np.testing.assert_allclose(clipper.total(inputs, targets, weights, np.arange(20)), expected, atol=1e-4)
    assert not clipper.total(inputs, targets, weights, np.arange(0)).any()


class Centred(nn.Module):
    def forward(self, values):
        return values - values.mean(0) if self.training else values


class Remembering(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("last", torch.zeros(4))

    def forward(self, values):
        self.last += values.detach().sum(0)
        return values


class PerRow(nn.Module):
    def forward(self, values):
        return values / len(values)


@pytest.mark.parametrize(
    ("middle", "problem"),
    [
        ([nn.BatchNorm1d(4, affine=False)], r"model\[1\] \(BatchNorm1d\).*by the others"),
        ([Centred()], r"model\[1\] \(Centred\).*other rows"),
        ([nn.Softmax(-2)], r"model\[1\] \(Softmax\).*other rows"),
        ([Remembering()], r"model\[1\] \(Remembering\).*keeps statistics"),
        ([Reshape([-1, 2]), nn.Linear(2, 2), Reshape([-1, 4])], r"model\[2\] \(Linear\).*own gradient"),
        ([PerRow()], "model: .*other rows"),
    ],
)
def test_a_layer_that_breaks_the_bound_is_refused_by_name(middle, problem):
    with pytest.raises(InputError, match=problem):
        vetted(model_of(nn.Linear(4, 4), *middle, nn.Linear(4, 1)), 1.0, torch.zeros(0, 4), False)


def test_a_loss_that_mixes_rows_is_refused_and_sound_layers_are_not():
    mixing = model_of(
        nn.Linear(4, 1), losses=lambda output, targets: squares(output - output.mean(), targets)
    )
    with pytest.raises(InputError, match=r"loss: .*other rows"):
        vetted(mixing, 1.0, torch.zeros(0, 4), False)
    first = [Astype("int64"), nn.Embedding(9, 6, padding_idx=0), nn.Conv1d(4, 4, 3), nn.GroupNorm(2, 4)]
    sound = model_of(*first, nn.PReLU(), nn.Dropout(0.3), nn.Flatten(), nn.Linear(16, 1))
    assert len(vetted(sound, 1.0, torch.zeros(0, 4), False).parameters) == 8


@pytest.mark.parametrize(
    ("job", "problem"),
    [
        (network_job(1, {"layer": "BatchNorm1d"}, **PRIVATE), r"model\[1\] \(BatchNorm1d\).*LayerNorm"),
        (network_job(1, {"layer": "LSTM", "hidden_size": 2}, **PRIVATE), r"model\[1\] \(LSTM\)"),
        (network_job(1, {"layer": "Softmax", "dim": 0}, **PRIVATE), r"model\[1\] \(Softmax\)"),
        (trees_job(**PRIVATE), "is for homo_lr and homo_nn"),
        (vertical() | {"params": PRIVATE}, "is for homo_lr and homo_nn"),
        (logistic_job(cv_param={"need_cv": True}, **PRIVATE), "each fold"),
        (logistic_job(differential_privacy={"epsilon": 0}), "epsilon"),
        (logistic_job(differential_privacy={"epsilon": 1, "bounds": {"x": [2, 1]}}), "lowest, highest"),
    ],
)
def test_a_job_file_that_cannot_be_private_is_refused(job, problem):
    parties = {"a": {"role": "guest", "dataset": "a", "label": "y"}, "b": {"role": "host", "dataset": "b"}}
    with pytest.raises(InputError, match=problem):
        parse_job({"name": "test", "parties": parties} | job)


@pytest.mark.parametrize(("classes", "positive"), [([0, 1], 1), ([0, 1], 0), ([0, 1, 2], None), (None, None)])
def test_metrics_are_near_the_exact_ones_and_withheld_under_much_noise(classes, positive):
    random, task = np.random.default_rng(0), Task(classes, positive, 0.3)
    if classes:
        outputs = random.dirichlet([2] * len(classes), 5000)
        truth = (outputs.cumsum(axis=1) < random.random((5000, 1))).sum(axis=1)
    else:
        truth, outputs = random.normal(size=(2, 5000))
    weights, sent = random.random(5000), []
    found = noisy_scores(
        task, truth, outputs, weights, lambda counts: sent.append(counts) or counts, 0.01, 5000
    )
    exact = task.metrics(truth, outputs, weights)
    assert found == pytest.approx({name: exact[name] for name in found}, rel=0.03)
    assert sum(one.sum() for one in sent) == pytest.approx(weights.sum())
    assert not any(noisy_scores(task, truth, outputs, weights, lambda counts: counts, 1000, 5000).values())


@pytest.mark.parametrize(("rows", "deviation"), [(1800, 13.5), (24_000, 31), (24_000, 4.5)])
def test_noise_does_not_bias_the_metrics_of_rows_spread_over_many_cells(rows, deviation):
    random, task = np.random.default_rng(0), Task([0, 1], 1, 0.5)
    scores = stats.logistic.cdf(random.normal(-1, 2, rows))
    given = (random.random(rows) < scores).astype(int), np.stack([1 - scores, scores], 1), np.ones(rows)
    found = [
        noisy_scores(task, *given, lambda counts: random.normal(counts, deviation), deviation, rows)
        for _ in range(40)
    ]
    exact = task.metrics(*given)
    for name in ("auc", "accuracy", "log_loss"):
        assert np.mean([one[name] for one in found]) == pytest.approx(exact[name], abs=0.025)
    assert np.std([one["auc"] for one in found]) < 0.05


def test_yaml_gives_delta_and_dates_as_meant():
    text = b"{epsilon: 3, delta: 1e-5, bounds: {day: [2020-01-01, 2021-01-01], pay: [0, 1e5]}}"
    given = DifferentialPrivacy.model_validate(read_document(text, "job"))
    assert (given.delta, given.amounts("day"), given.amounts("pay")) == (1e-5, (18262, 18628), (0, 1e5))
