import copy
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from portact.errors import ActionError, DefinitionError, MissingExtra
from portact.run.budget import Limits
from portact.run.run import Run
from portact_actions import SQLExecutor

ENDLESS = "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT 1 - n FROM r) SELECT count(*) FROM r"
MANY = "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < {}) SELECT {} FROM r"


def test_rows_are_dicts(executor):
    output = executor.invoke({"sql_query": "SELECT year, amount FROM sales WHERE year >= '2021' ORDER BY 1;"})
    assert output.output_value == [{"year": 2021, "amount": 2.5}, {"year": 2022, "amount": 4.0}]
    assert (output.action_name, output.note, executor.read_only) == ("sql_executor", None, True)


def test_text_stays_text_and_names_may_repeat(executor):
    sql = "-- a; b\nSELECT ' :x %s ?; \"drop\"' AS v, 1.5 AS v FROM sales WHERE city LIKE 'O%'; -- end"
    assert executor.execute(sql).output_value == [{"v": ' :x %s ?; "drop"', "v_2": 1.5}]


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT amout FROM sales", 'Nearest columns: "amount"'),
        ('SELECT "Cities" FROM sales', 'Nearest columns: "city"'),
        ("SELECT s.yeer FROM sales s", 'Nearest columns: "year"'),
        ('SELECT * FROM sales WHERE city = "Lyon"', "single quotes"),
        ("SELECT * FROM sale", 'Nearest tables: "sales"'),
        ("SELECT * FROM sales WHERE year = = 1", "yntax error"),
        ("  ", "empty"),
        ("SELECT 1\0; DROP TABLE sales", "NUL"),
        pytest.param("SELECT " + "1," * 60_000, "100,000 characters", id="long"),
    ],
)
def test_a_failure_names_its_cause(executor, sql, expected):
    output = executor.execute(sql)
    assert output.grade == 0
    assert expected in output.text
    assert executor.check(sql) == output.output_value


def test_check_does_not_run_the_query(executor):
    assert executor.with_options(timeout=5).check(ENDLESS) is None


def test_the_model_is_told_of_the_row_cap(executor):
    capped = copy.copy(executor)
    capped.max_rows = 3
    output = capped.execute(MANY.format(500, "n"))
    assert output.output_value == [{"n": 1}, {"n": 2}, {"n": 3}]
    assert "first 3 rows" in output.text
    assert capped.execute("SELECT * FROM sales").note is None


def test_a_result_is_capped_in_size(open_sales):
    output = open_sales("sqlite", max_memory="16MB").execute(MANY.format(900, "hex(zeroblob(50000))"))
    assert 50 < len(output.output_value) <= 80
    assert "memory limit" in output.note


@pytest.mark.parametrize(
    ("engine", "sql", "expected"),
    [
        ("duckdb", "SELECT len(list(range::VARCHAR)) FROM range(50000000)", "32 MB of memory"),
        ("sqlite", "SELECT length(zeroblob(100000000))", "too big"),
    ],
)
def test_memory_is_capped(open_sales, engine, sql, expected):
    executor = open_sales(engine, max_memory="32MB")
    assert expected in executor.execute(sql).text
    assert executor.execute("SELECT * FROM sales").ok


def test_the_timeout_stops_the_query_itself(executor, request):
    assert "timed out after 0.1 s" in executor.with_options(timeout=0.1).execute(ENDLESS).text
    if executor.dialect == "postgresql":
        running = "SELECT count(*) FROM pg_stat_activity WHERE state = 'active' AND usename = 'reader'"
        assert request.getfixturevalue("postgres").run(running) == [(0,)]
    else:
        spent = time.process_time()
        time.sleep(0.2)
        assert time.process_time() - spent < 0.1
    assert executor.execute("SELECT * FROM sales").ok


def test_a_run_bounds_and_stops_the_query(executor):
    patient = executor.with_options(timeout=None)
    with Run(Limits(timeout=0.1)).entered():
        assert "timed out" in patient.execute(ENDLESS).text
    run = Run()
    threading.Timer(0.1, run.stop, ["error", "given up"]).start()
    with run.entered():
        assert "its run was stopped" in patient.execute(ENDLESS).text


@pytest.mark.slow
def test_each_thread_gets_its_own_answer(executor):
    def ask(number):
        return executor.execute(f"SELECT count(*) + {number} AS n FROM sales").output_value

    with ThreadPoolExecutor(20) as pool:
        assert list(pool.map(ask, range(1000))) == [[{"n": number + 3}] for number in range(1000)]


@pytest.mark.parametrize("engine", ["duckdb", "sqlite"])
def test_a_table_is_replaced_while_queries_run(open_sales, sales_csv, engine):
    executor = open_sales(engine)
    with ThreadPoolExecutor(4) as pool:
        loads = [pool.submit(executor.add_table, "SALES", sales_csv) for _ in range(3)]
        answers = []
        while not all(load.done() for load in loads):
            answers.append(executor.execute("SELECT count(*) AS n FROM sales").text)
    assert set(answers) == {'[{"n":3}]'}
    assert [load.result().rows for load in loads] == [3, 3, 3]
    assert [table.name for table in executor.tables()] == ["SALES"]


def test_tables_and_values_are_described(executor):
    [table] = executor.tables()
    assert (table.name, table.description, table.rows) == ("sales", "Sales by city", 3)
    ranges = [(column.name, column.minimum, column.maximum) for column in table.columns]
    assert ranges == [("city", None, None), ("year", 2020, 2022), ("amount", 1.5, 4.0)]
    assert executor.distinct_values("sales", "city", 1) == ["Lyon"]
    assert all(word in executor.description for word in (executor.dialect, '"amount"', "Sales by city"))
    with pytest.raises(ActionError, match='Nearest columns: "city"'):
        executor.distinct_values("sales", "cty", 5)


def test_copies_share_the_tables(sales_csv):
    executor = SQLExecutor()
    named, cloned = executor.with_options(description="Mine."), copy.deepcopy(executor)
    executor.add_table("late", sales_csv)
    assert named.description == "Mine."
    assert '"late"' in cloned.as_openai_tool()["function"]["description"]
    assert len(named.execute("FROM late").output_value) == 3


@pytest.mark.parametrize("engine", ["duckdb", "sqlite"])
def test_names_and_paths_stay_text(tmp_path, engine):
    path = tmp_path / "it's.csv"
    path.write_text('"a""); DROP TABLE x; --",rowid,day\nv,7,2021-05-06\nTotal,9,2019-01-01\n')
    executor = SQLExecutor(engine)
    with pytest.warns(UserWarning, match="labelled 'Total'"):
        executor.add_table('x"; --', path)
    assert executor.distinct_values('x"; --', 'a"); DROP TABLE x; --', 5) == ["Total", "v"]
    sql = """SELECT day FROM "x""; --" WHERE day >= '2020-01-01'"""
    assert executor.execute(sql).output_value == [{"day": "2021-05-06"}]


def test_values_become_json():
    sql = "SELECT 1.5 a, DATE '2020-01-02' b, 1 / 0 c, 'hi'::BLOB d, {'x': [2::DECIMAL(3, 0)]} e"
    output = SQLExecutor().execute(sql)
    assert output.output_value == [{"a": 1.5, "b": "2020-01-02", "c": None, "d": "aGk=", "e": {"x": [2]}}]
    assert "infinite" in output.note


def test_closing_deletes_the_copies(sales_csv, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with SQLExecutor() as executor:
        executor.add_table("sales", sales_csv)
        assert os.listdir(tmp_path)
    assert not os.listdir(tmp_path)
    assert "closed" in executor.execute("FROM sales").text


@pytest.mark.parametrize(
    "options", [{"mode": "spark"}, {"max_rows": 0}, {"max_memory": "lots"}, {"timeout": -1}]
)
def test_a_bad_option_is_named(options):
    with pytest.raises(DefinitionError, match=next(iter(options))):
        SQLExecutor(**options)


@pytest.mark.parametrize(("module", "extra"), [("duck", "data"), ("server", "postgres")])
def test_a_missing_package_names_its_extra(monkeypatch, module, extra):
    monkeypatch.delitem(sys.modules, f"portact_actions.sql.{module}", raising=False)
    monkeypatch.setitem(sys.modules, "duckdb", None)
    monkeypatch.setitem(sys.modules, "sqlalchemy", None)
    with pytest.raises(MissingExtra, match=f"'{extra}' extra"):
        SQLExecutor(url="sqlite:///absent.db" if extra == "postgres" else None)


def test_importing_loads_no_engine_and_exiting_stops_a_query():
    code = """
import sys, portact_actions
print({'duckdb', 'sqlalchemy', 'pandas'} & set(sys.modules))
executor = portact_actions.SQLExecutor(timeout=0.2)
executor.invoke({'sql_query': 'SELECT max(hash(n)) FROM range(9999999999) t(n)'})
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
