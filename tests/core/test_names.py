import keyword
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from portact import BaseAction, Toolkit

LEGAL = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,62}")

# Few letters, so that names often differ only in what the mapping removes.
names = st.one_of(
    st.text("a_.-é1$ ", min_size=1, max_size=3),
    st.text(min_size=1, max_size=3).map(lambda end: "n" * 62 + end),
    st.text(min_size=1),
    st.sampled_from([*keyword.kwlist, "class_", "sanitize_inputs_outputs"]),
).filter(str.strip)
name_sets = st.lists(names, min_size=1, max_size=6, unique=True)
echo = BaseAction.from_schema("echo", "", {}, lambda **arguments: arguments)


@given(name_sets)
def test_tool_names_are_legal_and_map_back(originals):
    kit = Toolkit(echo.with_options(name=name) for name in originals)
    for original, tool in zip(originals, kit.as_openai_tools(), strict=True):
        exported = tool["function"]["name"]
        assert LEGAL.fullmatch(exported) and not keyword.iskeyword(exported)
        assert (exported == original) == bool(LEGAL.fullmatch(original) and not keyword.iskeyword(original))
        assert kit.invoke(exported).action_name == original


@pytest.mark.parametrize(
    ("provider", "rule"), [(None, r"[A-Za-z0-9_.-]{1,64}"), ("gemini", r"[A-Za-z_][A-Za-z0-9_]{0,63}")]
)
@given(originals=name_sets)
def test_parameters_keep_their_order_and_map_back(provider, rule, originals):
    schema = {"properties": {name: {"type": "integer"} for name in originals}, "required": originals}
    tool = BaseAction.from_schema("echo", "", schema, echo.execute)
    shown = tool.as_openai_tool(provider=provider)["function"]["parameters"]
    assert list(shown["properties"]) == shown["required"]
    for original, exported in zip(originals, shown["required"], strict=True):
        assert re.fullmatch(rule, exported)
        assert (
            exported == original or not re.fullmatch(rule, original) or original == "sanitize_inputs_outputs"
        )
    received = tool.invoke({name: n for n, name in enumerate(shown["required"])}).output_value
    assert received == {name: n for n, name in enumerate(originals)}


def test_mapped_name_is_the_same_in_every_release():
    assert echo.with_options(name="stock.count").tool_name == "stock_count_203a4648"
