import json

import pytest

from leveret_core.errors import InputError
from leveret_core.jobs.base import Protections
from leveret_core.jobs.parse import parse_job, read_job
from tests.support.reference import FIXTURES, JOBS, needs_reference
from tests.support.vertical import small_job


@needs_reference
def test_the_credit_job_reads_as_it_stands():
    job = read_job(JOBS / "credit-vertical.yaml")
    assert job.protections() == Protections("lattice", None, "decoy", 1.0, 32)
    assert parse_job(job.document()) == job


@needs_reference
@pytest.mark.parametrize("name", ["binary_coae", "binary_drop_out", "binary_selective_bp", "with_early_stop"])
def test_fates_own_settings_are_understood(name):
    conf = json.loads((FIXTURES / "dsl_v2" / "hetero_nn" / f"hetero_nn_train_{name}_conf.json").read_text())
    given = conf["component_parameters"]["common"]["hetero_nn_0"]
    document = small_job() | {"validation_fraction": 0.2, "interactive": given["interactive_layer_define"]}
    document["params"] = {
        key: value for key, value in given.items() if "define" not in key and key not in ("optimizer", "loss")
    }
    job = parse_job(document)
    assert job.interactive.out_dim == given["interactive_layer_define"]["0-0"]["out_dim"]
    assert job.protections().labels == ("coae" if "coae" in name else "decoy")
    assert job.params.validation.early_stopping_rounds == (2 if "early" in name else None)


@pytest.mark.parametrize(("task", "labels"), [("classification", "decoy"), ("regression", None)])
def test_by_default_a_job_is_encrypted_and_classes_have_decoys(task, labels):
    job = parse_job(small_job() | {"params": {"task_type": task}})
    assert job.protections() == Protections("lattice", None, labels, None, 8)


def test_only_paillier_has_a_key_length_for_policies():
    job = parse_job(small_job(encrypt_param={"method": "Paillier", "key_length": 1024}))
    assert (job.protections().encryption, job.protections().key_length) == ("paillier", 1024)


def test_a_party_imports_only_the_modules_of_its_own_networks():
    document = small_job() | {"top": [{"layer": "CustModel", "module_name": "tops", "class_name": "Top"}]}
    document["parties"]["bureau"]["bottom"] = [
        {"layer": "CustModel", "module_name": "own", "class_name": "B"}
    ]
    job = parse_job(document)
    assert (job.custom_modules("bank"), job.custom_modules("bureau")) == ({"tops"}, {"own"})


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"epoch": 3}, "Did you mean 'epochs'"),
        ({"batch_size": 0}, "or -1 for all"),
        ({"early_stopping_rounds": 2}, "needs 'validation_fraction'"),
        (
            {"validation_freqs": 1, "callback_param": {"validation_freqs": 2}},
            "another value in 'callback_param'",
        ),
        ({"callback_param": {"callbacks": ["EarlyStopping"]}}, "needs 'early_stopping_rounds'"),
        ({"coae_param": {"enable": True}}, "names another method"),
        ({"task_type": "regression", "label_protection": {"method": "coae"}}, "classes only"),
        ({"label_protection": {"bounds": [0, 1]}}, "is for a regression"),
        ({"encrypt_param": {"method": None}}, "'lattice', 'paillier' or 'none'"),
    ],
)
def test_parameters_that_cannot_work_are_named(params, message):
    with pytest.raises(InputError, match=message):
        parse_job(small_job(**params))


@pytest.mark.parametrize(
    ("party", "changes", "message"),
    [
        ("bank", {"label": None}, "needs a 'label'"),
        ("bank", {"bottom": None, "features": ["x"]}, "so it needs a 'bottom'"),
        ("bureau", {"bottom": []}, "there are no layers"),
        ("bureau", {"label": "y"}, "only the guest has a 'label'"),
        ("bureau", {"validate": "more"}, "the guest needs one too"),
        ("bureau", {"id": ["name", "born"]}, "by 1 'id' columns and 'bureau' by 2"),
    ],
)
def test_a_party_that_does_not_fit_its_role_is_named(party, changes, message):
    document = small_job()
    document["parties"][party] |= changes
    with pytest.raises(InputError, match=message):
        parse_job(document)
