"""Every job of FATE's example suites: what imports, that no setting is lost, and that what imports runs."""

import copy
import functools
import json
import re

import numpy as np
import pandas as pd
import pytest

from leveret.client import models
from leveret.client.profiles import with_profile
from leveret.client.workspace import require_success
from leveret.stack.embedded import Embedded
from leveret_core.errors import LeveretError
from leveret_core.jobs.parse import parse_job
from tests.fate import table
from tests.fate.examples import EXAMPLES, NEGATIVE_WEIGHTS, as_script, outcome
from tests.support.reference import DATA, needs_reference

pytestmark = [needs_reference, pytest.mark.filterwarnings("ignore::UserWarning")]

# The other suites' jobs run at full size, in test_fixture_jobs.py and test_vertical_jobs.py.
ELSEWHERE = ("hetero_nn", "hetero_secureboost", "homo_")
ROWS, COLUMNS = 340, 7
# A label keeps the type that it has in the file, and a namespace only tells tables of one name apart.
WITHOUT_EFFECT = {"label_type", "namespace"}


@functools.cache
def imported(name):
    return outcome(EXAMPLES[name])


def test_the_table_is_current():
    outcomes = {name: imported(name) for name in EXAMPLES}
    for path, text in table.files(outcomes).items():
        assert path.read_text() == text, "Run: python -m tests.fate.table"
    assert sum(one.kind != "refused" for one in outcomes.values()) > 140


def settings_in(conf):
    """The path of each single setting, with the component's name at the place that is given with it."""

    def leaves(value, path):
        if isinstance(value, dict) and value and not path[-1].endswith("_define"):
            for key in value:
                yield from leaves(value[key], (*path, key))
        else:
            yield path, value

    for path, value in leaves(conf.get("component_parameters", {}), ("component_parameters",)):
        at = 2 if path[1] == "common" else 4
        asks_nothing = value is None or (path[2], path[-1], value) == ("host", "need_run", False)
        if len(path) > at + 1 and not asks_nothing:
            yield path, at, value


def changed(conf, path, value):
    if isinstance(value, bool):
        other = not value
    elif isinstance(value, int | float):
        other = value + 1 if isinstance(value, int) else value / 2 or 0.5
    else:
        other = f"{value}x" if isinstance(value, str) else [1] if value != [1] else [2]
    conf = copy.deepcopy(conf)
    functools.reduce(dict.get, path[:-1], conf)[path[-1]] = other
    return conf


@pytest.mark.parametrize(
    "each_once", [True, pytest.param(False, marks=pytest.mark.long)], ids=["once", "all"]
)
def test_each_setting_is_named_in_a_note_or_changes_what_the_import_gives(each_once):
    tried, lost = set(), []
    for name, example in EXAMPLES.items():
        (conf, dsl), before = example.documents(), imported(name)
        for path, at, value in settings_in(conf) if before.kind != "refused" else ():
            component, key = path[at], path[-1]
            kind = dsl["components"].get(component, {}).get("module"), *path[at + 1 :]
            said = " ".join(note for note in before.notes if note.startswith(component))
            if (
                key in WITHOUT_EFFECT
                or re.search(rf'\b{key}( =|":| is left out:) ', said)
                or (each_once and kind in tried)
            ):
                continue
            tried.add(kind)
            after = outcome(example, changed(conf, path, value))
            if (after.jobs, after.notes) == (before.jobs, before.notes):
                lost.append(f"{name}: {'.'.join(path[1:])} = {value}")
    assert not lost, "\n".join(lost)
    assert len(tried) > 100


def test_a_script_gives_the_jobs_that_the_files_give():
    shapes = {}
    for name, example in EXAMPLES.items():
        if imported(name).kind not in ("refused", "predict") and not name.startswith(ELSEWHERE):
            shapes.setdefault(json.dumps(example.documents()[1]), name)
    assert len(shapes) > 35
    for name in shapes.values():
        script = as_script(*EXAMPLES[name].documents())
        for job in imported(name).jobs:
            assert script.to_job(job["name"].split("-", 2)[2]) == job, name


@pytest.fixture(scope="module")
def space(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    for path in DATA.glob("*_hetero_*.csv"):
        frame = pd.read_csv(path, dtype=str)
        frame.sort_values(frame.columns[0]).iloc[:ROWS, :COLUMNS].to_csv(folder / path.name, index=False)
    with Embedded(tmp_path_factory.mktemp("home"), folder) as embedded:
        yield embedded


@functools.cache
def summary_of(space, kind, document):
    """Many examples differ only in what is left out, so each distinct job runs once."""
    job = parse_job(json.loads(document))
    return with_profile(space, require_success(space.run(job, space.request(job, kind))))


def summaries(space, name):
    found, refs = imported(name), {}
    for document in found.jobs:
        parent = {"warm_start": refs[document["warm_start"]]} if "warm_start" in document else {}
        summary = summary_of(space, found.kind, json.dumps(document | parent, sort_keys=True))
        refs[document["name"]] = summary["model"]
        assert summary["parent"] == parent.get("warm_start")
        yield document, summary


@pytest.mark.long
@pytest.mark.parametrize("name", [name for name in table.importing() if not name.startswith(ELSEWHERE)])
def test_what_imports_runs(space, name):
    kind, example = imported(name).kind, EXAMPLES[name]
    if name in NEGATIVE_WEIGHTS:
        with pytest.raises(LeveretError, match="weight"):
            list(summaries(space, name))
    elif kind == "predict":
        needed = json.loads(example.suite.read_text())["tasks"][example.task]["deps"]
        ((_, trained),) = summaries(space, f"{example.suite.parent.name}/{needed}")
        datasets = dict(pair.split("=") for pair in imported(name).jobs[0].datasets)
        assert models.predict(space, trained["model"], datasets).count(b",ok,") == ROWS
    else:
        assert imported(name).jobs
        for document, summary in summaries(space, name):
            share = 1 - document.get("validation_fraction", 0)
            assert summary["rows"] == pytest.approx(share * ROWS, rel=0.15 if share < 1 else 0)
            if kind == "train":
                assert np.isfinite([*summary["metrics"]["train"].values()]).all()
                assert (
                    summary["converged"] or "best_epoch" in summary or document["params"]["penalty"] == "none"
                )
                assert ("cv" in summary) == document["params"].get("cv_param", {}).get("need_cv", False)
            if kind == "profile":
                assert {one["party"] for one in summary["columns"]} == set(document["parties"])
