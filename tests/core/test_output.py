"""Results and failures, as the model reads them."""

import asyncio
import dataclasses
import math
import pickle
from datetime import date, datetime
from decimal import Decimal

import pytest
from pydantic import BaseModel, Field, SecretStr

from portact import ActionError, ActionOutput, action


class User(BaseModel):
    user_id: int = Field(alias="id")
    key: SecretStr


@dataclasses.dataclass
class Sale:
    on: date
    price: Decimal


class Opaque:
    def __str__(self):
        return "opaque"


def giving(outcome, **options):
    def give():
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    return action(give, **options)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ('say "é"', 'say "é"'),
        (True, "true"),
        (2**70, str(2**70)),
        ((1, {2}), "[1,[2]]"),
        ({"x": math.nan}, '{"x":"NaN"}'),
        ({"raw": b"\xff\x00"}, '{"raw":"_wA="}'),
        (Sale(date(2031, 5, 6), Decimal("1.10")), '{"on":"2031-05-06","price":"1.10"}'),
        (User(id=1, key="hush"), '{"id":1,"key":"**********"}'),
        ([Opaque()], '["opaque"]'),
        ("a\udc80", "a?"),
        ({"file": "a\udc80"}, '{"file":"a?"}'),
    ],
    ids=lambda value: type(value).__name__,
)
def test_text(value, text):
    output = giving(value).invoke()
    assert (output.ok, output.text) == (True, text)
    assert output.output_value is value


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_frames_are_rows_with_null_for_missing(library):
    frame = pytest.importorskip(library).DataFrame({"x": [0.5, None], "at": [datetime(2031, 5, 6), None]})
    assert giving(frame).invoke().text == '[{"x":0.5,"at":"2031-05-06T00:00:00"},{"x":null,"at":null}]'
    assert giving(frame["x"]).invoke().text in ("[0.5,null]", '{"0":0.5,"1":null}')


def test_missing_values_and_views_outside_a_frame():
    pandas = pytest.importorskip("pandas")
    value = {"a": pandas.NA, "b": pandas.NaT, "keys": {"k": 1}.keys()}
    assert giving(value).invoke().text == '{"a":null,"b":null,"keys":["k"]}'


def test_value_of_an_unhashable_class_is_a_success():
    class Unhashable(type):
        __hash__ = None

    value = Unhashable("Row", (), {})()
    output = action(lambda: value, name="fetch").invoke()
    assert output.ok
    assert output.output_value is value


def test_value_that_cannot_be_written_is_still_a_success():
    cycle = {}
    cycle["self"] = cycle
    output = giving(cycle).invoke()
    assert output.ok
    assert output.text.startswith("{'self':")


@pytest.mark.parametrize(
    ("output", "text"),
    [
        (ActionOutput("give", "no rows", 0), "Error: no rows"),
        (ActionOutput("give", "Error: no rows", 0), "Error: no rows"),
        (ActionOutput("give", [1], 2, note="Of 9.\udc80"), "[1]\nOf 9.?"),
        (ActionOutput("give", b"PNG", note="A chart.", artifact=True), "A chart."),
    ],
)
def test_authors_own_output_is_kept(output, text):
    returned = giving(output).invoke()
    assert (returned, returned.text.partition("\n[To hand")[0], returned.ok) == (
        output,
        text,
        output.grade > 0,
    )
    assert pickle.loads(pickle.dumps(returned)) == output


@pytest.mark.parametrize("outcome", ["x" * 9000, ["x"] * 3000, ActionError("x" * 9000)], ids=type)
def test_long_text_is_cut_within_the_limit(outcome):
    text = giving(outcome, max_output_chars=500).invoke().text
    assert len(text) == 500
    assert "truncated" in text


def test_default_limit_and_none():
    assert giving("x" * 50_000).invoke().text == "x" * 50_000
    assert "cut from 50,001 characters" in giving("x" * 50_001).invoke().text
    assert len(giving("x" * 60_000, max_output_chars=None).invoke().text) == 60_000


@pytest.mark.parametrize(
    ("error", "masked", "text"),
    [
        (ActionError("no stock"), True, "Error: no stock"),
        (OSError("key=7"), False, "Error: OSError: key=7"),
        (OSError("key=7"), True, "Error: give failed with an internal error."),
        (TimeoutError(), False, "Error: TimeoutError"),
    ],
)
def test_failure(error, masked, text, caplog):
    failing = giving(error, mask_errors=masked, read_only=True)
    for output in failing.invoke(), asyncio.run(failing.ainvoke()):
        assert (output.grade, output.text) == (0, text)
    assert [record.exc_info[1] for record in caplog.records] == (
        [] if isinstance(error, ActionError) else [error] * 2
    )


@pytest.mark.parametrize("kind", [KeyboardInterrupt, SystemExit, asyncio.CancelledError])
def test_interruption_passes_through(kind):
    with pytest.raises(kind):
        giving(kind()).invoke()
