"""Every exception that portact raises.

PortactError
├── ActionError       raised by an action, to tell the model what went wrong
│   └── OutcomeUnknown    the same, when the action may have taken effect
├── DefinitionError   an action, toolkit, route or agent is declared wrongly
│   ├── ResumeError       a paused run cannot be resumed, or not with this answer
│   ├── RequestConflict   a request_id was used before, for another request
│   └── DataError         a file or a table cannot be read
├── MissingExtra      an optional package is not installed
├── UnsupportedVersion  the installed release of a framework lacks what a feature needs
├── ModelError        a model could not be reached, or gave no valid reply
├── ReplayError       a recording cannot be used, or a run departs from it (in `portact.testing`)
├── StoreUnavailable  a store could not be reached (in `portact.stores`)
├── AgentStopped      why an agent was stopped, when no exception says so
├── AgentFailed       neither the agent nor any fallback answered
└── AgentPaused       the agent waits for a person, so there is no answer yet
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from portact.types.results import RunResult


class PortactError(Exception):
    """The base of portact's exceptions."""


class ActionError(PortactError):
    """An expected failure. The model reads its message, even under `mask_errors`.

    Attributes:
        is_transient: The failure may pass, as an API's "too many requests" does, so `retries` applies to it.
    """

    is_transient = False


class OutcomeUnknown(ActionError):
    """A failure after which the action may have taken effect, as when a bank does not answer.

    The model is told so, and the call is not made again unless the action is `idempotent`.
    """

    is_transient = True


class DefinitionError(PortactError, TypeError, ValueError):
    """A fault in what the programmer declared, raised before any model is called."""


class ResumeError(DefinitionError):
    """A run cannot be resumed: it is not paused, it was resumed already, or the answer does not fit."""


class RequestConflict(DefinitionError):
    """A `request_id` was used before, for another query or by another caller."""


class DataError(DefinitionError):
    """A file or a table cannot be read as it is."""


class UnsupportedVersion(PortactError):
    """The installed release of a framework lacks a detail that one feature of its adapter relies on."""


class MissingExtra(PortactError, ImportError):
    """A feature needs a package that is not installed."""

    @classmethod
    def naming(cls, extra: str, cause: ImportError) -> MissingExtra:
        """The error for a failed import, with the command that installs `extra`."""
        return cls(
            f"{cause}. This needs portact's {extra!r} extra: run pip install '.[{extra}]' in a checkout "
            f"of portact, or pip install 'portact[{extra}] @ git+<its URL>'."
        )


class ModelError(PortactError):
    """An `LLM` got no usable reply.

    Attributes:
        status_code: The HTTP status, if there was one.
        retry_after: The seconds that the provider asked us to wait.
        is_quota_spent: The credit, or the day's quota, is used up, so a retry would not help.
    """

    status_code: int | None = None
    retry_after: float = 0.0
    is_quota_spent = False
    spoke = False


class ReplayError(PortactError):
    """A recording cannot be written or read, or a run departs from it."""


class AgentStopped(PortactError):
    """A limit was reached, or an answer was refused. Found in `RunResult.error`."""


class _Unanswered(PortactError):
    def __init__(self, message: str, result: RunResult) -> None:
        super().__init__(message)
        self.result = result

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.result)


class AgentFailed(_Unanswered):
    """No answer came. `result` is the `RunResult`."""

    @property
    def causes(self) -> list[BaseException]:
        """Why the agent, and then each fallback, was given up."""
        return [attempt.error for attempt in self.result.attempts if attempt.error is not None]


class AgentPaused(_Unanswered):
    """The run waits for a decision. Pass `result` to the guard's `resume`."""


def causes_of(error: BaseException) -> Iterator[BaseException]:
    """`error`, and every exception behind it: its cause or context, and the members of a group."""
    pending, seen = [error], set()
    while pending:
        cause = pending.pop()
        if id(cause) in seen:
            continue
        seen.add(id(cause))
        yield cause
        if isinstance(cause, BaseExceptionGroup):
            pending += cause.exceptions
        if cause.__cause__ is not None:
            pending.append(cause.__cause__)
        elif cause.__context__ is not None and not cause.__suppress_context__:
            pending.append(cause.__context__)


def closest_names(name: str, known: list[str], cutoff: float, most: int) -> list[str]:
    """The known names that are spelt most like `name`, nearest first. `cutoff` is from 0 to 1."""
    from difflib import get_close_matches

    return get_close_matches(name, known, n=most, cutoff=cutoff)


def closest_name(name: str, known: list[str], cutoff: float) -> str | None:
    """The known name that `name` may be a slip for, if there is one."""
    return next(iter(closest_names(name, known, cutoff, most=1)), None)


def did_you_mean(name: str, known: list[str], cutoff: float) -> str:
    """A sentence for an error that suggests the closest name. It is empty if none is close."""
    close = closest_name(name, known, cutoff)
    return f"Did you mean {close!r}?" if close else ""


@contextmanager
def naming_action(name: object) -> Iterator[None]:
    """Put an action's name in front of each line of a `DefinitionError` that the block raises."""
    try:
        yield
    except DefinitionError as error:
        prefix = f"Action {name!r}: "
        lines = [line if line.startswith("Action ") else prefix + line for line in str(error).split("\n")]
        raise DefinitionError("\n".join(lines)) from error.__cause__
