"""`portact show`: a recording, as a timeline."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from portact.testing.recording.file import Entry, read, reading
from portact.testing.recording.values import CLASS
from portact.text.printable import printable
from portact.text.rendering import render

_LONGEST = 300
_TEXT_KEYS = {"content", "text", "name", "arguments", "args", "input", "partial_json", "message"}
_STYLES = {"stop": "red", "failed": "red", "fallback": "yellow", "answered": "green", "model": "cyan"}


def command(
    file: Annotated[Path, typer.Argument(help="A file that portact.testing.record wrote.")],
    full: Annotated[bool, typer.Option("--full", help="Do not shorten long text.")] = False,
) -> None:
    """Print a recorded run."""
    table = Table(
        Column(justify="right", style="dim"), "", Column(overflow="fold"), box=None, show_header=False
    )
    for at, label, text in _rows(read(file)):
        shown = text if full or len(text) <= _LONGEST else f"{text[:_LONGEST]}… ({len(text):,} characters)"
        table.add_row(
            f"{at:.2f} s", Text(printable(label), _STYLES.get(label, "bold")), Text(printable(shown))
        )
    Console().print(table)


def _rows(entries: list[Entry]) -> Iterator[tuple[float, str, str]]:
    tools = {entry["id"]: entry["name"] for entry in entries if entry["event"] == "tool"}
    for number, entry in enumerate(entries, 2):
        with reading(f"Line {number}"):
            yield from ((entry["at"], label, text) for label, text in _event_rows(entry, tools))
    begun = {e.get("id") for e in entries if e["event"] in ("request", "tool") or e.get("outermost")}
    if begun - {entry["id"] for entry in entries if entry["event"] in ("outcome", "result")}:
        yield entries[-1]["at"], "cut off", "The recording ends before the run does."


def _event_rows(entry: Entry, tools: dict[int, str]) -> Iterator[tuple[str, str]]:
    match entry["event"]:
        case "run":
            yield "query", f"{entry['query']} (to {entry['agent']})"
        case "tool":
            yield "tool", f"{entry['name']} {render(entry['arguments'])}"
        case "outcome" if entry["id"] in tools:
            yield (
                "late result" if entry.get("late") else "result",
                f"{tools[entry['id']]}: {_tool_result(entry)}",
            )
        case "outcome":
            yield "model", _model_reply(entry)
        case "stop":
            yield "stop", f"{entry['reason']}: {entry['text']}"
        case "fallback":
            yield "fallback", f"{entry['agent']} takes over ({entry['reason']})"
        case "result":
            yield from _result_rows(entry)


def _result_rows(entry: Entry) -> Iterator[tuple[str, str]]:
    result = entry["result"]
    failed = result["status"] == "failed"
    yield str(result["status"]), "\n".join(entry["errors"]) if failed else _format_value(result["output"])
    cost = "cost unknown" if entry["cost"] is None else f"${entry['cost']:.4f}"
    yield "usage", f"requests: {result['requests']}, tokens: {result['tokens']:,}, {cost}"


def _tool_result(outcome: Entry) -> str:
    if "returned" not in outcome:
        return _failure(outcome)
    value = outcome["returned"]
    if isinstance(value, dict) and {"output_value", "grade"} <= value.keys():  # An action's.
        text = str(value.get("text", ""))
        if text:
            return text
        prefix = "Error: " if value["grade"] <= 0 else ""
        return prefix + _format_value(value["output_value"])
    return _format_value(value)


def _model_reply(outcome: Entry) -> str:
    if "status" not in outcome or "raised" in outcome:
        return _failure(outcome)
    documents = [outcome["json"]] if "json" in outcome else []
    for line in outcome.get("text", "").splitlines():
        with suppress(ValueError):
            documents.append(json.loads(line.removeprefix("data:")))
    text = "".join(_reply_parts(documents)).strip() or ("(nothing)" if documents else outcome["text"])
    return text if outcome["status"] == 200 else f"HTTP {outcome['status']}: {text}"


def _reply_parts(data: Any, key: str = "") -> Iterator[str]:
    """The text and tool calls in a reply's JSON. Providers nest them differently, but name them alike."""
    if isinstance(data, str) and key in _TEXT_KEYS:
        yield f"\n{data} " if key == "name" else data
    elif isinstance(data, dict) and key in ("args", "input"):
        yield render(data)
    elif isinstance(data, dict):
        for name, item in data.items():
            if name != "tools":
                yield from _reply_parts(item, name)
    elif isinstance(data, list):
        for item in data:
            yield from _reply_parts(item)


def _failure(outcome: Entry) -> str:
    return "(it was given up)" if "cut" in outcome else _format_value(outcome["raised"])


def _format_value(saved: Any) -> str:
    is_object = isinstance(saved, dict) and CLASS in saved
    return (f"{saved[CLASS].rpartition(':')[2]}: " if is_object else "") + render(_without_classes(saved))


def _without_classes(saved: Any) -> Any:
    """A recorded value without the names of its classes, which need not be importable here."""
    if isinstance(saved, list):
        return list(map(_without_classes, saved))
    if not isinstance(saved, dict):
        return saved
    if CLASS in saved:
        return _without_classes(
            next((saved[name] for name in ("text", "value", "items", "fields") if name in saved), "…")
        )
    return {name: _without_classes(item) for name, item in saved.items()}
