"""Every exception that portact raises.

PortactError
├── ActionError       raised by an action, to tell the model what went wrong
├── DefinitionError   an action, toolkit, route or agent is declared wrongly
├── MissingExtra      an optional package is not installed
├── ModelError        a model could not be reached, or gave no valid reply
├── ReplayError       a recording cannot be used, or a run departs from it (in `portact.testing`)
├── StoreUnavailable  a store could not be reached (in `portact.stores`)
├── AgentStopped      why an agent was given up, when no exception says so
├── AgentFailed       neither the agent nor any fallback answered
└── AgentPaused       the agent waits for a person, so there is no answer yet
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from portact.agents.result import RunResult


class PortactError(Exception):
    """The base of portact's exceptions."""


class ActionError(PortactError):
    """An expected failure. The model reads its message, even under `mask_errors`."""


class DefinitionError(PortactError, TypeError, ValueError):
    """A fault in what the programmer declared, raised before any model is called."""


class MissingExtra(PortactError, ImportError):
    """A feature needs a package that is not installed."""

    @classmethod
    def naming(cls, extra: str, cause: ImportError) -> MissingExtra:
        return cls(
            f"{cause}. This needs portact's {extra!r} extra: run pip install '.[{extra}]' in a checkout "
            f"of portact, or pip install 'portact[{extra}] @ git+<its URL>'."
        )


class ModelError(PortactError):
    """An `LLM` got no usable reply.

    Attributes:
        status_code: The HTTP status, if there was one.
        retry_after: The seconds that the provider asked us to wait.
    """

    status_code: int | None = None
    retry_after: float = 0.0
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
