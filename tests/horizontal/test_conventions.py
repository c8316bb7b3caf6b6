"""Clients that write their files in different ways, or without ids."""

import numpy as np
import pandas as pd
import pytest

from leveret_core.data.load import dataset_from_frame
from leveret_core.data.style import Style
from leveret_core.errors import InputError, LeveretError
from leveret_core.horizontal.conventions import check_kind, common_classes
from leveret_core.horizontal.row_keys import row_keys
from leveret_core.models.predictor import load_predictor
from tests.horizontal.clients import (
    breaking,
    deal,
    halves,
    logistic_job,
    same_tensors,
    table,
    train,
    trees_job,
)


def test_each_client_is_read_in_its_own_way_and_only_a_common_way_is_remembered():
    days = pd.Timestamp("1945-01-01") + pd.to_timedelta(np.arange(120) * 157, "D")
    bank, north = halves(table(120).assign(born=days, since=days[::-1]))
    plain = train(logistic_job(), [bank, north])

    def written(frame, order):
        return frame.assign(born=frame.born.dt.strftime(order), since=frame.since.dt.strftime("%d/%m/%Y"))

    mixed = train(logistic_job(), [written(bank, "%d/%m/%y"), written(north, "%m/%d/%Y")])
    assert same_tensors(plain.bundle.tensors, mixed.bundle.tensors)
    styles = mixed.bundle.manifest.preprocessing["styles"]
    assert (styles["born"]["date_order"], styles["since"]["date_order"]) == (None, "dmy")
    assert styles["born"]["latest_year"] - 99 <= 1945 and styles["born"]["latest_year"] >= days[-1].year
    assert ["'born' in different orders" in one for one in mixed.progress.warnings].count(True) == 1


@pytest.mark.parametrize(
    ("style", "message"),
    [
        (Style(kind="date"), "numbers at north, but dates at bank.*'date_columns'"),
        (Style(kind="number", duration=True), "numbers at north, but durations at bank.*one unit"),
    ],
)
def test_dates_or_durations_at_one_client_and_numbers_at_another_are_refused(style, message):
    with pytest.raises(InputError, match=message):
        check_kind("x", {"bank": style, "north": Style(kind="number")}, "north", "rows")


def test_labels_that_may_be_one_outcome_in_two_spellings_are_refused_or_warned_of():
    for theirs, cause in ((["no", "yes"], "two spellings"), (["bad", "good"], "words at north, but numbers")):
        with pytest.raises(LeveretError, match=cause):
            common_classes({"bank": [0, 1], "north": theirs}, print)
    for theirs, count, warned in (([-1, 1], 3, 1), ([2, 3], 4, 1), ([False, True], 2, 0), ([0, 1, 2], 3, 0)):
        warnings = []
        assert len(common_classes({"bank": [0, 1], "north": theirs}, warnings.append)) == count
        assert len(warnings) == warned


def test_without_ids_hold_out_and_folds_follow_the_rows_and_not_their_order():
    job = logistic_job(cv_param={"need_cv": True, "n_splits": 2}) | {"validation_fraction": 0.3}
    bank, north = halves(table(200).drop(columns="id"))
    first = train(job, [bank, north])
    moved = train(job, [bank.iloc[::-1], north.sample(frac=1, random_state=0).iloc[:, ::-1]])
    assert same_tensors(first.bundle.tensors, moved.bundle.tensors)
    assert first.progress.metrics == moved.progress.metrics
    assert first.progress.details["cv"] == moved.progress.details["cv"]
    assert 120 < first.progress.rows < 160 and "no column 'id'" in " ".join(first.progress.warnings)


def test_rows_that_are_alike_get_keys_of_their_own_which_never_change():
    frame = pd.DataFrame({"band": ["low", "low", "LOW ", None], "x": [0.0, -0.0, 0.0, None]})
    keys = row_keys(dataset_from_frame(frame, name="rows", id=None), np.zeros(4, np.int64))
    assert keys == ["d93d309b3183060d", "9da93ed9e54a8db9", "108e068111eebf6b", "d9eef7f073d37c42"]


DAYS = pd.Timestamp("1975-01-01") + pd.to_timedelta(np.arange(180) * 97, "D")
QUORUM = trees_job(min_clients=2, num_trees=4)


def with_a_late_host(frames, absences=(["south"], ()), **options):
    moments = range(2, len(absences) + 1)
    return train(
        QUORUM, frames, role=breaking(*moments), absences=absences, checkpoint_seconds=0, tidy=True, **options
    )


def about_styles(trained):
    said = [one for one in trained.progress.warnings if "day and month" in one]
    return trained.bundle.manifest.preprocessing["styles"], said


@pytest.mark.parametrize(
    "absences", [(["south"], ()), pytest.param((["south"], ["north"], ["south"]), marks=pytest.mark.long)]
)
def test_a_host_that_comes_late_has_the_same_say_in_the_ways_that_are_remembered(absences):
    """Its dates are also decades earlier, which moves the century of two-digit years."""

    def written(frame, order, marks, years=0):
        days = frame.since - pd.DateOffset(years=years)
        amounts = [f"{value:,.2f}".translate(str.maketrans(",.", marks)) for value in frame.x1 * 100]
        return frame.assign(since=days.dt.strftime(order), x1=amounts)

    bank, north, south = deal(table(180).assign(since=DAYS), 60, 120)
    frames = [written(bank, "%d/%m/%Y", ".,"), written(north, "%d/%m/%Y", ".,")]
    frames.append(written(south, "%m/%d/%Y", ",.", years=70))
    late = with_a_late_host(frames, absences)
    styles, warnings = about_styles(late)
    assert (styles["since"]["date_order"], styles["x1"]["decimal"], len(warnings)) == (None, None, 1)
    assert (styles, warnings) == about_styles(train(QUORUM, frames))
    with pytest.raises(InputError, match="since"):
        dataset_from_frame(
            frames[2].head(1).assign(since="01/02/1950"),
            name="rows",
            kinds=load_predictor(late.bundle).preprocessor.settled,
        )


@pytest.mark.parametrize(
    ("norths", "absences", "message"),
    [
        (np.nan, (["south"], ()), "'since' holds dates at south, but was empty.*Submit the job again"),
        (7.5, (["south"], ["north"]), "'since' holds dates at south, but numbers at north"),
    ],
)
def test_a_late_hosts_dates_are_never_taken_for_numbers(norths, absences, message):
    bank, north, south = deal(table(180).assign(since=DAYS), 60, 120)
    with pytest.raises(LeveretError, match=message) as caught:
        with_a_late_host([bank.assign(since=np.nan), north.assign(since=norths), south], absences)
    assert caught.value.party == "south"


@pytest.mark.long
def test_in_a_warm_start_the_model_says_what_a_column_holds_that_only_a_late_host_fills():
    bank, north, south = frames = deal(table(180).assign(since=DAYS), 60, 120)
    parent = train(QUORUM, frames)
    late = with_a_late_host([bank.assign(since=np.nan), north.assign(since=np.nan), south], parent=parent)
    assert late.progress.rows == 180 and about_styles(late) == about_styles(parent)
