"""`Memory`: one scope's knowledge, kept bounded, safe for threads, and in step with the store."""

from __future__ import annotations

import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakSet

from portact.agents.learning.example import Example
from portact.agents.learning.shared_log import SharedLog
from portact.log import logger
from portact.stores.base import StoreUnavailable

if TYPE_CHECKING:
    from portact.agents.learning.knowledge import Knowledge

_SECONDS_BETWEEN_READS = 1.0
_KEPT_WHEN_FULL = 0.75
_all: WeakSet[Memory] = WeakSet()


class Terms(NamedTuple):
    """What every scope of a router learns under.

    Attributes:
        new_knowledge: Makes a `Knowledge` that has learned nothing.
        hash_of: Gives the hash of an action's definition, or the empty text for a name that is no action's.
    """

    new_knowledge: Callable[[], Knowledge]
    hash_of: Callable[[str], str]
    max_runs: int


class Memory:
    """Holds a `Knowledge`. To drop examples, it trains a new one on the rest.

    Attributes:
        served: How many questions each route has answered, by its id.
        turns: How many questions each route could have answered, by which audits are spaced.
        has_been_read: The store has been asked at least once, or there is none.
    """

    def __init__(self, terms: Terms, log: SharedLog | None) -> None:
        self._terms, self._log = terms, log
        self._knowledge = terms.new_knowledge()
        self._in_use, self._writing = threading.RLock(), threading.RLock()
        self._next_read = 0.0
        self.served: Counter[str] = Counter()
        self.turns: Counter[str] = Counter()
        self.has_been_read = log is None
        _all.add(self)

    @contextmanager
    def knowledge(self) -> Iterator[Knowledge]:
        """The knowledge, for this thread alone. Nobody holds it for longer than it takes to learn one run."""
        with self._in_use:
            yield self._knowledge

    def claim_read(self) -> bool:
        """Whether it is time to call `read_store`. Of callers that ask together, one is told so."""
        with self._in_use:
            if self._log is None or time.monotonic() < self._next_read:
                return False
            self._next_read = time.monotonic() + _SECONDS_BETWEEN_READS
            return True

    def read_store(self) -> None:
        """Learn what other workers have. Without the store, this worker goes on with what it knows."""
        if self._log is not None:
            with self._writing, _surviving_an_outage():
                self._catch_up()
            self.has_been_read = True

    def add(self, example: Example) -> None:
        """Learn one run, and share it. Without the store, only this worker learns it."""
        try:
            example.model_dump_json()
        except ValueError:  # It has half of a surrogate pair, and no file could be saved with it.
            return
        with self._writing:
            with _surviving_an_outage():
                self._share(example)
            self._learn([example])
            if len(self._knowledge.examples) > self._terms.max_runs:
                with _surviving_an_outage():
                    self._rewrite(list)
            if len(self._knowledge.examples) > self._terms.max_runs:
                self._start_again(self._knowledge.examples)

    def start_from(self, examples: list[Example]) -> None:
        """Learn a file's runs, unless the store has some already, or they have all been forgotten."""
        with self._writing:
            self.read_store()
            if self._log is not None and self._log.was_emptied:
                logger.warning(
                    "A file's runs are left out, as the store was told to forget all of that scope"
                )
                return
            if not self._knowledge.examples:
                with _surviving_an_outage():
                    self._rewrite(lambda known: known or examples)
            if not self._knowledge.examples:
                self._start_again(examples)

    def forget(self, is_meant: Callable[[Example], bool]) -> int:
        """Drop some examples, and return how many. Raises `StoreUnavailable`, as they would come back."""
        with self._writing:
            known = self._knowledge.examples
            if self._log is None:
                kept = [example for example in known if not is_meant(example)]
                self._start_again(kept, forgets=True)
                return len(known) - len(kept)
            count = self._log.forget(is_meant, known)
            self._catch_up()
            return count

    def _rewrite(self, change: Callable[[list[Example]], list[Example]]) -> None:
        """Replace the examples by what `change` makes of them, in the store too."""
        while True:
            self._catch_up()
            examples = self._within_bounds(change(self._knowledge.examples))
            if self._log is None or self._log.replace(examples):
                return self._start_again(examples)

    def _share(self, example: Example) -> None:
        while self._log is not None:
            self._catch_up()
            if self._log.needs_replacing:
                self._log.replace(self._knowledge.examples)
            elif self._log.append(example):
                return

    def _catch_up(self) -> None:
        if self._log is not None:
            changes = self._log.read()
            if changes.replaces:
                self._start_again(changes.examples, forgets=changes.forgets)
            else:
                self._learn(changes.examples)

    def _learn(self, examples: Sequence[Example]) -> None:
        for example in filter(self._is_current, examples):
            with self._in_use:
                self._knowledge.learn(example)

    def _start_again(self, examples: Sequence[Example], *, forgets: bool = False) -> None:
        examples, known = self._within_bounds(examples), self._knowledge.examples
        if list(map(Example.to_data, examples)) == list(map(Example.to_data, known)):
            return
        if forgets:  # Training takes a while, and what is forgotten must not be served meanwhile.
            with self._in_use:
                self._knowledge = self._terms.new_knowledge()
        knowledge = self._terms.new_knowledge()
        for example in examples:
            knowledge.learn(example)
        with self._in_use:
            self._knowledge = knowledge
            for counts in (self.served, self.turns):
                for id in counts.keys() - knowledge.routes.keys():
                    del counts[id]

    def _within_bounds(self, examples: Sequence[Example]) -> list[Example]:
        """The examples that still hold, less the oldest if there are too many."""
        current, most = list(filter(self._is_current, examples)), self._terms.max_runs
        return current if len(current) <= most else current[-max(1, int(most * _KEPT_WHEN_FULL)) :]

    def _is_current(self, example: Example) -> bool:
        return all(self._terms.hash_of(name) == hashed for name, hashed in example.tools.items())


@contextmanager
def _surviving_an_outage() -> Iterator[None]:
    try:
        yield
    except StoreUnavailable as error:
        logger.warning("Learned routes are not shared for now: %s", error)


def _after_fork() -> None:
    for memory in _all:  # Another thread may have held its locks at that moment.
        memory._in_use, memory._writing = threading.RLock(), threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
