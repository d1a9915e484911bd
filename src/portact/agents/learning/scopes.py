"""`Scopes`: the memories of a router, one for each scope, and the report of what they hold."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextlib import suppress
from statistics import fmean
from typing import TYPE_CHECKING, Any

from portact.agents.learning.answers import agreed_patterns, as_template
from portact.agents.learning.callers import Asker
from portact.agents.learning.example import Example
from portact.agents.learning.file import LearnedRoute
from portact.agents.learning.known_route import KnownRoute
from portact.agents.learning.log_index import LogIndex
from portact.agents.learning.memory import Memory, Terms
from portact.agents.learning.shared_log import TTL, SharedLog
from portact.agents.planning.plan import Plan
from portact.errors import DefinitionError
from portact.stores.base import Store
from portact.stores.keys import Scope, value_key

if TYPE_CHECKING:
    from portact.agents.learning.knowledge import Knowledge

MAX_SCOPES = 1_000
_EXAMPLES_SHOWN = 3


def scope_of(functions: Sequence[Callable[[Any], Any]], deps: Any) -> Scope | None:
    """The caller's scope by all these functions, or `None` with none. May raise `DefinitionError`."""
    try:
        found = [function(deps) for function in functions]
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


class Scopes:
    """Finds a caller's memory. Past `MAX_SCOPES`, the least recently used leaves this process.

    Args:
        name: Keeps this router's entries in the store apart from those of others.
    """

    def __init__(self, terms: Terms, store: Store | None, name: str) -> None:
        self._terms, self._store, self._name = terms, store, name
        self._memories: OrderedDict[Scope | None, Memory] = OrderedDict()

    def memory(self, scope: Scope | None) -> Memory:
        """The memory of a scope, which is empty if the scope is new."""
        if (memory := self._memories.get(scope)) is None:
            log = (
                None
                if (store := self._store) is None
                else SharedLog(store, self._key(scope), self._index(store))
            )
            memory = self._memories.setdefault(scope, Memory(self._terms, log))
        with suppress(KeyError):  # Another thread has just made room.
            self._memories.move_to_end(scope)
            while len(self._memories) > MAX_SCOPES:
                self._memories.popitem(last=False)
        return memory

    def in_memory(self) -> dict[Scope | None, Memory]:
        """The memories that this process has."""
        return dict(self._memories.copy())

    def forget_everywhere(self, is_meant: Callable[[Example], bool]) -> int:
        """`Memory.forget` in every scope, those that only the store has included."""
        memories = self.in_memory()
        count = sum(memory.forget(is_meant) for memory in memories.values())
        if self._store is not None:
            index = self._index(self._store)
            for key in index.logs() - set(map(self._key, memories)):
                count += SharedLog(self._store, key, index).forget(is_meant)
        return count

    def _key(self, scope: Scope | None) -> str:
        return f"learned:{value_key([self._name, scope])}"

    def _index(self, store: Store) -> LogIndex:
        return LogIndex(store, f"learned:{value_key([self._name])}:logs", TTL)


def report(scope: Scope | None, memory: Memory) -> list[LearnedRoute]:
    """The routes of one scope, those with the most runs first."""
    with memory.knowledge() as knowledge:
        routes = sorted(knowledge.routes.values(), key=lambda route: -len(route.examples))
        return [_describe(route, knowledge, scope, memory.served[route.id]) for route in routes]


def _describe(route: KnownRoute, knowledge: Knowledge, scope: Scope | None, served: int) -> LearnedRoute:
    last = route.examples[-1]
    caller = Asker(last.caller, parts=frozenset(last.caller_parts))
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
