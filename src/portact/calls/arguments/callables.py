"""Finding the plain function behind a partial, a decorator or a callable object."""

import functools
import inspect
from typing import Any


def underlying(function: Any) -> Any:
    """The function that holds the annotations and the docstring, behind partials and decorators."""
    function = inspect.unwrap(function)
    if isinstance(function, functools.partial):
        return underlying(function.func)
    if inspect.isroutine(function) or inspect.isclass(function):
        return function
    return underlying(type(function).__call__)
