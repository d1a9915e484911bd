"""Published tool schemas through each framework's real agent, by portact's route and by the framework's own.

    python -m benchmarks.schema_matrix [tools.jsonl]

Each line of the file has `id`, `name`, `description`, `parameters`, and `valid` and `invalid` objects.
"""

import io
import json
import sys
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path

from jsonschema import Draft202012Validator, validators

from portact import BaseAction, MissingExtra
from portact.frameworks import GROUP
from portact.schema.names import tool_name
from portact.testing import ScriptedModel, call, calls, go_offline, harnesses, say

PUBLISHED = Path(__file__).resolve().parents[2] / "shared/data/tools/tools.jsonl"
BATCH = 50


@dataclass
class Outcome:
    """What became of one tool. A tool that crashed its agent fails every check."""

    id: str
    delivers: bool = False
    protects: bool = False
    wire_fault: str | None = "the agent crashed"
    """How the schema in the request misjudges the samples, or `None`."""
    has_wire: bool = True
    received: list = field(default_factory=list, repr=False)


def load(path=PUBLISHED):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]


def portact_route(harness, name, case, function):
    action = BaseAction.from_schema(name, case["description"], case["parameters"], function)
    return action.as_tool(harness.framework)


def own_route(harness, name, case, function):
    # Names are mapped for this route too, so that the matrix compares schemas and arguments alone.
    schema = json.loads(json.dumps(case["parameters"]))
    return harness.own_schema_tool(tool_name(name), case["description"], schema, function)


def run(harness, cases, route=portact_route):
    """An outcome for each case. One agent takes a batch of tools, and one reply makes all their calls."""
    with ScriptedModel([say("done")]) as model:
        batches = (cases[start : start + BATCH] for start in range(0, len(cases), BATCH))
        return [outcome for batch in batches for outcome in _bisect(harness, batch, route, model)]


def _bisect(harness, cases, route, model):
    try:
        return _attempt(harness, cases, route, model)
    except NotImplementedError:
        raise
    except Exception as error:
        if len(cases) == 1:
            return [Outcome(cases[0]["id"], wire_fault=f"the agent crashed: {error!r:.200}")]
    half = len(cases) // 2
    return _bisect(harness, cases[:half], route, model) + _bisect(harness, cases[half:], route, model)


def _attempt(harness, cases, route, model):
    # Published names repeat across servers, and one agent needs distinct ones.
    named = {f"{case['name']}_{number}": (case, Outcome(case["id"])) for number, case in enumerate(cases)}
    tools = [route(harness, name, case, _recorder(out.received)) for name, (case, out) in named.items()]
    asked = [
        call(tool_name(name), arguments)
        for name, (case, _) in named.items()
        for arguments in case["valid"] + case["invalid"]
    ]
    model.play([replace(calls(*asked), caught=True), say("done")])
    if harness.ask(harness.build(tools, model.endpoint), "Call everything.") != "done":
        raise RuntimeError("the agent gave no answer")
    offered = model.requests[0].tools
    if all(tool_name(name) in offered for name in named):  # By name, as Agno sorts tools.
        sent = [offered[tool_name(name)] for name in named]
    else:  # By position, as CrewAI renames them.
        sent = [tool for name, tool in offered.items() if name != "final_answer"]
    for position, (case, outcome) in enumerate(named.values()):
        valid, received = Counter(map(_exact, case["valid"])), Counter(outcome.received)
        outcome.delivers, outcome.protects = not valid - received, not received - valid
        outcome.has_wire = bool(sent)
        outcome.wire_fault = _wire_fault(sent[position]["parameters"], case) if sent else None
    return [outcome for _, outcome in named.values()]


def _recorder(received):
    def record(**arguments):
        received.append(_exact(arguments))
        return "ok"

    return record


def _exact(arguments):
    """Unlike `==`, this tells 1 from 1.0 and from true."""
    return json.dumps(arguments, sort_keys=True, default=repr)


def _wire_fault(schema, case):
    validator = validators.validator_for(schema, Draft202012Validator)(schema)
    try:
        for arguments in case["valid"]:
            if error := next(validator.iter_errors(arguments), None):
                return f"refuses a valid object: {error.message:.100}"
        accepted = next(filter(validator.is_valid, case["invalid"]), None)
    except Exception as error:
        return f"cannot be evaluated: {error!r:.100}"
    return None if accepted is None else f"accepts an invalid object: {json.dumps(accepted):.100}"


def _cells(outcomes):
    has_wire = all(outcome.has_wire for outcome in outcomes if outcome.delivers)
    faithful = sum(outcome.wire_fault is None for outcome in outcomes) if has_wire else "none sent"
    return f"{sum(o.delivers for o in outcomes)} | {sum(o.protects for o in outcomes)} | {faithful}"


def _installed():
    for name in sorted(entry_points(group=GROUP).names):
        try:
            yield from harnesses(name)
        except MissingExtra:
            print(f"{name} is not installed", file=sys.stderr)


def main(path=PUBLISHED):
    go_offline()
    cases, exceptions = load(path), []
    show = partial(print, file=sys.stdout, flush=True)
    sys.stdout = io.StringIO()  # CrewAI prints a panel for every event.
    show(f"Tools out of {len(cases)}\n")
    show("| Agent | Route | Valid objects arrive unchanged | No invalid one arrives | Sent schema agrees |")
    show("|---|---|---|---|---|")
    for harness in _installed():
        outcomes = run(harness, cases)
        show(f"| {harness.name} | portact | {_cells(outcomes)} |")
        exceptions += [(harness, o) for o in outcomes if o.wire_fault or not (o.delivers and o.protects)]
        try:
            show(f"| | its own | {_cells(run(harness, cases, own_route))} |")
        except NotImplementedError:
            show("| | its own | the harness has no route from a schema | | |")
    show("\nExceptions on portact's route")
    for harness, outcome in exceptions:
        show(f"- {harness.name}: {outcome}")


if __name__ == "__main__":
    main(*sys.argv[1:])
