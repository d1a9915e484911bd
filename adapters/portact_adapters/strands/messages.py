"""Converting between portact's messages and files, and Strands' messages and content blocks."""

import re
from collections.abc import Iterable, Iterator
from hashlib import sha256
from itertools import groupby
from typing import Any

from strands.types.session import decode_bytes_values, encode_bytes_values

from portact import Media
from portact.adapter import Message, MessageCall
from portact.adapter.values import NO_OUTPUT, as_dict, render

_OFFICE = "application/vnd.openxmlformats-officedocument"
# For each media type that Strands can carry, the kind of block and its format.
_BLOCKS = {
    **{f"image/{each}": ("image", each) for each in ("png", "jpeg", "gif", "webp")},
    **{f"audio/{each}": ("audio", each) for each in ("wav", "aac", "flac", "ogg", "opus")},
    **{f"video/{each}": ("video", each) for each in ("mp4", "mpeg", "webm")},
    "audio/mpeg": ("audio", "mp3"),
    "application/pdf": ("document", "pdf"),
    "application/msword": ("document", "doc"),
    "application/vnd.ms-excel": ("document", "xls"),
    f"{_OFFICE}.wordprocessingml.document": ("document", "docx"),
    f"{_OFFICE}.spreadsheetml.sheet": ("document", "xlsx"),
    "text/csv": ("document", "csv"),
    "text/html": ("document", "html"),
    "text/markdown": ("document", "md"),
    "text/plain": ("document", "txt"),
}
_MEDIA_TYPES = {block: media_type for media_type, block in _BLOCKS.items()}
FILE_KINDS = ("image", "document", "audio", "video")


def can_carry(part: Any) -> bool:
    """Whether Strands has a block for this attachment of a `Message`. It has none for a link."""
    media = Media.from_part(part)
    return media is not None and media.media_type in _BLOCKS


def file_blocks(files: Iterable[Media], kinds: Iterable[str] = FILE_KINDS) -> Iterator[dict[str, Any]]:
    """A block for each file that is of one of these kinds."""
    for file in files:
        kind, file_format = _BLOCKS.get(file.media_type, ("", ""))
        if kind in kinds:
            content = {"format": file_format, "source": {"bytes": file.data}}
            if kind == "document":  # Bedrock wants distinct names, of letters, digits and hyphens.
                stem = re.sub(r"[^A-Za-z0-9]+", "-", file.name or "file")[:100]
                content["name"] = f"{stem}-{sha256(file.data).hexdigest()[:8]}"
            yield {kind: content}


def result_blocks(text: str, files: Iterable[Media]) -> list[Any]:
    """The content of a tool's result. Strands takes no sound or video there, so the text only names them."""
    return [{"text": text}, *file_blocks(files, ("image", "document"))]


def file_in(block: Any) -> Media | None:
    """The file that a block holds, unless it is stored elsewhere or is too large for `Media`."""
    kind = next((kind for kind in FILE_KINDS if kind in block), None)
    if kind is None:
        return None
    content = block[kind]
    try:
        return Media(content["source"]["bytes"], _MEDIA_TYPES[kind, content["format"]], content.get("name"))
    except (KeyError, TypeError, ValueError):
        return None


def values_in(blocks: Iterable[Any]) -> list[Any]:
    """The texts and the JSON values among the blocks of a tool's result."""
    return [block.get("text", block.get("json")) for block in blocks if block.keys() & {"text", "json"}]


def text_of(message: Any) -> str:
    """The text of a Strands message, with any that is cited."""
    blocks = message["content"]
    cited = (each for block in blocks for each in block.get("citationsContent", {}).get("content", [block]))
    return "".join(block.get("text", "") for block in cited)


def tool_uses(message: Any) -> list[Any]:
    """The tool calls in a Strands message."""
    return [block["toolUse"] for block in message["content"] if "toolUse" in block]


def tool_results(message: Any) -> list[Any]:
    """The results of tool calls in a Strands message."""
    return [block["toolResult"] for block in message["content"] if "toolResult" in block]


def provider_data_of(message: Any) -> Any:
    """The reasoning and the signatures in a model's message, as JSON data. `None` if it has neither."""
    reasoning = [block for block in message["content"] if "reasoningContent" in block]
    signed = [use for use in tool_uses(message) if use.get("reasoningSignature")]
    if not reasoning and not signed:
        return None
    signatures = {use["toolUseId"]: use["reasoningSignature"] for use in signed}
    return {"framework": "strands", "reasoning": encode_bytes_values(reasoning), "signatures": signatures}


def to_strands(messages: Iterable[Message]) -> Iterator[Any]:
    """Strands' messages. The results of one turn share a message, and system messages are left out."""
    for are_results, group in groupby(messages, lambda message: message.role == "tool"):
        if are_results:
            yield {"role": "user", "content": [{"toolResult": _result(message)} for message in group]}
        else:
            yield from (_turn(message) for message in group if message.role != "system")


def from_strands(native: Any) -> list[Message]:
    """The messages in one of Strands': one for each result, and one for all the rest."""
    messages = []
    for result in tool_results(native):
        blocks = result["content"]
        values = values_in(blocks)
        text = "\n".join(map(render, values)) or NO_OUTPUT
        messages.append(Message.with_media("tool", text, _files(blocks), result["toolUseId"]))
    content = Message.with_media(native["role"], text_of(native), _files(native["content"])).content
    calls = tuple(
        MessageCall(use["toolUseId"], use["name"], render(use["input"])) for use in tool_uses(native)
    )
    if content or calls:
        messages.append(
            Message(native["role"], content or None, calls, provider_data=provider_data_of(native))
        )
    return messages


def _files(blocks: list[Any]) -> list[Media]:
    return list(filter(None, map(file_in, blocks)))


def _result(message: Message) -> Any:
    status = "error" if message.is_failure else "success"
    content = result_blocks(message.text or NO_OUTPUT, message.media)
    return {"toolUseId": message.call_id, "status": status, "content": content}


def _turn(message: Message) -> Any:
    data = message.provider_data
    own = data if isinstance(data, dict) and data.get("framework") == "strands" else {}
    blocks = decode_bytes_values(own.get("reasoning", []))
    if message.text:
        blocks.append({"text": message.text})
    blocks += file_blocks(message.media)
    for call in message.calls:
        use = {"toolUseId": call.id, "name": call.name, "input": as_dict(call.arguments)}
        if signature := own.get("signatures", {}).get(call.id):
            use["reasoningSignature"] = signature
        blocks.append({"toolUse": use})
    return {"role": message.role, "content": blocks}
