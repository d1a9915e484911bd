"""Runs a Pydantic AI agent for the guard."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, UsageLimits
from pydantic_ai.agent import AbstractAgent, WrapperAgent
from pydantic_ai.capabilities import ReinjectSystemPrompt
from pydantic_ai.exceptions import OutputTokenLimitExceeded, RunTimedOut, UsageLimitExceeded
from pydantic_ai.messages import (
    ModelRequest,
    ModelResponse,
    RetryPromptPart,
    SystemPromptPart,
    TextPart,
    UserPromptPart,
)

from portact.adapter.driver import said
from portact.concurrency.executors import RunExecutor, prepare_loop
from portact.concurrency.job import Job
from portact.concurrency.waiting import Waiter
from portact.errors import DefinitionError
from portact.frameworks import is_pause
from portact.guard.driver import Driver, Outcome, Question
from portact.models.clients import prepare_client, reachable
from portact.run.run import Run
from portact.schema.payload import as_dict
from portact.types.records import StopReason
from portact_adapters.pydantic_ai.reporter import Delegation, Reporter, StreamingReporter

_THREADS = RunExecutor()
_OWN_LIMITS: dict[str, StopReason] = {
    "request_limit": "max_steps",
    "tool_calls_limit": "max_tool_calls",
    "cost_limit": "max_cost",
}


class PydanticAIDriver(Driver):
    def __init__(self, agent: AbstractAgent[Any, Any]) -> None:
        super().__init__(agent)
        parts = list(reachable(agent))
        for part in parts:
            prepare_client(part)
        own = agent
        while isinstance(own, WrapperAgent):
            own = own.wrapped
        self._delegates = [part for part in parts if issubclass(type(part), Agent) and part is not own]

    @staticmethod
    def drives(agent: Any) -> bool:
        return isinstance(agent, AbstractAgent)

    def job(self, run: Run, question: Question, wait: Waiter) -> Job[Outcome]:
        return Job(partial(self._run, run, question))

    def resuming(self, question: Question, paused: Outcome, answer: Any) -> Question:
        if isinstance(answer, bool):
            if paused.output.calls:
                raise DefinitionError("The agent waits for the results of calls. Give DeferredToolResults.")
            answer = paused.output.build_results(
                approvals={c.tool_call_id: answer for c in paused.output.approvals}
            )
        if not isinstance(answer, DeferredToolResults):
            raise DefinitionError(f"The answer is {answer!r}. Give True, False or DeferredToolResults.")
        options = {**question.options, "deferred_tool_results": answer}
        return replace(question, history=paused.native.all_messages(), options=options)

    def plain_history(self, history: Sequence[Any]) -> Sequence[Any]:
        return [turn for message in history for turn in _plain(message)]

    async def _run(self, run: Run, question: Question) -> Outcome:
        prepare_loop()
        options = _options(run, question)
        if deferred := options.get("deferred_tool_results"):
            _report_results(run, deferred, question.history)
        try:
            with self.agent.using_thread_executor(_THREADS), ExitStack() as overrides:
                for delegate in self._delegates:  # A run's capabilities do not reach agents in its tools.
                    capabilities = [*delegate.root_capability.capabilities, Delegation(run)]
                    overrides.enter_context(delegate.override(capabilities=capabilities))
                result = await self.agent.run(None if deferred else question.query, **options)
        except Exception as error:
            if is_pause(error):
                raise
            run.refuse(_reason(error, run), error)
        return Outcome(result.output, result, paused=isinstance(result.output, DeferredToolRequests))


def _options(run: Run, question: Question) -> dict[str, Any]:
    options = {"infer_name": False, "deps": run.deps, **question.options}
    reporter = (StreamingReporter if run.streaming else Reporter)(run)
    options["capabilities"] = [*(options.get("capabilities") or ()), reporter]
    if question.history:
        options["message_history"] = [each for message in question.history for each in _native(message)]
        if any(isinstance(message, Mapping) for message in question.history):
            options["capabilities"].append(ReinjectSystemPrompt())  # With a history, the agent adds none.
    if (steps := run.limits.max_steps) is not None and steps > (UsageLimits().request_limit or 0):
        options.setdefault("usage_limits", UsageLimits(request_limit=None))
    return options


def _report_results(run: Run, deferred: DeferredToolResults, history: Sequence[Any]) -> None:
    """Calls that were run elsewhere pass no hook."""
    last = next((message for message in reversed(history) if isinstance(message, ModelResponse)), None)
    for call in last.tool_calls if last else ():
        if call.tool_call_id in deferred.calls:
            result = deferred.calls[call.tool_call_id]
            record = run.before_tool(call.tool_name, as_dict(call.args))
            run.after_tool(record, result, failed=isinstance(result, Exception | RetryPromptPart))


def _reason(error: Exception, run: Run) -> StopReason:
    if isinstance(error, UsageLimitExceeded):
        return next((reason for name, reason in _OWN_LIMITS.items() if name in str(error)), "max_tokens")
    if isinstance(error, RunTimedOut):
        return "timeout"
    reply = run.last_reply
    if isinstance(error, OutputTokenLimitExceeded) or (reply is not None and reply.truncated):
        return "truncated"
    return "empty_answer" if reply is not None and not reply.calls and not reply.text.strip() else "error"


def _native(message: Any) -> list[Any]:
    if not isinstance(message, Mapping):
        return [message]
    role, text = said(message)
    if not text:
        return []
    if role == "assistant":
        return [ModelResponse([TextPart(text)])]
    return [ModelRequest([SystemPromptPart(text) if role == "system" else UserPromptPart(text)])]


def _plain(message: Any) -> list[Any]:
    if isinstance(message, ModelResponse):
        return [{"role": "assistant", "content": message.text}] if message.text else []
    if not isinstance(message, ModelRequest):
        return [message]
    asked = (part.content for part in message.parts if isinstance(part, UserPromptPart))
    return [{"role": "user", "content": content} for content in asked if isinstance(content, str)]
