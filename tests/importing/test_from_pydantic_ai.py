import asyncio

import pytest
from pydantic import BaseModel
from pydantic_ai import (
    ApprovalRequired,
    BinaryContent,
    CallDeferred,
    DeferredToolRequests,
    DeferredToolResults,
    ModelRetry,
    RunContext,
    Tool,
    ToolFailed,
    ToolReturn,
)
from pydantic_ai.tools import ToolAnnotations

from portact import BaseAction, Toolkit
from portact.calls.origin import Origin
from portact.calls.path import invoke
from portact.testing import call, say
from tests.importing.signatures import TARGETS

PYDANTIC_AI = TARGETS[2]


def repeat(request):
    return say(request.results[-1])


def returning(value, **options):
    def give():
        if isinstance(value, Exception):
            raise value
        return value

    return BaseAction.from_tool(Tool(give), **options)


def test_lone_model_is_flattened_and_rebuilt():
    class Box(BaseModel):
        w: int
        h: int

    def area(box: Box) -> int:
        return box.w * box.h

    assert BaseAction.from_tool(Tool(area)).invoke({"w": 2, "h": "5"}).output_value == 10


def test_context_is_hidden_and_holds_deps(model):
    def whoami(ctx: RunContext[str]) -> str:
        return f"{ctx.deps} {len(ctx.messages)}"

    action = BaseAction.from_tool(Tool(whoami))
    assert action.parameters["properties"] == {}
    assert invoke(action, {}, Origin("ada")).output_value == "ada 0"
    model.play([call("whoami"), repeat])
    assert PYDANTIC_AI.agent([action], model.endpoint).run_sync("Go.", deps="bo").output == "bo 2"


@pytest.mark.parametrize("error", [ModelRetry("Use a code."), ToolFailed("Use a code.")])
def test_its_errors_reach_the_model(error):
    assert returning(error, mask_errors=True).invoke().text == "Error: Use a code."


def test_deferred_call_passes_through_pydantic_ai_and_fails_elsewhere(model):
    action = returning(CallDeferred())
    assert "defers its result" in action.invoke().text
    model.play([call("give")])
    agent = PYDANTIC_AI.agent([action], model.endpoint, output_type=[str, DeferredToolRequests])
    assert agent.run_sync("Go.").output.calls[0].tool_name == "give"


def test_own_validator_and_prepare_are_enforced():
    def positive(ctx, amount):
        if amount < 0:
            raise ModelRetry("Not negative.")

    def pay(amount: int) -> int:
        return amount

    native = Tool(pay, args_validator=positive, prepare=lambda ctx, shown: shown if ctx.deps else None)
    action = BaseAction.from_tool(native)
    assert invoke(action, {"amount": 1}, Origin("admin")).output_value == 1
    assert invoke(action, {"amount": -1}, Origin("admin")).text == "Error: Not negative."
    assert "not available" in action.invoke({"amount": 1}).text


def test_tool_return_keeps_every_part():
    kept = returning(ToolReturn("Saved.", content="Two rows.", metadata={"rows": [1, 2]})).invoke()
    assert kept.artifact and kept.output_value == {"rows": [1, 2]}
    assert kept.text.startswith("Saved.\nTwo rows.")
    assert returning(ToolReturn(5, content="Roughly.")).invoke().text == "5\nRoughly."
    image = BinaryContent(b"\x89PNG", media_type="image/png")
    for returned in (ToolReturn("Here.", content=[image]), image):
        assert [each.data for each in returning(returned).invoke().media] == [b"\x89PNG"]


def test_timeout_and_annotations_become_options():
    async def wait() -> None:
        await asyncio.Event().wait()

    action = BaseAction.from_tool(Tool(wait, timeout=0.05, annotations=ToolAnnotations(read_only=True)))
    assert action.read_only and "timed out" in action.invoke().text


@pytest.fixture(params=["declared", "raised"])
def refund(request):
    paid = []

    def refund(ctx: RunContext[None], amount: int) -> str:
        if not ctx.tool_call_approved:
            raise ApprovalRequired
        paid.append(amount)
        return "Paid."

    return Tool(refund, requires_approval=request.param == "declared"), paid


def test_approval_goes_to_the_approver(refund):
    native, paid = refund
    assert "nobody can be asked" in BaseAction.from_tool(native).invoke({"amount": 1}).text
    assert "refused" in Toolkit([native], approver=lambda _: False).invoke("refund", {"amount": 2}).text
    assert BaseAction.from_tool(native, approver=lambda _: True, timeout=30).invoke({"amount": 3}).ok
    assert paid == [3]


def test_approval_goes_to_the_frameworks_pause(refund, model):
    native, paid = refund
    model.play([call("refund", amount=4), repeat])
    agent = PYDANTIC_AI.agent(Toolkit([native]), model.endpoint, output_type=[str, DeferredToolRequests])
    paused = agent.run_sync("Go.")
    assert paid == []
    answers = DeferredToolResults(approvals={paused.output.approvals[0].tool_call_id: True})
    resumed = agent.run_sync(message_history=paused.all_messages(), deferred_tool_results=answers)
    assert (resumed.output, paid) == ("Paid.", [4])
