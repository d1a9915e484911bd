"""Finding the driver for an agent, and the drivers for portact's own agents and for plain functions."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from portact.calls.output import ActionOutput
from portact.concurrency.job import Job, is_async
from portact.concurrency.waiting import Waiter
from portact.errors import ActionError, DefinitionError
from portact.frameworks import adapters_for
from portact.guard.agent import Agent, resume_request
from portact.guard.driver import Driver, Outcome, Question
from portact.run.run import Run
from portact.tools.action import BaseAction
from portact.types.messages import Message
from portact.types.results import RunResult


def driver_for(agent: Any) -> Driver:
    """The driver for a framework's agent, one of portact's, a function, or an object with `run`."""
    if isinstance(agent, Agent):
        return OwnDriver(agent)
    for adapter in adapters_for(agent):
        driver: Driver | None = adapter.driver(agent)
        if driver is not None:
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
    """Runs one of portact's agents, which starts a request of its own inside the caller's run."""

    agent: Agent
    reports = False

    def __init__(self, agent: Agent) -> None:
        super().__init__(agent)
        self.output_type = agent._output_type

    def job(self, run: Run, question: Question, wait: Waiter) -> Job[Outcome]:
        async def work() -> Outcome:
            if question.resume is None:
                return outcome_of(run, await self.agent._answer(question, wait))
            paused, answer = question.resume
            return outcome_of(run, await resume_request(paused, answer, wait))

        return wait.job(work)

    def resuming(self, question: Question, paused: Outcome, answer: Any) -> Question:
        return replace(question, resume=(paused.native, answer))

    def check_question(self, question: Question) -> None:
        self.agent._check(question)

    def stored_history(self, question: Question) -> Job[list[Message]] | None:
        first = self.agent._first_driver()
        return None if first is None else first.stored_history(question)

    def saved_options(self, options: Mapping[str, Any]) -> dict[str, Any]:
        first = self.agent._first_driver()
        return {} if first is None else first.saved_options(options)

    def plain_history(self, history: Sequence[Any]) -> Sequence[Any]:
        first = self.agent._first_driver()
        return history if first is None else first.plain_history(history)


class FunctionDriver(Driver):
    """Runs a function of the query, sync or async. It gets `history`, `deps` and `media` if it names them."""

    reports = False

    def __init__(self, agent: Any, function: Callable[..., Any]) -> None:
        super().__init__(agent)
        self._function = function
        self._wanted: set[str] = set()
        self._media_has_default = False
        with suppress(ValueError):  # Some built-ins have no signature.
            parameters = inspect.signature(function).parameters
            self._wanted = {"history", "deps", "media"} & parameters.keys()
            if "media" in parameters:
                self._media_has_default = parameters["media"].default is not inspect.Parameter.empty

    def job(self, run: Run, question: Question, wait: Waiter) -> Job[Outcome]:
        wanted = {name: getattr(question, name) for name in self._wanted}
        # The function may have a `media` parameter for a purpose of its own.
        if self._media_has_default and not question.media:
            del wanted["media"]
        call = partial(self._function, question.query, **{**wanted, **question.options})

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
    """What a function or an agent returned, as an outcome. A failed output or result stops the run."""
    if isinstance(value, ActionOutput):
        if not value.ok:
            raise ActionError(value.text.removeprefix("Error: "))
        return Outcome(value.output_value, value)
    if not isinstance(value, RunResult):
        return Outcome(value, value)
    if value.status == "failed":
        run.refuse(value.stop_reason or "error", value.error or "the agent failed")
    return Outcome(value.output, value, paused=value.status == "paused")
