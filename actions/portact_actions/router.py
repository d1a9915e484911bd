"""`data_router`: a question goes to the generator, its SQL to the executor, and the rows to the plotter."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from portact.agents.route import Route
from portact.agents.router import RouterAgent
from portact.calls.path import ainvoke
from portact.concurrency.job import Job
from portact.concurrency.waiting import Waiter
from portact.errors import DefinitionError
from portact.guard.driver import Driver, Outcome, Question
from portact.guard.drivers import outcome_of
from portact.models.llm import LLM
from portact.run.run import Run
from portact_actions.chart_words import wants_chart
from portact_actions.executor import SQLExecutor
from portact_actions.generator import SQL, Metadata, SQLGeneratorAction
from portact_actions.plot import PlotAction
from portact_actions.plot.formats import FORMATS, Format

_RECALLED_TURNS = 6
_RECALLED_CHARS = 500


def data_router(
    llm: LLM,
    executor: SQLExecutor,
    *,
    metadata: Metadata | None = None,
    output_format: Format = "altair",
    default: Any = None,
    timeout: float | None = None,
) -> RouterAgent:
    """An agent that answers questions about the executor's tables, in one or two model calls.

    Its `output` is the rows, or a text if no query was needed. If the question asks for a chart, that
    is in `artifacts`.

    Args:
        metadata: As for `SQLGeneratorAction`.
        output_format: The chart's form, as for `PlotAction`.
        default: As for `RouterAgent`: what answers if the query cannot be written or run.
        timeout: Seconds for the whole answer.
    """
    if not isinstance(executor, SQLExecutor):
        raise DefinitionError(f"executor is a {type(executor).__name__}. Give a SQLExecutor.")
    if output_format not in FORMATS:
        raise DefinitionError(f"output_format is {output_format!r}. Choose from: {', '.join(FORMATS)}.")
    chain = _Chain(SQLGeneratorAction(llm, executor, metadata=metadata), executor, output_format)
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
                output = await ainvoke(self._executor, {"sql_query": output.output_value}, wait=wait)
                if output.ok and output.output_value and wants_chart(question.query):
                    await self._draw(run, question.query, output.output_value, wait)
            run.answer_came_from(None)  # No model's reply is the answer as it stands.
            return outcome_of(run, output)

        return wait.job(work)

    async def _draw(self, run: Run, query: str, rows: list[dict[str, Any]], wait: Waiter) -> None:
        """The rows are the answer even if this fails. After a repair, the columns' types choose the chart."""
        plot = PlotAction(self.agent.llm if len(run.steps) < 2 else None)
        await ainvoke(plot, {"query": query, "dataset": rows, "output_format": self._format}, wait=wait)


def _in_context(question: Question) -> str:
    """The query after the latest turns, without which "and for Mali?" means nothing."""
    turns = [
        f"{turn['role']}: {turn['content'][:_RECALLED_CHARS]}"
        for turn in question.history
        if isinstance(turn, Mapping)
        and turn.get("role") in ("user", "assistant")
        and isinstance(turn.get("content"), str)
    ]
    if not turns:
        return question.query
    return "\n".join(["(After this conversation:", *turns[-_RECALLED_TURNS:], f") {question.query}"])
