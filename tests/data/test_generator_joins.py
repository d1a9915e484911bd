"""Keys that only the values show, and values that resemble a question by chance."""

import pandas as pd
import pytest

from portact import LLM
from portact.errors import DefinitionError
from portact.testing import ScriptedModel, say
from portact_actions import SQLExecutor, SQLGeneratorAction
from portact_actions.generating.examples import Example, keep_example

CODES = ["LYS", "OSL", "CDG", "JFK"]
SURNAMES = ["Best", "More", "Jeter", "York", "Ito", "Center", "Lindqvist", *(f"Zz{n}" for n in range(1_200))]
TABLES = {
    "airports": {"iata": CODES, "name": ["Lyon", "Oslo", "Nome", "New York"], "gate": ["1", "2", "3", "4"]},
    "flights": {"dest": [*CODES, "JFK"], "pilot": SURNAMES[:5], "seat": ["1", "2", "3", "4", "4"]},
    "people": {"surname": SURNAMES},
    "airlines": {"name": ["Delta Air Lines Inc.", "Nordwing"], "kind": ["flight", "charter"]},
    "runways": {"iata": CODES[:2], "state_name": ["Ain", "Ain"]},
    "state": {"state_name": ["Ain"]},
}


@pytest.fixture(scope="module")
def shown():
    with ScriptedModel([say("SELECT 1")]) as model, SQLExecutor("sqlite") as executor:
        for name, columns in TABLES.items():
            executor.add_table(name, pd.DataFrame(columns))
        llm = LLM("gpt-4o", api_base=model.base_url, retries=0)

        def ask(question, **options):
            SQLGeneratorAction(llm, executor, **options).execute(question)
            return model.requests[-1].query

        yield ask


def test_a_column_refers_to_the_unique_one_that_holds_its_values(shown):
    lines = [line.split() for line in shown("flights").splitlines() if "REFERENCES" in line]
    assert {(line[0], line[-1].rstrip(",")) for line in lines} == {
        ("dest", "airports(iata)"),
        ("pilot", "people(surname)"),
        ("iata", "airports(iata)"),
        ("state_name", "state(state_name)"),
    }


@pytest.mark.parametrize(
    ("question", "hint"),
    [
        ("Name of the best airport, by country", None),
        ("who has more flights than jeter", "pilot = 'Jeter' or surname = 'Jeter'"),
        ("Who is Lindquist?", "surname = 'Lindqvist'"),
        ("Who is Best?", "pilot = 'Best' or surname = 'Best'"),
        ("Who went to New York?", "airports.name = 'New York'"),
        ("Which dest does Delta serve?", "airlines.name = 'Delta Air Lines Inc.'"),
        ("who went to jfk", "airports.iata = 'JFK' or dest = 'JFK'"),
    ],
)
def test_only_values_that_the_question_is_likely_to_mean_are_shown(shown, question, hint):
    lines = [line for line in shown(question).splitlines() if line.startswith("Stored values: ")]
    assert lines == ([f"Stored values: {hint}"] if hint else [])


def test_an_example_that_is_kept_again_replaces_the_one_before(shown, tmp_path):
    path = tmp_path / "examples.yaml"
    with pytest.raises(DefinitionError, match="no file of examples"):
        shown("busy days", examples=path)
    for sql in ("SELECT 111", "SELECT 222", "SELECT 111"):
        keep_example(path, Example("Busy days", sql))
        text = shown("busy days", examples=path)
        assert sql in text and text.count("Verified example") == 1
