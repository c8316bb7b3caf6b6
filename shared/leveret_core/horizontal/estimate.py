"""What a job will cost, from one trial round that shows nobody more than training would."""

from __future__ import annotations

import math
from collections.abc import Callable

from leveret_core.horizontal.learner import Learner, Part
from leveret_core.jobs.params import CallbackParam

_POWER = 8


def estimate(
    learner: Learner, score: Callable[[Learner, Part], object], validation: CallbackParam, fits: int
) -> dict[str, float]:
    """`fits` counts the folds and the final model. Early stopping may make the job shorter."""
    rounds, set_up = learner.likely_rounds, learner.problem.ctx.link.bytes_sent
    one_round = learner.trial()
    scoring = learner.cost_of(lambda: [score(learner, part) for part in learner.problem.reported.values()])
    scorings = 1 + sum(map(validation.due, range(rounds)))
    seconds = rounds * one_round.seconds + scorings * scoring.seconds
    sent = set_up + rounds * one_round.bytes + scorings * scoring.bytes
    # A sum of high powers gives about the slowest client's time. The arbiter answers each byte with one.
    slowest, all_sent = map(float, learner.team.totals([seconds**_POWER, 2 * sent]))
    return {
        "steps": fits * rounds * learner.steps_per_round,
        "seconds": fits * slowest ** (1 / _POWER),
        "bytes": math.ceil(fits * all_sent),
    }
