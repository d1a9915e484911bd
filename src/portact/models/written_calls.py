"""Tool calls that a model wrote out as text, because its server did not turn them into real ones."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

from portact.schema.payload import decode
from portact.text.rendering import render
from portact.types.messages import MessageCall

# What chat templates put in front of a call: Hermes and Qwen, Mistral, Llama, Granite and Phi, and others.
_MARKER = re.compile(
    r"<tool_calls?>|\[TOOL_CALLS\]|<\|python_tag\|>|<\|tool_call\|>|<function_calls?>|<(?=function=)|functools(?=\[)"
)
_CLOSING_TAG = re.compile(r"</(?:tool_calls?|function_calls?)>|<\|(?:/tool_call|eom_id|eot_id)\|>")
_NAMED = re.compile(r"(?:<?function=)?([\w.-]{1,128})(?:>|\[ARGS\])?\s*(.*)", re.DOTALL)
_XML_PARAMETER = re.compile(r"<parameter=([\w.-]{1,128})>")
_FENCE = re.compile(r"```\w*\s*(.*)```", re.DOTALL)
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input", "action_input", "tool_input")
_NAME_KEYS = ("name", "tool", "tool_name", "action", "function")
_OTHER_KEYS = frozenset({"id", "type", "index"})


def calls_written_as_text(text: str, tools: Collection[str]) -> list[MessageCall]:
    """The calls that `text` consists of, or ends in. An answer that only mentions or quotes one has none.

    Args:
        tools: The names of the tools that were offered. Bare JSON counts as a call only if it names one.
    """
    text = text.rpartition("</think>")[2].strip()
    before, *marked = _MARKER.split(text)
    if not marked:
        calls = list(_from_json(text))
        return calls if all(call.name in tools for call in calls) else []
    if before.count("`") % 2:  # The marker stands in a code span or block.
        return []
    parts = [_CLOSING_TAG.split(part) for part in marked]
    if "".join(parts[-1][1:]).strip():  # The text goes on after the call, so it talks about one.
        return []
    return [call for body, *_ in parts for call in _from_marked(body.strip(), tools)]


def _from_marked(body: str, tools: Collection[str]) -> Iterator[MessageCall]:
    if body.startswith(("{", "[")):
        # JSON that cannot be read was still meant as a call. It has no name, so nothing runs.
        yield from list(_from_json(body)) or [MessageCall(None, "", body)]
    elif (named := _NAMED.fullmatch(body)) and (named[1] in tools or "function=" in body[:10]):
        yield MessageCall(None, named[1], _arguments(named[2].removesuffix("</function>").strip()))


def _arguments(text: str) -> str:
    """JSON text as it is, and Qwen's `<parameter=name>value</parameter>` as JSON."""
    _, *pairs = _XML_PARAMETER.split(text)
    if not pairs:
        return text
    values = (value.strip().removesuffix("</parameter>").strip() for value in pairs[1::2])
    return json.dumps(dict(zip(pairs[::2], values, strict=True)))


def _from_json(text: str) -> Iterator[MessageCall]:
    """The calls of a text that is only JSON: one call, a list of them, or one on each line."""
    if fenced := _FENCE.fullmatch(text):
        text = fenced[1].strip()
    if not text.startswith(("{", "[")):
        return
    for candidate in (text, f"[{','.join(filter(str.strip, text.splitlines()))}]"):
        with suppress(ValueError):
            calls = [_as_call(item) for item in _items(decode(candidate))]
            if None not in calls:  # One item that is no call makes the whole text data.
                yield from (call for call in calls if call is not None)
            return


def _items(data: Any) -> list[Any]:
    if isinstance(data, dict) and isinstance(data.get("tool_calls"), list):
        return list(data["tool_calls"])
    return data if isinstance(data, list) else [data]


def _as_call(item: Any) -> MessageCall | None:
    if not isinstance(item, dict):
        return None
    if isinstance(item.get("function"), dict):
        return _as_call(item["function"])
    name_key = next((key for key in _NAME_KEYS if isinstance(item.get(key), str)), None)
    arguments_key = next((key for key in _ARGUMENT_KEYS if key in item), None)
    if name_key is None or arguments_key is None or item.keys() - {name_key, arguments_key} - _OTHER_KEYS:
        return None
    return MessageCall(None, item[name_key], render(item[arguments_key]))
