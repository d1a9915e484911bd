"""An approval holds for one call with the arguments that were shown, though the call starts again."""

import asyncio
import json
from dataclasses import replace
from datetime import datetime
from itertools import count
from typing import Annotated
from uuid import UUID, uuid4

import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.errors import GraphInterrupt
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from pydantic import AfterValidator, BaseModel, Field, SecretStr
from pydantic_ai import DeferredToolRequests, DeferredToolResults, ToolApproved
from pydantic_ai.messages import ModelMessagesTypeAdapter

from portact import ResumeError, SafeReactAgent, action
from portact.adapter import Origin, invoke
from portact.policies import Decision
from portact.run.run import Run
from portact.testing import call, calls, harnesses, say
from portact.text.rendering import render

LANGCHAIN, _, PYDANTIC_AI = harnesses("langchain", "pydantic_ai")
THREAD = {"configurable": {"thread_id": "only"}}
START_INPUT = {"messages": [("user", "Go.")]}
YESES = [True, {"approved": True}, Decision(True), {"decisions": [{"type": "approve"}]}]


class Line(BaseModel):
    item: str
    pin: SecretStr | None = None
    id: UUID = Field(default_factory=uuid4)


@pytest.fixture
def done():
    return []


@pytest.fixture
def send(done):
    @action(requires_approval=True)
    def send(crates: int = 5) -> str:
        done.append(crates)
        return f"sent {crates}"

    return send


@pytest.fixture
def order(done):
    serial = count()

    @action(requires_approval=True)
    def order(
        lines: list[Line],
        memo: Annotated[str, AfterValidator(lambda text: f"{text} #{next(serial)}")],
        at: Annotated[datetime, Field(default_factory=datetime.now)],
    ) -> str:
        done.append({"lines": lines, "memo": memo, "at": at})
        return "ordered"

    return order


ORDER = {"lines": [{"item": "rope", "pin": "1234"}], "memo": "soon"}


def graph_of(work, saver=None):
    def node(state):
        return {"messages": AIMessage(str(work()))}

    return StateGraph(MessagesState).add_node(node).add_edge(START, "node").compile(saver or InMemorySaver())


def asked(state):
    return [each.value["arguments"] for each in state.get("__interrupt__", ())]


@pytest.fixture(params=["bare", "guarded", "subgraph"])
def steps(request):
    """Starts a graph, and gives the arguments that it asks about after each answer."""

    def steps(work, *answers):
        graph = graph_of(work)
        if request.param == "guarded":
            guard = SafeReactAgent(graph)
            yield asked((result := guard.run("Go.")).native)
            for answer in answers:
                yield asked((result := guard.resume(result, answer)).native)
            return
        if request.param == "subgraph":
            outer = StateGraph(MessagesState).add_node("inner", graph.builder.compile())
            graph = outer.add_edge(START, "inner").compile(InMemorySaver())
        yield asked(graph.invoke(START_INPUT, THREAD))
        for answer in answers:
            yield asked(graph.invoke(Command(resume=answer), THREAD))

    return lambda *given: list(steps(*given))


@pytest.mark.parametrize("yes", YESES)
@pytest.mark.parametrize("later", [{"crates": 70}, {}])
def test_a_node_that_now_wants_other_arguments_asks_again(steps, send, done, yes, later):
    wanted, tool = iter([{"crates": 2}, later, later]), send.as_langchain_tool()
    crates = later.get("crates", 5)
    assert steps(lambda: tool.invoke(next(wanted)), yes, yes) == [[{"crates": 2}], [{"crates": crates}], []]
    assert done == [crates]


@pytest.mark.parametrize("second", [1, 2])
def test_a_node_that_pauses_twice_runs_each_approved_call_once(steps, send, done, second):
    def work():
        results[:] = [tool.invoke({"crates": 1}), tool.invoke({"crates": second})]

    tool, results = send.as_langchain_tool(), []
    assert steps(work, True, True) == [[{"crates": 1}], [{"crates": second}], []]
    assert (done, results) == ([1, second], ["sent 1", f"sent {second}"])


def test_a_graph_runs_the_generated_values_that_it_showed(steps, order, done):
    tool = order.as_langchain_tool()
    shown, after = steps(lambda: tool.invoke(ORDER), True)
    assert (json.loads(render(done)), after) == (shown, [])
    assert done[0]["lines"][0].pin.get_secret_value() == "1234" and isinstance(done[0]["at"], datetime)


def test_an_edit_keeps_the_other_values_that_were_shown(steps, order, done):
    tool = order.as_langchain_tool()
    (shown,), _ = steps(lambda: tool.invoke(ORDER), Decision(True, {"lines": [{"item": "tar"}]}))
    assert (done[0]["lines"][0].item, done[0]["at"].isoformat()) == ("tar", shown["at"])


def test_an_approved_action_may_ask_a_question_of_its_own(done):
    @action(requires_approval=True)
    def send() -> str:
        done.append(interrupt("Where to?"))
        return "sent"

    guard = SafeReactAgent(graph_of(lambda: send.as_langchain_tool().invoke({})))
    assert (guard.resume(guard.resume(guard.run("Go."), True), "Oslo").output, done) == ("sent", ["Oslo"])


def test_an_answer_that_is_sent_twice_does_not_approve_the_next_question(send, done):
    tool = send.as_langchain_tool()
    graph = graph_of(lambda: [tool.invoke({"crates": crates}) for crates in (1, 2)])
    (first,) = graph.invoke(START_INPUT, THREAD)["__interrupt__"]
    for _ in range(2):
        state = graph.invoke(Command(resume={first.id: True}), THREAD)
    assert (asked(state), done) == ([{"crates": 2}], [1])


def test_going_on_with_no_answer_approves_nothing(send, done):
    tool = send.as_langchain_tool()
    graph = graph_of(lambda: [tool.invoke({"crates": crates}) for crates in (1, 2)])
    for given in (START_INPUT, Command(resume=True), None):
        state = asyncio.run(graph.ainvoke(given, THREAD))
    assert (asked(state), done) == ([{"crates": 2}], [1])


@pytest.mark.parametrize("yes", [*YESES, Command(resume=True)])
def test_a_stale_pause_does_not_answer_the_threads_later_question(model, send, done, yes):
    model.play([call("send", crates=1), call("send", crates=80), say("done")])
    guard = SafeReactAgent(LANGCHAIN.agent([send], model.endpoint, checkpointer=InMemorySaver()))
    stale, latest = guard.run("One.", config=THREAD), guard.run("Two.", config=THREAD)
    assert (asked(guard.resume(stale, yes).native), done) == ([{"crates": 80}], [])
    assert (guard.resume(latest, yes).output, done) == ("done", [80])


def test_one_answer_that_is_no_verdict_cannot_serve_two_questions(model, send, done):
    model.play([calls(call("send", crates=1), call("send", crates=2)), say("done")])
    guard = SafeReactAgent(LANGCHAIN.agent([send], model.endpoint, checkpointer=InMemorySaver()))
    with pytest.raises(ResumeError, match="2 questions"):
        guard.resume(guard.run("Go."), {"approved": True})


def test_an_unanswered_question_stays_as_it_was_shown(model, order, done):
    async def main():
        async with AsyncSqliteSaver.from_conn_string(":memory:") as saver:
            agent = LANGCHAIN.agent([order], model.endpoint, checkpointer=saver)
            questions = (await agent.ainvoke(START_INPUT, THREAD))["__interrupt__"]
            for each in questions:
                await agent.ainvoke(Command(resume={each.id: True}), THREAD)
            return [each.value["arguments"] for each in questions]

    model.play([calls(call("order", **ORDER), call("order", **ORDER)), say("done")])
    assert asyncio.run(main()) == json.loads(render(done)) and len(done) == 2


def deferred(model, action, reply):
    """A Pydantic AI agent, its history after a trip through JSON, and its question."""
    model.play([reply, say("done")])
    agent = PYDANTIC_AI.agent([action], model.endpoint, output_type=[str, DeferredToolRequests])
    first = agent.run_sync("Go.")
    (question,) = first.output.metadata.values()
    return agent, ModelMessagesTypeAdapter.validate_json(first.all_messages_json()), question


def answered(agent, history, question, answer):
    results = DeferredToolResults(approvals={question["call_id"]: answer})
    return agent.run_sync(message_history=history, deferred_tool_results=results).output


def test_pydantic_ai_runs_the_generated_values_that_it_showed(model, order, done):
    agent, history, question = deferred(model, order, call("order", **ORDER))
    assert answered(agent, history, question, True) == "done"
    assert json.loads(render(done)) == [question["arguments"]]


def test_pydantic_ai_keeps_an_edit_and_the_values_that_nobody_sent(model, order, done):
    agent, history, question = deferred(model, order, call("order", **ORDER))
    answered(agent, history, question, ToolApproved(override_args={"lines": [], "memo": "never"}))
    assert done[0]["memo"].startswith("never") and done[0]["lines"] == []
    assert done[0]["at"].isoformat() == question["arguments"]["at"]


def test_pydantic_ai_asks_again_if_the_history_now_holds_other_arguments(model, send, done):
    agent, history, question = deferred(model, send, call("send", crates=1))
    history[1].tool_calls[0].args = {"crates": 80}
    (again,) = answered(agent, history, question, True).metadata.values()
    assert (again["arguments"], done) == ({"crates": 80}, [])


def test_guarded_pydantic_ai_takes_no_earlier_answer_for_a_call_that_reuses_its_id(model, send, done):
    model.play([*(replace(call("send", crates=n), call_id="same") for n in (1, 80, 3)), say("done")])
    guard = SafeReactAgent(PYDANTIC_AI.agent([send], model.endpoint, output_type=[str, DeferredToolRequests]))
    first = guard.run("Go.")
    stale = first.output.build_results(approve_all=True)
    third = guard.resume(guard.resume(first, stale), True)
    with pytest.raises(ResumeError, match="another pause"):
        guard.resume(third, stale)
    assert (guard.resume(third, False).output, done) == ("done", [1, 80])


class Careless(Origin):
    """A framework that hands its answer to whichever call asks."""

    can_ask, answer = True, None

    def ask(self, request):
        if self.answer is None:
            raise GraphInterrupt
        return self.answer


def test_under_a_guard_no_framework_can_misplace_a_yes(send, done):
    origin = Careless(call_id="c1")
    with Run().entered():
        with pytest.raises(GraphInterrupt):
            invoke(send, {"crates": 1}, origin)
        origin.answer = True
        other, first, second = (invoke(send, {"crates": n}, origin) for n in (80, "1", 1))
    assert (other.ok, first.text, done) == (False, "sent 1", [1]) and "did not run again" in second.text


def test_under_a_guard_a_no_holds_though_the_predicate_has_changed_its_mind(send, done):
    origin, verdicts = Careless(call_id="c1"), iter([True, False])
    fickle = send.with_options(requires_approval=lambda: next(verdicts))
    with Run().entered():
        with pytest.raises(GraphInterrupt):
            invoke(fickle, {}, origin)
        origin.answer = False
        assert "refused" in invoke(fickle, {}, origin).text and not done
