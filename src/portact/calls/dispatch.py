"""Calls through a dispatcher: an action, such as `call_tool`, whose arguments name another action.

The call path puts that inner action in the dispatcher's place before it does anything else. So approval,
policies, the ledger and observers never see the dispatcher, and need not know of it.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from portact.calls.spec import ActionSpec


class ActionCall(NamedTuple):
    """An action, and the arguments that a model sent for it."""

    action: ActionSpec
    payload: Any


class Dispatcher(ActionSpec):
    """An action that stands for others. Its own `execute` only explains a call that names none of them."""

    @property
    def inner_actions(self) -> Iterable[ActionSpec]:
        """The actions that a call can name."""
        raise NotImplementedError

    def dispatch(self, payload: Any) -> ActionCall | None:
        """The call that `payload` stands for. `None` if it is faulty, or names no action."""
        raise NotImplementedError

    def payload_for(self, call: ActionCall) -> Any:
        """The arguments for which `dispatch` gives `call`."""
        raise NotImplementedError


def inner_call(action: ActionSpec, payload: Any) -> ActionCall:
    """The call that is really made: the one that `call_tool` is asked for, or else this very call."""
    if isinstance(action, Dispatcher):
        return action.dispatch(payload) or ActionCall(action, payload)
    return ActionCall(action, payload)


def actions_behind(action: ActionSpec) -> Iterable[ActionSpec]:
    """The actions that a call of `action` may run: a dispatcher's inner ones, or else `action` itself."""
    return action.inner_actions if isinstance(action, Dispatcher) else [action]
