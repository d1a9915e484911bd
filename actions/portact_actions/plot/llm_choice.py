"""Letting a model choose a chart. It gives only names from fixed lists, and a title."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any, Literal

from pydantic import create_model

from portact.errors import ModelError
from portact.log import logger
from portact.schema.payload import decode
from portact_actions.plot.choice import Chart, Choice
from portact_actions.plot.columns import Column, tidy

if TYPE_CHECKING:
    from portact.models.llm import LLM

_MOST_COLUMNS = 60
_PROMPT = """\
Choose the chart that best answers the request. Reply in JSON.
chart: line for change over time, bar to compare categories, scatter for two measures. \
Area, pie and histogram only if they are asked for.
x: the column of times or categories. y: the columns that are measured.
series: a column to draw one colour for each value of, or null.
title: a few words, in the language of the request.

The data has {rows:,} rows, with these columns:
{columns}

Their types suggest {guess}."""


def ask(llm: LLM, query: str, columns: list[Column], guess: Choice) -> Choice | None:
    """Ask the model once for a choice. Returns `None` if it gives no valid one."""
    named = {column.name: column for column in [*columns[:_MOST_COLUMNS], *guess.y[:1], guess.x] if column}
    suggested = {"chart": guess.chart, "x": guess.x and guess.x.name, "y": [y.name for y in guess.y[:10]]}
    prompt = _PROMPT.format(
        rows=len(columns[0].values),
        columns="\n".join(map(_describe, named.values())),
        guess=json.dumps(suggested, ensure_ascii=False),
    )
    messages = [{"role": "system", "content": prompt}, {"role": "user", "content": query or "Draw a chart."}]
    form = _form(named)
    shape = {"type": "json_schema", "json_schema": {"name": "chart", "schema": form.model_json_schema()}}
    try:
        reply = form.model_validate(decode(llm.complete(messages, response_format=shape).text))
    except (ModelError, ValueError) as error:
        logger.warning("The chart is chosen without the model: %s", error)
        return None
    return Choice(
        chart=reply.chart,
        x=named[reply.x],
        y=tuple(named[name] for name in getattr(reply, "y", ())),
        series=named.get(getattr(reply, "series", None)),  # type: ignore[arg-type]
        title=tidy(reply.title.strip()),
    )


def _describe(column: Column) -> str:
    examples = [value[:40] if isinstance(value, str) else value for value in column.distinct[:3]]
    name, shown = (json.dumps(each, ensure_ascii=False) for each in (column.name, examples))
    return f"- {name}: {column.kind}, {len(column.distinct):,} distinct, such as {shown}"


def _form(named: dict[str, Column]) -> Any:
    literal: Any = Literal
    fields: dict[str, Any] = {"chart": Chart, "x": literal[tuple(named)]}
    if numbers := tuple(name for name, column in named.items() if column.kind == "number"):
        fields["y"] = list[literal[numbers]]
    if groups := tuple(name for name, c in named.items() if c.kind != "number" and len(c.distinct) > 1):
        fields["series"] = (literal[groups] | None, None)
    return create_model("Chart", **fields, title=str)
