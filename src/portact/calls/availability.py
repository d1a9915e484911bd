"""The `available` option: whether a caller may use an action."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from portact.calls.spec import ActionSpec
from portact.log import logger
from portact.run.run import active_run


def is_available(action: ActionSpec, deps: Any = None) -> bool:
    """Whether the caller with these `deps` may use the action. In a run, `deps` defaults to the run's.

    If the action's `available` fails, as it may for a caller with no `deps`, the answer is no.
    """
    rule = action._availability()
    if rule is None:
        return True
    if deps is None and (run := active_run()) is not None:
        deps = run.deps
    try:
        return is_allowed(rule, deps)
    except Exception:
        logger.exception("Action %r is refused, as its `available` failed", action.name)
        return False


def is_allowed(rule: Callable[[Any], Any], deps: Any) -> bool:
    """What a function that was given as `available` says of a caller."""
    verdict = rule(deps)
    if inspect.iscoroutine(verdict):  # It would count as true, whatever it went on to say.
        verdict.close()
        raise TypeError("available must be a sync function.")
    return bool(verdict)


def depends_on_caller(action: ActionSpec) -> bool:
    """Whether the action has the option `available`."""
    return action._availability() is not None
