"""All that an algorithm sees of the world: a link, its own data, checkpoints and somewhere to report."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Any, Protocol, TypeVar

from leveret_core.data.source import Source, fingerprint
from leveret_core.errors import InputError, LeveretError, ProtocolError, RefusedError
from leveret_core.jobs.events import Failure, Progress
from leveret_core.jobs.manifest import Manifest
from leveret_core.jobs.orders import Order
from leveret_core.jobs.profile import Profile
from leveret_core.models.bundle import Bundle
from leveret_core.runtime.attendance import peers_of
from leveret_core.runtime.checkpoints import FORMAT_VERSION, Checkpoints, Mark
from leveret_core.runtime.messages import Resumed, Roster, Saved, Sync, Verdict
from leveret_core.runtime.randomness import Randomness
from leveret_core.runtime.releases import Releases
from leveret_core.runtime.stopwatch import Stopwatch
from leveret_core.site import gate
from leveret_core.site.file import Site
from leveret_core.transport.link import Link

CHECKPOINT_SECONDS = 4.0
_REPORT_SECONDS = 0.25

Prepared = TypeVar("Prepared")


class Sink(Protocol):
    def progress(self, progress: Progress) -> None:
        """Publish to all of the job's parties."""

    def checkpointed(self) -> None:
        """Under `min_clients`: a new attempt would now lose no work."""

    def note(self, key: str, value: Any) -> None:
        """Keep for this party's eyes only."""


@dataclass(frozen=True)
class Outcome:
    """What one party's side of a job produced."""

    bundle: Bundle | None = None
    """Its part of a vertical model, or the whole of a horizontal one."""
    output: bytes | None = None
    """From the lead: predictions or scores, which only the submitter gets to read."""
    profile: Profile | None = None
    """From the lead, for its own eyes."""


class Context:
    """One party in one attempt.

    Parties form a star around `hub`. `agree`, `pair_secrets` and `checkpoint` are collective: all
    parties call them at the same point of the protocol, with no message of their own still unread.
    """

    def __init__(
        self,
        order: Order,
        site: Site,
        link: Link,
        checkpoints: Checkpoints,
        sink: Sink,
        resume: Mark | None = None,
        model: Bundle | None = None,
        checkpoint_seconds: float = CHECKPOINT_SECONDS,
        absent: Sequence[str] = (),
    ) -> None:
        self.order, self.job, self.link = order, order.job, link
        self.party, self.policy, self.compute = site.party, site.policy, site.compute
        self.role = self.job.roles[self.party]
        self.hub = self.job.hub
        self.absent = list(absent)
        """The hosts that this attempt goes on without."""
        self.peers = peers_of(order, self.party, absent)
        self.random = Randomness(site, self.job, trial=order.kind == "check")
        self.releases = Releases(site, order, self.random.lasting_key)
        self.scratch = site.state_dir
        """Where to put a nameless temporary file that is too large for memory."""
        self.model = model
        """This party's bundle of the version that is scored with, or warm-started from."""
        self._site, self._checkpoints, self._sink = site, checkpoints, sink
        self._checkpoint_seconds = checkpoint_seconds
        saved = self._load(resume) if resume else {}
        self.began_with: int = saved.get("version", FORMAT_VERSION)
        """The format of the job's first checkpoint. It goes on by the rules of that release."""
        self.resumed: dict[str, Any] | None = saved.get("state")
        """The state last given to `checkpoint`, if this attempt goes on from it."""
        self.result: dict[str, Any] | None = saved.get("result")
        """What was given to `conclude`, if an earlier attempt came that far."""
        self.kept: dict[str, Any] = saved.get("kept", {})
        """Private values that outlast the phase that made them. Every checkpoint holds them."""
        self._progress = Progress.model_validate(saved.get("progress", {}))
        self._bytes_before = self._progress.bytes_sent
        self.training = Stopwatch(self._progress.train_seconds)
        """`with ctx.training:` goes around the training loop."""
        self._confirmed = resume
        self._saved_at = time.monotonic()
        self._reported_at = 0.0

    @property
    def progress(self) -> Progress:
        sent = self._bytes_before + self.link.bytes_sent
        return self._progress.model_copy(update={"bytes_sent": sent, "train_seconds": self.training.seconds})

    def report(self, **fields: Any) -> None:
        """Set fields of this party's `Progress`; `details` are merged. Cheap enough for every step."""
        new_phase = fields.get("phase", self._progress.phase) != self._progress.phase
        if "details" in fields:
            fields["details"] = {**self._progress.details, **fields["details"]}
        self._progress = self._progress.model_copy(update=fields)
        if "rows" in fields:
            self.releases.record(self._progress)
        if new_phase or time.monotonic() - self._reported_at > _REPORT_SECONDS:
            self.flush()

    def flush(self) -> None:
        self._reported_at = time.monotonic()
        self._sink.progress(self.progress)

    def warn(self, *texts: str) -> None:
        """All of the job's parties can read these."""
        if new := [text for text in texts if text not in self._progress.warnings]:
            self.report(warnings=[*self._progress.warnings, *new])

    def note(self, key: str, value: Any) -> None:
        """Record a JSON value that this party's own people may see, and nobody else."""
        self._sink.note(key, value)

    def source(self, dataset: str) -> Source:
        """Where one of this party's datasets is. It must not change between a job's attempts."""
        source = gate.source(self._site, self.order, dataset)
        current = self._site.keys.fingerprint(fingerprint(source))
        if self._progress.datasets.get(dataset, current) != current:
            message = f"{self.party}'s dataset '{dataset}' changed while the job ran. Submit the job again."
            raise InputError("dataset_changed", message, self.party)
        self.report(datasets={**self._progress.datasets, dataset: current})
        return source

    def agree(self, prepare: Callable[[], Prepared]) -> Prepared:
        """Run this party's own checks and loading, and go on only if every party's passed.

        Each party publishes what it found wrong, and all stop with the same reason.
        """
        own: list[LeveretError] = list(gate.refusals(self._site, self.order))
        if not own:
            try:
                prepared = prepare()
            except (InputError, RefusedError) as error:
                own.append(error)
        problems = [Failure.of(error, self.party) for error in own]
        if own:
            self.report(problems=problems)
            self.flush()
            if own[0].detail:
                self.note("error_detail", own[0].detail)
        problem = problems[0] if problems else None
        if self.party == self.hub:
            theirs = [self.link.receive(peer, Verdict).problem for peer in self.peers]
            problem = next(filter(None, [problem, *theirs]), None)
            self.link.send(self.peers, Verdict(problem=problem))
        else:
            self.link.send(self.hub, Verdict(problem=problem))
            problem = self.link.receive(self.hub, Verdict).problem or problem
        if problem:
            raise LeveretError(problem.code, problem.message, problem.party)
        self.releases.record(self._progress)
        return prepared

    def pair_secrets(self) -> dict[str, bytes]:
        """A fresh 32-byte secret with each other party but the hub, which relays their signed keys."""
        if self.party == self.hub:
            roster = Roster(hellos={peer: self.link.hello_of(peer) for peer in self.peers})
            self.link.send(self.peers, roster)
            return {}
        hellos = self.link.receive(self.hub, Roster).hellos
        others = [name for name in self.job.roles if name not in (self.hub, self.party, *self.absent)]
        return {name: self.link.handshake.secret(name, hellos.get(name, b""), "masks") for name in others}

    @property
    def checkpoint_due(self) -> bool:
        """At the hub: whether it would take an offer now."""
        return time.monotonic() - self._saved_at >= self._checkpoint_seconds

    def checkpoint(self, state: Callable[[], dict[str, Any]], now: bool = False) -> None:
        """Offer a point to resume from. The hub takes the offer every few seconds, or at once if `now`.

        `state` returns all that decides the result from here on, as a tree that `wire.codec` can pack.
        An offer costs one small message from the hub, and no round trip unless it is taken.
        """
        if self.party == self.hub:
            save = now or self.checkpoint_due
            self.link.send(self.peers, Sync(save=save))
        else:
            save = self.link.receive(self.hub, Sync).save
        if not save:
            return
        mark = self._save({"state": state()})
        if self.order.quorum:
            self._await_all(mark)
            self.flush()
            self._sink.checkpointed()

    def conclude(self, result: dict[str, Any]) -> None:
        """Write the final checkpoint, and return once every party is known to hold its own."""
        if self.party != self.hub:
            self.link.receive(self.hub, Sync)
        else:
            self.link.send(self.peers, Sync(save=True))
        if self.order.quorum:
            # Hosts may yet come or go before the result is stored, which changes nothing in it.
            self.report(details={"uncounted": self.absent})
        self._await_all(self._save({"result": result}))
        self.result = result

    def is_concluded(self) -> bool:
        """Whether an earlier attempt came as far as `conclude`. The hub tells a host that missed it."""
        if not self.order.quorum:
            return self.result is not None
        if self.party != self.hub:
            return self.link.receive(self.hub, Resumed).concluded
        self.link.send(self.peers, Resumed(concluded=self.result is not None))
        return self.result is not None

    def manifest(self, **fields: Any) -> Manifest:
        """A manifest with everything filled in that does not depend on the algorithm."""
        return Manifest(
            algorithm=self.job.algorithm,
            name=self.job.name,
            job_id=self.order.id,
            job=self.order.request.job,
            parties=self.job.roles,
            parent=self.order.model,
            libraries=_libraries(),
            **fields,
        )

    def _load(self, mark: Mark) -> dict[str, Any]:
        """A host that missed the checkpoint has only its own progress, from the last that it holds."""
        if not (self.order.quorum and self.role == "host") or mark in (held := self._checkpoints.held()):
            return self._checkpoints.load(mark)
        return {"progress": self._checkpoints.load(held[-1])["progress"]} if held else {}

    def _save(self, content: dict[str, Any]) -> Mark:
        if self.order.model:
            gate.check_model(self._site, self.order.model, self.order.trained_by)
        # The hub asks for a checkpoint only after all have confirmed the last, so older ones can go.
        self._checkpoints.keep_only(self._confirmed)
        mark = Mark((self._confirmed.step if self._confirmed else 0) + 1, self.link.session.attempt)
        always = {"progress": self.progress, "version": self.began_with, "kept": self.kept}
        self._checkpoints.save(mark, content | always)
        if self.party != self.hub:
            self.link.send(self.hub, Saved(step=mark.step))
        else:
            for peer in self.peers:
                if self.link.receive(peer, Saved).step != mark.step:
                    raise ProtocolError(
                        "out_of_step", f"{peer} wrote another checkpoint than the others.", peer
                    )
        self._confirmed, self._saved_at = mark, time.monotonic()
        return mark

    def _await_all(self, mark: Mark) -> None:
        """After `_save`, only the hub knows that every party holds the checkpoint."""
        if self.party != self.hub:
            self.link.receive(self.hub, Saved)
        else:
            self.link.send(self.peers, Saved(step=mark.step))


@cache
def _libraries() -> dict[str, str]:
    return {name: version(name) for name in ("leveret", "torch", "numpy", "scikit-learn")}
