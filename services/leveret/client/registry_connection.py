"""How `RegistryClient` talks: the connection, pages, checksums, and problems as our own errors."""

from __future__ import annotations

import hashlib
import ssl
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote, urlsplit

import httpx

from leveret_core.errors import InputError, RefusedError, UnreachableError
from leveret_core.limits import MIB

PAGE_ITEMS = 200

_CHECKSUM = "X-Checksum-SHA256"
_TIMEOUT = httpx.Timeout(60, connect=5)
_TRANSFER_TIMEOUT = httpx.Timeout(600, connect=5)


class RegistryConnection:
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

    def relay(self, method: str, path: str, query: str, content: bytes) -> httpx.Response:
        """The registry's answer, whatever its status, with the body yet to be read. The caller closes it."""
        request = self._http.build_request(
            method, path, params=query, content=content, timeout=_TRANSFER_TIMEOUT
        )
        try:
            return self._http.send(request, stream=True)
        except httpx.HTTPError as error:
            raise self._unreachable(error) from None

    def _pages(self, path: str, filters: Mapping[str, Any] | None = None) -> Iterator[dict[str, Any]]:
        params = {"limit": PAGE_ITEMS, **(filters or {})}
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
            raise self._unreachable(error) from None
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

    def _unreachable(self, error: httpx.HTTPError) -> UnreachableError:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            remedy = "Check ca_file, and that registry_url has the host's name as its certificate does."
            return UnreachableError(
                "registry_untrusted", f"{self._where} has an untrusted certificate. {remedy}"
            )
        remedy = "Check that it runs (`leveret up` starts one), and registry_url."
        return UnreachableError("registry_unreachable", f"{self._where} cannot be reached. {remedy}")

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
