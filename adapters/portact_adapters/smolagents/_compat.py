"""Every use of the private names of smolagents. Only the guard needs one."""

from typing import Any

from portact.adapter import PrivateDetails

PRIVATE_NAMES = ("_callbacks",)

_details = PrivateDetails("smolagents", tested="1.26")


def step_callbacks(agent: Any) -> list[tuple[type, Any]]:
    """Each callback of the agent, after the kind of step that it is for."""
    by_kind = _details.get(agent.step_callbacks, "_callbacks", needed_for="guarding its agents")
    return [(kind, callback) for kind, callbacks in by_kind.items() for callback in callbacks]
