"""`SDKReply`: what `Toolkit.answer` needs of a reply, whichever protocol it came in."""

from __future__ import annotations

from abc import ABC, abstractmethod
from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from typing import Any

from portact.calls.output import ActionOutput
from portact.types.media import Media
from portact.types.messages import MessageCall

Json = dict[str, Any]
Results = Sequence[tuple[MessageCall, ActionOutput]]

IMAGES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})
PDF = "application/pdf"

# The SDKs' `parse` and `stream` helpers add these to a reply, and the providers refuse them in a request.
_ADDED_BY_SDKS = frozenset({"parsed", "parsed_arguments", "parsed_output"})


class SDKReply(ABC):
    """One reply, read from an SDK's object or from a dict. No SDK is imported.

    Attributes:
        finish_reason: The provider's word for why it ended.
        calls: Those for the application to run. Calls that the provider runs itself are not among them.
        messages: The reply as the next request must repeat it, with its thinking and signatures.
    """

    finish_reason: str | None
    calls: list[MessageCall]
    messages: list[Json]

    @abstractmethod
    def result_messages(self, results: Results) -> list[Json]:
        """The messages that give the model the result of each call."""


def field(thing: Any, *names: str) -> Any:
    """The first of these keys or attributes that has a value, or `None`."""
    for name in names:
        value = thing.get(name) if isinstance(thing, Mapping) else getattr(thing, name, None)
        if value is not None:
            return value
    return None


def as_json(part: Any, *, by_alias: bool = True) -> Json:
    """A copy of a part of a reply, as a dict that a request can hold."""
    if isinstance(part, Mapping):
        part = deepcopy(dict(part))
    else:
        part = part.model_dump(mode="json", by_alias=by_alias, exclude_none=True, warnings=False)
    return {name: value for name, value in part.items() if value is not None and name not in _ADDED_BY_SDKS}


def without_blank_text(blocks: Iterable[Json]) -> list[Json]:
    """`blocks` less those that are only blank text. Claude writes such blocks, but refuses to read them."""
    return [block for block in blocks if "text" not in block or block["text"].strip()]


def base64_of(file: Media) -> str:
    """The content of a file, as JSON carries it."""
    return b64encode(file).decode()
