"""The job file of `homo_secureboost`."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from leveret_core.horizontal.job import HorizontalJob, HorizontalParams
from leveret_core.learning.trees.settings import TreesParams


class HomoTreesParams(TreesParams, HorizontalParams):
    pass


class TreesJob(HorizontalJob):
    algorithm: Literal["homo_secureboost"]
    params: HomoTreesParams = Field(default_factory=HomoTreesParams)

    @property
    def classifies(self) -> bool:
        return self.params.classifies

    @property
    def seed(self) -> int:
        return self.params.random_seed
