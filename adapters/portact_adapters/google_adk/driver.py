"""Runs an ADK agent, workflow, app or runner for the guard."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from typing import Any

from google.adk.agents import BaseAgent, RunConfig
from google.adk.agents.invocation_context import LlmCallsLimitExceededError
from google.adk.agents.run_config import StreamingMode  # type: ignore[attr-defined]
from google.adk.apps import App
from google.adk.events import Event
from google.adk.models.lite_llm import LiteLlm, _ensure_litellm_imported
from google.adk.plugins import PluginManager
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.adk.utils._sync_runner import use_executor_for_sync_callables
from google.adk.workflow import BaseNode
from google.genai import types
from pydantic import BaseModel, TypeAdapter

from portact.concurrency.executors import RunExecutor, prepare_loop
from portact.concurrency.job import Job
from portact.concurrency.waiting import Waiter
from portact.errors import DefinitionError
from portact.guard.driver import Driver, Outcome, Question
from portact.models.clients import prepare_client, reachable
from portact.run.run import Run
from portact.schema.payload import decode
from portact_adapters.google_adk.reporter import Reporter, text_of
from portact_adapters.google_adk.sessions import close_session, open_session, plain
from portact_adapters.google_adk.tool import as_read, is_error

_THREADS = RunExecutor()
_USER = "user"
_CONFIRMATION = "adk_request_confirmation"


class _Paused(Outcome):
    carried: dict[str, Any]
    """The options that lead back to the paused session."""


class GoogleADKDriver(Driver):
    def __init__(self, agent: BaseNode | App | Runner) -> None:
        super().__init__(agent)
        if isinstance(agent, Runner):
            self._runner = agent
        else:
            app = agent if isinstance(agent, App) else App(name="portact", root_agent=agent)
            self._runner = Runner(app=app, session_service=InMemorySessionService())
        for part in reachable(agent):
            prepare_client(part)
            if issubclass(type(part), LiteLlm):
                _ensure_litellm_imported()  # It takes seconds, which no deadline should pay for.

    @staticmethod
    def drives(agent: Any) -> bool:
        return isinstance(agent, BaseNode | App | Runner)

    @property
    def name(self) -> str:
        return self._runner.agent.name

    def job(self, run: Run, question: Question, wait: Waiter) -> Job[Outcome]:
        return Job(partial(self._run, run, question))

    def resuming(self, question: Question, paused: Outcome, answer: Any) -> Question:
        assert isinstance(paused, _Paused)
        if isinstance(answer, bool) and all(call.name == _CONFIRMATION for call in paused.output):
            answer = types.UserContent([_verdict(call, answer) for call in paused.output])
        if not isinstance(answer, types.Content):
            raise DefinitionError(
                f"The answer is {answer!r}. Give True or False for confirmations, or else a Content."
            )
        return replace(question, options={**question.options, **paused.carried, "new_message": answer})

    def settling(self, question: Question, answer: str | None) -> Job[None] | None:
        if not (session_id := question.options.get("session_id")):
            return None

        async def settle() -> None:
            user_id = question.options.get("user_id", _USER)
            session = await open_session(self._runner, user_id, session_id, question.history)
            await close_session(self._runner, session, question.query, answer)

        return Job(settle)

    def plain_history(self, history: Sequence[Any]) -> Sequence[Any]:
        return [turn for message in history for turn in plain(message)]

    async def _run(self, run: Run, question: Question) -> Outcome:
        prepare_loop()
        options = {"user_id": _USER, "new_message": types.UserContent(question.query), **question.options}
        base = options.pop("_runner", None) or self._runner_for(question)
        session = await open_session(base, options["user_id"], options.get("session_id"), question.history)
        options["session_id"] = session.id
        events = await _events(_reporting(base, run), run, options)
        if waiting := _waiting(events):
            paused = _Paused(waiting, events, paused=True)
            paused.carried = {"_runner": base, "session_id": session.id}
            return paused
        return Outcome(_answer(run, events, base.agent), events)

    def _runner_for(self, question: Question) -> Runner:
        """A run that names no user and no session leaves no conversation behind."""
        if question.options.keys() & {"user_id", "session_id"}:
            return self._runner
        runner = copy.copy(self._runner)
        runner.session_service = InMemorySessionService()
        return runner


def _reporting(runner: Runner, run: Run) -> Runner:
    """First in line, as a plugin that returns a value silences those behind it."""
    twin = copy.copy(runner)
    twin.plugin_manager = PluginManager([Reporter(run), *runner.plugin_manager.plugins])
    return twin


async def _events(runner: Runner, run: Run, options: dict[str, Any]) -> list[Event]:
    if run.streaming:
        config = options.get("run_config") or RunConfig()
        options = {**options, "run_config": config.model_copy(update={"streaming_mode": StreamingMode.SSE})}
    try:
        with use_executor_for_sync_callables(_THREADS):  # Otherwise a sync tool blocks the loop.
            async with aclosing(runner.run_async(**options)) as events:
                return [event async for event in events if not event.partial]
    except LlmCallsLimitExceededError as error:
        run.refuse("max_steps", error)


def _waiting(events: list[Event]) -> list[types.FunctionCall]:
    """The long-running calls that have no result: confirmations, sign-ins and questions."""
    answered = {result.id for event in events for result in event.get_function_responses()}
    return [
        call
        for event in events
        for call in event.get_function_calls()
        if call.id in (event.long_running_tool_ids or ()) and call.id not in answered
    ]


def _answer(run: Run, events: list[Event], root: BaseNode) -> Any:
    if run.last_reply is not None and run.last_reply.truncated:
        return None
    for event in reversed(events):
        if event.error_code == "MODEL_RETURNED_NO_CONTENT":
            return None
        if event.error_code:  # ADK reports a failed model turn as one more event.
            run.refuse("error", f"{event.error_code}: {event.error_message}")
        if event.output is not None:
            return event.output
        if event.content is not None and (said := _said(event)) is not None:
            return _structured(said, root.find_agent(event.author) if isinstance(root, BaseAgent) else None)
    return None


def _said(event: Event) -> Any:
    """A tool that skips the summary answers with its own result. `exit_loop` has none."""
    if not event.is_final_response():
        return None
    if results := event.get_function_responses():
        return "" if is_error(results[-1].response) else as_read(results[-1].response)
    return text_of(event.content)


def _structured(said: Any, author: BaseAgent | None) -> Any:
    """ADK gives an answer as text, and checks it against `output_schema` only to save it."""
    schema: Any = getattr(author, "output_schema", None)
    is_model = isinstance(schema, type) and issubclass(schema, BaseModel)
    return TypeAdapter(schema).validate_python(decode(said)) if is_model and isinstance(said, str) else said


def _verdict(call: types.FunctionCall, approved: bool) -> types.Part:
    response = types.FunctionResponse(id=call.id, name=call.name, response={"confirmed": approved})
    return types.Part(function_response=response)
