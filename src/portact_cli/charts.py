"""The file that a command saves its chart in."""

from __future__ import annotations

import base64
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from portact import DefinitionError

if TYPE_CHECKING:
    from portact_actions.plot.formats import Format

ChartPath = Annotated[
    Path | None, typer.Option("--chart", dir_okay=False, help="Where to save the chart: .html, .png or .svg.")
]

_FORMATS: dict[str, Format] = {".html": "html", ".png": "base64", ".svg": "svg"}


class ChartFile:
    """The path and format of a chart's file, checked before any model is called.

    The default name is numbered, so that it never replaces an existing file.
    """

    def __init__(self, path: Path | None, default: str) -> None:
        names = (Path(f"{default}-{n}.html" if n > 1 else f"{default}.html") for n in count(1))
        self.path = (path or next(name for name in names if not name.exists())).absolute()
        if self.path.suffix.lower() not in _FORMATS:
            raise DefinitionError(f"--chart {path}: end the name in {', '.join(_FORMATS)}.")
        if not self.path.parent.is_dir():
            raise DefinitionError(f"--chart {path}: there is no folder {self.path.parent}. Create it.")
        self.output_format = _FORMATS[self.path.suffix.lower()]

    def save(self, chart: str) -> None:
        """Write the chart to the file. Raises `DefinitionError` if that fails."""
        try:
            self.path.write_bytes(
                base64.b64decode(chart) if self.output_format == "base64" else chart.encode()
            )
        except OSError as error:
            raise DefinitionError(f"The chart cannot be saved ({error}). Give another --chart.") from error
