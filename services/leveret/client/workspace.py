"""Where a user's jobs run and their models are kept: a real federation, or embedded state."""

from __future__ import annotations

import contextlib
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self

from leveret.client.ask import member
from leveret.client.handing import hand_in, take_back
from leveret.client.patience import patiently
from leveret.client.registry import RegistryClient
from leveret_core.data.source import Source
from leveret_core.errors import InputError, LeveretError, UnreachableError
from leveret_core.jobs.base import Job
from leveret_core.jobs.control import Command
from leveret_core.jobs.events import FINISHED
from leveret_core.jobs.names import is_name, new_job_id
from leveret_core.jobs.orders import Kind, Request
from leveret_core.jobs.summary import absent_from
from leveret_core.plain import validate
from leveret_core.site.file import Site, load_site
from leveret_core.site.handed import new_name
from leveret_core.site.journal import Journal
from leveret_core.transport.bus import JOBS, Address
from leveret_core.transport.connect import connect
from leveret_core.wire.signed import CONTENT_TYPE

Summary = dict[str, Any]
Watcher = Callable[[Summary], None]

_POLL_SECONDS = 0.1
_UNKNOWN_SECONDS = 15.0
_RESEND_SECONDS = 10.0
_STALE_SECONDS = 60.0
_STRAGGLER_SECONDS = 6.0


class Workspace(ABC):
    """Use it in a `with` block."""

    registry: RegistryClient

    @abstractmethod
    def own_site(self, party: str) -> Site | None:
        """`party`'s site, if the user speaks for it."""

    @abstractmethod
    def own_sites(self, party: str | None = None) -> list[Site]:
        """Every site that the user speaks for, or only `party`'s. There is at least one."""

    @abstractmethod
    def submitter(self, job: Job) -> Site:
        """The site from which to submit `job`, once its parties can be reached."""

    @abstractmethod
    def local_site(self, party: str) -> Site:
        """The site whose datasets and policy apply to a horizontal model that `party` led."""

    @abstractmethod
    def command(self, job_id: str, verb: Literal["cancel", "approve", "reject"]) -> None: ...

    def registry_as(self, site: Site) -> RegistryClient:
        """The registry as one of the user's own parties sees it."""
        return self.registry

    def registry_as_owner(self, model: str) -> RegistryClient:
        """The registry as the party that owns `model` sees it, if the user speaks for that party."""
        site = self.own_site(self.registry.version(model)["owner"])
        return self.registry_as(site) if site else self.registry

    def expect_conversion(self) -> None:  # noqa: B027
        """Called before a download that may need a converter."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.registry.close()

    def request(self, job: Job, kind: Kind = "train", job_id: str | None = None, **more: Any) -> Request:
        fields = {"id": job_id or new_job_id(), "kind": kind, "job": job.document(), **more}
        return validate(Request, fields, "The request", "bad_request")

    def submit(self, job: Job, request: Request) -> str:
        """Queue a job, and return its id at once. Submitting the same id twice runs it once."""
        site = self.submitter(job)
        for name in job.roles:
            member(site, name)
        send_signed(site, job.guest, request, request.id)
        return request.id

    def run(self, job: Job, request: Request | None = None, watch: Watcher | None = None) -> Summary:
        """Run a job to its end, whatever that is. If interrupted, it cancels the job."""
        request = request or self.request(job)
        self.submitter(job)
        self.registry.job(request.id)  # without the registry, nobody would hear how the job went
        self.submit(job, request)
        try:
            self._until_taken(job, request, watch)
            return self.wait(request.id, watch, patience=job.deadline_seconds)
        except KeyboardInterrupt:
            self._withdraw(job, request)
            raise

    def summary(self, job_id: str) -> Summary:
        """The job's summary. `notes` holds what only the user's own parties may see."""
        summary = self.registry.job(job_id) if is_name(job_id) else None
        if summary is None:
            raise _unknown(job_id)
        return self._with_notes(summary)

    def known(self, job_id: str, seconds: float = _UNKNOWN_SECONDS) -> Summary:
        """As `summary`, for a job that may have been submitted only a moment ago."""
        deadline = time.monotonic() + seconds
        while is_name(job_id) and self.registry.job(job_id) is None and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        return self.summary(job_id)

    def wait(
        self, job_id: str, watch: Watcher | None = None, timeout: float | None = None, patience: float = 600
    ) -> Summary:
        """Follow a job to its end. `patience` is how long the registry, or all parties, may be silent."""
        started = changed_at = time.monotonic()
        updated, ended_at = None, None
        patience = patience if timeout is None else min(patience, timeout)
        patiently(
            lambda: self.known(job_id, min(_UNKNOWN_SECONDS, patience)), min(_UNKNOWN_SECONDS, patience)
        )
        summary: Summary | None = None
        while True:
            summary = patiently(partial(self.registry.job, job_id, summary), patience)
            now = time.monotonic()
            if summary is None:
                # A registry that was restored hears again of a job that still runs.
                if now - changed_at > patience + _STALE_SECONDS:
                    message = f"The registry no longer knows job {job_id}. If it was restored, submit again."
                    raise LeveretError("job_lost", message)
                time.sleep(3 * _POLL_SECONDS)
                continue
            if summary["updated_at"] != updated:
                updated, changed_at = summary["updated_at"], now
                if watch:
                    watch(summary)
            if summary["state"] in FINISHED:
                # The other parties' last events, with their own figures, follow the lead's by a moment.
                ended_at = ended_at or now
                absent = absent_from(summary)
                states = {party["state"] for name, party in summary["parties"].items() if name not in absent}
                if states <= {*FINISHED, None} or now - ended_at > _STRAGGLER_SECONDS:
                    return self._with_notes(summary)
            elif timeout is not None and now - started > timeout:
                raise LeveretError("timeout", f"Job {job_id} has not ended after {timeout:g} s. It goes on.")
            elif now - changed_at > patience + _STALE_SECONDS:
                message = (
                    f"No party has reported on job {job_id} for {now - changed_at:.0f} s. Check workers."
                )
                raise UnreachableError("job_silent", message)
            time.sleep(_POLL_SECONDS if now - started < 5 or ended_at else 3 * _POLL_SECONDS)

    def _until_taken(self, job: Job, request: Request, watch: Watcher | None) -> None:
        started = sent_at = time.monotonic()
        deadline = max(job.deadline_seconds, _RESEND_SECONDS)
        while patiently(lambda: self.registry.job(request.id), deadline) is None:
            now = time.monotonic()
            if now - started > deadline:
                self._withdraw(job, request)
                message = (
                    f"{job.guest} did not take the job within {deadline:g} s. Check that its worker runs."
                )
                raise UnreachableError("party_lost", message, job.guest)
            if now - sent_at > _RESEND_SECONDS:
                sent_at = now
                if watch:
                    waiting = f"Waiting up to {deadline:g} s for {job.guest}'s worker to take the job."
                    watch({"job": request.id, "state": "queued", "waiting": waiting})
                with contextlib.suppress(UnreachableError):
                    self.submit(job, request)  # a broker that is killed can lose what it has confirmed
            time.sleep(_POLL_SECONDS / 2)

    def _withdraw(self, job: Job, request: Request) -> None:
        with contextlib.suppress(LeveretError):
            send_signed(self.submitter(job), job.guest, Command(to=job.guest, job=request.id, verb="cancel"))

    def _with_notes(self, summary: Summary) -> Summary:
        notes = {}
        for party in summary["parties"]:
            site = self.own_site(party)
            with contextlib.suppress(OSError):
                if site and (entry := Journal(site.state_dir).read(summary["job"])) and entry.notes:
                    notes[party] = entry.notes
        return {**summary, "notes": notes}


class Federation(Workspace):
    """A real federation, as one of its members sees it."""

    def __init__(self, site_file: Path, data: Path | None = None) -> None:
        self.site = site = load_site(site_file, data)
        self.registry = RegistryClient(site.registry_url, site.registry_token, site.ca_file)
        self._handed: list[str] = []

    def __exit__(self, *_: object) -> None:
        while self._handed:
            take_back(self.site, self._handed.pop())
        super().__exit__()

    def hand_in(self, source: Source) -> str:
        """Make a file a dataset of this site's worker until the `with` block ends, and return its name."""
        self._handed.append(name := new_name())
        hand_in(self.site, name, source)
        return name

    def own_site(self, party: str) -> Site | None:
        return self.site if party == self.site.party else None

    def own_sites(self, party: str | None = None) -> list[Site]:
        if party not in (None, self.site.party):
            raise InputError(
                "bad_party", f"This is {self.site.party}'s site, which speaks for no other party."
            )
        return [self.site]

    def submitter(self, job: Job) -> Site:
        return self.site

    def local_site(self, party: str) -> Site:
        return self.site

    def command(self, job_id: str, verb: Literal["cancel", "approve", "reject"]) -> None:
        summary, me = self.summary(job_id), self.site.party
        if verb != "cancel" and summary["parties"].get(me, {}).get("state") != "awaiting_approval":
            raise InputError("not_awaiting_approval", f"Job {job_id} is not waiting for {me}'s approval.")
        # A party also tells its own worker to cancel, which works even while the lead is away.
        receivers = {summary["lead"], me} & set(summary["parties"]) if verb == "cancel" else {me}
        for party in receivers:
            send_signed(self.site, party, Command(to=party, job=job_id, verb=verb))

    def cancel_unseen(self, job_id: str) -> None:
        """Without the registry the lead is unknown. Workers ignore a cancel for a job not theirs."""
        for party in self.site.members:
            with contextlib.suppress(InputError):
                send_signed(self.site, party, Command(to=party, job=job_id, verb="cancel"))


def send_signed(site: Site, party: str, content: Request | Command, message_id: str | None = None) -> None:
    """Put something on `party`'s job queue, and wait for the broker to confirm it."""
    body = site.keys.sign(content).to_bytes()
    with contextlib.closing(connect(site.broker_url, site.ca_file)) as bus:
        bus.send(Address(party, JOBS), body, durable=True, message_id=message_id, content_type=CONTENT_TYPE)


def require_success(summary: Summary) -> Summary:
    """`summary`, or the job's error, with whatever detail the user's own parties noted."""
    if summary["state"] == "succeeded":
        return summary
    error = summary["error"]
    detail = summary["notes"].get(error["party"], {}).get("error_detail")
    raise LeveretError(error["code"], error["message"], error["party"], detail)


def _unknown(job_id: str) -> InputError:
    message = f"There is no job '{job_id[:100]}' that you may see. `leveret jobs list` shows those there are."
    return InputError("unknown_job", message)
