"""Reports a CrewAI agent's model requests, tool calls and refusals to a run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from threading import get_ident
from typing import Any

from crewai import events
from crewai.events.stream_context import add_stream_sink, reset_stream_sinks
from crewai.hooks.dispatch import InterceptionPoint, get_scoped_hooks, scoped_hooks
from crewai.tools.tool_failure import ToolFailure
from crewai.types.usage_metrics import UsageMetrics
from crewai.utilities.agent_utils import extract_tool_call_info
from crewai.utilities.i18n import I18N_DEFAULT

from portact.adapter import AskedCall, Reply, Run, ToolReport
from portact.adapter.runtime import exempt_thread_from_join
from portact.adapter.values import render
from portact_adapters.crewai._compat import check_overrides
from portact_adapters.crewai.llm import ExactTools, offered_tools, with_mixin
from portact_adapters.crewai.tool import action_tool

# CrewAI's only sign that a hook has denied a call.
_DENIED = "Tool execution blocked by hook."


def reporting_model(llm: Any, run: Run, *, talks_to_user: bool) -> Any:
    """A copy of a CrewAI model that reports its requests to `run`, and its text if that is for the user."""
    check_overrides(llm, streaming=run.streaming)
    model = with_mixin(llm, _ReportingModel)
    vars(model).update(_run=run, _was_streaming=llm.stream, _talks_to_user=talks_to_user)
    # A Bedrock model drops its tool calls when it streams.
    model.stream = (model.stream or run.streaming) and type(llm).__name__ != "BedrockCompletion"
    return model


class _ReportingModel(ExactTools):
    _run: Run
    _was_streaming: bool | None
    _talks_to_user: bool

    def call(self, messages: Any, tools: Any = None, *args: Any, **kwargs: Any) -> Any:
        with self._request(messages, tools, kwargs) as read:
            return read(super().call(messages, tools, *args, **kwargs))

    async def acall(self, messages: Any, tools: Any = None, *args: Any, **kwargs: Any) -> Any:
        with self._request(messages, tools, kwargs) as read:
            return read(await super().acall(messages, tools, *args, **kwargs))

    def on_chunk(self, chunk: str, *, is_call: bool) -> bool:
        self._run.check()
        if self._talks_to_user and not is_call and self.supports_function_calling():  # type: ignore[attr-defined]
            self._run.on_text(chunk)  # Any other model mixes its reasoning into the text.
        return bool(self._was_streaming)  # Otherwise CrewAI would start printing every chunk.

    @contextmanager
    def _request(self, messages: Any, tools: Any, options: dict[str, Any]) -> Iterator[Callable[[Any], Any]]:
        last_text = messages[-1].get("content") if isinstance(messages, list) else None
        if last_text == I18N_DEFAULT.errors("force_final_answer"):
            self._run.refuse("max_steps", "the agent reached its own limit, and would have made up an answer")
        names = {name: _shown_name(tool, name) for name, tool in offered_tools(options).items()}
        reply = Reply()
        request = self._run.model_request(getattr(self, "model", "unknown"), messages, tools=names.values())
        try:
            with _receiving_events(partial(_read_usage, reply)):
                yield partial(_read_answer, reply, names)
        except Exception:
            request.reply(reply if reply.input_tokens else None)
            raise
        request.reply(reply)
        if reply.calls and not tools:  # CrewAI would give the calls' `repr` as the answer.
            self._run.refuse("error", "the model called a tool, but was offered none")


def _read_usage(reply: Reply, source: Any, event: Any) -> None:
    if isinstance(event, events.LLMCallCompletedEvent):
        reply.finish_reason = event.finish_reason
        if usage := UsageMetrics.from_provider_dict(event.usage):
            reply.input_tokens, reply.output_tokens = usage.prompt_tokens, usage.completion_tokens
            reply.cached_tokens = usage.cached_prompt_tokens


def _read_answer(reply: Reply, names: dict[str, str], answer: Any) -> Any:
    if isinstance(answer, list):
        calls = filter(None, map(extract_tool_call_info, answer))
        reply.calls = [AskedCall(names.get(name, name), sent, id=call_id) for call_id, name, sent in calls]
    elif answer is not None:
        reply.text = render(answer)
    return answer


def _shown_name(tool: Any, in_snake_case: str) -> str:
    """The name under which the model was shown the tool."""
    return str(getattr(action_tool(tool), "name", in_snake_case))


@contextmanager
def _receiving_events(sink: Callable[[Any, Any], None]) -> Iterator[None]:
    """Pass `sink` each event of the block at once. The event bus would call a listener later."""
    token = add_stream_sink(sink)
    try:
        yield
    finally:
        reset_stream_sinks(token)


class AgentReporter:
    """Reports tool calls and guardrails. Hooks get no call id, so a call is known by its thread and agent."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._reports: dict[tuple[int, int], ToolReport] = {}
        self._raised: set[ToolReport] = set()
        self._guardrail_failed = False

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Report what happens inside the block."""
        hooks = {point: list(get_scoped_hooks(point)) for point in InterceptionPoint}
        hooks[InterceptionPoint.PRE_TOOL_CALL].append(self._before_tool)
        hooks[InterceptionPoint.POST_TOOL_CALL].append(self._after_tool)
        try:
            with scoped_hooks(hooks), _receiving_events(self._on_event):
                yield
        except Exception as error:
            if self._guardrail_failed:  # CrewAI has no class of exception for it.
                self._run.refuse("blocked", error)
            raise

    def _before_tool(self, context: Any) -> None:
        # The hook is also called for unknown tools, and for other agents that run inside a tool.
        model = getattr(context.agent, "llm", None)
        if context.tool is None or getattr(model, "_run", None) is not self._run:
            return
        exempt_thread_from_join()
        name, reply = _shown_name(context.tool, context.tool_name), self._run.last_reply
        report = self._run.tool_call(name, dict(context.tool_input), in_reply=bool(reply and reply.calls))
        self._reports[get_ident(), id(context.agent)] = report

    def _after_tool(self, context: Any) -> None:
        if isinstance(context.raw_tool_result, str) and context.raw_tool_result.startswith(_DENIED):
            self._run.note_denied_call()
        if report := self._reports.pop((get_ident(), id(context.agent)), None):
            failed = report in self._raised or isinstance(context.raw_tool_result, ToolFailure)
            report.result(context.tool_result, failed=failed)

    def _on_event(self, source: Any, event: Any) -> None:
        report = self._reports.get((get_ident(), id(getattr(source, "agent", source))))
        if isinstance(event, events.LLMGuardrailCompletedEvent):
            self._guardrail_failed = not event.success
        elif isinstance(event, events.LLMCallStartedEvent):
            self._guardrail_failed = False  # The agent tries again.
        elif report and isinstance(event, events.ToolUsageFinishedEvent):
            self._raised.discard(report)  # CrewAI tried the tool again, and it returned.
        elif report and isinstance(event, events.ToolUsageErrorEvent):
            self._raised.add(report)
            if isinstance(event.error, Exception) and self._run.is_blocked_by(event.error):
                report.error(event.error)
