"""The three data actions together: in `data_router`, and in each framework's agent."""

import asyncio
import json
import math

import pytest

from benchmarks.evaluation import questions
from benchmarks.evaluation.__main__ import main as evaluate
from portact import LLM, SafeReactAgent, events
from portact.errors import DefinitionError
from portact.stores.references import HANDLE
from portact.testing import Reply, ScriptedModel, call, harnesses, say, turns
from portact_actions import PlotAction, SQLGeneratorAction, data_router
from portact_actions.chart_words import wants_chart

SQL = "SELECT year, amount FROM sales WHERE city = 'Lyon' ORDER BY year"
ROWS = [{"year": 2020, "amount": 1.5}, {"year": 2022, "amount": 4.0}]
CHART = say(json.dumps({"chart": "line", "x": "year", "y": ["amount"], "title": "Lyon"}))
ASK_CHART = "Donne-moi les ventes de Lyon sous forme de graphique"


@pytest.fixture
def model():
    with ScriptedModel([say(SQL), CHART]) as model:
        yield model


@pytest.fixture
def llm(model):
    return LLM("gpt-4o", api_base=model.base_url, retries=0)


@pytest.fixture(scope="module")
def sales(open_sales):
    with open_sales("duckdb") as executor:
        yield executor


@pytest.fixture
def router(llm, sales):
    return data_router(llm, sales)


def called(result):
    return [(call.name, call.status) for call in result.tool_calls]


def drawn(chart):
    spec = chart.to_dict(validate=False)
    values = spec["data"].get("values") or spec["datasets"][spec["data"]["name"]]
    return [row[spec["encoding"]["y"]["field"]] for row in values]


def test_rows_cost_one_call_on_every_engine(llm, executor):
    result = data_router(llm, executor).run("Sales of Lyon by year")
    assert (result.status, result.output, result.artifacts, result.usage.requests) == (
        "answered",
        ROWS,
        [],
        1,
    )
    assert result.tool_calls[1].arguments == {"sql_query": SQL}


@pytest.mark.parametrize(("max_rows", "is_cut"), [(1, True), (2, False)])
def test_a_chart_of_rows_that_a_limit_cut_says_so(llm, open_sales, max_rows, is_cut):
    with open_sales("duckdb", max_rows=max_rows) as executor:
        result = data_router(llm, executor, output_format="svg").run(ASK_CHART)
    assert called(result)[-1] == ("plot", "ok")
    assert ("Incomplete: the query found more rows" in result.artifacts[0]) is is_cut


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_chart_costs_two_calls_and_each_step_is_an_event(router, mode):
    seen = []
    if mode == "sync":
        result = router.run(ASK_CHART, on_event=seen.append)
    else:
        result = asyncio.run(router.arun(ASK_CHART, on_event=seen.append))
    assert (result.output, result.usage.requests) == (ROWS, 2)
    assert list(map(drawn, result.artifacts)) == [[1.5, 4.0]]
    for kind in (events.ToolStarted, events.ToolEnded):
        assert [e.call.name for e in seen if isinstance(e, kind)] == ["sql_generator", "sql_executor", "plot"]


def test_a_repair_and_a_chart_still_cost_two_calls(router, model):
    model.play([say("SELECT oops FROM sales"), say(SQL)])
    result = router.run(ASK_CHART)
    assert (result.output, len(result.artifacts), len(model.requests)) == (ROWS, 1, 2)


@pytest.mark.parametrize("bad", [Reply(status=500), Reply(text='{"chart', finish_reason="length")])
def test_a_bad_choice_of_chart_loses_nothing(router, model, bad):
    model.play([say(SQL), bad])
    result = router.run(ASK_CHART)
    assert (result.status, result.output, len(result.artifacts)) == ("answered", ROWS, 1)


def test_a_text_answer_runs_nothing(router, model):
    model.play([say("Answer: I can draw your sales.")])
    result = router.run("Can you draw a chart?")
    assert (result.output, called(result)) == ("I can draw your sales.", [("sql_generator", "ok")])


def test_no_rows_is_an_answer_with_no_chart(router, model):
    model.play([say("SELECT * FROM sales WHERE year = 1")])
    result = router.run(ASK_CHART)
    assert (result.status, result.output, result.artifacts, len(model.requests)) == ("answered", [], [], 1)


def test_a_cap_on_rows_is_told(llm, open_sales):
    with open_sales("duckdb", max_rows=1) as executor:
        result = data_router(llm, executor).run("Sales of Lyon")
    assert result.output == ROWS[:1] and "Only the first 1" in result.native.note


@pytest.mark.parametrize(
    ("sql", "cause"), [("DROP TABLE sales", "read-only"), ("SELECT city::INT FROM sales", "Lyon")]
)
def test_a_failure_is_no_answer(llm, sales, model, sql, cause):
    model.play([say(sql)])
    result = data_router(llm, sales).run(ASK_CHART)
    assert (result.status, result.output) == ("failed", None) and cause in str(result.error)
    assert data_router(llm, sales, default="Sorry.").run(ASK_CHART).output == "Sorry."


def test_its_timeout_holds(llm, sales, model):
    model.play([Reply(delay=math.inf)])
    assert data_router(llm, sales, timeout=0.3).run("Sales").stop_reason == "timeout"


def test_a_follow_up_is_read_after_its_conversation(router, model):
    history = [{"role": "user", "content": "Plot the sales of Oslo"}, {"role": "tool", "content": "noise"}]
    result = router.run("And Lyon?", history=history)
    assert "sales of Oslo" in model.requests[0].query and "noise" not in model.requests[0].query
    assert (result.output, result.artifacts) == (ROWS, [])


def test_a_wrong_definition_names_its_remedy(llm, sales):
    with pytest.raises(DefinitionError, match="Give a SQLExecutor"):
        data_router(llm, None)
    with pytest.raises(DefinitionError, match="svg"):
        data_router(llm, sales, output_format="pdf")


@pytest.mark.parametrize(
    "question",
    [
        "GDP since 2020, as a chart",
        "PLOT sales",
        "Can you draw the trend?",
        "sales by city as bars",
        "Visualise it",
        "No table, just a bar graph",
        "Trace l'évolution du PIB",
        "Fais-moi un camembert",
        "Représente graphiquement les ventes",
        "Muéstrame un gráfico de ventas",
        "Umsatz als Balkendiagramm",
        "売上をグラフにして",
        "画一个柱状图",
    ],
)
def test_wordings_that_ask_for_a_chart(question):
    assert wants_chart(question)


@pytest.mark.parametrize(
    "question",
    [
        "GDP of Burkina Faso since 2020",
        "Show the evolution of sales",
        "Demographics by geographic region",
        "Sales in Chartres",
        "How many games ended in a draw?",
        "Which plot of land is the largest?",
        "Sales by year, no chart please",
        "Don't draw a chart, list the rows",
        "A table rather than a bar chart",
        "Le PIB du Mali, sans graphique",
        "Ne trace pas de courbe",
        "Prix des cartes graphiques",
    ],
)
def test_wordings_that_do_not(question):
    assert not wants_chart(question)


def test_a_few_rows_are_plain_json_and_more_come_with_a_handle(sales):
    few, more = (sales.invoke({"sql_query": f"SELECT * FROM range({n})"}).text for n in (2, 200))
    assert few == '[{"range":0},{"range":1}]'
    assert '{"range":199}]' in more and HANDLE.search(more)


@pytest.mark.parametrize("harness", harnesses("smolagents", "langchain", "pydantic_ai"), ids=repr)
class TestInAnAgent:
    def test_rows_reach_the_plotter_by_reference(self, harness, llm, sales):
        def plot(request):
            return call("plot", query=ASK_CHART, dataset=HANDLE.search(request.results[-1])[0])

        def plot_in_code(request):
            code = f"plot({ASK_CHART!r}, sql_executor(sql_generator({ASK_CHART!r})))\nfinal_answer('Drawn.')"
            return Reply(text=f"<code>\n{code}\n</code>", verbatim=True)

        script = turns(
            call("sql_generator", query=ASK_CHART),
            lambda request: call("sql_executor", sql_query=request.results[-1]),
            plot,
            say("Drawn."),
        )
        with ScriptedModel(plot_in_code if "Code" in harness.name else script) as brain:
            actions = [SQLGeneratorAction(llm, sales), sales.with_options(by_reference=True), PlotAction(llm)]
            agent = harness.agent(actions, brain.endpoint)
            result = SafeReactAgent(agent, max_steps=6, timeout=60).run(ASK_CHART)
        assert (result.status, result.output) == ("answered", "Drawn.")
        assert list(map(drawn, result.artifacts)) == [[1.5, 4.0]]
        assert "vega" not in brain.requests[-1].text

    def test_the_router_answers_for_an_agent_that_loops(self, harness, router, sales):
        with ScriptedModel([call("sql_executor", sql_query="SELECT 1")]) as brain:
            agent = harness.agent([sales], brain.endpoint)
            result = SafeReactAgent(agent, max_steps=2, timeout=60, fallback=router).run(ASK_CHART)
        assert (result.status, result.output) == ("fallback", ROWS)
        assert list(map(drawn, result.artifacts)) == [[1.5, 4.0]]


@pytest.mark.parametrize(
    ("found", "ordered", "right"),
    [
        ([{"b": 2.001, "x": "extra"}, {"b": 1}], False, True),
        ([{"b": 2.0}, {"b": 1.0}], True, False),
        ([{"b": 1.0}, {"b": 1.0}], False, False),
        ([{"b": 1.0}, {"b": 2.0}, {"b": 3.0}], False, False),
    ],
)
def test_what_the_evaluation_counts_as_right(found, ordered, right):
    assert questions.same_rows(found, [{"a": 1.0}, {"a": 2.0}], ordered) is right


@pytest.mark.slow
def test_the_evaluation_tells_right_queries_from_wrong_ones(model, capsys):
    answers = {question.ask: question.sql for question in questions.load()}
    arguments = ["--model", "scripted", "--base-url", model.base_url]
    model.play(lambda request: say(answers.get(request.query.partition("Question: ")[2], "no choice")))
    assert evaluate(arguments) == 0
    summary = "all: right rows for 40 of 40 (100%); a chart if and only if asked for 40"
    assert summary in capsys.readouterr().out

    model.play([say("SELECT -1")])
    assert evaluate([*arguments, "--part", "held_out"]) == 1
    assert "all: right rows for 0 of 16" in capsys.readouterr().out
