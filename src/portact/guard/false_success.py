"""False successes: failures that an agent hands back as if they were its answer."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from portact.models.written_calls import calls_written_as_text
from portact.run.budget import Breach
from portact.run.run import Run
from portact.text.rendering import render
from portact.types.records import FailureText
from portact.types.replies import Ending
from portact.types.tool_results import NO_OUTPUT

_PROBLEMS: dict[Ending, str] = {
    "cut_off": "was cut off",
    "filtered": "was cut off by the provider's filter",
    "refused": "was the model's refusal",
    "paused": "was cut off by a pause that the agent did not continue",
    "failed": "was cut off by a failure",
    "unknown": "may have been cut off, as it ended for an unknown reason",
}


def find_false_success(run: Run, output: Any) -> Breach | None:
    """Why `output` is no answer, if it is none."""
    reply = run.last_reply
    if reply is not None and reply.truncated:
        return Breach("truncated", f"the answer {_PROBLEMS[reply.ending]} ({reply.finish_reason})")
    if output is None or (isinstance(output, str) and output.strip() in ("", NO_OUTPUT)):
        return Breach("empty_answer", "the answer was empty")
    # A function that returns a failed action's text has chosen to. A model has not.
    if not isinstance(output, str) or not run.reports_tools:
        return None
    if calls_written_as_text(output, run.offered_tools):
        return Breach("error", "the model wrote a tool call as text, so the tool did not run")
    if _is_tool_error(run, output):
        return Breach("error", "the answer was a tool's error message")
    return None


def _is_tool_error(run: Run, answer: str) -> bool:
    """Whether the answer is a failed call's result, as when a tool's result ends the run."""
    if isinstance(answer, FailureText):
        return True
    if run.last_reply is not None and run.last_reply.text.strip() == answer.strip():
        return False  # The model has read the error, and chose to tell the user.
    failures = [call.result for call in run.tool_calls if call.status in ("failed", "unknown")]
    texts = [render(result) for result in failures if result is not None]
    for error in failures:
        if isinstance(error, BaseException):
            with suppress(Exception):  # Its `__str__` may fail.
                texts += [repr(error), str(error), f"{type(error).__name__}: {error}"]
    return any(text.strip() == answer.strip() for text in texts)
