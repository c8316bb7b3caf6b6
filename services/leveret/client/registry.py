"""The registry's HTTP API from Python, for people, parties and converters."""

from __future__ import annotations

import contextlib
import io
import itertools
import time
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import httpx

from leveret.client.registry_connection import PAGE_ITEMS, RegistryConnection
from leveret_core.errors import InputError, LeveretError, UnreachableError
from leveret_core.jobs.names import ModelRef, is_name

if TYPE_CHECKING:
    from leveret_core.jobs.conversions import ConversionRequest, Format
    from leveret_core.jobs.manifest import ModelCard
    from leveret_core.site.keys import Card

_LONGEST_WAIT_SECONDS = 60


@dataclass(frozen=True)
class Download:
    content: bytes = field(repr=False)
    filename: str
    format: str
    model: str = ""
    """The version that it is, as `name/3`."""
    manifest: bytes | None = field(default=None, repr=False)
    """What a converted file cannot hold itself."""

    def save(self, folder: Path) -> Path:
        """Write the file and its manifest into `folder`, unpacking a converted folder. Returns its path."""
        from leveret_core.jobs.conversions import NATIVE, save_manifest

        folder.mkdir(parents=True, exist_ok=True)
        save_manifest(folder, self.format, self.manifest)
        path = folder / self.filename
        if self.format == NATIVE or path.suffix != ".zip":
            path.write_bytes(self.content)
            return path
        with zipfile.ZipFile(io.BytesIO(self.content)) as archive:
            archive.extractall(
                folder, [name for name in archive.namelist() if name.startswith(f"{path.stem}/")]
            )
        return path.with_suffix("")


class RegistryClient(RegistryConnection):
    """A connection to `http://`, `https://` or `unix:///SOCKET`. Threads may share one.

    Methods raise `UnreachableError` where trying again may help, `RefusedError` where the registry's rules
    forbid the request, and `InputError` where it is wrong. `ref` is `name`, `name/3` or `name@alias`.
    """

    def ready(self) -> bool:
        """Whether the registry answers, and has its database, store and broker."""
        try:
            self.check_ready()
        except LeveretError:
            return False
        return True

    def check_ready(self) -> None:
        """As `ready`, but raises with the reason."""
        self._request("GET", "/readyz")

    def members(self) -> dict[str, Card]:
        from leveret_core.site.keys import Card

        return {card["party"]: Card(**card) for card in self._json("GET", "/v1/members")["members"]}

    def job(self, id: str, earlier: dict[str, Any] | None = None) -> dict[str, Any] | None:
        """The job's summary, or None until the registry knows the job.

        Given an `earlier` summary, it fetches only the end of the history while the same attempt runs.
        """
        known = earlier["history"][:-1] if earlier else []  # The last entry may yet gain its scores.
        try:
            summary = self._json("GET", _job(id), params={"history_from": len(known)} if known else {})
        except InputError as error:
            if error.code == "unknown_job":
                return None
            raise
        if not (summary.pop("history_from", 0) and earlier):
            return summary
        if (
            summary["state"] != "running"
            or summary["attempts"] != earlier["attempts"]
            or not summary["history"]
        ):
            return self.job(id)
        return summary | {"history": known + summary["history"]}

    def jobs(self, limit: int | None = 50, state: str | None = None) -> list[dict[str, Any]]:
        """The newest jobs' summaries."""
        filters = {"limit": min(limit or PAGE_ITEMS, PAGE_ITEMS)} | ({"state": state} if state else {})
        return list(itertools.islice(self._pages("/v1/jobs", filters), limit))

    def models(self) -> list[dict[str, Any]]:
        """Each model's `name`, `owner`, `algorithm`, `version_count`, `aliases` and `latest` version."""
        return list(self._pages("/v1/models"))

    def model(self, name: str) -> dict[str, Any]:
        """As an item of `models`, with all its `versions`, newest first."""
        model = self._json("GET", _model(name))
        if cursor := model.pop("next"):
            model["versions"] += self._pages(f"{_model(name)}/versions", {"cursor": cursor})
        return model

    def version(self, ref: str) -> dict[str, Any]:
        version = self._json("GET", _version(ref))
        asked, given = ModelRef.parse(ref), ModelRef.parse(version["model"])
        if given.name != asked.name or (
            asked.version.isdigit() and given.version != asked.version.lstrip("0")
        ):
            message = (
                f"The registry was asked for {ref}, and gave {version['model']}. Have the operator check it."
            )
            raise InputError("wrong_model", message)
        return version

    def download(self, ref: str, format: str | None = None, timeout: float = 600) -> Download:
        """The version as a file, waiting up to `timeout` seconds for its conversion."""
        deadline = time.monotonic() + timeout
        while True:
            wait = min(max(deadline - time.monotonic(), 0), _LONGEST_WAIT_SECONDS)
            response = self._fetch(
                f"{_version(ref)}/download", {"format": format or "", "wait": f"{wait:.2f}"}
            )
            ref = response.headers["X-Leveret-Model"]
            if response.status_code != httpx.codes.ACCEPTED:
                break
            if (left := deadline - time.monotonic()) <= 0:
                message = f"{ref} was not converted within {timeout:g} s. {response.json()['detail']}"
                raise UnreachableError("conversion_pending", message)
            time.sleep(min(float(response.headers["Retry-After"]), left))
        filename = response.headers["Content-Disposition"].partition("filename=")[2].strip('"')
        format = response.headers["X-Leveret-Format"]
        if not (is_name(format) and filename == Path(filename).name):
            raise self._not_a_registry()
        described = "describedby" in response.links
        manifest = self._fetch(f"{_version(ref)}/manifest", {"format": format}).content if described else None
        return Download(response.content, filename, format, ref, manifest)

    def set_alias(self, ref: str, alias: str, expected: int | None = None) -> dict[str, Any]:
        """Point `alias` at the version. The answer has `model`, `alias`, `version` and `previous`.

        It raises `alias_moved` unless the alias is at the version `expected`, or for 0 at none.
        """
        name, version = ModelRef.parse(ref)
        guard = {} if expected is None else {"expected": expected}
        return self._json("PUT", _alias(name, alias), params=guard, json={"version": version})

    def remove_alias(self, name: str, alias: str) -> None:
        self._request("DELETE", _alias(name, alias))

    def alias_log(self, name: str) -> list[dict[str, Any]]:
        return list(self._pages(f"{_model(name)}/alias-log"))

    def changes(self, name: str) -> list[dict[str, Any]]:
        """Who moved an alias, described, tagged or deleted, newest first."""
        return list(self._pages(f"{_model(name)}/changes"))

    def describe(
        self, ref: str, description: str | None = None, tags: Mapping[str, str | None] | None = None
    ) -> dict[str, Any]:
        """Set the version's description, or add to its tags; a tag of None is removed."""
        return self._json("PATCH", _version(ref), json={"description": description, "tags": dict(tags or {})})

    def delete_version(self, ref: str) -> None:
        self._request("DELETE", _version(ref))

    def standing(self) -> dict[str, Any]:
        """The caller's `unfinished` jobs, each with its lead, and the last `numbers` of its names."""
        return self._json("GET", "/v1/me/standing")

    def claim(self, name: str, after: int = 0) -> None:
        """`after` is the highest number that the caller has had under the name."""
        self._request("PUT", f"{_model(name)}/claim", params={"after": after})

    def put_part(self, job_id: str, content: bytes) -> None:
        self._upload(f"{_job(job_id)}/part", content)

    def put_card(self, job_id: str, card: ModelCard, after: int = 0, last: bool = False) -> None:
        """With `last`, it raises `parts_lost` unless the registry has every part."""
        options = {"after": after, "last": last}
        self._request("PUT", f"{_job(job_id)}/card", params=options, content=card.model_dump_json())

    def put_output(self, job_id: str, content: bytes) -> None:
        self._upload(f"{_job(job_id)}/output", content)

    def output(self, job_id: str) -> bytes:
        return self._fetch(f"{_job(job_id)}/output").content

    def take_output(self, job_id: str) -> bytes:
        """The job's sealed output, which the registry then erases."""
        content = self.output(job_id)
        # Should this fail, the output is in hand all the same, and the registry erases it within a day.
        with contextlib.suppress(UnreachableError):
            self._request("DELETE", f"{_job(job_id)}/output")
        return content

    def announce(self, formats: Sequence[Format]) -> None:
        """Tell the registry all that this converter writes. Call it once, when the converter starts."""
        from leveret_core.jobs.conversions import Announcement

        self._request(
            "PUT", "/v1/converter/formats", content=Announcement(formats=list(formats)).model_dump_json()
        )

    def begin_conversion(self, request: ConversionRequest) -> bytes | None:
        """The bundle's zip, or None if the file is no longer wanted, as when a request comes twice.

        After three beginnings without a result or a failure, the registry fails the conversion itself.
        """
        try:
            return self._fetch(_conversion(request, "bundle")).content
        except InputError as error:
            if error.code == "not_wanted":
                return None
            raise

    def put_conversion(
        self, request: ConversionRequest, content: bytes, manifest: bytes | None = None
    ) -> None:
        """Store the converted file, or a folder's zip, and the manifest that is to lie beside it."""
        if manifest is not None:
            self._upload(_conversion(request, "manifest"), manifest)
        self._upload(_conversion(request, "file"), content)

    def fail_conversion(self, request: ConversionRequest, reason: str) -> None:
        """Give those who wait for the file the reason why it cannot be made."""
        self._request("PUT", _conversion(request, "failure"), json={"reason": reason[:4000]})


def _named(text: str, what: str) -> str:
    if not is_name(text):
        rule = "letters, digits, '.', '-' and '_', starting with a letter or digit"
        raise InputError("bad_name", f"'{text[:120]}' cannot be {what}. That is up to 100 {rule}.")
    return text


def _job(id: str) -> str:
    return "/v1/jobs/" + _named(id, "a job's id")


def _model(name: str) -> str:
    return "/v1/models/" + _named(name, "a model's name")


def _alias(name: str, alias: str) -> str:
    return f"{_model(name)}/aliases/{_named(alias, 'an alias')}"


def _version(ref: str) -> str:
    name, version = ModelRef.parse(ref)
    return f"/v1/models/{name}/versions/{version}"


def _conversion(request: ConversionRequest, what: str) -> str:
    return f"/v1/converter/{request.model}/{request.format}/{what}"
