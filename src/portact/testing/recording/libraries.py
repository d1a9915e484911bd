"""Saving and rebuilding the charts, frames and numbers of Altair, pandas, polars and NumPy."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

PACKAGES = ("altair", "numpy", "pandas", "polars")
"""The only packages that reading a recording may import: an action often imports them as it runs."""


class Form(NamedTuple):
    """How to take one class's objects apart, and how to rebuild them."""

    parts: Callable[[Any], Any]
    rebuilt: Callable[[Any, Any], Any]

    def saved(self, value: Any) -> dict[str, Any] | None:
        """The parts of `value`, or `None` if they rebuild no object that prints the same."""
        with suppress(Exception):
            parts = self.parts(value)
            if repr(self.rebuilt(type(value), parts)) == repr(value):
                return {"parts": parts}
        return None


def form_of(kind: type) -> Form | None:
    """The form for a class of one of `PACKAGES`, if it has one."""
    package = kind.__module__.partition(".")[0]
    return _FORMS.get(f"{package}.{kind.__name__}") or _FORMS.get(package)


def _pandas_parts(frame: Any) -> dict[str, Any]:
    table = frame.astype(object).where(frame.notna(), None).to_dict("tight")
    return {"table": table, "types": list(map(str, frame.dtypes))}


def _pandas_frame(kind: Any, parts: Any) -> Any:
    frame = kind.from_dict(parts["table"], "tight")
    return frame.astype(dict(zip(frame.columns, parts["types"], strict=True)))


def _altair_object(kind: Any, fields: Any) -> Any:
    """Rebuild from the attributes, as a chart that is rebuilt from its JSON is not equal to it."""
    made = kind.__new__(kind)
    vars(made).update(fields)
    return made


def _called(kind: Any, argument: Any) -> Any:
    return kind(argument)


_NUMBERS = ("bool", "int32", "int64", "float32", "float64")
_FORMS = {
    "altair": Form(vars, _altair_object),
    "pandas.DataFrame": Form(_pandas_parts, _pandas_frame),
    "pandas.Timestamp": Form(str, _called),
    "polars.DataFrame": Form(lambda frame: frame.to_dict(as_series=False), _called),
    **{f"numpy.{name}": Form(lambda number: number.item(), _called) for name in _NUMBERS},
}
