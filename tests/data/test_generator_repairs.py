"""Queries that take a column from the wrong table, or compare a key with a name."""

import json
import sqlite3
import sys
from contextlib import closing

import pandas as pd
import pytest

from portact import LLM
from portact.testing import ScriptedModel, say
from portact_actions import SQLExecutor, SQLGeneratorAction

TABLES = {
    "authors": {"id": [1, 2, 3], "name": ["Ada Roy", "Bo Li", "Cy Ure"], "born": [1950, 1960, 1970]},
    "presses": {
        "code": ["AX", "BQ", "CZ"],
        "name": ["Axe", "Bouquet", "Czar"],
        "city": ["Ede", "Ulm", "Ath"],
    },
    "books": {
        "id": [10, 11, 12, 13],
        "title": ["Dawn", "Noon", "Dusk", "Night"],
        "author_id": [1, 1, 2, 2],
        "press": ["AX", "BQ", "CZ", "AX"],
        "Page count": [100, 200, 300, 400],
    },
    "loans": {
        "book_id": [10, 10, 12, 12],
        "days": [3, 4, 5, 6],
        "lent": ["AX", "BQ", "CZ", "AX"],
        "back": ["AX", "CZ", "BQ", "BQ"],
    },
}
JOINED = "FROM books b JOIN authors a ON b.author_id = a.id"


@pytest.fixture(scope="module", params=["duckdb", "sqlite"])
def executor(request):
    with SQLExecutor(request.param) as executor:
        for name, columns in TABLES.items():
            executor.add_table(name, pd.DataFrame(columns))
        yield executor


def generate(executor, sql):
    """The generator's output when the model insists on `sql`, and how often the model was asked."""
    with ScriptedModel([say(sql)]) as model:
        llm = LLM("gpt-4o", api_base=model.base_url, retries=0)
        return SQLGeneratorAction(llm, executor).execute("A question"), len(model.requests)


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("SELECT books.title FROM books b WHERE b.id = 10", [("Dawn",)]),
        (f"SELECT b.name {JOINED} WHERE a.title = 'dusk'", [("Bo Li",)]),
        ("SELECT a.name FROM books b JOIN authors a ON b.id = a.author_id WHERE b.id = 12", [("Bo Li",)]),
        ("SELECT id FROM books WHERE born = 1960", [(12,), (13,)]),
        ("SELECT SUM(Page_count) FROM books WHERE born = 1960", [(700,)]),
        ("SELECT COUNT(*) FROM books WHERE name = 'bouquet'", [(1,)]),
        ("SELECT presses.name FROM books WHERE title = 'Dusk'", [("Czar",)]),
        ("SELECT title FROM authors WHERE name = 'Bo Li'", [("Dusk",), ("Night",)]),
        (
            "SELECT name FROM authors WHERE id IN (SELECT author_id FROM books WHERE city = 'Ulm')",
            [("Ada Roy",)],
        ),
        ("SELECT DISTINCT book_id FROM loans x JOIN loans y ON x.book_id = y.book_id", [(10,), (12,)]),
        ("SELECT title FROM books WHERE press = 'Bouquet'", [("Noon",)]),
        ("SELECT title FROM books WHERE press NOT IN ('axe', 'Bouquet')", [("Dusk",)]),
        ("SELECT title FROM books WHERE author_id = 'Bo Li'", [("Dusk",), ("Night",)]),
        ("SELECT title FROM books WHERE press <> 'Axe'", [("Dusk",), ("Noon",)]),
        ("select title from books where not press='Axe' and press!='Czar'", [("Noon",)]),
        ("SELECT COUNT(*) FROM books WHERE born IS NOT NULL", [(4,)]),
        ("SELECT a.born, a.born + 1 FROM books b WHERE b.id = 10", [(1950, 1951)]),
        ('SELECT SUM("Page count" * born) FROM books WHERE id = 10', [(195000,)]),
        (
            "SELECT name, COUNT(title) FROM authors GROUP BY name",
            [("Ada Roy", 2), ("Bo Li", 2), ("Cy Ure", 0)],
        ),
        ("SELECT city FROM presses WHERE code = 'Czar'", [("Ath",)]),
    ],
)
def test_a_mistake_with_one_reading_is_repaired_without_the_model(executor, sql, expected):
    output, requests = generate(executor, sql)
    rows = executor.execute(output.output_value).output_value
    assert (sorted(tuple(row.values()) for row in rows), requests) == (expected, 1)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT name FROM books",  # Of the author, or of the press?
        "SELECT city FROM loans",  # Where it was lent, or given back?
        f"SELECT id {JOINED}",
        f"SELECT presses.name {JOINED}",
        "SELECT SUM(born) FROM authors WHERE title <> ''",  # A join would count an author for each book.
        "SELECT SUM(born), title FROM authors GROUP BY title",
        "SELECT book_id FROM loans x LEFT JOIN loans y ON x.book_id = y.book_id",
        "SELECT days FROM loans l JOIN presses p ON l.press = p.code",
        "SELECT * FROM books WHERE born = 1960",
        "SELECT name FROM books WHERE city = 'Ulm'",
        "SELECT p.name FROM books WHERE a.name = 'Bo Li'",
        f"SELECT a.name, p.name {JOINED}",
        "SELECT SUM(born) FROM books",
        "SELECT name, SUM(born) FROM books WHERE name = 'Bo Li' GROUP BY name",
        "SELECT SUM(born) FROM (SELECT born, title FROM authors) AS pairs",
        "SELECT title, RANK() OVER (ORDER BY born) FROM authors",
        "SELECT title AS name, born FROM books WHERE name = 'Dawn'",
        "SELECT b.title FROM books b JOIN authors a ON b.title = a.surname",
        "SELECT 1 FROM authors a WHERE EXISTS (SELECT 1 FROM books b WHERE b.id > a.id AND b.born > 1955)",
        "WITH authors AS (SELECT 1 AS id, 0 AS born) SELECT born FROM books",
        "SELECT born FROM (SELECT id FROM books) AS some_books",
        "WITH books AS (SELECT 1 AS author_id) SELECT born FROM books",
    ],
)
def test_a_mistake_with_several_readings_goes_back_to_the_model(executor, sql):
    output, requests = generate(executor, sql)
    assert (output.grade, requests) == (0, 2)


@pytest.mark.parametrize(
    "sql",
    [
        "select  title from books where press = 'AX'",
        "select  title from books where author_id = '2'",
        "select  title from books where press = 'Ulm'",  # A city is not the name of a press.
        "with presses as (select 'AX' code, 'Czar' as name) select id from books where press = 'Czar'",
        "select  count(*) as press from books group by books.press",
        "select  name from authors a where exists (select 1 from books where author_id = a.id and born > 0)",
    ],
)
def test_any_other_valid_query_keeps_its_text(executor, sql):
    assert generate(executor, sql)[0].output_value == sql


def test_without_the_parser_the_model_is_asked_again(executor, monkeypatch):
    monkeypatch.setitem(sys.modules, "portact_actions.generating.rewriting", None)
    output, requests = generate(executor, "SELECT books.title FROM books b")
    assert (output.grade, requests) == (0, 2)


def test_rows_of_nothing_but_aggregates_get_their_grouping_column(executor):
    output, _ = generate(executor, "SELECT COUNT(*) AS n FROM books GROUP BY author_id ORDER BY 1, author_id")
    assert executor.execute(output.output_value).output_value == [
        {"n": 2, "author_id": 1},
        {"n": 2, "author_id": 2},
    ]


def test_a_value_in_the_wrong_column_is_traced_to_its_own_and_the_query_is_not_shown_again(executor):
    with ScriptedModel([say("SELECT id FROM books WHERE title = 'Ulm'")]) as model:
        SQLGeneratorAction(LLM("gpt-4o", api_base=model.base_url), executor).execute("A question")
    assert "That is a value of presses.city." in model.requests[1].query
    assert "title = 'Ulm'" not in json.dumps(model.requests[1].messages)


FIRM = """
    CREATE TABLE teams (id int UNIQUE, label text, floor int);
    INSERT INTO teams VALUES (1, 'Red', 3), (2, 'Blue', 4), (NULL, 'Gone', 5);
    CREATE TABLE desks (site int, nr int, title text, width int, PRIMARY KEY (site, nr));
    INSERT INTO desks VALUES (1, 10, 'Oak', 80), (2, 10, 'Elm', 90), (2, 50, 'Ash', 70);
    CREATE TABLE grades (code varchar(9) PRIMARY KEY, grade_name text);
    INSERT INTO grades VALUES ('top', 'First'), ('g2', 'Top'), ('g3', 'Low');
    CREATE TABLE staff (
        id int PRIMARY KEY, name text, pay int, boss int, team int, site int, desk int, grade varchar(9),
        FOREIGN KEY (boss) REFERENCES staff (id), FOREIGN KEY (team) REFERENCES teams (id),
        FOREIGN KEY (site, desk) REFERENCES desks (site, nr), FOREIGN KEY (grade) REFERENCES grades (code)
    );
    INSERT INTO staff VALUES (1, 'Ann', 10, NULL, 1, 1, 10, 'g2');
    INSERT INTO staff VALUES (2, 'Bob', 20, 1, 2, 2, 10, 'g3'), (3, 'Cat', 40, 1, NULL, 2, 50, 'g3');
    CREATE TABLE trips (who int, km int, FOREIGN KEY (who) REFERENCES staff (id));
    INSERT INTO trips VALUES (1, 5), (1, 6);
    CREATE TABLE prizes (who int, worth int, FOREIGN KEY (who) REFERENCES staff (id));
    INSERT INTO prizes VALUES (1, 7), (1, 8)
"""
FIRM_ANSWERS = [
    ("SELECT SUM(pay) FROM staff WHERE floor = 3 OR pay = 40", [(50,)]),
    ("SELECT name FROM staff WHERE floor IS NULL", [("Cat",)]),
    ("SELECT name, floor FROM staff ORDER BY pay", [("Ann", 3), ("Bob", 4), ("Cat", None)]),
    ("SELECT COUNT(*) FROM staff s LEFT JOIN trips t ON t.who = s.id WHERE floor > 0 OR pay > 0", [(4,)]),
    ("SELECT name FROM staff WHERE team NOT IN ('Red', 'Gone')", [("Bob",)]),
    ("SELECT name FROM staff WHERE boss = 'Ann' ORDER BY 1", [("Bob",), ("Cat",)]),
    ("SELECT name FROM staff WHERE grade = 'top'", []),  # It is a key, though nobody has it.
    ("SELECT SUM(pay) FROM staff GROUP BY grade ORDER BY 1", [(10, "g2"), (60, "g3")]),
]


@pytest.fixture(scope="module")
def firm_url(tmp_path_factory):
    path = tmp_path_factory.mktemp("firm") / "firm.db"
    with closing(sqlite3.connect(path)) as db:
        db.executescript(FIRM)
    return f"sqlite:///{path}"


@pytest.fixture(scope="module")
def firm(firm_url):
    with SQLExecutor(url=firm_url) as executor:
        yield executor


def answer(executor, sql):
    output, _ = generate(executor, sql)
    assert output.grade == 2, output.text
    return [tuple(row.values()) for row in executor.execute(output.output_value).output_value]


@pytest.mark.parametrize(("sql", "expected"), FIRM_ANSWERS)
def test_a_repair_allows_for_null_and_unused_keys(firm, sql, expected):
    assert answer(firm, sql) == expected


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT e.name, m.name FROM staff e",
        "SELECT SUM(km) FROM staff s JOIN prizes p ON p.who = s.id",
        "SELECT km, total(pay) FROM staff GROUP BY km",
        "SELECT km, worth FROM staff",
        "SELECT label FROM teams WHERE floor NOT IN (SELECT s.floor FROM staff s)",
        "SELECT name FROM staff WHERE desk = 'Oak'",  # Its number is that of a desk at another site too.
        "SELECT width FROM desks WHERE nr = 'Oak'",
    ],
)
def test_declared_keys_that_leave_a_doubt_repair_nothing(firm, sql):
    output, _ = generate(firm, sql)
    assert output.grade == 0 or output.output_value == sql


def test_the_visible_half_of_a_composite_key_joins_nothing(firm_url):
    with SQLExecutor(url=firm_url, exclude_columns=["site"]) as executor:
        assert generate(executor, "SELECT SUM(pay) FROM staff WHERE width > 0")[0].grade == 0


@pytest.mark.parametrize("hidden", [{"exclude_tables": ["teams"]}, {"exclude_columns": ["label", "floor"]}])
@pytest.mark.parametrize("sql", ["SELECT floor FROM staff", "SELECT name FROM staff WHERE team = 'Red'"])
def test_no_repair_reaches_what_is_hidden(firm_url, hidden, sql):
    with SQLExecutor(url=firm_url, **hidden) as executor, ScriptedModel([say(sql)]) as model:
        output = SQLGeneratorAction(LLM("gpt-4o", api_base=model.base_url), executor).execute("A question")
    assert output.grade == 0 or output.output_value == sql
    assert "label" not in output.text + json.dumps([request.messages for request in model.requests])


@pytest.mark.parametrize(
    "selected", ["cast(pay AS numeric) / 4", "0x10 + pay", "cast('2020-05-06' AS date)", "substr(name,2)"]
)
def test_a_repair_keeps_the_other_values_and_names(firm, selected):
    output, _ = generate(firm, f"SELECT {selected} FROM staff WHERE team = 'Red'")
    expected = firm.execute(f"SELECT {selected} FROM staff WHERE team = 1")
    assert firm.execute(output.output_value).output_value == expected.output_value


def test_a_field_or_a_variable_is_not_taken_for_a_column():
    with SQLExecutor() as executor:
        executor.add_table("presses", pd.DataFrame(TABLES["presses"]))
        executor.add_table("shops", pd.DataFrame({"press_code": ["AX"], "site": [{"city": "Rome"}]}))
        for field in ("site.city", "s.site.city"):
            sql = f"SELECT {field}, shops.press_code FROM shops s"
            assert answer(executor, sql) == [("Rome", "AX")]
        assert answer(executor, "SELECT [city FOR city IN [1]], shops.press_code FROM shops s") == [
            ([1], "AX")
        ]


@pytest.mark.parametrize(
    "selected",
    ["var_map(1)", "date_trunc()", "(" * 200 + "born" + ")" * 200, "born" + " + 1" * 900],
    ids=["map", "date", "deep", "long"],
)
def test_odd_sql_raises_nothing(executor, selected):
    assert generate(executor, f"SELECT {selected} FROM books")[0].grade in (0, 2)


@pytest.mark.parametrize("name", ["order", "Mes équipes", 'a"b.c'])
def test_a_table_with_an_odd_name_is_joined_and_looked_up(tmp_path, name):
    quoted = '"' + name.replace('"', '""') + '"'
    with closing(sqlite3.connect(tmp_path / "odd.db")) as db:
        db.executescript(FIRM.replace("teams", quoted))
    with SQLExecutor(url=f"sqlite:///{tmp_path}/odd.db") as executor:
        assert answer(executor, "SELECT name, floor FROM staff WHERE team = 'Red'") == [("Ann", 3)]
