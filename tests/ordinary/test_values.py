"""What a tool takes, returns and raises."""

import asyncio
import dataclasses
import io
import itertools
import json
import threading
from collections import UserDict, defaultdict
from concurrent.futures import Future
from decimal import Decimal
from typing import Annotated, Any

import pytest
from pydantic import BaseModel, WithJsonSchema

from portact import ActionContext, ActionError, ActionOutput, BaseAction, SafeReactAgent, Toolkit, action
from portact.adapter import Origin, invoke
from portact.calls import lazy
from portact.stores import SQLiteStore
from portact.testing import record

LONG = "1.123456789012345678"


class Line(BaseModel, extra="allow"):
    price: Decimal = Decimal(0)
    tags: list[str] = []


@dataclasses.dataclass(frozen=True)
class Page:
    rows: Any


@action(read_only=True)
def book(lines: list[Line], ratio: float = 0) -> str:
    return f"{lines[0].price} {ratio}"


class Rounding(Origin):
    rounds_numbers = True


def both_ways(made, arguments=None):
    return [made.invoke(arguments), asyncio.run(made.ainvoke(arguments))]


@pytest.mark.parametrize(
    "text",
    [
        '{"lines": [{"price": N}], "ratio": N}',
        "{'lines': [{'price': N},], ratio: N}",
        '{"lines": "[{\\"price\\": N}]", "ratio": N}',
        json.dumps('{"lines": [{"price": N}], "ratio": N}'),
    ],
)
def test_decimal_keeps_every_digit(text):
    assert book.invoke(text.replace("N", LONG)).text == f"{LONG} {float(LONG)}"


def test_decimal_keeps_every_digit_through_call_tool():
    text = f'{{"name": "book", "arguments": {{"lines": [{{"price": {LONG}}}]}}}}'
    assert Toolkit([book]).searchable().invoke("call_tool", text).text == f"{LONG} 0"


def test_decimal_that_a_framework_may_have_rounded_is_refused():
    rounded = {"lines": [{"price": float(LONG)}]}
    assert "price: may have lost digits" in invoke(book, rounded, Rounding()).text
    assert invoke(book, {"lines": [{"price": 19.99}], "ratio": 1 / 3}, Rounding()).ok
    assert book.invoke(rounded).ok


def test_decimal_that_is_declared_as_text_takes_no_number():
    @action
    def pay(amount: Annotated[Decimal, WithJsonSchema({"type": "string"})]): ...

    assert (pay.invoke({"amount": 1.0}).ok, pay.invoke({"amount": "1.0"}).ok) == (False, True)


def test_long_number_for_a_float_or_text_stays_a_float():
    @action
    def kind(value: float | str) -> str:
        return type(value).__name__

    assert kind.invoke(f'{{"value": {LONG}}}').text == "float"


def test_function_cannot_change_what_was_sent():
    def drain(order: dict, anything: Any):
        order["lines"].clear()
        anything[0].clear()

    for made in action(drain), BaseAction.from_schema("drain", "", {"type": "object"}, drain):
        sent = {"order": {"lines": [1]}, "anything": [[2]]}
        assert made.invoke(sent).ok
        assert sent == {"order": {"lines": [1]}, "anything": [[2]]}


def test_each_try_and_the_record_have_the_arguments_as_validated():
    seen = []

    @action(idempotent=True, retries=1)
    def send(line: Line, page: Page, codes: set[int]):
        seen.append((line.tags.pop(), line.extra.pop(), page.rows.pop(), codes.pop()))
        if len(seen) == 1:
            raise OSError

    sent = {"line": {"tags": ["a"], "extra": [1]}, "page": {"rows": [2]}, "codes": [3]}
    result = SafeReactAgent(lambda query: send.invoke(sent).text).run("Go.")
    assert seen == [("a", 1, 2, 3)] * 2
    assert result.tool_calls[0].validated_arguments["line"].tags == ["a"]


async def numbers():
    yield 1
    yield 2


async def later():
    return iter([1, 2])


def settled():
    future = Future()
    future.set_result([1, 2])
    return future


class Pager:
    def __iter__(self):
        yield from (1, 2)


LAZY = {
    "generator": (lambda: (n for n in (1, 2)), "[1,2]"),
    "map": (lambda: map(int, "12"), "[1,2]"),
    "iterable": (Pager, "[1,2]"),
    "async generator": (lambda: numbers(), "[1,2]"),
    "coroutine": (lambda: later(), "[1,2]"),
    "future": (settled, "[1,2]"),
    "range": (lambda: range(1, 3), "[1,2]"),
    "mapping": (lambda: UserDict(a=1), '{"a":1}'),
    "text file": (lambda: io.StringIO("a\nb"), '["a\\n","b"]'),
    "nested": (lambda: {"a": [(numbers(), later())]}, '{"a":[[[1,2],[1,2]]]}'),
    "in a subclass": (lambda: defaultdict(list, a=iter([1])), '{"a":[1]}'),
    "in a dataclass": (lambda: Page(iter([1])), '{"rows":[1]}'),
    "in an output": (lambda: ActionOutput("give", numbers(), note="Two."), "[1,2]\nTwo."),
}


@pytest.mark.parametrize(("make", "text"), LAZY.values(), ids=LAZY)
def test_lazy_value_is_read_once_for_everyone(make, text):
    async def give():
        return make()

    for function in give, lambda: make():
        plain = action(function, name="give", read_only=True)
        outputs = [*both_ways(plain), *both_ways(plain.with_options(cache_ttl=60))]
        assert [output.text for output in outputs] == [text] * 4
        assert SafeReactAgent(lambda query, plain=plain: plain.invoke().text).run("Go.").output == text


def test_items_can_be_stored_and_still_give_next(tmp_path):
    runs = []
    store = SQLiteStore(tmp_path / "store.db")
    made = action(lambda: runs.append(1) or iter([1]), name="give", read_only=True, cache_ttl=60, store=store)
    items = made.invoke().output_value
    assert (next(items), next(items, None), items) == (1, None, [1])
    assert (made.invoke().output_value, runs) == ([1], [1])


def test_binary_file_and_lazy_frame_are_read_but_an_artifact_is_not():
    assert action(lambda: io.BytesIO(b"a\nb"), name="give").invoke().output_value == b"a\nb"
    file = io.BytesIO(b"a")
    assert (
        action(lambda: ActionOutput("give", file, artifact=True), name="give").invoke().output_value is file
    )
    frame = pytest.importorskip("polars").LazyFrame({"n": [1]})
    assert action(lambda: frame, name="give").invoke().text == '[{"n":1}]'


def test_endless_iterator_is_cut_with_a_note(monkeypatch):
    async def endless():
        while True:
            yield 0

    monkeypatch.setattr(lazy, "MAX_ITEMS", 3)
    for make in lambda: itertools.repeat(0), lambda: endless():
        output = action(make, name="give").invoke()
        assert output.text == "[0,0,0]\n[The result goes on. Only its start was read.]"


def test_time_out_covers_a_generator():
    release = threading.Event()
    made = action(lambda: (release.wait(30) for _ in "ab"), name="give", read_only=True, timeout=0.05)
    assert "timed out" in made.invoke().text
    release.set()


def test_error_in_a_generator_leaves_a_side_effect_unknown():
    made = action(lambda: (1 // n for n in (1, 0)), name="give")
    assert all(output.is_unknown and "ZeroDivisionError" in output.text for output in both_ways(made))


def test_frames_keep_their_labels_and_every_column():
    pandas = pytest.importorskip("pandas")
    sales = pandas.DataFrame({"shop": ["n", "s", "n"], "kg": [2, 5, 11]})
    expected = [
        (sales[["kg"]].agg(["max"]), '[{"index":"max","kg":11}]'),
        (pandas.DataFrame({"kg": [1]}, index=[2031]), '[{"index":2031,"kg":1}]'),
        (sales[:1].set_index("shop", drop=False), '[{"shop":"n","shop.1":"n","kg":2}]'),
        (sales[:1].groupby("shop").agg(["min", "max"]), '[{"shop":"n","kg,min":2,"kg,max":2}]'),
        (sales.set_index("shop")["kg"][::2], '[{"shop":"n","kg":2},{"shop":"n","kg":11}]'),
    ]
    assert [ActionOutput("give", frame).text for frame, _ in expected] == [text for _, text in expected]


class Mute(Exception):
    def __str__(self):
        raise RuntimeError

    __repr__ = __str__


@pytest.mark.parametrize(
    ("value", "start"),
    [(10**5000, "1000"), ({"n": 10**5000}, '{"n":1000'), ([10**5000, Mute()], "<a list"), (Mute(), "<Mute")],
    ids=["integer", "nested", "neither", "object"],
)
def test_value_with_no_json_counts_as_done(value, start, tmp_path):
    store = SQLiteStore(tmp_path / "store.db")
    made = action(lambda: value, name="give", idempotency_key=lambda: "k", store=store)
    guard = SafeReactAgent(lambda query: made.invoke().text, store=store)
    with record(tmp_path / "run.jsonl"):
        result = guard.run("Go.", request_id="r1")
    assert result.output.startswith(start)
    assert result.tool_calls[0].status == "ok"


def raising(error, **options):
    async def give():
        raise error

    return action(give, **options)


def test_group_tells_each_cause_and_masks_only_the_unexpected():
    group = ExceptionGroup(
        "tasks", [ActionError("no stock"), ExceptionGroup("more", [KeyError("k"), Mute()])]
    )
    assert raising(group).invoke().text == "Error: no stock\nKeyError: 'k'\nMute"
    masked = raising(group, mask_errors=True).invoke().text
    assert masked == "Error: no stock\ngive failed with an internal error."


@pytest.mark.parametrize(
    ("member", "retry_on", "tries"),
    [
        (OSError(), OSError, 2),
        (KeyError(), OSError, 1),
        (ActionError(), None, 1),
        (KeyError(), ExceptionGroup, 2),
    ],
)
def test_retries_look_inside_a_group(member, retry_on, tries):
    made = []

    @action(read_only=True, retries=1, retry_on=retry_on)
    def give():
        made.append(1)
        raise ExceptionGroup("tasks", [member])

    give.invoke()
    assert len(made) == tries


def test_interruption_comes_out_of_a_group():
    with pytest.raises(SystemExit):
        raising(BaseExceptionGroup("tasks", [KeyError(), SystemExit()])).invoke()


@pytest.mark.parametrize("options", [{}, {"timeout": 30}, {"read_only": True}])
def test_cancellation_of_something_awaited_is_a_failure(options):
    @action(**options)
    async def wait():
        task = asyncio.create_task(asyncio.sleep(30))
        task.cancel()
        await task

    for output in both_ways(wait):
        assert output.text.startswith("Error: CancelledError")
        assert output.is_unknown is not wait.read_only


@pytest.mark.parametrize("is_decorated", [False, True])
def test_callers_own_cancellation_passes_through(is_decorated):
    async def cancel():
        started, ended = asyncio.Event(), asyncio.Event()

        async def hang():
            try:
                started.set()
                await asyncio.sleep(30)
            finally:
                ended.set()

        task = asyncio.create_task(action((lambda: hang()) if is_decorated else hang, name="hang").ainvoke())
        await started.wait()
        task.cancel()
        await asyncio.wait([task])
        await asyncio.wait_for(ended.wait(), 20)
        return task.cancelled()

    assert asyncio.run(cancel())


def test_missing_deps_are_named_with_the_remedy(caplog):
    @action
    def whose(context: ActionContext) -> str:
        return context.deps.user

    assert "deps=..." in Toolkit([whose]).invoke("whose").text
    assert "deps=..." in action(lambda: 1, name="one", scope=lambda deps: deps["tenant"]).invoke().text
    assert "deps=..." not in whose.invoke(deps=object()).text
    caplog.clear()
    assert "deps" not in whose.with_options(mask_errors=True).invoke().text
    assert "deps=..." in caplog.text
