"""Ordinary Python as tools, checked through a framework's real agent. Each environment runs its own."""

import asyncio
import copy
import functools
import json
import pickle
import threading
from decimal import Decimal

import pytest

from portact import ActionError, BaseAction, SafeReactAgent, action
from portact.testing import call, say

LONG = "1.123456789012345678"
# These parse a model's JSON into floats, and keep no text for a tool to read.
ROUNDING = {"smolagents", "langchain", "google_adk", "agent_framework", "crewai", "strands"}


def depth(buoy: str) -> float:
    """Measure the depth.

    Args:
        buoy: Its code.

    Returns:
        The depth in FATHOMS.

    Note:
        Never call this at EBB.
    """
    return 3.0


def limit(most: int | None = 5) -> str:
    """Set a limit.

    Args:
        most: None for no limit.
    """
    return f"most={most}"


def label(text: str | None) -> str:
    """Set a label.

    Args:
        text: None to clear it.
    """
    return f"text={text}"


def book(amount: Decimal) -> str:
    """Book an amount.

    Args:
        amount: How much.
    """
    return f"booked {amount}"


def drain(order: dict) -> str:
    """Take the lines out of an order.

    Args:
        order: The order.
    """
    order["lines"].clear()
    return "drained"


def overdue(days: int) -> object:
    """List the overdue loans.

    Args:
        days: How late.
    """
    return (name for name in ("atlas", "score"))


def streamed(days: int) -> object:
    """List the overdue loans, later.

    Args:
        days: How late.
    """

    async def names():
        yield "atlas"
        yield "score"

    return {"loans": names()}


def summary(days: int) -> object:
    """Sum up the sales.

    Args:
        days: How many.
    """
    import pandas

    return pandas.DataFrame({"kg": range(100)}, index=[f"shop{n}" for n in range(100)])


def quotes(kind: str) -> str:
    """Ask the carriers.

    Args:
        kind: Which.
    """
    raise ExceptionGroup("unhandled errors", [ActionError("postcode unknown"), KeyError("carrier")])


def shared(kind: str) -> str:
    """Wait for work that someone else cancels.

    Args:
        kind: Which.
    """

    async def wait():
        future = asyncio.get_running_loop().create_future()
        future.cancel()
        await future

    return asyncio.run(wait())


def huge(kind: str) -> int:
    """Give a large number.

    Args:
        kind: Which.
    """
    return 10**5000


class Locked(BaseAction):
    """Count."""

    def __init__(self):
        self.lock = threading.Lock()

    def execute(self, n: int) -> int:
        with self.lock:
            return n


def fetch(url: str, key: str) -> str:
    """Fetch a page.

    Args:
        url: Where.
        key: The secret.
    """
    return f"{url} with {len(key)}"


class OrdinaryPython:
    """Subclasses give the fixtures `harness` and `model`."""

    @pytest.fixture(params=["action", "imported"])
    def make(self, request, harness):
        if request.param == "action":
            return action

        def imported(function):
            try:
                tool = harness.own_tool(function)
            except Exception as error:
                pytest.skip(f"{harness.framework} itself refuses this function: {error}"[:150])
            return BaseAction.from_tool(tool)

        return imported

    @pytest.fixture
    def run(self, harness, model):
        """Makes one call in a real agent, and gives the model's last request."""

        def run(tool, arguments):
            model.play([call(tool.tool_name, arguments), say("done")])
            assert harness.ask(harness.agent([tool], model.endpoint), "Go.") == "done"
            return model.requests[-1]

        return run

    def test_model_reads_the_whole_docstring(self, make, run):
        tools = json.dumps(run(make(depth), '{"buoy": "a"}').tools)
        assert (tools.count("FATHOMS"), tools.count("EBB")) == (1, 1)

    def test_explicit_null_is_not_the_default(self, make, run):
        assert "most=None" in run(make(limit), '{"most": null}').results[0]
        assert "text=None" in run(make(label), '{"text": null}').results[0]

    def test_long_decimal_is_exact_or_refused(self, make, run, harness):
        tool = make(book)
        (result,) = run(tool, f'{{"amount": {LONG}}}').results
        assert ("as a string" if harness.framework in ROUNDING else f"booked {LONG}") in result
        assert f"booked {LONG}" in run(tool, f'{{"amount": "{LONG}"}}').results[0]

    def test_imported_tool_gets_every_digit(self, harness):
        imported = BaseAction.from_tool(harness.own_tool(book))
        assert f"booked {LONG}" in imported.invoke(f'{{"amount": {LONG}}}').text

    def test_changed_arguments_leave_the_history_alone(self, make, harness, model):
        model.play([call("drain", order={"lines": ["nails"]}), say("done")])
        result = SafeReactAgent(harness.agent([make(drain)], model.endpoint)).run("Go.")
        assert "nails" in json.dumps(model.requests[-1].messages)
        assert "nails" in json.dumps(result.messages)
        assert result.tool_calls[0].validated_arguments == {"order": {"lines": ["nails"]}}

    def test_generator_delivers_its_items(self, make, run):
        (result,) = run(make(overdue), '{"days": 5}').results
        assert result in ('["atlas","score"]', "atlasscore")  # Agno's own tools stream their text.

    def test_async_generator_inside_a_result_delivers_its_items(self, make, run):
        assert run(make(streamed), '{"days": 5}').results == ['{"loans":["atlas","score"]}']

    def test_frame_has_every_label(self, make, run):
        pytest.importorskip("pandas")
        assert '{"index":"shop50","kg":50}' in run(make(summary), '{"days": 5}').results[0]

    def test_group_tells_each_cause(self, make, run):
        (result,) = run(make(quotes), '{"kind": "a"}').results
        assert "postcode unknown" in result and "KeyError" in result

    def test_foreign_cancellation_fails_only_the_call(self, make, run):
        assert "outcome is unknown" in run(make(shared), '{"kind": "a"}').results[0]

    def test_value_with_no_json_counts_as_done(self, make, harness, model):
        model.play([call("huge", kind="a"), say("done")])
        result = SafeReactAgent(harness.agent([make(huge)], model.endpoint)).run("Go.")
        assert (result.output, result.tool_calls[0].status) == ("done", "ok")

    def test_exported_tool_can_be_copied_whatever_it_holds(self, harness, model):
        tool = Locked().as_tool(harness.framework)
        for twin in copy.copy(tool), copy.deepcopy(tool):
            model.play([call("locked", n=7), say("done")])
            harness.ask(harness.build([twin], model.endpoint), "Go.")
            assert model.requests[-1].results == ["7"]

    @pytest.mark.parametrize("library", ["pickle", "cloudpickle"])
    def test_exported_tool_can_be_pickled(self, library, harness, model):
        twin = pickle.loads(pytest.importorskip(library).dumps(action(limit).as_tool(harness.framework)))
        model.play([call("limit", most="7"), say("done")])
        harness.ask(harness.build([twin], model.endpoint), "Go.")
        assert model.requests[-1].results == ["most=7"]
        assert "None for no limit" in json.dumps(model.requests[-1].tools)

    def test_imported_tool_can_be_copied_and_pickled(self, harness):
        imported = BaseAction.from_tool(harness.own_tool(limit), name="cap", timeout=5)
        for twin in copy.deepcopy(imported), pickle.loads(pytest.importorskip("cloudpickle").dumps(imported)):
            assert (twin.name, twin.timeout) == ("cap", 5)
            assert "most=7" in twin.invoke({"most": 7}).text

    def test_what_a_partial_binds_stays_hidden(self, make, run):
        def forward(*args, **kwargs):
            return bound(*args, **kwargs)

        bound = functools.partial(fetch, key="hunter2")
        functools.update_wrapper(forward, fetch).__wrapped__ = bound
        request = run(make(forward), '{"url": "u"}')
        assert "u with 7" in request.results[0]
        assert "hunter2" not in json.dumps(request.tools)
