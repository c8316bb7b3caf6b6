"""`predict`: align new rows, and score those that every party has. `evaluate` and `drift` build on it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from leveret_core.data.dataset import Dataset
from leveret_core.data.packed_ids import id_texts, ids_at
from leveret_core.data.predictions import has_answer, predictions_csv
from leveret_core.data.review import Review
from leveret_core.errors import InputError
from leveret_core.models.reading import Purpose
from leveret_core.runtime.cautions import warn_of_rows
from leveret_core.runtime.context import Context
from leveret_core.vertical.alignment import Positions, intersect, no_shared_rows
from leveret_core.vertical.batch_reasons import BatchReasons, check_asker, host_reasons
from leveret_core.vertical.blame import located
from leveret_core.vertical.fallback import predictions
from leveret_core.vertical.job import VerticalJob
from leveret_core.vertical.marks import apply_marks, failed_at_any, marks_of
from leveret_core.vertical.messages import Marked, checked
from leveret_core.vertical.pace import Pacer
from leveret_core.vertical.rows import read_own
from leveret_core.vertical.scorers import GuestScorer, HostScorer

if TYPE_CHECKING:
    from leveret_core.vertical.algorithm import VerticalAlgorithm


class Prediction:
    """Rows are scored in order of id, whatever the order of the files. The guest's ids may repeat."""

    purpose: Purpose = "predict"

    def __init__(self, ctx: Context, algorithm: VerticalAlgorithm) -> None:
        assert ctx.model is not None and isinstance(ctx.job, VerticalJob)
        self._ctx, self._job, self._part, self._algorithm = ctx, ctx.job, ctx.model, algorithm
        self._reasons: BatchReasons | None = None
        ctx.report(phase="loading")
        self._rows = ctx.agree(self._load)
        places, ids = _distinct(self._rows.ids)
        # The first release read some ids differently, so its answers may be in another order.
        resumed = ctx.resumed if ctx.began_with > 1 else None
        self._saved: dict[str, Any] = resumed or self._align(ids)
        shared = self._saved["shared"]
        if resumed:  # The policy may have changed since.
            ctx.policy.check_scored_rows(ctx.party, len(shared))
        among_shared = np.full(len(ids), -1)
        among_shared[shared] = np.arange(len(shared))
        self._asked: Positions = among_shared[places]
        """For each row of the file, the place of its id among the shared ones, or -1."""

    def _load(self) -> Dataset:
        ctx = self._ctx
        if ctx.party not in ctx.order.request.datasets:
            problem = f"No dataset is named for {ctx.party}. Add --dataset {ctx.party}=NAME."
            raise InputError("unknown_dataset", problem)
        check_asker(ctx)
        make = self._algorithm.guest_scorer if ctx.role == "guest" else self._algorithm.host_scorer
        self._scorer: GuestScorer | HostScorer = make(self._part, ctx.policy, ctx.compute)
        name, like = ctx.order.request.datasets[ctx.party], self._scorer.preprocessor
        return read_own(self._job, ctx.party, ctx.source(name), name, self.purpose, like)

    def _align(self, ids: Sequence[str]) -> dict[str, Any]:
        ctx = self._ctx
        ctx.report(phase="aligning")
        shared = intersect(ctx, ids)

        def check() -> None:
            ctx.policy.check_scored_rows(ctx.party, len(shared))
            if ctx.order.kind != "predict" and not len(shared):
                raise no_shared_rows("dataset")

        ctx.agree(check)
        if not len(shared):
            ctx.warn(no_shared_rows("dataset").message)
        saved = {"shared": shared, "done": 0, "answers": []}
        ctx.checkpoint(lambda: saved, now=True)
        return saved

    def _flags(self, review: Review) -> NDArray[Any]:
        ctx = self._ctx
        flags = review.flags(ctx.party)
        if ctx.order.submitter != ctx.party and not ctx.policy.share_column_names:
            flags[review.flagged] = ctx.party
        return flags

    def run(self) -> bytes | None:
        found = self._score()
        return found and self._output(*found)

    def _score(self) -> tuple[GuestScorer, NDArray[np.bool_], NDArray[Any], NDArray[Any]] | None:
        """The guest's arguments for `_output`, by which time the sorted copy of its rows is freed."""
        ctx, saved, shared = self._ctx, self._saved, len(self._saved["shared"])
        matched = self._asked >= 0
        order = np.flatnonzero(matched)[np.argsort(self._asked[matched], kind="stable")]
        asked = self._asked[order]
        scorer, size = self._scorer, self._job.scored_at_once
        inputs, review = ctx.agree(lambda: scorer.prepare(self._rows.take(order)))
        starts = range(0, shared, size)
        ctx.report(phase="scoring", rows=len(order), total_steps=len(starts))
        if isinstance(scorer, GuestScorer):
            told = {host: ctx.link.receive(host, Marked) for host in ctx.peers}
            marks = {host: checked(told[host].marks, np.uint8, (shared,), host)[asked] for host in told}
            scorer.open(ctx.link, max(1, min(size, shared)))
            if ctx.order.request.reasons:
                self._reasons = BatchReasons(ctx, scorer, told, saved, order)
                failed = review.failed | failed_at_any(marks)
        else:
            giving = host_reasons(ctx, scorer)
            ctx.link.send(ctx.hub, Marked(marks=marks_of(review), reasons=giving is not None))
            scorer.open(ctx.link)
        pacer = Pacer(ctx, lambda: saved)
        with located(ctx.party, lambda: "while scoring"):
            for start in starts[saved["done"] :]:
                own = np.arange(*np.searchsorted(asked, [start, start + size]))
                some = inputs[own]
                if isinstance(scorer, GuestScorer):
                    answers = scorer.score(some, asked[own] - start)
                    if self._reasons:
                        self._reasons.find(
                            review.rows.take(own), some, answers, asked[own] - start, failed[own]
                        )
                    saved["answers"].append(np.where(review.failed[own, None], np.nan, answers))
                else:
                    scorer.score(some)
                    if giving:
                        giving.answer_all(review.rows.take(own), some)
                saved["done"] += 1
                ctx.report(steps=saved["done"])
                pacer.passed("scored")
        if isinstance(scorer, HostScorer):
            warn_of_rows(ctx, review, "rows")
            return None
        answers = np.concatenate([np.zeros((0, scorer.task.class_count or 1)), *saved["answers"]])
        review.failed |= ~has_answer(answers)
        warn_of_rows(ctx, review, "rows")
        flags = self._flags(review)
        apply_marks(answers, flags, marks)
        return scorer, matched, answers[np.argsort(order)], flags[np.argsort(order)]

    def _output(
        self, scorer: GuestScorer, matched: NDArray[np.bool_], answers: NDArray[Any], flags: NDArray[Any]
    ) -> bytes:
        """`answers` and `flags` are those of the `matched` rows, in the file's order."""
        frame = predictions(scorer, self._rows, matched, answers, flags, self._flags)
        return predictions_csv(self._reasons.added(frame, self._rows) if self._reasons else frame)


def _distinct(ids: Sequence[str]) -> tuple[Positions, Sequence[str]]:
    """Each id's place among the sorted distinct ones, and those. Their text is not copied."""
    places = pc.rank(id_texts(ids), tiebreaker="dense").to_numpy().astype(np.int64) - 1
    rows = np.empty(places.max(initial=-1) + 1, np.int64)
    rows[places] = np.arange(len(places))
    return places, ids_at(ids, rows)
