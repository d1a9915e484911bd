"""The `module:name` argument of a command."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from contextlib import redirect_stdout
from pkgutil import resolve_name

from portact import BaseAction, DefinitionError, Toolkit


def load_toolkit(target: str) -> Toolkit:
    """A toolkit, a list of actions or one action, from a module that the working directory can import."""
    if ":" not in target:
        raise DefinitionError(f"{target!r} names nothing in a module. Write it as module:toolkit.")
    module, _, name = target.rpartition(":")
    sys.path.insert(0, os.getcwd())
    try:
        with redirect_stdout(sys.stderr):  # Standard output is for JSON, or for the MCP protocol.
            found = resolve_name(f"{module.removesuffix('.py').replace('/', '.')}:{name}")
    except DefinitionError:
        raise
    except Exception as error:
        raise DefinitionError(f"{target} cannot be loaded. {type(error).__name__}: {error}") from error
    if isinstance(found, Toolkit):
        return found
    many = (
        isinstance(found, Iterable) and not isinstance(found, str | BaseAction) and not hasattr(found, "name")
    )
    return Toolkit(found if many else [found])
