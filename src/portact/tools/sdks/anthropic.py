"""Replies in Anthropic's Messages protocol."""

from __future__ import annotations

from typing import Any

from portact.calls.output import ActionOutput
from portact.tools.sdks.reply import (
    IMAGES,
    PDF,
    Json,
    Results,
    SDKReply,
    as_json,
    base64_of,
    field,
    without_blank_text,
)
from portact.types.media import Media
from portact.types.messages import MessageCall
from portact.types.replies import NO_ENDING

_FILES = IMAGES | {PDF}


class AnthropicReply(SDKReply):
    """A `Message`."""

    def __init__(self, reply: Any) -> None:
        blocks = without_blank_text(as_json(block) for block in field(reply, "content"))
        self.finish_reason = field(reply, "stop_reason") or NO_ENDING
        self.messages = [{"role": "assistant", "content": blocks}]
        self.calls = [
            MessageCall(block["id"], block["name"], block.get("input"))
            for block in blocks
            if block.get("type") == "tool_use"
        ]

    def result_messages(self, results: Results) -> list[Json]:
        return [{"role": "user", "content": [_result(call, output) for call, output in results]}]


def _result(call: MessageCall, output: ActionOutput) -> Json:
    block: Json = {"type": "tool_result", "tool_use_id": call.id, "content": str(output.text)}
    files = [_file_block(file) for file in output.media if file.media_type in _FILES]
    if files:
        block["content"] = [{"type": "text", "text": str(output.text)}, *files]
    if not output.ok:
        block["is_error"] = True
    return block


def _file_block(file: Media) -> Json:
    source = {"type": "base64", "media_type": file.media_type, "data": base64_of(file)}
    return {"type": "image" if file.is_image else "document", "source": source}
