"""`data_router`: a question goes to the generator, its SQL to the executor, and the rows to the plotter."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from datetime import date
from typing import Any

from portact.agents.route import Route
from portact.agents.router import RouterAgent
from portact.calls.output import ActionOutput
from portact.calls.path import ainvoke
from portact.concurrency.job import Job
from portact.concurrency.waiting import Waiter
from portact.errors import DefinitionError
from portact.guard.driver import Driver, Outcome, Question
from portact.guard.drivers import outcome_of
from portact.models.llm import LLM
from portact.run.run import Run
from portact.search.embeddings import Embed
from portact_actions.chart_words import wants_chart
from portact_actions.executor import SQLExecutor
from portact_actions.generating.examples import ExampleSource
from portact_actions.generator import SQL, Metadata, SQLGeneratorAction
from portact_actions.plot.action import PlotAction, PlotOfCutRows
from portact_actions.plot.formats import FORMATS, Format
from portact_actions.sql.results import says_rows_are_cut

_RECALLED_TURNS = 6
_RECALLED_CHARS = 500
_RECALLED_SQL_CHARS = 2_000
# A join, a subquery or a text can be wrong in a way that finds nothing. A plain filter on numbers seldom is.
_MAY_MISS = re.compile(r"'|\bjoin\b|\(\s*select\b", re.IGNORECASE)
_SECOND_LOOK = (
    "(This query found nothing: {sql}\nCheck its joins, values and date formats. Keep every condition that "
    "is asked for. If it is right, repeat it.\n) {query}"
)


def data_router(
    llm: LLM,
    executor: SQLExecutor,
    *,
    metadata: Metadata | None = None,
    examples: ExampleSource = (),
    embed: Embed | None = None,
    today: date | None = None,
    output_format: Format = "altair",
    default: Any = None,
    timeout: float | None = None,
) -> RouterAgent:
    """An agent that answers questions about the executor's tables, usually in one model call.

    Its `output` is the rows, or a text if no query was needed. If the question asks for a chart, that
    is in `artifacts`.

    Args:
        metadata: As for `SQLGeneratorAction`, as are `examples`, `embed` and `today`.
        output_format: The chart's form, as for `PlotAction`.
        default: As for `RouterAgent`: what answers if the query cannot be written or run.
        timeout: Seconds for the whole answer.
    """
    if not isinstance(executor, SQLExecutor):
        raise DefinitionError(f"executor is a {type(executor).__name__}. Give a SQLExecutor.")
    if output_format not in FORMATS:
        raise DefinitionError(f"output_format is {output_format!r}. Choose from: {', '.join(FORMATS)}.")
    generator = SQLGeneratorAction(
        llm, executor, metadata=metadata, examples=examples, embed=embed, today=today
    )
    chain = _Chain(generator, executor, output_format)
    return RouterAgent([Route(chain, match=lambda query: True)], default=default, timeout=timeout)


class _Chain(Driver):
    """The driver that runs the generator, the executor and the plotter in turn."""

    reports = False
    name = "data_router"

    def __init__(self, generator: SQLGeneratorAction, executor: SQLExecutor, output_format: str) -> None:
        super().__init__(generator)
        self._executor = executor
        self._format = output_format

    def job(self, run: Run, question: Question, wait: Waiter) -> Job[Outcome]:
        """The work of answering one question."""

        async def work() -> Outcome:
            output = await ainvoke(self.agent, {"query": _in_context(question)}, wait=wait)
            if output.grade == SQL:
                sql = output.output_value
                output = await ainvoke(self._executor, {"sql_query": sql}, wait=wait)
                if _found_nothing(output) and _MAY_MISS.search(sql) and len(run.steps) < 2:
                    output = await self._second_look(_in_context(question), sql, wait) or output
                if output.ok and output.output_value and wants_chart(question.query):
                    await self._draw(run, question.query, output, wait)
            run.answer_came_from(None)  # No model's reply is the answer as it stands.
            return outcome_of(run, output)

        return wait.job(work)

    async def _second_look(self, query: str, sql: str, wait: Waiter) -> ActionOutput | None:
        """The rows of another query, if the model finds a fault in one that found nothing."""
        again = await ainvoke(self.agent, {"query": _SECOND_LOOK.format(sql=sql, query=query)}, wait=wait)
        if again.grade != SQL or again.output_value.rstrip(";").split() == sql.rstrip(";").split():
            return None
        output = await ainvoke(self._executor, {"sql_query": again.output_value}, wait=wait)
        if not output.ok:
            return None
        note = f"A first query found nothing, and was rewritten. {output.note or ''}".strip()
        return ActionOutput(self._executor.name, output.output_value, note=note)

    async def _draw(self, run: Run, query: str, found: ActionOutput, wait: Waiter) -> None:
        """The rows are the answer even if this fails. After a repair, the columns' types choose the chart."""
        plotter = PlotOfCutRows if says_rows_are_cut(found.note) else PlotAction
        plot = plotter(self.agent.llm if len(run.steps) < 2 else None)
        arguments = {"query": query, "dataset": found.output_value, "output_format": self._format}
        await ainvoke(plot, arguments, wait=wait)


def _found_nothing(output: ActionOutput) -> bool:
    """Whether there is no row, or only the NULL that an aggregate gives for no rows."""
    rows = output.output_value
    return output.ok and len(rows) <= 1 and all(value is None for row in rows for value in row.values())


def _in_context(question: Question) -> str:
    """The query after the latest turns, without which "and for Mali?" means nothing.

    An answer that came from a query is recalled as that query, which the next one can build on.
    """
    turns, sql = [], None
    for turn in question.history:
        if not isinstance(turn, Mapping) or turn.get("role") not in ("user", "assistant"):
            continue
        if turn.get("tool_calls"):
            sql = _query_in(turn["tool_calls"]) or sql
        elif turn["role"] == "assistant" and sql:
            turns.append(f"assistant: {sql[:_RECALLED_SQL_CHARS]}")
            sql = None
        elif isinstance(turn.get("content"), str):
            turns.append(f"{turn['role']}: {turn['content'][:_RECALLED_CHARS]}")
            sql = None
    if not turns:
        return question.query
    return "\n".join(["(After this conversation:", *turns[-_RECALLED_TURNS:], f") {question.query}"])


def _query_in(calls: list[Any]) -> str | None:
    try:
        return str(json.loads(calls[-1]["function"]["arguments"])["sql_query"])
    except (LookupError, TypeError, ValueError):
        return None
