"""`party` and `ui`."""

from __future__ import annotations

from typing import Annotated

import typer

from leveret.cli.common import DEFAULT_HOME, Data, Home, Json, OptionalSite, SiteFile, say, say_json

MetricsPort = Annotated[int | None, typer.Option(metavar="N", help="Serve Prometheus metrics on this port.")]
MetricsHost = Annotated[str, typer.Option(metavar="ADDRESS", help="Where the metrics port listens.")]


def register(app: typer.Typer) -> None:
    app.command()(party)
    app.command()(ui)


def party(
    site: SiteFile,
    data: Data = None,
    metrics_port: MetricsPort = None,
    metrics_host: MetricsHost = "127.0.0.1",
) -> None:
    """Run one organisation's worker."""
    from leveret.party.service import serve_party

    serve_party(site, data, metrics_host, metrics_port)


def ui(
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="Embedded: the port; by default a free one.")
    ] = 0,
    browser: Annotated[bool, typer.Option(help="Open the pages in a browser.")] = True,
    home: Home = DEFAULT_HOME,
    site: OptionalSite = None,
    as_json: Json = False,
) -> None:
    """Open the registry's web pages."""
    import contextlib
    import signal
    import socket
    import webbrowser

    def show(link: str, advice: str) -> None:
        if as_json:
            say_json({"url": link})
        else:
            say(f"The pages are at {link}\n{advice}")
        if browser:
            webbrowser.open(link)

    if site is not None:
        from leveret_core.site.file import load_site

        own = load_site(site)
        show(f"{own.registry_url}/", f"Sign in with the registry_token in {site}.")
        return
    from leveret.stack.embedded import Embedded

    with socket.create_server(("127.0.0.1", port)) as probe:
        port = probe.getsockname()[1]
    with Embedded(home, port=port) as space, contextlib.suppress(KeyboardInterrupt):
        space.expect_conversion()
        show(f"{space.registry_url}/#token={space.token}", "The link works until you stop this with Ctrl-C.")
        while True:
            signal.pause()
