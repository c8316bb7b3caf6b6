"""The table's entry for horizontal boosted trees."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from leveret_core.horizontal.algorithm import HorizontalAlgorithm
from leveret_core.horizontal.trees.job import TreesJob
from leveret_core.jobs.statement import Disclosure
from leveret_core.learning.trees.settings import kept_gaps

if TYPE_CHECKING:
    from leveret_core.horizontal.client import Recipe
    from leveret_core.models.base import Predictor
    from leveret_core.models.bundle import Bundle
    from leveret_core.models.explanation import Explanation, Opened


class HomoSecureBoost(HorizontalAlgorithm):
    title = "Horizontal boosted trees"
    own_disclosures = (
        Disclosure(
            "client",
            "Each node's pooled gradients and rows by bin. A bin of a small node may hold one row, whose "
            "gradient gives its label away.",
        ),
    )
    job = TreesJob
    scales = False
    exports = ("lightgbm", "onnx")

    def recipe(self, job: TreesJob) -> Recipe:
        from leveret_core.horizontal.client import Recipe
        from leveret_core.horizontal.trees.boosting import Boosting

        return Recipe(job.params.classifies, "none", kept_gaps(job.impute), partial(Boosting, job))

    def explain(self, opened: Opened) -> Explanation:
        from leveret_core.models.trees import explain

        return explain(opened.own)

    def predictor(self, bundle: Bundle, allowed_modules: Sequence[str]) -> Predictor:
        from leveret_core.models.trees import TreesPredictor

        return TreesPredictor(bundle)


ALGORITHM = HomoSecureBoost()
