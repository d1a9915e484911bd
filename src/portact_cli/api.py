"""An OpenAPI document as the target of a command."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from portact import BaseAction, DefinitionError, Toolkit
from portact.text.printable import printable

_SUFFIX = re.compile(r"\.(?:json|ya?ml)(?:\.gz)?$", re.IGNORECASE)
_VARIABLE = re.compile(r"\$\{(\w+)\}")


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="For an OpenAPI document")


@dataclass(frozen=True, repr=False)
class ApiOptions:
    """The options of a command that concern an OpenAPI document."""

    base_url: Annotated[str | None, _option("URL", "Replaces the document's servers.")] = None
    include: Annotated[list[str] | None, _option("PATTERN", "An id, a tag or 'GET /path'. Repeatable.")] = (
        None
    )
    exclude: Annotated[list[str] | None, _option("PATTERN", "Operations to leave out. Repeatable.")] = None
    # Never the key itself: the command line is in the process list and in the shell's history.
    auth_env: Annotated[
        list[str] | None, _option("VARIABLE", "The environment variable with the key, or SCHEME=VARIABLE.")
    ] = None
    header: Annotated[list[str] | None, _option("'NAME: VALUE'", "It may hold ${VARIABLE}. Repeatable.")] = (
        None
    )
    fixed: Annotated[
        list[str] | None,
        _option("NAME=VALUE", "Set and hide a parameter. It may hold ${VARIABLE}. Repeatable."),
    ] = None
    timeout: Annotated[float | None, _option("SECONDS", "For each request, 30 by default.")] = None


def is_document(target: str) -> bool:
    """Whether `target` names an OpenAPI document, and not something in a module."""
    if target.lower().startswith(("http://", "https://")):
        return True
    return _SUFFIX.search(target) is not None and (":" not in target or Path(target).is_file())


def load_api(target: str, options: ApiOptions) -> Toolkit:
    """The document's operations. Each that is skipped is named on standard error."""
    toolkit = Toolkit.from_openapi(
        target,
        base_url=options.base_url,
        include=options.include or None,
        exclude=options.exclude,
        headers=_pairs("--header", options.header, ":"),
        auth=_auth(options.auth_env or []),
        fixed=_pairs("--fixed", options.fixed, "="),
        timeout=options.timeout,
    )
    for name, reason in toolkit.skipped.items():
        print(printable(f"portact: skipped {name}: {reason}"), file=sys.stderr)
    return toolkit


def check_callable(actions: Iterable[BaseAction]) -> None:
    """Refuse to call or serve the operations of a document that does not say where its server is."""
    from portact.tools.openapi.action import OperationAction

    if any(isinstance(action, OperationAction) and not action.server for action in actions):
        raise DefinitionError("The document gives no full URL for its server. Add --base-url URL.")


def _pairs(option: str, words: list[str] | None, separator: str) -> dict[str, str]:
    pairs = {}
    for word in words or ():
        name, found, value = word.partition(separator)
        if not found:
            raise DefinitionError(f"{option} takes NAME{separator}VALUE, and one has no {separator!r}.")
        pairs[name.strip()] = _VARIABLE.sub(lambda match: _variable(match[1]), value)
    return pairs


def _auth(words: list[str]) -> str | dict[str, str] | None:
    by_scheme = {}
    for word in words:
        scheme, _, variable = word.rpartition("=")
        if not os.environ.get(variable):  # The word is not shown, as it may be the key itself.
            raise DefinitionError(
                "--auth-env takes the name of an environment variable, and that one is not set."
            )
        by_scheme[scheme] = os.environ[variable]
    if "" in by_scheme and len(words) > 1:
        raise DefinitionError("With several --auth-env, write each as SCHEME=VARIABLE.")
    return by_scheme.get("", by_scheme or None)


def _variable(name: str) -> str:
    if not os.environ.get(name):
        raise DefinitionError(f"The environment variable {name} is not set.")
    return os.environ[name]
