"""Advice for a model that has made up a value: which actions can look it up."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain, islice

from portact.calls.availability import is_available
from portact.calls.output import ActionOutput
from portact.calls.spec import parameters_of
from portact.policies.grounded import InventedValue, grounded_names
from portact.tools.action import BaseAction
from portact.tools.toolkit import Toolkit

_MOST_NAMED = 3


def lookups_for(outputs: Iterable[ActionOutput], actions: Toolkit) -> str | None:
    """If `grounded` refused a call, the read-only actions that need no id, as "a or b".

    Told only to use "another tool", a small model gives up.
    """
    missing = [name for each in outputs if isinstance(each.error, InventedValue) for name in each.error.names]
    if not missing:
        return None
    ranked = chain(actions.search(" ".join(missing), limit=len(actions)), actions)
    names = dict.fromkeys(action.tool_name for action in ranked if _needs_no_id(action))
    return " or ".join(islice(names, _MOST_NAMED)) or None


def _needs_no_id(action: BaseAction) -> bool:
    if not action.read_only or not is_available(action):
        return False
    grounded = grounded_names(action)
    return not grounded or set(grounded).isdisjoint(parameters_of(action).schema.get("required", ()))
