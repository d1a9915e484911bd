"""Tool calls' ids in a request. Where a provider gives a call none, the framework makes up a random one."""

from __future__ import annotations

import json
import re
from collections import defaultdict, deque
from typing import Any

from portact.testing.recording.file import Entry

_ID_FIELDS = ("tool_call_id", "call_id", "tool_use_id", "toolUseId")
# Objects under these names are a tool's own data, in which an id is no call's.
_DATA_FIELDS = ("args", "input", "response", "json")
# smolagents writes its calls into the text of a message.
_IN_TEXT = re.compile(r"(?<=\{'id': ')[^']+(?=', 'type': 'function')|(?<=^Call id: )\S+", re.MULTILINE)
_EVENT = re.compile(r"(?<=^data: )\{.*\}(?=\r?\n)", re.MULTILINE)


def renumbered(body: Any) -> Any:
    """A request's body, with each call id replaced by its place among the ids. Pairs stay pairs."""
    numbers: dict[str, str] = {}

    def number(call_id: str) -> str:
        return numbers.setdefault(call_id, f"call {len(numbers) + 1:06d}")

    def field(holder: dict[str, Any], name: str) -> Any:
        value = holder[name]
        is_id = name in _ID_FIELDS or (name == "id" and ("name" in holder or "function" in holder))
        if is_id and isinstance(value, str):
            return number(value)
        if name in _DATA_FIELDS and isinstance(value, dict):
            return value
        return visit(value)

    def visit(data: Any) -> Any:
        if isinstance(data, dict):
            return {name: field(data, name) for name in data}
        if isinstance(data, list):
            return [visit(item) for item in data]
        if isinstance(data, str):
            return _IN_TEXT.sub(lambda found: number(found[0]), data)
        return data

    return visit(body)


def restore_written_ids(entries: list[Entry]) -> None:
    """Give the calls in Gemini's recorded replies, in place, the ids that smolagents wrote of them.

    It lists parallel calls in the order of their ids, so new random ones would change its prompt.
    """
    requests = {e["id"]: e for e in entries if e["event"] == "request" and "contents" in e["body"]}
    written = {found for request in requests.values() for found in _IN_TEXT.findall(json.dumps(request))}
    if not written:
        return
    ids: defaultdict[str, deque[str]] = defaultdict(deque)
    for entry in entries:
        if entry["event"] == "tool" and entry.get("call") in written:
            # LiteLLM adds the call's signature to its id, and will again.
            ids[_call_key(entry["name"], entry["arguments"])].append(
                entry["call"].partition("__thought__")[0]
            )

    def restore(fields: dict[str, Any]) -> dict[str, Any]:
        call = fields.get("functionCall")
        if isinstance(call, dict) and (left := ids[_call_key(call.get("name"), call.get("args") or {})]):
            call.setdefault("id", left.popleft())
        return fields

    def restored_event(found: re.Match[str]) -> str:
        return json.dumps(json.loads(found[0], object_hook=restore))

    for outcome in (e for e in entries if e["event"] == "outcome" and e["id"] in requests):
        if "json" in outcome:
            outcome["json"] = json.loads(json.dumps(outcome["json"]), object_hook=restore)
        elif "text" in outcome and "raised" not in outcome:
            outcome["text"] = _EVENT.sub(restored_event, outcome["text"])


def _call_key(name: Any, arguments: Any) -> str:
    return json.dumps([name, arguments], sort_keys=True)


def answered_call(item: Any) -> str:
    """The id of the call that `item` is the result of, in any protocol. Empty if it is no result."""
    if not isinstance(item, dict):
        return ""
    if item.get("type") == "function_call_output":
        return str(item.get("call_id") or "")
    nested = item.get("toolResult") or item.get("functionResponse") or item.get("function_response")
    if isinstance(nested, dict):
        return str(nested.get("toolUseId") or nested.get("id") or "no id")
    return str(item.get("tool_call_id") or item.get("tool_use_id") or "")
