"""Runs a Pydantic AI agent for the guard."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, RetryPromptPart, UsageLimits
from pydantic_ai.agent import AbstractAgent, WrapperAgent
from pydantic_ai.capabilities import ReinjectSystemPrompt
from pydantic_ai.exceptions import OutputTokenLimitExceeded, RunTimedOut, UsageLimitExceeded
from pydantic_ai.messages import ModelRequest, ModelResponse, SystemPromptPart, TextPart, UserPromptPart

from portact import ResumeError
from portact.adapter import Driver, FrameworkDriver, Message, Outcome, Question, Run, StopReason
from portact.adapter.runtime import RunExecutor, prepare_client, reachable
from portact.adapter.values import as_dict
from portact_adapters.pydantic_ai.reporter import Delegation, Reporter, StreamingReporter

_THREADS = RunExecutor()
_OWN_LIMITS: dict[str, StopReason] = {
    "request_limit": "max_steps",
    "tool_calls_limit": "max_tool_calls",
    "cost_limit": "max_cost",
}


class PydanticAIDriver(FrameworkDriver):
    """Runs an agent with one more capability, which reports to the guard."""

    agent_types = AbstractAgent
    stop_reasons = {RunTimedOut: "timeout", OutputTokenLimitExceeded: "truncated"}

    def __init__(self, agent: AbstractAgent[Any, Any]) -> None:
        Driver.__init__(self, agent)  # The walk below prepares the clients too.
        parts = list(reachable(agent))
        for part in parts:
            prepare_client(part)
        own = agent
        while isinstance(own, WrapperAgent):
            own = own.wrapped
        self._delegates = [part for part in parts if issubclass(type(part), Agent) and part is not own]

    async def arun(self, run: Run, question: Question) -> Outcome:
        options = self._options(run, question)
        if deferred := options.get("deferred_tool_results"):
            _report_results(run, deferred, question.history)
        with self.agent.using_thread_executor(_THREADS), ExitStack() as overrides:
            for delegate in self._delegates:  # A run's capabilities do not reach agents in its tools.
                capabilities = [*delegate.root_capability.capabilities, Delegation(run)]
                overrides.enter_context(delegate.override(capabilities=capabilities))
            result = await self.agent.run(None if deferred else question.query, **options)
        return Outcome(result.output, result, paused=isinstance(result.output, DeferredToolRequests))

    def stop_reason(self, error: Exception) -> StopReason | None:
        if isinstance(error, UsageLimitExceeded):  # Only its message says which limit it was.
            return next((reason for name, reason in _OWN_LIMITS.items() if name in str(error)), "max_tokens")
        return super().stop_reason(error)

    def resuming(self, question: Question, paused: Outcome, answer: Any) -> Question:
        if isinstance(answer, bool):
            if paused.output.calls:
                raise ResumeError("The agent waits for the results of calls. Give DeferredToolResults.")
            approvals = {call.tool_call_id: answer for call in paused.output.approvals}
            answer = paused.output.build_results(approvals=approvals)
        if not isinstance(answer, DeferredToolResults):
            raise ResumeError(f"The answer is {answer!r}. Give True, False or DeferredToolResults.")
        asked = {call.tool_call_id for call in (*paused.output.approvals, *paused.output.calls)}
        if not answer.approvals.keys() <= asked:
            raise ResumeError("These results are for another pause. Build them from this one's output.")
        return replace(question, history=paused.native.all_messages(), resume=answer)

    def from_message(self, message: Message) -> Any:
        if message.role == "assistant":
            return ModelResponse([TextPart(message.text)])
        part = SystemPromptPart if message.role == "system" else UserPromptPart
        return ModelRequest([part(message.text)])

    def to_messages(self, native: Any) -> Iterator[Message]:
        if isinstance(native, ModelResponse):
            yield Message("assistant", native.text)
        for part in native.parts:
            if isinstance(part, UserPromptPart) and isinstance(part.content, str):
                yield Message("user", part.content)

    def _options(self, run: Run, question: Question) -> dict[str, Any]:
        options = {"infer_name": False, "deps": run.deps, **question.options}
        if question.resume is not None:
            options["deferred_tool_results"] = question.resume
        reporter = StreamingReporter(run) if run.streaming else Reporter(run)
        options["capabilities"] = [*(options.get("capabilities") or ()), reporter]
        if question.history:
            options["message_history"] = self.native_history(question.history)
        if any(isinstance(message, Mapping) for message in question.history):
            options["capabilities"].append(ReinjectSystemPrompt())  # With a history, the agent adds none.
        if (run.limits.max_steps or 0) > (UsageLimits().request_limit or 0):
            options.setdefault("usage_limits", UsageLimits(request_limit=None))
        return options


def _report_results(run: Run, deferred: DeferredToolResults, history: Sequence[Any]) -> None:
    """Report the calls that were run elsewhere, which pass no hook."""
    last = next((message for message in reversed(history) if isinstance(message, ModelResponse)), None)
    for call in last.tool_calls if last else ():
        if call.tool_call_id in deferred.calls:
            result = deferred.calls[call.tool_call_id]
            report = run.tool_call(call.tool_name, as_dict(call.args), call_id=call.tool_call_id)
            report.result(result, failed=isinstance(result, Exception | RetryPromptPart))
