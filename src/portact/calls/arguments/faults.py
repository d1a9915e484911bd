"""The error that a model reads for invalid arguments. It is the same for Pydantic and jsonschema."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

from portact.calls.arguments.repair import InvalidValue, Shape
from portact.errors import ActionError
from portact.schema.describe import expectation
from portact.text.rendering import render

Path = tuple[str | int, ...]

MISSING = "missing"
UNKNOWN = "unknown"
MISTYPED = "mistyped"
MAX_FAULTS = 100
_HEADING = "Invalid arguments. Fix these and call again:"


class Fault(NamedTuple):
    """One thing that is wrong in the arguments: where it is, what it is, and the value that was sent."""

    path: Path
    problem: str
    """`MISSING`, `UNKNOWN`, `MISTYPED`, or the validator's own sentence."""
    value: Any = None


class InvalidArguments(ActionError):
    """Arguments that do not fit the parameters. The model reads a line for each faulty field.

    Attributes:
        problems: What is wrong, by the field's path as the model wrote it.
    """

    def __init__(self, problems: Mapping[str, str], has_more: bool = False) -> None:
        lines = [f"- {field}: {problem}" for field, problem in problems.items()]
        super().__init__("\n".join([_HEADING, *lines, *(["- and more"] if has_more else [])]))
        self.problems, self._has_more = dict(problems), has_more

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.problems, self._has_more)


def invalid_arguments(faults: Iterable[Fault], root: Shape, renames: Mapping[str, str]) -> InvalidArguments:
    """The error that says, for each faulty field, what came and what is expected."""
    found = list(islice(faults, MAX_FAULTS + 1))
    by_path: dict[Path, list[Fault]] = {}
    for fault in found[:MAX_FAULTS]:
        by_path.setdefault(fault.path, []).append(fault)
    parents_of_faults = {path[:length] for path in by_path for length in range(len(path))}
    problems = {}
    for path, group in by_path.items():
        # A union fails once for each branch. The branch that had the right type says most.
        specific = [fault for fault in group if fault.problem != MISTYPED]
        if specific or path not in parents_of_faults:
            explained = dict.fromkeys(_explain(fault, root, renames) for fault in specific or group)
            problems[_label(path, renames)] = "; ".join(explained)
    return InvalidArguments(problems, has_more=len(found) > MAX_FAULTS)


def invalid_value_faults(value: Any, path: Path = ()) -> Iterator[Fault]:
    """A fault for each `InvalidValue` in repaired arguments."""
    if isinstance(value, InvalidValue):
        yield Fault(path, MISTYPED, value)
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from invalid_value_faults(item, (*path, key))


def _explain(fault: Fault, root: Shape, renames: Mapping[str, str]) -> str:
    parent = shape = root
    for key in fault.path:
        parent, shape = shape, shape.child(key)
    if fault.problem == UNKNOWN:
        known = [renames.get(name, name) if parent is root else name for name in parent.properties]
        known += [f"those matching {pattern}" for pattern in parent.key_patterns]
        if not known:
            return "unknown key; none is taken"
        return f"unknown key; the known ones are {', '.join(known)}"
    if fault.problem == MISSING:
        return f"required, but missing; expected {expectation(shape.nodes, shape.document)}"
    if not fault.path:
        return fault.problem
    problem = fault.problem
    if problem == MISTYPED:
        problem = f"expected {expectation(shape.nodes, shape.document)}"
    return f"{problem}, got {_preview(fault.value)}"


def _label(path: Path, renames: Mapping[str, str]) -> str:
    if not path:
        return "arguments"
    rest = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path[1:])
    return _shortened(renames.get(str(path[0]), str(path[0])) + rest, 200)


def _preview(value: Any) -> str:
    value = value.value if isinstance(value, InvalidValue) else value
    return f'"{_shortened(value, 60)}"' if isinstance(value, str) else _shortened(render(value), 60)


def _shortened(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}..."
