"""The evaluation's questions with joins, their examples, and the runner's options."""

import re

import pytest

from benchmarks.evaluation.__main__ import main as evaluate
from benchmarks.evaluation.questions import load, load_examples
from benchmarks.evaluation.real_databases import COLUMNS
from benchmarks.evaluation.tables import open_database
from portact.testing import ScriptedModel, say

pytestmark = pytest.mark.slow

RANKING = re.compile(r".+ ORDER BY (.+) DESC LIMIT (\d+)")


@pytest.fixture
def model():
    with ScriptedModel([say("SELECT -1")]) as server:
        yield server


@pytest.mark.parametrize("database", COLUMNS)
def test_every_reference_query_has_one_short_answer(database, tmp_path):
    queries = [question.sql for question in load() if question.database == database]
    assert len(queries) == 20
    with open_database(database, tmp_path) as executor:
        for sql in queries + [example["sql"] for example in load_examples()[database]]:
            output = executor.execute(sql)
            assert output.ok, sql
            assert 0 < len(output.output_value) < 100, sql
            assert all(value not in (None, 0) for value in output.output_value[0].values()), sql
        for sql in queries:
            if "LIMIT" in sql:
                key, limit = RANKING.fullmatch(sql).groups()
                ranking = sql.replace(" FROM ", f", {key} AS ranked FROM ", 1).partition(" LIMIT ")[0]
                rows = executor.execute(f"{ranking} LIMIT {int(limit) + 1}").output_value
                assert rows[-2]["ranked"] != rows[-1]["ranked"], sql


@pytest.mark.parametrize("flags", [[], ["--examples"]])
def test_the_joins_have_no_target_and_get_examples_only_if_asked(model, capsys, flags):
    prompts = []

    def reply(request):
        prompts.append(str(request.messages))
        return say("SELECT -1")

    model.play(reply)
    arguments = ["--model", "scripted", "--base-url", model.base_url, "--part", "joins_development"]
    assert evaluate([*arguments, *flags]) == 0
    printed = capsys.readouterr().out
    assert printed.count("[joins_development]") == printed.count("SELECT -1") == 20
    assert re.search(r"joins, all: right rows for 0 of 20 .* 20 model calls; [1-9]\d* input tokens", printed)
    for examples in load_examples().values():
        assert any(example["question"] in prompt for example in examples for prompt in prompts) == bool(flags)
