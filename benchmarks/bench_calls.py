"""What a call costs, beside the floor, a peer and each framework's own tool; and how cost grows with size."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import tracemalloc
from typing import Annotated

from pydantic import Field, TypeAdapter
from pydantic_core import to_json
from typing_extensions import TypedDict

from benchmarks.measure import LINEAR, Ratio, compare, tenfold
from portact import BaseAction, Toolkit, action
from portact.testing import ScriptedModel, call, harnesses, say, turns

ARGUMENTS = {"a": 2, "b": 3}


def add(a: int, b: int = 1) -> int:
    """Add two numbers.

    Args:
        a: The first.
        b: The second.
    """
    return a + b


class Row(TypedDict):
    id: int
    label: str


def count(rows: list[Row]) -> int:
    return len(rows)


def measure():
    ours = action(add)
    yield from against_plain_calls(ours)
    yield from against_frameworks(ours)
    yield from importing()
    yield from growth()


def against_plain_calls(ours):
    from toolregistry import Tool

    class Arguments(TypedDict):
        a: int
        b: Annotated[int, Field(default=1)]

    validate, peer = TypeAdapter(Arguments).validator.validate_python, Tool.from_function(add)

    def invoke():
        return ours.invoke(ARGUMENTS).text

    def floor():
        return to_json(add(**validate(ARGUMENTS)))

    assert invoke() == floor().decode() == str(peer.run(ARGUMENTS))
    yield compare(
        "invoke(...).text / a validator, the call and to_json", invoke, floor, 3.5, calls=2000, rounds=40
    )
    yield compare(
        "invoke(...).text / toolregistry's Tool.run", invoke, lambda: peer.run(ARGUMENTS), 0.25, calls=2000
    )


def against_frameworks(ours):
    langchain, smolagents, pydantic_ai = (harnesses(n)[0] for n in ("langchain", "smolagents", "pydantic_ai"))

    def sides(harness):
        return ours.as_tool(harness.framework), harness.own_tool(add)

    tool_call = {"type": "tool_call", "id": "c1", "name": "add", "args": ARGUMENTS}
    invokes = [lambda tool=tool: tool.invoke(tool_call).content for tool in sides(langchain)]
    assert [invoke() for invoke in invokes] == ["5", "5"]
    yield compare("LangChain tool, given a tool call / its own @tool", *invokes, 0.5, calls=200)

    with ScriptedModel(turns(call("add", ARGUMENTS), lambda request: say(request.results[0]))) as model:
        agents = [smolagents.build([tool], model.endpoint) for tool in sides(smolagents)]
        executes = [lambda agent=agent: agent.execute_tool_call("add", ARGUMENTS) for agent in agents]
        assert [str(execute()) for execute in executes] == ["5", "5"]
        yield compare("smolagents tool, in execute_tool_call / its own @tool", *executes, 0.5, calls=500)

        agents = [pydantic_ai.build([tool], model.endpoint) for tool in sides(pydantic_ai)]
        runs = [lambda agent=agent: pydantic_ai.ask(agent, "Add.") for agent in agents]
        assert [run() for run in runs] == ["5", "5"]
        yield compare("Pydantic AI run / the same with its own Tool", *runs, 1.1, calls=3, rounds=40)


def importing():
    pydantic = "from pydantic import BaseModel, TypeAdapter"
    first_action = "from portact import action\n@action\ndef add(a: int, b: int = 1): return a + b"
    first_model = f"{pydantic}\nclass Add(BaseModel):\n    a: int\n    b: int = 1\nAdd.model_json_schema()"
    with tempfile.TemporaryDirectory() as cache:
        # Both sides get bytecode, as an installed package has, whatever the checkout holds.
        environment = {**os.environ, "PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}

        def python(code):
            return lambda: subprocess.run([sys.executable, "-c", code], env=environment, check=True)

        for label, ours, theirs, limit in (
            (f"import BaseAction / {pydantic}", "from portact import BaseAction", pydantic, 1.3),
            (
                "import and a first action / import and a first Pydantic model",
                first_action,
                first_model,
                None,
            ),
        ):
            yield compare(label, python(ours), python(theirs), limit, rounds=9, clock=_children_time)


def _children_time():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def growth():
    def export(size):
        toolkit = Toolkit(action(add, name=f"add_{number}") for number in range(size))
        return [toolkit.as_tools(name) for name in ("smolagents", "langchain", "pydantic_ai", "openai")]

    yield from _growth("1,000 tools / 100, defined and exported", export, 100, 1000)
    typed = action(count)
    for kind, counter in (
        ("typed", typed),
        ("schema", BaseAction.from_schema("n", "", typed.parameters, count)),
    ):
        small, large = _rows(100_000), _rows(1_000_000)
        assert counter.invoke(small).ok
        yield from _growth(f"1 MB of arguments / 100 KB, {kind} action", counter.invoke, small, large)
    small, large = (text.replace('"', "'") for text in (small, large))
    assert typed.invoke(small).ok
    yield from _growth("1 MB of arguments / 100 KB, in need of repair", typed.invoke, small, large)


def _rows(size):
    row = {"id": 12345, "label": "a row of ordinary length, as tools take"}
    return json.dumps({"rows": [row] * (size // len(json.dumps([row])))})


def _growth(label, function, small, large):
    yield tenfold(f"time: {label}", lambda: function(large), lambda: function(small))
    more, less = _peak(function, large), _peak(function, small)
    yield Ratio(f"memory: {label}", more / less, LINEAR, f"{more / 1e6:.3g} MB against {less / 1e6:.3g} MB")


def _peak(function, argument):
    tracemalloc.start()
    try:
        function(argument)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
