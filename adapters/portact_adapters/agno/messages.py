"""Converts between portact's messages and files, and Agno's."""

from collections.abc import Sequence
from typing import Any

from agno.media import Audio, File, Image, Video
from agno.models.message import Message as AgnoMessage

from portact import Media
from portact.adapter import Message
from portact.adapter.values import image_links


def as_media(file: Any) -> Media | None:
    """The content of one of Agno's files, if it has a type. A path or a URL is not read."""
    if not isinstance(file, Image | Audio | Video | File) or not isinstance(file.content, bytes):
        return None
    media_type = file.mime_type
    if not media_type and file.format and not isinstance(file, File):
        media_type = f"{type(file).__name__.lower()}/{file.format}"
    return Media(file.content, media_type, getattr(file, "filename", None)) if media_type else None


def media_fields(media: Sequence[Media], links: Sequence[str] = ()) -> dict[str, Any]:
    """Files, and links to pictures, as the keywords of a run or a message."""
    fields: dict[str, Any] = {"images": [Image(url=url) for url in links], "audio": [], "files": []}
    for each in media:
        content: Any = {"content": each.data, "mime_type": each.media_type}
        if each.is_image:
            fields["images"].append(Image(**content))
        elif sound := each.to_part().get("input_audio"):
            fields["audio"].append(Audio(**content, format=sound["format"]))
        else:  # The provider says which types it takes. Agno's check would fail a call that has already run.
            fields["files"].append(File.model_construct(**content, filename=each.name))
    return {name: files for name, files in fields.items() if files}


def to_native(message: Message) -> AgnoMessage:
    """A message of any role as Agno's."""
    ours = message.provider_data_under("agno", {})
    fields = message.to_dict() | ours | media_fields(message.media, image_links(message))
    return AgnoMessage.model_validate(fields | {"content": message.text})


def to_message(native: AgnoMessage) -> Message:
    """One of Agno's messages, with its calls and files."""
    fields = native.model_dump(include={"role", "tool_calls", "tool_call_id"})
    files = [*(native.images or ()), *(native.audio or ()), *(native.files or ())]
    said = Message.with_media("user", native.get_content_string(), list(filter(None, map(as_media, files))))
    return Message.from_dict(fields | {"content": said.content})
