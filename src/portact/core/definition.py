"""What is worked out once about an action, so that no call has to."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from portact.core.options import check_options, key_function
from portact.core.presenting import Presenter
from portact.errors import DefinitionError

if TYPE_CHECKING:
    from portact.core.action import BaseAction
    from portact.core.call import Policy

_POLICY_OPTIONS = (
    "cache_ttl",
    "idempotency_key",
    "max_concurrency",
    "policies",
    "rate_limit",
    "requires_approval",
    "retries",
    "timeout",
)


class Definition:
    def __init__(self, action: BaseAction) -> None:
        check_options(action)
        execute = action.execute
        if inspect.isgeneratorfunction(execute) or inspect.isasyncgenfunction(execute):
            raise DefinitionError("it is a generator, but a call has one result. Return a list.")
        self.parameters = action._read_parameters()
        self.bind = self.parameters.bind
        self.is_async = inspect.iscoroutinefunction(execute)
        self.idempotency_key = key_function(action, self.parameters.keywords, self.parameters.contexts)
        store = None
        if action.store is not None:
            from portact.stores.memory import store_of

            store = store_of(action)
        self.presenter = Presenter(action.max_output_chars, action.by_reference, store)
        self.policies: tuple[Policy, ...] = ()
        if any(getattr(action, option) for option in _POLICY_OPTIONS):
            from portact.policies.order import policies_of

            self.policies = policies_of(action, self)
        self.needs_loop = bool(action.policies)
        """A user's own policy may await anything."""
        self.needs_origin = bool(self.policies or self.parameters.contexts)
        self.is_plain = not (self.is_async or self.parameters.positional or self.needs_origin)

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
