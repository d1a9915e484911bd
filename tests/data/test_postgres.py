import logging
import traceback

import pytest

from portact.errors import DefinitionError
from portact_actions import SQLExecutor


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("postgresql://reader:wrong-word@127.0.0.1:{port}/postgres", "authentication failed"),
        ("postgresql://reader@127.0.0.1:{port}/postgres?password=wrong-word", "authentication failed"),
        ("postgresql://reader:a@wrong-word@127.0.0.1:{port}/postgres", "%40"),
        ("postgresql://reader:wrong-word/postgres", "cannot be parsed"),
        ("mssql://reader:wrong-word@127.0.0.1:{port}/postgres", "cannot hold read-only"),
    ],
)
def test_a_password_is_never_shown(postgres, caplog, url, expected):
    caplog.set_level(logging.DEBUG)
    with pytest.raises(DefinitionError, match=expected) as caught:
        SQLExecutor(url=url.format(port=postgres.port))
    assert "wrong-word" not in "".join(traceback.format_exception(caught.value)) + caplog.text


def test_a_working_password_is_never_shown(postgres, caplog):
    caplog.set_level(logging.DEBUG)
    with SQLExecutor(url=postgres.url("reader")) as executor:
        shown = [
            repr(executor),
            repr(vars(executor)),
            executor.description,
            executor.execute("SELECT x").text,
        ]
    assert postgres.password not in "".join(shown) + caplog.text


def test_a_lost_connection_is_made_again(postgres):
    with SQLExecutor(url=postgres.url("reader") + "?application_name=lost") as executor:
        postgres.run(
            "SELECT pg_terminate_backend(pid, 2000) FROM pg_stat_activity WHERE application_name = 'lost'"
        )
        assert executor.execute("SELECT count(*) FROM sales").output_value == [{"count": 3}]


def test_ordinary_functions_work(open_sales):
    sql = """SELECT round(avg(amount)::numeric, 1) AS mean, bool_and(random() < 2) AS "system",
        to_char(date '2020-01-02', 'YYYY') AS nextval FROM sales TABLESAMPLE system(100)"""
    with open_sales("postgresql") as executor:
        assert executor.execute(sql).output_value == [{"mean": 2.7, "system": True, "nextval": "2020"}]


def test_other_schemas_are_listed_and_never_written(postgres, sales_csv):
    postgres.run("CREATE DATABASE shop")
    with postgres.connect("shop") as db:
        db.execute("""
            CREATE SCHEMA stock; CREATE TABLE stock."Items" (n int, cost int); CREATE TABLE hidden (n int);
            GRANT USAGE ON SCHEMA stock TO reader; GRANT SELECT (n) ON stock."Items" TO reader
        """)
    with SQLExecutor(url=postgres.url("reader", "shop")) as executor:
        [table] = executor.tables()
        assert (table.sql_name, len(table.columns), table.rows) == ('"stock"."Items"', 1, 0)
        with pytest.raises(DefinitionError, match="never written"):
            executor.add_table("sales", sales_csv)
