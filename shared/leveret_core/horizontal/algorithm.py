"""What all horizontal algorithms declare alike. Each adds its job file, a recipe and a predictor."""

from __future__ import annotations

import importlib
from abc import abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from leveret_core.algorithms import Algorithm
from leveret_core.jobs.base import Role
from leveret_core.jobs.manifest import Privacy

if TYPE_CHECKING:
    from leveret_core.horizontal.client import Recipe
    from leveret_core.jobs.profile import Profile
    from leveret_core.models.bundle import Bundle
    from leveret_core.runtime.context import Context


class HorizontalAlgorithm(Algorithm):
    roles = ("guest", "host", "arbiter")
    vertical = False
    sealed = False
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

    def learned(self, privacy: Privacy, parties: Mapping[str, Role]) -> dict[Role, str]:
        client = "The model, and the sums over all parties from which it was made."
        if (privacy.min_clients or sum(role != "arbiter" for role in parties.values())) == 2:
            client += " With two parties, each can subtract its own share and see the other's."
        if spent := privacy.differential_privacy:
            client += (
                " Each party added its own noise, so they have differential privacy for any one row, "
                f"at epsilon {spent.epsilon:g} and delta {spent.delta:g}, even against all others together."
            )
        elif privacy.min_clients:
            client += (
                " If a party missed some rounds, sums with and without it give an estimate of its own, such "
                "as its number of rows, their averages and its update. The estimate is not exact, because "
                "the others then set aside some of their rows in secret."
            )
        arbiter = (
            "Sums over all parties, and so the model. Each party's own values reached it only under masks."
        )
        return {"guest": client, "host": client, "arbiter": arbiter}
