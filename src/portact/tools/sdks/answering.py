"""`Toolkit.answer`: run the tool calls in an SDK's reply, and give the messages that go on from it."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from portact.calls.output import ActionOutput
from portact.concurrency.waiting import Waiter
from portact.errors import DefinitionError, ModelError
from portact.text.secrets import masker
from portact.tools.sdks.anthropic import AnthropicReply
from portact.tools.sdks.bedrock import BedrockReply
from portact.tools.sdks.gemini import GeminiReply
from portact.tools.sdks.openai import ChatReply, ResponsesReply
from portact.tools.sdks.reply import Json, SDKReply, field
from portact.tools.turn import Work, run_turn
from portact.types.messages import MessageCall
from portact.types.replies import ending_of

if TYPE_CHECKING:
    from portact.tools.toolkit import Toolkit


async def answer_reply(toolkit: Toolkit, written: Any, deps: Any, wait: Waiter) -> list[Json]:
    """The reply and the results of its calls, as messages. If the reply is the final answer, none."""
    reply = read_reply(written)
    ending = ending_of(reply.finish_reason)
    fault = f"did not end normally ({reply.finish_reason!s:.60})"
    if not reply.calls:
        if ending == "complete":
            return []
        if ending == "paused":  # The provider goes on when it is sent its own message again.
            return reply.messages
        raise ModelError(f"The model's reply {fault}, so it is no answer.")

    def prepare(call: MessageCall) -> Work:
        invoke = partial(toolkit.invoke, call.name, call.arguments, deps=deps, call_id=call.id)
        ainvoke = partial(toolkit.ainvoke, call.name, call.arguments, deps=deps, call_id=call.id)
        return partial(wait.either, invoke, ainvoke)

    if ending == "complete":
        outputs = await run_turn(reply.calls, toolkit, prepare, wait)
    else:  # Arguments that were cut short can be valid, and yet not be what the model meant.
        outputs = [ActionOutput(call.name, f"Not run, as your reply {fault}.", 0) for call in reply.calls]
    return [*reply.messages, *reply.result_messages(list(zip(reply.calls, outputs, strict=True)))]


def read_reply(reply: Any) -> SDKReply:
    """Read a whole reply of any of the five protocols. Raises `DefinitionError` for anything else."""
    if isinstance(reply, Mapping) and "stream" in reply and "ResponseMetadata" in reply:
        raise DefinitionError(
            "boto3 gives no whole reply for converse_stream. Call converse, or join the stream's events "
            "into the dict that converse returns, with its output and stopReason."
        )
    kind = _kind_of(reply)
    if kind is None and (sent := field(reply, "error")):  # Gateways send some with the status 200.
        cause = masker()(str(field(sent, "message") or sent))
        raise ModelError(f"The provider sent an error in place of a reply: {cause:.300}")
    if kind is None:
        raise DefinitionError(
            f"This {type(reply).__name__} is no whole reply of a model. Pass what the openai, anthropic, "
            "google-genai or boto3 client returned, or the final reply of its stream, such as "
            "Anthropic's stream.get_final_message()."
        )
    try:
        return kind(reply)
    except (AttributeError, KeyError, TypeError) as error:
        raise ModelError(f"The model's reply cannot be read ({error!r:.200}). No call was run.") from error


def _kind_of(
    reply: Any,
) -> type[ChatReply | ResponsesReply | AnthropicReply | GeminiReply | BedrockReply] | None:
    if isinstance(choices := field(reply, "choices"), list):
        is_piece = any(field(each, "delta") is not None and not field(each, "message") for each in choices)
        return None if is_piece else ChatReply
    if isinstance(field(reply, "output"), list):
        return ResponsesReply
    if isinstance(reply, Mapping) and isinstance(reply.get("output"), Mapping):
        return BedrockReply
    if field(reply, "candidates", "prompt_feedback", "promptFeedback") is not None:
        return GeminiReply
    # Only a whole reply has these two. One message of a conversation says nothing of how it ended.
    if isinstance(field(reply, "content"), list) and field(reply, "stop_reason", "usage") is not None:
        return AnthropicReply
    return None
