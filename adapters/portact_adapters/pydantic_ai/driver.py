"""Runs a Pydantic AI agent for the guard."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import reduce
from operator import or_
from types import UnionType
from typing import Any, Union, get_args, get_origin

from pydantic_ai import (
    Agent,
    DeferredToolRequests,
    DeferredToolResults,
    NativeOutput,
    PromptedOutput,
    RetryPromptPart,
    ToolApproved,
    ToolOutput,
    UsageLimits,
)
from pydantic_ai.agent import AbstractAgent, WrapperAgent
from pydantic_ai.capabilities import ReinjectSystemPrompt
from pydantic_ai.exceptions import OutputTokenLimitExceeded, RunTimedOut, UsageLimitExceeded
from pydantic_ai.messages import ModelResponse

from portact import ResumeError
from portact.adapter import (
    FrameworkDriver,
    Job,
    Message,
    Outcome,
    Paused,
    PendingApproval,
    Question,
    Run,
    StopReason,
)
from portact.adapter.runtime import RunExecutor, reachable
from portact.adapter.values import as_dict
from portact_adapters.pydantic_ai import deferred
from portact_adapters.pydantic_ai.messages import from_native, native_content, to_native, with_calls_answered
from portact_adapters.pydantic_ai.reporter import Delegation, Reporter, StreamingReporter
from portact_adapters.pydantic_ai.result_hooks import is_result_hook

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
    can_continue = True

    def __init__(self, agent: AbstractAgent[Any, Any]) -> None:
        super().__init__(agent)
        parts = list(reachable(agent))
        own = agent
        while isinstance(own, WrapperAgent):
            own = own.wrapped
        self._delegates = [part for part in parts if issubclass(type(part), Agent) and part is not own]
        kinds = [kind for kind in _output_types(agent.output_type) if kind is not DeferredToolRequests]
        if kinds != [str] and all(isinstance(kind, type) for kind in kinds):
            self.output_type = reduce(or_, kinds)

    async def arun(self, run: Run, question: Question) -> Outcome:
        options = self._options(run, question)
        if results := options.get("deferred_tool_results"):
            _report_results(run, results, question.history)
        with self.agent.using_thread_executor(_THREADS), ExitStack() as overrides:
            for delegate in self._delegates:  # A run's capabilities do not reach agents in its tools.
                capabilities = [*delegate.root_capability.capabilities, Delegation(run)]
                overrides.enter_context(delegate.override(capabilities=capabilities))
            try:
                result = await self.agent.run(**options)
            except deferred.Deferred as pause:
                return Paused(pause.requests, state=pause.messages)
        if isinstance(result.output, DeferredToolRequests):
            return Paused(result.output, result, state=result.all_messages())
        return Outcome(result.output, result)

    def check_question(self, question: Question) -> None:
        super().check_question(question)
        for turn in question.history:
            if isinstance(turn, Mapping) and isinstance(turn.get("content"), list):
                native_content(Message.from_dict(turn))

    def stop_reason(self, error: Exception) -> StopReason | None:
        if isinstance(error, UsageLimitExceeded):  # Only its message says which limit it was.
            return next((reason for name, reason in _OWN_LIMITS.items() if name in str(error)), "max_tokens")
        return super().stop_reason(error)

    def action_named(self, name: str) -> Any:
        """Only the agent runs its hooks and toolsets, so with the user's own the model is asked again."""
        return None if any(map(is_result_hook, reachable(self.agent))) else super().action_named(name)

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

    def save_pause(self, question: Question, paused: Any) -> tuple[Any, list[PendingApproval]]:
        return deferred.save(paused.output, paused.state)

    def resume_saved(self, question: Question, saved: Any, answers: Mapping[str, Any]) -> Question:
        messages, results = deferred.load(saved, answers)
        return replace(question, history=messages, resume=results)

    def saved_options(self, options: Mapping[str, Any]) -> dict[str, Any]:
        saved = {name: options[name] for name in ("conversation_id", "user_id") if name in options}
        if (conversation := options.get("conversation")) is not None:
            saved["conversation_id"] = conversation.conversation_id
        return saved

    def stored_history(self, question: Question) -> Job[list[Message]] | None:
        conversation = question.options.get("conversation")
        given = () if question.history else question.options.get("message_history") or ()
        if conversation is None and not given:
            return None
        earlier = () if conversation is None else conversation.messages
        return Job(lambda: [message for native in (*earlier, *given) for message in from_native(native)])

    def from_messages(self, messages: list[Message]) -> Iterator[Any]:
        return to_native(messages)

    def to_messages(self, native: Any) -> Iterator[Message]:
        return from_native(native)

    def _input(self, question: Question, options: Mapping[str, Any]) -> tuple[Any, list[Any]]:
        """The prompt, if the model's next reply comes straight after it, and the messages before that."""
        if question.resume is not None:
            return None, list(question.history)
        conversation = options.get("conversation")
        earlier = (
            self.native_history(question.stored_history) if conversation is None else conversation.messages
        )
        is_read_already = conversation is None and question.stored_history
        given = question.history or (() if is_read_already else options.get("message_history") or ())
        history = [*earlier, *self.native_history(given)]
        if options.get("deferred_tool_results"):
            return None, history
        history = with_calls_answered(history)
        if question.progress:
            return None, [*history, *self.native_history(question.new_messages)]
        return native_content(question.new_messages[0]), history

    def _options(self, run: Run, question: Question) -> dict[str, Any]:
        options = {"infer_name": False, "deps": run.deps, **question.options}
        if question.resume is not None:
            options["deferred_tool_results"] = question.resume
        options["user_prompt"], messages = self._input(question, options)
        if (conversation := options.get("conversation")) is None:
            options["message_history"] = messages or None
        elif messages != conversation.messages:
            options["conversation"] = replace(conversation, messages=messages, deferred_tool_requests=None)
        reporter = StreamingReporter(run) if run.streaming else Reporter(run)
        options["capabilities"] = [*(options.get("capabilities") or ()), reporter]
        has_dicts = any(isinstance(turn, Mapping) for turn in question.history)
        if has_dicts or question.progress or question.stored_history:
            options["capabilities"].append(ReinjectSystemPrompt())  # With a history, the agent adds none.
        output_types = _output_types(options.get("output_type") or self.agent.output_type)
        if run.journal is not None and DeferredToolRequests not in output_types:
            options["capabilities"].append(deferred.PauseOnDeferral())
        if (run.limits.max_steps or 0) > (UsageLimits().request_limit or 0):
            options.setdefault("usage_limits", UsageLimits(request_limit=None))
        return options


def _output_types(spec: Any) -> list[Any]:
    """The alternatives in an agent's `output_type`."""
    if isinstance(spec, list | tuple):
        return [kind for each in spec for kind in _output_types(each)]
    if get_origin(spec) in (Union, UnionType):
        return list(get_args(spec))
    if isinstance(spec, NativeOutput | PromptedOutput):
        return _output_types(spec.outputs)
    return _output_types(spec.output) if isinstance(spec, ToolOutput) else [spec]


def _report_results(run: Run, results: DeferredToolResults, history: Sequence[Any]) -> None:
    """Report the calls that were refused or run elsewhere, which pass no hook."""
    in_ledger = {call.id for call in run.tool_calls if call.is_action}  # It refuses these to a fallback.
    for call_id, answer in results.approvals.items():
        if answer is not True and not isinstance(answer, ToolApproved) and call_id not in in_ledger:
            run.note_denied_call()
    last = next((message for message in reversed(history) if isinstance(message, ModelResponse)), None)
    for call in last.tool_calls if last else ():
        if call.tool_call_id in results.calls:
            result = results.calls[call.tool_call_id]
            report = run.tool_call(call.tool_name, as_dict(call.args), call_id=call.tool_call_id)
            report.result(result, failed=isinstance(result, Exception | RetryPromptPart))
