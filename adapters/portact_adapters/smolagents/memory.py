"""A conversation as the steps of a smolagents agent's memory, and back."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from io import BytesIO
from typing import Any

from PIL import Image
from smolagents import ChatMessage, InferenceClientModel, LiteLLMModel, MessageRole, OpenAIModel
from smolagents.agent_types import AgentImage
from smolagents.memory import ActionStep, MemoryStep, TaskStep

from portact import DefinitionError, Media
from portact.adapter import Message, MessageCall
from portact.adapter.values import NO_OUTPUT, as_dict

_TAKE_CHAT_PARTS = (OpenAIModel, LiteLLMModel, InferenceClientModel)
_CODE_IS_GONE = "# A call that was made earlier. No variable of that code is still set."


@dataclass
class Turn(MemoryStep):
    """One message as a step of the agent's memory. `shown` is how the model reads it."""

    message: Message
    shown: ChatMessage

    def to_messages(self, summary_mode: bool = False) -> list[ChatMessage]:
        return [self.shown] if self.shown.content else []

    def dict(self) -> Any:
        return {"turn": self.message.to_dict(for_storage=True)}


class Steps(list[Any]):
    """An agent's steps. Those in `following` are added after the agent's next own one, such as its task."""

    def __init__(self) -> None:
        super().__init__()
        self.following: deque[Turn] = deque()

    def append(self, step: Any) -> None:
        super().append(step)
        while self.following:
            super().append(self.following.popleft())


def as_step(message: Message, agent: Any) -> Turn:
    """`message` in the words that the agent uses for its own calls and observations."""
    text = message.text
    if message.role == "tool":
        role, text = MessageRole.TOOL_RESPONSE, f"Observation:\n{text}"
    else:
        role = MessageRole(message.role)
    if message.calls:
        text = f"{text}\n{_written_calls(message.calls, agent)}".lstrip()
    parts = [{"type": "text", "text": text}] if text else []
    parts += [_file_part(part, agent.model) for part in message.attachments if _can_show(part, agent.model)]
    return Turn(message, ChatMessage(role=role, content=parts))


def _can_show(part: Any, model: Any) -> bool:
    """Whether `model` can be sent a file. Those with no Chat Completions API take only pictures."""
    if getattr(model, "flatten_messages_as_text", False):
        return False
    media = Media.from_part(part)
    return isinstance(model, _TAKE_CHAT_PARTS) or (media is not None and media.is_image)


def check_files(messages: Sequence[Message], model: Any) -> None:
    """Raise `DefinitionError` if a user's message has a file that `model` cannot be sent."""
    parts = (part for message in messages if message.role != "tool" for part in message.attachments)
    if not all(_can_show(part, model) for part in parts):
        raise DefinitionError(
            f"{type(model).__name__} cannot be sent a file of this conversation. "
            "Leave the file out, or use a model that takes it, such as OpenAIModel."
        )


def read_step(step: Any) -> Iterator[Message]:
    """The messages in one step of an agent's memory."""
    if isinstance(step, Turn):
        yield step.message
    elif isinstance(step, TaskStep):
        yield Message.with_media("user", step.task, [_as_png(image) for image in step.task_images or ()])
    elif isinstance(step, ActionStep) and step.is_final_answer:
        yield Message("assistant", str(step.action_output or step.observations))
    elif isinstance(step, ActionStep) and step.tool_calls:
        calls = tuple(
            MessageCall(call.id, call.name, {"code": call.arguments} if step.code_action else call.arguments)
            for call in step.tool_calls
        )
        yield Message("assistant", calls=calls)
        # smolagents joins the results of one turn, so the first call is given them all.
        error = f"Error: {step.error}" if step.error else None
        result = "\n".join(filter(None, [step.observations, error]))
        pictures = [_as_png(image) for image in step.observations_images or ()]
        yield Message.with_media("tool", result or NO_OUTPUT, pictures, calls[0].id)
        for call in calls[1:]:
            yield Message("tool", "See the first result of this turn.", call_id=call.id)


def read_media(value: Any) -> Media | None:
    """The picture in an `AgentImage`."""
    return _as_png(value) if isinstance(value, AgentImage) else None


def _as_png(image: Any) -> Media:
    file = BytesIO()
    (image.to_raw() if isinstance(image, AgentImage) else image).save(file, "PNG")  # type: ignore[no-untyped-call]
    return Media(file.getvalue(), "image/png")


def _file_part(part: Any, model: Any) -> Any:
    media = None if isinstance(model, _TAKE_CHAT_PARTS) else Media.from_part(part)
    return part if media is None else {"type": "image", "image": Image.open(BytesIO(media.data))}


def _written_calls(calls: Sequence[MessageCall], agent: Any) -> str:
    """The calls in the form that the agent's model must write, since a model copies what it sees."""
    if tags := getattr(agent, "code_block_tags", None):
        lines = [f"print({call.name}(**{as_dict(call.arguments)!r}))" for call in calls]
        return "\n".join([tags[0], _CODE_IS_GONE, *lines, tags[1]])
    written = [MessageCall(call.id, call.name, as_dict(call.arguments)).to_dict() for call in calls]
    return f"Calling tools:\n{written}"
