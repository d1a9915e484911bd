"""Telling media types apart, and choosing among those that an operation offers."""

from __future__ import annotations

import re
from collections.abc import Iterable

JSON = "application/json"
FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"
BINARY = "application/octet-stream"

_TEXT = re.compile(r"text/.*|.*[/+-](?:xml|yaml|ndjson|jsonl|json-seq|javascript|graphql|sql|urlencoded)")


def essence(media_type: str) -> str:
    """The type and subtype in lower case, without parameters such as `charset`."""
    return media_type.partition(";")[0].strip().lower()


def is_json(media_type: str) -> bool:
    """Whether content of this type is one JSON value."""
    return essence(media_type).endswith(("/json", "+json"))


def is_text(media_type: str) -> bool:
    """Whether content of this type is text."""
    return is_json(media_type) or _TEXT.fullmatch(essence(media_type)) is not None


def is_multipart(media_type: str) -> bool:
    """Whether content of this type has parts."""
    return essence(media_type).startswith("multipart/")


def is_form(media_type: str) -> bool:
    """Whether content of this type is a list of named fields."""
    return essence(media_type) == FORM or is_multipart(media_type)


def preferred(media_types: Iterable[str]) -> str:
    """The type that carries a model's values best. Of equals, the first."""
    return min(media_types, key=_rank)


def _rank(media_type: str) -> tuple[bool, ...]:
    name = essence(media_type)
    return (
        name != JSON,
        # Documents often list JSON Patch first, with a schema that describes the other types.
        not is_json(name) or "json-patch" in name or "*" in name,
        not is_json(name),
        not is_multipart(name),
        name != FORM,
        name != "*/*",
        not is_text(name),
    )
