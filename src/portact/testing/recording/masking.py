"""Masking secrets in the events of a recording. The data keeps its shape and types, so that it replays."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from portact.testing.recording.file import Entry
from portact.testing.recording.values import CLASS
from portact.text.secret_fields import MASK, SCHEMA_KEYWORDS
from portact.text.secret_names import is_secret_name
from portact.text.secrets import masker

_MAX_DEPTH = 150  # Anything deeper is masked whole.

_STREAM_LINE = re.compile(r"((?:data: ?)?)(\{.*\})(\r?)")
_STREAMED_FIELDS = {"content", "text", "delta", "thinking", "reasoning_content", "refusal"}
_STREAMED_FIELDS |= {"arguments", "partial_json", "input"}
_POSITION_FIELDS = ("index", "output_index", "content_index", "contentBlockIndex")

_Piece = tuple[tuple[str, ...], dict[str, Any], str]
"""A piece of streamed text: which text it is part of, the object that holds it, and its field."""


class EventMasker:
    """Masks the events of a recording.

    Args:
        keys: Keys to mask wherever they stand, beside all that `masker` finds by itself.
    """

    def __init__(self, keys: Iterable[str]) -> None:
        self._mask_text = masker(keys, keep_types=True)

    def event(self, entry: Entry) -> Entry:
        """A masked copy of `entry`."""
        is_stream = entry["event"] == "outcome" and "text" in entry
        masked: Entry = self._data(entry | {"text": ""} if is_stream else entry)
        return masked | {"text": self._stream(entry["text"])} if is_stream else masked

    def _data(self, data: Any, is_secret: bool = False, depth: int = 0) -> Any:
        if depth > _MAX_DEPTH:
            return MASK
        if isinstance(data, dict):
            return self._object(data, is_secret, depth + 1)
        if isinstance(data, list | tuple):
            return self._list(data, is_secret, depth + 1)
        if isinstance(data, str):
            return MASK if is_secret and data else self._mask_text(data)
        is_number = isinstance(data, int | float) and not isinstance(data, bool)
        return 0 if is_secret and is_number else data

    def _list(self, items: list[Any] | tuple[Any, ...], is_secret: bool, depth: int) -> list[Any]:
        masked = [self._data(item, is_secret, depth) for item in items]
        for pair in filter(None, map(_named_pair, masked)):  # Such as HTTP headers.
            pair[1] = self._data(pair[1], True, depth) if is_secret_name(pair[0]) else pair[1]
        return masked

    def _object(self, data: dict[str, Any], is_secret: bool, depth: int) -> Any:
        if is_secret and CLASS in data and not data.keys() <= {CLASS, "fields", "items"}:
            return MASK  # Such as bytes or a UUID, which could not be rebuilt from a mask.
        masked = {}
        for name, value in data.items():
            if name == CLASS and isinstance(value, str):
                masked[name] = value
            elif name in SCHEMA_KEYWORDS and not isinstance(value, dict | list):
                masked[name] = self._data(value)
            else:
                is_secret_field = is_secret or _is_secret_field(name, data)
                masked[self._mask_text(name)] = self._data(value, is_secret_field, depth)
        self._mask_secret_columns(masked, depth)
        return masked

    def _mask_secret_columns(self, table: dict[str, Any], depth: int) -> None:
        """Mask, in place, the secret columns of a table that names each column once, as pandas does."""
        columns, rows = table.get("columns"), table.get("data")
        if not isinstance(columns, list) or not isinstance(rows, list):
            return
        secret = [position for position, name in enumerate(columns) if is_secret_name(str(name))]
        for row in rows:
            if isinstance(row, list) and len(row) == len(columns):
                for position in secret:
                    row[position] = self._data(row[position], True, depth)

    def _stream(self, body: str) -> str:
        """Mask a reply that is no JSON. In a stream of JSON events, a secret may be spread over several."""
        lines = body.split("\n")
        events = dict(_stream_events(lines))
        if not events:
            return self._mask_text(body)
        masked = {number: self._data(event) for number, event in events.items()}
        texts: defaultdict[tuple[str, ...], list[tuple[str, dict[str, Any], str]]] = defaultdict(list)
        for number, event in events.items():
            for (text_id, original, field), (_, holder, _) in zip(
                _pieces(event), _pieces(masked[number]), strict=False
            ):
                texts[text_id].append((original[field], holder, field))
        for pieces in texts.values():
            self._mask_as_one_text(pieces)
        for number, line in enumerate(lines):
            if number not in events:
                lines[number] = self._mask_text(line)
            elif masked[number] != events[number] and (parts := _STREAM_LINE.fullmatch(line)):
                lines[number] = f"{parts[1]}{json.dumps(masked[number])}{parts[3]}"
        return "\n".join(lines)

    def _mask_as_one_text(self, pieces: list[tuple[str, dict[str, Any], str]]) -> None:
        whole = "".join(text for text, _, _ in pieces)
        masked = self._mask_text(whole)
        if masked == "".join(holder[field] for _, holder, field in pieces):
            return
        for position, (text, holder, field) in enumerate(pieces):
            if masked == whole:  # A piece only looked like a secret.
                holder[field] = text
            else:
                holder[field] = "" if position else masked


def _named_pair(item: Any) -> list[Any] | None:
    """The two items of a list or a saved tuple, if they may be a name and its value."""
    if isinstance(item, dict) and item.get(CLASS) == "builtins:tuple":
        item = item.get("items")
    return item if isinstance(item, list) and len(item) == 2 and isinstance(item[0], str) else None


def _is_secret_field(name: str, holder: dict[str, Any]) -> bool:
    if name in ("value", "Value"):  # As in {"name": "DB_PASSWORD", "value": ...}.
        labels = map(holder.get, ("name", "Name", "key", "Key"))
        return any(isinstance(label, str) and is_secret_name(label) for label in labels)
    return is_secret_name(name) and "logprob" not in holder  # There, a token is a piece of a word.


def _stream_events(lines: list[str]) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(lines):
        if parts := _STREAM_LINE.fullmatch(line):
            with suppress(ValueError, RecursionError):
                yield number, json.loads(parts[2])


def _pieces(data: Any, path: tuple[str, ...] = ()) -> Iterator[_Piece]:
    if isinstance(data, list):
        for item in data:
            yield from _pieces(item, path)
    elif isinstance(data, dict):
        path += tuple(str(data[name]) for name in _POSITION_FIELDS if name in data)
        for name, value in data.items():
            if name in _STREAMED_FIELDS and isinstance(value, str):
                yield (*path, name), data, name
            elif not is_secret_name(name):
                yield from _pieces(value, (*path, name))
