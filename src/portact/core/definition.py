"""What is worked out once about an action, so that no call has to."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from portact.core.options import check_options, key_function
from portact.errors import DefinitionError

if TYPE_CHECKING:
    from portact.core.action import BaseAction


class Definition:
    def __init__(self, action: BaseAction) -> None:
        check_options(action)
        execute = action.execute
        if inspect.isgeneratorfunction(execute) or inspect.isasyncgenfunction(execute):
            raise DefinitionError("it is a generator, but a call has one result. Return a list.")
        self.parameters = action._read_parameters()
        self.bind = self.parameters.bind
        self.is_async = inspect.iscoroutinefunction(execute)
        self.idempotency_key = key_function(action, self.parameters.keywords)
        self.is_plain = not self.is_async and not self.parameters.positional

    def __reduce__(self) -> tuple[Any, ...]:
        """A copied or unpickled action works its definition out again."""
        return type(None), ()


@contextmanager
def naming_action(name: object) -> Iterator[None]:
    """Put the action's name in front of each fault in its definition."""
    try:
        yield
    except DefinitionError as error:
        lines = (
            line if line.startswith("Action ") else f"Action {name!r}: {line}"
            for line in str(error).split("\n")
        )
        raise DefinitionError("\n".join(lines)) from error.__cause__
