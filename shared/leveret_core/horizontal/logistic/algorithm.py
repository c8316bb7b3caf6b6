"""The table's entry for horizontal logistic regression."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from leveret_core.horizontal.algorithm import HorizontalAlgorithm
from leveret_core.horizontal.logistic.job import LogisticJob
from leveret_core.horizontal.statement import EXACT
from leveret_core.jobs.statement import Disclosure

if TYPE_CHECKING:
    from leveret_core.horizontal.client import Recipe
    from leveret_core.models.base import Predictor
    from leveret_core.models.bundle import Bundle
    from leveret_core.models.explanation import Explanation, Opened


class HomoLR(HorizontalAlgorithm):
    title = "Horizontal logistic regression"
    own_disclosures = (
        Disclosure(
            "client",
            "The pooled gradient and Hessian of each iteration and of the model, or the averaged weights.",
            EXACT,
        ),
    )
    job = LogisticJob
    exports = ("sklearn", "pytorch", "onnx")
    private_model = "leveret_core.horizontal.private.linear"

    def recipe(self, job: LogisticJob) -> Recipe:
        from leveret_core.horizontal.client import Recipe
        from leveret_core.horizontal.logistic.descent import Descent
        from leveret_core.horizontal.logistic.solver import Solver

        return Recipe(True, job.scale, job.impute, partial(Descent if job.params.optimizer else Solver, job))

    def explain(self, opened: Opened) -> Explanation:
        from leveret_core.horizontal.logistic.explaining import explain

        return explain(opened.own)

    def predictor(self, bundle: Bundle, allowed_modules: Sequence[str]) -> Predictor:
        from leveret_core.models.logistic import LogisticPredictor

        return LogisticPredictor(bundle)


ALGORITHM = HomoLR()
