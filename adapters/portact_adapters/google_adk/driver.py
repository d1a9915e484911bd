"""Runs an ADK agent, workflow, app or runner for the guard."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, aclosing, nullcontext
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

from google.adk.agents import BaseAgent, LlmAgent, RunConfig
from google.adk.agents.invocation_context import LlmCallsLimitExceededError
from google.adk.agents.run_config import StreamingMode  # type: ignore[attr-defined]
from google.adk.apps import App
from google.adk.events import Event
from google.adk.models.lite_llm import LiteLlm
from google.adk.plugins import PluginManager
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService, Session
from google.adk.workflow import BaseNode, FunctionNode
from google.genai import types
from pydantic import BaseModel

from portact import ResumeError, UnsupportedVersion
from portact.adapter import FrameworkDriver, Job, Message, Outcome, Paused, Question, Run
from portact.adapter.runtime import reachable
from portact.adapter.values import INTERRUPTED, decode
from portact_adapters.google_adk import _compat
from portact_adapters.google_adk.reporter import NO_CONTENT, Reporter, text_of
from portact_adapters.google_adk.tool import ActionTool, is_error, unwrapped


class GoogleADKDriver(FrameworkDriver):
    """Runs the agent on a copy of its runner, with one more plugin that reports to the run."""

    agent_types = (BaseNode, App, Runner)
    stop_reasons = {LlmCallsLimitExceededError: "max_steps"}

    def __init__(self, agent: BaseNode | App | Runner) -> None:
        super().__init__(agent)
        if isinstance(agent, Runner):
            self._runner = agent
        else:
            app = agent if isinstance(agent, App) else App(name="portact", root_agent=agent)
            self._runner = Runner(app=app, session_service=InMemorySessionService())
        if "litellm" not in sys.modules and any(issubclass(type(part), LiteLlm) for part in reachable(agent)):
            _ = LiteLlm("openai/gpt-4o").capabilities  # ADK imports LiteLLM now, and not under a deadline.

    @property
    def name(self) -> str:
        return self._runner.agent.name

    async def arun(self, run: Run, question: Question) -> Outcome:
        runner, resume_options = question.resume or (self._runner_for(question), {})
        options = {"new_message": types.UserContent(question.query), **question.options, **resume_options}
        session = await self._open_session(runner, options, question)
        options |= {"user_id": session.user_id, "session_id": session.id}
        if run.streaming:
            config = options.get("run_config") or RunConfig()
            options["run_config"] = config.model_copy(update={"streaming_mode": StreamingMode.SSE})
        runner_copy, events = copy(runner), []
        # The reporter goes first, as ADK skips the plugins behind one that returns a value.
        runner_copy.plugin_manager = PluginManager([Reporter(run), *runner.plugin_manager.plugins])
        with _sync_functions_in_threads(runner):
            async with aclosing(runner_copy.run_async(**options)) as stream:
                async for event in stream:
                    if event.partial:
                        run.on_text(text_of(event.content))
                    else:
                        events.append(event)
        # Long-running calls with no result are confirmations, sign-ins and questions.
        waiting = [call for at, call in _open_calls(events) if call.id in (at.long_running_tool_ids or ())]
        if waiting:
            return Paused(waiting, events, state=(runner, session.id))
        return Outcome(_answer(run, events, runner.agent), events)

    def resuming(self, question: Question, paused: Any, answer: Any) -> Question:
        calls, (runner, session_id) = paused.output, paused.state
        if isinstance(answer, bool) and all(call.name == "adk_request_confirmation" for call in calls):
            answer = types.UserContent([_response(call, confirmed=answer) for call in calls])
        if not isinstance(answer, types.Content):
            raise ResumeError(f"The answer is {answer!r}. Give a Content, or for confirmations a bool.")
        return replace(question, resume=(runner, {"session_id": session_id, "new_message": answer}))

    def settling(self, question: Question, answer: str | None) -> Job[None] | None:
        has_session = question.options.get("session_id")
        return Job(partial(self._close_session, question, answer)) if has_session else None

    def from_message(self, message: Message) -> types.Content:
        return (types.ModelContent if message.role == "assistant" else types.UserContent)(message.text)

    def to_messages(self, native: Event | types.Content) -> Iterator[Message]:
        content = native.content if isinstance(native, Event) else native
        if content is not None:
            yield Message("assistant" if content.role == "model" else "user", text_of(content))

    def _runner_for(self, question: Question) -> Runner:
        """The runner for a request. One that names no user and no session leaves no conversation behind."""
        runner = copy(self._runner)
        if not question.options.keys() & {"user_id", "session_id"}:
            runner.session_service = InMemorySessionService()
        return runner

    async def _open_session(self, runner: Runner, options: Any, question: Question) -> Session:
        """The session that `options` name if it exists, or else a new one that holds the history."""
        service, session_id = runner.session_service, options.get("session_id")
        key = {"app_name": runner.app_name, "user_id": options.get("user_id", "user")}
        if session_id and (found := await service.get_session(**key, session_id=session_id)):
            return found
        session = await service.create_session(**key, session_id=session_id)
        for turn in self.native_history(question.history):
            await service.append_event(session, self._as_event(turn))
        return session

    async def _close_session(self, question: Question, answer: str | None) -> None:
        """Give every open call a result, and add the answer that the user was given instead."""
        session = await self._open_session(self._runner, question.options, question)
        ending: list[Event | types.Content] = []
        for event, call in _open_calls(session.events):
            content = types.UserContent([_response(call, error=INTERRUPTED)])
            ending.append(Event(author=event.author, branch=event.branch, content=content))
        if answer is not None:
            asked = [text_of(event.content) for event in session.events if event.author == "user"]
            if asked[-1:] != [question.query]:  # The agent was never started.
                ending.append(types.UserContent(question.query))
            ending.append(types.ModelContent(answer))
        for turn in ending:
            await self._runner.session_service.append_event(session, self._as_event(turn))

    def _as_event(self, turn: Event | types.Content) -> Event:
        if isinstance(turn, Event):
            return turn
        return Event(author=self.name if turn.role == "model" else "user", content=turn)


def _sync_functions_in_threads(runner: Runner) -> AbstractContextManager[None]:
    """Keep sync code off the event loop. An agent whose tools are all actions can do without."""
    try:
        return _compat.sync_functions_in_threads()
    except UnsupportedVersion:
        for part in reachable(runner):
            tools = part.tools if isinstance(part, LlmAgent) else ()
            if isinstance(part, FunctionNode) or not all(isinstance(tool, ActionTool) for tool in tools):
                raise
        return nullcontext()


def _open_calls(events: list[Event]) -> list[tuple[Event, types.FunctionCall]]:
    """Each call that has no result, with its event."""
    answered = {result.id for event in events for result in event.get_function_responses()}
    return [
        (event, call) for event in events for call in event.get_function_calls() if call.id not in answered
    ]


def _response(call: types.FunctionCall, **fields: Any) -> types.Part:
    return types.Part(function_response=types.FunctionResponse(id=call.id, name=call.name, response=fields))


def _answer(run: Run, events: list[Event], root: BaseNode) -> Any:
    """The last output among the events. ADK reports a failed model turn as one more event."""
    if run.last_reply is not None and run.last_reply.truncated:
        return None
    for event in reversed(events):
        if event.error_code == NO_CONTENT:
            return None
        if event.error_code:
            run.refuse("error", f"{event.error_code}: {event.error_message}")
        if event.output is not None:
            return event.output
        if event.content is None or not event.is_final_response():
            continue
        # A tool that skips the summary answers with its own result. `exit_loop` has none.
        results = event.get_function_responses()
        if results and is_error(results[-1].response):
            run.refuse("error", "the answer was a tool's error message")
        output = unwrapped(results[-1].response) if results else text_of(event.content)
        if output is not None:
            return _validated(output, root.find_agent(event.author) if isinstance(root, BaseAgent) else None)
    return None


def _validated(output: Any, author: BaseAgent | None) -> Any:
    """The answer as an instance of its author's `output_schema`. ADK itself gives only the text."""
    schema = getattr(author, "output_schema", None)
    if isinstance(output, str) and isinstance(schema, type) and issubclass(schema, BaseModel):
        return schema.model_validate(decode(output))
    return output
