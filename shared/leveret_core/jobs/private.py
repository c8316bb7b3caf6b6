"""`params.differential_privacy`, and what a job says that it has spent."""

from __future__ import annotations

from datetime import date
from typing import Annotated, Self

from pydantic import BaseModel, Field, StrictBool, StrictFloat, StrictInt, StrictStr, model_validator

from leveret_core import limits
from leveret_core.plain import Settings

OUTSIDE = (
    "The columns' names and kinds, which are empty at a client, and whether its labels are all 0 or 1. For "
    "images and text, the shape of a row.",
    "How each column is written, which all rows of a file decide together: its marks, the order and "
    "century of its dates, and the commonest spelling of a category or class that is found.",
    "The job file, with any bounds, categories and classes that it gives.",
    "That a client's file was refused or failed the job, the kind of fault, and any column that it names.",
    "Whether a client's file has changed since another job.",
    "How long each client takes, which hints at its number of rows.",
)
OUTSIDE_PARENT = "The model under 'warm_start', with its columns and classes. Its own epsilon adds to this."

_Amount = Annotated[float, Field(ge=-1e30, le=1e30)]


class Guarantee(Settings):
    epsilon: float = Field(ge=0.05, le=1e6, description="For the whole job. Smaller is more private.")
    delta: float = Field(1e-5, ge=1e-12, le=0.1, description="Keep it well below 1 / rows.")


class DifferentialPrivacy(Guarantee):
    """What is given here is public, and need not be found with noise."""

    max_grad_norm: float | None = Field(
        None, ge=1e-6, le=1e6, description="Each row's gradient is cut to this length."
    )
    bounds: dict[str, tuple[_Amount, _Amount] | tuple[date, date]] = Field(
        {}, description="By column: its lowest and highest amount."
    )
    categories: dict[str, Annotated[list[str], Field(min_length=1, max_length=limits.CATEGORIES)]] = Field(
        {}, description="By column of text: the categories to train on."
    )
    classes: list[StrictBool | StrictInt | StrictFloat | StrictStr] | None = Field(
        None, min_length=2, max_length=limits.CLASSES, description="The label's classes."
    )
    max_weight: float | None = Field(None, gt=0, description="A heavier row counts as this much.")

    @model_validator(mode="after")
    def _bounds_rise(self) -> Self:
        for name in self.bounds:
            low, high = self.amounts(name)
            if low >= high:
                raise ValueError(f"the 'bounds' of '{name[:100]}' must be [lowest, highest]")
        return self

    def amounts(self, column: str) -> tuple[float, float]:
        """A column's `bounds`, with dates as days since 1970."""
        low, high = (
            (end - date(1970, 1, 1)).days if isinstance(end, date) else end for end in self.bounds[column]
        )
        return low, high


class Charge(BaseModel, frozen=True):
    """`steps` sums with Gaussian noise, in each of which a row has the chance `sample_rate` to be."""

    what: str
    noise_multiplier: float = Field(gt=0)
    """One client's noise, as a multiple of the most that one row can move the sum."""
    sample_rate: float = Field(1.0, gt=0, le=1)
    steps: int = Field(1, ge=1)


class Spent(BaseModel, frozen=True):
    """The figures of training are None until it has been planned."""

    epsilon: float
    delta: float
    promised_epsilon: float
    noise_multiplier: float | None = None
    max_grad_norm: float | None = None
    sample_rate: float | None = None
    steps: int = 0
    """Those that were charged, which includes any that a crash lost."""
    rdp_order: int
    charges: list[Charge] = []
    outside: list[str] = []

    def in_words(self) -> str:
        text = f"epsilon {self.epsilon:g} of {self.promised_epsilon:g}, at delta {self.delta:g}"
        if self.noise_multiplier is None:
            return text
        return (
            f"{text}; {self.steps:,} steps with noise multiplier {self.noise_multiplier:g}, clipping norm "
            f"{self.max_grad_norm:.3g} and sample rate {self.sample_rate:.3g}"
        )
