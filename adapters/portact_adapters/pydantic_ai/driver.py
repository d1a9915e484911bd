"""Runs a Pydantic AI agent for the guard."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic_ai import DeferredToolRequests, DeferredToolResults, UsageLimits
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import ReinjectSystemPrompt
from pydantic_ai.exceptions import OutputTokenLimitExceeded, RunTimedOut, UsageLimitExceeded
from pydantic_ai.messages import ModelRequest, ModelResponse, SystemPromptPart, TextPart, UserPromptPart

from portact.agents.driver import Driver, Outcome, Question
from portact.core.job import Job
from portact.core.records import StopReason
from portact.core.run import Run
from portact.core.waiting import Waiter
from portact.errors import DefinitionError
from portact.guard.clients import prepare_clients
from portact.guard.threads import RunExecutor
from portact_adapters.pydantic_ai.reporter import Reporter, StreamingReporter

_THREADS = RunExecutor()
_OWN_LIMITS: dict[str, StopReason] = {
    "request_limit": "max_steps",
    "tool_calls_limit": "max_tool_calls",
    "cost_limit": "max_cost",
}


class PydanticAIDriver(Driver):
    def __init__(self, agent: AbstractAgent[Any, Any]) -> None:
        super().__init__(agent)
        prepare_clients(agent)

    @staticmethod
    def drives(agent: Any) -> bool:
        return isinstance(agent, AbstractAgent)

    def job(self, run: Run, question: Question, wait: Waiter) -> Job[Outcome]:
        return Job(partial(self._run, run, question))

    def resuming(self, question: Question, paused: Outcome, answer: Any) -> Question:
        if isinstance(answer, bool):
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
        options = {"infer_name": False, "deps": question.deps, **question.options}
        capabilities = [
            *options.get("capabilities", ()),
            (StreamingReporter if run.streaming else Reporter)(run),
        ]
        if question.history:
            options["message_history"] = [_native(message) for message in question.history]
            if any(isinstance(message, Mapping) for message in question.history):
                capabilities.append(ReinjectSystemPrompt())  # With a history, the agent adds none itself.
        if (steps := run.limits.max_steps) is not None and steps > (UsageLimits().request_limit or 0):
            options.setdefault("usage_limits", UsageLimits(request_limit=None))
        prompt = None if "deferred_tool_results" in options else question.query
        try:
            with self.agent.using_thread_executor(_THREADS):
                result = await self.agent.run(prompt, **{**options, "capabilities": capabilities})
        except Exception as error:
            run.refuse(_reason(error, run), error)
        return Outcome(result.output, result, paused=isinstance(result.output, DeferredToolRequests))


def _reason(error: Exception, run: Run) -> StopReason:
    if isinstance(error, UsageLimitExceeded):
        return next((reason for name, reason in _OWN_LIMITS.items() if name in str(error)), "max_tokens")
    if isinstance(error, RunTimedOut):
        return "timeout"
    reply = run.last_reply
    if isinstance(error, OutputTokenLimitExceeded) or (reply is not None and reply.truncated):
        return "truncated"
    return "empty_answer" if reply is not None and not reply.calls and not reply.text.strip() else "error"


def _native(message: Any) -> Any:
    if not isinstance(message, Mapping):
        return message
    role, content = message["role"], message["content"]
    if role == "assistant":
        return ModelResponse([TextPart(content)])
    return ModelRequest([SystemPromptPart(content) if role == "system" else UserPromptPart(content)])


def _plain(message: Any) -> list[Any]:
    if isinstance(message, ModelResponse):
        return [{"role": "assistant", "content": message.text}] if message.text else []
    if not isinstance(message, ModelRequest):
        return [message]
    said = (part.content for part in message.parts if isinstance(part, UserPromptPart))
    return [{"role": "user", "content": content} for content in said if isinstance(content, str)]
