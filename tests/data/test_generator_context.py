"""What the model is shown beyond names and types, and the second look at an empty result."""

from datetime import date

import pandas as pd
import pytest

from portact import LLM
from portact.errors import DefinitionError
from portact.testing import ScriptedModel, say
from portact_actions import SQLExecutor, SQLGeneratorAction, data_router
from portact_actions.generating import reply
from portact_actions.generating.joins import with_evident_keys
from portact_actions.generating.relevance import TableRanker
from portact_actions.sql.schema import Column, Table

SQL = "SELECT name FROM rivers"
HASH = "$2b$12$abcdefghijklmnopqrstuv"


@pytest.fixture
def model():
    with ScriptedModel([say(SQL)]) as model:
        yield model


@pytest.fixture
def llm(model):
    return LLM("gpt-4o", api_base=model.base_url, retries=0)


@pytest.fixture(scope="module")
def data():
    tables = {
        "rivers": {"name": "Rhône", "country_id": 1, "facts": '{"source": {"height": 2208}, "by": "Kim"}'},
        "countries": {"id": 1, "capital": "Paris", "year": 1958},
        "staff": {"login": "ada", "password_hash": "opensesame", "pin": 4921, "legacy": HASH},
    }
    with SQLExecutor("sqlite") as executor:
        for name, row in tables.items():
            executor.add_table(name, pd.DataFrame([row]))
        yield executor


def shown(model):
    return model.requests[-1].query


def test_keys_and_the_date_are_shown(llm, model, data):
    SQLGeneratorAction(llm, data, today=date(2031, 5, 4)).execute("rivers")
    for fact in ("REFERENCES countries(id)", "keys source.height, by", "Today: 2031-05-04", "'Rhône'"):
        assert fact in shown(model)
    assert "Kim" not in shown(model) and "'ada'" not in shown(model)


def test_a_secret_is_never_a_sample(llm, model, data):
    SQLGeneratorAction(llm, data).execute("The password hash, pin and legacy of the staff")
    assert "'ada'" in shown(model)
    assert not any(secret in shown(model) for secret in ("opensesame", "4921", HASH))


def test_embed_finds_a_table_by_its_meaning(llm, model, data):
    def embed(texts):
        return [[1.0, 0.0] if "staff" in text or "Qui" in text else [0.0, 1.0] for text in texts]

    SQLGeneratorAction(llm, data, embed=embed).execute("Qui travaille ici ?")
    assert "'ada'" in shown(model)


def test_a_joined_table_comes_before_the_rest():
    tables = [Table(f"log_{n}", None, (Column("line", "TEXT"),)) for n in range(150)]
    tables.append(Table("customers", None, (Column("id", "INT"),)))
    tables.append(Table("orders", None, (Column("customer_id", "INT"), Column("amount", "INT"))))
    ranked, concerned = TableRanker(None).rank(with_evident_keys(tables), "The largest amount")
    assert [table.name for table in ranked[:2]] == ["orders", "customers"]
    assert (len(ranked), concerned) == (152, ranked[:1])


def test_the_nearest_examples_are_shown(llm, model, data):
    examples = [{"question": "All rivers", "sql": SQL}, {"question": "Logins", "sql": "SELECT 12345"}]
    SQLGeneratorAction(llm, data, examples=examples).execute("Longest river")
    assert f"All rivers\n{SQL}" in shown(model) and "12345" not in shown(model)
    with pytest.raises(DefinitionError, match="Example 1 is incomplete"):
        SQLGeneratorAction(llm, data, examples=[{"question": "?"}])


def test_a_column_error_names_the_table_that_has_it(data):
    assert '"capital" is a column of "countries"' in data.check("SELECT r.capital FROM rivers r")


def test_an_empty_result_gets_a_second_look(llm, model, data):
    model.play([say(f"{SQL} WHERE name LIKE 'Q%'"), say(SQL)])
    result = data_router(llm, data).run("rivers")
    assert result.output == [{"name": "Rhône"}] and "rewritten" in result.native.note
    assert "found nothing" in shown(model)
    model.play([say(f"{SQL} WHERE name LIKE 'Q%'")])
    assert data_router(llm, data).run("rivers").output == []


def test_a_follow_up_is_shown_the_last_query(llm, model, data):
    router = data_router(llm, data)
    router.run("And by country?", history=router.run("List the rivers").messages)
    assert f"user: List the rivers\nassistant: {SQL}\n" in shown(model)


@pytest.mark.parametrize(
    "text",
    [
        f"{SQL};\n\nThis lists them.",
        f"{SQL}\n\nThis query lists them, and it's short.",
        f"{SQL}\nCette requête donne les noms.",
        f"{SQL}\n\n**Explanation:** it lists them.",
        f"Here is the query:\n\n{SQL.lower()}",
        f"Try\n```sql\nSELECT 1\n```\nor rather\n```sql\n{SQL}\n```\nwhich gives\n```\nRhône\n```",
        f"You can run `{SQL}` for that.",
        f"<sql>{SQL}</sql>",
        f"```sql\n{SQL}",
    ],
)
def test_sql_is_read_out_of_an_ordinary_reply(text):
    assert reply.read(text).sql.rstrip(";").lower() == SQL.lower()


@pytest.mark.parametrize(
    "sql", ["SELECT a,\nName as label\n\nFrom t\nWhere a is null", "SELECT ';\nThis is text' FROM t"]
)
def test_no_part_of_a_query_is_taken_for_prose(sql):
    assert reply.read(sql).sql == sql


def test_enums_capitals_and_intervals_on_postgres(llm, model, postgres):
    postgres.run("CREATE DATABASE parcels")
    with postgres.connect("parcels") as db:
        db.execute("""
            CREATE TYPE time_state AS ENUM ('Sent', 'Lost');
            CREATE TABLE "Parcel" ("State" time_state, "TookTime" interval, tags jsonb);
            INSERT INTO "Parcel" VALUES ('Sent', '1 mon 2 days', '{"size": 3}');
            GRANT SELECT ON "Parcel" TO reader
        """)
    model.play([say("SELECT TookTime FROM parcel WHERE State = 'sent'")])
    with SQLExecutor(url=postgres.url("reader", "parcels")) as executor:
        assert data_router(llm, executor).run("parcels").output == [{"TookTime": "1 mon 2 days"}]
    assert len(model.requests) == 1
    assert "ENUM('Sent', 'Lost')" in shown(model) and "keys size" in shown(model)
