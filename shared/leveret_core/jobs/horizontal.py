"""The job files of the horizontal algorithms."""

from __future__ import annotations

from leveret_core.jobs.base import Job


class LogisticJob(Job):
    pass


class NetworkJob(Job):
    pass


class TreesJob(Job):
    pass
