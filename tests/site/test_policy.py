import pytest

from leveret_core.errors import RefusedError
from leveret_core.jobs.orders import Order, Request
from leveret_core.site.policy import SIMULATION, Policy
from tests.support.jobs import horizontal, vertical

CUSTOM = vertical()
CUSTOM["parties"]["bureau"]["bottom"] = [
    {"layer": "CustModel", "module_name": "ours.nets", "class_name": "Net"}
]
WEAK_KEY = vertical()
WEAK_KEY["params"]["encrypt_param"] = {"method": "paillier", "key_length": 1024}


def broken_rules(policy, party, job, kind="train"):
    request = Request(id="x", kind=kind, job=job, datasets={"bank": "new", "bureau": "new"})
    order = Order(request=request, submitter="north", created_at=0)
    return [error.message.partition("policy.")[2].split()[0] for error in policy.refusals(party, order)]


@pytest.mark.parametrize("job", [vertical(), horizontal()])
def test_an_ordinary_job_breaks_no_default_rule(job):
    assert [broken_rules(Policy(), party, job) for party in ("bank", "bureau")] == [[], []]


@pytest.mark.parametrize(
    ("rule", "strict", "lenient", "party", "job", "kind"),
    [
        ("submitters", ["bank"], ["north"], "bank", vertical(), "train"),
        ("submitters", ["north"], ["north", "bank"], "bureau", vertical(), "train"),
        ("peers", [], ["bank"], "bureau", vertical(), "train"),
        ("peers", ["bank", "north"], ["bank", "north", "arbiter"], "bureau", horizontal(), "train"),
        ("allow_unsigned_jobs", False, True, "bureau", vertical(), "train"),
        ("datasets", ["left"], ["right"], "bureau", vertical(), "train"),
        ("datasets", ["right"], ["new"], "bureau", vertical(), "predict"),
        ("algorithms", ["homo_lr"], ["hetero_nn"], "bureau", vertical(), "train"),
        ("custom_modules", ["ours"], ["ours.*"], "bureau", CUSTOM, "train"),
        ("allow_unencrypted", False, True, "bureau", vertical(method="none"), "train"),
        ("allow_unencrypted", False, True, "bank", vertical(method="none"), "predict"),
        ("min_key_length", 2048, 1024, "bureau", WEAK_KEY, "train"),
        (
            "allow_unprotected_labels",
            False,
            True,
            "bank",
            vertical(label_protection={"method": "none"}),
            "train",
        ),
        (
            "allow_unprotected_labels",
            False,
            True,
            "bank",
            vertical(label_protection={"epsilon": 50}),
            "train",
        ),
        ("label_protections", ["coae"], ["decoy"], "bank", vertical(), "train"),
        ("max_epsilon", 1, 2, "bank", vertical(label_protection={"epsilon": 2}), "train"),
        ("max_out_dim", 3, 4, "bureau", vertical(), "train"),
        ("scorers", ["bank"], ["north", "bank"], "bureau", vertical(), "evaluate"),
        ("allow_serving", False, True, "bureau", vertical(), "serve"),
    ],
)
def test_a_refusal_names_its_rule(rule, strict, lenient, party, job, kind):
    assert broken_rules(Policy(**{rule: strict}), party, job, kind) == [rule]
    assert broken_rules(Policy(**{rule: lenient}), party, job, kind) == []
    assert broken_rules(SIMULATION, party, job, kind) == []


def test_rules_bind_only_the_party_that_they_protect():
    assert broken_rules(Policy(), "bureau", vertical(label_protection={"method": "none"})) == []
    assert broken_rules(Policy(max_out_dim=1), "bank", CUSTOM) == []


def test_counts_of_rows_are_held_to_their_rules():
    policy = Policy(min_intersection=100, max_scored_rows=10)
    policy.check_intersection("bureau", 100)
    policy.check_scored_rows("bureau", 10)
    with pytest.raises(RefusedError, match=r"policy\.min_intersection"):
        policy.check_intersection("bureau", 99)
    with pytest.raises(RefusedError, match=r"policy\.max_scored_rows"):
        policy.check_scored_rows("bureau", 11)
