import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from portact.testing import Reply, ScriptedModel, say

SQL = "SELECT year, value FROM gdp WHERE country = 'Mali' ORDER BY year"


@pytest.fixture
def ask(portact):
    Path("gdp.csv").write_text("country,year,value\nMali,2020,1.5\nMali,2021,2.5\n[red]\x1b[2J,2021,9\n")

    def run(question, *options, reply=None, sql=SQL, data=("--table", "gdp.csv")):
        with ScriptedModel([reply or say(json.dumps({"sql": sql}))]) as model:
            return portact("ask", question, *data, "--model", "m", "--base-url", model.base_url, *options)

    return run


def test_progress_then_the_sql_and_the_rows(ask):
    ran = ask("GDP of Mali")
    assert ran.code == 0
    assert ran.err.index("gdp: 3 rows") < ran.err.index("sql_generator") < ran.err.index("answered")
    assert ran.out.split()[:14] == [*SQL.split(), "year", "value"]
    assert ran.out.split()[-4:] == ["2020", "1.5", "2021", "2.5"]
    assert not list(Path().glob("chart*"))


def test_a_chart_is_saved_and_replaces_nothing(ask):
    Path("chart.html").write_text("mine")
    assert str(Path("chart-2.html").absolute()) in ask("GDP of Mali, as a chart").out
    assert Path("chart.html").read_text() == "mine"
    assert '"value": 2.5' in Path("chart-2.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(("name", "start"), [("a.png", b"\x89PNG"), ("a.svg", b"<svg")])
def test_the_name_chooses_the_format(ask, name, start):
    answer = ask("Plot the GDP of Mali", "--chart", name, "--json").json
    assert Path(answer["chart"]).read_bytes().startswith(start)
    assert (answer["sql"], answer["rows"][0]) == (SQL, {"year": 2020, "value": 1.5})


def test_cells_stay_text_and_long_results_are_cut(ask):
    ran = ask("All", "--rows", 1, sql="SELECT * FROM gdp ORDER BY value DESC")
    assert "[red]\\x1b[2J" in ran.out
    assert "The first 1 of 3 rows." in ran.out
    assert "\x1b" not in ran.out + ran.err


def test_a_wide_result_shows_the_columns_that_fit(ask):
    sql = "SELECT " + ", ".join(f"{n} AS c{n}" for n in range(60))
    assert "The first 14 of 60 columns." in ask("All", sql=sql).out


def test_an_answer_in_words(ask):
    assert ask("Hello", reply=say('{"answer": "[b]Hi"}')).out == "[b]Hi\n"


def test_a_database_and_a_named_table(ask):
    with closing(sqlite3.connect("shop.db")) as db:
        db.executescript("CREATE TABLE t (n INTEGER); INSERT INTO t VALUES (7);")
    by_url = ask("n?", "--json", sql="SELECT n FROM t", data=("--url", "sqlite:///shop.db"))
    assert by_url.json["rows"] == [{"n": 7}]
    named = ask("n?", "--json", sql="SELECT count(*) AS n FROM t", data=("--table", "t=gdp.csv"))
    assert named.json["rows"] == [{"n": 3}]


def test_a_guess_is_overridden_for_one_table_or_for_all(ask):
    Path("days.csv").write_text("day,code\n01/02/2024,7\n03/04/2024,8\n")
    read = ("--read", "days.date_order=mdy", "--read", 'days.types={"code": "text"}', "--read", "last_row=2")
    ran = ask("All", "--json", "--table", "days.csv", *read, sql="SELECT day, code, year FROM days, gdp")
    assert ran.json["rows"] == [{"day": "2024-01-02", "code": "7", "year": 2020}]


def test_a_failure_names_its_cause(ask):
    ran = ask("GDP", "--json", reply=Reply(status=401, text="wrong key"))
    assert (ran.code, ran.json["ok"]) == (1, False)
    assert "wrong key" in ran.err.splitlines()[-1]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ((), "--table FILE or as --url"),
        (("--table", "gone.csv"), "gone.csv"),
        (("--url", "nonsense"), "url cannot be parsed"),
        (("--table", "gdp.csv", "--metadata", "gone.yaml"), "gone.yaml"),
        (("--table", "gdp.csv", "--table", "./gdp.csv"), "name=file"),
        (("--table", "gdp.csv", "--read", "sales.sheet=1"), "The tables are: gdp"),
        (("--table", "gdp.csv", "--read", "sheet=1"), "'sheet' is not an option for a text source"),
        (("--table", "gdp.csv", "--read", "name=x"), "knows no 'name'. The keys are encoding"),
        (("--table", "gdp.csv", "--read", "types=text"), "takes JSON"),
        (("--table", "gdp.csv", "--chart", "a.pdf"), ".html, .png, .svg"),
        (("--table", "gdp.csv", "--chart", "no/a.png"), "there is no folder"),
    ],
)
def test_a_mistake_is_refused_before_the_model_is_asked(ask, data, cause):
    ran = ask("GDP", data=data, reply=lambda request: 1 / 0)
    assert ran.code == 1
    assert cause in ran.err


def test_a_chart_file_that_is_not_written_is_reported(ask):
    ran = ask("GDP of Mali", "--chart", "a.png")
    assert (ran.code, Path("a.png").exists()) == (0, False)
    assert "a.png was not written" in ran.err


def test_a_warning_says_where_its_options_are(ask):
    Path("gdp.csv").write_text("country,year,value\nMali,2020,1.5\nMali,2021,2.5\nTotal,,4\n")
    assert "--read KEY=VALUE" in ask("GDP of Mali").err
