import itertools
import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from leveret.cli.main import app
from leveret.fate.importer import translate
from leveret.fate.predicting import translate_predictions
from leveret.fate.wiring import Wiring
from leveret.pipeline import HeteroSecureBoost
from leveret_core.data.load import load_dataset
from leveret_core.data.source import Source
from leveret_core.errors import InputError
from leveret_core.jobs.parse import read_job

LINEAR = {"0-0": {"layer": "Linear", "in_features": 2, "out_features": 1}}
NETWORKS = {
    "HeteroNN": {
        "bottom_nn_define": LINEAR,
        "top_nn_define": LINEAR,
        "interactive_layer_define": {"0-0": {"layer": "InteractiveLayer", "out_dim": 2}},
        "loss": {"loss_fn": "BCELoss"},
    },
    "HomoNN": {"nn_define": LINEAR, "loss": {"loss_fn": "BCELoss"}},
}


def table(name, namespace="lab"):
    return {"table": {"name": name, "namespace": namespace}}


def files(module="HomoLR", hosts=None, steps=(), **common):
    """A Reader, a DataTransform, further steps and one algorithm, named by their modules."""
    chain = ["Reader", "DataTransform", *steps, module]
    nodes = {"Reader": {"module": "Reader"}}
    for before, name in itertools.pairwise(chain):
        port = "train_data" if name == module else "data"
        nodes[name] = {"module": name, "input": {"data": {port: [f"{before}.data"]}}}
    common = {"Reader": table("rows"), **common, module: NETWORKS.get(module, {}) | common.get(module, {})}
    roles = {"guest": {"0": {"DataTransform": {"with_label": True}}}, "host": hosts or {}}
    conf = {
        "role": {"guest": [9999], "host": [10000, 9999, 7]},
        "component_parameters": {"common": common, "role": roles},
    }
    return conf, {"components": nodes}


def run(conf, dsl):
    jobs, notes = translate(Wiring(conf, dsl), "model")
    return jobs[0].job, "\n".join(notes)


def test_a_vertical_job_gets_fates_defaults_and_a_key_of_2048_bits():
    job, notes = run(*files("HeteroNN", HeteroNN={"encrypt_param": {"key_length": 1024}}))
    params = job.params
    assert (params.epochs, params.batch_size, params.interactive_layer_lr, params.shuffle) == (
        100,
        -1,
        0.9,
        "once",
    )
    assert (job.scale, job.impute, params.label_method) == ("none", "none", "none")
    assert (params.encrypt_param.method, params.encrypt_param.key_length) == ("paillier", 2048)
    assert "raised from 1024 to 2048" in notes and "13 fraction bits, not 23" in notes
    asked = {
        "encrypt_param": {"key_length": 3072},
        "coae_param": {"enable": True},
        "floating_point_precision": 30,
    }
    params = run(*files("HeteroNN", HeteroNN=asked))[0].params
    assert (params.encrypt_param.key_length, params.label_method, params.floating_point_precision) == (
        3072,
        "coae",
        30,
    )


def test_horizontal_jobs_get_fates_defaults():
    logistic = run(*files("HomoLR"))[0].params
    assert (logistic.alpha, logistic.optimizer, logistic.decay, logistic.multi_class) == (
        1,
        "rmsprop",
        1,
        "ovr",
    )
    assert (logistic.max_iter, logistic.init_param.init_method) == (100, "random_uniform")
    network = run(*files("HomoNN", HomoNN={"torch_seed": 5, "trainer": {"param": {"epochs": 2}}}))[0]
    assert (network.seed, network.params.epochs, network.params.batch_size) == (5, 2, 512)
    trees = run(*files("HomoSecureboost", HomoSecureboost={"tree_param": {"max_depth": 7}}))[0].params
    assert (trees.num_trees, trees.learning_rate, trees.n_iter_no_change) == (5, 0.3, True)
    assert (trees.tree_param.max_depth, trees.tree_param.min_leaf_node) == (7, 1)


def test_party_keys_are_positions_and_the_narrowest_wins():
    hosts = {
        "1": {"Reader": table("own")},
        "0|1": {"Reader": table("pair")},
        "all": {"Reader": table("own", "x")},
    }
    job, _ = run(*files(hosts=hosts))
    assert {name: party.dataset for name, party in job.parties.items()} == {
        "guest-9999": "rows",
        "host-10000": "pair",
        "host-9999": "lab.own",
        "host-7": "x.own",
    }


def test_scaling_and_filling_happen_only_when_asked_for():
    filled = {"missing_fill": True, "default_value": -1, "label_name": "bad"}
    job, notes = run(
        *files(steps=["FeatureScale"], FeatureScale={"method": "min_max_scale"}, DataTransform=filled)
    )
    assert (job.scale, job.impute, job.parties["guest-9999"].label) == ("minmax", -1, "bad")
    assert "pooled statistics" in notes
    assert run(*files(steps=["FeatureScale"], FeatureScale={"need_run": False}))[0].scale == "none"


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"DataTransform": {"outlier_replace": True}}, "DataTransform: left out outlier_replace = true"),
        (
            {"DataTransform": {"missing_fill": True, "missing_fill_method": "max"}},
            'missing_fill_method = "max"',
        ),
        ({"steps": ["FeatureScale"], "FeatureScale": {"feat_upper": 3}}, "left out feat_upper = 3"),
        (
            {"steps": ["Intersection"], "Intersection": {"intersect_method": "raw"}},
            'intersect_method = "raw". Leveret chooses the method',
        ),
        ({"hosts": {"2": {"HomoLR": {"max_iter": 3}}}}, "HomoLR at host-7: left out max_iter = 3"),
        ({"typo_0": {"epochs": 4}}, "typo_0: left out epochs = 4. The DSL has no component"),
        ({"HomoLR": {"callback_param": {"early_stopping_rounds": 1}}}, "early_stopping_rounds is left out"),
        ({"HomoLR": {"cv_param": {"need_cv": True}}}, "not its rows' scores (output_fold_history)"),
        (
            {"module": "HomoNN", "HomoNN": {"dataset": {"param": {"feature_dtype": "double"}}}},
            "feature_dtype changes nothing",
        ),
        (
            {"module": "HomoSecureboost", "HomoSecureboost": {"tree_param": {"zero_as_missing": True}}},
            "tree_param.zero_as_missing changes nothing",
        ),
        ({"HomoLR": {"penalty": "L1"}}, "penalty L1 becomes L2"),
        ({"HomoLR": {"callback_param": {"callbacks": ["EarlyStopping"]}}}, "EarlyStopping is left out"),
        ({"module": "HomoNN", "HomoNN": {"trainer": {"param": {"cuda": 0}}}}, "left out cuda = 0"),
        ({"module": "HeteroNN", "DataTransform": {"with_label": True}}, "host-7 has no label here"),
    ],
)
def test_no_setting_is_dropped_silently(changes, said):
    assert said in run(*files(**changes))[1]


def test_settings_of_fates_scheduler_are_named():
    conf, dsl = files()
    notes = run(conf | {"job_parameters": {"common": {"task_cores": 4}}, "remark": "x"}, dsl)[1]
    assert "task_cores" in notes and 'remark = "x"' in notes


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"steps": ["PSI", "Union"]}, r"no PSI \(.*Union"),
        ({"hosts": {"10000": {}}}, "never a party id"),
        ({"HomoLR": {"max_itre": 3}}, "unknown key 'max_itre'. Did you mean 'max_iter'"),
        ({"HomoLR": {"init_param": "zeros"}}, "'init_param' of HomoLR must be a mapping"),
        ({"DataTransform": {"input_format": "tag"}}, "dense tables only"),
        ({"Reader": {}}, "gives guest-9999 no 'table'"),
    ],
)
def test_what_cannot_be_imported_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        run(*files(**changes))


def test_files_that_are_not_a_training_job_are_explained():
    conf, dsl = files()
    with pytest.raises(InputError, match="wrong way round"):
        run(dsl, conf)
    with pytest.raises(InputError, match="DSL version 1"):
        run(conf | {"role_parameters": {}}, dsl)
    dsl["components"]["HomoLR"]["input"] = {
        "data": {"test_data": ["DataTransform.data"]},
        "model": ["pipeline.a.model"],
    }
    with pytest.raises(InputError, match="leveret predict"):
        run(conf, dsl)
    dsl["components"]["DataTransform"]["input"]["data"]["data"] = ["HomoLR.data"]
    with pytest.raises(InputError, match="in a circle"):
        run(conf, dsl)


def test_the_command_prints_the_differences_and_writes_them_above_the_job():
    conf, dsl = files(**{"x\nname: other\u2028\x1b": {"a": 1}})
    for name, document in {"risk_conf.json": conf, "dsl.json": dsl}.items():
        Path(name).write_text(json.dumps(document))
    arguments = ["import-fate", "risk_conf.json", "dsl.json", "--table", "rows=loans", "--out"]
    done = CliRunner().invoke(app, [*arguments, "job.yaml"], catch_exceptions=False)
    job = read_job(Path("job.yaml"))
    assert (job.name, job.parties["host-7"].dataset) == ("risk", "loans")
    assert "- HomoLR: alpha does not shrink the intercept" in done.stdout
    assert "# - HomoLR: alpha does not shrink the intercept" in Path("job.yaml").read_text()
    with pytest.raises(InputError, match="would overwrite"):
        CliRunner().invoke(app, [*arguments, "dsl.json"], catch_exceptions=False)


@pytest.mark.parametrize("header", ["sid,id,y", ",id,y", "Loans, 2024\n\nKey;id;y"])
def test_id_0_is_the_first_column_whatever_its_name(header):
    separator = header[-2]
    Path("rows.csv").write_text(f"{header}\n" + "007,5,1\n8,6,0\n".replace(",", separator))
    dataset = load_dataset(Source(path="rows.csv"), name="rows", id=0, label="y")
    assert (dataset.ids, dataset.columns) == (["007", "8"], ["id"])


def trees(**settings):
    job, notes = run(*files("HeteroSecureBoost", HeteroSecureBoost=settings))
    return job.params, notes


def test_vertical_trees_get_fates_defaults_but_keep_their_decoys():
    params, notes = trees()
    assert (params.num_trees, params.learning_rate, params.tree_param.max_depth) == (5, 0.3, 3)
    assert params.decoy_rate == 0.25 and "feature_protection: {method: none}" in notes
    assert not params.boost_from_average and trees(task_type="regression")[0].boost_from_average
    assert trees(work_mode="layered", host_depth=4)[0].tree_param.max_depth == 6
    with pytest.raises(InputError, match="std, mix or layered"):
        trees(boosting_strategy="mixed")


@pytest.mark.parametrize("key", HeteroSecureBoost.only_fates)
def test_each_mode_of_fates_trees_is_named_where_it_is_left_out(key):
    value = {"a": 1} if key.endswith("_param") else "mix"
    assert f"left out {key} = {json.dumps(value)}" in trees(**{key: value})[1]


@pytest.mark.parametrize(
    ("module", "datasets"),
    [
        ("HomoLR", ["rows"]),
        ("HeteroNN", ["guest-9999=rows", "host-10000=rows", "host-9999=rows", "host-7=rows"]),
    ],
)
def test_a_job_that_only_predicts_names_its_model_as_get_model_info_does(module, datasets):
    conf, dsl = files(module)
    dsl["components"][module]["input"] = {
        "data": {"test_data": ["DataTransform.data"]},
        "model": ["pipeline.a.model"],
    }

    def predictions(model_id, name=None):
        named = {"common": {"job_type": "predict", "model_id": model_id, "model_version": "3"}}
        return translate_predictions(Wiring(conf | {"job_parameters": named}, dsl), name, None, {})[0]

    assert predictions("risk") == [(module, "risk/3", datasets)]
    assert predictions("guest-9999#model", "risk@live")[0].model == "risk@live"
    with pytest.raises(InputError, match="give its name as --name"):
        predictions("guest-9999#model")


def test_sample_weight_becomes_the_jobs_weights():
    job, notes = run(*files(steps=["SampleWeight"], SampleWeight={"class_weight": "balanced"}))
    assert job.class_weight == "balanced" and "balanced over the pooled rows" in notes
    both = {"class_weight": {"0": 1, "1": 2}, "sample_weight_name": "w", "normalize": True}
    job, notes = run(*files("HeteroNN", steps=["SampleWeight"], SampleWeight=both))
    assert [party.weight for party in job.parties.values()] == ["w", None, None, None]
    assert job.class_weight is None and "left out class_weight" in notes and "left out normalize" in notes
    idle = {"0": {"SampleWeight": {"need_run": False}}}
    job, notes = run(*files(hosts=idle, steps=["SampleWeight"], SampleWeight={"class_weight": {"1": 2}}))
    assert job.class_weight == {"1": 2} and "host-10000 are weighted as the guest's" in notes
