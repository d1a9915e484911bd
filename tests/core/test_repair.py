"""Argument text and values as models write them, and the limits on both."""

import json
from typing import Any

import pytest
from hypothesis import given
from hypothesis import strategies as st

from portact import BaseAction, action
from portact.schema.size_limits import MAX_ARGUMENT_SIZE, MAX_DEPTH

echo = BaseAction.from_schema("echo", "", {}, lambda **arguments: arguments)

scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
texts = st.text(alphabet="ab '\"\\{}[],:`\né1", max_size=8)
values = st.recursive(
    scalars | texts, lambda v: st.lists(v, max_size=3) | st.dictionaries(texts, v, max_size=3), max_leaves=6
)
objects = st.dictionaries(texts, values, min_size=1, max_size=3)


@action
def typed(n: int = 0, x: float = 0.0, on: bool = False, text: str = "", ids: list[int] | None = None):
    return {"n": n, "x": x, "on": on, "text": text, "ids": ids}


both_kinds = pytest.mark.parametrize(
    "tool", [typed, BaseAction.from_schema("declared", "", typed.parameters, typed.execute)], ids=repr
)


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ('{"city": Paris}', {"city": "Paris"}),
        ("{city: New York, n: 2}", {"city": "New York", "n": 2}),
        ("{'a': True, 'b': None, 'c': 'it\\'s \"so\"'}", {"a": True, "b": None, "c": 'it\'s "so"'}),
        ('{"a": [1, 2,], "b": ",]",}', {"a": [1, 2], "b": ",]"}),
        ('```{"a": 1}```', {"a": 1}),
        ('{"a": "two\nlines"}', {"a": "two\nlines"}),
        ('"{\\"a\\": 1}"', {"a": 1}),
        ("None", {}),
    ],
)
def test_slip_with_one_reading_is_mended(text, meant):
    assert echo.invoke(text).output_value == meant


@pytest.mark.parametrize(
    "payload",
    [
        '{"a": 1} {"a": 2}',
        '{"a": NaN}',
        '{"a": [,]}',
        '{"a": 1 + 1}',
        '{"a": Paris, Texas}',
        '```json\n{"a": 1}',
        "{'a': int('1')",
        "[1]",
        "hello",
        7,
        {1: 2},
    ],
)
def test_anything_else_is_refused(payload):
    assert echo.invoke(payload).text.startswith("Error: The arguments")


@given(objects)
def test_every_spelling_of_an_object_reads_the_same(sent):
    text = json.dumps(sent)
    for spelling in (text, f"```json\n{text}\n```", f"{text[:-1]},}}", repr(sent), json.dumps(text)):
        assert json.dumps(echo.invoke(spelling).output_value) == text


@given(objects, st.sampled_from([json.dumps, repr]))
def test_cut_off_text_is_never_completed(sent, spell):
    text = spell(sent)
    assert not any(echo.invoke(text[:end]).ok for end in range(1, len(text)))


@both_kinds
@given(
    n=st.integers(),
    x=st.floats(-1e9, 1e9),
    on=st.booleans(),
    ids=st.lists(st.integers()) | st.none(),
    text=values.map(json.dumps),
)
def test_json_text_is_decoded_only_where_text_is_not_wanted(tool, text, **meant):
    sent = {name: json.dumps(value) for name, value in meant.items()}
    assert tool.invoke({**sent, "text": text}).output_value == {**meant, "text": text}


@both_kinds
@given(sent=st.dictionaries(st.sampled_from(["n", "x", "on", "text", "ids", "other"]), values, max_size=2))
def test_function_runs_on_its_own_types_or_not_at_all(tool, sent):
    before = json.dumps(sent)
    output = tool.invoke(sent)
    assert json.dumps(sent) == before
    if output.ok:
        got = output.output_value
        assert type(got["on"]) is bool and type(got["text"]) is str and type(got["x"]) in (int, float)
        assert all(type(n) is not bool and n == int(n) for n in [got["n"], *(got["ids"] or ())])
    else:
        assert output.text.startswith("Error: Invalid arguments")


@given(st.dictionaries(st.sampled_from(["n", "x", "on", "text"]), scalars | st.just("7")))
def test_dict_and_text_give_the_same_result(sent):
    @action
    def flat(n: int, x: float = 0.5, on: bool = False, text: str = ""):
        return repr((n, x, on, text))

    assert flat.invoke(sent).text == flat.invoke(json.dumps(sent)).text


@action
def keep(value: Any = None, text: str = "", rows: list[Any] | None = None):
    return "kept"


def nested(depth):
    return [nested(depth - 1)] if depth else 0


def test_depth_limit():
    cycle = []
    cycle.append(cycle)
    assert keep.invoke({"value": nested(MAX_DEPTH - 1)}).ok
    for payload in ({"value": nested(MAX_DEPTH)}, {"value": cycle}, '{"value": ' + "[" * 100_000):
        assert f"limit of {MAX_DEPTH} levels" in keep.invoke(payload).text
    assert not keep.invoke({"rows": json.dumps(nested(MAX_DEPTH + 1))}).ok


def test_size_limit():
    text = "x" * MAX_ARGUMENT_SIZE
    assert keep.invoke({"text": text[:-100]}).ok
    for payload in ({"text": text}, f'{{"text": "{text}"}}', {"value": [[0] * 10_000] * 10_000}):
        assert "larger than the limit" in keep.invoke(payload).text
