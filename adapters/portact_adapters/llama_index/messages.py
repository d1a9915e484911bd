"""Converts between portact's messages and files, and LlamaIndex's."""

from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from llama_index.core.agent.react.types import ActionReasoningStep, ObservationReasoningStep
from llama_index.core.base.llms.types import (
    AudioBlock,
    DocumentBlock,
    ImageBlock,
    TextBlock,
    ThinkingBlock,
    ToolCallBlock,
)
from llama_index.core.llms import ChatMessage

from portact import Media
from portact.adapter import Message, MessageCall
from portact.adapter.values import FILES_OF_CALL, as_dict, image_links, render

_TAG = "llama_index"


def as_media(block: Any) -> Media | None:
    """The file that a block holds. `None` for any other object. A path or a URL is not read."""
    match block:
        case ImageBlock(image=bytes(data), image_mimetype=str(media_type)):
            return Media(b64decode(data), media_type)
        case DocumentBlock(data=bytes(data), document_mimetype=str(media_type)):
            return Media(b64decode(data), media_type, block.title)
        case AudioBlock(audio=bytes(data), format=str(kind)):
            return Media(b64decode(data), "audio/mpeg" if kind == "mp3" else f"audio/{kind}")
    return None


def media_block(media: Media) -> Any:
    """A file as a block of a message."""
    data = b64encode(media.data)  # LlamaIndex would decode raw bytes that happen to be valid base64.
    if media.is_image:
        return ImageBlock(image=data, image_mimetype=media.media_type)
    if sound := media.to_part().get("input_audio"):
        return AudioBlock(audio=data, format=sound["format"])
    return DocumentBlock(data=data, document_mimetype=media.media_type, title=media.name)


def provider_data(agent_name: str, reply: ChatMessage) -> dict[str, Any]:
    """What a reply needs when it is sent back: the agent that gave it, and its thinking."""
    thinking = [block.model_dump(mode="json") for block in reply.blocks if isinstance(block, ThinkingBlock)]
    return {_TAG: {"agent": agent_name, "thinking": thinking}}


def own_data(message: Message) -> dict[str, Any]:
    """What `provider_data` noted of a message. It is empty for another framework's."""
    data: dict[str, Any] = message.provider_data_under(_TAG, {})
    return data


def to_chat_message(message: Message) -> ChatMessage:
    """A message of any role as LlamaIndex's."""
    blocks: list[Any] = [ThinkingBlock(**block) for block in own_data(message).get("thinking", ())]
    if message.text or not (message.calls or message.attachments):
        blocks.append(TextBlock(text=message.text))
    blocks += map(media_block, message.media)
    blocks += [ImageBlock(url=url) for url in image_links(message)]
    for call in message.calls:
        arguments = as_dict(call.arguments)
        blocks.append(ToolCallBlock(tool_call_id=call.id, tool_name=call.name, tool_kwargs=arguments))
    fields = {"tool_call_id": message.call_id} if message.role == "tool" else {}
    return ChatMessage(role=message.role, blocks=blocks, additional_kwargs=fields)


def to_message(native: ChatMessage) -> Message:
    """One of LlamaIndex's messages, with its calls and files."""
    if asked := [block for block in native.blocks if isinstance(block, ToolCallBlock)]:
        calls = [MessageCall(each.tool_call_id, each.tool_name, render(each.tool_kwargs)) for each in asked]
        return Message("assistant", native.content, tuple(calls))
    role = Message.from_dict({"role": "assistant" if native.role == "model" else native.role.value}).role
    call_id = native.additional_kwargs.get("tool_call_id") if role == "tool" else None
    files = list(filter(None, map(as_media, native.blocks)))
    return Message.with_media(role, native.content or "", files, call_id)


def reasoning_steps(progress: Iterable[Message]) -> Iterator[Any]:
    """Calls and results as a `ReActAgent` keeps them."""
    calls: dict[str | None, MessageCall] = {}
    for message in progress:
        calls |= {call.id: call for call in message.calls}
        if message.role == "tool":
            call = calls[message.call_id]
            yield ActionReasoningStep(thought="", action=call.name, action_input=as_dict(call.arguments))
            yield ObservationReasoningStep(observation=message.text)


def with_files_shown(messages: Iterable[ChatMessage]) -> Iterator[ChatMessage]:
    """`messages` with the files in each turn's results moved to a user's message, as OpenAI needs."""
    for are_results, group in groupby(messages, lambda message: message.role == "tool"):
        if not are_results:
            yield from group
            continue
        shown: list[Any] = []
        for result in group:
            files = [
                each for each in result.blocks if isinstance(each, ImageBlock | AudioBlock | DocumentBlock)
            ]
            if files:
                shown += [
                    TextBlock(text=f"{FILES_OF_CALL}{result.additional_kwargs.get('tool_call_id')}:"),
                    *files,
                ]
            yield result.model_copy(update={"blocks": [each for each in result.blocks if each not in files]})
        if shown:
            yield ChatMessage(role="user", blocks=shown)
