"""The table of algorithms, and what each declares. Nothing else may tell them apart by name.

An algorithm is a folder whose `algorithm.py` holds `ALGORITHM`, and one line of `_FOLDERS`. Where several
share a folder, each is there under its own name in capitals. The registry and the worker read every entry, so
an entry imports its arithmetic inside its methods.
"""

from __future__ import annotations

import importlib
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

from leveret_core.errors import InputError, suggestion

if TYPE_CHECKING:
    from leveret_core.jobs.base import Job, Role
    from leveret_core.jobs.profile import Profile
    from leveret_core.jobs.statement import Disclosure, Terms, Verdict
    from leveret_core.models.base import Predictor
    from leveret_core.models.bundle import Bundle
    from leveret_core.models.explanation import Explanation, Opened
    from leveret_core.runtime.context import Context

_FOLDERS = {
    "hetero_linr": "vertical.regression",
    "hetero_lr": "vertical.regression",
    "hetero_nn": "vertical.network",
    "hetero_poisson": "vertical.regression",
    "hetero_secureboost": "vertical.trees",
    "homo_lr": "horizontal.logistic",
    "homo_nn": "horizontal.network",
    "homo_secureboost": "horizontal.trees",
}

NAMES = tuple(_FOLDERS)


class Algorithm(ABC):
    """`train`, `check`, `profile` and `score` are one party's side of a job, in the role that `ctx` gives."""

    title: str
    job: type[Job]
    """The schema of its job files, with the checks that need no data."""
    roles: Sequence[Role]
    vertical: bool
    """Whether its parties hold different columns, and so match ids and score together."""
    sealed = True
    """Whether each party stores a part that only it can open. Otherwise the lead stores a whole model."""
    uses_torch = False
    scales = True
    """Whether it follows `scale`, and fills gaps. Trees take their columns as they are."""
    cuts_tails = False
    """Whether it trains on amounts that are kept within some standard deviations of their mean."""
    exports: Sequence[str] = ()
    """The converter's formats that can hold its models, the default first."""
    shared_disclosures: Sequence[Disclosure]
    own_disclosures: Sequence[Disclosure]
    """What its family's jobs let each role learn, and what its own add."""

    @abstractmethod
    def train(self, ctx: Context) -> Bundle | None:
        """Returns this party's model or part, unless it holds no data."""

    @abstractmethod
    def check(self, ctx: Context) -> None:
        """Make every check of `train` on the real data, and report an `estimate` of its cost."""

    @abstractmethod
    def profile(self, ctx: Context) -> Profile | None:
        """Value the job's columns without training. The lead returns the result."""

    def score(self, ctx: Context) -> bytes | None:
        """Predict or evaluate together. The lead returns the output."""
        raise InputError("bad_job", "A horizontal model scores rows locally, without a job.")

    def predictor(self, bundle: Bundle, allowed_modules: Sequence[str]) -> Predictor:
        """What scores with a whole model, alone."""
        raise InputError("bad_model", "A vertical model cannot score alone: it needs all of its parties.")

    @abstractmethod
    def explain(self, opened: Opened) -> Explanation:
        """Coefficients or importance by raw column, from the stored parts alone: no rows, and no peer."""

    @abstractmethod
    def verdicts(self, terms: Terms) -> list[Verdict]:
        """How well each thing was protected."""


def algorithm_named(name: str) -> Algorithm:
    if name not in _FOLDERS:
        hint = suggestion(name, NAMES)
        raise InputError("bad_job", f"The job's 'algorithm' must be one of {', '.join(NAMES)}.{hint}")
    entries = vars(importlib.import_module(f"leveret_core.{_FOLDERS[name]}.algorithm"))
    found: Algorithm = entries.get("ALGORITHM") or entries[name.upper()]
    return found


def modules_of(name: str) -> list[str]:
    """What an algorithm's jobs import: the modules in its folder, and those beside its folder."""
    folder = f"leveret_core.{_FOLDERS[name]}"
    return [
        module.name
        for package in (folder.rpartition(".")[0], folder)
        for module in pkgutil.iter_modules(importlib.import_module(package).__path__, f"{package}.")
        if not module.ispkg
    ]


def is_sealed(name: str | None) -> bool:
    """An algorithm that this release does not know is taken to be sealed."""
    return name is None or name not in _FOLDERS or algorithm_named(name).sealed


def algorithms() -> dict[str, Algorithm]:
    return {name: algorithm_named(name) for name in NAMES}
