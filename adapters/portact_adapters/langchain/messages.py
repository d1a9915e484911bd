"""Converts between LangChain's messages and portact's."""

from collections.abc import Iterable
from itertools import groupby
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    SystemMessage,
    ToolCall,
    ToolMessage,
    convert_to_openai_data_block,
)

from portact.adapter import Message, MessageCall
from portact.adapter.values import as_data, as_dict, render, with_tool_media_shown

_FRAMEWORK = "langchain"
_CALL_BLOCKS = ("tool_use", "tool_call", "function_call")
_PLAIN_KEYWORDS = ("tool_calls", "function_call", "refusal", "parsed")


def to_native(message: Message) -> BaseMessage:
    """LangChain's message for `message`. Its models read the parts of Chat Completions as they are."""
    content = message.content or ""
    if message.role == "tool":
        status = "error" if message.is_failure else "success"
        return ToolMessage(content, tool_call_id=message.call_id, status=status)
    if message.role != "assistant":
        kind = SystemMessage if message.role == "system" else HumanMessage
        return kind(content, name=message.extra.get("name"))
    fields: dict[str, Any] = {"content": content, "name": message.extra.get("name")}
    if isinstance(message.provider_data, dict) and message.provider_data.get("framework") == _FRAMEWORK:
        fields |= message.provider_data["fields"]
    calls = [ToolCall(name=call.name, args=as_dict(call.arguments), id=call.id) for call in message.calls]
    return AIMessage(**fields, tool_calls=calls)


def from_native(message: BaseMessage) -> Message:
    """portact's message for one of LangChain's."""
    if isinstance(message, AIMessage):
        calls = tuple(
            MessageCall(call["id"], call["name"] or "", render(call["args"])) for call in calls_in(message)
        )
        text = str(message.text) or None
        return Message("assistant", text, calls, provider_data=provider_data(message))
    if isinstance(message, ToolMessage):
        return Message("tool", _content(message), call_id=message.tool_call_id)
    role = getattr(message, "role", "system" if isinstance(message, SystemMessage) else "user")
    return Message.from_dict({"role": role, "content": _content(message)})


def calls_in(message: BaseMessage) -> list[Any]:
    """The tool calls that a message asks for, including those that could not be parsed."""
    return [*message.tool_calls, *message.invalid_tool_calls] if isinstance(message, AIMessage) else []


def provider_data(message: AIMessage) -> dict[str, Any] | None:
    """What a provider needs to see again of its reply, such as thinking blocks and signatures."""
    blocks: list[Any] = message.content if isinstance(message.content, list) else []
    blocks = [block for block in blocks if isinstance(block, str) or block.get("type") not in _CALL_BLOCKS]
    keywords = {key: value for key, value in message.additional_kwargs.items() if key not in _PLAIN_KEYWORDS}
    if not blocks and not keywords:
        return None
    metadata = message.response_metadata
    fields = {
        "content": blocks or str(message.text),
        "additional_kwargs": keywords,
        "response_metadata": {k: metadata[k] for k in ("model_provider", "output_version") if k in metadata},
    }
    return {"framework": _FRAMEWORK, "fields": as_data(fields)}


def show_tool_media(messages: Iterable[BaseMessage]) -> list[BaseMessage]:
    """`messages` with the files in tool results moved to a user message after each turn's results.

    Chat Completions takes no file in a tool's result. Use this on what a model is sent, not on the state.
    """
    shown: list[BaseMessage] = []
    for are_results, group in groupby(messages, lambda message: isinstance(message, ToolMessage)):
        natives = list(group)
        results = list(map(from_native, natives)) if are_results else []
        if not any(result.attachments for result in results):
            shown += natives
            continue
        *texts, files = with_tool_media_shown(results)
        for native, text in zip(natives, texts, strict=True):
            shown.append(native.model_copy(update={"content": text.content}))
        shown.append(to_native(files))
    return shown


def _content(message: BaseMessage) -> str | list[Any]:
    """The text of a message, or its Chat Completions parts if it holds files."""
    if isinstance(message.content, str):
        return message.content
    blocks: list[Any] = message.content_blocks
    files = [_part(block) for block in blocks if block["type"] in ("image", "audio", "video", "file")]
    text = str(message.text)
    if not files:
        return text or render(message.content)
    return [{"type": "text", "text": text}, *files] if text else files


def _part(block: dict[str, Any]) -> dict[str, Any]:
    if block["type"] in ("file", "video") and "base64" in block:
        name = block.get("filename") or block.get("extras", {}).get("filename") or "file"
        url = f"data:{block.get('mime_type')};base64,{block['base64']}"
        return {"type": "file", "file": {"filename": name, "file_data": url}}
    try:
        return convert_to_openai_data_block(block)
    except (KeyError, ValueError):  # Such as a link to a video, for which Chat Completions has no part.
        return block
