"""CSV and its kin, as rows of text."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import dropwhile, islice
from pathlib import Path

from portact.errors import DefinitionError
from portact_actions.sql.schema import literal
from portact_actions.tables.encoding import choose_encoding, open_text
from portact_actions.tables.grid import Row
from portact_actions.tables.header import HEAD_ROWS
from portact_actions.tables.options import Overrides
from portact_actions.tables.report import LoadReport

MAX_ROW_BYTES = 2_000_000
_DELIMITERS = "\t;|,"  # On a tie the earlier wins: it is less likely to be part of a value.
_ONE_COLUMN = "\x1f"


class DelimitedFile:
    """A CSV or similar file, with its encoding and delimiter detected."""

    def __init__(self, path: Path, options: Overrides, report: LoadReport) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
        self._path = path
        self._quote = options.get("quote", '"')
        self._encoding = choose_encoding(path, options.get("encoding"), report)
        with open_text(path, self._encoding) as file:
            self._head = list(islice(iter(lambda: file.readline(MAX_ROW_BYTES), ""), HEAD_ROWS))
        declared = re.fullmatch(r'"?sep=([^"\r\n])"?[\s,;]*', self._head[0] if self._head else "")
        self._skip = 1 if declared else 0
        self._delimiter = options.get("delimiter") or (declared[1] if declared else self._guess_delimiter())
        report.delimiter = None if self._delimiter == _ONE_COLUMN else self._delimiter

    def rows(self) -> Iterator[Row]:
        """The rows that are not blank."""
        with open_text(self._path, self._encoding) as file:
            yield from self._parse(islice(file, self._skip, None), self._delimiter, self._skip)

    def tail(self) -> list[Row]:
        """The last rows of a UTF-8 file, or none if they cannot be told apart without reading it all."""
        with self._path.open("rb") as file:
            file.seek(max(0, self._path.stat().st_size - 200_000))
            lines = file.readlines()[1:]
        try:
            return list(self._parse((line.decode() for line in lines), self._delimiter))
        except (DefinitionError, UnicodeDecodeError):
            return []

    def scan(self, width: int) -> str | None:
        """DuckDB's reading of this file, many times faster, if its dialect is one that both read alike."""
        padded = re.compile(f'(?:^|{re.escape(self._delimiter)}) +"')
        if self._encoding != "utf-8" or self._quote != '"' or any(map(padded.search, self._head)):
            return None
        return scan_csv(self._path, width, self._delimiter, header=True)

    def _parse(
        self, lines: Iterable[str], delimiter: str, read: int = 0, strict: bool = True
    ) -> Iterator[Row]:
        # The csv module skips spaces before an opening quote, but refuses them after a closing one.
        padding = re.compile(f'(?<!")" +(?={re.escape(delimiter)}|\\r?$)')
        reader = csv.reader(
            (_tidy(line, padding) if '" ' in line or "\0" in line else line for line in lines),
            delimiter=delimiter,
            quotechar=self._quote or None,
            quoting=csv.QUOTE_MINIMAL if self._quote else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=strict,
        )
        number = read + 1
        try:
            for raw in reader:
                if any(cells := [cell.strip() for cell in raw]):
                    yield Row(number, cells)
                number = read + reader.line_num + 1
        except csv.Error as error:
            raise DefinitionError(
                f"the row at line {number} cannot be read ({error}). Close or double its quotes, "
                'or pass quote="" if quotes are ordinary text in this file.'
            ) from None

    def _guess_delimiter(self) -> str:
        scores = {delimiter: self._score(delimiter) for delimiter in _DELIMITERS}
        best = max(scores, key=scores.__getitem__)
        return best if scores[best] else _ONE_COLUMN

    def _score(self, delimiter: str) -> int:
        """Counts the rows that it splits, and again those that it splits alike."""
        rows: list[Row] = []
        with suppress(DefinitionError):
            rows.extend(self._parse(self._head, delimiter, strict=False))
        table = list(dropwhile(lambda row: len(row.cells) == 1, rows))
        widths = Counter(len(row.cells) for row in table if len(row.cells) > 1)
        if not widths:
            return 0
        if len(table) < len(rows):
            # A first line that is not split is a title, or else the header of a single column.
            are_numbers = all(re.fullmatch(r"-?[\d. ]+(?:,[\d.]+)*", ",".join(row.cells)) for row in table)
            if (delimiter == "," and are_numbers) or widths.total() < max(2, len(table) / 2):
                return 0
        return widths.total() + max(widths.values())


def _tidy(line: str, padding: re.Pattern[str]) -> str:
    return padding.sub('"', line).replace("\0", "")


def scan_csv(path: Path, width: int, delimiter: str = ",", *, header: bool = False) -> str:
    """SQL that reads a UTF-8 file as text columns c0, c1... Nothing is sniffed, so a misfit is an error."""
    # A scratch file has no header, and DuckDB would take a line break in its first cell for the line end.
    line_end = "" if header else "new_line='\\n', "
    columns = ", ".join(f"c{index}: 'VARCHAR'" for index in range(width))
    return (
        f"read_csv({exact_path(path)}, auto_detect=false, columns={{{columns}}}, header={header}, {line_end}"
        f"delim={literal(delimiter)}, quote='\"', escape='\"', comment='', strict_mode=true, "
        f"hive_partitioning=false, compression='none', max_line_size={MAX_ROW_BYTES}, buffer_size=8000000)"
    )


def exact_path(path: Path) -> str:
    """The path as an SQL literal, with the characters escaped that DuckDB would read as a glob."""
    return literal(re.sub(r"[\[*?]", r"[\g<0>]", str(path.absolute())))
