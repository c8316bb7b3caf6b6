"""The training loop of all horizontal algorithms: rounds, validation, stopping and checkpoints."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from leveret_core.errors import InputError
from leveret_core.horizontal.learner import Learner, Part, Round, Tensors
from leveret_core.horizontal.participation import Period, with_round
from leveret_core.horizontal.scores import Scores
from leveret_core.jobs.params import CallbackParam
from leveret_core.learning.fixed import OutOfRange
from leveret_core.learning.stopping import standing


@dataclass
class Course:
    """How a fit has gone so far. It is plain data, for checkpoints."""

    history: list[dict[str, Any]] = field(default_factory=list)
    converged: bool = False
    stopped: bool = False
    shared_loss: float | None = None
    validation_owed: bool = False
    best_epoch: int | None = None
    best: Tensors | None = None
    periods: list[Period] = field(default_factory=list)
    """Only under `min_clients`."""


def diverged(party: str, epoch: int) -> InputError:
    return InputError(
        "diverged",
        f"{party}'s numbers became NaN or too large in round {epoch}, and were not sent. Lower the learning "
        "rate, or leave the columns scaled.",
        party,
    )


class Fit:
    """`outer` wraps this fit's state into the job's. `steps_before` were taken by earlier folds."""

    def __init__(
        self,
        learner: Learner,
        validation: CallbackParam,
        watched: list[str],
        score: Callable[[Learner, Part], Scores],
        outer: Callable[[dict[str, Any]], dict[str, Any]],
        steps_before: int,
    ) -> None:
        self._learner, self._validation, self._watched = learner, validation, watched
        self._score, self._outer, self._steps_before = score, outer, steps_before
        self._ctx = learner.problem.ctx
        self.course = Course()

    def restore(self, state: dict[str, Any]) -> None:
        """Losses and scores over other clients' rows cannot be compared, so stopping starts afresh."""
        saved = state["course"]
        self.course = course = Course(**{name: saved[name] for name in vars(self.course) if name in saved})
        if "learner" in state:
            self._learner.restore(state["learner"])
        if (
            course.periods
            and course.periods[-1]["clients"] != self._learner.team.clients
            and not course.stopped
        ):
            course.shared_loss = course.best_epoch = course.best = None

    @property
    def steps(self) -> int:
        return self._steps_before + len(self.course.history) * self._learner.steps_per_round

    def run(self) -> None:
        """Leaves the learner with its last model or, with early stopping, its best."""
        course, learner, quorum = self.course, self._learner, self._ctx.order.quorum
        unsaved = bool(quorum)
        with self._ctx.training:
            while not course.stopped:
                index = len(course.history)
                try:
                    self._record(index, done := learner.advance(index, self._pause))
                except OutOfRange:
                    raise diverged(self._ctx.party, index + 1) from None
                self._ctx.report(steps=self.steps, loss=course.history[-1]["loss"], history=[*course.history])
                if quorum:
                    self._ctx.report(details={"participation": course.periods})
                    if not done.shared:
                        continue  # Other clients can go on only from a model that all share.
                # Every round ends with a sum, that of its loss if no other.
                if (asked := unsaved or self._validation.saves(index)) or learner.team.checkpoint_due:
                    learner.team.checkpoint(self._state, now=asked)
                    unsaved = False
        if course.best is not None:
            learner.load(course.best)

    def _pause(self, done: float) -> None:
        self._ctx.report(steps=self.steps + int(done * self._learner.steps_per_round))
        if not self._ctx.order.quorum:
            self._learner.team.checkpoint(self._state)

    def _state(self) -> dict[str, Any]:
        return self._outer({"course": vars(self.course), "learner": self._learner.state()})

    def _record(self, index: int, done: Round) -> None:
        """Only a model that all clients share is judged, so a validation may wait for the next average."""
        course, learner = self.course, self._learner
        entry: dict[str, Any] = {"epoch": index + 1, "loss": done.loss}
        course.history.append(entry)
        if self._ctx.order.quorum:
            course.periods = with_round(course.periods, index + 1, learner.team.clients)
        course.validation_owed |= self._validation.due(index)
        if done.shared:
            course.converged = done.converged or self._loss_has_settled(done.loss)
            course.stopped = course.converged or index + 1 == learner.rounds
            course.shared_loss = done.loss
            patience = self._validation.early_stopping_rounds
            if course.validation_owed or (course.stopped and patience):
                course.validation_owed = False
                entry |= {name: self._score(learner, part) for name, part in learner.problem.reported.items()}
                if patience:
                    since = course.periods[-1]["first_round"] - 1 if course.periods else 0
                    best, waited = standing(course.history[since:], self._watched)
                    course.stopped |= waited >= patience
                    if best is entry:
                        course.best_epoch, course.best = index + 1, learner.tensors()

    def _loss_has_settled(self, loss: float | None) -> bool:
        rule, tolerance, before = self._learner.stop_rule, self._learner.tolerance, self.course.shared_loss
        if loss is None:
            return False
        if rule == "diff":
            return before is not None and abs(loss - before) < tolerance
        return rule == "abs" and loss <= tolerance
