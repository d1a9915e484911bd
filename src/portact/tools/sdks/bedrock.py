"""Replies in Amazon Bedrock's Converse protocol, as boto3 gives them."""

from __future__ import annotations

import secrets
from typing import Any

from portact.calls.output import ActionOutput
from portact.tools.sdks.reply import (
    IMAGES,
    PDF,
    Json,
    Results,
    SDKReply,
    as_json,
    without_blank_text,
)
from portact.types.media import Media
from portact.types.messages import MessageCall
from portact.types.replies import NO_ENDING

_DOCUMENT_FORMATS = {
    PDF: "pdf",
    "text/csv": "csv",
    "text/html": "html",
    "text/markdown": "md",
    "text/plain": "txt",
    "application/msword": "doc",
    "application/vnd.ms-excel": "xls",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": "xlsx",
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document": "docx",
}
_FILES = IMAGES | _DOCUMENT_FORMATS.keys()


class BedrockReply(SDKReply):
    """The dict that `converse` returns. A file in its messages is `bytes`, which boto3 encodes."""

    def __init__(self, reply: Any) -> None:
        written = reply["output"].get("message", {}).get("content", ())
        blocks = without_blank_text(as_json(block) for block in written)
        self.finish_reason = reply.get("stopReason") or NO_ENDING
        self.messages = [{"role": "assistant", "content": blocks}]
        uses = [block["toolUse"] for block in blocks if "toolUse" in block]
        self.calls = [
            MessageCall(use["toolUseId"], use["name"], use.get("input"))
            for use in uses
            if use.get("type") != "server_tool_use"
        ]

    def result_messages(self, results: Results) -> list[Json]:
        return [{"role": "user", "content": [_result(call, output) for call, output in results]}]


def _result(call: MessageCall, output: ActionOutput) -> Json:
    files = [_file_block(file) for file in output.media if file.media_type in _FILES]
    result = {"toolUseId": call.id, "content": [{"text": str(output.text)}, *files]}
    if not output.ok:
        result["status"] = "error"
    return {"toolResult": result}


def _file_block(file: Media) -> Json:
    source = {"bytes": file.data}
    if file.is_image:
        return {"image": {"format": file.media_type.removeprefix("image/"), "source": source}}
    # No two documents of a conversation may share a name, and a name may not hold a dot.
    name = f"document-{secrets.token_hex(4)}"
    return {"document": {"format": _DOCUMENT_FORMATS[file.media_type], "name": name, "source": source}}
