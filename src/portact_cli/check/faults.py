"""Collecting every `DefinitionError` of a module, although the first one would end its import."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

from portact import BaseAction, DefinitionError, Toolkit
from portact.tools import toolkit
from portact_cli.target import Source, load_toolkit

# Each place that can refuse an action.
_VALIDATING_FUNCTIONS = (
    (type(BaseAction), "__call__"),
    (BaseAction, "with_options"),
    (toolkit, "_as_action"),
    (Toolkit, "_add"),
)


def load_with_faults(source: Source) -> tuple[list[BaseAction], list[str]]:
    """The valid actions, and a line for each fault. A faulty module is imported a second time."""
    try:
        loaded = load_toolkit(source)
        return list(loaded), [f"{name} is skipped: {reason}" for name, reason in loaded.skipped.items()]
    except DefinitionError as error:
        first = error
    faults = str(first).splitlines()
    if first.__cause__ is not None and not faults[0].startswith("Action "):
        return [], [str(first)]  # The module's own error, which a second import would only repeat.
    actions: list[BaseAction] = []
    with _collecting_faults(faults):
        try:
            actions = [action for action in load_toolkit(source) if not isinstance(action, _Placeholder)]
        except DefinitionError as error:
            faults += str(error).splitlines()
    return actions, list(dict.fromkeys(faults))


class _Placeholder(BaseAction):
    """Takes a faulty action's place, so that the rest of its module still runs."""

    def __init__(self) -> None:
        self.name = f"faulty_{id(self)}"

    def execute(self) -> None:
        raise DefinitionError("A faulty action is called while its module is imported.")

    def with_options(self, **options: Any) -> _Placeholder:
        return self


@contextmanager
def _collecting_faults(faults: list[str]) -> Iterator[None]:
    """Within the block, add each `DefinitionError` to `faults`, and go on with a placeholder action."""

    def wrap(function: Callable[..., Any]) -> Callable[..., Any]:
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            try:
                return function(*args, **kwargs)
            except DefinitionError as error:
                faults.extend(str(error).splitlines())
                return _Placeholder()

        return wrapper

    with ExitStack() as stack:
        for owner, name in _VALIDATING_FUNCTIONS:
            stack.enter_context(patch.object(owner, name, wrap(getattr(owner, name))))
        yield
