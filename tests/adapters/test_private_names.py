"""Adapters use a private name only through their `_compat.py`, and there are few such names."""

import ast
from pathlib import Path

import pytest

ADAPTERS = sorted(path.parent for path in Path(__file__).parents[2].glob("adapters/*/*/__init__.py"))

# The frameworks document these as the methods that a tool's author overrides.
OVERRIDE_POINTS = {"_run", "_arun", "_get_declaration"}


def nodes(path):
    return ast.walk(ast.parse(path.read_text()))


def listed(adapter):
    compat = adapter / "_compat.py"
    assignments = [
        node for node in (nodes(compat) if compat.exists() else ()) if isinstance(node, ast.Assign)
    ]
    lists = [node.value for node in assignments if ast.unparse(node.targets[0]) == "PRIVATE_NAMES"]
    return [name for each in lists for name in ast.literal_eval(each)]


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


@pytest.mark.parametrize("adapter", ADAPTERS, ids=lambda path: path.name)
def test_no_private_name_is_used_outside_compat(adapter):
    defined, used = {"_compat"}, set()
    for node in (node for path in adapter.rglob("*.py") if path.name != "_compat.py" for node in nodes(path)):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            defined.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            defined.add(node.id)
        elif isinstance(node, ast.Attribute):
            is_own = isinstance(node.ctx, ast.Store) and ast.unparse(node.value) in ("self", "cls")
            (defined if is_own else used).add(node.attr)
        elif isinstance(node, ast.ImportFrom):
            used.update([*(node.module or "").split("."), *(alias.name for alias in node.names)])
    assert set(filter(is_private, used)) - defined - OVERRIDE_POINTS == set()


def test_there_are_at_most_35_private_names():
    assert 0 < sum(len(listed(adapter)) for adapter in ADAPTERS) <= 35
