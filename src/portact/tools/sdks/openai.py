"""Replies in OpenAI's two protocols: Chat Completions, which many other servers speak, and Responses."""

from __future__ import annotations

import secrets
from collections.abc import Mapping
from typing import Any

from portact.calls.output import ActionOutput
from portact.schema.payload import as_dict
from portact.text.rendering import render
from portact.tools.sdks.reply import IMAGES, PDF, Json, Results, SDKReply, as_json, field
from portact.types.media import Media
from portact.types.messages import Message, MessageCall
from portact.types.replies import NO_ENDING, is_known_bad
from portact.types.tool_results import with_tool_media_shown

_CHAT_FILES = IMAGES | {PDF, "audio/wav", "audio/mpeg"}


def chat_finish_reason(choice: Any) -> str | None:
    """Why a Chat Completions choice ended, in the provider's own word."""
    if field(field(choice, "message"), "refusal"):
        return "refusal"
    upstream = field(choice, "native_finish_reason")
    if is_known_bad(upstream):  # OpenRouter may word a cut-off reply as `tool_calls`.
        return str(upstream)
    # LiteLLM turns each word that it does not know into "stop", and keeps the original here.
    native = field(field(choice, "provider_specific_fields"), "native_finish_reason")
    reason: str | None = native or field(choice, "finish_reason")
    return reason


class ChatReply(SDKReply):
    """A `ChatCompletion`. Only its first choice is read."""

    def __init__(self, reply: Any) -> None:
        choice: Any = next(iter(field(reply, "choices")), {})
        written = field(choice, "message") or {}
        message = {"role": "assistant", **as_json(written)}
        self.finish_reason = chat_finish_reason(choice)
        # Some servers give a whole reply no finish reason. A streamed one, which has `parsed`, needs it.
        if not self.finish_reason and (not written or _has_field(written, "parsed")):
            self.finish_reason = NO_ENDING
        message.pop("annotations", None)  # It is no field of a request, and strict servers refuse it.
        if "audio" in message:
            message["audio"] = {"id": message["audio"]["id"]}
        message["tool_calls"] = [as_json(call) for call in message.get("tool_calls", ())]
        ids: set[str] = set()
        self.calls = [_read_chat_call(call, ids) for call in message["tool_calls"]]
        if not self.calls:
            del message["tool_calls"]
        self.messages = [message]

    def result_messages(self, results: Results) -> list[Json]:
        messages = []
        for call, output in results:
            files = [file for file in output.media if file.media_type in _CHAT_FILES]
            messages.append(Message.with_media("tool", str(output.text), files, call.id))
        return [message.to_dict() for message in with_tool_media_shown(messages)]


def _has_field(thing: Any, name: str) -> bool:
    return name in thing if isinstance(thing, Mapping) else hasattr(thing, name)


def _read_chat_call(call: Json, ids: set[str]) -> MessageCall:
    """The call as the model wrote it. `call` is edited, so that a server will take it back."""
    if not call.get("id") or call["id"] in ids:
        call["id"] = secrets.token_hex(5)[:9]  # Mistral takes only nine letters or digits.
    ids.add(call["id"])
    call.pop("index", None)
    if "function" not in call:  # A custom tool, which takes free text. No action is exported as one.
        return MessageCall(
            call["id"], field(call.get("custom"), "name") or "", field(call.get("custom"), "input")
        )
    function = call["function"] = as_json(call["function"])
    arguments = function.get("arguments", "")
    function["arguments"] = render(as_dict(arguments))  # Many servers refuse JSON that is not valid.
    return MessageCall(call["id"], function.get("name", ""), arguments)


class ResponsesReply(SDKReply):
    """A `Response`. Its messages are the items of the next request's `input`."""

    def __init__(self, reply: Any) -> None:
        self.messages = [_as_input(item) for item in field(reply, "output")]
        asked = [item for item in self.messages if item.get("type") == "function_call"]
        self.calls = [
            MessageCall(item["call_id"], item["name"], item.get("arguments"), item) for item in asked
        ]
        parts = [part for item in self.messages for part in item.get("content", ())]
        unfinished = [item["status"] for item in asked if item.get("status", "completed") != "completed"]
        if any(field(part, "type") == "refusal" for part in parts):
            self.finish_reason = "refusal"
        elif field(reply, "status") == "completed" and unfinished:
            self.finish_reason = unfinished[0]
        else:
            reason = field(field(reply, "incomplete_details"), "reason")
            self.finish_reason = reason or field(reply, "status") or NO_ENDING

    def result_messages(self, results: Results) -> list[Json]:
        items = []
        for call, output in results:
            item = {"type": "function_call_output", "call_id": call.id, "output": _output(output)}
            if "caller" in call.extra:
                item["caller"] = call.extra["caller"]
            items.append(item)
        return items


def _as_input(item: Any) -> Json:
    copy = as_json(item)
    if copy.get("type") == "message":
        copy["content"] = [as_json(part) for part in copy["content"]]
    return copy


def _output(output: ActionOutput) -> str | list[Json]:
    files = [_input_part(file) for file in output.media if file.media_type in IMAGES | {PDF}]
    if not files:
        return str(output.text)
    return [{"type": "input_text", "text": str(output.text)}, *files]


def _input_part(file: Media) -> Json:
    if file.is_image:
        return {"type": "input_image", "image_url": file.data_url, "detail": "auto"}
    return {"type": "input_file", "filename": file.name or "file.pdf", "file_data": file.data_url}
