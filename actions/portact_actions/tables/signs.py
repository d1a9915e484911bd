"""Amounts whose sign is in another column, as on many bank statements."""

from __future__ import annotations

from typing import TYPE_CHECKING

from portact.errors import DefinitionError
from portact_actions.sql.schema import literal, quote
from portact_actions.tables.options import Overrides, check_columns
from portact_actions.tables.report import LoadReport

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# Each mark of money going out, with the marks of money coming in that go with it.
_MARKS = {
    "-": {"+"},
    "d": {"c", "k"},
    "s": {"h"},
    "dr": {"cr"},
    "db": {"cr"},
    "af": {"bij"},
    "dbit": {"crdt"},
    "debit": {"credit", "kredit"},
    "débit": {"crédit"},
    "debet": {"credit", "kredit"},
    "débito": {"crédito"},
    "soll": {"haben"},
    "debe": {"haber"},
    "cargo": {"abono"},
    "dare": {"avere"},
    "withdrawal": {"deposit"},
    "expense": {"income"},
}
_SAMPLE = "(FROM t LIMIT 2000)"
_MOST_COLUMNS = 40


def settle_signs(db: DuckDBPyConnection, options: Overrides, report: LoadReport) -> dict[str, str]:
    """Make debits negative if the options ask, or else warn. Returns notes for the model."""
    if "signs" in options:
        for amount, marks in options["signs"].items():
            _apply(db, amount, marks, report)
        return {}
    names = list(report.columns)[:_MOST_COLUMNS]
    numbers = [name for name in names if report.columns[name] in ("BIGINT", "DOUBLE")]
    texts = [name for name in names if report.columns[name] == "VARCHAR"]
    if not numbers or not texts:
        return {}
    rows = db.execute(f"SELECT {', '.join(map(quote, names))} FROM {_SAMPLE}").fetchall()
    values = {name: {row[index] for row in rows} - {None} for index, name in enumerate(names)}
    for marks in texts:
        if debit := _debit_mark(values[marks]):
            # An amount has decimals more often than an account number does, and stands near its mark.
            amount = min(
                numbers,
                key=lambda n: (report.columns[n] != "DOUBLE", abs(names.index(n) - names.index(marks))),
            )
            if min(values[amount], default=-1) >= 0:
                report.warnings.append(
                    f"Column {amount!r} has no signs, and column {marks!r} seems to hold them, so a sum adds "
                    f"debits to credits. Pass signs={{{amount!r}: {marks!r}}} to make the rows marked "
                    f"{debit!r} negative, or signs={{}} to leave them."
                )
                return {amount: f"unsigned: {debit!r} in {marks} may mark a debit"}
    return {}


def _debit_mark(values: set[str]) -> str | None:
    """The mark of a debit, if the values are that and the mark of a credit."""
    marks = {value.lower() for value in values}
    for value in values:
        if len(marks) == 2 and marks & _MARKS.get(value.lower(), set()):
            return value
    return None


def _apply(db: DuckDBPyConnection, amount: str, marks: str, report: LoadReport) -> None:
    check_columns("signs", [amount, marks], list(report.columns))
    if report.columns[amount] not in ("BIGINT", "DOUBLE"):
        raise DefinitionError(f"signs names {amount!r} as an amount, but it is not a column of numbers.")
    mark = f"lower({quote(marks)}::VARCHAR)"
    known = sorted(set(_MARKS).union(*_MARKS.values()))
    if unknown := db.execute(f"SELECT {mark} FROM t WHERE NOT list_contains(?, {mark})", [known]).fetchone():
        raise DefinitionError(
            f"{unknown[0]!r} in column {marks!r} is no mark of a debit or a credit. The marks are {known}."
        )
    debits = ", ".join(map(literal, _MARKS))
    db.execute(f"UPDATE t SET {quote(amount)} = -abs({quote(amount)}) WHERE {mark} IN ({debits})")
