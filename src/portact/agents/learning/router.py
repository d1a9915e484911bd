"""`LearnedRouter`: a router whose routes are learned from an agent's runs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import lru_cache, partial
from os import PathLike
from typing import Any, Self

from portact.agents.builtin import as_toolkit, checked_llm
from portact.agents.learning.backlog import Backlog
from portact.agents.learning.callers import asker_with
from portact.agents.learning.example import Example
from portact.agents.learning.file import VERSION, LearnedRoute, RoutesFile, SavedScope, read_file, write_file
from portact.agents.learning.made_calls import logged_calls
from portact.agents.learning.memory import Memory, Terms
from portact.agents.learning.scopes import Scopes, report, scope_of
from portact.agents.learning.serving import PlanRunner
from portact.agents.learning.tracing import definition_hash
from portact.agents.learning.visit import LearnedDriver, Setup, Visit
from portact.agents.learning.words import is_learnable
from portact.agents.planning.plan import Plan
from portact.agents.route_reply import Wording
from portact.amounts import check_amount
from portact.concurrency.waiting import Waiter
from portact.errors import DefinitionError, MissingExtra
from portact.guard.agent import Agent
from portact.guard.driver import Outcome, Question
from portact.guard.engine import Candidate
from portact.guard.shortcut import Learner
from portact.log import logger
from portact.models.llm import LLM
from portact.run.budget import Limits
from portact.run.run import Run
from portact.stores.base import Store
from portact.stores.keys import Scope
from portact.tools.action import BaseAction
from portact.tools.options import deps_function, refuse_unknown
from portact.tools.toolkit import Toolkit


class LearnedRouter(Agent, Learner):
    """Learns plans from an agent's runs, and answers the questions that it is sure of with no model.

    Give it to a guard as `learn=`, and as a `fallback`. Run by itself, it fails as `"rejected"` unless it is
    sure. It needs the `learn` extra.

    Args:
        actions: Those that its plans may call: actions, functions, any framework's tools, or a `Toolkit`.
        precision: The share of its answers whose calls should be the ones that the agent would have made.
        llm: Picks and fills a plan for a question in new wording, and words answers that have no wording.
        reply: For the name of a route's last action, a wording as `Route` takes it.
        allow: The actions, or their names, that may be served although they are not read-only.
        audit: The share of the questions that it could serve which go to the agent, as checks.
        store: Shares what is learned between workers.
        scope: A function of `deps` that gives text or a number. Scopes share nothing. By default, the
            `scope` of the actions and that of the guard.
        name: Keeps what it learns apart from what other routers on the same store do.
        max_runs: How many runs each scope keeps. Past that, the oldest quarter is forgotten.
    """

    def __init__(
        self,
        actions: Iterable[Any],
        precision: float = 0.99,
        *,
        llm: LLM | None = None,
        reply: Mapping[str, Wording] | None = None,
        allow: Iterable[str | BaseAction] = (),
        audit: float = 0.05,
        store: Store | None = None,
        scope: Callable[[Any], Any] | None = None,
        name: str = "",
        max_runs: int = 5_000,
    ) -> None:
        _check_share("precision", precision, 0.99)
        _check_share("audit", audit, 0.05)
        check_amount("max_runs", max_runs or 0, whole=True)
        refuse_unknown({"store": store, "scope": scope})
        if not isinstance(name, str):
            raise DefinitionError(f"name is a {type(name).__name__}. Give text.")
        self.actions = toolkit = as_toolkit(actions)._unwrapped()  # A plan needs no search.
        self.precision = precision
        llm = None if llm is None else checked_llm("llm", llm)
        runner = PlanRunner(toolkit, reply or {}, llm)
        self._setup = Setup(toolkit, precision, max(2, round(1 / audit)), llm, runner, Backlog())
        allowed = _names_of(allow, toolkit)
        side_effects = {action.name: action.name in allowed for action in toolkit if not action.read_only}
        functions = [scope] if scope is not None else [deps_function(action, "scope") for action in toolkit]
        try:
            from portact.agents.learning.knowledge import Knowledge
        except ModuleNotFoundError as error:
            raise MissingExtra.naming("learn", error) from error
        hash_of = lru_cache(len(toolkit))(
            lambda name: definition_hash(toolkit[name]) if name in toolkit else ""
        )
        terms = Terms(partial(Knowledge, precision, side_effects), hash_of, max_runs)
        self._scopes = Scopes(terms, store, name)
        self._scope_functions = list(dict.fromkeys(filter(None, functions)))
        self._has_own_scope = scope is not None
        self._guard_scope: Callable[[Any], Any] | None = None
        if not self._scope_functions:
            self._scopes.memory(None)

    def learn(
        self, query: str, calls: Sequence[Mapping[str, Any]], *, answer: str | None = None, deps: Any = None
    ) -> None:
        """Learn one run from a log. No action runs, and no model is asked.

        Args:
            calls: Each has `name` and `arguments`, and a `result` if a later call or the answer used it.
                OpenAI's form, with those two under `function`, is read too. With no calls, the question is
                learned as one that no route may answer.
            answer: What the agent said, from which its wording is learned.
            deps: The caller's, for `scope`.
        """
        made = logged_calls(calls, self.actions)
        if is_learnable(_checked_query(query)):
            memory = self._scopes.memory(self._scope_of(deps))
            memory.add(Visit(self._setup, memory, query, asker_with(deps)).example(made, answer))

    def match(self, query: str, *, deps: Any = None) -> Plan | None:
        """The plan that it would run without asking a model, or `None`. Nothing runs or is counted."""
        if not is_learnable(_checked_query(query)):
            return None
        memory = self._scopes.memory(self._scope_of(deps))
        memory.read_store()
        filled = Visit(self._setup, memory, query, asker_with(deps)).match()
        return None if filled is None else filled.plan

    def flush(self) -> None:
        """Wait until every run so far has been learned, those of other workers included."""
        self._setup.backlog.wait()
        for memory in self._scopes.in_memory().values():
            memory.read_store()

    def routes(self, *, deps: Any = None) -> list[LearnedRoute]:
        """The routes of the caller's scope. Without `deps`, those of every scope in this process."""
        memories = self._chosen_by(deps)
        self.flush()
        return [route for scope, memory in memories.items() for route in report(scope, memory)]

    def forget(
        self, route: LearnedRoute | str | None = None, *, containing: str | None = None, deps: Any = None
    ) -> int:
        """Forget runs, in the store too, and learn the rest again. Returns how many were forgotten.

        Args:
            route: Only the runs of this route: one from `routes`, its id or its name, or an action's name.
            containing: Only the runs whose question, constants or wording have this text, in any letter case.
            deps: Only in this caller's scope. By default, in every scope.
        """
        if containing is not None and not containing.strip():
            raise DefinitionError("containing is blank. Give some text, or leave it out to forget every run.")
        memory = None if deps is None else self._scopes.memory(self._scope_of(deps))
        if isinstance(route, LearnedRoute):
            memory, route = self._scopes.memory(route.scope), route.id

        def is_meant(example: Example) -> bool:
            is_of_route = route in (None, example.route_id, example.route_name, *example.tools)
            return is_of_route and (containing is None or example.has_text(containing))

        self._setup.backlog.wait()
        return self._scopes.forget_everywhere(is_meant) if memory is None else memory.forget(is_meant)

    def save(self, path: str | PathLike[str]) -> None:
        """Write what it knows as JSON. The file holds users' questions, so keep it as you would a log."""
        self.flush()
        scopes = []
        for scope, memory in self._scopes.in_memory().items():
            with memory.knowledge() as knowledge:
                if examples := list(knowledge.examples):
                    scopes.append(SavedScope(scope=scope, routes=report(scope, memory), examples=examples))
        content = RoutesFile(
            format="portact-routes", version=VERSION, precision=self.precision, scopes=scopes
        )
        write_file(path, content)

    @classmethod
    def load(cls, path: str | PathLike[str], actions: Iterable[Any], **options: Any) -> Self:
        """A router that has learned a file's runs, less those whose actions have changed since.

        Args:
            options: Those of the constructor. Only `precision` defaults to the file's. A scope that the
                `store` already knows keeps what the store has.
        """
        saved = read_file(path)
        router = cls(actions, **{"precision": saved.precision, **options})
        has_scopes = bool(router._scope_functions)
        if saved.scopes and all((each.scope is not None) != has_scopes for each in saved.scopes):
            had = "no scope" if has_scopes else "scopes"
            raise DefinitionError(f"{path} was learned with {had}. Load it with the same scope=.")
        for each in saved.scopes:
            memory = router._scopes.memory(each.scope)
            memory.start_from(each.examples)
            memory.served.update({route.id: route.served for route in each.routes})
        return router

    def _for_guard(self, scope: Callable[[Any], Any] | None) -> Self:
        if self._has_own_scope:
            return self
        view = copy(self)  # It shares all that is learned.
        view._guard_scope = None
        if scope is not None:
            view._scope_functions = [*self._scope_functions, scope]
            self._guard_scope = scope  # For the `deps` that are given to `learn`, `match` and the like.
            self._warn_of_runs_with_no_scope()
        return view

    def _warn_of_runs_with_no_scope(self) -> None:
        if (memory := self._scopes.in_memory().get(None)) is not None:
            with memory.knowledge() as knowledge:
                if knowledge.examples:
                    logger.warning(
                        "The guard has a scope, so it serves nothing that was learned with no scope. "
                        "To share that between scopes, give LearnedRouter a scope= of its own."
                    )

    def _scope_of(self, deps: Any) -> Scope | None:
        if self._guard_scope is None or deps is None:
            return scope_of(self._scope_functions, deps)
        return scope_of([*self._scope_functions, self._guard_scope], deps)

    def _chosen_by(self, deps: Any) -> dict[Scope | None, Memory]:
        """The memory of the caller with these `deps`. Without `deps`, all that this process has."""
        if deps is None:
            return self._scopes.in_memory()
        scope = self._scope_of(deps)
        return {scope: self._scopes.memory(scope)}

    def _shortcut(self, question: Question, *, wants_text: bool) -> Visit | None:
        if question.history or question.media or not is_learnable(question.query):
            return None
        try:
            memory = self._scopes.memory(self._scope_of(question.deps))
        except DefinitionError as error:
            logger.warning("The question is neither served nor learned: %s", error)
            return None
        return Visit(self._setup, memory, question.query, asker_with(question.deps), wants_text)

    def _candidates(self) -> Iterable[Candidate]:
        return [Candidate(LearnedDriver(type(self).__name__, self._answer_alone), Limits())]

    async def _answer_alone(self, run: Run, question: Question, wait: Waiter) -> Outcome:
        visit = self._shortcut(replace(question, deps=run.deps), wants_text=True)
        if visit is None:
            try:
                self._scope_of(run.deps)
            except DefinitionError as error:
                run.refuse("rejected", str(error))
            run.refuse("rejected", "the query is empty or too long, or has history or files")
        return await visit.answer_alone(run, question, wait)


def _check_share(name: str, value: Any, example: float) -> None:
    if not isinstance(value, int | float) or not 0 < value < 1:
        raise DefinitionError(f"{name} is {value!r}. Give a number between 0 and 1, such as {example}.")


def _checked_query(query: Any) -> str:
    if not isinstance(query, str):
        raise DefinitionError(f"The query is a {type(query).__name__}. Give text.")
    return query


def _names_of(allow: Iterable[str | BaseAction], actions: Toolkit) -> set[str]:
    given = [allow] if isinstance(allow, str | BaseAction) else allow
    names = [getattr(each, "name", each) for each in given]
    if unknown := [name for name in names if not isinstance(name, str) or name not in actions]:
        raise DefinitionError(f"allow names {unknown[0]!r}, which is not among the actions. Add it to them.")
    return {actions[str(name)].name for name in names}
