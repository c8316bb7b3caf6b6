"""Serving the pages on loopback."""

from __future__ import annotations

import secrets
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from fastapi import FastAPI, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from leveret.client.workspace import Workspace
from leveret.ui import relay, sealed
from leveret.ui.desk import Desk
from leveret.ui.guard import Guard
from leveret_core.errors import InputError
from leveret_core.files import write_private
from leveret_registry.api.app import PAGES, as_problem
from leveret_registry.listening import cause, http_server, listen


@dataclass(frozen=True)
class Pages:
    url: str
    token: str = field(repr=False)
    """Made for this run. The site's token for the registry never reaches the browser."""
    opener: str
    """A private file that leads to `link`. Other users can read the arguments that a browser is given."""

    @property
    def link(self) -> str:
        return f"{self.url}/#token={self.token}"


@contextmanager
def serving(space: Workspace, port: int = 0) -> Iterator[Pages]:
    try:
        listener, url = listen("127.0.0.1", port, tls=False)
    except OSError as error:
        message = f"The pages cannot be served on port {port}: {cause(error)}. Give another --port."
        raise InputError("cannot_listen", message) from None
    with listener, tempfile.TemporaryDirectory(prefix="leveret-") as scratch:
        opener = Path(scratch, "open.html")
        pages = Pages(url, "lvt_" + secrets.token_urlsafe(32), opener.as_uri())
        write_private(opener, f'<!doctype html><meta http-equiv="refresh" content="0; url={pages.link}">')
        space.expect_conversion()
        app = _app(Desk(space, Path(scratch)), pages.token)
        server = http_server(app, None, None, idle_seconds=30, drain_seconds=1)
        thread = threading.Thread(target=server.run, args=([listener],), name="pages", daemon=True)
        thread.start()
        try:
            yield pages
        finally:
            server.should_exit = True
            thread.join(5)


def _app(desk: Desk, token: str) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.state.desk = desk

    @app.get("/")
    def front_page() -> Response:
        return FileResponse(PAGES / "index.html")

    @app.get("/pages/place.js")
    def place() -> Response:
        return Response("export const LOCAL = true;\n", media_type="text/javascript")

    app.mount("/pages", StaticFiles(directory=PAGES))
    app.include_router(sealed.router)
    app.include_router(relay.router)
    app.add_exception_handler(HTTPException, as_problem)
    app.add_exception_handler(RequestValidationError, as_problem)
    app.add_middleware(Guard, token=token)
    return app
