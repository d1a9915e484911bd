"""Reading an agent's past runs for `portact learn` from a JSON Lines log."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

from portact import DefinitionError, Toolkit
from portact.agents.learning.made_calls import logged_calls
from portact.models.conversation import read_history
from portact.testing.recording.file import HEADER
from portact.types.messages import Message
from portact_cli.past_run import LeftOut, PastRun, Reason, calls_of_turns
from portact_cli.recorded_runs import read_recording

_FORMS = (
    'Write each run on one line, as {"query": "...", "calls": [{"name": "...", "arguments": {...}}]} '
    'or as {"messages": [...]}.'
)
_GOOD_STATUSES = ("ok", "success", "succeeded", "completed")


def read_runs(path: Path, actions: Toolkit, *, skip_bad_lines: bool) -> Iterator[PastRun | LeftOut]:
    """The runs of a log, or of a recording if the file's first line says that it is one."""
    lines = _lines_of(path)
    if (first := next(lines, None)) is None:
        return
    if _is_header(first[1]):
        yield from read_recording(path, actions)
        return
    for number, line in chain([first], lines):
        place = f"Line {number} of {path}"
        try:
            yield _run(place, _parsed(line), actions)
        except DefinitionError as error:
            if not skip_bad_lines:
                raise DefinitionError(f"{place}: {error} Or add --skip-bad-lines.") from None
            yield LeftOut(place, Reason.BAD_LINE)


def _lines_of(path: Path) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, each with its number."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield from ((number, line.rstrip()) for number, line in enumerate(file, 1) if line.strip())
    except OSError as error:
        raise DefinitionError(f"{path} cannot be read: {error.strerror}. Check the path.") from error
    except UnicodeError:
        raise DefinitionError(f"{path} is not in UTF-8. Save it in that encoding.") from None


def _is_header(line: str) -> bool:
    with suppress(DefinitionError):
        return bool(_parsed(line).get("format") == HEADER["format"])
    return False


def _parsed(line: str) -> dict[str, Any]:
    try:
        entry = json.loads(line)
    except json.JSONDecodeError as error:
        raise DefinitionError(f"It is not JSON ({error.msg}: column {error.colno}). {_FORMS}") from None
    except (ValueError, RecursionError):
        raise DefinitionError("It is nested too deeply, or has too long a number. Remove it.") from None
    if not isinstance(entry, dict):
        raise DefinitionError(f"It is not a JSON object. {_FORMS}")
    return entry


def _run(place: str, entry: dict[str, Any], actions: Toolkit) -> PastRun | LeftOut:
    scope = entry.get("scope")
    if isinstance(scope, bool | list | dict):
        raise DefinitionError(f'Its "scope" is a {type(scope).__name__}. Give text or a number.')
    if entry.get("history"):
        return LeftOut(place, Reason.HISTORY)
    if entry.get("learned") is True:  # The router would check its guesses against its own answers.
        return LeftOut(place, Reason.NO_ANSWER)
    if "messages" in entry and "calls" not in entry:
        run = _run_of_messages(place, _read_messages(entry["messages"]), actions)
    else:
        run = _run_of_calls(place, entry, actions)
    return run._replace(scope=scope) if isinstance(run, PastRun) else run


def _run_of_calls(place: str, entry: dict[str, Any], actions: Toolkit) -> PastRun | LeftOut:
    if not isinstance(entry.get("query"), str):
        raise DefinitionError(f'It has no text under "query". {_FORMS}')
    if "calls" not in entry and "tool_calls" not in entry:
        raise DefinitionError('It has no "calls". Add them, or "calls": [] if the agent made none.')
    calls = entry.get("calls", entry.get("tool_calls") or [])
    made = logged_calls(calls, actions)
    if any(map(_has_failed, calls)):
        return LeftOut(place, Reason.FAILED_CALL)
    return PastRun(place, entry["query"], made, entry.get("answer"))


def _read_messages(messages: Any) -> list[Message]:
    """The messages of a line, less the agent's instructions."""
    with suppress(DefinitionError):
        if isinstance(messages, list):
            return [message for message in read_history(messages) if message.role != "system"]
    raise DefinitionError(
        'Its "messages" are not in the form of Chat Completions. '
        'Give a list such as [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}].'
    )


def _run_of_messages(place: str, messages: list[Message], actions: Toolkit) -> PastRun | LeftOut:
    if all(message.role != "user" for message in messages):
        raise DefinitionError('Its "messages" have no question. Add the message of the user.')
    question, *later = messages
    # Another protocol's calls and results are parts of the content, and must not be taken for no calls.
    if any(message.role == "assistant" and message.attachments for message in later):
        raise DefinitionError('Its "messages" have parts other than text. Write calls as "tool_calls".')
    if question.attachments or any(message.role == "user" for message in later):
        return LeftOut(place, Reason.HISTORY)
    if not later or later[-1].role != "assistant" or later[-1].calls:
        return LeftOut(place, Reason.NO_ANSWER)
    turns = list(_turns(later))
    if any(call["result"] is None or _has_failed(call) for turn in turns for call in turn):
        return LeftOut(place, Reason.FAILED_CALL)
    return PastRun(place, question.text, calls_of_turns(turns, actions), later[-1].text)


def _turns(messages: list[Message]) -> Iterator[list[dict[str, Any]]]:
    """The calls of each assistant's message, with their results. Some models use an id again in each turn."""
    turns: list[tuple[Message, list[Message]]] = [(messages[0], [])]
    for message in messages[1:]:
        if message.role == "assistant":
            turns.append((message, []))
        else:
            turns[-1][1].append(message)
    for asking, answers in turns:
        by_id = {str(answer.call_id): {**answer.extra, "result": answer.text} for answer in answers}
        if len(by_id) < len(answers):
            raise DefinitionError('Two of its results have the same "tool_call_id". Give each call its own.')
        yield [
            {**by_id.get(str(call.id), {"result": None}), "name": call.name, "arguments": call.arguments}
            for call in asking.calls
        ]


def _has_failed(call: dict[str, Any]) -> bool:
    """Whether a logged call is marked as failed, or its result is the text in which a model is told so."""
    status, result = call.get("status"), call.get("result")
    return (
        bool(call.get("error") or call.get("is_error"))
        or (isinstance(status, str) and status.lower() not in _GOOD_STATUSES)
        or (isinstance(result, str) and result.startswith("Error:"))
    )
