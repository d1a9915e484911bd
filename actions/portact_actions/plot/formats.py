"""A specification as an Altair chart, a page, a PNG or an SVG. None of them needs a network."""

from __future__ import annotations

import base64
import html
import json
import re
from collections.abc import Callable
from functools import cache
from typing import Any, Literal

from portact.errors import MissingExtra
from portact_actions.plot.renderer import convert
from portact_actions.plot.spec import JOINER, Spec, with_slice_labels

Format = Literal["altair", "html", "base64", "svg"]

_MARKUP = re.compile("<(?=[/!])")
_PAGE = """\
<!DOCTYPE html>
<html>
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval'; style-src 'unsafe-inline'; \
img-src data: blob:">
<title>{title}</title>
<script>{vega}</script>
</head>
<body>
<div id="chart"></div>
<script>
const actions = {{export: true, source: false, compiled: false, editor: false}};
vegaEmbed("#chart", {spec}, {{mode: "vega-lite", renderer: "svg", actions}});
</script>
</body>
</html>
"""


def to_altair(spec: Spec) -> Any:
    """The chart as an Altair object.

    Altair writes `</script>` into its pages and notebooks as it is, so the chart holds none.
    A pie has no labels on its slices, as a chart with layers is no `altair.Chart`.
    """
    try:
        import altair
    except ModuleNotFoundError as error:
        raise MissingExtra.naming("data", error) from error
    rest = _MARKUP.sub("<" + JOINER, json.dumps(spec | {"data": {"name": "rows"}}))
    chart = altair.Chart.from_json(rest)
    # Rows are attached afterwards, as validating thousands of them takes many seconds.
    rows = spec["data"]["values"]
    as_text = {"values": _inert(rows), "format": {"type": "json"}}
    chart.data = as_text if _MARKUP.search(json.dumps(rows)) else {"values": rows}
    return chart


def to_html(spec: Spec) -> str:
    """The chart as a self-contained HTML page."""
    title = html.escape(spec["title"]["text"])
    return _PAGE.format(title=title, vega=_vega(), spec=_inert(with_slice_labels(spec)))


def to_base64(spec: Spec) -> str:
    """The chart as a PNG, in base64."""
    png = convert("vegalite_to_png", vl_spec=with_slice_labels(spec), scale=2, allowed_base_urls=[])
    return base64.b64encode(png).decode()


def to_svg(spec: Spec) -> str:
    """The chart as SVG text."""
    return str(convert("vegalite_to_svg", vl_spec=with_slice_labels(spec), allowed_base_urls=[]))


FORMATS: dict[str, Callable[[Spec], Any]] = {
    "altair": to_altair,
    "html": to_html,
    "base64": to_base64,
    "svg": to_svg,
}


def _inert(value: Any) -> str:
    """JSON that cannot end the script element that holds it."""
    return json.dumps(value).replace("<", "\\u003c")


@cache
def _vega() -> str:
    return str(convert("javascript_bundle"))
