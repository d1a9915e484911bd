"""A driver for whatever can answer a query: a framework's agent, one of ours, or a function."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from portact.adapter import adapters_for
from portact.agents.base import Agent
from portact.agents.driver import Driver, Outcome, Question
from portact.agents.result import RunResult
from portact.core.action import BaseAction
from portact.core.job import Job, is_async
from portact.core.output import ActionOutput
from portact.core.run import Run
from portact.core.waiting import Waiter
from portact.errors import ActionError, DefinitionError


def driver_for(agent: Any) -> Driver:
    if isinstance(agent, Agent):
        return OwnDriver(agent)
    for adapter in adapters_for(agent):
        if driver := adapter.driver(agent):
            return driver
    if isinstance(agent, BaseAction):
        raise DefinitionError(f"{agent!r} takes arguments, not a query. Put it in a Route of a RouterAgent.")
    if inspect.isclass(agent):
        raise DefinitionError(f"{agent.__name__} is a class. Pass an instance of it.")
    # A callable that makes up any attribute, as a mock or a proxy does, has no `run` of its own.
    is_function = callable(agent) and inspect.getattr_static(agent, "run", None) is None
    function = agent if is_function else getattr(agent, "run", None)
    if not callable(function):
        raise DefinitionError(
            f"A {type(agent).__name__} cannot answer a query. Give an agent, or a function of the query."
        )
    return FunctionDriver(agent, function)


class OwnDriver(Driver):
    """One of portact's agents. It reports to a run of its own, below the caller's."""

    reports = False

    def job(self, run: Run, question: Question, wait: Waiter) -> Job[Outcome]:
        async def work() -> Outcome:
            if paused := question.options.get("_paused"):
                return outcome_of(run, await self.agent._resume(*paused, wait))
            inner = Run(parent=run, deps=question.deps, history=question.history)
            return outcome_of(run, await self.agent._serve(inner, question, wait))

        return wait.job(work)

    def resuming(self, question: Question, paused: Outcome, answer: Any) -> Question:
        if not hasattr(self.agent, "_resume"):
            return super().resuming(question, paused, answer)
        return replace(question, options={"_paused": (paused.native, answer)})

    def plain_history(self, history: Sequence[Any]) -> Sequence[Any]:
        inner: Driver | None = getattr(self.agent, "_driver", None)
        return history if inner is None else inner.plain_history(history)


class FunctionDriver(Driver):
    """A function of the query, sync or async. It is given `history` and `deps` if it names them."""

    reports = False

    def __init__(self, agent: Any, function: Callable[..., Any]) -> None:
        super().__init__(agent)
        self._function = function
        self._wanted: set[str] = set()
        with suppress(ValueError):  # Some built-ins have no signature.
            self._wanted = {"history", "deps"} & inspect.signature(function).parameters.keys()

    def job(self, run: Run, question: Question, wait: Waiter) -> Job[Outcome]:
        wanted = {name: getattr(question, name) for name in self._wanted}
        call = partial(self._function, question.query, **wanted, **question.options)

        async def finish(pending: Callable[[], Awaitable[Any]]) -> Outcome:
            return outcome_of(run, await pending())

        async def work() -> Outcome:
            [value] = await wait.call(lambda: [call()])  # In a list, so that a coroutine comes back as it is.
            if not inspect.isawaitable(value):
                return outcome_of(run, value)
            rest: Job[Outcome] = Job(partial(finish, lambda: value))
            with run.on_stop(rest.cancel):
                await wait.run(rest)
            return rest.future.result()

        return Job(partial(finish, call)) if is_async(self._function) else wait.job(work)


def outcome_of(run: Run, value: Any) -> Outcome:
    """A returned value as an answer. Our own results can say that they are none."""
    if isinstance(value, ActionOutput):
        if not value.ok:
            raise ActionError(value.text.removeprefix("Error: "))
        return Outcome(value.output_value, value)
    if not isinstance(value, RunResult):
        return Outcome(value, value)
    if value.status == "failed":
        run.refuse(value.stop_reason or "error", value.error or "the agent failed")
    return Outcome(value.output, value, paused=value.status == "paused")
