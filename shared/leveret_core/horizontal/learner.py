"""What the training loop needs of an algorithm, and what it gives one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from numpy.typing import NDArray

from leveret_core.data.dataset import Dataset
from leveret_core.data.preprocess import Preprocessor
from leveret_core.horizontal.shares import Shares, shares_of
from leveret_core.horizontal.team import Team
from leveret_core.learning.links import Floats
from leveret_core.runtime.context import Context
from leveret_core.runtime.stopwatch import Stopwatch

Tensors = dict[str, NDArray[Any]]
Pause = Callable[[float], None]
"""Called within a long round, with the share of it that is done, to offer a checkpoint."""


@dataclass(frozen=True, eq=False)
class Part:
    """This client's rows of one kind. `pooled` counts those of all clients."""

    dataset: Dataset
    targets: NDArray[Any]
    pooled: int


@dataclass(frozen=True)
class Problem:
    ctx: Context
    team: Team
    train: Part
    validate: Part
    fold: Part
    """The rows that cross-validation leaves out. They have no say in early stopping either."""
    preprocessor: Preprocessor
    class_count: int | None
    positive_index: int | None
    weights: Floats | None
    """Of the training rows, from `weight` and `class_weight`. All clients have them, or none does."""
    handed: Tensors | None = None
    """Under `min_clients`, the model of the checkpoint that the fit goes on from, after `rounds_done`."""
    rounds_done: int = 0
    settled: dict[str, Any] = field(default_factory=dict)
    """What is found once from the pooled rows, and then holds for the fit whoever comes or goes."""

    @property
    def start(self) -> Tensors | None:
        """The model to go on from, if there is one."""
        return self.handed or (self.ctx.model.tensors if self.ctx.model else None)

    def shares(self) -> Shares:
        """This is collective."""
        return shares_of(self.team, len(self.train.targets), self.train.pooled, self.weights)

    @property
    def parts(self) -> tuple[Part, Part, Part]:
        return self.train, self.validate, self.fold

    @property
    def reported(self) -> dict[str, Part]:
        """The parts whose metrics a job shows."""
        return {"train": self.train} | ({"validate": self.validate} if self.validate.pooled else {})


class Round(NamedTuple):
    loss: float | None
    """Over the pooled training rows, unless it is withheld."""
    shared: bool = True
    """Whether all clients hold the same model now."""
    converged: bool = False


class Cost(NamedTuple):
    seconds: float
    bytes: float
    """Sent by this client."""


class Learner(ABC):
    """One client's side of an algorithm. Its constructor is collective, as are `advance` and `trial`."""

    rounds: int
    steps_per_round = 1
    stop_rule: str | None = None
    """`diff` or `abs`, to compare the loss with `tolerance`."""
    tolerance = 0.0

    def __init__(self, problem: Problem) -> None:
        self.problem, self.team = problem, problem.team

    @abstractmethod
    def advance(self, index: int, pause: Pause) -> Round:
        """Run one round, counted from 0: an epoch, a solver's iteration or a round of boosting."""

    @abstractmethod
    def outputs(self, part: Part) -> Floats:
        """What the model's predictor would give for these rows."""

    @abstractmethod
    def tensors(self) -> Tensors:
        """A copy of the model, as its bundle holds it."""

    @abstractmethod
    def load(self, tensors: Tensors) -> None:
        """Go back to a model that `tensors` gave."""

    @abstractmethod
    def details(self) -> dict[str, Any]:
        """For the manifest."""

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """All that decides the rounds to come."""

    @abstractmethod
    def restore(self, state: dict[str, Any]) -> None: ...

    @property
    def likely_rounds(self) -> int:
        return self.rounds

    def trial(self) -> Cost:
        """What a round costs, found by running the first."""
        return self.cost_of(lambda: self.advance(0, lambda _: None))

    def cost_of(self, work: Callable[[], object]) -> Cost:
        link = self.problem.ctx.link
        before = link.bytes_sent
        with Stopwatch() as watch:
            work()
        return Cost(watch.seconds, link.bytes_sent - before)

    def close(self) -> None:  # noqa: B027
        """Release what outlives the object otherwise."""
