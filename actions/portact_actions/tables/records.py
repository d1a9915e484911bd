"""JSON records, as rows of text. Nested objects become columns, and arrays stay JSON."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from portact.errors import DefinitionError
from portact_actions.tables.encoding import choose_encoding, open_text
from portact_actions.tables.header import MAX_COLUMNS
from portact_actions.tables.options import Overrides
from portact_actions.tables.report import LoadReport

MAX_DOCUMENT_BYTES = 500_000_000
_Path = tuple[str, ...]


def read_records(path: Path, options: Overrides, report: LoadReport) -> tuple[list[str], Iterator[list[str]]]:
    """The column names, and the rows."""
    records = _source(path, options, report)
    keys: dict[_Path, None] = {}
    for record in records():
        keys.update((key, None) for key, _ in _leaves(record, ()))
        if len(keys) > MAX_COLUMNS:
            raise DefinitionError(f"it has over {MAX_COLUMNS:,} keys. Save it as a list of records.")
    if not keys:
        raise DefinitionError("it holds no record. Export it again.")
    decimal = options.get("decimal", ".")
    flat = (dict(_leaves(record, ())) for record in records())
    return ["_".join(key) for key in keys], ([_text(row.get(key), decimal) for key in keys] for row in flat)


def _source(path: Path, options: Overrides, report: LoadReport) -> Callable[[], Iterator[Any]]:
    encoding = choose_encoding(path, options.get("encoding"), report)
    with open_text(path, encoding) as file:
        starts = [line for _ in range(2) if (line := file.readline(1_000_000).strip())]
    one_a_line = len(starts) == 2 and all(line[0] + line[-1] == "{}" for line in starts)
    if one_a_line or path.suffix.lower() != ".json":
        return lambda: _lines(path, encoding)
    if path.stat().st_size > MAX_DOCUMENT_BYTES:
        raise DefinitionError(
            f"a JSON document may have {MAX_DOCUMENT_BYTES:,} bytes. Save it as JSON Lines or Parquet."
        )
    with open_text(path, encoding) as file:
        records = _records(_parse(file.read(), 0), options.get("key"), report)
    return lambda: iter(records)


def _lines(path: Path, encoding: str) -> Iterator[Any]:
    with open_text(path, encoding) as file:
        for number, line in enumerate(file):
            if line.strip():
                yield _parse(line.rstrip(), number)


def _parse(text: str, lines_before: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        where = f"line {lines_before + error.lineno}, column {error.colno}"
        raise DefinitionError(f"it is not valid JSON at {where} ({error.msg}). Correct it there.") from None
    except (RecursionError, ValueError) as error:
        raise DefinitionError(f"its JSON is beyond what Python reads ({error}). Simplify it.") from None


def _records(document: Any, key: str | None, report: LoadReport) -> list[Any]:
    if key is not None:
        if not isinstance(document, dict) or key not in document:
            raise DefinitionError(f"it has no key {key!r} at its top level. Check key=.")
        document = document[key]
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    if (by_column := _from_columns(document)) is not None:
        return by_column
    lists = [name for name, value in document.items() if isinstance(value, list) and value]
    lists = [name for name in lists if all(isinstance(item, dict) for item in document[name])]
    if len(lists) > 1:
        raise DefinitionError(f"it holds several lists of records: {lists}. Pass key= to choose one.")
    if lists:
        report.notes.append(f"The records are those under {lists[0]!r}. Pass key= to choose others.")
        return list(document[lists[0]])
    if document and all(isinstance(value, dict) for value in document.values()):
        report.notes.append("Each key of the top level is a row, and is named in the first column.")
        return [{"": name, **value} for name, value in document.items()]
    return [document]


def _from_columns(document: dict[str, Any]) -> list[Any] | None:
    """The layouts in which frames are saved: names beside rows, or one list or mapping for each column."""
    columns, data = document.get("columns"), document.get("data")
    if isinstance(columns, list) and isinstance(data, list):
        if all(isinstance(row, list) and len(row) == len(columns) for row in data):
            return [dict(zip(map(str, columns), row, strict=True)) for row in data]
        return None
    values = list(document.values())
    if values and all(isinstance(v, dict) and all(map(str.isdecimal, v)) for v in values):
        labels = list(dict.fromkeys(label for value in values for label in value))
        counted = labels == [str(number) for number in range(len(labels))]
        return [
            ({} if counted else {"index": label})
            | {name: value.get(label) for name, value in document.items()}
            for label in labels
        ]
    if values and all(isinstance(v, list) and len(v) == len(values[0]) for v in values):
        if not any(isinstance(item, dict) for value in values for item in value):
            return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
        return None
    return None


def _leaves(value: Any, path: _Path) -> Iterator[tuple[_Path, Any]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(inner, (*path, key))
    elif path:
        yield path, value
    else:
        raise DefinitionError(
            f"it holds {json.dumps(value)[:40]} where a record should be. "
            'Save it as a list of objects, such as [{"year": 2020}].'
        )


def _text(value: Any, decimal: str) -> str:
    if value is None or isinstance(value, str):
        return (value or "").strip()
    text = json.dumps(value, ensure_ascii=False)
    return text.replace(".", decimal) if isinstance(value, float) else text
