"""`SQLGeneratorAction`: what the model is shown, and what becomes of its reply."""

import asyncio
import copy
import json

import pandas as pd
import pytest

from portact import LLM
from portact.errors import DefinitionError
from portact.testing import Reply, ScriptedModel, say
from portact_actions import SQLExecutor, SQLGeneratorAction

GOOD = "SELECT city, amount FROM sales"
PLACES = [
    *["Côte d'Ivoire", "Sénégal", "Korea, Rep.", "Sudan", "South Sudan", "Morocco", "San Marino", "China"],
    *["Chile", "Estonia", "Москва", "東京", *(f"Zone {n}" for n in range(500))],
]


@pytest.fixture
def model():
    with ScriptedModel([say(GOOD)]) as model:
        yield model


@pytest.fixture
def llm(model):
    return LLM("gpt-4o", api_base=model.base_url, retries=0)


@pytest.fixture(scope="module")
def data(open_sales):
    with open_sales("duckdb") as executor:
        codes = ["EST", "DE", *(f"X{n}" for n in range(len(PLACES) - 2))]
        places = {"place": PLACES, "code": codes, "grade": "C", "Date d'achat": 1, "Unit price": 2.5}
        executor.add_table("places", pd.DataFrame(places))
        yield executor


@pytest.fixture
def generator(llm, data):
    return SQLGeneratorAction(llm, data)


def shown(model):
    return model.requests[-1].query


def test_the_model_sees_dialect_types_ranges_notes_and_values(llm, model, executor):
    output = SQLGeneratorAction(llm, executor).execute(query="Sales in OSLO")
    assert (output.grade, output.output_value, len(model.requests)) == (2, GOOD, 1)
    assert executor.dialect in model.requests[0].messages[0]["content"].lower()
    for fact in ("sales", "Sales by city", "2020 to 2022", "1.5 to 4", "'Lyon', 'Oslo'", "city = 'Oslo'"):
        assert fact in shown(model)
    assert f"year {executor.tables()[0].columns[1].type}" in shown(model)


@pytest.mark.parametrize(
    ("question", "hint"),
    [
        ("PIB de la cote d\u2019ivoire", "place = 'Côte d''Ivoire'"),
        ("SENEGAL or china?", "place IN ('China', 'Sénégal')"),
        ("Quel est le PIB du Maroc ?", "place = 'Morocco'"),
        ("Et la Chine ?", "place = 'China'"),
        ("korea", "place = 'Korea, Rep.'"),
        ("south sudan", "place = 'South Sudan'"),
        ("Estonai", "place = 'Estonia'"),
        ("zone 417", "place = 'Zone 417'"),
        ("EST", "code = 'EST'"),
        ("МОСКВА", "place = 'Москва'"),  # noqa: RUF001
        ("東京の人口", "place = '東京'"),
        ("Combien de zones ?", None),
    ],
)
def test_stored_values_that_resemble_the_question_are_shown(generator, model, question, hint):
    generator.execute(question)
    lines = [line for line in shown(model).splitlines() if line.startswith("Stored values: ")]
    assert lines == ([f"Stored values: {hint}"] if hint else [])


def test_only_the_end_of_the_prompt_follows_the_question(generator, model):
    generator.execute("places in China")
    generator.execute("sales in Oslo")
    first, second = (request.text.rpartition("\n\n")[0] for request in model.requests)
    assert first == second and "CREATE TABLE places" in first


def test_a_replaced_table_is_read_again(llm, model):
    with SQLExecutor() as executor:
        generator = SQLGeneratorAction(llm, executor)
        for city in ("Lyon", "Lima"):
            executor.add_table("sales", pd.DataFrame({"city": [city], "amount": [1]}))
            generator.execute("lyon or lima")
            assert f"Stored values: city = '{city}'\n" in shown(model)


def test_a_large_schema_keeps_what_the_question_names(llm, model):
    model.play([say("SELECT 1")])
    frame = pd.DataFrame({f"measure_{n:03}": [1] for n in range(200)})
    with SQLExecutor("sqlite") as executor:
        for name in [*(f"t{n}" for n in range(7)), "whales"]:
            executor.add_table(name, frame)
        SQLGeneratorAction(llm, executor).execute("measure 150 of the whales")
    assert len(shown(model)) < 16_000
    assert all(text in shown(model) for text in ("CREATE TABLE whales", "measure_150", "Other tables: t"))


@pytest.mark.parametrize(
    "text",
    [
        f"```sql\n{GOOD}\n```",
        f"Here it is:\n```\n{GOOD}\n```\nEnjoy.",
        f"The query is: {GOOD}",
        f"Answer: {GOOD}",
        f"<think>SELECT what?</think>\n{GOOD}",
        json.dumps({"sql": GOOD, "answer": "Here."}),
        f"```json\n{json.dumps({'sql': GOOD})}\n```",
    ],
)
def test_sql_is_found_in_any_wrapping(generator, model, text):
    model.play([say(text)])
    output = generator.execute("sales")
    assert (output.grade, output.output_value) == (2, GOOD)


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("Answer: Hello!", "Hello!"),
        ("With pleasure (ask away).", "With pleasure (ask away)."),
        ("Answer: Select a city first.", "Select a city first."),
        ('{"sql": null, "answer": "Hello!"}', "Hello!"),
    ],
)
def test_text_is_grade_one(generator, model, text, answer):
    model.play([say(text)])
    output = generator.execute("Hi")
    assert (output.grade, output.output_value, len(model.requests)) == (1, answer, 1)


def test_a_faulty_query_is_repaired_once(llm, model, executor):
    model.play([say("SELECT amout FROM sales"), say(GOOD)])
    output = asyncio.run(SQLGeneratorAction(llm, executor).ainvoke({"query": "sales"}))
    assert (output.grade, output.output_value) == (2, GOOD)
    assert "amout" in shown(model) and 'Nearest columns: "amount"' in shown(model)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (say("SELECT x FROM nowhere"), "nowhere"),
        (say("DELETE FROM sales"), "read-only"),
        (say("DROP TABLE sales"), "read-only"),
        (say(f"{GOOD}; DROP TABLE sales"), "read-only"),
        (say(""), "empty"),
        (say('{"sql": "SELECT'), "not SQL"),
        (Reply(text=f"{GOOD} WHERE year > 20", finish_reason="length"), "cut off"),
    ],
)
def test_a_second_fault_is_grade_zero(generator, model, bad, cause):
    model.play([bad])
    output = generator.execute("sales")
    assert (output.grade, len(model.requests)) == (0, 2)
    assert cause in output.text


@pytest.mark.parametrize(
    ("written", "mended"),
    [
        ("SELECT 1 FROM places WHERE place = 'SENEGAL'", "SELECT 1 FROM places WHERE place = 'Sénégal'"),
        (
            "FROM places p WHERE p.\"place\" IN ('korea rep.', 'chile')",
            "FROM places p WHERE p.\"place\" IN ('Korea, Rep.', 'Chile')",
        ),
        ("FROM places WHERE place = 'Côte d'Ivoire'", "FROM places WHERE place = 'Côte d''Ivoire'"),
        ("SELECT unit_price, date_achat FROM places", 'SELECT "Unit price", "Date d\'achat" FROM places'),
        ("SELECT abs(Unit price), `code` FROM places", 'SELECT abs("Unit price"), "code" FROM places'),
        (
            "SELECT Date d'achat, 'unit_price' FROM places",
            "SELECT \"Date d'achat\", 'unit_price' FROM places",
        ),
        ("FROM places WHERE lower(place) = 'chile'", None),
        ("FROM (SELECT lower(place) AS place FROM places) WHERE place = 'chile'", None),
        ("SELECT 'place = ''chile''' FROM places", None),
    ],
)
def test_a_slip_with_one_reading_costs_no_second_call(generator, model, written, mended):
    model.play([say(written)])
    assert (generator.execute("places").output_value, len(model.requests)) == (mended or written, 1)


def test_a_value_that_is_not_stored_gets_the_repair(generator, model):
    model.play([say(f"FROM places WHERE place = '{name}'") for name in ("Maroc", "Morocco")])
    assert generator.execute("places").output_value.endswith("'Morocco'")
    assert "never holds 'Maroc'. It holds 'Morocco'" in shown(model)


@pytest.mark.parametrize("second", [None, say("SELECT oops"), say("Sorry."), Reply(status=500)])
def test_a_valid_query_stands_if_the_repair_is_no_better(generator, model, second):
    first = say("FROM places WHERE grade = 'C++'")
    model.play([first, second or first])
    output = generator.execute("places")
    assert (output.grade, output.output_value) == (2, first.text)
    assert "never holds 'C++'" in output.text


def test_a_model_that_fails_is_grade_zero(generator, model):
    model.play([Reply(status=500, text="down")])
    output = generator.execute("sales")
    assert output.grade == 0 and "down" in output.text


@pytest.mark.parametrize("question", [" ", "x" * 20_001], ids=["blank", "long"])
def test_a_question_out_of_bounds_reaches_no_model(generator, model, question):
    assert (generator.execute(question).grade, model.requests) == (0, [])


def test_metadata_stands_in_for_an_executor(llm, model, tmp_path):
    (path := tmp_path / "tables.yaml").write_text("sales:\n  amount: en €\n", encoding="utf-8")
    for metadata in (path, str(path), {"sales": {"amount": "en €"}}):
        assert SQLGeneratorAction(llm, metadata=metadata).execute("sales").output_value == GOOD
        assert "sales:\n  amount: en €" in shown(model)


def test_with_no_executor_only_a_select_is_given(llm, model):
    model.play([say("DELETE FROM sales")])
    assert SQLGeneratorAction(llm).execute("Remove the sales").grade == 0


def test_a_wrong_definition_names_its_remedy(llm, tmp_path):
    (path := tmp_path / "bad.yaml").write_text("a: [")
    for metadata in (path, tmp_path / "missing.yaml", 3, {"a": object()}):
        with pytest.raises(DefinitionError, match="YAML file, or a dict"):
            SQLGeneratorAction(llm, metadata=metadata)
    with pytest.raises(DefinitionError, match=r"LLM\("):
        SQLGeneratorAction("gpt-4o")
    with pytest.raises(DefinitionError, match="metadata= by name"):
        SQLGeneratorAction(llm, "tables.yaml")


def test_frameworks_can_copy_it(generator):
    assert copy.deepcopy(generator).invoke({"query": "sales"}).text == GOOD
