"""The registry's HTTP API from Python, for people, parties and converters."""

from __future__ import annotations

import contextlib
import hashlib
import io
import itertools
import ssl
import time
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import unquote, urlsplit

import httpx

from leveret_core.errors import InputError, LeveretError, RefusedError, UnreachableError
from leveret_core.jobs.names import ModelRef, is_name
from leveret_core.limits import MIB

if TYPE_CHECKING:
    from leveret_core.jobs.conversions import ConversionRequest, Format
    from leveret_core.jobs.manifest import ModelCard
    from leveret_core.site.keys import Card

_CHECKSUM = "X-Checksum-SHA256"
_TIMEOUT = httpx.Timeout(60, connect=5)
_TRANSFER_TIMEOUT = httpx.Timeout(600, connect=5)
_LONGEST_WAIT_SECONDS = 60
_PAGE = 200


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
        from leveret_core.jobs.conversions import NATIVE, manifest_filename

        folder.mkdir(parents=True, exist_ok=True)
        manifest = folder / manifest_filename(self.format)
        if self.manifest is None:
            manifest.unlink(missing_ok=True)
        else:
            manifest.write_bytes(self.manifest)
        path = folder / self.filename
        if self.format == NATIVE or path.suffix != ".zip":
            path.write_bytes(self.content)
            return path
        with zipfile.ZipFile(io.BytesIO(self.content)) as archive:
            archive.extractall(
                folder, [name for name in archive.namelist() if name.startswith(f"{path.stem}/")]
            )
        return path.with_suffix("")


class RegistryClient:
    """A connection to `http://`, `https://` or `unix:///SOCKET`. Threads may share one.

    Methods raise `UnreachableError` where trying again may help, `RefusedError` where the registry's rules
    forbid the request, and `InputError` where it is wrong. `ref` is `name`, `name/3` or `name@alias`.
    """

    def __init__(self, url: str, token: str, ca_file: Path | None = None) -> None:
        if not (token.isascii() and token.isprintable() and token.strip()):
            raise InputError("bad_site", "registry_token must be the token that the operator gave you.")
        base_url, transport, self._where = _route(url, ca_file)
        headers = {"Authorization": f"Bearer {token.strip()}"}
        self._http = httpx.Client(base_url=base_url, transport=transport, headers=headers, timeout=_TIMEOUT)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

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

    def job(self, id: str) -> dict[str, Any] | None:
        """The job's summary, or None until the registry knows the job."""
        try:
            return self._json("GET", _job(id))
        except InputError as error:
            if error.code == "unknown_job":
                return None
            raise

    def jobs(self, limit: int | None = 50, state: str | None = None) -> list[dict[str, Any]]:
        """The newest jobs' summaries."""
        filters = {"limit": min(limit or _PAGE, _PAGE)} | ({"state": state} if state else {})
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
        return self._json("GET", _version(ref))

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

    def set_alias(self, ref: str, alias: str) -> dict[str, Any]:
        """Point `alias` at the version. The answer has `model`, `alias`, `version` and `previous`."""
        name, version = ModelRef.parse(ref)
        return self._json("PUT", _alias(name, alias), json={"version": version})

    def remove_alias(self, name: str, alias: str) -> None:
        self._request("DELETE", _alias(name, alias))

    def alias_log(self, name: str) -> list[dict[str, Any]]:
        return list(self._pages(f"{_model(name)}/alias-log"))

    def describe(
        self, ref: str, description: str | None = None, tags: Mapping[str, str | None] | None = None
    ) -> dict[str, Any]:
        """Set the version's description, or add to its tags; a tag of None is removed."""
        return self._json("PATCH", _version(ref), json={"description": description, "tags": dict(tags or {})})

    def delete_version(self, ref: str) -> None:
        self._request("DELETE", _version(ref))

    def claim(self, name: str) -> None:
        self._request("PUT", f"{_model(name)}/claim")

    def put_part(self, job_id: str, content: bytes) -> None:
        self._upload(f"{_job(job_id)}/part", content)

    def put_card(self, job_id: str, card: ModelCard) -> None:
        self._request("PUT", f"{_job(job_id)}/card", content=card.model_dump_json())

    def put_output(self, job_id: str, content: bytes) -> None:
        self._upload(f"{_job(job_id)}/output", content)

    def take_output(self, job_id: str) -> bytes:
        """The job's sealed output, which the registry then erases."""
        content = self._fetch(f"{_job(job_id)}/output").content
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

    def _pages(self, path: str, filters: Mapping[str, Any] | None = None) -> Iterator[dict[str, Any]]:
        params = {"limit": _PAGE, **(filters or {})}
        while True:
            page = self._json("GET", path, params=params)
            yield from page["items"]
            if page["next"] is None:
                return
            params["cursor"] = page["next"]

    def _upload(self, path: str, content: bytes) -> None:
        headers = {_CHECKSUM: hashlib.sha256(content).hexdigest(), "Content-Length": str(len(content))}
        # Given whole, the bytes would be copied again for every piece that the socket takes.
        pieces = (content[start : start + MIB] for start in range(0, len(content), MIB))
        self._request("PUT", path, content=pieces, headers=headers, timeout=_TRANSFER_TIMEOUT)

    def _fetch(self, path: str, params: Mapping[str, str] | None = None) -> httpx.Response:
        response = self._request("GET", path, params=params, timeout=_TRANSFER_TIMEOUT)
        is_file = response.status_code == httpx.codes.OK
        if is_file and hashlib.sha256(response.content).hexdigest() != response.headers.get(_CHECKSUM):
            raise UnreachableError("bad_checksum", "The download fails its checksum. Try again.")
        return response

    def _json(self, method: str, path: str, **options: Any) -> dict[str, Any]:
        try:
            return dict(self._request(method, path, **options).json())
        except (ValueError, TypeError):
            raise self._not_a_registry() from None

    def _request(self, method: str, path: str, **options: Any) -> httpx.Response:
        try:
            response = self._http.request(method, path, **options)
        except httpx.HTTPError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                remedy = "Check ca_file, and that registry_url has the host's name as its certificate does."
                raise UnreachableError(
                    "registry_untrusted", f"{self._where} has an untrusted certificate. {remedy}"
                ) from None
            remedy = "Check that it runs (`leveret up` starts one), and registry_url."
            raise UnreachableError(
                "registry_unreachable", f"{self._where} cannot be reached. {remedy}"
            ) from None
        if response.is_success:
            return response
        try:
            problem = response.json()
            code, message = str(problem["code"]), str(problem["detail"])
        except (ValueError, TypeError, KeyError):
            raise self._not_a_registry(f" with status {response.status_code}") from None
        if response.is_server_error or response.status_code in (401, 408) or code == "bad_checksum":
            raise UnreachableError(code, message)
        raise (RefusedError if response.status_code in (403, 409) else InputError)(code, message)

    def _not_a_registry(self, how: str = "") -> UnreachableError:
        message = f"{self._where} answers{how}, but not as Leveret does. Check registry_url, and any proxy."
        return UnreachableError("registry_unreachable", message)


def _route(url: str, ca_file: Path | None) -> tuple[str, httpx.HTTPTransport, str]:
    """The base URL, the way there, and how messages name the place."""
    try:
        parts = urlsplit(url)
        if parts.scheme != "unix" and not (parts.scheme in ("http", "https") and httpx.URL(url).host):
            raise ValueError
        if "@" in parts.netloc:
            raise ValueError
    except (ValueError, httpx.InvalidURL):
        raise InputError("bad_site", "registry_url must look like https://HOST:PORT.") from None
    try:
        # Loading the system's authorities is slow, and plain connections use none.
        trusted = parts.scheme == "https" and ssl.create_default_context(cafile=ca_file)
    except OSError:
        raise InputError("bad_site", "ca_file cannot be read as a PEM certificate.") from None
    context = trusted or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if parts.scheme == "unix":
        return (
            "http://registry",
            httpx.HTTPTransport(context, uds=unquote(parts.path)),
            "The embedded registry",
        )
    return url, httpx.HTTPTransport(context), f"The registry at {parts.netloc}"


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
