"""What a tool is and says: partials, decorators, docstrings, copies and pickles."""

import asyncio
import copy
import dataclasses
import functools
import pickle
import subprocess
import sys
import threading

import pytest

from portact import BaseAction, DefinitionError, action
from portact.adapter import ImportedAction


def fetch(key: str, url: str, tries: int = 1) -> str:
    """Fetch a page."""
    return f"{key} {url} {tries}"


def passing_on(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def supplying_key(function):
    @functools.wraps(function)
    def wrapper(url, tries=1):
        return function("secret", url, tries)

    return wrapper


def by_position(function):
    @functools.wraps(function)
    def wrapper(*args):
        return function(*args)

    return wrapper


def renaming_first(function):
    @functools.wraps(function)
    def wrapper(first, *args, **kwargs):
        return function(first, *args, **kwargs)

    return wrapper


class AsyncDecorator:
    def __init__(self, function):
        functools.update_wrapper(self, function)

    async def __call__(self, *args, **kwargs):
        return self.__wrapped__(*args, **kwargs)


class Client:
    def get(self, key: str, url: str, tries: int = 1) -> str:
        """Fetch a page."""
        return fetch(key, url, tries)

    __call__ = get
    keyed = functools.partialmethod(get, "secret")


BY_KEYWORD, BY_POSITION = functools.partial(fetch, key="secret"), functools.partial(fetch, "secret")
CALLABLES = {
    "decorated partial": passing_on(BY_KEYWORD),
    "partial of a decorated partial": functools.partial(passing_on(BY_KEYWORD)),
    "partial with a name": functools.update_wrapper(functools.partial(fetch, "secret"), fetch),
    "partial of an object": functools.partial(Client(), key="secret"),
    "partialmethod": Client().keyed,
    "decorator that supplies": supplying_key(fetch),
    "decorator by position": by_position(BY_POSITION),
    "decorator that renames": renaming_first(BY_POSITION),
    "cached": functools.cache(BY_POSITION),
    "singledispatch": functools.singledispatch(BY_POSITION),
    "async decorator object": AsyncDecorator(BY_KEYWORD),
}


@pytest.mark.parametrize("function", CALLABLES.values(), ids=CALLABLES)
def test_only_the_open_parameters_are_shown(function):
    made = action(function)
    assert (list(made.parameters["properties"]), made.description) == (["url", "tries"], "Fetch a page.")
    assert made.invoke({"url": "u"}).text == asyncio.run(made.ainvoke({"url": "u"})).text == "secret u 1"
    assert not made.invoke({"url": "u", "key": "mine"}).ok


@pytest.mark.parametrize(
    ("function", "message"),
    [(functools.partial(fetch, kee="k"), "binds 'kee'"), (max, "no signature"), (lambda *a: a, "wraps")],
)
def test_what_cannot_be_called_is_refused(function, message):
    with pytest.raises(DefinitionError, match=message):
        action(function, name="faulty")


def test_sync_decorator_leaves_an_async_function_on_the_callers_loop():
    @action
    @passing_on
    async def loop() -> int:
        return id(asyncio.get_running_loop())

    async def compare():
        return (await loop.ainvoke()).output_value == id(asyncio.get_running_loop())

    assert asyncio.run(compare())


@pytest.mark.parametrize(
    ("docstring", "shown"),
    [
        (
            "Find.\n\nArgs:\n    q: What\n        to find.\n\nReturns:\n    Rows.",
            "Find.\n\nReturns:\n    Rows.",
        ),
        ("Find.\n\nArgs:\n    q: What to find.\n\nNever on Sundays.", "Find.\n\nNever on Sundays."),
        (
            "Find.\n\nParameters\n----------\nq : str\n    What to find.\n\nNotes\n-----\nSlow.",
            "Find.\n\nNotes\n-----\nSlow.",
        ),
        ("Find.\n\n:param q: What\n    to find.\n:type q: str\n:returns: Rows.", "Find.\n\n:returns: Rows."),
    ],
)
def test_model_is_shown_all_but_the_section_on_parameters(docstring, shown):
    def find(q: str): ...

    find.__doc__ = docstring
    made = action(find)
    assert (made.description, made.as_openai_tool()["function"]["description"]) == ("Find.", shown)
    assert made.parameters["properties"]["q"]["description"] == "What to find."
    assert made.with_options(timeout=1).tool_description == shown
    assert made.with_options(description="Find.").tool_description == "Find."


def test_docstrings_of_a_class_and_its_method_are_both_shown():
    class Depth(BaseAction):
        """Measure the depth."""

        def execute(self) -> float:
            """Returns:
            Fathoms.
            """

    assert Depth().tool_description == "Measure the depth.\n\nReturns:\n    Fathoms."


@pytest.mark.parametrize(("given", "shown"), [("Find.", "Find.\n\nNote:\n    Slow."), ("Look.", "Look.")])
def test_imported_description_is_completed_unless_it_is_the_authors_own(given, shown):
    def find():
        """Find.

        Note:
            Slow.
        """

    imported = ImportedAction("find", given, {}, call=lambda *_: 1, source="a test", function=find)
    assert imported.tool_description == shown


def test_deep_copy_shares_only_what_cannot_be_copied():
    @dataclasses.dataclass(slots=True)
    class Count(BaseAction):
        seen: list
        lock: object

        def execute(self, n: int) -> int:
            return n

    original = Count([1], {"data": [], "lock": threading.Lock()})
    twin = copy.deepcopy(original)
    assert twin.lock is original.lock
    assert twin.seen == original.seen and twin.seen is not original.seen
    assert twin.invoke({"n": "2"}).text == "2"


SCRIPT = """
from __future__ import annotations
import pickle, sys
from datetime import date
import cloudpickle
from portact import BaseAction, action

@action
def year(day: date, again: bool = True) -> int:
    return year(day, False) if again else day.year

class Year(BaseAction):
    def execute(self, day: date) -> int:
        return day.year

assert pickle.loads(pickle.dumps(year)).execute is year.execute
sys.stdout.buffer.write(cloudpickle.dumps([year.with_options(timeout=30), year, Year()]))
"""


@pytest.mark.slow
def test_actions_of_a_script_go_to_another_process():
    sent = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, check=True).stdout
    assert [each.invoke({"day": "2031-05-06"}).text for each in pickle.loads(sent)] == ["2031"] * 3
