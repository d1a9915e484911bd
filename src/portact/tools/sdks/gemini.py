"""Replies in Gemini's protocol. Its SDK writes keys in snake case, and its REST API in camel case."""

from __future__ import annotations

from typing import Any

from portact.tools.sdks.reply import (
    IMAGES,
    PDF,
    Json,
    Results,
    SDKReply,
    as_json,
    base64_of,
    field,
)
from portact.types.messages import MessageCall
from portact.types.replies import NO_ENDING
from portact.types.tool_results import FILES_OF_CALL

_FILES = (IMAGES - {"image/gif"}) | {PDF, "image/heic", "image/heif"}
_KINDS_OF_FILE = ("audio/", "video/", "text/")


class GeminiReply(SDKReply):
    """A `GenerateContentResponse`. Only its first candidate is read."""

    def __init__(self, reply: Any) -> None:
        candidate = next(iter(field(reply, "candidates") or ()), None)
        written = field(field(candidate, "content"), "parts") or ()
        parts = [as_json(part, by_alias=False) for part in written]
        blocked = field(field(reply, "prompt_feedback", "promptFeedback"), "block_reason", "blockReason")
        reason = field(candidate, "finish_reason", "finishReason") or blocked or NO_ENDING
        self.finish_reason = getattr(reason, "value", reason)
        self.messages = [{"role": "model", "parts": parts}]
        asked = filter(None, (field(part, "function_call", "functionCall") for part in parts))
        self.calls = [MessageCall(call.get("id"), call.get("name") or "", call.get("args")) for call in asked]
        self._is_camel_case = any("functionCall" in part for part in parts)

    def result_messages(self, results: Results) -> list[Json]:
        key = "functionResponse" if self._is_camel_case else "function_response"
        responses = []
        for call, output in results:
            # The result goes as text, since Gemini reads a "$ref" key in data as a reference to a file.
            response = {"name": call.name, "response": {"output" if output.ok else "error": str(output.text)}}
            if call.id:
                response["id"] = call.id
            responses.append({key: response})
        messages = [{"role": "user", "parts": responses}]
        # Only the newest models take a file inside a result. All take one in a message after the results.
        if files := self._file_parts(results):
            messages.append({"role": "user", "parts": files})
        return messages

    def _file_parts(self, results: Results) -> list[Json]:
        key, type_key = ("inlineData", "mimeType") if self._is_camel_case else ("inline_data", "mime_type")
        parts: list[Json] = []
        for call, output in results:
            files = [file for file in output.media if _is_shown(file.media_type)]
            if files:
                parts.append({"text": f"{FILES_OF_CALL}{call.id or call.name}:"})
                parts += [{key: {type_key: file.media_type, "data": base64_of(file)}} for file in files]
        return parts


def _is_shown(media_type: str) -> bool:
    return media_type in _FILES or media_type.startswith(_KINDS_OF_FILE)
