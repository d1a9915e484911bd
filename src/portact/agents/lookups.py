"""Advice for a model that has made up a value: which actions can look it up."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Sequence, Set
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
    return _best(missing, actions, lambda action: not _needed_ids(action))


def lookups_from(
    found: Set[str], missing: Sequence[str], actions: Toolkit, *, tried: Container[str]
) -> str | None:
    """The read-only actions that take ids which were `found` and need no other, as "a or b"."""

    def fits(action: BaseAction) -> bool:
        needed = _needed_ids(action)
        return action.name not in tried and bool(needed) and needed <= found

    return _best(missing, actions, fits)


def _best(missing: Sequence[str], actions: Toolkit, fits: Callable[[BaseAction], bool]) -> str | None:
    ranked = chain(actions.search(" ".join(missing), limit=len(actions)), actions)
    names = dict.fromkeys(
        action.tool_name for action in ranked if action.read_only and is_available(action) and fits(action)
    )
    return " or ".join(islice(names, _MOST_NAMED)) or None


def _needed_ids(action: BaseAction) -> set[str]:
    """The action's required parameters that are `grounded`."""
    if not (grounded := grounded_names(action)):
        return set()
    return set(grounded).intersection(parameters_of(action).schema.get("required", ()))
