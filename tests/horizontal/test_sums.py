"""Secure sums, the statistics built on them, and what the arbiter sees."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from leveret_core.data.load import dataset_from_frame
from leveret_core.data.preprocess import Preprocessor
from leveret_core.errors import LeveretError
from leveret_core.horizontal.messages import Cue, Note, Share
from leveret_core.horizontal.scores import METRICS, pooled_scores
from leveret_core.jobs.parse import parse_job
from leveret_core.learning import fixed
from leveret_core.learning.binning import bin_cuts, extremes, median
from leveret_core.learning.links import softmax
from leveret_core.learning.metrics import score
from leveret_core.learning.observing import observed
from leveret_core.learning.pool import Pool
from leveret_core.runtime.entry import run
from leveret_core.runtime.messages import Saved, Verdict
from tests.horizontal.clients import algorithm_of, deal, each_job, logistic_job, table, together, train


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), max_size=30))
def test_a_sum_of_floats_is_exact(values):
    assert Fraction(fixed.exact_sum(values), fixed.EXACT_UNIT) == sum(map(Fraction, values))


@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf])
def test_a_value_that_is_not_finite_is_never_encoded(value):
    with pytest.raises(fixed.OutOfRange):
        fixed.exact_sum([1.0, value])


def test_an_integer_too_large_for_its_slot_is_refused():
    assert fixed.unpack_integers(fixed.pack_integers([-255, 255], 2), 2, 1) == [-255, 255]
    with pytest.raises(fixed.OutOfRange):
        fixed.pack_integers([256], 2)


def test_large_values_cost_small_ones_no_precision():
    values = np.array([[1e18, 1e-9, -3.0], [3e18, 2e-9, -5.0], [-1e18, 4e-9, 0.5]])

    def work(team, number):
        return team.totals([[1e300 * (1 - number), 1e-300]]), team.average(values[number], number + 1, 6)

    for totals, average in together(work):
        assert totals == [3 * Fraction(1e-300)]
        assert average == pytest.approx(np.average(values, axis=0, weights=[1, 2, 3]), rel=1e-15)


def test_totals_that_travel_with_words_are_as_exact_as_those_that_travel_alone():
    def work(team, number):
        arrays = [[-1e300 * number, 5e-324], [np.nextafter(2, 0)], []]
        totals, words = team.totals_and_add(arrays, np.array([-(2**60), number]))
        return totals, team.totals(arrays), words.tolist()

    for joined, alone, words in together(work):
        assert joined == alone and words == [-3 * 2**60, 3]


def test_ranks_in_the_pooled_rows_are_those_of_the_rows_put_together():
    generator = np.random.default_rng(0)
    smooth = np.array([generator.normal(size=3001), 1.7e9 + generator.random(3001)])
    codes = generator.choice([-2, -0.0, 0, 1, 7], 3001, p=[0.01, 0.45, 0.45, 0.08, 0.01])
    lumpy = np.where(generator.random(3001) < 0.7, 0, generator.exponential(size=3001))
    columns = np.vstack([smooth, codes, lumpy, np.full(3001, np.nan), np.full(3001, 4.0)])

    def work(team, number):
        own = np.split(columns, [5, 2000], axis=1)[number]
        return extremes(team, own), median(team, own[0]), bin_cuts(team, own, 16, 0)

    ends, middle, cuts = together(work)[1]
    assert ends == [(column.min(), column.max()) for column in np.nan_to_num(columns)]
    assert middle == np.median(columns[0])
    for column, own in zip(smooth, cuts, strict=False):
        assert np.bincount(own.searchsorted(column)) == pytest.approx([3001 / 16] * 16, rel=0.15)
    assert np.array_equal(cuts[2].searchsorted([-2, 0, 1, 7]), [0, 1, 2, 3])
    assert np.bincount(cuts[3].searchsorted(lumpy))[1:] == pytest.approx(
        [(lumpy > 0).sum() / 15] * 15, rel=0.4
    )
    assert [len(own) for own in cuts[4:]] == [0, 0]


@pytest.mark.parametrize(("scale", "impute"), [("standard", "mean"), ("minmax", -1.0)])
def test_preprocessing_is_that_of_the_pooled_rows(scale, impute):
    frame = table()
    frame["x0"] += 1e9
    frame["x2"] *= 1e-6
    frame["town"] = ["Oslo", " oslo", "Bern"] * 80 + ["Riga", None] * 30
    frame.loc[240:, "x1"] = np.nan
    frame["same"] = 0.1
    trained = train(logistic_job() | {"scale": scale, "impute": impute}, deal(frame))
    rows, job = dataset_from_frame(frame, name="all", label="y"), parse_job(trained.bundle.manifest.job)
    pooled = observed(job, Pool(), Preprocessor.fit(rows, scale, impute), rows, inherited=False)
    for ours, theirs in zip(trained.bundle.manifest.preprocessing["columns"], pooled.columns, strict=True):
        for key, value in theirs.model_dump(mode="json").items():
            assert ours[key] == (pytest.approx(value, rel=1e-12, abs=0) if type(value) is float else value)


def test_a_small_clients_view_does_not_make_categories_free_text_and_it_tells_none_of_its_own():
    frame = table(870).assign(
        shop=[f"s{row % 150}" for row in range(750)] + [f"s{row}" for row in range(40, 160)]
    )
    trained = train(logistic_job(), deal(frame, 750))
    assert "Some categories of 'shop' were dropped" in " ".join(trained.progress.warnings)
    assert trained.bundle.manifest.preprocessing["columns"][-1]["seen"]["counts"] == [6] * 100
    with pytest.raises(LeveretError, match="'shop' has too many different texts"):
        train(logistic_job(), deal(frame.assign(shop=frame.id), 750))


def test_the_highest_level_is_found_from_a_sum_that_hides_the_lower_ones():
    def work(team, number):
        add, sums = team.add, []
        team.add = lambda words: sums.append(add(words)) or sums[-1]
        return team.highest(np.array([[3, 0], [60, 0], [9, 0]])[number], 64).tolist(), sums[0][0]

    (found, words), (_, again) = together(work)[0], together(work)[0]
    assert found == [60, 0] and len({*words[:60], *again[:60]}) == 120


@pytest.mark.parametrize("weighted", [False, True])
def test_pooled_metrics_are_those_of_the_rows_put_together(weighted):
    generator = np.random.default_rng(0)
    weights = generator.exponential(size=900).round(1) if weighted else None
    cases = {"regression": (generator.normal(size=900) + 1e6, generator.normal(size=900) + 1e6, None, None)}
    for task, count, positive in (("binary", 2, 0), ("multi", 4, None)):
        truth = np.sort(generator.integers(min(count, 3), size=900))
        margins = generator.normal(size=(count, 900)) + (truth == np.arange(count)[:, None])
        cases[task] = (truth, softmax(margins).T, list(range(count)), positive)

    def work(team, number):
        rows = np.split(np.arange(900), [0, 200])[number]
        own = weights[rows] if weighted else None
        return {
            task: pooled_scores(team, task, truth[rows], outputs[rows], positive, 0.4, own)
            for task, (truth, outputs, _, positive) in cases.items()
        }

    for task, found in together(work)[0].items():
        for name, expected in score(*cases[task], 0.4, METRICS[task], weights).items():
            assert found[name] == pytest.approx(
                expected, abs={"auc": 2.5e-4, "ks": 2.5e-4}.get(name, 1e-9)
            ), name


def watching(ctx):
    """At the arbiter, returns all that it received and sent."""
    if ctx.role != "arbiter":
        return run(ctx)
    seen, receive, send = {"received": [], "sent": []}, ctx.link.receive, ctx.link.send

    def receiving(sender, *kinds):
        message = receive(sender, *kinds)
        seen["received"].append(message.model_copy(deep=True))
        return message

    ctx.link.receive = receiving
    ctx.link.send = lambda to, message: ("bank" in to and seen["sent"].append(message), send(to, message))
    run(ctx)
    return seen


@pytest.mark.parametrize("job", each_job(), ids=algorithm_of)
def test_all_that_the_arbiter_receives_is_uniform_and_so_are_its_sums(job):
    frame = table().assign(town=["Oslo", "Bern"] * 150).replace({"y": {0: "repaid", 1: "defaulted"}})
    arbiter = train(job, deal(frame), role=watching).ran["arbiter"]
    received, sent = arbiter.returned["received"], arbiter.returned["sent"]
    assert {type(message) for message in received} <= {Share, Note, Cue, Verdict, Saved}
    shares = [message.words.tobytes() for message in received + sent if isinstance(message, Share)]
    boxes = [message.box for message in received if isinstance(message, Note)]
    assert len(shares) > 40 and len(set(shares)) == len(shares)
    for raw in [*shares, *boxes, b"".join(shares)]:
        # Unmasked integers are full of the bytes 0 and 255, even in a message too short for a finer test.
        assert raw.count(0) + raw.count(255) < 6 + len(raw) / 32
        if len(raw) > 2000:
            assert chisquare(np.bincount(np.frombuffer(raw, np.uint8), minlength=256)).pvalue > 1e-10
    assert (arbiter.last.rows, arbiter.last.loss, arbiter.last.metrics) == (None, None, {})


def test_the_seed_never_drives_a_mask():
    first, second = (train(logistic_job(), deal(table()), role=watching) for _ in range(2))
    shares = [
        {
            message.words.tobytes()
            for message in run.ran["arbiter"].returned["received"]
            if isinstance(message, Share)
        }
        for run in (first, second)
    ]
    assert shares[0] and not shares[0] & shares[1]
    assert first.bundle.to_bytes() == second.bundle.to_bytes()


def test_a_job_of_two_clients_says_that_each_can_learn_the_others_values():
    assert "subtract its own values" in train(logistic_job(), deal(table(), 100)).progress.warnings[0]
    assert train(logistic_job(), deal(table())).progress.warnings == []
