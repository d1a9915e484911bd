"""Tells a run what a LangGraph graph does, and decides whether the graph's end is an answer."""

import re
import warnings
from collections.abc import Collection
from functools import partial
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, ToolMessage, convert_to_messages, get_buffer_string
from langchain_core.outputs import LLMResult
from langchain_core.runnables import ensure_config
from langgraph.constants import TAG_NOSTREAM
from langgraph.types import Command

from portact.adapter import (
    AskedCall,
    Outcome,
    Reply,
    RequestReport,
    Run,
    StopReason,
    ToolReport,
    give_distinct_ids,
)
from portact.adapter.runtime import Stop, exempt_thread_from_join
from portact.adapter.values import render
from portact_adapters.langchain.messages import calls_in, provider_data
from portact_adapters.langchain.origin import INTERRUPT, PROGRESS

MODERATION = "OpenAIModerationMiddleware"
# The nodes of middleware and hooks. What a model writes there, such as a summary, is not for the user.
_HOOK_NODE = re.compile(r".*\.(before|after)_(agent|model)|(pre|post)_model_hook")
# What `ToolCallLimitMiddleware` answers a call with. That is a limit, and no guardrail's refusal.
_OVER_LIMIT = ("Tool call limit exceeded", "Execution stopped before this tool call")

# What LangGraph and LangChain's middleware say in the model's name when they give up.
_NOTICES: dict[str, StopReason] = {
    r"Sorry, need more steps|Model call limits exceeded": "max_steps",
    r"(Tool|'[^']*' tool) call limit reached": "max_tool_calls",
    r"Model call failed after \d+ attempts? with (PIIDetection|OpenAIModeration)Error": "blocked",
    r"Model call failed after": "error",
}


class Reporter(BaseCallbackHandler):
    """Follows one run of a graph, through its callbacks and its stream.

    Args:
        output_tools: The names of the tools that only carry a structured answer.
        node_tools: The names of the tools that a `ToolNode` runs, and so reports unless they are denied.
    """

    raise_error = True
    run_inline = True

    def __init__(self, run: Run, output_tools: Collection[str], node_tools: Collection[str]) -> None:
        self._run, self._output_tools, self._node_tools = run, output_tools, node_tools
        self._for_user: set[UUID] = set()
        self._result_blocks: set[tuple[UUID, Any]] = set()
        self._unstarted: set[str | None] = set()
        self._namespaces: dict[UUID, str] = {}
        self._requests: dict[UUID, tuple[RequestReport, bool]] = {}
        self._calls: dict[UUID, ToolReport] = {}
        self._replies: dict[str | None, Reply] = {}
        self._model_error: Exception | None = None
        self._first_state: dict[str, Any] = {}
        self._state: dict[str, Any] = {}
        self._interrupts: dict[str, Any] | None = None

    def on_chain_start(self, *args: Any, **details: Any) -> None:
        exempt_thread_from_join()  # A node may hang in a thread of LangGraph's pool.

    def on_chat_model_start(self, serialized: Any, messages: Any, *, run_id: UUID, **details: Any) -> None:
        if not self._is_ours():
            return
        self._note_denials(messages[0])
        metadata = details.get("metadata") or {}
        model = metadata.get("ls_model_name") or "unknown"
        tools = (details.get("invocation_params") or {}).get("tools") or ()
        names = [tool.get("function", tool).get("name", "") for tool in tools if isinstance(tool, dict)]
        try:
            request = self._run.model_request(model, partial(_prompt, messages, tools), tools=names)
        except Stop:
            # LangChain has already made a coroutine for each later handler, and will now drop them.
            warnings.filterwarnings("ignore", "coroutine 'ahandle_event' was never awaited", RuntimeWarning)
            raise
        self._requests[run_id] = request, "ls_structured_output_format" in (details.get("options") or ())
        in_hook = _HOOK_NODE.fullmatch(metadata.get("langgraph_node", ""))
        if not in_hook and TAG_NOSTREAM not in (details.get("tags") or ()):
            self._for_user.add(run_id)

    on_llm_start = on_chat_model_start  # type: ignore[assignment]

    def on_llm_new_token(self, token: Any, *, run_id: UUID, chunk: Any = None, **details: Any) -> None:
        if run_id in self._requests:
            self._run.check()
        if run_id in self._for_user and not self._is_provider_result(run_id, chunk):
            self._run.on_text(str(token if chunk is None else chunk.text))

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **details: Any) -> None:
        if run_id not in self._requests:
            return
        request, is_structured = self._requests.pop(run_id)
        if not (generations := response.generations[0]):
            request.reply(None)
            return
        message = getattr(generations[0], "message", None)
        if not isinstance(message, AIMessage):
            message = AIMessage(generations[0].text)
        self._model_error = None
        _drop_provider_calls(message)
        self._replies[message.id] = _reply(message, None if is_structured else self._output_tools)
        if not is_structured:
            self._unstarted |= {call["id"] for call in message.tool_calls if call["name"] in self._node_tools}
        request.reply(self._replies[message.id])

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **details: Any) -> None:
        if isinstance(error, Exception) and run_id in self._requests:
            self._model_error = error
            request, _ = self._requests.pop(run_id)
            request.reply(None)

    def on_tool_start(self, serialized: Any, input_str: str, *, run_id: UUID, **details: Any) -> None:
        self._unstarted.discard(details.get("tool_call_id"))
        if self._is_ours() and not details.get("inside_action"):  # An imported tool counts as its action.
            arguments = input_str if details.get("inputs") is None else details["inputs"]
            call_id = details.get("tool_call_id")
            self._namespaces[run_id] = (details.get("metadata") or {}).get("langgraph_checkpoint_ns", "")
            self._calls[run_id] = self._run.tool_call(serialized["name"], arguments, call_id=call_id)

    def on_tool_end(self, output: Any, *, run_id: UUID, **details: Any) -> None:
        if call := self._calls.pop(run_id, None):
            output = _message_in(output)
            if isinstance(output, ToolMessage):
                call.result(output.content, failed=output.status == "error")
            else:
                call.result(output)
            self._run.check()  # A late result must not be written over a thread that has moved on.

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **details: Any) -> None:
        if isinstance(error, Exception) and (call := self._calls.pop(run_id, None)):
            call.error(error)
            self._run.check()

    def on_write(self, item: Any) -> None:
        """The graph's stream writer: what a tool writes is its progress. An action reports its own."""
        fields = item if isinstance(item, dict) else {}
        if fields.get("type") == PROGRESS or (call := self._running_call()) is None:
            return
        message = fields["message"] if isinstance(fields.get("message"), str) else render(item)
        done, total = (n if isinstance(n, int | float) else None for n in map(fields.get, ("done", "total")))
        self._run.on_progress(call.call, message, done, total)

    def on_chunk(self, mode: str, payload: Any) -> None:
        """Take in one item of the graph's stream."""
        if mode == "values":
            self._first_state, self._state = self._first_state or payload, payload
            self._note_denials(payload.get("messages"))
            self._run.check()
        for node, update in payload.items() if mode == "updates" else ():
            if node.startswith(MODERATION) and update and update.get("jump_to") == "end":
                self._run.refuse("blocked", str(update["messages"][-1].text))
        if mode != "messages" and INTERRUPT in payload:
            self._interrupts = {**(self._interrupts or {}), **{each.id: each for each in payload[INTERRUPT]}}

    def outcome(self) -> Outcome:
        """How the graph ended, once its stream has."""
        state = self._state
        if self._interrupts is not None:
            asked = list(self._interrupts.values())
            return Outcome(asked, {**state, INTERRUPT: asked}, paused=True)
        structured = state.get("structured_response")
        if structured is not None and structured is not self._first_state.get("structured_response"):
            return Outcome(structured, state)
        last = convert_to_messages(state["messages"][-1:])[0] if state.get("messages") else None
        if isinstance(last, AIMessage):
            self._refuse_false_success(last)
        elif not isinstance(last, ToolMessage) or last.status == "error":  # `return_direct` gives one.
            return Outcome(None, state)
        return Outcome(str(last.text), state)

    def _refuse_false_success(self, last: AIMessage) -> None:
        run, text = self._run, str(last.text)
        if last.id in self._replies:  # A later request, to grade or classify it, is not the answer.
            run.answer_came_from(self._replies[last.id])
        elif self._model_error is not None:
            run.refuse("error", self._model_error)
        if run.last_reply is None or text != run.last_reply.text:
            for notice, reason in _NOTICES.items():
                if re.match(notice, text):
                    run.refuse(reason, f"the framework gave up: {text[:200]}")
        if last.invalid_tool_calls:
            run.refuse("error", "the model's last turn was a tool call that could not be parsed")
        if last.tool_calls:
            run.refuse("error", "the graph ended with a tool call that nothing answered")

    def _note_denials(self, messages: Any) -> None:
        """A call that has a result but never started was answered by middleware or a hook."""
        for message in reversed(messages) if self._unstarted and isinstance(messages, list) else ():
            if isinstance(message, AIMessage) and message.tool_calls:
                return
            is_unstarted = isinstance(message, ToolMessage) and message.tool_call_id in self._unstarted
            if is_unstarted and not message.text.startswith(_OVER_LIMIT):
                self._run.note_denied_call()

    def _is_provider_result(self, run_id: UUID, chunk: Any) -> bool:
        """langchain-aws streams the result of a tool that Bedrock ran as if it were the model's text."""
        content = getattr(getattr(chunk, "message", None), "content", None)
        if not (isinstance(content, list) and content and isinstance(content[0], dict)):
            return False
        block = run_id, content[0].get("index")
        if content[0].get("type") == "tool_result":
            self._result_blocks.add(block)
        return block in self._result_blocks

    def _running_call(self) -> ToolReport | None:
        """The call that the calling code is inside: directly, or else as the only one of its graph task."""
        config, calls = ensure_config(), dict(self._calls)
        parent: Any = getattr(config.get("callbacks"), "parent_run_id", None)
        if parent in calls:
            return calls[parent]
        namespace = config["metadata"].get("langgraph_checkpoint_ns", "")
        around = [call for run_id, call in calls.items() if namespace.startswith(self._namespaces[run_id])]
        return around[0] if len(around) == 1 else None

    def _is_ours(self) -> bool:
        exempt_thread_from_join()
        return self._run.is_innermost()


def _prompt(prompts: list[Any], offered: Any) -> str:
    """What the model is sent, without the ids and metadata that messages carry."""
    texts = [prompt if isinstance(prompt, str) else get_buffer_string(prompt) for prompt in prompts]
    return "".join(texts) + str(offered or "")


def _message_in(output: Any) -> Any:
    """A `Command` holds the call's id, by which every result would look new."""
    update = output.update if isinstance(output, Command) else None
    messages = update.get("messages") if isinstance(update, dict) else None
    return messages[-1] if isinstance(messages, list) and messages else output


def _drop_provider_calls(message: AIMessage) -> None:
    """In a stream, langchain-aws makes a call with no name or id out of one that Bedrock has run itself."""
    blocks = message.content if isinstance(message.content, list) else []
    if any(isinstance(block, dict) and block.get("type") == "server_tool_use" for block in blocks):
        message.tool_calls = [call for call in message.tool_calls if call["name"] or call["id"]]


def _reply(message: AIMessage, output_tools: Collection[str] | None) -> Reply:
    """With `None` for `output_tools`, every call is a structured answer."""
    calls = calls_in(message)
    give_distinct_ids(calls, "id")
    usage: Any = message.usage_metadata or {}
    metadata = message.response_metadata
    reasons = map(metadata.get, ("finish_reason", "stop_reason", "stopReason", "done_reason"))
    asked = []
    for call in calls:
        is_tool = output_tools is not None and call["name"] not in output_tools
        asked.append(AskedCall(call["name"] or "", call["args"], is_tool, id=call["id"]))
    return Reply(
        text=str(message.text),
        calls=asked,
        provider_data=provider_data(message),
        finish_reason=next(filter(None, reasons), None),
        model=metadata.get("model_name"),
        input_tokens=usage.get("input_tokens"),
        output_tokens=usage.get("output_tokens"),
        cached_tokens=usage.get("input_token_details", {}).get("cache_read") or 0,
    )
