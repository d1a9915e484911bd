"""Amounts whose sign is in another column, as on many bank statements."""

from __future__ import annotations

import re
from collections import Counter
from itertools import permutations
from typing import TYPE_CHECKING, Any, NamedTuple

from portact.errors import DefinitionError
from portact_actions.sql.schema import quote
from portact_actions.tables.figures import NUMBER_TYPES, SAMPLE_ROWS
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
    "out": {"in"},
    "dbit": {"crdt"},
    "debit": {"credit", "kredit"},
    "débit": {"crédit"},
    "debet": {"credit", "kredit"},
    "debito": {"credito"},
    "débito": {"crédito"},
    "soll": {"haben"},
    "debe": {"haber"},
    "cargo": {"abono"},
    "dare": {"avere"},
    "withdrawal": {"deposit"},
    "expense": {"income"},
    "belastung": {"gutschrift"},
    "ausgabe": {"einnahme"},
    "dépense": {"recette"},
    "gasto": {"ingreso"},
    "uscita": {"entrata"},
    "saída": {"entrada"},
    "obciążenie": {"uznanie"},
    "расход": {"приход", "доход"},
    "支出": {"收入", "収入"},
}
_KNOWN = set(_MARKS).union(*_MARKS.values())
# Some banks mark only one side, and leave the cell of the other empty.
_ALONE = {"cr": "", "dr": "dr", "-": "-"}
_NO_SIGN = re.compile(r"card (?:type|kind)|^card$|funding|method|tender|grade|size|class|rating|deck")
_AMOUNT = re.compile("amount|betrag|umsatz|montant|import[eo]|bedrag|valor|kwota|belopp|сумма|金额|金額")
_BALANCE = re.compile("balance|sald[eo]|solde")
_MOST_COLUMNS = 40
_MOST_NUMBERS = 6
_MOST_MARKS = 12


class _Signs(NamedTuple):
    """A column of amounts, the column that holds their signs, and its values that mark a debit."""

    amount: str
    marks: str
    debits: list[str]
    are_known: bool


def settle_signs(db: DuckDBPyConnection, options: Overrides, report: LoadReport) -> dict[str, str]:
    """Make debits negative if the options ask, or else warn. Returns notes for the model."""
    if "signs" in options:
        for amount, marks in options["signs"].items():
            _apply(db, amount, marks, options, report)
        return {}
    names = list(report.columns)[:_MOST_COLUMNS]
    numbers = [name for name in names if report.columns[name] in NUMBER_TYPES]
    texts = [name for name in names if report.columns[name] == "VARCHAR"]
    if not numbers or not texts:
        return {}
    rows = db.execute(f"SELECT {', '.join(map(quote, names))} FROM t LIMIT {SAMPLE_ROWS}").fetchall()
    sample = dict(zip(names, zip(*rows, strict=True), strict=True))
    found = _by_balance(sample, numbers, texts) or _by_marks(db, sample, numbers, texts, report)
    if found is None:
        return {}
    amount, marks, debits, are_known = found
    shown = ", ".join(map(repr, debits))
    more = "" if are_known else f" and debit_marks={debits}"
    report.warnings.append(
        f"Column {amount!r} has no signs, and column {marks!r} seems to hold them, so a sum adds debits to "
        f"credits. Pass signs={{{amount!r}: {marks!r}}}{more} to make the rows marked {shown} negative, or "
        "signs={} to leave them."
    )
    return {amount: f"unsigned: {shown} in {marks} may mark a debit"}


def _plain(mark: object) -> str:
    return "" if mark is None else str(mark).lower().rstrip(".")


def _by_marks(
    db: DuckDBPyConnection, sample: dict[str, Any], numbers: list[str], texts: list[str], report: LoadReport
) -> _Signs | None:
    names = list(sample)
    for marks in texts:
        counts = Counter(sample[marks])
        if len(counts) > _MOST_MARKS or _NO_SIGN.search(marks.lower().replace("_", " ")):
            continue
        if report.rows > SAMPLE_ROWS and any(_plain(value) in _KNOWN for value in counts):
            counted = f"SELECT {quote(marks)}, count(*) FROM t GROUP BY 1 LIMIT {_MOST_MARKS}"
            counts = Counter(dict(db.execute(counted).fetchall()))
        if (debit := _debit_mark(counts)) is None:
            continue
        # An amount has decimals more often than an account number does, and stands near its mark.
        amount = min(
            numbers,
            key=lambda name: (
                bool(_BALANCE.search(name.lower())),
                not _AMOUNT.search(name.lower()),
                report.columns[name] != "DOUBLE",
                abs(names.index(name) - names.index(marks)),
            ),
        )
        # These marks are as often a direction or an empty cell, so it takes a column named as an amount.
        is_weak = _plain(debit) in ("out", "") or (debit == "-" and "+" not in counts)
        if _is_unsigned(sample[amount]) and (not is_weak or _AMOUNT.search(amount.lower())):
            return _Signs(amount, marks, [debit], bool(debit) and _are_known(counts))
    return None


def _is_unsigned(values: list[Any]) -> bool:
    return min((value for value in values if value is not None), default=-1) >= 0


def _are_known(counts: Counter[str | None]) -> bool:
    return all(_plain(value) in _KNOWN for value in counts if value)


def _debit_mark(counts: Counter[str | None]) -> str | None:
    """The mark of a debit, if most values are that or the mark of a credit. It may be empty."""
    written = {_plain(value): value or "" for value in counts}
    filled = set(written) - {""}
    if len(filled) == 1 and "" in written:
        return written.get(_ALONE.get(filled.pop(), "none"))
    for mark in sorted(filled & set(_MARKS)):
        pair = {mark} | (_MARKS[mark] & filled)
        marked = sum(count for value, count in counts.items() if _plain(value) in pair)
        # Among other values, one letter is a grade or a class.
        if len(pair) > 1 and (pair == filled or (len(mark) > 1 and 2 * marked > counts.total())):
            return written[mark]
    return None


def _by_balance(sample: dict[str, Any], numbers: list[str], texts: list[str]) -> _Signs | None:
    """In any language: a balance moves by each amount, down beside some values and up beside the others."""
    for amount, balance in permutations(numbers[-_MOST_NUMBERS:], 2):
        falls = _falls(sample[amount], sample[balance], 1) or _falls(sample[amount], sample[balance], -1)
        if len(set(falls.values())) < 2 or len(set(sample[amount])) < 4:
            continue
        for marks in sorted(texts, key=lambda name: len(set(sample[name]))):
            debits = {sample[marks][row] or "" for row, fell in falls.items() if fell}
            credits = {sample[marks][row] or "" for row, fell in falls.items() if not fell}
            if not debits & credits and len(debits | credits) <= min(_MOST_MARKS, len(falls) / 2):
                are_known = all(_plain(mark) in _MARKS for mark in debits)
                return _Signs(amount, marks, sorted(debits), are_known and _are_known(Counter(sample[marks])))
    return None


def _falls(amounts: list[Any], balances: list[Any], order: int) -> dict[int, bool]:
    """For each row, whether the balance fell by its amount. Empty unless it always moves by that."""
    falls = {}
    for row, amount in enumerate(amounts):
        if 0 <= row - order < len(amounts) and amount and None not in (balances[row], balances[row - order]):
            change = balances[row] - balances[row - order]
            if not abs(abs(change) - amount) < 0.005:
                return {}
            falls[row] = change < 0
    return falls


def _apply(db: DuckDBPyConnection, amount: str, marks: str, options: Overrides, report: LoadReport) -> None:
    check_columns("signs", [amount, marks], list(report.columns))
    if report.columns[amount] not in NUMBER_TYPES:
        raise DefinitionError(f"signs names {amount!r} as an amount, but it is not a column of numbers.")
    mark = f"coalesce({quote(marks)}::VARCHAR, '')"
    values = [value for (value,) in db.execute(f"SELECT DISTINCT {mark} FROM t ORDER BY 1").fetchall()]
    wanted = set(map(_plain, options.get("debit_marks", _MARKS)))
    unknown = [value for value in values if value and _plain(value) not in _KNOWN]
    if unknown and "debit_marks" not in options:
        raise DefinitionError(
            f"{unknown[0]!r} in column {marks!r} is no mark of a debit or a credit that portact knows. "
            "List the values that mark a debit in debit_marks=."
        )
    debits = [value for value in values if _plain(value) in wanted]
    if not debits and "debit_marks" in options:
        raise DefinitionError(f"column {marks!r} holds none of debit_marks. It holds {values[:_MOST_MARKS]}.")
    db.execute(
        f"UPDATE t SET {quote(amount)} = -abs({quote(amount)}) WHERE list_contains(?::VARCHAR[], {mark})",
        [debits],
    )
