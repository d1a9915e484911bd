import asyncio
import json
import threading
from dataclasses import replace
from typing import Any, Literal

import pytest
from jsonschema import Draft202012Validator
from pydantic import BaseModel

from portact import (
    LLM,
    ActionError,
    DefinitionError,
    Plan,
    PlanAndExecuteAgent,
    Route,
    RouterAgent,
    SafeReactAgent,
    action,
    events,
)
from portact.schema.walk import descendants
from portact.testing import FAULTS, Fault, Reply, ScriptedModel, say
from portact.testing.faults import ANSWER, QUERY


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


def step(id, action, after=(), **arguments):
    return {"id": id, "action": action, "arguments": arguments, "after": list(after)}


def planned(*steps):
    return say(json.dumps({"steps": steps}))


def of(id):
    return {"$step": id}


@action(read_only=True)
def square(number: int) -> int:
    """Square a number."""
    return number * number


@action
def jam() -> None:
    """Fail."""
    raise ActionError("the belt is jammed")


@pytest.fixture
def post():
    @action
    def post(parcel: int, express: bool = False) -> str:
        """Post a parcel."""
        post.parcels.append(parcel)
        return f"receipt {len(post.parcels)}"

    post.parcels = []
    return post


SQUARES = planned(step("a", "square", number=3), step("b", "square", number=of("a")))


def test_one_request_plans_and_one_writes(model, llm, ask):
    model.play([SQUARES, say("It is 81.")])
    writer = LLM("gpt-4o-mini", api_base=model.base_url, api_key="unused")
    history = [{"role": "user", "content": "I like plums."}, {"role": "assistant", "content": "Noted."}]
    result = ask(
        PlanAndExecuteAgent(llm, [square], "Be brief.", writer=writer), "Square 3 twice.", history=history
    )
    assert (result.status, result.output, result.native["b"]) == ("answered", "It is 81.", 81)
    assert [call.arguments for call in result.tool_calls] == [{"number": 3}, {"number": 9}]
    planning, writing = model.requests
    assert (planning.body["model"], writing.body["model"]) == ("gpt-4o", "gpt-4o-mini")
    assert "Square a number." in planning.text and "is done: 81" in writing.text
    assert all(text in r.text for r in model.requests for text in ("Be brief.", "plums", "Square 3 twice."))


def test_a_task_that_needs_no_step_is_answered(model, llm):
    model.play([planned(), say("Hello.")])
    assert PlanAndExecuteAgent(llm, [square]).run("Hi.").output == "Hello."


def test_rows_pass_between_steps_and_not_through_the_model(model, llm):
    def count(rows: list[int]) -> int:
        """Count rows."""
        return len(rows)

    rows = action(lambda: list(range(5000)), name="rows", description="Fetch.")
    model.play([planned(step("a", "rows"), step("b", "count", rows=of("a"))), say("Done.")])
    PlanAndExecuteAgent(llm, [rows, count]).run("Go.")
    assert "is done: 5000" in model.requests[1].text and len(model.requests[1].text) < 1500


class Box(BaseModel):
    sides: list[float]
    unit: Literal["m", "cm"] = "m"


def test_the_planners_schema_suits_strict_providers_and_takes_results_at_any_depth(model, llm):
    def pack(box: Box, label: str | None = None) -> str:
        """Pack."""
        return f"{box.sides} {box.unit}"

    steps = [
        step("a", "square", number=2),
        step("b", "pack", box={"sides": [of("a"), 1], "unit": None}, label=None),
    ]
    model.play([planned(*steps), say("Done.")])
    assert PlanAndExecuteAgent(llm, [square, pack]).run("Go.").native["b"] == "[4.0, 1.0] m"
    schema = model.requests[0].body["response_format"]["json_schema"]["schema"]
    for node in descendants(schema):
        assert node.keys() & {"type", "anyOf", "$ref"} and not node.keys() & {"default", "oneOf", "allOf"}
        if node.get("type") == "object":
            assert node["additionalProperties"] is False and node["required"] == list(node["properties"])
    fits = Draft202012Validator(schema).is_valid
    assert fits({"thought": "", "steps": steps})
    assert not fits({"thought": "", "steps": [step("a", "square", number="x")]})


def test_an_action_that_strict_mode_cannot_express_can_still_be_planned(model, llm):
    def tag(labels: dict[str, int], extra: Any = None) -> int:
        """Tag."""
        return labels["x"]

    steps = [step("a", "square", number=2), step("b", "tag", labels={"x": of("a")}, extra=of("a"))]
    model.play([planned(*steps), say("Done.")])
    assert PlanAndExecuteAgent(llm, [square, tag]).run("Go.").native["b"] == 4
    Draft202012Validator(model.requests[0].body["response_format"]["json_schema"]["schema"]).validate(
        {"thought": "", "steps": steps}
    )


def test_an_invalid_plan_goes_back_once_with_every_fault(model, llm, post):
    invalid = planned(step("p", "post", parcel=1), step("a", "cube"), step("b", "square", number=of("z")))
    agent = PlanAndExecuteAgent(llm, [square, post])
    model.play([invalid, SQUARES, say("81")])
    assert agent.run("Go.").output == "81"
    assert "no action 'cube'" in model.requests[1].query and "no step 'z'" in model.requests[1].query
    model.play([invalid])
    result = agent.run("Go.")
    assert (result.status, result.stop_reason, len(model.requests), post.parcels) == (
        "failed",
        "error",
        2,
        [],
    )


@pytest.mark.parametrize(
    "again",
    [
        [],
        [step("a", "square", number=3), step("p", "post", parcel=of("a"))],
        [step("x", "square", number=3), step("y", "post", parcel=of("x"))],
        [step("y", "post", parcel=9)],
        [step("y", "post", parcel="9", express=False)],
    ],
    ids=["left out", "as before", "other ids", "as a literal", "spelled otherwise"],
)
def test_a_replan_keeps_results_and_repeats_no_side_effect(model, llm, ask, post, again):
    first = planned(step("a", "square", number=3), step("p", "post", parcel=of("a")), step("j", "jam", ["p"]))
    model.play([first, planned(*again, step("k", "square", number=of("a"))), say("Done.")])
    result = ask(PlanAndExecuteAgent(llm, [square, post, jam]), "Go.")
    assert (result.status, result.native["k"], post.parcels) == ("answered", 81, [9])
    assert [call.arguments for call in result.tool_calls if call.name == "square"] == [
        {"number": 3},
        {"number": 9},
    ]
    assert all(
        "receipt 1" in asked.text and "the belt is jammed" in asked.text for asked in model.requests[1:]
    )


def test_a_replan_may_use_an_id_again_and_the_whole_plan_runs_later_with_no_model(model, llm, post):
    first = planned(step("a", "post", parcel=1), step("b", "jam"))
    second = planned(step("a", "square", number=2), step("b", "post", parcel=of("a")))
    model.play([first, second, say("Done.")])
    plan = PlanAndExecuteAgent(llm, [square, post, jam]).run("Go.").native.plan
    assert Plan.model_validate_json(plan.model_dump_json()).run([square, post]).ok
    assert sorted(post.parcels) == [1, 1, 4, 4] and len(model.requests) == 3


def test_a_side_effect_of_unknown_outcome_is_not_tried_again(model, llm):
    released, started = threading.Event(), []
    wire = action(
        lambda: started.append(1) or released.wait(20), name="wire", description="Wire.", timeout=0.3
    )

    def again(request):
        released.set()
        return planned(step("b", "wire"))

    model.play([planned(step("a", "wire")), again, say("Wired.")])
    result = PlanAndExecuteAgent(llm, [wire]).run("Go.")
    assert (result.output, result.native["b"], started) == ("Wired.", True, [1])
    assert "unknown" in model.requests[1].text


def test_a_person_who_refused_is_not_asked_again_after_a_replan(model, llm, post):
    asked = []
    guarded = post.with_options(requires_approval=True, approver=lambda request: asked.append(request))
    model.play([planned(step("a", "post", parcel=1))])
    result = PlanAndExecuteAgent(llm, [guarded]).run("Go.")
    assert (result.status, len(asked), post.parcels) == ("failed", 1, []) and "refused" in str(result.error)


def test_a_workers_side_effect_is_not_repeated_when_its_step_is_planned_again(model, llm, post):
    def worker(query):
        receipt = post.invoke({"parcel": 1}).text
        return "" if query == "first" else receipt

    clerk = SafeReactAgent(worker).as_action("clerk", "Posts.")
    model.play([*(planned(step("a", "clerk", query=query)) for query in ("first", "second")), say("Sent.")])
    result = PlanAndExecuteAgent(llm, [clerk]).run("Go.")
    assert (result.native["a"], post.parcels) == ("receipt 1", [1])


@pytest.mark.parametrize("replans", [0, 2])
def test_replans_are_bounded(model, llm, replans):
    model.play([planned(step("j", "jam"))])
    result = PlanAndExecuteAgent(llm, [jam], max_replans=replans).run("Go.")
    assert (result.status, len(model.requests)) == ("failed", replans + 1) and "jammed" in str(result.error)


def test_r42_a_question_sees_the_task_and_its_own_inputs(model, llm, ask):
    task = "count the crates in bay K9, then double it"
    steps = [
        step("other", "square", number=111),
        {"id": "a", "question": "count them"},
        {"id": "b", "question": "double it", "after": ["a"]},
        step("c", "square", number=of("b")),
    ]
    model.play([planned(*steps), say("17"), say("34"), say("It is 34.")])
    result = ask(PlanAndExecuteAgent(llm, [square]), task)
    counting, doubling = model.requests[1].text, model.requests[2].text
    assert task in counting and "count them" in counting and "17" not in counting
    assert task in doubling and "double it" in doubling and "17" in doubling and "12321" not in doubling
    assert result.native["c"] == 34 * 34


@pytest.mark.parametrize(
    "reply", [say(""), replace(say("1"), finish_reason="length"), Reply(status=400, text="No.")]
)
def test_a_question_with_no_whole_answer_is_a_failed_step(model, llm, reply):
    model.play([reply])
    question = {"id": "q", "question": "Why?", "arguments": {"area": of("a")}}
    result = Plan(steps=[step("a", "square", number=9), question]).run([square], llm=llm, task="Explain.")
    assert list(result.failed) == ["q"] and "Explain.\n\narea: 81" in model.requests[0].text


async def approve(plan):
    return True


def change_in_place(plan):
    plan.steps[0].arguments["parcel"] = 3
    return True


@pytest.mark.parametrize(
    ("review", "reason", "parcels"),
    [
        (approve, None, [1]),
        (lambda plan: False, "rejected", []),
        (lambda plan: "no", "rejected", []),
        (lambda plan: Plan(steps=[step("a", "post", parcel=2)]), None, [2]),
        (change_in_place, None, [3]),
        (lambda plan: Plan(steps=[step("a", "post", parcel=2), step("b", "cube")]), "error", []),
    ],
)
def test_a_review_comes_before_the_plan_runs(model, llm, ask, post, review, reason, parcels):
    model.play([planned(step("a", "post", parcel=1)), say("Done.")])
    result = ask(PlanAndExecuteAgent(llm, [post], review=review), "Go.")
    assert (result.stop_reason, post.parcels) == (reason, parcels)


@pytest.mark.parametrize(
    ("limits", "reason", "posts"),
    [({}, None, 5), ({"max_tool_calls": 4}, "max_tool_calls", 0), ({"max_plan_steps": 4}, "error", 0)],
)
def test_equal_steps_are_no_loop_and_a_plan_past_a_limit_does_not_start(
    model, llm, post, limits, reason, posts
):
    model.play([planned(*(step(f"s{n}", "post", parcel=1) for n in range(5)))])
    result = SafeReactAgent(PlanAndExecuteAgent(llm, [post], **limits)).run("Go.")
    assert (result.stop_reason, len(post.parcels)) == (reason, posts)


def test_the_answer_streams_after_the_usual_events(model, llm):
    answer = "Three, squared twice, is eighty-one."
    model.play([SQUARES, say(answer)])
    seen = list(PlanAndExecuteAgent(llm, [square]).stream("Go."))
    assert "".join(event.text for event in seen if isinstance(event, events.TextArrived)) == answer
    assert [type(event).__name__ for event in seen] == [
        *["ModelRequested", "ModelReplied"],
        *["ToolStarted", "ToolEnded"] * 2,
        *["ModelRequested", *["TextArrived"] * 3, "ModelReplied", "Finished"],
    ]
    assert {event.depth for event in seen} == {0}


def test_the_answer_can_be_typed(model, llm):
    model.play([SQUARES, say('{"sides": [9, 81]}')])
    assert PlanAndExecuteAgent(llm, [square], output_type=Box).run("Go.").output == Box(sides=[9, 81])


def test_as_a_fallback_behind_a_route_it_repeats_no_side_effect(model, llm, ask, post):
    def broken(query):
        post.invoke({"parcel": 7})
        raise RuntimeError("lost the thread")

    model.play([planned(step("a", "post", parcel=7), step("b", "post", ["a"], parcel=8)), say("Sent.")])
    router = RouterAgent([Route(PlanAndExecuteAgent(llm, [post]), match="Post")])
    result = ask(SafeReactAgent(broken, fallback=router), "Post both.")
    assert (result.status, result.output, post.parcels) == ("fallback", "Sent.", [7, 8])


COUNT = step("count", "count_crates", bay=7)
ENDPOINT_FAULTS = (
    "Endpoint hangs",
    "429 with Retry-After",
    "500",
    "401",
    "Dropped in mid-body",
    "Empty choices",
)


def conclude(request):
    return say(ANSWER if "49 crates" in request.text and len(request.text) < 300_000 else "A guess.")


def once(*steps):
    return [planned(*steps), planned(COUNT), conclude]


# The faults that are about tool calls, as a planner would commit them. The rest need no translation.
MATRIX = {
    "Unknown tool, once": (once(step("a", "count_boxes", bay=7)), None),
    "Malformed JSON arguments, once": ([say('{"steps": [{"id": "a"'), planned(COUNT), conclude], None),
    "Wrong-typed arguments, once": (once(step("a", "count_crates", bay="seventh")), None),
    "Tool raises, once": (once(step("a", "inspect_bay", how="raise")), None),
    "Same call forever": ([planned(step("a", "inspect_bay", how="raise"))], "error"),
    "Tool hangs": (once(step("a", "inspect_bay", how="hang")), "timeout"),
    "Empty final answer": ([planned(COUNT), say("")], "empty_answer"),
    "Answer cut off": ([planned(COUNT), replace(say("Bay 7 hol"), finish_reason="length")], "truncated"),
    "10 MB tool result": ([planned(step("a", "inspect_bay", how="flood"), COUNT), conclude], None),
    "50 parallel calls": (
        [planned(*(step(f"s{n}", "count_crates", bay=n) for n in range(50))), conclude],
        None,
    ),
    "Duplicate call ids": (once(COUNT, COUNT), None),
    **{
        f.name: (f.script, "timeout" if "hangs" in f.name else "error")
        for f in FAULTS
        if f.name in ENDPOINT_FAULTS
    },
}


@pytest.mark.parametrize("fault", MATRIX)
def test_every_fault_ends_in_the_answer_or_its_reason(model, llm, ask, fault):
    (script, reason), released = MATRIX[fault], threading.Event()
    model.play(script)
    agent = PlanAndExecuteAgent(llm, Fault.tools(released), timeout=0.2 if reason == "timeout" else 30)
    result = ask(agent, QUERY)
    released.set()
    assert (result.stop_reason, result.output) == (reason, None if reason else ANSWER), result.error


@pytest.mark.parametrize(
    "option", [{"writer": "gpt-4o"}, {"review": True}, {"max_replans": -1}, {"replans": 1}]
)
def test_misuse_names_the_option(llm, option):
    with pytest.raises(DefinitionError, match=next(iter(option))):
        PlanAndExecuteAgent(llm, [square], **option)
