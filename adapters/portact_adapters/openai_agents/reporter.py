"""Reporting to a run what an agent of the OpenAI Agents SDK does."""

from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

from agents import Agent, FunctionTool, Handoff, ItemHelpers, ModelResponse, RunConfig, RunHooks
from agents.models import get_default_model
from agents.tool import maybe_invoke_function_tool_failure_error_function as word_error
from agents.tool import set_function_tool_failure_error_function

from portact.adapter import AskedCall, Reply, RequestReport, Run, ToolReport
from portact.adapter.values import as_dict
from portact_adapters.openai_agents.items import provider_data
from portact_adapters.openai_agents.models import RepairingProvider


class Reporter(RunHooks[Any]):
    """The hooks of one run. A run takes only one set of hooks and one filter, so these call the user's own.

    Attributes:
        request: The latest model request. No hook tells of one that failed.
        error_texts: What the SDK gave the agent for each tool that failed.
    """

    def __init__(self, run: Run, config: RunConfig, hooks: RunHooks[Any] | None) -> None:
        self.provider = RepairingProvider(config.model_provider)
        self.request: RequestReport | None = None
        self.error_texts: list[object] = []
        self._run, self._config, self._hooks = run, config, hooks or RunHooks()
        self._copies: dict[int, tuple[Agent[Any], Agent[Any]]] = {}
        self._tool_names: list[str] = []
        self._calls: dict[Any, ToolReport] = {}
        self._errors: dict[Any, Exception] = {}
        for name in ("on_agent_start", "on_agent_end", "on_handoff"):
            setattr(self, name, getattr(self._hooks, name))

    def copy_agent(self, original: Any) -> Any:
        """This run's copy of an agent or a handoff, which tells us what the hooks do not."""
        if isinstance(original, Handoff):
            handoff = copy(original)
            handoff.on_invoke_handoff = partial(self._hand_off, original)
            return handoff
        if id(original) not in self._copies:
            agent = copy(original)
            self._copies[id(original)] = original, agent
            agent.model = self.provider.wrap(original.model)
            agent.handoffs = [self.copy_agent(each) for each in original.handoffs]
            agent.input_guardrails = self.checked_first(original.input_guardrails)
            agent.get_all_tools = partial(self._list_tools, original)
        return self._copies[id(original)][1]

    def checked_first(self, guardrails: list[Any] | None) -> list[Any]:
        """Input guardrails that end before the model is asked, or a tool or a fallback may outrun them."""
        return [
            replace(
                each,
                guardrail_function=partial(self._check_input, each),
                name=each.get_name(),
                run_in_parallel=False,
            )
            for each in guardrails or ()
        ]

    async def _check_input(self, guardrail: Any, context: Any, agent: Agent[Any], given: Any) -> Any:
        return (await self._verdict(guardrail, agent, given, context)).output

    async def _verdict(self, guardrail: Any, *arguments: Any) -> Any:
        """Run a guardrail. If it fails or runs out of time, no fallback may do what it has not allowed."""
        try:
            with self._run.on_stop(self._run.note_denied_call):
                return await guardrail.run(*arguments)
        except Exception:
            self._run.note_denied_call()
            raise

    async def _hand_off(self, handoff: Handoff[Any, Any], context: Any, arguments: str) -> Any:
        return self.copy_agent(await handoff.on_invoke_handoff(context, arguments))

    async def _list_tools(self, agent: Agent[Any], context: Any) -> list[Any]:
        tools = await agent.get_all_tools(context)
        self._tool_names = [tool.name for tool in tools]
        return [self._noting_errors(tool) if isinstance(tool, FunctionTool) else tool for tool in tools]

    def _noting_errors(self, original: FunctionTool) -> FunctionTool:
        """A copy of a tool that notes its errors. No hook tells a tool that failed from one that answered."""

        def on_error(context: Any, error: Exception) -> Any:
            self._errors[context.tool_call_id] = error
            return word_error(function_tool=original, context=context, error=error)

        def on_timeout(context: Any, error: Exception) -> Any:
            self._errors[context.tool_call_id] = error
            wording = original.timeout_error_function
            return str(error) if wording is None else wording(context, error)

        tool = set_function_tool_failure_error_function(copy(original), on_error)
        tool.timeout_error_function = on_timeout
        if guardrails := original.tool_input_guardrails:
            tool.tool_input_guardrails = [
                replace(each, guardrail_function=partial(self._check_call, each), name=each.get_name())
                for each in guardrails
            ]
        return tool

    async def _check_call(self, guardrail: Any, data: Any) -> Any:
        """Run a tool's input guardrail. No hook tells of a call that one has rejected."""
        verdict = await self._verdict(guardrail, data)
        if verdict.behavior["type"] == "reject_content":
            self._run.note_denied_call()
        return verdict

    def filter_input(self, asked: Any) -> Any:
        """The run's `call_model_input_filter`, to count an agent used as a tool, which has no hooks."""
        if all(asked.agent is not agent for _, agent in self._copies.values()) and self._run.is_innermost():
            self._run.model_request(self._model_name(asked.agent), asked.model_data).reply(Reply())
        users_filter = self._config.call_model_input_filter
        return asked.model_data if users_filter is None else users_filter(asked)

    async def on_llm_start(self, context: Any, agent: Any, system_prompt: Any, input_items: Any) -> None:
        prompt, tools = [system_prompt, input_items], [*self._tool_names, *_handoff_names(agent)]
        self.request = self._run.model_request(self._model_name(agent), prompt, tools=tools)
        await self._hooks.on_llm_start(context, agent, system_prompt, input_items)

    async def on_llm_end(self, context: Any, agent: Agent[Any], response: ModelResponse) -> None:
        await self._hooks.on_llm_end(context, agent, response)
        handoffs = _handoff_names(agent)
        calls = (item for item in response.output if item.type == "function_call")
        reply = Reply(
            text="".join(ItemHelpers.extract_text(item) or "" for item in response.output),
            calls=[AskedCall(c.name, c.arguments, c.name not in handoffs, id=c.call_id) for c in calls],
            input_tokens=response.usage.input_tokens,
            output_tokens=response.usage.output_tokens,
            cached_tokens=response.usage.input_tokens_details.cached_tokens or 0,
            provider_data=provider_data(response.output),
        )
        if self.request is not None:
            self.request.reply(reply)

    async def on_tool_start(self, context: Any, agent: Agent[Any], tool: Any) -> None:
        call_id = getattr(
            context, "tool_call_id", None
        )  # Shell and computer tools have none, and run singly.
        arguments = as_dict(getattr(context, "tool_arguments", None))
        self._calls[call_id or id(tool)] = self._run.tool_call(tool.name, arguments, call_id=call_id)
        await self._hooks.on_tool_start(context, agent, tool)

    async def on_tool_end(self, context: Any, agent: Agent[Any], tool: Any, result: object) -> None:
        key = getattr(context, "tool_call_id", None) or id(tool)
        report, error = self._calls.pop(key, None), self._errors.pop(key, None)
        if report is not None and error is not None:
            self.error_texts.append(result)
            report.error(error)
        elif report is not None:
            report.result(result)
        await self._hooks.on_tool_end(context, agent, tool, result)

    def _model_name(self, agent: Agent[Any]) -> str:
        model = self._config.model or agent.model or get_default_model()
        return model if isinstance(model, str) else str(getattr(model, "model", "unknown"))


def _handoff_names(agent: Agent[Any]) -> list[str]:
    return [
        to.tool_name if isinstance(to, Handoff) else Handoff.default_tool_name(to) for to in agent.handoffs
    ]
