"""Reading a callable through the partials, decorators and objects that stand in front of its function."""

import functools
import inspect
from inspect import Parameter
from typing import Any

from portact.errors import DefinitionError

_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)


def underlying(function: Any) -> Any:
    """The function that holds the annotations and the docstring, behind partials and decorators."""
    function = inspect.unwrap(function)
    if isinstance(function, functools.partial):
        return underlying(function.func)
    if inspect.isroutine(function) or inspect.isclass(function):
        return function
    return underlying(type(function).__call__)


def docstring_of(function: Any) -> str | None:
    """The outermost docstring that an author wrote for `function`, or for what it stands in front of."""
    if isinstance(function, functools.partial):
        return vars(function).get("__doc__") or docstring_of(function.func)
    if hasattr(function, "__wrapped__"):
        # `functools.wraps` copies the docstring that every partial has from its class.
        is_own = function.__doc__ and function.__doc__ != functools.partial.__doc__
        return inspect.getdoc(function) if is_own else docstring_of(function.__wrapped__)
    if inspect.isroutine(function) or inspect.isclass(function):
        return inspect.getdoc(function)
    return type(function).__call__.__doc__ or inspect.getdoc(function)


def bound_keywords(function: Any) -> set[str]:
    """The keywords that a partial has bound, at any depth."""
    if isinstance(function, functools.partial):
        return function.keywords.keys() | bound_keywords(function.func)
    return bound_keywords(function.__wrapped__) if hasattr(function, "__wrapped__") else set()


def open_parameters(function: Any) -> list[Parameter]:
    """The parameters that a caller of `function` must or may give.

    Unlike `inspect.signature`, this leaves out what a partial has bound, and what a decorator fills in. That
    is the author's choice, perhaps a key, and the model must not see or replace it.
    """
    if inspect.ismethod(function):
        return _after_positional(open_parameters(function.__func__), 1)
    if isinstance(function, functools.partial):
        return _left_by_partial(function)
    if getattr(function, "__signature__", None) is None and not inspect.isclass(function):
        if hasattr(function, "__wrapped__"):
            return _left_by_decorator(function)
        if inspect.ismethod(function.__call__):
            return open_parameters(function.__call__)
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:
        raise DefinitionError("it has no signature. Call it from a function with annotations.") from None


def _left_by_partial(function: functools.partial[Any]) -> list[Parameter]:
    parameters = open_parameters(function.func)
    left = _after_positional(parameters, len(function.args))
    kinds = {parameter.kind for parameter in parameters}
    if Parameter.VAR_KEYWORD not in kinds and (unknown := function.keywords.keys() - {p.name for p in left}):
        raise DefinitionError(f"its partial binds {min(unknown)!r}, which is no open parameter. Take it out.")
    return [parameter for parameter in left if parameter.name not in function.keywords]


def _left_by_decorator(wrapper: Any) -> list[Parameter]:
    """The wrapper's own parameters. Its `*args` and `**kwargs` stand for those of the wrapped function."""
    inner = open_parameters(wrapper.__wrapped__)
    try:
        own = list(inspect.signature(wrapper, follow_wrapped=False).parameters.values())
    except ValueError:  # It is written in C, as `functools.cache` is, and passes everything on.
        return inner
    by_name = {parameter.name: parameter for parameter in inner}
    kinds = {parameter.kind for parameter in own}
    if kinds.isdisjoint(_VARIADIC):
        return [_with_annotation(parameter, by_name.get(parameter.name)) for parameter in own]
    by_position = len([parameter for parameter in own if _is_renamed(parameter, by_name)])
    if Parameter.VAR_KEYWORD not in kinds:
        by_position = len(inner)
    elif hasattr(wrapper, "dispatch"):  # `functools.singledispatch` reads its first positional argument.
        by_position = 1
    positional = [
        parameter.replace(kind=Parameter.POSITIONAL_ONLY) if parameter.kind in _POSITIONAL else parameter
        for parameter in inner[:by_position]
    ]
    return positional + inner[by_position:]


def _is_renamed(parameter: Parameter, inner: dict[str, Parameter]) -> bool:
    """Whether a wrapper requires this argument under a name that the wrapped function does not have."""
    is_required = parameter.kind in _POSITIONAL and parameter.default is Parameter.empty
    return is_required and parameter.name not in inner


def _with_annotation(parameter: Parameter, inner: Parameter | None) -> Parameter:
    if inner is None or parameter.annotation is not Parameter.empty:
        return parameter
    return parameter.replace(annotation=inner.annotation)


def _after_positional(parameters: list[Parameter], count: int) -> list[Parameter]:
    taken = [parameter for parameter in parameters[:count] if parameter.kind in _POSITIONAL]
    return parameters[len(taken) :]
