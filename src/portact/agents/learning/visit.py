"""`Visit`: one question's way through the router: served, audited, or left to the agent and learned."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from portact.agents.learning.answers import answer_pattern
from portact.agents.learning.backlog import Backlog
from portact.agents.learning.callers import Asker
from portact.agents.learning.choosing import NEAREST, Choice, Menu
from portact.agents.learning.example import Example
from portact.agents.learning.made_calls import MadeCall, made_calls
from portact.agents.learning.memory import Memory
from portact.agents.learning.serving import FilledPlan, PlanRunner
from portact.agents.learning.tally import checks_needed
from portact.agents.learning.tracing import trace
from portact.agents.learning.words import Words
from portact.agents.route_targets import WorkDriver
from portact.concurrency.waiting import BLOCKING, Waiter, complete
from portact.errors import ModelError
from portact.guard.driver import Driver, Outcome, Question
from portact.guard.shortcut import Shortcut
from portact.log import logger
from portact.models.llm import LLM
from portact.run.run import Run
from portact.tools.toolkit import Toolkit
from portact.types.records import Step, ToolCall

NOT_SURE = "no learned route is sure enough of the query"

# How long a question waits for the store, before it goes on with what this worker knows.
_SECONDS_FOR_A_READ = 0.05
_SECONDS_FOR_THE_FIRST_READ = 1.0
_SECONDS_WITH_NO_AGENT = 10.0
_BACKLOG_WITHOUT_LLM_CHECKS = 10
_LLM = "llm"  # Stands for the `llm=` tier where routes have their ids.


@dataclass(frozen=True)
class Setup:
    """The parts of a router that every visit uses."""

    actions: Toolkit
    precision: float
    audit_every: int
    llm: LLM | None
    runner: PlanRunner
    backlog: Backlog


class LearnedDriver(WorkDriver):
    """Answers with a learned plan."""

    is_learned = True


class Visit(Shortcut):
    """One question, from one caller, to the memory of that caller's scope."""

    def __init__(
        self, setup: Setup, memory: Memory, query: str, asker: Asker, wants_text: bool = True
    ) -> None:
        self._setup, self._memory, self._asker, self._wants_text = setup, memory, asker, wants_text
        self._query, self._words = query, Words(query)
        self._weight = 1.0
        self._llm_has_had_its_turn = self._audits_llm = False

    def match(self) -> FilledPlan | None:
        """The plan that the router is sure of without a model."""
        with self._memory.knowledge() as knowledge:
            guess = knowledge.match(self._words, self._asker)
            return None if guess is None else self._fill(Choice(guess.route, guess.values))

    async def driver(self, run: Run, wait: Waiter) -> Driver | None:
        filled = _recalled(run)
        if filled is None and (run.steps or run.tool_calls):  # An earlier worker gave it to the agent.
            return None
        if filled is None:
            await self._read_store(_SECONDS_FOR_THE_FIRST_READ, wait)
            try:
                filled = self.match()
            except Exception as error:  # The agent can answer without the router.
                logger.warning("A question could not be matched (%s)", type(error).__name__)
                return None
            if filled is None and not self._is_for_the_llm():
                return None
            if filled is not None and (self._cannot_pause(filled, run) or self._is_audit(filled.route)):
                self._weight = 1.0 if self._cannot_pause(filled, run) else self._setup.audit_every
                self._llm_has_had_its_turn = True
                return None
        return LearnedDriver("LearnedRouter", partial(self._serve, filled, run))

    async def answer_alone(self, run: Run, question: Question, wait: Waiter) -> Outcome:
        """Answer with no agent behind, and so with no audit."""
        filled = _recalled(run)
        if filled is None:
            await self._read_store(min(_SECONDS_WITH_NO_AGENT, (run.time_left or float("inf")) / 2), wait)
            filled = self.match()
        return await self._serve(filled, run, run, question, wait)

    def teach(
        self, calls: Sequence[ToolCall], steps: Sequence[Step], answer: Any, *, was_paused: bool
    ) -> None:
        def work() -> None:
            actions = self._setup.actions
            if (made := made_calls(calls, steps, actions)) is None:
                return
            would_pause = any(call.name in actions and actions[call.name].requires_approval for call in made)
            if was_paused and not would_pause:  # The framework asked a person, and a plan would not.
                return
            example = self.example(made, answer)
            example.requests, example.weight = len(steps), self._weight
            example.llm_agreed = self._check_llm(example)
            self._memory.add(example)

        self._setup.backlog.add(work)

    def example(self, calls: Sequence[MadeCall], answer: Any) -> Example:
        """What is kept of a run that made these calls. `answer` is `None` if it is not known."""
        example, results = trace(self._query, calls, self._setup.actions, self._asker)
        if answer is not None and calls and example.obstacle is None:
            example.answer = answer_pattern(answer, example.arguments, results, self._asker)
        return example

    async def _serve(
        self, filled: FilledPlan | None, keeper: Run, run: Run, question: Question, wait: Waiter
    ) -> Outcome:
        """Run the plan, or else the one that the `llm` picks. A saved request keeps it under `keeper`."""
        filled = filled or await self._ask_llm(wait)
        if filled is None or (keeper is not run and self._cannot_pause(filled, run)):
            run.refuse("rejected", NOT_SURE)
        if keeper.journal is not None:
            keeper.journal.remember(_memo(keeper), filled.model_dump(mode="json"))
        outcome = await self._setup.runner.answer(filled, run, self._query, wait, as_text=self._wants_text)
        with self._memory.knowledge():
            self._memory.served[filled.route] += 1
        return outcome

    async def _read_store(self, first_timeout: float, wait: Waiter) -> None:
        if self._memory.claim_read():
            timeout = _SECONDS_FOR_A_READ if self._memory.has_been_read else first_timeout
            await wait.until(self._setup.backlog.add(self._memory.read_store), timeout=timeout)

    def _fill(self, choice: Choice) -> FilledPlan | None:
        return self._setup.runner.fill(choice.route, choice.values, self._asker)

    def _cannot_pause(self, filled: FilledPlan, run: Run) -> bool:
        """Without a store, only the agent's framework can ask for approval."""
        return run.journal is None and self._setup.runner.needs_a_person(filled)

    def _is_audit(self, route: str) -> bool:
        with self._memory.knowledge():
            self._memory.turns[route] += 1
            return self._memory.turns[route] % self._setup.audit_every == 0

    def _is_for_the_llm(self) -> bool:
        """Whether the `llm` may answer before a working agent, for which it needs a good record."""
        with self._memory.knowledge() as knowledge:
            if self._setup.llm is None or not knowledge.llm_record.is_proven:
                return False
        self._audits_llm = self._is_audit(_LLM)
        self._llm_has_had_its_turn = not self._audits_llm
        return not self._audits_llm

    def _menu(self, *, with_side_effects: bool) -> Menu | None:
        actions = self._setup.actions
        with self._memory.knowledge() as knowledge:
            routes = [
                route
                for route in knowledge.nearest(self._words, self._asker)
                if with_side_effects or all(actions[step.action or ""].read_only for step in route.steps)
            ]
            return Menu(routes[:NEAREST], self._words, actions) if routes else None

    async def _ask_llm(self, wait: Waiter) -> FilledPlan | None:
        """The plan that the `llm` picks. Until its record is good, it is offered no side effect."""
        with self._memory.knowledge() as knowledge:
            is_failing, is_proven = knowledge.llm_record.is_failing, knowledge.llm_record.is_proven
        if self._setup.llm is None or is_failing or (menu := self._menu(with_side_effects=is_proven)) is None:
            return None
        reply = await menu.ask(self._setup.llm, wait)
        with self._memory.knowledge():
            choice = menu.read(reply)
            return None if choice is None else self._fill(choice)

    def _check_llm(self, example: Example) -> bool | None:
        """Whether the `llm` would have made the agent's calls. `None` if it is not asked, or declines."""
        if self._setup.llm is None or not self._is_llm_check_due():
            return None
        if (menu := self._menu(with_side_effects=True)) is None:
            return None
        with suppress(ModelError):
            reply = complete(menu.ask(self._setup.llm, BLOCKING))
            with self._memory.knowledge():
                if (choice := menu.read(reply)) is not None:
                    return choice.route.id == example.route_id and choice.values == example.arguments
        return None

    def _is_llm_check_due(self) -> bool:
        """Every question is a check at first. Later only a share is, as each costs a request."""
        if self._llm_has_had_its_turn or len(self._setup.backlog) > _BACKLOG_WITHOUT_LLM_CHECKS:
            return False
        with self._memory.knowledge() as knowledge:
            is_young = len(knowledge.llm_record) < checks_needed(self._setup.precision)
        return self._audits_llm or is_young or self._is_audit(_LLM)


def _memo(run: Run) -> str:
    return f"learned:{run.path}"


def _recalled(run: Run) -> FilledPlan | None:
    saved = None if run.journal is None else run.journal.recall(_memo(run))
    return None if saved is None else FilledPlan.model_validate(saved)
