"""A replan that names steps which it does not have."""

import json

import pytest

from portact import PlanAndExecuteAgent
from portact.testing import say
from tests.learning import shop


def step(id, action, after=(), **arguments):
    return {"id": id, "action": action, "arguments": arguments, "after": list(after)}


def planned(*steps):
    return say(json.dumps({"steps": steps}))


def part(id, path):
    return {"$step": id, "path": path}


FIND = step("a", "find_customer", name="Ada Moss")
# Step a succeeds, b fails, and c is skipped.
FIRST = planned(
    FIND,
    step("b", "latest_order", customer_id=part("a", "number")),
    step("c", "track", parcel=part("b", "parcel")),
)


@pytest.mark.parametrize(
    "again",
    [
        [
            step("d", "latest_order", customer_id=part("a", "id")),
            step("e", "track", parcel=part("b", "parcel")),
        ],
        [
            step("d", "latest_order", ["b", "z"], customer_id=part("a", "id")),
            step("e", "track", parcel=part("d", "parcel")),
        ],
        [
            step("d", "latest_order", customer_id=part("find_customer", "id")),
            step("e", "track", parcel=part("d", "parcel")),
        ],
        [
            step("a", "latest_order", customer_id=part("a", "id")),
            step("b", "track", parcel=part("a", "parcel")),
        ],
        [
            step("d", "latest_order", customer_id=part("a", "id")),
            step("e", "find_customer", ["c"], name="Ben Moss"),
        ],
    ],
    ids=["the failed step", "after no step", "an action's name", "its own id", "a skipped step"],
)
def test_a_reference_with_one_reading_is_mended(model, llm, again):
    model.play([FIRST, planned(*again), say("Done.")])
    result = PlanAndExecuteAgent(llm, shop.ACTIONS).run("Where is it?")
    assert (result.status, len(model.requests)) == ("answered", 3)
    assert [call.arguments for call in result.tool_calls if call.name == "track"] == [{"parcel": "PK-300"}]


def test_any_other_is_sent_back_with_the_ids_that_can_be_used(model, llm):
    model.play([FIRST, planned(step("e", "track", parcel=part("b", "parcel"))), planned(), say("Sorry.")])
    assert PlanAndExecuteAgent(llm, shop.ACTIONS).run("Where is it?").output == "Sorry."
    assert "steps that are done (a)" in model.requests[2].query and "needed: b, c" in model.requests[2].query


def test_a_side_effect_never_loses_the_step_that_it_waits_for(model, llm):
    actions = [*shop.ACTIONS[:2], shop.track.with_options(read_only=False)]
    model.play([FIRST, planned(step("e", "track", ["b"], parcel="PK-1")), planned(), say("Sorry.")])
    assert [call.name for call in PlanAndExecuteAgent(llm, actions).run("Go.").tool_calls] == [
        "find_customer"
    ]


def test_a_skipped_step_that_is_taken_over_makes_no_cycle(model, llm):
    first = planned(
        FIND,
        step("b", "latest_order", customer_id=part("a", "number")),
        step("c", "find_customer", ["b"], name="Ben Moss"),
    )
    again = planned(step("d", "latest_order", ["c"], customer_id=part("a", "id")))
    model.play([first, again, say("Done.")])
    result = PlanAndExecuteAgent(llm, shop.ACTIONS).run("Go.")
    assert (result.output, len(model.requests)) == ("Done.", 3)


def test_an_invalid_plan_is_sent_back_without_the_schema(model, llm):
    model.play([planned(step("a", "nothing")), planned(), say("Sorry.")])
    PlanAndExecuteAgent(llm, shop.ACTIONS).run("Go.")
    assert "no action 'nothing'" in model.requests[1].query and "$defs" not in model.requests[1].text
