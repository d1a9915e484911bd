"""Queries that take a column from the wrong table, or compare a key with a name."""

import json
import sys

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
