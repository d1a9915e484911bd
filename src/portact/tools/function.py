"""Actions made from a function, described by its signature or by a JSON Schema."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Concatenate, Generic, Self, Unpack, overload

from typing_extensions import ParamSpec, TypeVar

from portact.calls.arguments.callables import docstring_of, underlying
from portact.calls.arguments.docstring import read_docstring
from portact.calls.arguments.parameters import Parameters
from portact.calls.arguments.typed import TypedParameters
from portact.calls.context import is_context
from portact.errors import DefinitionError, naming_action
from portact.schema.names import snake_case
from portact.tools.action import BaseAction
from portact.tools.options import Options

P = ParamSpec("P", default=...)
R = TypeVar("R", default=Any)
Owner = TypeVar("Owner")
Rest = ParamSpec("Rest")


class FunctionAction(BaseAction, Generic[P, R]):
    """An action made from a function, as `@action` gives. It can still be called as that function."""

    _known: Parameters | None = None

    def __init__(
        self, func: Callable[P, R], name: str | None, description: str | None, options: Mapping[str, Any]
    ) -> None:
        if not callable(func) or isinstance(func, BaseAction):
            raise DefinitionError(
                f"{func!r} is not a function. Write @action or @action(name=...) above one."
            )
        vars(self)["execute"] = func
        self._set_options(_name_of(func) if name is None else name, description, options)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = self.execute(*args, **kwargs)
        return result

    if TYPE_CHECKING:  # For a method, `@action` gives a descriptor that binds the first parameter.

        @overload
        def __get__(
            self: FunctionAction[Concatenate[Owner, Rest], R], instance: Owner, owner: type, /
        ) -> FunctionAction[Rest, R]: ...
        @overload
        def __get__(self, instance: object, owner: type, /) -> Self: ...
        def __get__(self, instance: object, owner: type, /) -> Any: ...

    def _docstrings(self) -> list[str | None]:
        return [docstring_of(self.execute)]

    def _read_parameters(self) -> Parameters:
        if self._known is None:
            self._known = TypedParameters(self.execute, read_docstring(self._docstrings()[0]).parameters, {})
        return self._known

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "execute": _Decorated(self.execute)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        function = state["execute"]
        vars(self).update(state, execute=function.function if isinstance(function, _Decorated) else function)


class SchemaAction(FunctionAction):
    """An action whose parameters are given by a JSON Schema."""

    def __init__(
        self,
        name: str,
        description: str | None,
        schema: Mapping[str, Any],
        func: Callable[..., Any],
        options: Mapping[str, Any],
    ) -> None:
        from portact.calls.arguments.declared import DeclaredParameters

        with naming_action(name):
            super().__init__(func, name, description or "", options)
            self._known = DeclaredParameters(schema, _context_parameters(func))


class _Decorated:
    """A wrapper that lets a function be pickled when `@action` has taken over its name."""

    def __init__(self, function: Any) -> None:
        self.function = function

    def __reduce__(self) -> tuple[Any, ...]:
        module, name = getattr(self.function, "__module__", ""), getattr(self.function, "__qualname__", "")
        owner = getattr(sys.modules.get(module), name, None)
        if isinstance(owner, FunctionAction) and owner.execute is self.function:
            # Under its true name, pickle finds the function, and cloudpickle can still send it by value.
            self.function.__qualname__ = f"{name}.execute"
        return _Decorated, (self.function,)


def _undecorated(module: str, name: str) -> Any:
    """The function of a pickle from an earlier release."""
    from importlib import import_module

    return getattr(import_module(module), name).execute


def _context_parameters(func: Callable[..., Any]) -> list[str]:
    """The names of the parameters that take the `ActionContext`. No annotation is resolved."""
    annotations = getattr(underlying(func), "__annotations__", {})
    return [
        name
        for name, annotation in annotations.items()
        if name != "return"
        and (is_context(annotation) or re.match(r"(\w+\.)?ActionContext\b", str(annotation)))
    ]


def _name_of(func: Callable[..., Any]) -> str:
    name: str = getattr(func, "__name__", None) or underlying(func).__name__
    if name == "<lambda>":
        raise DefinitionError("A lambda has no name and no types. Use def, or BaseAction.from_schema.")
    while isinstance(func, partial):
        func = func.func
    return snake_case(type(func).__name__) if name == "__call__" else name


@overload
def action(
    func: Callable[P, R],
    /,
    *,
    name: str | None = ...,
    description: str | None = ...,
    **options: Unpack[Options],
) -> FunctionAction[P, R]: ...
@overload
def action(
    *, name: str | None = ..., description: str | None = ..., **options: Unpack[Options]
) -> Callable[[Callable[P, R]], FunctionAction[P, R]]: ...
def action(
    func: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    **options: Unpack[Options],
) -> Any:
    """An action from a function or a method. Use it as `@action`, `@action(...)` or `action(func)`.

    On a method in a class body, it gives each instance an action of its own.
    """
    from portact.tools.method import MethodAction, is_method  # It extends `FunctionAction`.

    def decorate(func: Callable[..., Any]) -> Any:
        kind = MethodAction if is_method(func) else FunctionAction
        return kind(func, name, description, options)

    return decorate if func is None else decorate(func)
