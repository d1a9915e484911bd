"""Workbooks, JSON, Parquet and frames."""

import json
import zipfile
from datetime import date
from decimal import Decimal

import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from portact.errors import DefinitionError
from portact_actions import SQLExecutor
from portact_actions.sql.duck_settings import connect

RECORDS = [{"zip": "01000", "n": 1.125}, {"zip": "75001", "n": None}]
ROWS = [("01000", 1.125), ("75001", None)]


@pytest.fixture
def workbook(tmp_path):
    path = tmp_path / "book.XLSX"
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as book:
        book.add_worksheet("About").write("A1", "Read me first")
        sheet = book.add_worksheet("Data")
        sheet.write("B1", "Harvest")
        sheet.write_row("B3", ["farm", "day", "trees", "tons"])
        sheet.merge_range("B4:B5", "North")
        sheet.write_row("C4", [date(2021, 4, 3), 69, 1.125])
        sheet.write_row("C5", [date(2021, 5, 3), "n/a", 2.375])
        sheet.write("B7", "Counted by the growers")
    return path


def test_a_workbook(load, workbook):
    rows, report = load(workbook)
    assert rows == [("North", "2021-04-03", 69, 1.125), ("North", "2021-05-03", None, 2.375)]
    assert (report.sheet, report.header_row, report.columns["trees"]) == ("Data", 3, "BIGINT")
    assert load(workbook, sheet="Data", cell_range="D3:E4")[0] == [(69, 1.125)]
    with pytest.raises(DefinitionError, match="'About', 'Data'"):
        load(workbook, sheet="Nope")


def test_a_workbook_is_known_by_its_content(load, workbook):
    assert load(workbook.read_bytes(), "export.xls")[0] == load(workbook)[0]
    assert load("a\tb\nx\t1\n", "export.xls")[0] == [("x", 1)]
    assert load("a\tb\nx\t1\n".encode("utf-16"), "export.xls")[0] == [("x", 1)]


@pytest.mark.parametrize("name", ["export.xls", "download.csv"])
def test_a_web_page_is_no_table(load, name):
    with pytest.raises(DefinitionError, match="web page"):
        load("<!DOCTYPE html>\n<html>\n<p>Sign in, please</p>\n</html>", name)


def test_a_database_file_is_sent_to_url(load):
    with pytest.raises(DefinitionError, match=r"sqlite:///.*shop\.db"):
        load(b"SQLite format 3\0", "shop.db")


@pytest.mark.parametrize(("stored", "warnings"), [(0, 1), ("", 1), (2, 0)])
def test_formulas_that_were_never_computed_are_reported(load, tmp_path, stored, warnings):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row("A1", ["n", "twice"])
        sheet.write("A2", 1)
        sheet.write_formula("B2", "=A2*2", None, stored)
    assert sum("never computed" in warning for warning in load(tmp_path / "t.xlsx")[1].warnings) == warnings


def test_a_merged_label_fills_its_rows_in_an_ods_file(load, tmp_path):
    def cell(text, more=""):
        return (
            f'<table:table-cell office:value-type="string" {more}><text:p>{text}</text:p></table:table-cell>'
        )

    margin = '<table:table-cell table:number-columns-repeated="2"/>'
    rows = [
        cell("farm") + cell("crop"),
        cell("North", 'table:number-rows-spanned="2"') + cell("pear"),
        "<table:covered-table-cell/>" + cell("plum"),
        "<table:table-cell/>" + cell("fig"),
    ]
    body = f'<table:table-row table:number-rows-repeated="3">{margin}</table:table-row>'
    body += "".join(f"<table:table-row>{margin}{row}</table:table-row>" for row in rows)
    spaces = (
        f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "table", "text")
    )
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr(
            "content.xml",
            f"<office:document-content {' '.join(spaces)}><office:body><office:spreadsheet>"
            f'<table:table table:name="Data">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    assert load(tmp_path / "t.ods")[0] == [("North", "pear"), ("North", "plum"), (None, "fig")]


def test_rows_added_below_an_excel_table_are_reported(load, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.add_table("A1:B2", {"data": [["x", 1]]})
        sheet.write_row("A3", ["y", 2])
    rows, report = load(tmp_path / "t.xlsx")
    assert rows == [("x", 1)]
    assert "cell_range=" in report.warnings[0]


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(RECORDS, indent=1),
        "\n".join(map(json.dumps, RECORDS)),
        json.dumps({"page": 1, "items": RECORDS}),
        *(pd.DataFrame(RECORDS).to_json(orient=orient) for orient in ("columns", "split")),
    ],
    ids=["list", "lines", "wrapped", "columns", "split"],
)
def test_json(load, text):
    assert load(text, "t.json")[0] == ROWS


def test_nested_json(load):
    text = json.dumps({"a": [{"who": {"name": "é"}, "tags": [1]}, {"who": None}], "b": [{"n": 1}]})
    with pytest.raises(DefinitionError, match="key="):
        load(text, "t.json")
    rows, report = load(text, "t.json", key="a")
    assert (rows[0][:2], list(report.columns)[:2]) == (("é", "[1]"), ["who_name", "tags"])


def test_parquet_is_copied(load, tmp_path):
    pl.DataFrame(RECORDS).write_parquet(path := tmp_path / "d[1].parquet")
    load(path)
    path.unlink()
    assert load.executor.execute("FROM t").output_value == RECORDS


def test_a_pandas_frame_keeps_its_index_and_late_values(load):
    frame = pd.DataFrame({"v": pd.Series([1] * 3000 + [1.5, 2], dtype=object), 7: "x"})
    frame.index = pd.period_range("2000-01-01", periods=len(frame), name="day")
    rows, report = load(frame)
    assert (rows[3000], list(report.columns)) == (("2008-03-19", 1.5, "x"), ["day", "v", "7"])


def test_a_polars_nan_is_null(load):
    assert load(pl.LazyFrame({"v": [1.0, float("nan")]}))[0] == [(1.0,), (None,)]


def test_sqlite_takes_every_type():
    frame = pl.DataFrame({"a": [Decimal("1.5")], "b": [[1, 2]], "c": [date(2021, 1, 2)], "d": [True]})
    executor = SQLExecutor("sqlite")
    executor.add_table("t", frame)
    output = executor.execute("SELECT * FROM t WHERE c >= '2021' AND NOT c >= '2022'")
    assert output.output_value == [{"a": 1.5, "b": "[1,2]", "c": "2021-01-02", "d": 1}]


def test_other_sources_are_refused(load, tmp_path):
    with pytest.raises(DefinitionError, match="no such file"):
        load(tmp_path / "absent.csv")
    with pytest.raises(DefinitionError, match="is a int"):
        load(3)


def test_the_slow_kinds_of_compression_stay_off(tmp_path):
    values = "'item-' || hash(range) % 999 AS text, hash(range) % 1000000007 / 1000000007 AS number"
    with connect(str(tmp_path / "t.duckdb"), tmp_path, 256_000_000) as db:
        db.execute(f"CREATE TABLE t AS SELECT {values} FROM range(200000); CHECKPOINT")
        used = {kind for (kind,) in db.execute("SELECT compression FROM pragma_storage_info('t')").fetchall()}
    assert used
    assert not used & {"ALPRD", "DICT_FSST", "FSST", "ZSTD"}
