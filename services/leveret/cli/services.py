"""`party`."""

from __future__ import annotations

from typing import Annotated

import typer

from leveret.cli.common import Data, SiteFile

MetricsPort = Annotated[int | None, typer.Option(metavar="N", help="Serve Prometheus metrics on this port.")]
MetricsHost = Annotated[str, typer.Option(metavar="ADDRESS", help="Where the metrics port listens.")]


def register(app: typer.Typer) -> None:
    app.command()(party)


def party(
    site: SiteFile,
    data: Data = None,
    metrics_port: MetricsPort = None,
    metrics_host: MetricsHost = "127.0.0.1",
) -> None:
    """Run one organisation's worker."""
    from leveret.party.service import serve_party

    serve_party(site, data, metrics_host, metrics_port)
