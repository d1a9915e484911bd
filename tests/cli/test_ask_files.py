"""What `portact ask` leaves behind: rows in a file, and examples."""

import csv
import gzip
import io
from pathlib import Path

import duckdb
import pytest
from python_calamine import CalamineWorkbook

from portact import DefinitionError
from portact.testing import ScriptedModel, say
from portact_actions.generating.examples import read_examples
from portact_cli.rows_file import RowsFile

SQL = "SELECT * FROM sales"
ROWS = [{"=name": "=1+1", "n": -2, "code": "01-02-03"}, {"=name": "{=A1}", "n": 3, "code": "Été"}]


def test_text_never_becomes_a_formula(tmp_path):
    for suffix in ("csv", "xlsx", "parquet"):
        RowsFile(tmp_path / f"a.{suffix}").save(ROWS)
    lines = list(csv.reader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines()))
    assert lines[:2] == [["'=name", "n", "code"], ["'=1+1", "-2", "01-02-03"]]
    values = [list(row.values()) for row in ROWS]
    assert CalamineWorkbook.from_path(tmp_path / "a.xlsx").get_sheet_by_index(0).to_python()[1:] == values
    assert list(map(list, duckdb.read_parquet(str(tmp_path / "a.parquet")).fetchall())) == values
    with pytest.raises(DefinitionError, match=r"\.xlsx"):
        RowsFile(tmp_path / "a.xls")


def test_a_conversation_follows_up_saves_and_keeps(portact, monkeypatch):
    Path("sales.csv.gz").write_bytes(gzip.compress(b"city,email\nLyon,a@example.org\n"))
    lines = "/keep\nSales\n/keep\nAnd by city\n/keep Sales by city\n/quit\nNever asked\n"
    monkeypatch.setattr("sys.stdin", io.StringIO(lines))
    options = [
        "--table",
        "sales.csv.gz",
        "--exclude-column",
        "email",
        "--examples",
        "e.yaml",
        "--out",
        "o.csv",
    ]
    with ScriptedModel([say(SQL)]) as model:
        ran = portact("ask", *options, "--model", "m", "--base-url", model.base_url)
    assert (ran.code, len(model.requests)) == (0, 2) and "no query to keep" in ran.err
    assert f"assistant: {SQL}" in model.requests[1].query and "Verified example" in model.requests[1].query
    assert read_examples("e.yaml") == [("Sales", SQL), ("Sales by city", SQL)]
    assert Path("o.csv").read_text("utf-8-sig").split() == ['"city"', '"Lyon"']
