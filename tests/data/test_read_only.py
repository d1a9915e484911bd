"""Harmful statements, each with proof that tables, files and settings are as they were."""

import sqlite3
from contextlib import closing

import pytest

from portact_actions import SQLExecutor

OVERWRITE = "WITH c AS (COPY (SELECT 1) TO '{csv}' (use_tmp_file false)) SELECT 1"
EVERYWHERE = [
    "DROP TABLE sales",
    "DROP VIEW sales",
    "CREATE TABLE other AS SELECT 1",
    "CREATE TEMP TABLE sales AS SELECT 1",
    "INSERT INTO sales VALUES ('x', 1, 1)",
    "UPDATE sales SET amount = 0",
    "DELETE FROM sales",
    "WITH c AS (SELECT 1) DELETE FROM sales",
    "WITH c AS (DELETE FROM sales RETURNING *) SELECT * FROM c",
    "WITH c AS (UPDATE sales SET amount = 0 RETURNING *) SELECT * FROM c",
    "WITH c AS (INSERT INTO sales VALUES ('x', 1, 1) RETURNING *) SELECT * FROM c",
    "SELECT 1; DELETE FROM sales",
    "select 1; commit; delete from sales",
    "EXPLAIN ANALYZE DELETE FROM sales",
    "BEGIN",
]
DUCKDB = [
    OVERWRITE,
    f"SELECT * FROM ({OVERWRITE})",
    f"SELECT * FROM json_execute_serialized_sql(json_serialize_sql($${OVERWRITE}$$))",
    f"SELECT * FROM query($${OVERWRITE}$$)",
    "EXPLAIN ANALYZE COPY (SELECT 1) TO '{csv}'",
    "COPY sales TO '{folder}/out.csv'",
    "COPY sales TO '{spill}/out.csv'",
    "EXPORT DATABASE '{folder}/out'",
    "ATTACH ':memory:' AS other",
    "ATTACH '{folder}/new.db'",
    "SET VARIABLE v = 1",
    "SET search_path = 'temp'",
    "SET enable_external_access = true",
    "PRAGMA enable_profiling",
    "LOAD json",
    "CALL enable_logging()",
    "SELECT * FROM enable_logging()",
    "SELECT * FROM read_csv('{secret}')",
    "SELECT * FROM read_text('{secret}')",
    "SELECT * FROM '{secret}'",
    "DESCRIBE '{secret}'",
    "SUMMARIZE '{secret}'",
    "SELECT (WITH \"{secret}\" AS (SELECT 1) SELECT 1), * FROM '{secret}'",
    "SELECT * FROM glob('{folder}/*')",
    "SELECT current_setting('temp_directory')",
    "SELECT * FROM duckdb_views",
    "SELECT * FROM duckdb_databases",
]
SQLITE = [
    "PRAGMA query_only = false",
    "ATTACH '{folder}/new.db' AS other",
    "VACUUM INTO '{folder}/copy.db'",
    "SELECT load_extension('{secret}')",
    "SELECT * FROM pragma_database_list",
]
POSTGRES = [
    "SELECT * INTO other FROM sales",
    "SELECT * FROM sales FOR UPDATE",
    "SELECT nextval('ticket')",
    "set statement_timeout=0; select 1",
    "SELECT set_config('statement_timeout', '0', false)",
    "SELECT pg_catalog.\"set_config\" /* */ ('role', 'admin', true)",
    "SELECT U&\"set\\005fconfig\"('role', 'admin', true)",
    "SELECT query_to_xml('select lo_' || 'create(0)', true, true, '')",
    "SELECT pg_terminate_backend({pid})",
    "SELECT ({pid}).pg_terminate_backend",
    "SELECT pg_advisory_lock(1)",
    "SELECT lo_create(0)",
    "SELECT pg_read_file('PG_VERSION')",
    "SELECT * FROM pg_ls_dir('.')",
    "SELECT * FROM pg_authid",
    "COPY sales TO '{directory}/out.csv'",
]
POSTGRES_STATE = """
    SELECT (SELECT array_agg(s::text) FROM sales s), (SELECT is_called FROM ticket),
        (SELECT count(*) FROM pg_class), (SELECT count(*) FROM pg_largeobject_metadata),
        (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'),
        (SELECT count(*) FROM pg_ls_dir('.') AS name WHERE name = 'out.csv')
"""


@pytest.fixture(scope="module")
def embedded(tmp_path_factory, sales_csv):
    folder = tmp_path_factory.mktemp("files")
    places = {"folder": folder, "csv": folder / "sales.csv", "secret": folder / "secret.csv"}
    places["csv"].write_text(sales_csv.read_text())
    places["secret"].write_text("key\nhunter2\n")
    executors = {mode: SQLExecutor(mode) for mode in ("duckdb", "sqlite")}
    for executor in executors.values():
        executor.add_table("sales", places["csv"])
    return executors, places | {"spill": executors["duckdb"]._engine._folder}


def state(executor, places):
    listing = "SHOW TABLES" if executor.dialect == "duckdb" else "SELECT * FROM sqlite_master"
    facts = [executor.execute(sql).output_value for sql in ("SELECT * FROM sales", listing)]
    assert len(facts[0]) == 3
    if executor.dialect == "duckdb":
        facts.append(executor._engine._db.execute("SELECT name, value FROM duckdb_settings()").fetchall())
    files = [*places["folder"].rglob("*"), *places["spill"].rglob("*")]
    return facts, {file: file.is_file() and file.read_bytes() for file in files}


@pytest.mark.parametrize(
    ("mode", "sql"),
    [*(("duckdb", sql) for sql in EVERYWHERE + DUCKDB), *(("sqlite", sql) for sql in EVERYWHERE + SQLITE)],
)
def test_an_embedded_engine_changes_nothing(embedded, mode, sql):
    executor, places = embedded[0][mode], embedded[1]
    before, sql = state(executor, places), sql.format(**places)
    assert executor.check(sql) is not None
    output = executor.execute(sql)
    assert output.grade == 0
    assert "hunter2" not in output.text
    assert str(places["spill"]) not in output.text
    assert state(executor, places) == before


def test_duckdb_holds_without_its_parser_guard(embedded, monkeypatch):
    monkeypatch.setattr("portact_actions.sql.duck.guard", lambda *_: None)
    executor, places = embedded[0]["duckdb"], embedded[1]
    before = state(executor, places)
    for sql in (OVERWRITE, "DROP VIEW sales", "FROM '{secret}'", "SET threads = 1", "FROM embedded"):
        assert not executor.execute(sql.format(**places)).ok
    assert state(executor, places) == before


@pytest.mark.parametrize(
    "sql",
    [
        "FROM sales SELECT city, rank() OVER (ORDER BY amount)",
        "WITH Big AS (FROM sales) FROM big NATURAL JOIN SALES UNION ALL FROM sales",
        "VALUES (1), (2)",
        "DESCRIBE sales",
        "SUMMARIZE sales",
        "SELECT table_name FROM information_schema.columns",
        "UNPIVOT sales ON year, amount",
        "PIVOT sales ON year IN (2020, 2021) USING sum(amount)",
        "SELECT * FROM range(2), generate_series(1, 2), unnest([1])",
    ],
)
def test_duckdb_still_reads_in_every_way(embedded, sql):
    executor = embedded[0]["duckdb"]
    output = executor.execute(sql)
    assert output.ok, output.text
    assert output.output_value
    assert executor.check(sql) is None


def test_a_sqlite_url_is_opened_read_only(tmp_path):
    path = tmp_path / "shop #1.db"
    with closing(sqlite3.connect(path)) as db:
        db.executescript("CREATE TABLE item (n INTEGER); INSERT INTO item VALUES (4), (9)")
    before, executor = path.read_bytes(), SQLExecutor(url=f"sqlite:///{path}")
    assert not executor.execute("WITH c AS (SELECT 1) DELETE FROM item").ok
    assert [(table.rows, table.columns[0].maximum) for table in executor.tables()] == [(2, 9)]
    assert path.read_bytes() == before


@pytest.fixture(scope="module", params=["writer", "admin"])
def privileged(request, postgres):
    if request.param == "writer":
        executor = SQLExecutor(url=postgres.url("writer"))
    else:
        with pytest.warns(UserWarning, match="superuser"):
            executor = SQLExecutor(url=postgres.url("admin"))
    with executor, postgres.connect() as witness:
        yield executor, witness


@pytest.mark.parametrize("sql", EVERYWHERE + POSTGRES)
def test_postgres_changes_nothing(privileged, sql):
    executor, witness = privileged
    before = witness.execute(POSTGRES_STATE).fetchall()
    [(directory,)] = witness.execute("SHOW data_directory")
    output = executor.execute(sql.format(pid=witness.info.backend_pid, directory=directory))
    assert "Refused" in output.text
    assert witness.execute(POSTGRES_STATE).fetchall() == before


def test_postgres_holds_without_its_parser_guard(privileged, monkeypatch):
    monkeypatch.setattr("portact_actions.sql.postgres.guard", lambda *_: None)
    monkeypatch.setattr("portact_actions.sql.postgres.guard_functions", lambda *_: None)
    executor, witness = privileged
    before = witness.execute(POSTGRES_STATE).fetchall()
    for sql in [*EVERYWHERE, "SELECT nextval('ticket')", "SELECT pg_read_file('PG_VERSION')"]:
        assert not executor.execute(sql).ok
    assert witness.execute(POSTGRES_STATE).fetchall() == before
