"""`Scopes`: the memories of a router, one for each scope, and the report of what they hold."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextlib import suppress
from statistics import fmean
from typing import TYPE_CHECKING, Any

from portact.agents.learning.answers import agreed_patterns, as_template
from portact.agents.learning.file import LearnedRoute
from portact.agents.learning.known_route import KnownRoute
from portact.agents.learning.memory import Memory, Terms
from portact.agents.learning.shared_log import SharedLog
from portact.agents.planning.plan import Plan
from portact.errors import DefinitionError
from portact.stores.base import Store
from portact.stores.keys import Scope, value_key

if TYPE_CHECKING:
    from portact.agents.learning.knowledge import Knowledge

MAX_SCOPES = 1_000
_EXAMPLES_SHOWN = 3


class Scopes:
    """Finds a caller's memory. Past `MAX_SCOPES`, the least recently used leaves this process.

    Args:
        functions: Functions of `deps`. Callers share a memory only if each gives the same for them.
        name: Keeps this router's entries in the store apart from those of others.
    """

    def __init__(
        self, terms: Terms, functions: Sequence[Callable[[Any], Any]], store: Store | None, name: str
    ) -> None:
        self._terms, self._functions, self._store, self._name = terms, functions, store, name
        self._memories: OrderedDict[Scope | None, Memory] = OrderedDict()
        self.are_used = bool(functions)
        if not functions:
            self.memory(None)

    def scope_of(self, deps: Any) -> Scope | None:
        """The caller's scope, or `None` if the router has none. May raise `DefinitionError`."""
        try:
            found = [function(deps) for function in self._functions]
        except Exception as error:
            raise DefinitionError(
                f"scope raised {type(error).__name__} for this caller. Pass the deps that it reads."
            ) from error
        for scope in found:
            if isinstance(scope, bool) or not isinstance(scope, str | int | float):
                raise DefinitionError(f"scope gave a {type(scope).__name__}. It must give text or a number.")
        if len(set(found)) > 1:
            return repr(found)
        return found[0] if found else None

    def memory(self, scope: Scope | None) -> Memory:
        """The memory of a scope, which is empty if the scope is new."""
        if (memory := self._memories.get(scope)) is None:
            key = f"learned:{value_key([self._name, scope])}"
            log = None if self._store is None else SharedLog(self._store, key)
            memory = self._memories.setdefault(scope, Memory(self._terms, log))
        with suppress(KeyError):  # Another thread has just made room.
            self._memories.move_to_end(scope)
            while len(self._memories) > MAX_SCOPES:
                self._memories.popitem(last=False)
        return memory

    def chosen_by(self, deps: Any) -> dict[Scope | None, Memory]:
        """The memory of the caller with these `deps`. Without `deps`, all that this process has."""
        if deps is None:
            return dict(self._memories.copy())
        scope = self.scope_of(deps)
        return {scope: self.memory(scope)}


def report(scope: Scope | None, memory: Memory) -> list[LearnedRoute]:
    """The routes of one scope, those with the most runs first."""
    with memory.knowledge() as knowledge:
        routes = sorted(knowledge.routes.values(), key=lambda route: -len(route.examples))
        return [_describe(route, knowledge, scope, memory.served[route.id]) for route in routes]


def _describe(route: KnownRoute, knowledge: Knowledge, scope: Scope | None, served: int) -> LearnedRoute:
    caller = route.examples[-1].caller
    patterns = agreed_patterns(route.answers, caller)
    # A run from a log has no count. An agent needs at least one request for its calls, and one to answer.
    requests = fmean([example.requests for example in route.examples if example.requests] or [2])
    return LearnedRoute(
        id=route.id,
        name=route.name,
        scope=scope,
        plan=Plan(steps=route.steps).model_copy(deep=True),
        examples=list(dict.fromkeys(example.query for example in route.examples))[-_EXAMPLES_SHOWN:],
        answer=as_template(patterns) if patterns else None,
        runs=len(route.examples),
        checks=route.checks,
        agreed=route.agreed,
        served=served,
        requests_saved=round(served * requests),
        why_not_served=knowledge.why_not_served(route, caller),
    )
