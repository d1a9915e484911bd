"""A search for runs that break a promise, over generated agents, fallbacks, callers, nesting and faults.

The engine, the policies and LangGraph are real. An agent is a list of calls, and a bank counts effects.
Some requests are saved in a store, and are sent again or resumed after their worker has lost it.
"""

import asyncio
import re
import threading
from collections import Counter, deque
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import count
from typing import Annotated
from uuid import uuid4

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from pydantic import Field

from portact import (
    ActionContext,
    ActionError,
    ResumeError,
    Route,
    RouterAgent,
    SafeReactAgent,
    Toolkit,
    action,
    current_run,
)
from portact.stores import MemoryStore, StoreUnavailable
from tests.conversations.shop import JsonStore

SHORT = 0.04  # The deadline of an agent that hangs. On a busy machine, more agents are stopped early.
request_id = ContextVar("request_id")
fault_of_call = ContextVar("fault_of_call")


@dataclass(frozen=True)
class User:
    tenant: str
    name: str


class Refused(Exception):
    """The application's guardrail."""


@dataclass(frozen=True)
class Do:
    """One call. `retries` makes the agent ask again after any failure, as models do."""

    tool: str
    order: int
    spelling: str
    fault: str
    retries: bool


@dataclass(frozen=True)
class Agent:
    steps: tuple
    ending: str
    is_graph: bool


@dataclass(frozen=True)
class Guard:
    agents: tuple
    user: User | None
    is_router: bool

    def _repr_pretty_(self, printer, cycle):
        """Hypothesis' own way to print a failing example takes minutes for nested ones."""
        printer.text(repr(self))


users = st.sampled_from([User("north", "ann"), User("north", "bob"), User("south", "ann")])
faults = st.sampled_from(["none"] * 4 + ["fails", "refused", "lost reply", "late", "late error"])
# Each example keeps to a few tools, so that its calls meet each other.
tool_mixes = st.sampled_from(
    [("pay",), ("pay", "refund"), ("wire", "wire", "pay"), ("balance", "statement", "read", "read")]
)
calls = st.builds(
    Do,
    st.shared(tool_mixes, key="tools").flatmap(st.sampled_from),
    st.sampled_from([1, 1, 1, 2]),
    st.sampled_from(["10.5", "10.50"]),
    faults,
    st.booleans(),
)


def guards(steps, *, is_outermost):
    endings = st.sampled_from(["answers"] * 3 + ["raises"] * 4 + ["hangs", "is blocked"])
    kinds = st.sampled_from([False, False, True]) if is_outermost else st.just(False)
    agents = st.builds(Agent, st.lists(steps, min_size=1, max_size=4).map(tuple), endings, kinds)
    callers = users if is_outermost else st.none() | users
    return st.builds(Guard, st.lists(agents, min_size=1, max_size=3).map(tuple), callers, st.booleans())


requests = guards(st.one_of(calls, calls, guards(calls, is_outermost=False)), is_outermost=True)
answers = st.lists(st.booleans(), max_size=2)
lives = st.none() | st.integers(0, 4)


class FlakyStore(MemoryStore):
    """Fails as told: before an operation, or after it has been carried out."""

    def __init__(self):
        super().__init__()
        self.faults = deque()
        self._inside = threading.local()
        for name in ("get", "set", "add", "delete", "lease"):
            setattr(self, name, self._flaky(getattr(self, name)))

    def _flaky(self, operation):
        def flaky(*args, **kwargs):
            if getattr(self._inside, "is_set", False):
                return operation(*args, **kwargs)
            fault = None
            with suppress(IndexError):
                fault = self.faults.popleft()
            if fault == "before":
                raise StoreUnavailable("down")
            self._inside.is_set = True
            try:
                result = operation(*args, **kwargs)
            finally:
                self._inside.is_set = False
            if fault == "after":
                raise StoreUnavailable("the reply was lost")
            return result

        return flaky


class MortalStore(JsonStore):
    """After some writes, no more of a request's progress arrives, as if its worker had been killed."""

    writes_left = None

    def add(self, key, value, ttl):
        self._count(key)
        return super().add(key, value, ttl)

    def set(self, key, value, ttl, *, size=None):
        self._count(key)
        super().set(key, value, ttl)

    def _count(self, key):
        if self.writes_left is not None and not key.startswith("request:"):
            self.writes_left -= 1
            if self.writes_left < 0:
                raise StoreUnavailable("the worker is dead")


@dataclass
class Bank:
    effects: Counter = field(default_factory=Counter)
    approved: Counter = field(default_factory=Counter)
    violations: list = field(default_factory=list)
    released: threading.Event = field(default_factory=threading.Event)

    def apply(self, effect, user):
        fault, released = fault_of_call.get(), self.released
        if fault == "fails":
            raise ActionError("No such order.")
        if fault == "refused":
            raise ConnectionRefusedError
        self.effects[effect] += 1
        if fault in ("late", "late error"):
            released.wait(5)
        if fault == "lost reply":
            raise TimeoutError
        if fault == "late error":
            raise ValueError("the client gave up")
        return f"for {user.tenant}/{user.name}."

    def toolkit(self, store):
        @action
        def pay(
            order: int,
            amount: Decimal,
            context: ActionContext,
            note: Annotated[str, Field(default_factory=lambda: uuid4().hex)],
        ) -> str:
            return self.apply(("pay", request_id.get(), context.deps, order), context.deps)

        @action(idempotency_key=lambda order, amount: (order, amount), timeout=SHORT / 2)
        def refund(order: int, amount: Decimal, context: ActionContext) -> str:
            tenant = context.deps.tenant
            return self.apply(("refund", tenant, order), User(tenant, "anyone"))

        @action(requires_approval=True)
        def wire(order: int, amount: Decimal, context: ActionContext) -> str:
            approval = request_id.get(), order
            self.approved[approval] -= 1
            if self.approved[approval] < 0:
                self.violations.append(f"wire {order} ran unapproved")
            return f"for {context.deps.tenant}/{context.deps.name}."

        @action(read_only=True, cache_ttl=60)
        def balance(order: int, amount: Decimal, context: ActionContext) -> str:
            return f"for {context.deps.tenant}/{context.deps.name}."

        @action(read_only=True, by_reference=True)
        def statement(order: int, amount: Decimal, context: ActionContext) -> str:
            return f"for {context.deps.tenant}/anyone."

        @action(read_only=True)
        def read(text: str) -> str:
            return text

        return Toolkit(
            [pay, refund, wire, balance, statement, read], store=store, scope=lambda deps: deps.tenant
        )


class Promises(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.bank, self.store = Bank(), FlakyStore()
        self.kit = self.bank.toolkit(self.store)
        self.tools = {tool.name: tool for tool in self.kit.as_langchain_tools()}
        self.numbers = count()
        self.handle = "none yet"
        self.paused, self.sent, self.tokens = [], [], []
        self.requests = MortalStore()

    @rule(spec=requests, caller=st.sampled_from(["sync", "sync", "async", "cancels"]), answers=answers)
    def request(self, spec, caller, answers):
        request_id.set(next(self.numbers))
        guard = self.build(spec, spec.user, set())
        if caller == "sync":
            self.note(guard, guard.run("Go.", deps=spec.user))
            for is_approved in answers:
                self.resume(is_approved, bool)
            return
        with suppress(TimeoutError):
            patience = SHORT / 4 if caller == "cancels" else None
            self.note(guard, asyncio.run(asyncio.wait_for(guard.arun("Go.", deps=spec.user), patience)))

    @rule(is_approved=st.sampled_from([True, True, False]), form=st.sampled_from([bool, dict]))
    def resume(self, is_approved, form):
        if not self.paused:  # That depends on timing, which a precondition must not.
            return
        number, guard, paused = self.paused.pop()
        request_id.set(number)
        for question in paused.output:
            self.bank.approved[number, question.value["arguments"]["order"]] += is_approved
        self.note(guard, guard.resume(paused, is_approved if form is bool else {"approved": is_approved}))

    @rule(spec=requests, writes=lives, caller=st.sampled_from(["sync", "sync", "cancels"]), answers=answers)
    def request_with_an_id(self, spec, writes, caller, answers):
        self.sent.append((next(self.numbers), spec))
        self.send_again(writes, caller)
        self.send_again(None, "sync")
        for is_approved in answers:
            self.resume_by_token(None, is_approved)

    @precondition(lambda self: self.sent)
    @rule(writes=lives, caller=st.just("sync"))
    def send_again(self, writes, caller):
        number, spec = self.sent[-1]
        run = self.worker(number, spec, writes).arun("Go.", deps=spec.user, request_id=str(number))
        with suppress(TimeoutError):
            self.note_token(
                spec, asyncio.run(asyncio.wait_for(run, SHORT / 4 if caller == "cancels" else None))
            )

    @rule(writes=lives, is_approved=st.sampled_from([True, True, False]))
    def resume_by_token(self, writes, is_approved):
        if not self.tokens:
            return
        number, spec, paused = self.tokens[-1]
        guard = self.worker(number, spec, None)
        for approval in guard.pending(paused.token) if is_approved else ():
            self.bank.approved[number, approval.arguments["order"]] += 1
        stranger = User("elsewhere", "eve")
        with pytest.raises(ResumeError):
            guard.resume(paused.token, True, deps=stranger)
        self.requests.writes_left = writes
        with suppress(StoreUnavailable):
            self.note_token(spec, guard.resume(paused.token, is_approved, deps=spec.user))

    @rule(faults=st.lists(st.sampled_from([None, None, "before", "after"]), min_size=1, max_size=8))
    def store_fails(self, faults):
        self.store.faults.extend(faults)

    @rule()
    def hung_work_ends(self):
        released, self.bank.released = self.bank.released, threading.Event()
        released.set()

    @invariant()
    def no_effect_happens_twice(self):
        assert [effect for effect, times in list(self.bank.effects.items()) if times > 1] == []

    @invariant()
    def nothing_crosses_callers_runs_unapproved_or_follows_a_refusal(self):
        assert self.bank.violations == []

    def teardown(self):
        self.bank.released.set()

    def note(self, guard, result):
        if result.status == "paused":
            self.paused.append((request_id.get(), guard, result))

    def note_token(self, spec, result):
        if result.token is not None:
            self.tokens.append((request_id.get(), spec, result))

    def worker(self, number, spec, writes):
        """A guard that shares only the store with earlier ones. It loses the store after `writes` writes."""
        request_id.set(number)
        self.requests.writes_left = writes
        inner = self.build(spec, spec.user, set())
        return SafeReactAgent(
            inner, None, None, max_repeats=None, store=self.requests, scope=lambda u: u.tenant
        )

    def build(self, spec, user, seen):
        """`seen` holds the effects that the agent around this one knows of, and so does not ask for again."""
        refusals = []
        first, *others = [self.agent(each, user, seen, refusals) for each in spec.agents]
        timeout = SHORT if hangs(spec) else 5
        if spec.is_router and not any(each.ending == "is blocked" for each in spec.agents):
            routes = [Route(first, match=".")]
            return RouterAgent(routes, default=others[0] if others else None, timeout=timeout)
        return SafeReactAgent(
            first,
            timeout=timeout,
            fallback=others,
            fallback_timeout=timeout,
            max_repeats=None,
            blocked_by=Refused,
        )

    def agent(self, spec, user, known, refusals):
        plays = count()

        def answer(query):
            if refusals:
                self.bank.violations.append("a fallback ran after a refusal")
            seen, is_replay = set(known), next(plays) > 0
            for step in spec.steps:
                if isinstance(step, Guard):
                    inner = self.build(step, step.user or user, set(seen))
                    if (result := inner.run(query, deps=step.user)).status != "failed":
                        seen |= result.output
                else:
                    self.call(step, user, seen, spec.is_graph, is_replay)
            if spec.ending == "hangs":
                self.bank.released.wait(5)
                self.call(Do("pay", 1, "10.5", "none", False), user, seen, False, False)
            if spec.ending == "is blocked":
                refusals.extend([] if self.may_be_late else [spec])
                raise Refused
            if spec.ending != "answers":
                raise RuntimeError("the model is down")
            return seen

        def node(state):
            answer("Go.")
            return {"messages": [AIMessage("Done.")]}

        if not spec.is_graph:
            return answer
        return StateGraph(MessagesState).add_node(node).add_edge(START, "node").compile(InMemorySaver())

    @property
    def may_be_late(self):
        """A refusal that comes after the deadline is never seen, and the fallback rightly runs."""
        return current_run().time_left < 1

    def call(self, step, user, seen, in_graph, is_replay):
        # A graph's node starts again after a pause, and its model may then ask for something else.
        order = step.order + (is_replay and step.retries and step.tool == "wire")
        if (step.tool, user, order) in seen:
            return
        arguments = (
            {"text": self.handle} if step.tool == "read" else {"order": order, "amount": step.spelling}
        )
        for fault in [step.fault, "none"] if step.retries else [step.fault]:
            fault_of_call.set(fault)
            if in_graph:
                sent = {
                    "type": "tool_call",
                    "name": step.tool,
                    "args": arguments,
                    "id": f"{step.tool}{order}",
                }
                text = self.tools[step.tool].invoke(sent).content
            else:
                text = self.kit.invoke(step.tool, arguments).text
            for tenant, name in re.findall(r"for (\w+)/(\w+)\.", text):
                if tenant != user.tenant or name not in (user.name, "anyone"):
                    self.bank.violations.append(f"{user} read {text!r}")
            self.handle = next(iter(re.findall(r"ref_\w+", text)), self.handle)
            if not text.startswith("Error"):
                seen.add((step.tool, user, order))
                return


def hangs(spec):
    if isinstance(spec, Do):
        return spec.fault.startswith("late") and spec.tool in ("pay", "refund")
    if isinstance(spec, Agent):
        return spec.ending == "hangs" or any(map(hangs, spec.steps))
    return any(map(hangs, spec.agents))


@pytest.mark.parametrize("examples", [25, pytest.param(200, marks=pytest.mark.slow)])
def test_no_generated_run_breaks_a_promise(examples, caplog):
    caplog.set_level("CRITICAL", "portact")
    # A failing run is not shrunk: that takes minutes, and one that depends on timing may not fail again.
    run_state_machine_as_test(
        Promises, settings=settings(max_examples=examples, stateful_step_count=8, phases=[Phase.generate])
    )


def test_a_continued_agent_that_repeats_an_approved_call_with_its_id_gets_no_second_run():
    def wire(order):
        return Do("wire", order, "10.50", "none", False)

    first = Agent((wire(1), Do("pay", 1, "10.50", "late error", True)), "raises", False)
    graph = Agent((wire(2),), "answers", True)
    machine = Promises()
    machine.request_with_an_id(Guard((first, graph), User("north", "ann"), True), None, "sync", [True, True])
    machine.teardown()
    assert machine.bank.violations == []
    assert (0, 2) in machine.bank.approved
