"""A party's private but repeatable randomness. Keys and masks never come from here."""

from __future__ import annotations

import hashlib
import json

from leveret_core.jobs.base import Job
from leveret_core.site.file import Site

_NO_EFFECT_ON_THE_MODEL = {"version", "name", "description", "deadline_seconds"}


class Randomness:
    def __init__(self, site: Site, job: Job, trial: bool = False) -> None:
        """A `trial` sends gradients for known labels, so it must not share the real job's weights."""
        self._site = site
        if site.simulation:
            secret = hashlib.sha256(f"leveret simulation {job.seed} {site.party}".encode()).digest()
        else:
            secret = site.keys.lasting("randomness")
        settings = job.model_dump(mode="json", exclude=_NO_EFFECT_ON_THE_MODEL, exclude_defaults=True)
        self._job_key = _keyed(secret, ("trial " if trial else "job ") + json.dumps(settings, sort_keys=True))
        self.lasting_key = _keyed(secret, "lasting")
        """The same for every job at this site, so that ten jobs reveal no more decoys than one."""

    def seed(self, *purpose: str | int) -> int:
        """256 bits from the site's secret, the job's settings and `purpose`, never from the job's id."""
        return int.from_bytes(_keyed(self._job_key, json.dumps(purpose)), "little")

    def unguessable(self, purpose: str) -> str:
        """The same for every job at this site. Even in a simulation, no seed gives it."""
        return _keyed(self._site.keys.lasting("randomness"), f"unguessable {purpose}")[:16].hex()


def _keyed(key: bytes, text: str) -> bytes:
    return hashlib.blake2b(text.encode(), key=key, digest_size=32).digest()
