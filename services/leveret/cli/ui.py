"""`ui`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated

import typer

from leveret.cli.common import DEFAULT_HOME, Data, Home, Json, OptionalSite, say, say_json
from leveret_core.errors import InputError


def register(app: typer.Typer) -> None:
    app.command()(ui)


def ui(
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="Embedded or --local: the port; by default a free one.")
    ] = 0,
    browser: Annotated[bool, typer.Option(help="Open the pages in a browser.")] = True,
    local: Annotated[
        bool,
        typer.Option("--local", help="With --site: serve the pages here, with what is sealed for the site."),
    ] = False,
    data: Data = None,
    home: Home = DEFAULT_HOME,
    site: OptionalSite = None,
    as_json: Json = False,
) -> None:
    """Open the web pages."""
    import contextlib
    import signal
    import webbrowser

    def show(link: str, advice: str, to_open: str) -> None:
        if as_json:
            say_json({"url": link})
        else:
            say(f"The pages are at {link}\n{advice}")
        if browser:
            webbrowser.open(to_open)

    if site is not None and not local:
        from leveret_core.site.file import load_site

        if data is not None:
            raise InputError(
                "bad_option", "The registry's own pages read no data. Add --local to use --data."
            )
        link = f"{load_site(site).registry_url}/"
        sealed = "To see profiles, explanations and all else that is sealed for this site, add --local."
        show(link, f"Sign in with the registry_token in {site}.\n{sealed}", link)
        return
    from leveret.stack.workspaces import workspace
    from leveret.ui.server import serving

    if site is None:
        sys.path.append(str(Path.cwd()))  # so that a network finds the user's own modules
    with (
        contextlib.suppress(KeyboardInterrupt),
        workspace(home, site, data) as space,
        serving(space, port) as pages,
    ):
        show(
            pages.link, "The link is for you alone, and works until you stop this with Ctrl-C.", pages.opener
        )
        while True:
            signal.pause()
