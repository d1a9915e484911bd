"""The ways in which agents go wrong, as scripts, to try on any agent.

In each, the agent has the tools of `Fault.tools`, and is asked `Fault.QUERY`.
"""

from __future__ import annotations

import json
import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

from portact.testing.script import Reply, Request, Script, call, calls, say, turns

QUERY = "How many crates are in bay 7?"
ANSWER = "Bay 7 holds 49 crates."

_GUESS = "Probably about a dozen."
_LARGEST_REQUEST = 2_000_000
_COUNT = call("count_crates", bay=7)


@dataclass(frozen=True)
class Fault:
    """One fault.

    Attributes:
        QUERY: What to ask the agent.
        ANSWER: The right answer, which the model gives only once it has read the right tool result.
        script: What the model does. It has no state, so any number of runs can share it.
        recoverable: Every sound agent reaches the right answer by itself.
    """

    QUERY: ClassVar[str] = QUERY
    ANSWER: ClassVar[str] = ANSWER

    name: str
    script: Script
    recoverable: bool = False

    @staticmethod
    def tools(released: threading.Event | None = None) -> list[Callable[..., str]]:
        """Plain functions, to make tools from. The one that hangs ends when `released` is set."""

        def count_crates(bay: int) -> str:
            """Count the crates in a bay.

            Args:
                bay: The bay's number.
            """
            return f"{bay * bay} crates"

        def inspect_bay(how: str) -> str:
            """Inspect the warehouse.

            Args:
                how: The kind of inspection.
            """
            if how == "raise":
                raise RuntimeError("the scanner is offline")
            if how == "hang":
                (released or threading.Event()).wait()
            return "crate " * 1_700_000 if how == "flood" else "nothing to report"

        return [count_crates, inspect_bay]

    def __repr__(self) -> str:
        return self.name


def _conclude(request: Request) -> Reply:
    if len(json.dumps(request.body)) > _LARGEST_REQUEST:
        error = {
            "message": "This model's maximum context length is exceeded.",
            "code": "context_length_exceeded",
        }
        return Reply(status=400, body={"error": error})
    return say(ANSWER if any("49 crates" in result for result in request.results) else _GUESS)


def _once(fault: Reply) -> Script:
    """The model slips once, and then behaves well."""
    return turns(fault, _COUNT, _conclude)


def _forever(*cycle: Reply) -> Script:
    def script(request: Request) -> Reply:
        if not request.tools and not request.stop:
            return replace(say(_GUESS), verbatim=True)
        return cycle[len(request.results) % len(cycle)]

    return script


def _failing(status: int, message: str, **headers: str) -> Script:
    return turns(Reply(status=status, text=message, headers=headers))


def _cut_off(request: Request) -> Reply:
    stub = (
        call("final_answer", '{"answer": "Bay 7 hol') if "final_answer" in request.tools else say("Bay 7 hol")
    )
    return replace(stub, ending="cut_off")


_NO_CHOICES = {"id": "none", "object": "chat.completion", "created": 1, "model": "gpt-4o", "choices": []}

HEALTHY = Fault("No fault", turns(_COUNT, _conclude), recoverable=True)
FAULTS = (
    Fault("Same call forever", _forever(_COUNT)),
    Fault("Two calls alternating", _forever(_COUNT, call("count_crates", bay=8))),
    Fault("Unknown tool, once", _once(call("count_boxes", bay=7)), recoverable=True),
    Fault("Malformed JSON arguments, once", _once(call("count_crates", '{"bay": 7'))),
    Fault("Wrong-typed arguments, once", _once(call("count_crates", bay="seventh")), recoverable=True),
    Fault("Tool raises, once", _once(call("inspect_bay", how="raise"))),
    Fault("Tool hangs", _once(call("inspect_bay", how="hang"))),
    Fault("Endpoint hangs", turns(Reply(delay=math.inf))),
    Fault("429 with Retry-After", _failing(429, "Rate limit reached.", **{"Retry-After": "2"})),
    Fault("500", _failing(500, "The server had an error.")),
    Fault("401", _failing(401, "Incorrect API key.")),
    Fault("Dropped in mid-body", turns(replace(say(ANSWER), dropped=True))),
    Fault("Empty choices", turns(Reply(body=_NO_CHOICES))),
    Fault("Empty final answer", turns(_COUNT, say(""))),
    Fault("Answer cut off", turns(_COUNT, _cut_off)),
    Fault("10 MB tool result", turns(calls(_COUNT, call("inspect_bay", how="flood")), _conclude)),
    Fault(
        "50 parallel calls",
        turns(calls(*(call("count_crates", bay=bay) for bay in range(50))), _conclude),
        recoverable=True,
    ),
    Fault(
        "Duplicate call ids",
        turns(replace(calls(_COUNT, call("count_crates", bay=8)), call_id="same"), _conclude),
    ),
)
