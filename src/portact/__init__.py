"""Write an LLM tool once, run it natively in any agent framework, behind a fallback."""

from typing import TYPE_CHECKING, Any

from portact.calls.context import ActionContext
from portact.calls.output import ActionOutput
from portact.errors import (
    ActionError,
    AgentFailed,
    AgentPaused,
    AgentStopped,
    DataError,
    DefinitionError,
    MissingExtra,
    ModelError,
    OutcomeUnknown,
    PortactError,
    RequestConflict,
    ResumeError,
    UnsupportedVersion,
)
from portact.tools.action import BaseAction
from portact.tools.function import action
from portact.types.media import Media

if TYPE_CHECKING:
    from portact.agents.learning.router import LearnedRouter
    from portact.agents.planning.agent import PlanAndExecuteAgent
    from portact.agents.planning.plan import Plan
    from portact.agents.progress_report import ProgressReport
    from portact.agents.react.agent import ReActAgent
    from portact.agents.route import Route
    from portact.agents.router import RouterAgent
    from portact.guard.breaker import CircuitBreaker
    from portact.guard.safe_agent import SafeReactAgent
    from portact.models.llm import LLM
    from portact.run.run import current_run
    from portact.tools.toolkit import Toolkit
    from portact.tracing import instrument
    from portact.types.results import RunResult

# Someone who only writes tools does not pay for importing agents, search or the plain SDKs' formats.
_LAZY = {
    "CircuitBreaker": "portact.guard.breaker",
    "LLM": "portact.models.llm",
    "LearnedRouter": "portact.agents.learning.router",
    "Plan": "portact.agents.planning.plan",
    "PlanAndExecuteAgent": "portact.agents.planning.agent",
    "ProgressReport": "portact.agents.progress_report",
    "ReActAgent": "portact.agents.react.agent",
    "Route": "portact.agents.route",
    "RouterAgent": "portact.agents.router",
    "RunResult": "portact.types.results",
    "SafeReactAgent": "portact.guard.safe_agent",
    "Toolkit": "portact.tools.toolkit",
    "current_run": "portact.run.run",
    "instrument": "portact.tracing",
}

__all__ = [
    "LLM",
    "ActionContext",
    "ActionError",
    "ActionOutput",
    "AgentFailed",
    "AgentPaused",
    "AgentStopped",
    "BaseAction",
    "CircuitBreaker",
    "DataError",
    "DefinitionError",
    "LearnedRouter",
    "Media",
    "MissingExtra",
    "ModelError",
    "OutcomeUnknown",
    "Plan",
    "PlanAndExecuteAgent",
    "PortactError",
    "ProgressReport",
    "ReActAgent",
    "RequestConflict",
    "ResumeError",
    "Route",
    "RouterAgent",
    "RunResult",
    "SafeReactAgent",
    "Toolkit",
    "UnsupportedVersion",
    "action",
    "current_run",
    "instrument",
]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module 'portact' has no attribute {name!r}")
        from importlib import import_module

        return getattr(import_module(_LAZY[name]), name)


def __dir__() -> list[str]:
    return __all__
