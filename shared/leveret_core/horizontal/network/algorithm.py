"""The table's entry for horizontal neural network."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from leveret_core.horizontal.algorithm import HorizontalAlgorithm
from leveret_core.horizontal.network.job import NetworkJob
from leveret_core.horizontal.statement import EXACT
from leveret_core.jobs.statement import Disclosure

if TYPE_CHECKING:
    from leveret_core.horizontal.client import Recipe
    from leveret_core.models.base import Predictor
    from leveret_core.models.bundle import Bundle
    from leveret_core.models.explanation import Explanation, Opened


class HomoNN(HorizontalAlgorithm):
    title = "Horizontal neural network"
    own_disclosures = (Disclosure("client", "Each averaged network.", EXACT),)
    job = NetworkJob
    uses_torch = True
    cuts_tails = True
    exports = ("pytorch", "tensorflow", "onnx")
    private_model = "leveret_core.horizontal.network.private"

    def recipe(self, job: NetworkJob) -> Recipe:
        from leveret_core.horizontal.client import Recipe
        from leveret_core.horizontal.network.fedavg import FedAvg

        return Recipe(job.classifies, job.scale, job.impute, partial(FedAvg, job))

    def explain(self, opened: Opened) -> Explanation:
        from leveret_core.horizontal.network.explaining import explain

        return explain(opened)

    def predictor(self, bundle: Bundle, allowed_modules: Sequence[str]) -> Predictor:
        from leveret_core.models.network import NetworkPredictor

        return NetworkPredictor(bundle, allowed_modules)


ALGORITHM = HomoNN()
