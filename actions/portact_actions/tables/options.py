"""The overrides of `add_table`, one for each guess that loading makes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from portact.errors import DefinitionError

TypeName = Literal["text", "integer", "number", "boolean", "date", "timestamp"]


class Overrides(TypedDict, total=False):
    """The options of `add_table`. Rows are numbered from 1, as an editor or a spreadsheet shows them."""

    encoding: str
    delimiter: Annotated[str, Field(pattern=r'^[^\r\n"]$')]
    quote: Literal['"', "'", ""]
    sheet: str
    cell_range: Annotated[str, Field(pattern=r"^[A-Za-z]{1,3}[1-9][0-9]*:[A-Za-z]{1,3}[1-9][0-9]*$")]
    key: str
    header_row: Annotated[int, Field(ge=0)]
    first_row: Annotated[int, Field(ge=1)]
    last_row: Annotated[int, Field(ge=1)]
    keep_totals: bool
    drop_totals: bool
    fill_down: Sequence[str]
    heading_column: Annotated[str, Field(min_length=1)]
    signs: Mapping[str, str]
    debit_marks: Sequence[str]
    flags: bool
    parentheses: Literal["negative", "positive"]
    decimal: Literal[".", ","]
    date_order: Literal["dmy", "mdy", "ymd"]
    null_values: Sequence[str]
    types: Mapping[str, TypeName]
    files: str
    file_column: Annotated[str, Field(min_length=1)]


_FILES = ("files", "file_column")
_VALUES = ("decimal", "date_order", "null_values", "types", "flags", "parentheses")
_TOTALS = ("keep_totals", "drop_totals")
_ROWS = ("header_row", "first_row", "last_row", *_TOTALS, "fill_down", "heading_column")
_SIGNS = ("signs", "debit_marks")
_APPLICABLE: dict[str, Sequence[str]] = {
    "text": ("encoding", "delimiter", "quote", *_ROWS, *_SIGNS, *_VALUES, *_FILES),
    "workbook": ("sheet", "cell_range", *_ROWS, *_SIGNS, *_VALUES, *_FILES),
    "JSON": ("encoding", "key", *_TOTALS, *_VALUES, *_FILES),
    "Parquet": _FILES,
}


def check_columns(option: str, given: Iterable[str], columns: list[str]) -> None:
    """Refuse an override that names a column which the table lacks."""
    for name in given:
        if name not in columns:
            raise DefinitionError(f"{option} names {name!r}, which is no column. They are {columns}.")


def check_overrides(given: Mapping[str, Any], kind: str) -> Overrides:
    """Refuse an override that is unknown, malformed, or that this kind of source would ignore."""
    known = _APPLICABLE.get(kind, ())
    for name in given:
        if name not in known:
            remedy = f"Its options are {', '.join(known)}." if known else "It has its own types: pass none."
            raise DefinitionError(f"{name!r} is not an option for a {kind} source. {remedy}")
    if given.get("keep_totals") and given.get("drop_totals"):
        raise DefinitionError("keep_totals and drop_totals are both set. Pass one of them.")
    if "debit_marks" in given and not given.get("signs"):
        raise DefinitionError("debit_marks needs signs=, which names the amounts and the column of marks.")
    try:
        return TypeAdapter(Overrides).validate_python(given)
    except ValidationError as error:
        faults = (f"{fault['loc'][0]} is {fault['input']!r}: {fault['msg']}." for fault in error.errors())
        raise DefinitionError(" ".join(faults)) from None
