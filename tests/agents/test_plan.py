import asyncio
import json
import math
import threading
from dataclasses import dataclass
from typing import Any

import pytest
from pydantic import BaseModel

from portact import ActionContext, ActionError, BaseAction, DefinitionError, Plan, SafeReactAgent, action


@pytest.fixture(params=["sync", "async"])
def run(request):
    if request.param == "sync":
        return lambda plan, *args, **kwargs: plan.run(*args, **kwargs)
    return lambda plan, *args, **kwargs: asyncio.run(plan.arun(*args, **kwargs))


def step(id, action, after=(), **arguments):
    return {"id": id, "action": action, "arguments": arguments, "after": list(after)}


def plan(*steps):
    return Plan.model_validate({"steps": list(steps)})


def of(id, path=None):
    return {"$step": id} if path is None else {"$step": id, "path": path}


def giving(value):
    return action(lambda: value, name="give", description="Give.")


@action(read_only=True)
def root(number: float) -> float:
    """Take a square root."""
    if number < 0:
        raise ActionError("number must not be negative")
    return math.sqrt(number)


@action
async def add(numbers: list[float], start: int = 0) -> float:
    """Add numbers."""
    return sum(numbers, start)


@action
def echo(value: Any) -> Any:
    """Give a value back."""
    return value


def test_results_flow_between_steps_in_any_order(run):
    steps = [step("b", "root", number=of("a")), step("a", "root", number=16)]
    result = run(plan(*steps, step("c", "add", numbers=[of("a"), of("b"), 1])), [root, add])
    assert (result.ok, result["a"], result["b"], result.output) == (True, 4, 2, 7)
    assert list(result.outputs) == ["b", "a", "c"]


def test_null_stands_for_what_is_left_out():
    assert plan({"id": "a", "action": "give", "arguments": None, "after": None}).run([giving(1)]).output == 1


def test_an_empty_plan_does_nothing(run):
    result = run(plan(), [])
    assert (result.ok, result.output) == (True, None)


class Row(BaseModel):
    year: int


@dataclass
class Table:
    rows: list[Row]


@pytest.mark.parametrize(
    ("value", "path"),
    [
        ({"rows": [{"year": 2020}]}, "rows.0.year"),
        (Table([Row(year=1), Row(year=2020)]), "rows.-1.year"),
        ({7: (2020,)}, "7.0"),
        ('{"rows": [2020]}', "rows.0"),
    ],
)
def test_a_path_takes_part_of_a_result(value, path):
    assert (
        plan(step("a", "give"), step("b", "echo", value=of("a", path))).run([giving(value), echo])["b"]
        == 2020
    )


@pytest.mark.parametrize("path", ["rows.1", "rows.0.month", "__class__", "rows.0.model_dump", "rows.pop"])
def test_a_path_reaches_only_data(path):
    steps = plan(step("a", "give"), step("b", "echo", value=of("a", path)))
    assert f"has no {path!r}" in steps.run([giving(Table([Row(year=1)])), echo]).failed["b"]


@pytest.mark.parametrize(
    "value", [object(), "x" * 11_000_000, {"$step": "a"}], ids=["object", "large", "link"]
)
def test_a_value_arrives_as_it_was_returned(value):
    assert plan(step("a", "give"), step("b", "echo", value=of("a"))).run([giving(value), echo])["b"] == value


def test_a_model_is_handed_over_as_data_where_data_is_wanted():
    def keys(row: dict[str, int]) -> list[str]:
        """List the keys."""
        return list(row)

    steps = plan(step("a", "give"), step("b", "keys", row=of("a")))
    assert steps.run([giving(Row(year=1)), keys])["b"] == ["year"]


def test_every_fault_is_named_before_anything_runs(run):
    ran = []
    faulty = plan(
        step("fine", "note"),
        step("a", "cube", number=2),
        step("b", "root", number=of("nowhere")),
        step("c", "root", number="many"),
        step("d", "add", numbers=of("fine"), start="x", stop=of("fine")),
        step("e", "root"),
        step("f", "root", number=of("g")),
        step("g", "root", ["f"], number=1),
        step("h", "root", ["h"], number=1),
        step("i", "root", number={"$step": "fine", "key": "x"}),
        step("i", "note"),
        {"id": "j"},
        {"id": "k", "question": "Why?"},
    )
    with pytest.raises(DefinitionError) as raised:
        run(faulty, [root, add, action(lambda: ran.append(1), name="note", description="Note.")])
    expected = [
        "2 steps have the id 'i'",
        "'a': there is no action 'cube'. The actions are: root, add, note",
        "'b': there is no step 'nowhere'",
        "'c': number: expected number",
        "'d': start: expected integer",
        "'d': stop: unknown key",
        "'e': number: required",
        "'i': write a result as",
        "'j': give either",
        "'k': it is a question for a model",
        "f -> g -> f",
        "h -> h",
    ]
    faults = str(raised.value).split("\n- ")[1:]
    assert len(faults) == len(expected) and all(map(str.__contains__, faults, expected)), faults
    assert not ran


def test_a_value_still_to_come_is_no_fault_under_a_raw_schema():
    schema = {"type": "object", "properties": {"page[n]": {"type": "integer"}, "all": {"type": "boolean"}}}
    schema["oneOf"] = [{"required": ["page[n]"]}, {"required": ["all"]}]
    page = BaseAction.from_schema("shop.page", "Page.", schema, lambda **given: given)
    steps = plan(step("a", "give"), step("b", "shop.page", page_n=of("a")))
    assert steps.run([giving(3), page])["b"] == {"page[n]": 3}


def test_size_and_depth_are_limited():
    deep = []
    for _ in range(5000):
        deep = [deep]
    with pytest.raises(DefinitionError, match="nested deeper"):
        plan(step("a", "echo", value=deep)).check([echo])
    with pytest.raises(DefinitionError, match=r"(?s)the limit is 10,000.*and more"):
        plan(*(step(f"s{n}", "nothing") for n in range(10_001))).check([])


def test_a_chain_may_be_longer_than_the_stack_is_deep():
    chain = [step(n + 1, "echo", value=of(n)) for n in range(1100)]
    assert plan(step(0, "echo", value="end"), *chain).run([echo]).output == "end"


def test_a_step_does_not_wait_for_steps_that_it_does_not_need(run):
    reached = threading.Event()
    slow = action(lambda: reached.wait(20), name="slow", description="Wait.")
    reach = action(lambda: reached.set(), name="reach", description="Set.")
    steps = plan(step("slow", "slow"), step("a", "root", number=4), step("b", "reach", ["a"]))
    assert run(steps, [slow, reach, root])["slow"] is True


@pytest.mark.parametrize(("options", "cap"), [({}, 32), ({"max_concurrency": 3}, 3)])
def test_steps_run_together_up_to_the_cap(run, options, cap):
    together, running, seen = threading.Barrier(cap, timeout=20), [], []

    def meet() -> None:
        """Meet."""
        running.append(1)
        seen.append(len(running))
        together.wait()
        running.pop()

    assert run(plan(*(step(n, "meet") for n in range(cap * 2))), [meet], **options).ok
    assert max(seen) == cap


def test_a_failure_skips_only_what_depends_on_it(run):
    steps = plan(
        step("bad", "root", number=-1),
        step("child", "root", number=of("bad")),
        step("good", "root", number=81),
        step("next", "root", number=of("good")),
        step("later", "root", ["child", "good"], number=1),
    )
    result = run(steps, [root])
    assert (result.ok, result["next"], result.output, result.skipped) == (False, 3, None, ["child", "later"])
    assert [id for id in ("bad", "child", "good") if id in result] == ["good"]
    assert result.failed == {"bad": "Error: number must not be negative"}
    for id, why in [("bad", "negative"), ("child", "skipped")]:
        with pytest.raises(ActionError, match=why):
            result[id]


def test_context_and_approval_are_honoured(run):
    @action(requires_approval=True, approver=lambda request: request.arguments["amount"] < 5)
    def pay(amount: float, context: ActionContext) -> str:
        """Pay."""
        return f"{context.deps} paid {amount}"

    steps = plan(step("a", "root", number=4), step("b", "pay", amount=of("a")), step("c", "pay", amount=9))
    result = run(steps, [root, pay], deps="Ada")
    assert result["b"] == "Ada paid 2.0" and "refused" in result.failed["c"]


def test_no_step_starts_after_the_run_around_it_has_ended():
    released, ended, ran = threading.Event(), threading.Event(), []
    actions = [
        action(lambda: released.wait(20), name="wait", description="Wait."),
        action(lambda: ran.append(1), name="append", description="Append."),
    ]

    def agent(query):
        try:
            return plan(step("a", "wait"), step("b", "append", ["a"])).run(actions)
        finally:
            ended.set()

    result = SafeReactAgent(agent, timeout=0.3).run("Go.")
    assert ended.wait(20) and result.stop_reason == "timeout"
    released.set()
    assert not ran and [call.status for call in result.tool_calls] == ["unknown"]


def test_a_saved_plan_runs_again(tmp_path):
    original, path = (
        plan(step("é", "root", number=16), step("b", "root", number=of("é"))),
        tmp_path / "plan.json",
    )
    original.save(path)
    assert json.loads(path.read_bytes())["version"] == 1
    assert Plan.load(path) == original == Plan.model_validate_json(original.model_dump_json())
    assert Plan.load(path).run([root]).output == 2


@pytest.mark.parametrize(
    ("text", "cause"), [('{"version": 2, "steps": []}', "Upgrade"), ('{"steps": [', "JSON"), ("{}", "steps")]
)
def test_a_file_that_holds_no_plan_is_refused(tmp_path, text, cause):
    (tmp_path / "plan.json").write_text(text)
    with pytest.raises(DefinitionError, match=f"plan.json holds no plan.*{cause}"):
        Plan.load(tmp_path / "plan.json")


def test_a_drawing_keeps_a_models_text_as_text():
    question = {"id": 'x"]', "question": "<b>\nWhy?", "after": ["end"]}
    drawn = plan(step("a", "root", number=4), step("end", "root", number=of("a")), question).to_mermaid()
    assert drawn.split("\n    ") == [
        "flowchart TD",
        'n0["a: root"]',
        'n1["end: root"]',
        'n2["x#34;#93;: #60;b#62;#10;Why?"]',
        "n0 --> n1",
        "n1 -.-> n2",
    ]


def test_a_result_lists_the_steps_that_have_a_value():
    result = plan(step("a", "root", number=4), step("b", "root", number=-1)).run([root])
    assert {id: result[id] for id in result} == {"a": 2}
