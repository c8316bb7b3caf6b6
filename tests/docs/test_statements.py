"""Privacy statements: verdicts follow the figures, and the manual says what the algorithms declare."""

import pytest

from leveret_core.algorithms import algorithm_named
from leveret_core.jobs.manifest import Privacy
from leveret_core.jobs.private import OUTSIDE_PARENT, Spent
from leveret_core.jobs.statement import Terms, statement_of
from tests.docs.statements import PAGE, page

PAIR = {"bank": "guest", "bureau": "host"}
THREE = PAIR | {"north": "host", "arbiter": "arbiter"}


def stated(name, parties=PAIR, **privacy):
    default = "lattice" if name.startswith("hetero") else "masks"
    return statement_of(algorithm_named(name), Terms(Privacy(**{"encryption": default} | privacy), parties))


def levels(*given, **privacy):
    return [one.level for one in stated(*given, **privacy).verdicts]


def spent(epsilon, delta=1e-5, outside=()):
    return Spent(epsilon=epsilon, delta=delta, promised_epsilon=epsilon, rdp_order=8, outside=outside)


def test_the_manual_is_what_the_algorithms_declare():
    assert PAGE.read_text() == page(), "Run: python -m tests.docs.statements"


@pytest.mark.parametrize(
    ("method", "epsilon", "auc", "level"),
    [
        ("decoy", 0.3, 0.57, "good"),
        ("decoy", 1, 0.73, "warn"),
        ("decoy", 5, 0.99, "bad"),
        ("decoy", 5, 0.55, "warn"),  # The audit missed what such decoys show.
        ("decoy", 1, None, "warn"),
        ("decoy", 0.3, float("nan"), "bad"),
        ("coae", None, 1.0, "bad"),
        ("coae", None, 0.55, "warn"),
        ("none", None, 1.0, "bad"),
        ("none", None, None, "bad"),
        ("no_gradient", None, None, "good"),
    ],
)
def test_the_verdict_on_labels_follows_the_figure(method, epsilon, auc, level):
    assert levels("hetero_nn", label_protection=method, epsilon=epsilon, leak_auc=auc)[1] == level


@pytest.mark.parametrize(
    ("name", "privacy", "level"),
    [
        ("hetero_nn", {"feature_leak_r2": 0.95}, "bad"),
        ("hetero_nn", {"feature_leak_r2": 0.49}, "warn"),
        ("hetero_nn", {"feature_leak_r2": 0.1}, "good"),
        ("hetero_nn", {"feature_leak_r2": 0.1, "binned_hosts": ["bureau"]}, "warn"),
        ("hetero_nn", {"feature_leak_r2": 0.1, "binned_hosts": ["bureau"], "encryption": "none"}, "bad"),
        ("hetero_nn", {}, "warn"),
        ("hetero_secureboost", {"decoy_rate": 0.25, "feature_leak_r2": 0.5625}, "warn"),
        ("hetero_secureboost", {"decoy_rate": 0.5, "feature_leak_r2": 0.25}, "good"),
        ("hetero_secureboost", {"decoy_rate": 0.01, "feature_leak_r2": 0.98}, "bad"),
        ("hetero_secureboost", {"decoy_rate": 0}, "bad"),
        ("hetero_lr", {"feature_leak_r2": 0.1}, "warn"),
    ],
)
def test_the_verdict_on_columns_follows_the_figure(name, privacy, level):
    assert levels(name, **privacy)[2] == level


def test_only_a_strong_cipher_is_green():
    ciphers = [("lattice", None), ("paillier", 2048), ("paillier", 1024), ("none", None), ("other", None)]
    found = [levels("hetero_nn", encryption=name, key_length=bits)[0] for name, bits in ciphers]
    assert found == ["good", "good", "bad", "bad", "bad"]


@pytest.mark.parametrize(
    ("parties", "privacy", "expected"),
    [
        (THREE, {}, ["good", "warn"]),
        (PAIR, {}, ["bad", "warn"]),
        (THREE, {"min_clients": 2}, ["warn", "warn"]),
        (THREE, {"min_clients": 3}, ["good", "warn"]),
        (THREE | {"south": "host"}, {"min_clients": 3}, ["warn", "warn"]),
        (PAIR, {"differential_privacy": spent(1)}, ["warn", "good"]),
        (THREE, {"differential_privacy": spent(8)}, ["good", "warn"]),
        (THREE, {"differential_privacy": spent(1e6)}, ["good", "warn"]),
        (THREE, {"differential_privacy": spent(1, 0.1)}, ["good", "warn"]),
        (THREE, {"differential_privacy": spent(1, outside=[OUTSIDE_PARENT])}, ["good", "warn"]),
    ],
)
def test_the_verdicts_on_a_horizontal_job(parties, privacy, expected):
    assert levels("homo_lr", parties, **privacy) == expected


def test_a_statement_has_only_what_is_true_of_its_job():
    exact, noisy = (stated("homo_lr", THREE, differential_privacy=one).by_role() for one in (None, spent(3)))
    assert "Hessian" in exact["host"] and "noise" not in exact["host"]
    assert "Hessian" not in noisy["host"] and "noise" in noisy["host"]
    assert "the leaf" in stated("hetero_secureboost", PAIR | {"north": "host"}).by_role()["guest"]
    assert "the leaf" not in stated("hetero_secureboost").by_role()["guest"]
