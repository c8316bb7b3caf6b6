"""What every entry of the table must do."""

import io
import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mean_squared_error, roc_auc_score

from leveret.party.parts import uploads
from leveret_core import limits
from leveret_core.algorithms import NAMES, algorithm_named
from leveret_core.data.dataset import held_out
from leveret_core.data.source import Source
from leveret_core.errors import InputError, LeveretError
from leveret_core.jobs.manifest import ModelCard
from leveret_core.jobs.parse import parse_job
from leveret_core.jobs.statement import Terms, statement_of
from leveret_core.models.bundle import Bundle
from leveret_core.models.explanation import Opened
from leveret_core.models.predictor import load_predictor
from leveret_core.runtime.entry import run
from leveret_core.site.file import Compute
from leveret_core.site.keys import Keys
from leveret_core.site.policy import SIMULATION
from leveret_core.vertical import pace, serving
from tests.contract.samples import sample_data, sample_job
from tests.support.roles import Crash, run_roles


def train_and_pack(ctx):
    outcome, site = run(ctx), ctx._site
    return SimpleNamespace(bundle=outcome.bundle, uploads=uploads(outcome, ctx, site), keys=site.keys)


@pytest.fixture(scope="module", params=NAMES)
def trained(request, tmp_path_factory):
    job, data = sample_job(request.param), sample_data(request.param, tmp_path_factory.mktemp("data"))
    ran = run_roles(train_and_pack, job, data, tidy=True)
    return SimpleNamespace(algorithm=algorithm_named(request.param), job=job, data=data, ran=ran)


def bundles(ran):
    return {party: one.returned.bundle for party, one in ran.items() if one.returned.bundle}


def scored(trained, ran, kind="predict", host="right", **options):
    """The guest's file, by the model that `ran` made."""
    if trained.algorithm.vertical:
        options |= {"kind": kind, "models": bundles(ran), "datasets": {"bank": "left", "bureau": host}}
        options |= {"submitter": "bank"} if "reasons" in options else {}
        output = run_roles(run, trained.job, trained.data, **options)["bank"].returned.output
        return pd.read_csv(io.BytesIO(output), dtype={"id": str}) if kind == "predict" else json.loads(output)
    predictor = load_predictor(Bundle.from_bytes(bundles(ran)["bank"].to_bytes()))
    rows = predictor.read(Source(path=trained.data / "rows_bank.csv"), "rows", label=True)
    return predictor.predict(rows, **options) if kind == "predict" else predictor.evaluate(rows)


def with_policy(**rules):
    return {"bureau": {"policy": SIMULATION.model_copy(update=rules)}}


def test_it_learns_and_scores_every_row_in_the_files_order(trained):
    file = pd.read_csv(trained.data / f"{trained.job['parties']['bank']['dataset']}.csv", dtype={"id": str})
    truth = file[trained.job["parties"]["bank"]["label"]]
    frame, metrics = scored(trained, trained.ran), scored(trained, trained.ran, "evaluate")["metrics"]
    assert frame.id.tolist() == file.id.tolist() and set(frame.status) == {"ok"}
    if "score" in frame:
        assert metrics["auc"] == pytest.approx(roc_auc_score(truth, frame.score)) and metrics["auc"] > 0.85
    else:
        assert metrics["mse"] == pytest.approx(mean_squared_error(truth, frame.prediction))
        assert metrics["r2"] > 0.5
    progress = trained.ran["bank"].last
    assert progress.rows == 240 and progress.steps == progress.total_steps > 0 and progress.metrics["train"]


def test_a_job_that_breaks_ends_with_the_same_predictions(trained, monkeypatch):
    def breaking(ctx):
        save, saves = ctx._save, []

        def save_then_break(content):
            saves.append(save(content))
            if ctx.party == "bureau" and ctx.link.session.attempt < 3 and len(saves) == 2:
                raise Crash
            return saves[-1]

        ctx._save = save_then_break
        return SimpleNamespace(bundle=run(ctx).bundle, went_on=bool(ctx.resumed))

    monkeypatch.setattr(pace, "SECONDS", 0)
    ran = run_roles(breaking, trained.job, trained.data, checkpoint_seconds=0, tidy=True)
    assert ran["bank"].returned.went_on
    pd.testing.assert_frame_equal(scored(trained, ran), scored(trained, trained.ran), check_exact=True)
    for party, bundle in bundles(ran).items():
        assert bundle.manifest.reference == bundles(trained.ran)[party].manifest.reference


def test_the_guests_part_keeps_the_baseline_that_training_measured(trained):
    if not trained.algorithm.vertical:
        return
    part = Bundle.from_bytes(bundles(trained.ran)["bank"].to_bytes())
    scorer = trained.algorithm.guest_scorer(part, SIMULATION, Compute())
    rows = serving.read_rows(part, "bank", Source(path=trained.data / "left.csv"), "left")
    fitted = ~held_out(rows.ids, part.manifest.details["design"].get("unseen", 0))
    truth, answers = pd.read_csv(trained.data / "left.csv").y[fitted], scorer.alone(rows)[fitted]
    measured = trained.ran["bank"].last.details["baseline"]["train"]
    if "auc" in measured:
        assert roc_auc_score(truth, answers[:, 1]) == pytest.approx(measured["auc"], abs=1e-4)
    else:
        assert mean_squared_error(truth, answers) == pytest.approx(measured["mse"])


def test_reasons_follow_a_linear_fit_of_its_margins_and_exactly_if_it_is_linear(trained):
    frame, vertical = scored(trained, trained.ran, reasons=3).set_index("id"), trained.algorithm.vertical
    table = pd.concat(pd.read_csv(path, dtype={"id": str}) for path in trained.data.glob("rows_*.csv"))
    table = table.set_index("id")[list("abcde")]
    cells = (table - table.mean()).loc[frame.index]
    values = logit(frame.score) if "score" in frame else frame.prediction
    fits = [(LinearRegression().fit(cells, one), one) for one in (values, np.log(values.clip(1e-9)))]
    exact = [fit for fit, margins in fits if fit.score(cells, margins) > 1 - 1e-9]
    effects = cells * [*exact, fits[0][0]][0].coef_
    names = np.array([f"{'bureau' if vertical and name in 'cde' else 'bank'}:{name}" for name in cells])
    order = np.argsort(-effects.to_numpy(), axis=1)[:, :3]
    expected = np.where(np.take_along_axis(effects.to_numpy(), order, 1) > 0, names[order], "")
    given = frame[["reason_1", "reason_2", "reason_3"]].fillna("").to_numpy()
    assert bool(exact) == (not trained.algorithm.uses_torch and trained.algorithm.scales)
    if exact:
        np.testing.assert_array_equal(given, expected)
    clear = effects.max(axis=1) > effects.stack().std()
    assert (given == expected)[clear, 0].mean() > 0.8


def test_a_check_estimates_and_makes_no_model(trained):
    ran = run_roles(run, trained.job, trained.data, kind="check")
    estimate = ran["bank"].last.details["estimate"]
    assert not bundles(ran) and min(estimate["steps"], estimate["seconds"], estimate["bytes"]) > 0


def test_only_a_whole_model_is_stored_in_clear(trained):
    stored = {party: one.returned for party, one in trained.ran.items() if one.returned.uploads["part"]}
    card = ModelCard.model_validate(stored["bank"].uploads["card"])
    assert card.parts == sorted(stored) == (["bank", "bureau"] if trained.algorithm.vertical else ["bank"])
    for party, own in stored.items():
        raw = own.uploads["part"]
        if trained.algorithm.vertical:
            assert b"manifest" not in raw
            with pytest.raises(InputError, match="do not open"):
                Keys.generate(party).unseal(raw)
            with pytest.raises(InputError, match="cannot score alone"):
                load_predictor(own.bundle)
            raw = own.keys.unseal(raw)
        assert raw == own.bundle.to_bytes()
    roles = parse_job(trained.job).roles
    statement = statement_of(trained.algorithm, Terms(card.privacy, roles)).by_role()
    assert set(statement) == set(trained.algorithm.roles) == set(roles.values()) and all(statement.values())


def test_a_part_holds_nothing_of_another_partys_columns_or_labels(trained):
    for party, bundle in bundles(trained.ran).items():
        whole = not trained.algorithm.vertical
        assert bundle.manifest.feature_names == list("abcde" if whole else "ab" if party == "bank" else "cde")
        assert bool(bundle.manifest.metrics) == bool(bundle.manifest.task) == (whole or party == "bank")


def test_a_sites_limits_hold(trained):
    with pytest.raises(LeveretError, match=r"bureau does not run .*policy\.algorithms"):
        run_roles(run, trained.job, trained.data, sites=with_policy(algorithms=[]))
    crowd = {f"p{number}": trained.job["parties"]["bureau"] for number in range(limits.PARTIES)}
    with pytest.raises(InputError, match=str(limits.PARTIES)):
        parse_job(trained.job | {"parties": trained.job["parties"] | crowd})
    if trained.algorithm.vertical:
        with pytest.raises(LeveretError, match="min_intersection"):
            run_roles(run, trained.job, trained.data, sites=with_policy(min_intersection=241))
        with pytest.raises(LeveretError, match="max_scored_rows"):
            scored(trained, trained.ran, sites=with_policy(max_scored_rows=239))
        frame = scored(trained, trained.ran, host="right_fewer")
        np.testing.assert_array_equal(frame.status == "unmatched", np.arange(240) < 10)


def test_its_job_file_is_profiled_with_the_label_that_it_trains_on(trained):
    ran = run_roles(run, trained.job, trained.data, kind="profile")
    profile, vertical = ran["bank"].returned.profile, trained.algorithm.vertical
    assert not bundles(ran) and profile.rows == ran["bank"].last.rows == 240
    assert profile.task == bundles(trained.ran)["bank"].manifest.task
    owners = {name: ("bank" if name in "ab" else "bureau") if vertical else None for name in "abcde"}
    assert {one.column: one.party for one in profile.columns} == owners
    assert profile.columns[0].column == "d" and profile.columns[0].iv > 5 * profile.columns[-1].iv
    assert ran["bureau"].returned.profile is None and ("profile" in ran["bureau"].notes) != vertical


def test_its_model_is_explained_to_each_party_by_its_own_part(trained):
    def ranked(own, others=None):
        explanation = trained.algorithm.explain(Opened(Bundle.from_bytes(own.to_bytes()), others or {}))
        assert explanation.method and all(one.importance >= 0 for one in explanation.columns)
        return sorted(explanation.columns, key=lambda one: -one.importance)

    held = bundles(trained.ran)
    guest, vertical = held.pop("bank"), trained.algorithm.vertical
    every = ranked(guest, held if vertical else {})
    assert sorted(one.column for one in every) == list("abcde") and every[0].column == "d"
    assert every[0].party == ("bureau" if vertical else None) and every[-1].column in "bc"
    if vertical:
        assert ranked(guest)[0].party == "bureau"
        assert {(one.party, one.column) for one in ranked(held["bureau"])} == {("bureau", x) for x in "cde"}
