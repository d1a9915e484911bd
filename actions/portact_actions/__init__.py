"""Ready-made actions, from a question to SQL to a chart."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from portact_actions.executor import SQLExecutor
    from portact_actions.generator import SQLGeneratorAction
    from portact_actions.plot import PlotAction
    from portact_actions.router import data_router
    from portact_actions.tables.report import LoadReport

__all__ = ["LoadReport", "PlotAction", "SQLExecutor", "SQLGeneratorAction", "data_router"]

_HOMES = {
    "LoadReport": "tables.report",
    "PlotAction": "plot",
    "SQLExecutor": "executor",
    "SQLGeneratorAction": "generator",
    "data_router": "router",
}


if not TYPE_CHECKING:  # A type checker would accept any name.

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
