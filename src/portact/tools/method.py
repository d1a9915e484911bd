"""`@action` on a method: each instance of the class has an action of its own."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import update_wrapper
from operator import attrgetter
from types import MethodType
from typing import Any
from weakref import WeakValueDictionary

from portact.errors import DefinitionError, naming_action
from portact.tools.action import BaseAction
from portact.tools.function import FunctionAction
from portact.tools.options import refuse_unknown

_ATTRIBUTE = "_portact_actions"

# For a class, or an instance with no `__dict__`. An action holds its owner, so the id is not reused.
_in_use: WeakValueDictionary[tuple[MethodAction, int], BoundAction] = WeakValueDictionary()


def is_method(function: Any) -> bool:
    """Whether `function` is being defined in a class body, and takes the instance or the class first."""
    if isinstance(function, classmethod):
        return True
    if not inspect.isfunction(function):
        return False
    enclosing = function.__qualname__.rpartition(".")[0]
    if not enclosing or enclosing.endswith("<locals>"):
        return False
    with suppress(AttributeError):  # If its class has it already, it was given as `Class.method`.
        if attrgetter(function.__qualname__)(sys.modules.get(function.__module__)) is function:
            return False
    return list(inspect.signature(function).parameters)[:1] in (["self"], ["cls"])


class MethodAction:
    """What `@action` leaves in a class body. Reading it from an instance gives that instance's action."""

    def __init__(
        self, function: Any, name: str | None, description: str | None, options: Mapping[str, Any]
    ) -> None:
        self._is_for_class = isinstance(function, classmethod)
        self.function: Callable[..., Any] = function.__func__ if self._is_for_class else function
        with naming_action(name or self.function.__name__):
            refuse_unknown(options)
        self._declared = name, description, options
        update_wrapper(self, self.function, updated=())

    def __get__(self, instance: object, cls: type | None = None) -> Any:
        owner = cls if self._is_for_class else instance
        if owner is None:
            return self
        if isinstance(owner, type) or not hasattr(owner, "__dict__"):
            key = self, id(owner)
            return _in_use.get(key) or _in_use.setdefault(key, BoundAction(self, owner, *self._declared))
        actions = vars(owner).setdefault(_ATTRIBUTE, _InstanceActions(owner))
        if actions.owner is not owner:  # A copy of an instance must not act on the original.
            actions = vars(owner)[_ATTRIBUTE] = _InstanceActions(owner)
        return actions.get(self) or actions.setdefault(self, BoundAction(self, owner, *self._declared))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and hasattr(BaseAction, name):
            raise AttributeError(f"{needs_instance(self)} Only that has {name}.")
        raise AttributeError(name)

    def __getstate__(self) -> dict[str, Any]:
        """The function's name now gives this object, so pickle is told where the function is."""
        self.function.__qualname__ = f"{vars(self)['__qualname__']}.function"
        return vars(self)


class BoundAction(FunctionAction):
    """The action of one instance's method."""

    def __init__(
        self,
        method: MethodAction,
        owner: object,
        name: str | None,
        description: str | None,
        options: Mapping[str, Any],
    ) -> None:
        self._method, self._owner = method, owner
        super().__init__(MethodType(method.function, owner), name, description, options)

    @property
    def function(self) -> Callable[..., Any]:
        """The method's plain function."""
        return self._method.function

    def _docstrings(self) -> list[str | None]:
        """Its own, or that of the method that it overrides. `inspect.getdoc` would bind the method again."""
        cls = self._owner if isinstance(self._owner, type) else type(self._owner)
        name = self.function.__name__
        methods = [self.function, *(vars(base)[name] for base in cls.__mro__ if name in vars(base))]
        return [next((inspect.cleandoc(method.__doc__) for method in methods if method.__doc__), None)]

    def __getstate__(self) -> dict[str, Any]:
        """A pickled method is looked up by its name, which would give this action and not the method."""
        return {**vars(self), "execute": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, execute=MethodType(state["_method"].function, state["_owner"]))


class _InstanceActions(dict[MethodAction, BoundAction]):
    """The actions of one instance. It keeps them, so that their caches and limits last as long as it does."""

    def __init__(self, owner: object = None) -> None:
        self.owner = owner

    def __reduce__(self) -> tuple[Any, ...]:
        """A deep copy or a pickle of the instance makes its own."""
        return _InstanceActions, ()


def needs_instance(method: MethodAction) -> str:
    """The message for a method that is used with no instance."""
    name = vars(method)["__qualname__"].rpartition("<locals>.")[2]
    return f"{name} is a method, so it needs an instance. Use instance.{method.function.__name__}."


def actions_of(instance: object) -> list[BaseAction]:
    """The actions that the class of `instance` defines, in the order of definition. No property is read."""
    if isinstance(instance, type):
        raise DefinitionError(f"{instance.__name__} is a class. Give an instance of it.")
    members = {name: value for cls in reversed(type(instance).__mro__) for name, value in vars(cls).items()}
    actions = []
    for name, member in members.items():
        inner = member.__func__ if isinstance(member, staticmethod | classmethod) else member
        if isinstance(inner, MethodAction | BaseAction):
            actions.append(getattr(instance, name))
    if not actions:
        raise DefinitionError(
            f"{type(instance).__name__} has no actions. Write @action above each method for the model."
        )
    return list({id(action): action for action in actions}.values())  # A method may have two names.
