"""Write an LLM tool once, run it natively in any agent framework, behind a fallback."""

from typing import TYPE_CHECKING, Any

from portact.core.action import BaseAction
from portact.core.context import ActionContext
from portact.core.function import action
from portact.core.output import ActionOutput
from portact.core.toolkit import Toolkit
from portact.errors import (
    ActionError,
    AgentFailed,
    AgentPaused,
    AgentStopped,
    DefinitionError,
    MissingExtra,
    ModelError,
    PortactError,
)

if TYPE_CHECKING:
    from portact.agents.llm import LLM
    from portact.agents.planning.agent import PlanAndExecuteAgent
    from portact.agents.planning.plan import Plan
    from portact.agents.react.agent import ReActAgent
    from portact.agents.result import RunResult, current_run
    from portact.agents.route import Route
    from portact.agents.router import RouterAgent
    from portact.guard.agent import SafeReactAgent
    from portact.guard.breaker import CircuitBreaker
    from portact.tracing import instrument

# Someone who only writes tools does not pay for importing agents.
_LAZY = {
    "CircuitBreaker": "portact.guard.breaker",
    "LLM": "portact.agents.llm",
    "Plan": "portact.agents.planning.plan",
    "PlanAndExecuteAgent": "portact.agents.planning.agent",
    "ReActAgent": "portact.agents.react.agent",
    "Route": "portact.agents.route",
    "RouterAgent": "portact.agents.router",
    "RunResult": "portact.agents.result",
    "SafeReactAgent": "portact.guard.agent",
    "current_run": "portact.agents.result",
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
    "DefinitionError",
    "MissingExtra",
    "ModelError",
    "Plan",
    "PlanAndExecuteAgent",
    "PortactError",
    "ReActAgent",
    "Route",
    "RouterAgent",
    "RunResult",
    "SafeReactAgent",
    "Toolkit",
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
