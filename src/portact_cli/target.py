"""The `module:name` argument of a command."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from contextlib import redirect_stdout
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Annotated

import typer

from portact import BaseAction, DefinitionError, Toolkit

Target = Annotated[
    str,
    typer.Argument(
        metavar="MODULE:NAME", help="A toolkit, a list of actions or one action, such as tools.py:kit."
    ),
]


def load_toolkit(target: str) -> Toolkit:
    """Import `module:name` or `file.py:name` as a toolkit. It may also name an action or a list."""
    module, _, name = target.rpartition(":")
    if not module or not name:
        raise DefinitionError(f"{target!r} names nothing in a module. Write it as module:toolkit.")
    sys.path.insert(0, os.getcwd())
    try:
        with redirect_stdout(sys.stderr):  # Standard output is for JSON, or for the MCP protocol.
            found = attrgetter(name)(_import(module))
    except DefinitionError:
        raise
    except (Exception, SystemExit) as error:
        raise DefinitionError(f"{target} cannot be loaded. {type(error).__name__}: {error}") from error
    if isinstance(found, Toolkit):
        return found
    many = (
        isinstance(found, Iterable) and not isinstance(found, str | BaseAction) and not hasattr(found, "name")
    )
    return Toolkit(found if many else [found])


def find_action(toolkit: Toolkit, name: str) -> BaseAction:
    """The action of that name. Raises `DefinitionError`, listing the names, if there is none."""
    if name not in toolkit:
        known = ", ".join(action.name for action in toolkit) or "none"
        raise DefinitionError(f"There is no action called {name!r}. The actions are: {known}.")
    return toolkit[name]


def _import(module: str) -> ModuleType:
    """A file is imported by its module name, with the folder above its outermost package put on the path."""
    if not module.endswith(".py") and Path(module).name == module:
        return import_module(module)
    file = Path(module).with_suffix(".py").resolve()
    if not file.is_file():
        raise FileNotFoundError(f"there is no file {module}")
    root = next(folder for folder in file.parents if not (folder / "__init__.py").is_file())
    sys.path.insert(0, str(root))
    imported = import_module(".".join(file.with_suffix("").relative_to(root).parts))
    if Path(getattr(imported, "__file__", None) or "").resolve() != file:
        raise ImportError(f"another module is already called {imported.__name__!r}. Rename {file.name}.")
    return imported
