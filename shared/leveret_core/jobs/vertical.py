"""The job file of a vertical network."""

from __future__ import annotations

from leveret_core.jobs.base import Job


class VerticalJob(Job):
    pass
