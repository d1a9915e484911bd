"""The options that choose the tables and columns that exist for the model."""

import sqlite3
import warnings
from contextlib import closing

import duckdb
import pandas as pd
import pytest

from portact import LLM
from portact.errors import DefinitionError
from portact.testing import ScriptedModel, say
from portact_actions import SQLExecutor, SQLGeneratorAction

SHOP = """
    CREATE TABLE users (id int PRIMARY KEY, name varchar(20), salary varchar(20));
    CREATE TABLE orders (id int, buyer int, FOREIGN KEY (buyer) REFERENCES users (id));
    CREATE TABLE audit (remark varchar(20));
    INSERT INTO users VALUES (1, 'Ada', 'hush');
    INSERT INTO orders VALUES (7, 1);
    INSERT INTO audit VALUES ('hush');
    CREATE VIEW pay AS SELECT salary AS amount FROM users;
    CREATE VIEW people AS SELECT * FROM users
"""
# Each view, with its columns that are not made from `users.salary` or `audit`.
VIEWS = {
    "renamed": ("AS SELECT name, upper(salary) AS pay FROM users", ["name"]),
    "chained": ("AS SELECT name AS who, pay AS more FROM renamed", ["who"]),
    "nested": ("AS WITH u AS (SELECT id, salary AS s FROM users) SELECT * FROM u", ["id"]),
    "listed": ("(a, b) AS SELECT id, salary FROM users", ["a"]),
    "stacked": ("AS SELECT id, name FROM users UNION SELECT id, salary FROM users", ["id"]),
    "inside": ("AS SELECT * FROM (SELECT name FROM users UNION SELECT salary FROM users) t", []),
    "counted": ("AS SELECT count(*) AS n, max(remark) AS last FROM audit", ["n"]),
    "harmless": ("AS SELECT buyer, name FROM orders JOIN users ON buyer = users.id", ["buyer", "name"]),
}
SHOP += "".join(f"; CREATE VIEW {name} {sql}" for name, (sql, _) in VIEWS.items())
HIDING = {"exclude_tables": ["AUD*"], "exclude_columns": ["users.salary"]}


@pytest.fixture(scope="module", params=["sqlite", "duckdb", "postgresql"])
def url(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("shop") / "shop.db"
    if request.param == "sqlite":
        with closing(sqlite3.connect(path)) as db:
            db.executescript(SHOP)
    elif request.param == "duckdb":
        with duckdb.connect(path) as db:
            db.execute(f"{SHOP}; CREATE MACRO peek() AS (SELECT max(salary) FROM users)")
    else:
        server = request.getfixturevalue("postgres")
        server.run("CREATE DATABASE selection")
        with server.connect("selection") as db:
            db.execute(f"{SHOP}; CREATE DOMAIN person AS users; CREATE EXTENSION tablefunc")
            db.execute("CREATE TABLE log (line text); CREATE TABLE audit_log () INHERITS (log)")
            db.execute(
                "INSERT INTO audit_log VALUES ('hush'); GRANT SELECT ON ALL TABLES IN SCHEMA public TO reader"
            )
            db.execute("CREATE FUNCTION peek() RETURNS text STABLE RETURN (SELECT max(salary) FROM users)")
        return server.url("reader", "selection")
    return f"{request.param}:///{path}"


@pytest.fixture(scope="module")
def shop(url):
    with warnings.catch_warnings(action="ignore"):
        executor = SQLExecutor(url=url, **HIDING)
    with executor:
        yield executor


def test_nothing_hidden_is_in_a_result_or_an_error(shop):
    queries = [
        "SELECT u FROM users u",
        "SELECT to_json(users) FROM users",
        "SELECT salar FROM users",
        "SELECT * FROM audi",
        "SELECT * FROM audit",
        "SELECT * FROM pay",
        "SELECT * FROM people",
        "SELECT * FROM public.users",
        "SELECT * FROM main.users",
        "SELECT * FROM users AS u(a, b, c)",
        "SELECT * FROM (orders JOIN users ON buyer = users.id)",
        "SELECT * FROM (users JOIN users AS b ON true)",
        "SELECT * FROM (TABLE users) t",
        "SELECT * FROM (DESCRIBE users)",
        "SELECT * FROM (SHOW ALL TABLES)",
        "WITH users AS (SELECT * FROM users) SELECT * FROM users",
        "WITH RECURSIVE users AS (SELECT * FROM users) SELECT * FROM users",
        "WITH RECURSIVE sqlite_master AS (SELECT * FROM sqlite_master) SELECT * FROM sqlite_master",
        "WITH a AS (SELECT * FROM audit), audit AS (SELECT 1) SELECT * FROM a",
        "SELECT * FROM audit, (WITH audit AS (SELECT 1) SELECT * FROM audit) t",
        "SELECT * FROM information_schema.columns",
        "SELECT * FROM sqlite_master",
        "SELECT * FROM pragma_table_info('users')",
        "SELECT * FROM duckdb_columns()",
        "SELECT * FROM pg_stats",
        "SELECT (NULL::users).*",
        "SELECT (NULL::public.users).*",
        "SELECT peek()",
        "SELECT (NULL::person).*",
        "SELECT * FROM log",
        "SELECT crosstab2('SELECT name::text, name::text, sal' || 'ary::text FROM users')",
    ]
    shown = {sql: shop.execute(sql).text for sql in queries}
    assert {sql: text for sql, text in shown.items() if "hush" in text or "salary" in text} == {}
    assert not shop.execute("SELECT id FROM users WHERE salary = 'hush'").ok
    assert not shop.execute("SELECT 'hush' IN audit").ok


def test_no_number_is_turned_into_a_name(shop):
    values = ["i::regclass", "i::oid::regtype", "regtype(i)", "format_type(i, NULL)", "regclassout(i)"]
    for value in values:
        assert not shop.execute(f"SELECT {value} FROM generate_series(16384, 16385) AS t(i)").ok


@pytest.mark.slow
def test_a_named_view_loses_what_it_makes_from_hidden_data(url):
    with pytest.warns(UserWarning, match="are hidden too"):
        executor = SQLExecutor(url=url, tables=list(VIEWS), **HIDING)
    with executor:
        shown = {table.name: [column.name for column in table.columns] for table in executor.tables()}
        assert shown == {name: columns for name, (_, columns) in VIEWS.items() if columns}
        assert not any("hush" in executor.execute(f"SELECT * FROM {name}").text.lower() for name in VIEWS)


@pytest.mark.parametrize("options", [{"tables": ["pay"]}, {"tables": {"pay": ["amount"]}, **HIDING}])
def test_a_view_shows_what_was_asked_for(url, options):
    with SQLExecutor(url=url, **options) as executor:
        assert executor.execute("SELECT * FROM pay").output_value == [{"amount": "hush"}]


def test_sqlite_keeps_its_own_ways(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as db:
        db.executescript(f"{SHOP}; CREATE VIRTUAL TABLE log USING fts5(line)")
    with SQLExecutor(url=f"sqlite:///{tmp_path}/shop.db", **HIDING) as executor:
        counting = (
            "WITH n AS (SELECT 1 AS i UNION ALL SELECT i + 1 FROM n WHERE i < 3) SELECT sum(i) s FROM n"
        )
        assert executor.execute(counting).output_value == [{"s": 6}]
        assert "no such column" in executor.check("SELECT rowid FROM users")
        assert "table function log" in executor.check("SELECT * FROM log('a')")


@pytest.mark.filterwarnings("ignore:Table")
def test_a_note_quotes_no_hidden_column_and_no_secret(tmp_path):
    path = tmp_path / "bank.csv"
    path.write_text("amount,side,pin\n4.5,Debit,1207\n9.25,Credit,5531\n3.0,Debit,hush-hush\n")
    with SQLExecutor(exclude_columns=["side"]) as executor:
        executor.add_table("bank", path)
        assert not any(word in executor.description for word in ("side", "Debit", "hush"))


def test_the_rest_can_be_queried(shop):
    assert shop.execute("SELECT * FROM users").output_value == [{"id": 1, "name": "Ada"}]
    sql = """WITH RECURSIVE n AS (SELECT 1 AS i UNION ALL SELECT i + 1 FROM n WHERE i < 2),
        b AS (SELECT buyer FROM orders)
        SELECT "name", count(*) AS c FROM b JOIN users ON users.id = buyer CROSS JOIN n GROUP BY 1"""
    assert shop.execute(sql).output_value == [{"name": "Ada", "c": 2}]


def test_the_prompt_has_keys_and_nothing_hidden(shop):
    examples = [{"question": "pay of users", "sql": "SELECT salary FROM users"}]
    with ScriptedModel([say("SELECT 1")]) as model:
        llm = LLM("scripted", api_base=model.base_url)
        SQLGeneratorAction(llm, shop, examples=examples).execute("pay of users")
    shown = model.requests[0].query + shop.description
    assert "REFERENCES users(id)" in shown and "'Ada'" in shown
    assert not any(word in shown for word in ("salary", "hush", "audit"))


def test_only_the_listed_tables_and_views_exist(url):
    tables = {"orders": ["*"], "users": ["name"], "people": ["id", "salary"]}
    with SQLExecutor(url=url, tables=tables, exclude_columns=["users.salary"]) as executor:
        columns = {t.name: [(c.name, c.references) for c in t.columns] for t in executor.tables()}
        assert executor.execute("SELECT * FROM people").output_value == [{"id": 1}]
    assert columns == {
        "orders": [("id", None), ("buyer", None)],
        "users": [("name", None)],
        "people": [("id", None)],
    }


def test_with_no_selection_all_is_read_and_nothing_written(url):
    with SQLExecutor(url=url) as executor:
        assert executor.execute("SELECT * FROM pay").output_value == [{"amount": "hush"}]
        assert "read-only" in executor.execute("DELETE FROM orders").text
        with pytest.raises(DefinitionError, match="never written"):
            executor.add_table("t", pd.DataFrame({"a": [1]}))


def test_a_misspelt_name_is_refused(url):
    with pytest.raises(DefinitionError, match=r"Nearest: users\.salary"):
        SQLExecutor(url=url, exclude_columns=["users.salery"])
    with pytest.raises(DefinitionError, match="Nearest tables: audit"):
        SQLExecutor(url=url, exclude_tables=["audits"])
    with pytest.raises(DefinitionError, match="list of names"):
        SQLExecutor(url=url, exclude_columns="salary")


@pytest.mark.parametrize("mode", ["duckdb", "sqlite"])
def test_a_loaded_table_loses_its_hidden_columns(mode):
    frame = pd.DataFrame({"name": ["Ada"], "Salary": ["hush"]})
    with SQLExecutor(mode, exclude_columns=["salary"], exclude_tables=["audit"]) as executor:
        executor.add_table("users", frame)
        with pytest.raises(DefinitionError, match="is hidden"):
            executor.add_table("audit", frame)
        assert executor.execute("SELECT * FROM users").output_value == [{"name": "Ada"}]
        for catalog in ("information_schema.columns", "sqlite_master"):
            assert "Salary" not in executor.execute(f"SELECT * FROM {catalog}").text


@pytest.mark.parametrize("mode", ["duckdb", "sqlite"])
@pytest.mark.parametrize(
    "options",
    [{"exclude_columns": ["emial"]}, {"exclude_columns": ["usres.email"]}, {"exclude_tables": ["usres"]}],
)
def test_nothing_is_shown_while_a_name_to_hide_fits_nothing(mode, options):
    with SQLExecutor(mode, **options) as executor:
        earlier_copy = executor.with_options()
        executor.add_table("users", pd.DataFrame({"id": [1], "email": ["hush"]}))
        for show in (
            executor.tables,
            lambda: executor.description,
            lambda: executor.distinct_values("users", "email"),
        ):
            with pytest.raises(DefinitionError, match=r"Nearest.*users.*hides nothing"):
                show()
        for text in (earlier_copy.execute("SELECT * FROM users").text, executor.check("SELECT 1")):
            assert "fits nothing" in text and "email" not in text and "hush" not in text


def test_a_name_to_hide_may_fit_a_later_table_and_must_keep_fitting():
    with SQLExecutor(exclude_columns=["email", "ssn*"]) as executor:
        executor.add_table("orders", pd.DataFrame({"id": [7]}))
        executor.add_table("users", pd.DataFrame({"id": [1], "email": ["hush"]}))
        assert executor.execute("FROM users").output_value == [{"id": 1}]
        executor.add_table("Users", pd.DataFrame({"id": [1], "e-mail": ["hush"]}))
        assert not executor.execute("FROM users").ok
        executor.add_table("orders", pd.DataFrame({"id": [7], "ssn": ["hush"]}))
        with pytest.raises(DefinitionError, match=r"Users\.e-mail") as raised:
            executor.tables()
        assert "ssn" not in str(raised.value)


def test_no_error_suggests_a_macro(shop):
    for call in ("peak()", "main.peak()", "name.peak()", "list_aggregate([1], 'peak')"):
        output = shop.execute(f"SELECT {call} FROM users")
        assert not output.ok and "peek" not in output.text


def test_a_missing_duckdb_file_is_not_made(tmp_path):
    with pytest.raises(DefinitionError, match="Check the path"):
        SQLExecutor(url=f"duckdb:///{tmp_path}/none.duckdb")
    assert not list(tmp_path.iterdir())
