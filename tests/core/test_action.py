"""Defining actions: classes, functions, options, and faults that are raised early."""

import asyncio
import copy
import dataclasses
import functools
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import pytest
from pydantic import Field

from portact import ActionOutput, BaseAction, DefinitionError, action


class SquareRootAction(BaseAction):
    """Compute a square root."""

    def execute(self, number: float) -> float:
        """
        Args:
            number: Not negative.
        """
        return number**0.5


@action(read_only=True)
def add(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b


@action
async def double(n: int) -> int:
    await asyncio.sleep(0)
    return 2 * n


def echo(**arguments):
    return arguments


def test_class_gives_name_description_and_schema():
    root = SquareRootAction()
    assert (root.name, root.description) == ("square_root", "Compute a square root.")
    assert root.parameters == {
        "type": "object",
        "properties": {"number": {"type": "number", "description": "Not negative."}},
        "required": ["number"],
        "additionalProperties": False,
    }
    assert root.invoke({"number": 16}) == ActionOutput("square_root", 4.0)
    assert root.execute(9) == 3


def test_constructor_names_one_instance_only():
    named = SquareRootAction("root", "Another text.")
    assert (named.name, named.description, SquareRootAction().name) == (
        "root",
        "Another text.",
        "square_root",
    )


def test_subclass_need_not_call_init_and_may_be_a_frozen_dataclass():
    @dataclasses.dataclass(frozen=True)
    class Scale(BaseAction):
        factor: int

        def execute(self, n: int):
            """Scale a number."""
            return n * self.factor

    triple = Scale(3).with_options(name="triple")
    assert (triple.name, triple.description, triple.invoke({"n": 2}).text) == (
        "triple",
        "Scale a number.",
        "6",
    )


def test_overriding_execute_changes_only_the_subclass():
    class Root(SquareRootAction):
        def execute(self, number: float, degree: int):
            return number ** (1 / degree)

    assert list(SquareRootAction().parameters["properties"]) == ["number"]
    assert Root().parameters["properties"] == {
        "number": {"type": "number", "description": "Not negative."},
        "degree": {"type": "integer"},
    }


@pytest.mark.parametrize(
    ("docstring", "description"),
    [
        ("Find it.\n\n    Args:\n        q: What to\n            find.\n    ", "Find it."),
        ("Find it.\n\n    Parameters\n    ----------\n    q : str\n        What to find.\n    ", "Find it."),
        ("Find it.\n\n    :param q: What to find.\n    :returns: Rows.\n    ", "Find it."),
        ("Note: slow.\n\n    Two.\n\n    Args:\n        q (str): What to find.\n    ", "Note: slow.\n\nTwo."),
        ("\n    Args:\n        q: What to find.\n    ", ""),
        ("\n    Args:\n        q: What to find.\n\n    Returns:\n        Rows.\n    ", ""),
        ("Args:\n        q: What to find.\n    ", ""),
    ],
)
def test_docstring_styles(docstring, description):
    def find(q: str): ...

    find.__doc__ = docstring
    found = action(find)
    assert (found.description, found.parameters["properties"]["q"].get("description")) == (
        description,
        "What to find.",
    )


def test_annotation_describes_before_the_docstring():
    @action
    def find(a: Annotated[str, Field(description="Field.")], b: Annotated[str, "Text."]):
        """Find.

        Args:
            a: Docstring.
            b: Docstring.
        """

    assert [p["description"] for p in find.parameters["properties"].values()] == ["Field.", "Text."]


def test_decorated_function_can_still_be_called():
    assert (add(2, b=3), add.name, add.read_only) == (5, "add", True)


def test_bound_method_callable_object_and_wrapped_function():
    class ShelfCounter:
        def count(self, n: int):
            return n

        async def __call__(self, n: int):
            return n

    @functools.wraps(double.execute)
    def wrapper(*args, **kwargs):
        return double.execute(*args, **kwargs)

    actions = [action(ShelfCounter().count), action(ShelfCounter()), action(wrapper)]
    assert {a.name: a.invoke({"n": 2}).text for a in actions} == {
        "count": "2",
        "shelf_counter": "2",
        "double": "4",
    }


def test_what_a_partial_binds_is_hidden_from_the_model():
    def fetch(url: str, key: str):
        return key

    bound = action(functools.partial(fetch, key="secret"))
    assert list(bound.parameters["properties"]) == ["url"]
    assert bound.invoke({"url": "u"}).text == "secret"
    assert not bound.invoke({"url": "u", "key": "mine"}).ok


def test_positional_only_and_keyword_only_parameters():
    @action
    def join(a: str, b: str = "b", /, *, c: str):
        return a + b + c

    assert join.invoke({"c": "c", "a": "a"}).text == "abc"


@pytest.mark.parametrize(("tool", "arguments"), [(add, {"a": 41}), (double, {"n": 21})])
def test_either_entry_serves_either_kind_inside_a_running_loop(tool, arguments):
    async def both():
        return tool.invoke(arguments).text, (await tool.ainvoke(arguments)).text

    assert asyncio.run(both()) == ("42", "42")


def test_sync_action_runs_in_the_callers_thread_but_never_on_its_loop():
    @action
    def thread() -> int:
        return threading.get_ident()

    assert thread.invoke().output_value == threading.get_ident()
    assert asyncio.run(thread.ainvoke()).output_value != threading.get_ident()


def test_with_options_copies():
    other = add.with_options(name="plus", read_only=False, max_output_chars=None)
    assert (other.name, other.read_only, other.invoke({"a": 1}).action_name) == ("plus", False, "plus")
    assert (add.name, add.read_only) == ("add", True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"readonly": True}, "'readonly' is not an option. Did you mean 'read_only'"),
        ({"max_output_chars": -1}, "max_output_chars"),
        ({"mask_errors": "yes"}, "True or False"),
        ({"name": " "}, "name is ' '"),
    ],
)
def test_faulty_option(options, message):
    with pytest.raises(DefinitionError, match=message):
        add.with_options(**options)


def test_one_error_names_the_action_and_every_faulty_parameter():
    def refund(amount, hook: Callable, later: "Missing", *rest: int, **more: int): ...  # noqa: F821

    with pytest.raises(DefinitionError) as caught:
        action(refund)
    faults = {line.split("'")[3]: line for line in str(caught.value).split("\n")}
    assert faults.keys() == {"amount", "hook", "later", "rest", "more"}
    assert (
        faults["amount"] == "Action 'refund': parameter 'amount' has no type. Annotate it, e.g. amount: str."
    )


def _rows(n: int):
    yield n


def _weather(city: str, days: int = 1):
    return city, days


def _page(size=10):
    return size


@pytest.mark.parametrize(
    ("define", "message"),
    [
        (type("Empty", (BaseAction,), {}), "no execute method"),
        (type("Weather", (BaseAction,), {"execute": _weather}), "Add self"),
        (type("Now", (BaseAction,), {"execute": lambda: 1}), "Add self"),
        (lambda: action(_page), "size: int"),
        (lambda: action(_rows), "generator"),
        (lambda: action(lambda n: n), "lambda"),
        (lambda: action("name"), "not a function"),
        (lambda: action(SquareRootAction.execute), "bound method"),
        (lambda: add.as_tool("nothing"), "Choose from: .*langchain"),
    ],
)
def test_faulty_definition(define, message):
    with pytest.raises(DefinitionError, match=message):
        define()


DECLARED = BaseAction.from_schema("echo", "", {"properties": {"a": {"type": "integer"}}}, echo)


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda a: pickle.loads(pickle.dumps(a))])
@pytest.mark.parametrize(
    ("original", "key"),
    [(SquareRootAction("r"), "number"), (add.with_options(name="p"), "a"), (DECLARED, "a")],
)
def test_copies_and_pickles_behave_as_the_original(original, key, clone):
    twin = clone(original)
    assert (twin.name, twin.parameters, twin.read_only) == (
        original.name,
        original.parameters,
        original.read_only,
    )
    for value in ("4", "four"):
        assert twin.invoke({key: value}) == original.invoke({key: value})


def test_editing_a_schema_or_an_export_leaves_the_action_alone():
    before = add.parameters, add.as_openai_tool()
    add.parameters["properties"]["a"].clear()
    add.as_openai_tool()["function"]["parameters"]["properties"]["a"].clear()
    assert (add.parameters, add.as_openai_tool()) == before


def test_threads_share_an_action():
    schema = {
        "properties": {"n": {"$ref": "#/$defs/N"}},
        "$defs": {"N": {"type": "integer", "multipleOf": 2}},
    }
    even = BaseAction.from_schema("even", "", schema, lambda n: n)

    def call(n):
        return even.invoke({"n": str(n)}).ok, double.invoke({"n": str(n)}).output_value

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(call, range(200))) == [(n % 2 == 0, 2 * n) for n in range(200)]


def test_a_typed_call_loads_no_framework_validator_or_loop():
    code = (
        "import sys, threading\nfrom portact import action\n@action\ndef f(a: int): return a\n"
        "print(f.invoke('{a: 1}').text, threading.active_count(), *{'smolagents', 'langchain_core', "
        "'pydantic_ai', 'jsonschema', 'asyncio'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "1 1\n"
