"""Runs an ADK agent, workflow, app or runner for the guard."""

import sys
from collections.abc import Iterable, Mapping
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
from google.adk.plugins import BasePlugin, PluginManager
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService, Session
from google.adk.workflow import BaseNode, FunctionNode
from google.genai import types
from pydantic import BaseModel

from portact import ResumeError, UnsupportedVersion
from portact.adapter import FrameworkDriver, Job, Message, Outcome, Paused, PendingApproval, Question, Run
from portact.adapter.runtime import reachable
from portact.adapter.values import INTERRUPTED, decode
from portact.policies import Decision
from portact_adapters.google_adk import _compat, messages, sessions
from portact_adapters.google_adk.messages import text_of, unwrapped
from portact_adapters.google_adk.reporter import NO_CONTENT, Reporter
from portact_adapters.google_adk.tool import ActionTool, is_error

_CONFIRMATION = "adk_request_confirmation"


class GoogleADKDriver(FrameworkDriver):
    """Runs the agent on a copy of its runner, with one more plugin that reports to the run."""

    agent_types = (BaseNode, App, Runner)
    may_refuse_history = True
    stop_reasons = {LlmCallsLimitExceededError: "max_steps"}

    def __init__(self, agent: BaseNode | App | Runner) -> None:
        super().__init__(agent)
        if isinstance(agent, Runner):
            self._runner = agent
        else:
            app = agent if isinstance(agent, App) else App(name="portact", root_agent=agent)
            self._runner = Runner(app=app, session_service=InMemorySessionService())
        # A workflow's nodes read no earlier calls. It starts again, and the ledger answers them.
        self.can_continue = isinstance(self._runner.agent, BaseAgent)
        self.output_type = getattr(self._runner.agent, "output_schema", None)
        self._agent_names = [part.name for part in reachable(agent) if issubclass(type(part), BaseAgent)]
        if "litellm" not in sys.modules and any(issubclass(type(part), LiteLlm) for part in reachable(agent)):
            _ = LiteLlm("openai/gpt-4o").capabilities  # ADK imports LiteLLM now, and not under a deadline.

    @property
    def name(self) -> str:
        return self._runner.agent.name

    async def arun(self, run: Run, question: Question) -> Outcome:
        runner, resume_options, saved = question.resume or (self._runner_for(question), {}, None)
        query = messages.user_content(question.new_messages[0])
        options = {"new_message": query, **question.options, **resume_options}
        session = await self._open_session(runner, options, question, saved)
        options |= {"user_id": session.user_id, "session_id": session.id}
        progress = [] if question.resume else await self._continue(runner, session, question, options)
        if run.streaming:
            config = options.get("run_config") or RunConfig()
            options["run_config"] = config.model_copy(update={"streaming_mode": StreamingMode.SSE})
        runner_copy, events = copy(runner), []
        # The reporter goes first, as ADK skips the plugins behind one that returns a value.
        runner_copy.plugin_manager = PluginManager([Reporter(run, progress), *runner.plugin_manager.plugins])
        with _sync_functions_in_threads(runner):
            async with aclosing(runner_copy.run_async(**options)) as stream:
                async for event in stream:
                    if event.partial:
                        run.on_text(text_of(event.content))
                    else:
                        events.append(event)
        # Long-running calls with no result are confirmations, sign-ins and questions.
        open_calls = sessions.open_calls(events)
        if waiting := [call for at, call in open_calls if call.id in (at.long_running_tool_ids or ())]:
            return Paused(waiting, events, state=(runner, await _stored_session(runner, options)))
        return Outcome(_answer(run, events, runner.agent), events)

    def action_named(self, name: str) -> Any:
        """Only ADK runs the callbacks that see a result, so with any the model is asked to call again."""
        return None if any(map(_sees_results, reachable(self._runner))) else super().action_named(name)

    def resuming(self, question: Question, paused: Any, answer: Any) -> Question:
        calls, (runner, session) = paused.output, paused.state
        if isinstance(answer, bool) and all(call.name == _CONFIRMATION for call in calls):
            answer = types.UserContent([_response(call, confirmed=answer) for call in calls])
        if not isinstance(answer, types.Content):
            raise ResumeError(f"The answer is {answer!r}. Give a Content, or for confirmations a bool.")
        return replace(question, resume=(runner, {"session_id": session.id, "new_message": answer}, None))

    def save_pause(self, question: Question, paused: Any) -> tuple[Any, list[PendingApproval]] | None:
        calls, (_, session) = paused.output, paused.state
        if any(call.name != _CONFIRMATION for call in calls):  # A request to sign in holds secrets.
            return None
        approvals = []
        for call in calls:
            original = call.args["originalFunctionCall"]
            approvals.append(PendingApproval(call.id, original["name"], original.get("args") or {}))
        try:
            return session.model_dump_json(exclude_none=True), approvals
        except ValueError:  # Its state is not JSON.
            return None

    def resume_saved(self, question: Question, saved: Any, answers: Mapping[str, Any]) -> Question:
        session, parts = Session.model_validate_json(saved), []
        for call_id, answer in answers.items():
            # ADK would run the call with its first arguments, so an approval with edits counts as a refusal.
            is_confirmed = isinstance(answer, Decision) and answer.approved and not answer.arguments
            parts.append(
                _response(types.FunctionCall(id=call_id, name=_CONFIRMATION), confirmed=is_confirmed)
            )
        options = {"session_id": session.id, "new_message": types.UserContent(parts)}
        return replace(question, resume=(self._runner_for(question), options, session))

    def saved_options(self, options: Mapping[str, Any]) -> dict[str, Any]:
        return {name: options[name] for name in ("user_id", "session_id") if name in options}

    def stored_history(self, question: Question) -> Job[list[Message]] | None:
        async def read() -> list[Message]:
            session = await _stored_session(self._runner, question.options)
            return sessions.conversation(session.events) if session else []

        return Job(read) if question.options.get("session_id") else None

    def settling(self, question: Question, answer: str | None) -> Job[None] | None:
        has_session = question.options.get("session_id")
        return Job(partial(self._close_session, question, answer)) if has_session else None

    def from_message(self, message: Message) -> Event:
        return next(iter(self.from_messages([message])))

    def from_messages(self, turns: list[Message]) -> Iterable[Event]:
        return messages.to_events(turns, self._agent_names, self.name)

    def to_messages(self, native: Event | types.Content) -> Iterable[Message]:
        content = native.content if isinstance(native, Event) else native
        return messages.to_messages(content) if content else ()

    async def _continue(
        self, runner: Runner, session: Session, question: Question, options: dict[str, Any]
    ) -> list[Event]:
        """Set the session and `options` up to go on after the calls so far. Returns the events to add."""
        progress = list(self.from_messages(list(question.progress)))
        if not (earlier := sessions.earlier_events(session.events, question)):
            if progress and progress[-1].author != self.name:  # ADK starts the agent that spoke last.
                await runner.session_service.append_event(session, Event(author=progress[-1].author))
            return progress
        if progress:
            *others, last = sessions.final_results(earlier, progress)
            for event in others:
                await runner.session_service.append_event(session, event)
            options["new_message"] = last.content
        elif isinstance(runner.agent, LlmAgent):  # Only this kind can start with no message.
            options |= {"new_message": None, "invocation_id": earlier[0].invocation_id}
        return []

    def _runner_for(self, question: Question) -> Runner:
        """The runner for a request. One that names no user and no session leaves no conversation behind."""
        runner = copy(self._runner)
        if not question.options.keys() & {"user_id", "session_id"}:
            runner.session_service = InMemorySessionService()
        return runner

    async def _open_session(
        self, runner: Runner, options: Any, question: Question, saved: Session | None = None
    ) -> Session:
        """The session that `options` name if it exists, or else a new one with `saved` or the history."""
        if found := await _stored_session(runner, options):
            return found
        service = runner.session_service
        session = await service.create_session(**_session_key(runner, options))
        for turn in saved.events if saved else self.native_history(question.history):
            await service.append_event(session, self._as_event(turn))
        return session

    async def _close_session(self, question: Question, answer: str | None) -> None:
        """Give every open call a result, and add the answer that the user was given instead."""
        session = await self._open_session(self._runner, question.options, question)
        ending: list[Event | types.Content] = []
        for event, call in sessions.open_calls(session.events):
            content = types.UserContent([_response(call, error=INTERRUPTED)])
            ending.append(Event(author=event.author, branch=event.branch, content=content))
        if answer is not None:
            asked = [text_of(event.content) for event in session.events if event.author == "user"]
            if asked[-1:] != [question.query]:  # The agent was never started.
                ending.append(messages.user_content(question.new_messages[0]))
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


def _sees_results(part: Any) -> bool:
    """Whether this is an agent or a plugin with a callback for tools' results."""
    kind = type(part)
    if issubclass(kind, BasePlugin) and kind is not Reporter:
        return kind.after_tool_callback is not BasePlugin.after_tool_callback
    return issubclass(kind, LlmAgent) and bool(part.after_tool_callback)


def _session_key(runner: Runner, options: Mapping[str, Any]) -> dict[str, Any]:
    user_id = options.get("user_id", "user")
    return {"app_name": runner.app_name, "user_id": user_id, "session_id": options.get("session_id")}


async def _stored_session(runner: Runner, options: Mapping[str, Any]) -> Session | None:
    key = _session_key(runner, options)
    return await runner.session_service.get_session(**key) if key["session_id"] else None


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
