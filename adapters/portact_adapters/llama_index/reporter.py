"""A copy of a LlamaIndex agent that serves one run, and reports its requests and tool calls to it."""

from collections.abc import AsyncIterator
from copy import copy
from functools import partial
from typing import Any

from llama_index.core.agent.workflow import AgentWorkflow
from llama_index.core.base.llms.types import ToolCallBlock
from llama_index.core.llms import ChatResponse
from llama_index.core.tools import ToolOutput

from portact.adapter import AskedCall, Reply, RequestReport, Run, give_distinct_ids
from portact.adapter.runtime import Stop
from portact.adapter.values import WAITING
from portact_adapters.llama_index import _compat
from portact_adapters.llama_index.messages import provider_data, with_files_shown
from portact_adapters.llama_index.tool import HANDOFF, current_call, guarded_tool


def reporting_copy(original: Any, run: Run) -> Any:
    """A copy of an agent, or of a workflow and its agents, that reports to `run`."""
    agent = copy(original)
    if isinstance(original, AgentWorkflow):
        agent.agents = {name: reporting_copy(each, run) for name, each in original.agents.items()}
    else:
        agent.llm, agent.streaming = copy(original.llm), run.streaming
        requests = _Requests(original, run)
        for name in ("achat", "achat_with_tools"):
            vars(agent.llm)[name] = partial(requests.whole, name)
        for name in ("astream_chat", "astream_chat_with_tools"):
            vars(agent.llm)[name] = partial(requests.streamed, name)
    proceed = partial(_compat.tool_caller(type(agent), needed_for="guarding its agents"), original)
    vars(agent)[_compat.TOOL_CALLER] = partial(_report_tool_call, proceed, run)
    return agent


async def _report_tool_call(proceed: Any, run: Run, context: Any, tool: Any, arguments: Any) -> Any:
    if (name := tool.metadata.name) == HANDOFF:
        return await proceed(context, tool, arguments)
    guarded_tool.set(tool)  # Each step has a task, and so a context, of its own.
    call = current_call(name, arguments)
    in_reply = run.last_reply is not None and bool(run.last_reply.calls)  # A ReAct agent calls in its text.
    with run.tool_call(name, arguments, call_id=call.tool_id if call else None, in_reply=in_reply) as report:
        try:
            output = await proceed(context, tool, arguments)
        except Stop:
            if not run.is_waiting:
                raise
            # The call has paused. A workflow would hang on this, so the run ends at its next request instead.
            return ToolOutput(name, WAITING, raw_input=arguments, is_error=True)
        if output.exception is not None:
            report.error(output.exception)
        else:
            report.result(output.content, failed=output.is_error)
    return output


class _Requests:
    """Makes the requests of one agent's model, and reports each."""

    def __init__(self, agent: Any, run: Run) -> None:
        model, self._agent_name = agent.llm, agent.name
        self._model, self._tools, self._run = model, agent.tools or (), run
        self._is_openai = any(cls.__module__ == "llama_index.llms.openai.base" for cls in type(model).__mro__)
        if self._is_openai and model.reuse_client:
            _compat.async_client(model)  # Made now, so that it is kept, and has the retries of the original.
            self._model = model.model_copy(update={"max_retries": 0})  # Its client retries already.

    async def whole(self, method: str, /, *args: Any, **kwargs: Any) -> ChatResponse:
        with self._report(args, kwargs) as request:
            response: ChatResponse = await getattr(self._model, method)(*args, **_showing_files(kwargs))
            request.reply(_reply(response, _finish_reason(response), self._agent_name))
        return response

    async def streamed(self, method: str, /, *args: Any, **kwargs: Any) -> AsyncIterator[ChatResponse]:
        usage = {"stream_options": {"include_usage": True}} if self._is_openai else {}
        return self._chunks(method, args, {**usage, **_showing_files(kwargs)})

    async def _chunks(self, method: str, args: Any, kwargs: Any) -> AsyncIterator[ChatResponse]:
        last, finish_reason, sent = None, None, ""
        with self._report(args, kwargs) as request:
            async for last in await getattr(self._model, method)(*args, **kwargs):
                finish_reason = _finish_reason(last) or finish_reason
                text = last.message.content or ""
                if not method.endswith("with_tools"):  # A ReAct agent writes its reasoning first.
                    text = text.partition("Answer:")[2].lstrip()
                elif text == last.delta:  # On the Responses protocol, a chunk holds only its own piece.
                    text = sent + text
                self._run.on_text(text[len(sent) :])
                sent = max(sent, text, key=len)
                yield last
            if last is None:
                request.reply(None)
                self._run.refuse("error", "the model's stream ended with no reply")
            request.reply(_reply(last, finish_reason, self._agent_name))

    def _report(self, args: Any, kwargs: Any) -> RequestReport:
        messages = kwargs.get("chat_history") or kwargs.get("messages") or (args[0] if args else ())
        tools = kwargs.get("tools") or ()  # A ReAct agent lists its tools in the messages instead.
        names = [tool.metadata.name for tool in tools or self._tools]
        prompt = partial(_prompt, list(messages), tools)
        return self._run.model_request(self._model.metadata.model_name, prompt, tools=names)


def _showing_files(kwargs: dict[str, Any]) -> dict[str, Any]:
    history = kwargs.get("chat_history")
    return {**kwargs, "chat_history": list(with_files_shown(history))} if history else kwargs


def _prompt(messages: list[Any], tools: Any) -> list[Any]:
    offered = [(tool.metadata.description, tool.metadata.get_parameters_dict()) for tool in tools]
    return [*map(str, messages), *offered]


def _reply(response: ChatResponse, finish_reason: str | None, agent_name: str) -> Reply:
    blocks = [block for block in response.message.blocks if isinstance(block, ToolCallBlock)]
    give_distinct_ids(blocks, "tool_call_id")
    counts, usage = response.additional_kwargs, _field(response.raw, "usage")
    return Reply(
        text=response.message.content or "",
        calls=[
            AskedCall(b.tool_name, b.tool_kwargs, b.tool_name != HANDOFF, id=b.tool_call_id) for b in blocks
        ],
        finish_reason=finish_reason,
        model=_field(response.raw, "model"),
        input_tokens=counts.get("prompt_tokens", _field(usage, "input_tokens", "prompt_tokens")),
        output_tokens=counts.get("completion_tokens", _field(usage, "output_tokens", "completion_tokens")),
        cached_tokens=_field(_field(usage, "prompt_tokens_details"), "cached_tokens") or 0,
        provider_data=provider_data(agent_name, response.message),
    )


def _finish_reason(response: ChatResponse) -> Any:
    """Why the reply ended. LlamaIndex leaves that in the provider's own form."""
    choices = _field(response.raw, "choices")
    return _field(choices[0] if choices else response.raw, "finish_reason", "stop_reason", "done_reason")


def _field(raw: Any, *names: str) -> Any:
    """The first of these keys or attributes that is set."""
    found = (raw.get(name) if isinstance(raw, dict) else getattr(raw, name, None) for name in names)
    return next((value for value in found if value is not None), None)
