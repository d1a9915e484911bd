"""What a route can lead to: an action, a plan, or an agent or function of the query."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Iterable
from functools import partial
from typing import Any

from portact.agents.builtin import as_toolkit
from portact.agents.planning.checks import check
from portact.agents.planning.execution import DEFAULT_CONCURRENCY
from portact.agents.planning.placeholders import filled, placeholders
from portact.agents.planning.plan import Plan, PlanResult
from portact.agents.route_reply import RouteReply, Wording
from portact.calls.media import split_media
from portact.calls.output import ActionOutput
from portact.calls.path import ainvoke
from portact.calls.spec import parameters_of
from portact.concurrency.job import Job
from portact.concurrency.waiting import Waiter
from portact.errors import ActionError, DefinitionError
from portact.guard.driver import Driver, Outcome, Question
from portact.guard.drivers import FunctionDriver, driver_for, outcome_of
from portact.models.llm import LLM
from portact.run.run import Run
from portact.schema.inline import inline
from portact.schema.names import tool_name
from portact.schema.walk import Schema
from portact.text.rendering import render
from portact.tools.action import BaseAction
from portact.types.records import ToolCall

NO_ARGUMENTS: Schema = {"type": "object", "properties": {}, "additionalProperties": False}


class Target(ABC):
    """The destination of a route.

    Attributes:
        name: What the router's model calls it.
        needs_model: It cannot run without the router's model.
    """

    name: str
    needs_model = False
    _reply: RouteReply | None = None
    _error_reply: RouteReply | None = None

    @abstractmethod
    def driver(self, arguments: Any, llm: LLM | None) -> Driver:
        """What answers one query, given the arguments from the rule or from the model."""

    def schema(self) -> Schema:
        """The arguments that a model is asked for."""
        return NO_ARGUMENTS

    def unfilled(self, groups: Collection[str]) -> list[str]:
        """The required arguments that none of a rule's named groups fills."""
        return []

    def takes_query_as(self, name: str) -> bool:
        """Whether this argument, if it is the only one left, is given the whole query."""
        return False

    def check_arguments(self, arguments: Any) -> None:  # noqa: B027  By default they are not used.
        """Raise `ValueError` if a model's arguments do not fit."""

    def _set_replies(self, reply: Wording | None, error_reply: Wording | None, names: list[str]) -> None:
        label = f"Route to {self.name!r}: "
        if reply is not None:
            self._reply = RouteReply(reply, f"{label}reply", "result", names)
        if error_reply is not None:
            self._error_reply = RouteReply(error_reply, f"{label}error_reply", "error", names)


class ActionTarget(Target):
    """Answers by calling one action."""

    def __init__(self, action: BaseAction, reply: Wording | None, error_reply: Wording | None) -> None:
        self._action, self.name = action, action.tool_name
        self._parameters = parameters_of(action)
        self._set_replies(reply, error_reply, list(self._parameters.names))

    def driver(self, arguments: Any, llm: LLM | None) -> Driver:
        return WorkDriver(self._action.name, partial(self._answer, arguments))

    def schema(self) -> Schema:
        return inline(self._parameters.exported(), self._action.name)

    def unfilled(self, groups: Collection[str]) -> list[str]:
        parameters = self._parameters
        known = {name: name for name in parameters.names} | {a: n for n, a in parameters.aliases.items()}
        if unknown := [group for group in groups if group not in known]:
            raise DefinitionError(
                f"Route to {self._action.name!r}: the group {unknown[0]!r} is no parameter of it. "
                f"Name groups after: {', '.join(parameters.names) or 'nothing, as it has no parameters'}."
            )
        given = {known[group] for group in groups}
        return [name for name in parameters.schema.get("required", ()) if name not in given]

    def takes_query_as(self, name: str) -> bool:
        schema = self._action.parameters["properties"].get(name)
        is_text = isinstance(schema, dict) and schema.get("type") == "string"
        return is_text and not schema.keys() & {"enum", "format"}

    def check_arguments(self, arguments: Any) -> None:
        try:
            self._parameters.bind(arguments)
        except ActionError as error:
            raise ValueError(str(error)) from None

    async def _answer(self, arguments: Any, run: Run, question: Question, wait: Waiter) -> Outcome:
        earlier_calls = len(run.tool_calls)
        output = await ainvoke(self._action, arguments, wait=wait)
        run.answer_came_from(None)  # A reply that the action got from a model is not the answer.
        calls = run.tool_calls[earlier_calls:]  # Empty if the arguments were refused.
        values = self._values(calls[0]) if calls else {}
        if output.ok and self._reply is not None:
            return Outcome(await self._reply.write(values | {"result": output.output_value}, wait), output)
        if output.ok:
            return plain_outcome(run, output, output)
        if self._error_reply is not None and calls and _is_expected_error(self._action, output):
            return Outcome(
                await self._error_reply.write(values | {"error": output.output_value}, wait), output
            )
        return outcome_of(run, output)

    def _values(self, call: ToolCall) -> dict[str, Any]:
        """The arguments as the action got them, which an approver may have changed."""
        names = dict(zip(self._parameters.keywords, self._parameters.names, strict=True))
        return {names.get(key, key): value for key, value in (call.validated_arguments or {}).items()}


class PlanTarget(Target):
    """Answers by running a plan, whose placeholders are its arguments."""

    name = "plan"

    def __init__(
        self, plan: Plan, actions: Iterable[Any], reply: Wording | None, error_reply: Wording | None
    ) -> None:
        if not plan.steps:
            raise DefinitionError("This route's plan has no steps. Add one.")
        self._steps, self._actions = plan.model_copy(deep=True).steps, as_toolkit(actions)
        self._placeholders = placeholders(self._steps)
        check(self._steps, self._actions, finished=self._placeholders)
        self.needs_model = any(step.action is None for step in self._steps)
        self._set_replies(reply, error_reply, [*self._placeholders, *(step.id for step in self._steps)])

    def driver(self, arguments: Any, llm: LLM | None) -> Driver:
        return WorkDriver(self.name, partial(self._answer, arguments, llm))

    def schema(self) -> Schema:
        properties = {name: {"type": "string"} for name in self._placeholders}
        return NO_ARGUMENTS | {"properties": properties, "required": self._placeholders}

    def unfilled(self, groups: Collection[str]) -> list[str]:
        if unknown := [group for group in groups if group not in self._placeholders]:
            raise DefinitionError(
                f"Route to a plan: the group {unknown[0]!r} is no placeholder of it. "
                f'Write {{"$step": "{unknown[0]}"}} where its text goes, and give no step that id.'
            )
        return [name for name in self._placeholders if name not in groups]

    def check_arguments(self, arguments: Any) -> None:
        if not self._placeholders:
            return
        given = arguments if isinstance(arguments, dict) else {}
        if not all(isinstance(given.get(name), str | int | float) for name in self._placeholders):
            raise ValueError(f'"arguments" needs a text for each of: {", ".join(self._placeholders)}')
        check(filled(self._steps, given), self._actions)

    async def _answer(
        self, arguments: Any, llm: LLM | None, run: Run, question: Question, wait: Waiter
    ) -> Outcome:
        given = {name: arguments[name] for name in self._placeholders if name in arguments}
        plan = Plan(steps=filled(self._steps, given))
        done = await plan._run(self._actions, None, DEFAULT_CONCURRENCY, llm, question.query, wait)
        run.answer_came_from(None)
        values = given | {id: done[id] for id in done}
        if done.ok and self._reply is not None:
            return Outcome(await self._reply.write(values | {"result": done.output}, wait), done)
        if done.ok:
            return plain_outcome(run, done.outputs[plan.steps[-1].id], done)
        id, failure = next((id, output) for id, output in done.outputs.items() if not output.ok)
        if self._error_reply is not None and self._error_says_all(run, done):
            return Outcome(
                await self._error_reply.write(values | {"error": failure.output_value}, wait), done
            )
        raise ActionError(f"Step {id!r} failed: {failure.text.removeprefix('Error: ')}")

    def _error_says_all(self, run: Run, done: PlanResult) -> bool:
        """Whether each failure is an action's own error, and no side effect would go unmentioned."""
        for call in run.tool_calls:
            if call.validated_arguments is None and call.status == "failed":
                return False
            if call.is_side_effect and call.status in ("ok", "unknown"):
                return False
        return all(
            step.action is not None and _is_expected_error(self._actions[step.action], done.outputs[step.id])
            for step in self._steps
            if step.id in done.failed
        )


class AgentTarget(Target):
    """Hands the query to an agent or a function."""

    def __init__(self, agent: Any, reply: Wording | None, error_reply: Wording | None) -> None:
        self._driver = agent if isinstance(agent, Driver) else driver_for(agent)
        self.name = tool_name(self._driver.name)
        if error_reply is not None:
            raise DefinitionError(
                f"Route to {self.name!r}: error_reply is for an action or a plan. Leave it out."
            )
        if reply is not None and not isinstance(self._driver, FunctionDriver):
            raise DefinitionError(f"Route to {self.name!r}: an agent words its own answer. Leave reply out.")
        self._set_replies(reply, None, ["query"])

    def driver(self, arguments: Any, llm: LLM | None) -> Driver:
        if self._reply is None:
            return self._driver
        return WorkDriver(self._driver.name, partial(self._answer, self._reply))

    async def _answer(self, reply: RouteReply, run: Run, question: Question, wait: Waiter) -> Outcome:
        job = self._driver.job(run, question, wait)
        with run.on_stop(job.cancel):
            await wait.run(job)
        outcome = job.future.result()
        if outcome.paused or outcome.output is None:
            return outcome
        answer = await reply.write({"query": question.query, "result": outcome.output}, wait)
        return Outcome(answer, outcome.native)


class WorkDriver(Driver):
    """Answers by awaiting one function."""

    reports = False

    def __init__(self, name: str, work: Callable[[Run, Question, Waiter], Awaitable[Outcome]]) -> None:
        super().__init__(work)
        self._name = name

    @property
    def name(self) -> str:
        return self._name

    def job(self, run: Run, question: Question, wait: Waiter) -> Job[Outcome]:
        return wait.job(partial(self.agent, run, question, wait))


def plain_outcome(run: Run, output: ActionOutput, native: Any) -> Outcome:
    """A successful call's value as the answer. The engine streams text, so any other value is sent here."""
    value = output.output_value
    if value is None:  # It took effect, which is no empty answer.
        return Outcome(output.note or f"{output.action_name} is done.", native)
    if run.has_listeners and not isinstance(value, str) and not output.artifact:
        run.on_text(render(split_media(value)[0]))
    return Outcome(value, native)


def _is_expected_error(action: BaseAction, output: ActionOutput) -> bool:
    """Whether the action raised `ActionError` and had no effect. An agent's describes an internal failure."""
    return isinstance(output.error, ActionError) and not output.is_unknown and not action._is_agent
