import asyncio
import json
import re
import threading
from dataclasses import replace

import pytest
from pydantic import BaseModel

from portact import (
    LLM,
    ActionContext,
    ActionOutput,
    DefinitionError,
    ReActAgent,
    Route,
    RouterAgent,
    SafeReactAgent,
    action,
    events,
)
from portact.testing import FAULTS, Fault, Reply, ScriptedModel, call, calls, harnesses, say, turns
from portact.testing.faults import ANSWER, HEALTHY, QUERY

PROTOCOLS = pytest.mark.parametrize("protocol", ["native", "text"])
HANDLE = re.compile(r"ref_[0-9a-f]{32}")


@pytest.fixture(scope="module")
def model():
    with ScriptedModel([say("done")]) as served:
        yield served


@pytest.fixture(scope="module")
def llm(model):
    return LLM("gpt-4o", api_base=model.base_url, api_key="unused", retries=0)


@pytest.fixture(params=["sync", "async"])
def ask(request):
    if request.param == "sync":
        return lambda agent, *args, **kwargs: agent.run(*args, **kwargs)
    return lambda agent, *args, **kwargs: asyncio.run(agent.arun(*args, **kwargs))


@action(read_only=True)
def square(number: int) -> int:
    """Square a number."""
    return number * number


class Stock(BaseModel):
    bay: int
    crates: int


def assert_valid(messages):
    """What the strictest providers demand of a history."""
    ids, waiting = [], []
    for message in messages:
        if message["role"] == "tool":
            assert message["tool_call_id"] == waiting.pop(0) and message["content"]
            continue
        assert not waiting and (message.get("content") or message.get("tool_calls"))
        for each in message.get("tool_calls") or ():
            assert re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,62}", each["function"]["name"])
            assert isinstance(json.loads(each["function"]["arguments"]), dict)
            waiting.append(each["id"])
        ids += waiting
    assert not waiting and len(ids) == len(set(ids))
    assert "system" not in [message["role"] for message in messages[1:]]


@PROTOCOLS
def test_it_calls_a_tool_and_answers(model, llm, ask, protocol):
    model.play(turns(call("square", number=7), say("It is 49.")))
    result = ask(ReActAgent(llm, [square], "Be brief.", protocol=protocol), "Square 7.")
    assert (result.status, result.output, result.usage.tokens) == ("answered", "It is 49.", 220)
    assert [step.calls for step in result.steps] == [[("square", {"number": 7})], []]
    assert [(each.name, each.status, each.result) for each in result.tool_calls] == [("square", "ok", "49")]
    last = model.requests[-1]
    assert last.results == ["49"] and last.messages[0]["content"].startswith("Be brief.")
    assert bool(last.tools) == (protocol == "native") and "Square a number." in json.dumps(last.body)


STOPS = {
    "Same call forever": "loop",
    "Two calls alternating": "loop",
    "Tool hangs": "timeout",
    "Endpoint hangs": "timeout",
    "429 with Retry-After": "error",
    "500": "error",
    "401": "error",
    "Dropped in mid-body": "error",
    "Empty choices": "error",
    "Empty final answer": "empty_answer",
    "Answer cut off": "truncated",
}


@pytest.mark.parametrize("fault", FAULTS, ids=repr)
@PROTOCOLS
def test_every_fault_ends_in_the_answer_or_its_reason(model, llm, ask, protocol, fault):
    model.play(fault.script)
    released, reason = threading.Event(), STOPS.get(fault.name)
    timeout = 0.2 if reason == "timeout" else 30
    result = ask(ReActAgent(llm, Fault.tools(released), protocol=protocol, timeout=timeout), QUERY)
    released.set()
    assert (result.stop_reason, result.output) == (reason, None if reason else ANSWER), result.error
    for request in model.requests:
        assert_valid(request.messages)


def test_r20_an_invented_name_does_not_stay_in_the_history(model, llm):
    model.play(turns(call("shop/list items"), call("square", number=3), say("9")))
    assert ReActAgent(llm, [square]).run("Go.").output == "9"
    assert "The tools are: square" in model.requests[1].results[0]
    assert_valid(model.requests[-1].messages)


@pytest.mark.parametrize("arguments", ["", " ", '""', "null"])
def test_r33_a_blank_payload_runs_once_and_is_recorded_as_an_object(model, llm, arguments):
    pings = []
    model.play(turns(call("ping", arguments), say("Up.")))
    ReActAgent(llm, [action(lambda: pings.append(1), name="ping", description="Ping.")]).run("Go.")
    assert pings == [1]
    assert model.requests[1].messages[1]["tool_calls"][0]["function"]["arguments"] == "{}"


@PROTOCOLS
def test_r34_a_repeated_call_is_stopped_and_paging_is_not(model, llm, protocol):
    def look(a: int, b: int) -> str:
        """Look."""
        return "nothing"

    agent = ReActAgent(llm, [look], protocol=protocol)
    model.play(lambda asked: call("look", ['{"a": 1, "b": 2}', '{"b": 2, "a": 1}'][len(asked.results) % 2]))
    looping = agent.run("Go.")
    assert (looping.status, looping.stop_reason, len(looping.tool_calls)) == ("failed", "loop", 3)
    model.play(turns(*(call("look", a=page, b=2) for page in range(1, 5)), say("Read.")))
    assert agent.run("Go.").output == "Read."


@pytest.mark.parametrize(
    ("limits", "reason", "requests"),
    [
        ({}, "max_steps", 10),
        ({"max_tokens": 200}, "max_tokens", 2),
        ({"max_cost": 0.15, "prices": (1000, 0)}, "max_cost", 2),
        ({"max_tool_calls": 2}, "max_tool_calls", 3),
        ({"max_calls_per_tool": {"square": 1}}, "max_tool_calls", 2),
    ],
)
def test_limits_stop_the_run(model, llm, limits, reason, requests):
    model.play(lambda asked: call("square", number=len(asked.results)))
    result = ReActAgent(llm, [square], **limits).run("Go.")
    assert (result.status, result.stop_reason, len(model.requests)) == ("failed", reason, requests)


@pytest.mark.parametrize("condition", [{"required_tools": [square]}, {"accept": lambda result: False}])
def test_an_answer_can_be_rejected(model, llm, condition):
    model.play([say("A guess.")])
    assert ReActAgent(llm, [square], **condition).run("Go.").stop_reason == "rejected"


def test_reads_run_together_and_a_side_effect_keeps_its_place(model, llm, ask):
    together, order = threading.Barrier(3, timeout=20), []

    @action(read_only=True)
    def read(n: int) -> int:
        """Read."""
        together.wait()
        order.append("read")
        return n

    @action
    async def write(n: int) -> int:
        """Write."""
        await asyncio.sleep(0.02 if n == 3 else 0)
        order.append(n)
        return n

    turn = [call("write" if n in (3, 4) else "read", n=n) for n in range(8)]
    model.play(turns(calls(*turn), say("Done.")))
    result = ask(ReActAgent(llm, [read, write]), "Go.")
    assert order == ["read"] * 3 + [3, 4] + ["read"] * 3
    assert model.requests[1].results == [each.result for each in result.tool_calls] == list("01234567")


def test_more_reads_than_run_at_once_are_all_answered(model, llm):
    model.play(turns(calls(*(call("square", number=n) for n in range(70))), say("Done.")))
    ReActAgent(llm, [square]).run("Go.")
    assert model.requests[1].results == [str(n * n) for n in range(70)]


def test_an_id_is_not_used_again_in_a_later_turn(model, llm):
    model.play(turns(*(replace(call("square", number=n), call_id="same") for n in range(3)), say("Done.")))
    assert_valid(ReActAgent(llm, [square]).run("Go.").native)


def test_cancelling_the_run_cancels_its_tools(model, llm):
    async def main():
        started, cancelled = asyncio.Semaphore(0), asyncio.Semaphore(0)

        @action(read_only=True)
        async def stall(n: int) -> None:
            """Wait."""
            started.release()
            try:
                await asyncio.Event().wait()
            finally:
                cancelled.release()

        task = asyncio.create_task(ReActAgent(llm, [stall]).arun("Go."))
        await asyncio.gather(started.acquire(), started.acquire())
        task.cancel()
        await asyncio.gather(cancelled.acquire(), cancelled.acquire())

    model.play([calls(call("stall", n=1), call("stall", n=2))])
    asyncio.run(asyncio.wait_for(main(), 20))
    assert len(model.requests) == 1


@PROTOCOLS
def test_history_carries_a_conversation_on(model, llm, protocol):
    model.play(turns(call("square", number=7), say("It is 49.")))
    first = ReActAgent(llm, [square]).run("Square 7.")
    kept = json.loads(json.dumps(first.native))
    second = ReActAgent(llm, [square], protocol=protocol).run("Again.", history=first.native)
    assert re.search("Square 7.*49.*It is 49.*Again", model.requests[-1].text, re.DOTALL)
    assert first.native == kept == second.native[:4]
    assert_valid(second.native)


def test_a_broken_history_is_mended(model, llm):
    asked = {"id": "x", "type": "function", "function": {"name": "a/b", "arguments": ""}}
    history = [
        {"role": "tool", "tool_call_id": "stray", "content": "lost"},
        {"role": "user", "content": "Hi."},
        {"role": "system", "content": "Speak French."},
        {"role": "assistant", "content": None, "tool_calls": [asked, asked]},
        {"role": "tool", "tool_call_id": "x", "content": "first"},
        {"role": "assistant", "content": ""},
    ]
    model.play([say("Bonjour.")])
    ReActAgent(llm, [square]).run("Go.", history=history)
    sent = model.requests[0].messages
    assert_valid(sent)
    assert (sent[0]["content"], sent[3]["content"]) == ("Speak French.", "first")
    assert "unknown" in sent[4]["content"]


@PROTOCOLS
def test_old_turns_are_summarised(model, llm, protocol):
    @action(read_only=True, by_reference=True)
    def page(n: int) -> str:
        """Read a page."""
        return f"page {n}: " + "word " * 60

    def script(request):
        if request.text.startswith("Summarize"):
            return say("THE GIST")
        last = int(request.results[-1].split()[1][:-1]) if request.results else 0
        return say("Read.") if last == 12 else calls(call("page", n=last + 1), call("page", n=last + 2))

    model.play(script)
    result = ReActAgent(llm, [page], protocol=protocol, summarize_after=1000, max_steps=20).run(
        "Read it all."
    )
    summaries = [request for request in model.requests if request.text.startswith("Summarize")]
    assert result.output == "Read." and len(result.tool_calls) == 12
    assert "page 1:" in summaries[0].text and "THE GIST" in summaries[1].text
    last = model.requests[-1].text
    assert "Read it all." in last and "THE GIST" in last and "page 12:" in last and "page 1:" not in last
    assert HANDLE.search(result.tool_calls[0].result)[0] in last
    for request in model.requests:
        assert_valid(request.messages)
        assert len(request.text) < 4500


def test_a_long_history_is_summarised_in_a_request_that_fits(model, llm):
    history = [
        {"role": role, "content": f"{role} {n} " * 400} for n in range(9) for role in ("user", "assistant")
    ]
    latest = [{"role": "user", "content": "I like plums."}, {"role": "assistant", "content": "Noted."}]
    model.play([say("THE GIST"), say("Plums.")])
    result = ReActAgent(llm, [], summarize_after=2000).run("What do I like?", history=history + latest)
    assert result.output == "Plums." and len(model.requests[0].text) < 7000
    assert model.requests[1].messages[:2] == latest and "THE GIST" in model.requests[1].query


@PROTOCOLS
def test_output_type_costs_no_request_when_the_answer_fits(model, llm, protocol):
    model.play(turns(call("square", number=7), say('```json\n{"bay": 7, "crates": "49"}\n```')))
    result = ReActAgent(llm, [square], output_type=Stock, protocol=protocol).run("Go.")
    assert (result.output, result.usage.requests) == (Stock(bay=7, crates=49), 2)


def test_an_answer_that_misses_the_type_is_asked_for_under_its_schema(model, llm, ask):
    model.play([call("square", number=7), say("49 in bay 7."), say('{"bay": 7, "crates": 49}')])
    assert ask(ReActAgent(llm, [square]), "Go.", output_type=Stock).output == Stock(bay=7, crates=49)
    last = model.requests[-1]
    assert "response_format" in last.body and not last.tools and "tool_calls" not in json.dumps(last.body)


def test_an_answer_that_never_fits_the_type_fails(model, llm):
    model.play([say('{"bay": 7}')])
    result = ReActAgent(llm, [square], output_type=Stock).run("Go.")
    assert result.status == "failed" and "crates" in str(result.error)


@PROTOCOLS
def test_only_the_answer_is_streamed(model, llm, protocol):
    answer = "Seven squared is forty-nine, as far as anyone knows."
    model.play(turns(call("square", number=7), say(answer)))
    seen = list(ReActAgent(llm, [square], protocol=protocol).stream("Go."))
    pieces = [event.text for event in seen if isinstance(event, events.TextArrived)]
    assert len(pieces) > 1 and "".join(pieces) == seen[-1].result.output == answer


class Branch(BaseModel):
    twigs: list["Branch"]


def test_the_text_protocol_lists_each_argument_and_what_it_refers_to(model, llm):
    def prune(tree: Branch, depth: int = 2) -> None:
        """Prune a tree."""

    model.play([say("Done.")])
    ReActAgent(llm, [prune], protocol="text").run("Go.")
    heading, tree, depth, rest = model.requests[0].text.splitlines()[1:5]
    assert heading == "- prune: Prune a tree."
    assert tree.startswith("  Argument tree: ") and depth.startswith("  Optional argument depth: ")
    assert "twigs" in json.loads(rest.partition(": ")[2])["$defs"]["Branch"]["properties"]


def test_a_reply_with_only_a_thought_is_told_to_go_on(model, llm):
    model.play([Reply(text="Thought: hmm", verbatim=True), say("Done.")])
    assert ReActAgent(llm, [square], protocol="text").run("Go.").output == "Done."
    assert "write an Action" in model.requests[1].query


@pytest.mark.parametrize("harness", harnesses("pydantic_ai"), ids=repr)
def test_its_events_are_those_of_a_guarded_framework(model, llm, harness):
    def story(agent):
        seen = []
        agent.run(QUERY, on_event=seen.append)
        return [(type(event), event.depth, getattr(event, "call", None)) for event in seen]

    model.play(HEALTHY.script)
    tools = [action(function) for function in Fault.tools()]
    theirs = story(SafeReactAgent(harness.agent(tools, model.endpoint)))
    assert story(ReActAgent(llm, tools)) == story(SafeReactAgent(ReActAgent(llm, tools))) == theirs


def test_a_guard_bounds_it_and_its_fallback_repeats_no_side_effect(model, llm, ask):
    posted = []

    @action
    def post(parcel: int) -> str:
        """Post a parcel."""
        posted.append(parcel)
        return "posted"

    model.play([call("post", parcel=7), call("square", number=2), call("post", parcel=7), say("Sent.")])
    agent = ReActAgent(llm, [post, square])
    result = ask(SafeReactAgent(agent, max_steps=2, fallback=agent), "Go.")
    assert (result.status, result.stop_reason, result.output) == ("fallback", "max_steps", "Sent.")
    assert posted == [7] and model.requests[-1].results == ["posted", "4", "posted"]


def test_it_stands_behind_a_route(model, llm, ask):
    model.play(turns(call("square", number=7), say("49")))
    result = ask(RouterAgent([Route(ReActAgent(llm, [square]), match="square")]), "square 7")
    assert (result.output, result.usage.requests, len(result.tool_calls)) == ("49", 2, 1)


@pytest.mark.parametrize(
    ("approver", "read"),
    [(lambda request: True, "paid 5"), (lambda request: False, "refused"), (None, "nobody can be asked")],
)
def test_approval_is_honoured(model, llm, ask, approver, read):
    @action(requires_approval=True, approver=approver)
    def pay(amount: int) -> str:
        """Pay."""
        return f"paid {amount}"

    model.play(turns(call("pay", amount=5), say("Done.")))
    ask(ReActAgent(llm, [pay]), "Go.")
    assert read in model.requests[1].results[0]


def test_context_references_and_artifacts_reach_through(model, llm, ask):
    @action
    def rows() -> list[int]:
        """Fetch rows."""
        return list(range(30_000))

    @action
    def chart(rows: list[int], context: ActionContext) -> ActionOutput:
        """Draw rows."""
        return ActionOutput("chart", (len(rows), context.deps, context.call_id), artifact=True)

    def draw(request):
        return replace(call("chart", rows=HANDLE.search(request.results[0])[0]), call_id="drawing01")

    model.play(turns(call("rows"), draw, say("Drawn.")))
    assert ask(ReActAgent(llm, [rows, chart]), "Go.", deps="u1").artifacts == [(30_000, "u1", "drawing01")]


@pytest.mark.parametrize(
    ("build", "remedy"),
    [
        (lambda llm: ReActAgent("gpt-4o", []), "Give an LLM"),
        (lambda llm: ReActAgent(llm, square), "Give a list"),
        (lambda llm: ReActAgent(llm, [], max_step=3), "Its limits are: max_steps"),
        (lambda llm: ReActAgent(llm, [], max_steps=0), "above 0"),
        (lambda llm: ReActAgent(llm, [], protocol="json"), '"native" or "text"'),
        (lambda llm: ReActAgent(llm, []).run("Go.", history=["Hi"]), "is no message"),
        (lambda llm: ReActAgent(llm, []).run("Go.", max_steps=3), "to the constructor"),
    ],
)
def test_misuse_names_its_remedy(llm, build, remedy):
    with pytest.raises(DefinitionError, match=remedy):
        build(llm)
