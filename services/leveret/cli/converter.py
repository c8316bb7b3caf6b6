"""`converter`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from leveret.cli.services import MetricsHost, MetricsPort


def register(app: typer.Typer) -> None:
    app.command()(converter)


def converter(
    config: Annotated[
        Path, typer.Option(envvar="LEVERET_CONFIG", metavar="FILE", help="The kit's converter.yaml.")
    ],
    metrics_port: MetricsPort = None,
    metrics_host: MetricsHost = "127.0.0.1",
) -> None:
    """Run a converter, which turns models into files of other frameworks."""
    from leveret.converter.service import serve_converter

    serve_converter(config, metrics_host, metrics_port)
