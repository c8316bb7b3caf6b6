"""What all horizontal algorithms declare alike. Each adds its job file, a recipe and a predictor."""

from __future__ import annotations

import importlib
from abc import abstractmethod
from typing import TYPE_CHECKING, Any

from leveret_core.algorithms import Algorithm
from leveret_core.horizontal import statement
from leveret_core.jobs.statement import Terms, Verdict

if TYPE_CHECKING:
    from leveret_core.horizontal.client import Recipe
    from leveret_core.jobs.profile import Profile
    from leveret_core.models.bundle import Bundle
    from leveret_core.runtime.context import Context


class HorizontalAlgorithm(Algorithm):
    roles = ("guest", "host", "arbiter")
    vertical = False
    sealed = False
    shared_disclosures = statement.DISCLOSURES
    private_model: str
    """The module whose `BUILD` makes its model for DP-SGD, if its jobs can have `differential_privacy`."""

    @abstractmethod
    def recipe(self, job: Any) -> Recipe:
        """How a client trains this job."""

    def train(self, ctx: Context) -> Bundle | None:
        from leveret_core.horizontal.client import Client, take_part

        return self._privately(ctx) if ctx.job.private else take_part(ctx, self.recipe, Client.train)

    def check(self, ctx: Context) -> None:
        from leveret_core.horizontal.client import Client, take_part

        if ctx.job.private:
            self._privately(ctx)
        else:
            take_part(ctx, self.recipe, Client.check)

    def _privately(self, ctx: Context) -> Bundle | None:
        """By name, so that no other job depends on torch or Opacus."""
        from leveret_core.horizontal.arbiter import serve

        if ctx.role == "arbiter":
            serve(ctx)
            return None
        client = importlib.import_module("leveret_core.horizontal.private.client")
        bundle: Bundle | None = client.take_part(ctx, importlib.import_module(self.private_model).BUILD)
        return bundle

    def profile(self, ctx: Context) -> Profile | None:
        from leveret_core.horizontal.profile import profile

        return profile(ctx)

    def verdicts(self, terms: Terms) -> list[Verdict]:
        return statement.verdicts(terms)
