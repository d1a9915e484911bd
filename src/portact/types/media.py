"""`Media`: a picture, a document or a sound, in a query or from an action."""

from __future__ import annotations

import re
from base64 import b64decode, b64encode
from typing import Any, Self

MAX_MEDIA_BYTES = 20_000_000

_MEDIA_TYPE = re.compile(r"[\w.+-]{1,127}/[\w.+-]{1,127}", re.ASCII)
_DATA_URL = re.compile(r"data:([^;,]+)(?:;[^;,]+)*?;base64,")
_AUDIO_FORMATS = {"audio/wav": "wav", "audio/mpeg": "mp3"}


class Media(bytes):
    """A file that a model is shown, if its protocol can carry it. It holds at most 20 MB.

    It is `bytes` with a media type, so it can be written to a file as it is.

    Args:
        data: The content of the file.
        media_type: Such as `"image/png"` or `"application/pdf"`.
        name: A file name, which some providers show the model.
    """

    media_type: str
    name: str | None

    def __new__(cls, data: bytes, media_type: str, name: str | None = None) -> Self:
        if not isinstance(data, bytes | bytearray | memoryview):
            raise TypeError(f"Media takes bytes, not a {type(data).__name__}. Read the file first.")
        if not isinstance(media_type, str) or not _MEDIA_TYPE.fullmatch(media_type):
            raise ValueError(f'{media_type!r:.60} is no media type. Give one such as "image/png".')
        media = super().__new__(cls, data)
        if len(media) > MAX_MEDIA_BYTES:
            raise ValueError(
                f"This {media_type} has {len(media):,} bytes, and the limit is {MAX_MEDIA_BYTES:,}. "
                "Make it smaller."
            )
        media.media_type, media.name = media_type, name
        return media

    @property
    def data(self) -> bytes:
        """The content, as plain `bytes`."""
        return memoryview(self).tobytes()

    def __bool__(self) -> bool:
        """An empty file is still a file."""
        return True

    def __reduce__(self) -> tuple[Any, ...]:
        return Media, (self.data, self.media_type, self.name)

    def __repr__(self) -> str:
        return f"<Media {self}>"

    @property
    def is_image(self) -> bool:
        """Whether it is a picture."""
        return self.media_type.startswith("image/")

    @property
    def data_url(self) -> str:
        """The content as a `data:` URL."""
        return f"data:{self.media_type};base64,{b64encode(self).decode()}"

    def __str__(self) -> str:
        name = f" {self.name!r}" if self.name else ""
        return f"[{self.media_type}{name}, {len(self):,} bytes]"

    def to_part(self) -> dict[str, Any]:
        """This file as a part of a Chat Completions message."""
        if self.is_image:
            return {"type": "image_url", "image_url": {"url": self.data_url}}
        if audio_format := _AUDIO_FORMATS.get(self.media_type):
            sound = {"data": b64encode(self).decode(), "format": audio_format}
            return {"type": "input_audio", "input_audio": sound}
        return {"type": "file", "file": {"filename": self.name or "file", "file_data": self.data_url}}

    @classmethod
    def from_part(cls, part: Any) -> Media | None:
        """The file in a part of a Chat Completions message. `None` if it holds text, or only a link."""
        match part:
            case {"type": "image_url", "image_url": {"url": str(url)} | str(url)}:
                return cls.from_data_url(url)
            case {"type": "file", "file": {"file_data": str(url)} as file}:
                return cls.from_data_url(url, file.get("filename"))
            case {"type": "input_audio", "input_audio": {"data": str(data), "format": str(audio_format)}}:
                return cls(
                    b64decode(data), "audio/mpeg" if audio_format == "mp3" else f"audio/{audio_format}"
                )
        return None

    @classmethod
    def from_data_url(cls, url: str, name: str | None = None) -> Media | None:
        """The file in a base64 `data:` URL. `None` for any other URL, which is never fetched."""
        start = _DATA_URL.match(url)
        return None if start is None else cls(b64decode(url[start.end() :]), start[1], name)
