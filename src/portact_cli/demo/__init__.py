"""`portact demo`: one job in three frameworks, a fallback, and a router that learns."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console

from portact import DefinitionError
from portact_cli.charts import ChartFile, ChartPath

if TYPE_CHECKING:
    from portact.testing import Endpoint


def command(
    base_url: Annotated[
        str | None, typer.Option(help="A real OpenAI-compatible endpoint. Its key is OPENAI_API_KEY.")
    ] = None,
    model: Annotated[str | None, typer.Option(help="The model's name at that endpoint.")] = None,
    chart: ChartPath = None,
    timeout: Annotated[float, typer.Option(help="Seconds for each agent.")] = 300,
) -> None:
    """Show three frameworks, a fallback and a router that learns. Needs no key and no network."""
    from portact.testing import go_offline

    go_offline()
    from portact_cli.demo.tour import tour

    if not tour(Console(), _endpoint(base_url, model), ChartFile(chart, "portact-demo"), timeout):
        raise typer.Exit(1)


def _endpoint(base_url: str | None, model: str | None) -> Endpoint | None:
    from portact.testing import Endpoint

    if base_url is None and model is None:
        return None
    if not base_url or not model:
        raise DefinitionError("A real model needs both --base-url and --model. Give both, or neither.")
    return Endpoint(base_url, model, os.environ.get("OPENAI_API_KEY") or "unused")
