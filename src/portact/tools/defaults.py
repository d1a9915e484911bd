"""A toolkit's default options, applied to one action."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from types import SimpleNamespace
from typing import Any

from portact.calls.availability import is_allowed
from portact.tools.action import BaseAction
from portact.tools.options import DEPENDENT, KEPT_AS, deps_function, given_options, is_safe_option


def with_defaults(action: BaseAction, defaults: Mapping[str, Any]) -> BaseAction:
    """A copy of `action` with those `defaults` that it does not set, and that are safe for it."""
    if not defaults:
        return action
    subclasses = [cls for cls in type(action).__mro__ if cls not in BaseAction.__mro__]
    own = {*vars(action), *(name for cls in subclasses for name in vars(cls))} - KEPT_AS.keys()
    # An attribute of one of these names may be no option.
    own |= {name for name in KEPT_AS if deps_function(action, name) is not None}
    options = {name: value for name, value in defaults.items() if name not in own}
    kind = SimpleNamespace(**{k: options.get(k, getattr(action, k)) for k in ("read_only", "idempotent")})
    options = {name: value for name, value in options.items() if is_safe_option(kind, name)}
    for dependent, option in DEPENDENT.items():
        if option in own and not getattr(action, option):
            options.pop(dependent, None)
    if defaults.get("available") is not None and (own_rule := deps_function(action, "available")):
        options["available"] = partial(_allowed_by_both, defaults["available"], own_rule)
    if "grounded" in options:  # Each action takes those of the names that are its own parameters.
        parameters = action.parameters["properties"]
        options["grounded"] = [name for name in options["grounded"] if name in parameters]
    if "policies" in defaults:
        options["policies"] = (*defaults["policies"], *action.policies)
    return action.with_options(**options)


def _allowed_by_both(first: Callable[[Any], Any], second: Callable[[Any], Any], deps: Any) -> bool:
    return is_allowed(first, deps) and is_allowed(second, deps)


def is_copy_with_defaults(own: BaseAction, given: BaseAction) -> bool:
    """Whether `own` is `given`, or a copy that has all of its options and perhaps more."""
    if own is given:
        return True
    if type(own) is not type(given) or own.description != given.description:
        return False
    options = [KEPT_AS.get(name, name) for name in given_options(given) if name != "policies"]
    has_options = all(vars(own).get(name) == vars(given).get(name) for name in ["execute", *options])
    return has_options and all(policy in own.policies for policy in given.policies)
