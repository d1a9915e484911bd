"""The rows that `portact ask` saves, the data that it takes, and its prompt."""

import io
import sqlite3
import stat
from contextlib import closing
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import duckdb
import pytest
from python_calamine import CalamineWorkbook

from portact import DefinitionError
from portact.testing import ScriptedModel, say
from portact_cli.ask_session import Session
from portact_cli.rows_file import RowsFile

NOON_IN_PARIS = datetime(2024, 1, 31, 12, tzinfo=timezone(timedelta(hours=1)))
EXACT = Decimal("12345678901234567.89")


@pytest.fixture
def ask(portact, monkeypatch):
    Path("sales.csv").write_text("day,city,amount\n2024-01-31,Lyon,1.5\n2024-02-01,Oslo,2\n")

    def run(*options, sql="SELECT * FROM sales", data=("--table", "sales.csv"), lines=""):
        monkeypatch.setattr("sys.stdin", io.StringIO(lines))
        with ScriptedModel([say(sql)]) as model:
            ran = portact("ask", *options, *data, "--model", "m", "--base-url", model.base_url)
        ran.requests = model.requests
        return ran

    return run


def sheet(path):
    return CalamineWorkbook.from_path(path).get_sheet_by_index(0).to_python()


def parquet(path):
    with duckdb.connect() as db:
        table = db.read_parquet(str(path))
        return table.columns, table.fetchall()


@pytest.mark.parametrize(
    ("value", "in_csv", "in_xlsx", "in_parquet"),
    [
        (date(2024, 1, 31), "2024-01-31", ..., ...),
        (date(1850, 1, 31), "1850-01-31", "1850-01-31", ...),
        (datetime(2024, 1, 31, 9, 30), "2024-01-31 09:30:00", ..., ...),
        (NOON_IN_PARIS, "2024-01-31 12:00:00+01:00", datetime(2024, 1, 31, 11), ...),
        (time(9, 30), "09:30:00", ..., ...),
        (time(9, tzinfo=UTC), "09:00:00+00:00", "09:00:00+00:00", "09:00:00+00:00"),
        (Decimal("-12.50"), "-12.50", -12.5, ...),
        (Decimal("0.50000000000000000001"), "0.50000000000000000001", 0.5, ...),
        (EXACT, str(EXACT), str(EXACT), ...),
        (2**70, str(2**70), str(2**70), ...),
        (2**127, str(2**127), str(2**127), str(2**127)),
        (True, "true", ..., ...),
        (None, "", "", ...),
        (float("inf"), "", "", None),
        ("", '""', ..., ...),
        ("2024-01-31", '"2024-01-31"', ..., ...),
        ("<r>a & b</r>", '"<r>a & b</r>"', ..., ...),
        (b"ab", '"YWI="', "YWI=", "YWI="),
        ([Decimal("1.5"), None], '"[1.5, null]"', "[1.5, null]", ...),
        ({"d": date(2024, 1, 1)}, '"{""d"": ""2024-01-01""}"', '{"d": "2024-01-01"}', '{"d": "2024-01-01"}'),
    ],
)
@pytest.mark.slow
def test_a_value_keeps_what_each_format_can_hold(tmp_path, value, in_csv, in_xlsx, in_parquet):
    """`...` stands for the value itself."""
    for suffix in ("csv", "xlsx", "parquet"):
        RowsFile(tmp_path / f"a.{suffix}").write(['a "b"', "n"], [(value, 1)])
    assert (tmp_path / "a.csv").read_text("utf-8-sig").splitlines()[1] == f"{in_csv},1"
    assert sheet(tmp_path / "a.xlsx")[1] == [value if in_xlsx is ... else in_xlsx, 1]
    assert parquet(tmp_path / "a.parquet") == (
        ['a "b"', "n"],
        [(value if in_parquet is ... else in_parquet, 1)],
    )


def test_a_change_that_a_format_calls_for_is_named(tmp_path):
    assert "UTC" in RowsFile(tmp_path / "a.xlsx").write(["at"], [(NOON_IN_PARIS,)])[0]
    assert "2 of the cells" in RowsFile(tmp_path / "a.csv").write(["tel"], [("+33",), ("+47",)])[0]


def test_an_older_file_outlives_a_failure_and_keeps_its_permissions(tmp_path):
    path = tmp_path / "a.xlsx"
    path.write_text("old")
    path.chmod(0o600)
    with pytest.raises(DefinitionError, match="row 1, 'note' has more than the 32,767"):
        RowsFile(path).write(["note"], [("x" * 40_000,)])
    assert path.read_text() == "old"
    RowsFile(path).write(["note"], [("x",)])
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_saved_rows_have_the_types_of_the_database(ask):
    ran = ask("All", "--out", "a.parquet", sql=f"SELECT day, {EXACT} AS big FROM sales LIMIT 1")
    assert "1 row saved" in ran.err
    assert parquet("a.parquet") == (["day", "big"], [(date(2024, 1, 31), EXACT)])


@pytest.mark.slow
def test_no_rows_replace_an_older_answer_with_a_header(ask):
    Path("a.csv").write_text("yesterday's rows")
    for name in ("a.csv", "a.xlsx", "a.parquet"):
        assert ask("None", "--out", name, sql="SELECT city FROM sales WHERE amount < 0").code == 0
    assert Path("a.csv").read_text("utf-8-sig") == '"city"\n'
    assert (sheet("a.xlsx"), parquet("a.parquet")) == ([["city"]], (["city"], []))


def test_an_answer_that_was_cut_is_not_saved(ask):
    ran = ask("All", "--out", "a.csv", "--max-rows", 1)
    assert (ran.code, Path("a.csv").exists()) == (1, False)
    assert "cut after 1 rows. Raise --max-rows" in ran.err


@pytest.mark.slow
def test_a_file_takes_more_rows_than_a_terminal(ask):
    sql = "SELECT * FROM range(100001)"
    assert "raise --max-rows" in ask("All", sql=sql).err
    assert "100,001 rows saved" in ask("All", "--out", "a.csv", sql=sql).err


@pytest.mark.parametrize("source", ["sales.csv", "sales=.", "sales=s*.csv"])
def test_the_data_is_never_replaced_by_an_answer(ask, source):
    ran = ask("All", "--out", "sales.csv", data=("--table", source))
    assert (ran.code, ran.requests) == (1, [])
    assert "Save it elsewhere" in ran.err


def test_a_misspelt_column_to_hide_is_refused(ask):
    ran = ask("All", "--exclude-column", "cty")
    assert (ran.code, ran.requests) == (1, [])
    assert "sales.city" in ran.err


def test_lists_and_dicts_are_read_as_json(ask):
    read = ("--read", 'signs={"amount": "city"}', "--read", 'debit_marks=["Oslo"]')
    assert [row["amount"] for row in ask("All", "--json", *read).json["rows"]] == [1.5, -2]


def test_a_pattern_that_the_shell_expanded_is_no_question(ask):
    assert "a pattern in quotes" in ask("sales.csv").err


@pytest.mark.slow
@pytest.mark.parametrize("option", ["--url", "--table"])
@pytest.mark.parametrize("connect", [sqlite3.connect, duckdb.connect])
def test_a_database_file_with_its_tables_and_columns_chosen(ask, option, connect):
    with closing(connect("my 100%20 shop.db")) as db:
        db.execute("CREATE TABLE orders AS SELECT 7 AS n, 8 AS margin")
        db.execute("CREATE TABLE staff AS SELECT 9 AS salary")
    data = (option, "my 100%20 shop.db", "--include-table", "orders=n")
    ran = ask("All", "--json", sql="SELECT * FROM orders", data=data)
    assert ran.json["rows"] == [{"n": 7}]
    assert "salary" not in ran.requests[0].text and "margin" not in ran.requests[0].text


def test_numbers_and_dates_are_not_split_across_lines(ask):
    numbers = ", ".join(f"21216962289.5 + {n} AS c{n}" for n in range(12))
    out = ask("All", sql=f"SELECT TIMESTAMP '2024-01-31 10:00' AS t, {numbers}").out
    assert {"2024-01-31T10:00:00", "21,216,962,289.5", "21,216,962,294.5"} <= set(out.split())
    assert "The first 7 of 13 columns." in out


def test_only_questions_go_to_the_model(ask):
    lines = (
        "/save a.csv\n/help\n/new Sales\n/sav a.csv\n/save\n/save 'my rows.csv'\n/keep\nexit\nNever asked\n"
    )
    ran = ask("--examples", "e.yaml", lines=lines)
    assert (ran.code, len(ran.requests)) == (0, 1)
    for said in ("no rows to save", "no command /sav.", "Name the file", 'the answer to "Sales"'):
        assert said in ran.err
    assert "Oslo" in Path("my rows.csv").read_text("utf-8-sig")


def test_an_interrupted_answer_does_not_end_the_conversation(ask, monkeypatch):
    def interrupted(self, question):
        raise KeyboardInterrupt

    monkeypatch.setattr(Session, "ask", interrupted)
    assert ask(lines="One\nTwo\n").err.count("Stopped.") == 2


def test_a_faulty_file_ends_a_conversation_before_it_starts(ask):
    ran = ask("--metadata", "gone.yaml")
    assert ran.code == 1 and "gone.yaml" in ran.err
