"""Nothing that is recorded for one caller reaches another."""

import asyncio
import re
import threading
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
from werkzeug.local import LocalProxy

from portact import ActionContext, BaseAction, DefinitionError, SafeReactAgent, Toolkit, action
from portact.stores import dereference


@dataclass
class User:
    tenant: str
    name: str = "ann"
    connection: object = None


NORTH, SOUTH = User("north"), User("south")


def tenant(deps):
    return deps.tenant


def counting(**options):
    runs = []

    def tool(context: ActionContext, order: int = 1) -> str:
        runs.append(context.deps)
        return f"run {len(runs)}"

    return action(tool, **options), runs


def test_invoke_takes_deps_and_a_call_id():
    @action
    def show(context: ActionContext) -> str:
        return f"{context.deps} {context.call_id}"

    kit, given = Toolkit([show]), {"deps": "ann", "call_id": "c1"}
    outputs = [show.invoke(**given), kit.invoke("show", **given)]
    outputs += [asyncio.run(show.ainvoke(**given)), asyncio.run(kit.ainvoke("show", **given))]
    assert {output.text for output in outputs} == {"ann c1"}


@pytest.mark.parametrize("options", [{"idempotency_key": "order"}, {"read_only": True, "cache_ttl": 60}])
def test_scopes_share_no_result(options, store):
    tool, _ = counting(scope=tenant, store=store, **options)
    assert [tool.invoke(deps=user).text for user in (NORTH, SOUTH, NORTH)] == ["run 1", "run 2", "run 1"]


def test_scopes_share_no_rate_limit(store):
    tool, _ = counting(scope=tenant, store=store, rate_limit="1/hour")
    assert [tool.invoke(deps=user).ok for user in (NORTH, SOUTH, NORTH)] == [True, True, False]


def test_scopes_share_no_concurrency_limit(store):
    both_inside = threading.Barrier(2, timeout=5)
    tool = action(lambda: both_inside.wait(), name="meet", scope=tenant, store=store, max_concurrency=1)

    async def meet():
        return await asyncio.gather(tool.ainvoke(deps=NORTH), tool.ainvoke(deps=SOUTH))

    assert all(output.ok for output in asyncio.run(meet()))


def test_scopes_share_no_handle(store):
    def rows() -> list[int]:
        return [1, 2]

    def total(values: list[int]) -> int:
        return sum(values)

    kit = Toolkit([action(rows, by_reference=True), total], scope=tenant, store=store)
    handle = re.search(r"ref_\w+", kit.invoke("rows", deps=NORTH).text)[0]
    assert kit.invoke("total", {"values": handle}, deps=NORTH).text == "3" and dereference(handle) == [1, 2]
    for refused in (
        kit.invoke("total", {"values": handle}, deps=SOUTH),
        action(total).invoke({"values": handle}),
    ):
        assert "never given out" in refused.text


def test_a_scope_lets_the_cache_pass_over_a_connection_but_not_a_user():
    tool, runs = counting(scope=tenant, read_only=True, cache_ttl=60)
    for name in ("ann", "ann", "bob"):
        tool.invoke(deps=User("north", name, connection=object()))
    assert [user.name for user in runs] == ["ann", "bob"]


def test_a_proxy_for_the_current_user_is_never_cached():
    tool, _ = counting(read_only=True, cache_ttl=60)
    proxy = LocalProxy(lambda: NORTH)
    assert [tool.invoke(deps=proxy).text for _ in range(2)] == ["run 1", "run 2"]


@pytest.mark.parametrize("deps", [None, User(None), User(["north"])])
def test_a_call_whose_scope_cannot_be_told_does_not_run(deps):
    tool, runs = counting(scope=tenant)
    assert not tool.invoke(deps=deps).ok and runs == []


def test_scope_must_be_a_function_of_deps():
    for scope in ("north", lambda: "north"):
        with pytest.raises(DefinitionError, match="function of deps"):
            counting(scope=scope)


def test_scope_can_be_a_method_and_an_attribute_of_that_name_stays_the_authors():
    class ByMethod(BaseAction):
        rate_limit = "1/hour"

        def scope(self, deps):
            return deps.tenant

        def execute(self) -> str:
            return "ran"

    @dataclass
    class OAuth(BaseAction):
        scope: str
        token: str
        scopes = ("read",)
        rate_limit = "1/hour"

        def execute(self) -> str:
            return self.scope

    [oauth] = Toolkit([OAuth("read:orders", "t")], scope=tenant)
    for tool in (ByMethod(), oauth):
        assert [tool.invoke(deps=user).ok for user in (NORTH, SOUTH, NORTH)] == [True, True, False]
    assert oauth.invoke(deps=User("east")).text == "read:orders"


def failing_after(tool):
    def agent(query):
        tool.invoke()
        raise RuntimeError

    return agent


@pytest.mark.parametrize("make", [str, User, lambda name: SimpleNamespace(name=name)])
def test_guards_inside_one_run_keep_their_callers_apart(make):
    tool, _ = counting()
    inner = SafeReactAgent(failing_after(tool), fallback=lambda query: tool.invoke().text)
    outer = SafeReactAgent(lambda query: [inner.run(query, deps=make(name)).output for name in "abcde"])
    assert outer.run("Go.").output == [f"run {n}" for n in range(1, 6)]


def test_calls_for_several_callers_are_no_loop():
    @action
    def notify() -> str:
        return "sent"

    guard = SafeReactAgent(lambda query: [notify.invoke(deps=name).text for name in "abcde"])
    assert guard.run("Go.").status == "answered"


def test_one_object_that_may_stand_for_two_callers_gives_no_result_and_no_repeat():
    tool, runs = counting()
    session, inner = (
        SimpleNamespace(),
        SafeReactAgent(failing_after(tool), fallback=lambda q: tool.invoke().text),
    )
    first, second = (
        SafeReactAgent(lambda q: [inner.run(q, deps=session).output for _ in "ab"]).run("Go.").output
    )
    assert first == "run 1" and "outcome is unknown" in second and len(runs) == 1


def test_an_agent_that_changes_its_deps_is_still_the_same_caller():
    def agent(query, deps):
        tool.invoke()
        deps["steps"] += 1
        raise RuntimeError

    tool, runs = counting()
    fallback = SafeReactAgent(lambda query: tool.invoke().text)
    assert SafeReactAgent(agent, fallback=fallback).run("Go.", deps={"steps": 0}).output == "run 1"
    assert len(runs) == 1
