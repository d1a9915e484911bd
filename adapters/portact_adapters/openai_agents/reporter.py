"""Tells a run what an agent of the OpenAI Agents SDK does."""

from __future__ import annotations

from typing import Any

from agents import Agent, Handoff, ItemHelpers, ModelResponse, RunConfig, RunHooks
from agents.models import get_default_model

from portact.run.run import Run
from portact.schema.payload import as_dict
from portact.types.records import Step, ToolCall
from portact.types.replies import AskedCall, Reply
from portact_adapters.openai_agents.models import Watch


class Reporter(RunHooks[Any]):
    """A run takes one set of hooks, one formatter and one filter, so this passes on to the user's own."""

    def __init__(self, run: Run, watch: Watch, config: RunConfig, hooks: RunHooks[Any] | None) -> None:
        self.pending: Step | None = None
        self._run, self._watch, self._config = run, watch, config
        self._hooks = hooks or RunHooks()
        self._calls: dict[Any, ToolCall] = {}
        self._errors: dict[Any, Exception] = {}
        for name in ("on_agent_start", "on_agent_end", "on_handoff"):
            setattr(self, name, getattr(self._hooks, name))

    async def on_llm_start(
        self, context: Any, agent: Agent[Any], system_prompt: str | None, input_items: list[Any]
    ) -> None:
        self._watch.finish_reason = None
        self.pending = self._run.before_request(self._model_of(agent), [system_prompt, input_items])
        await self._hooks.on_llm_start(context, agent, system_prompt, input_items)

    async def on_llm_end(self, context: Any, agent: Agent[Any], response: ModelResponse) -> None:
        await self._hooks.on_llm_end(context, agent, response)
        handoffs = {
            each.tool_name if isinstance(each, Handoff) else Handoff.default_tool_name(each)
            for each in agent.handoffs
        }
        calls = (item for item in response.output if item.type == "function_call")
        self.replied(
            Reply(
                text="".join(ItemHelpers.extract_text(item) or "" for item in response.output),
                calls=[AskedCall(call.name, call.arguments, call.name not in handoffs) for call in calls],
                finish_reason=self._watch.finish_reason,
                input_tokens=response.usage.input_tokens,
                output_tokens=response.usage.output_tokens,
                cached_tokens=response.usage.input_tokens_details.cached_tokens or 0,
            )
        )

    def replied(self, reply: Reply | None) -> None:
        step, self.pending = self.pending, None
        if step is not None:
            self._run.on_reply(step, reply)

    async def on_tool_start(self, context: Any, agent: Agent[Any], tool: Any) -> None:
        arguments = as_dict(getattr(context, "tool_arguments", None))
        self._calls[_key(context, tool)] = self._run.before_tool(tool.name, arguments)
        await self._hooks.on_tool_start(context, agent, tool)

    async def on_tool_end(self, context: Any, agent: Agent[Any], tool: Any, result: object) -> None:
        key = _key(context, tool)
        if (call := self._calls.pop(key, None)) is not None:
            error = self._errors.pop(key, None)
            self._run.after_tool(call, result if error is None else error, failed=error is not None)
        await self._hooks.on_tool_end(context, agent, tool, result)

    def filter_input(self, asked: Any) -> Any:
        """An agent used as a tool inherits this filter but no hooks, so its tokens can only be estimated."""
        if not self._watch.knows(asked.agent) and self._run.is_innermost():
            self._run.on_reply(
                self._run.before_request(self._model_of(asked.agent), asked.model_data), Reply()
            )
        own = self._config.call_model_input_filter
        return asked.model_data if own is None else own(asked)

    def format_error(self, failure: Any) -> Any:
        """Only here does the SDK tell a tool that raised from one that answered."""
        if failure.error is not None:
            self._errors[failure.call_id] = failure.error
        own = self._config.tool_error_formatter
        return None if own is None else own(failure)

    def _model_of(self, agent: Agent[Any]) -> str:
        model = self._config.model or agent.model or get_default_model()
        return model if isinstance(model, str) else str(getattr(model, "model", "unknown"))


def _key(context: Any, tool: Any) -> Any:
    """Shell and computer tools have no call id, and run one at a time."""
    return getattr(context, "tool_call_id", id(tool))
