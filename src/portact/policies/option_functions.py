"""Options that are functions, such as `requires_approval=lambda amount: amount > 100`."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable
from typing import Any

from portact.calls.arguments.parameters import Parameters
from portact.calls.call import Call
from portact.calls.spec import ActionSpec
from portact.errors import DefinitionError, closest_name

CallFunction = Callable[[Call], Any]

_NAMES_FOR_ALL_ARGUMENTS = ("args", "arguments", "kwargs", "params")


def option_value(action: ActionSpec, option: str) -> Any:
    """The value of an option. A lambda or a plain function in a class body is not taken for a method."""
    plain = inspect.getattr_static(action, option)
    is_function = inspect.isfunction(plain) and plain.__code__.co_varnames[:1] != ("self",)
    return plain if is_function else getattr(action, option)


def call_function(action: ActionSpec, option: str, parameters: Parameters) -> CallFunction:
    """An option as a function of the `Call`. It takes some of `execute`'s parameters, or one dict of all."""
    function = option_value(action, option)
    if not callable(function):
        raise DefinitionError(f"{option} is {function!r}. Give a function of the action's arguments.")
    known = [*parameters.keywords, *parameters.contexts]
    declared = inspect.signature(function).parameters.values()
    wanted = [each.name for each in declared if each.name in known or each.default is each.empty]
    contexts = [name for name in wanted if name in parameters.contexts]

    def with_all(call: Call) -> Any:
        return function(**call.arguments, **dict.fromkeys(contexts, call.context))

    def with_some(call: Call) -> Any:
        arguments = {name: call.arguments.get(name) for name in wanted}
        return function(**arguments | dict.fromkeys(contexts, call.context))

    if any(each.kind is each.VAR_KEYWORD for each in declared):
        return with_all
    if all(name in known for name in wanted):
        return with_some
    # A slip in a name would hand over the dict, and a predicate on that may never ask for approval.
    if len(wanted) == 1 and (
        wanted[0] in _NAMES_FOR_ALL_ARGUMENTS or not closest_name(wanted[0], known, 0.75)
    ):
        if option == "requires_approval" and wanted[0] not in _NAMES_FOR_ALL_ARGUMENTS:
            _warn_of_dict(wanted[0])
        return lambda call: function(dict(call.arguments))
    raise DefinitionError(f"{option} takes {', '.join(wanted)}. Take some of: {', '.join(known)}.")


def _warn_of_dict(name: str) -> None:
    """Warn of a predicate such as `lambda method: method == "DELETE"`, which lets every call run unasked."""
    warnings.warn(
        f"requires_approval takes {name!r}. An action with no such parameter gives it a dict of all the "
        "arguments, so it may never ask. If you want that dict, name it 'arguments'. To choose among "
        "actions, give requires_approval=True to those that need it.",
        RuntimeWarning,
        stacklevel=1,  # From one place, it is shown once for a whole toolkit.
    )
