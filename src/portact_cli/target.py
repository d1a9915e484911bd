"""The target of a command: `module:name`, or an OpenAPI document."""

from __future__ import annotations

import inspect
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from importlib import import_module
from inspect import Parameter
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

import typer

from portact import BaseAction, DefinitionError, Toolkit
from portact_cli.api import ApiOptions, check_callable, is_document, load_api

Target = Annotated[
    str,
    typer.Argument(
        metavar="TARGET",
        help="A toolkit, a list of actions or one action, such as tools.py:kit. Or an OpenAPI file or URL.",
    ),
]
Search = Annotated[
    bool, typer.Option("--search", help="Offer search_tools and call_tool in place of the actions.")
]

_MOST_NAMES_LISTED = 30


@dataclass(frozen=True)
class Source:
    """The target of a command, and the options that say how to load it."""

    target: str
    search: bool = False
    api: ApiOptions = field(default_factory=ApiOptions)


def with_source(command: Callable[..., None]) -> Callable[..., None]:
    """For Typer, replace the first parameter of `command`, a `Source`, by the argument and options of one."""
    own = list(inspect.signature(command, eval_str=True).parameters.values())[1:]
    api = dict(inspect.signature(ApiOptions, eval_str=True).parameters)
    for parameter in own:  # `check` calls no API, and its `--base-url` is that of a model.
        api.pop(parameter.name, None)
    parameters = [
        Parameter("target", Parameter.POSITIONAL_OR_KEYWORD, annotation=Target),
        *own,
        Parameter("search", Parameter.POSITIONAL_OR_KEYWORD, default=False, annotation=Search),
        *api.values(),
    ]

    def run(target: str, search: bool = False, **given: Any) -> None:
        options = ApiOptions(**{name: given.pop(name, None) for name in api})
        command(Source(target, search, options), **given)

    run.__doc__ = command.__doc__
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    vars(run)["__signature__"] = inspect.Signature(parameters)
    return run


def load_toolkit(source: Source, *, to_call: bool = False) -> Toolkit:
    """The toolkit that a command's target names. `to_call` says that its actions are going to be called."""
    if is_document(source.target):
        toolkit = load_api(source.target, source.api)
        if to_call:
            check_callable(toolkit)
    elif source.api != ApiOptions():
        raise DefinitionError(
            f"Options such as --base-url are for an OpenAPI document, and {source.target} is none. "
            "A document is a URL, or a file that ends in .json, .yaml or .yml."
        )
    else:
        toolkit = _load_from_module(source.target)
    return toolkit.searchable() if source.search else toolkit


def _load_from_module(target: str) -> Toolkit:
    """Import `module:name` or `file.py:name` as a toolkit. It may also name an action or a list."""
    module, _, name = target.rpartition(":")
    if not module or not name:
        raise DefinitionError(
            f"{target!r} names nothing in a module. Write it as module:toolkit, "
            "or give an OpenAPI file or URL."
        )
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
    if name in toolkit.skipped and name not in toolkit:
        raise DefinitionError(f"{name} was skipped: {toolkit.skipped[name]}")
    if name not in toolkit and len(toolkit) > _MOST_NAMES_LISTED:
        nearest = ", ".join(action.name for action in toolkit.search(name)) or "none"
        raise DefinitionError(f"There is no action called {name!r}. The nearest are: {nearest}.")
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
