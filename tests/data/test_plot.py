import base64
import json
import math
import os
import shutil
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, timedelta
from decimal import Decimal
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from portact import LLM, ActionOutput, DefinitionError, action
from portact.stores.references import HANDLE
from portact.testing import Reply, ScriptedModel, say
from portact_actions import PlotAction
from portact_actions.plot import renderer

GDP = [
    {"country": "Burkina Faso", "year": year, "value": billions * 1e9}
    for year, billions in zip(range(2020, 2024), (17.7, 19.6, 18.8, 20.3), strict=True)
]
SALES = [
    {"city": city, "year": year, "amount": amount}
    for city, year, amount in [("Lyon", 2020, 1), ("Oslo", 2020, 2), ("Lyon", 2021, 4), ("Oslo", 2021, 8)]
]
CITIES = [{"city": "Oslo", "people": 7, "area": 4}, {"city": "Lyon", "people": 5, "area": 1}]


def drawn(rows, query="", llm=None):
    """The chart's mark, the field of each channel, and its rows."""
    chart = PlotAction(llm).execute(query, rows).output_value
    spec = chart.to_dict(validate=False)
    fields = {
        name: c["field"] for name, c in spec["encoding"].items() if name in ("x", "y", "color", "theta")
    }
    return spec["mark"]["type"], fields, chart.data["values"]


def picture(rows, query=""):
    """The texts of the rendered chart, and how many marks stand for rows."""
    output = PlotAction().execute(query, rows, "svg")
    assert output.ok, output.text
    nodes = list(ElementTree.fromstring(output.output_value).iter())
    texts = ["".join(node.itertext()).replace("\u2060", "") for node in nodes if node.tag.endswith("}text")]
    marks = [node for group in nodes if "role-mark" in group.get("class", "") for node in group]
    assert not any("NaN" in mark.get("d", "") for mark in marks)
    return texts, len(marks)


@pytest.mark.slow
def test_the_reference_rows_in_each_format():
    results = {f: PlotAction().execute("PIB", GDP, f) for f in ("altair", "html", "base64", "svg")}
    assert results["altair"].output_value.to_dict()["mark"]["type"] == "line"
    assert results["html"].output_value.startswith("<!DOCTYPE html>")
    assert base64.b64decode(results["base64"].output_value).startswith(b"\x89PNG")
    assert results["svg"].output_value.startswith("<svg")
    assert all(output.artifact and len(output.text) < 250 for output in results.values())


@pytest.mark.parametrize(
    "years",
    [
        [2020, 2021, 2022],
        ["2020", "2021", "2022"],
        [2020.0, 2021.0, 2022.0],
        [2020, 2022, 2023],
        [date(2020, 1, 1), date(2021, 1, 1), date(2022, 1, 1)],
        list(range(1960, 2024)),
    ],
)
@pytest.mark.parametrize("name", ["Année", "t"])
def test_years_read_as_years(name, years):
    texts, _ = picture([{name: year, "v": 1e10 + n * 1e9} for n, year in enumerate(years)])
    assert "2020" in texts
    assert not [text for text in texts if text.startswith(("2,0", "1,9", "2019")) or text.endswith("G")]


@pytest.mark.parametrize(
    ("rows", "query", "mark", "fields"),
    [
        (GDP, "", "line", {"x": "year", "y": "value"}),
        (GDP, "en barres", "bar", {"x": "year", "y": "value"}),
        (GDP, "as a histogram", "bar", {"x": "year", "y": "value"}),
        (SALES, "", "line", {"x": "year", "y": "amount", "color": "city"}),
        (SALES, "an area chart", "area", {"x": "year", "y": "amount", "color": "city"}),
        (SALES, "total amount by city and year", "line", {"x": "year", "y": "amount", "color": "city"}),
        ([{"k": "a", "2020": 1, "2021": 2}], "", "line", {"x": "year", "y": "value"}),
        (CITIES, "people by product line", "bar", {"y": "city", "x": "people"}),
        (CITIES, "", "bar", {"y": "city", "x": "value", "color": "_series"}),
        (CITIES, "a pie of the people", "arc", {"theta": "people", "color": "city"}),
        (CITIES, "scatter", "circle", {"x": "people", "y": "area"}),
        ([{"k": "a", "v": 1}, {"k": "b", "v": -1}], "pie", "bar", {"y": "k", "x": "v"}),
        ([{"k": "a", "v": 1}, {"k": "a", "v": 2}, {"k": "b", "v": 2}], "", "circle", {"y": "k", "x": "v"}),
        ([{"month": "Jan", "v": 2}, {"month": "Feb", "v": 1}], "", "line", {"x": "month", "y": "v"}),
        ([{"month": 1, "v": 2}, {"month": 2, "v": 1}], "", "line", {"x": "month", "y": "v"}),
        ([{"zip": "01000", "v": 2}, {"zip": "75001", "v": 1}], "", "bar", {"y": "zip", "x": "v"}),
        ([{"v": n % 7} for n in range(50)], "", "bar", {"x": "v", "y": "count"}),
    ],
)
def test_types_and_words_choose_the_chart(rows, query, mark, fields):
    assert drawn(rows, query)[:2] == (mark, fields)
    assert picture(rows, query)[1] > 0


def test_rows_are_merged_only_on_request():
    assert drawn(SALES, "total by city")[2] == [{"city": "Lyon", "_y": 5}, {"city": "Oslo", "_y": 10}]
    assert drawn(SALES, "moyenne par city")[2] == [{"city": "Lyon", "_y": 2.5}, {"city": "Oslo", "_y": 5}]
    assert drawn([{"k": k} for k in "aab"])[2] == [{"k": "a", "count": 2}, {"k": "b", "count": 1}]


def test_a_measure_on_another_scale_is_left_out_and_said_to_be():
    rows = [{"year": 2020 + n, "gdp": 1e9 + n, "growth": n} for n in range(3)]
    assert drawn(rows)[1] == {"x": "year", "y": "gdp"}
    assert "Not drawn: growth" in PlotAction().execute("", rows).note
    assert drawn(rows, "growth")[1] == {"x": "year", "y": "growth"}


@pytest.mark.parametrize(
    "row", [GDP[0], {"year": 2020, "v": 1}, {"n": 3}, {"a": "x"}, {"d": "2020-05-01", "v": 2}]
)
def test_one_row_draws(row):
    assert picture([row], "as a line chart")[1] == 1


def test_python_values_become_json():
    values = [Decimal("1.5"), None, math.nan, math.inf, 2**70, 10**400]
    rows = [{"at": datetime(2020, 1, 1 + n, 6), "v": value} for n, value in enumerate(values)]
    output = PlotAction().execute("", rows)
    assert [row["v"] for row in output.output_value.data["values"]] == [1.5, None, None, None, 2.0**70, None]
    assert "4 missing values are not drawn" in output.note
    assert picture(rows)[1] > 0


@pytest.mark.parametrize(
    "name", ["a.b", "a[0]", "it's", 'say "x"', "back\\", '\\"+1+"', "constructor", "__proto__", "é%"]
)
def test_odd_names_and_cells_are_drawn_as_written(name):
    texts, marks = picture([{"k" + name: name, name: 1}, {"k" + name: "other", name: 2}])
    assert texts.count(name) == 2
    assert marks == 2


def test_many_categories_are_cut_to_the_largest_and_the_reader_is_told():
    texts, marks = picture([{"k": f"k{n}", "v": n * 7 % 2000} for n in range(2000)])
    assert marks == 40
    assert "Only the 40 largest of 2,000 are shown." in texts
    assert drawn([{"k": f"k{n}", "v": n} for n in range(100)])[2][0] == {"k": "k0", "v": 0}


def test_a_long_series_keeps_its_peak():
    rows = [
        {"day": date(1950, 1, 1) + timedelta(n), "v": 99 if n == 12_345 else n % 5} for n in range(20_000)
    ]
    points = drawn(rows)[2]
    assert len(points) <= 5_000
    assert max(point["v"] for point in points) == 99


@pytest.mark.parametrize(
    ("dataset", "cause"),
    [
        ([], "no rows"),
        ([{"a": None}], "no values"),
        ("the rows above", "must be rows"),
        ([1, 2], "must be rows"),
        ("ref_" + "0" * 32, "expired"),
        ([{"year": 2020, "v": None}, {"year": 2021, "v": None}, {"year": None, "v": 1}], "No row has both"),
        ([{"year": 2020, "v": None}, {"year": 2021, "v": None}], "'v' has no values"),
        ([dict.fromkeys(range(501), 1)], "at most 500 columns"),
    ],
)
def test_nothing_to_draw_is_a_failure_with_its_cause(dataset, cause):
    output = PlotAction().execute("", dataset)
    assert (output.grade, output.artifact) == (0, False)
    assert cause in output.text


def test_a_wrong_format_or_model_is_named():
    assert "altair, html, base64, svg" in PlotAction().execute("", GDP, "pdf").text
    with pytest.raises(DefinitionError, match="Give LLM"):
        PlotAction("gpt-4o")


def test_rows_come_as_a_handle_as_text_or_as_a_frame():
    import polars

    @action(by_reference=True)
    def fetch() -> ActionOutput:
        return ActionOutput("fetch", GDP)

    expected = drawn(GDP)[2]
    for dataset in (HANDLE.search(fetch.invoke().text)[0], json.dumps(GDP)):
        output = PlotAction().invoke({"query": "", "dataset": dataset})
        assert output.output_value.data["values"] == expected
    assert drawn(polars.DataFrame(GDP))[2] == expected


@pytest.mark.slow
def test_a_handle_carries_more_rows_than_a_model_could_send():
    @action
    def fetch() -> list:
        return [{"a": n, "b": n % 9, "note": "x" * 100} for n in range(50_000)]

    output = PlotAction().invoke({"query": "", "dataset": HANDLE.search(fetch.invoke().text)[0]})
    assert "Thinned from 50,000 points" in output.text


KINDS = [st.booleans(), st.integers(), st.integers(2019, 2022), st.floats(), st.text(max_size=4), st.dates()]
NAMES = st.sampled_from(["year", "month", "v", "value", "count", "", "a.b", "id"]) | st.text(max_size=3)
COLUMNS = st.dictionaries(NAMES, st.sampled_from([*KINDS, *(st.none() | kind for kind in KINDS)]), max_size=4)


@pytest.mark.slow
@settings(max_examples=150)
@given(
    COLUMNS.flatmap(lambda columns: st.lists(st.fixed_dictionaries(columns), min_size=1, max_size=6)),
    st.sampled_from(["", "pie", "bar", "scatter", "histogram", "area chart", "total", "mean bar"]),
)
def test_any_rows_give_a_picture_or_a_reason(rows, query):
    output = PlotAction().execute(query, rows, "html")
    assert picture(rows, query)[1] > 0 if output.ok else "nothing" in output.text.lower()


def choosing(*replies):
    return ScriptedModel([say(json.dumps(reply)) if isinstance(reply, dict) else reply for reply in replies])


def test_a_model_picks_from_closed_lists_and_sees_few_cells():
    rows = [{"city": f"c{n}", "people": n, "area": n + 1} for n in range(30)]
    with choosing({"chart": "scatter", "x": "area", "y": ["people"], "title": "Dense"}) as model:
        output = PlotAction(LLM("m", api_base=model.base_url)).execute("Compare them", rows)
    spec = output.output_value.to_dict()
    assert (spec["title"]["text"], spec["encoding"]["x"]["field"]) == ("Dense", "area")
    [request] = model.requests
    schema = request.body["response_format"]["json_schema"]["schema"]
    assert schema["properties"]["x"]["enum"] == ["city", "people", "area"]
    assert "c29" not in request.text


@pytest.mark.parametrize(
    ("rows", "query", "x", "y", "expected"),
    [
        (CITIES, "", "city", "area", ("bar", {"y": "city", "x": "area"})),
        (CITIES, "a pie", "city", "area", ("arc", {"theta": "area", "color": "city"})),
        (GDP, "", "country", "value", ("line", {"x": "year", "y": "value"})),
        (SALES, "", "year", "amount", ("line", {"x": "year", "y": "amount", "color": "city"})),
    ],
)
def test_the_data_overrules_a_line_for_everything(rows, query, x, y, expected):
    with choosing({"chart": "line", "x": x, "y": [y], "title": "T"}) as model:
        assert drawn(rows, query, LLM("m", api_base=model.base_url))[:2] == expected


@pytest.mark.parametrize(
    "reply",
    [
        say("alt.Chart(df).mark_bar()"),
        {"mark": "image", "data": {"url": "other.json"}},
        {"chart": "bar", "x": "Year", "y": ["gdp"], "title": "T"},
        Reply(status=401, text="no"),
    ],
)
def test_a_bad_reply_costs_one_request_and_the_types_decide(reply):
    with choosing(reply) as model:
        assert drawn(GDP, "", LLM("m", api_base=model.base_url)) == drawn(GDP)
    assert len(model.requests) == 1


def test_each_thread_gets_its_own_picture():
    with ThreadPoolExecutor(8) as pool:
        pictures = pool.map(lambda n: picture([{"k": f"only{n}", "v": 1}])[0], range(16))
        assert all(f"only{n}" in texts for n, texts in enumerate(pictures))


@pytest.mark.slow
def test_a_dead_renderer_is_replaced_and_other_threads_run_meanwhile():
    picture(GDP)
    process = renderer._renderers[os.getpid()]._process
    process.kill()
    process.wait()
    worker = threading.Thread(target=picture, args=(GDP,))
    began, ticks = time.monotonic(), 0
    worker.start()
    while worker.is_alive():
        worker.join(0.01)
        ticks += 1
    assert ticks > 10 * (time.monotonic() - began)
    assert picture(GDP)[1] > 0


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("Apr Feb Jan Mar", "Jan Feb Mar Apr"),
        ("août février janvier mai", "janvier février mai août"),
        ("Friday Monday Thursday Tuesday", "Monday Tuesday Thursday Friday"),
        ("Nov Dec Jan Feb", "Nov Dec Jan Feb"),
    ],
)
def test_a_line_through_named_months_or_days_follows_the_calendar(given, shown):
    texts, _ = picture([{"period": name, "sales": n} for n, name in enumerate(given.split())])
    assert [text for text in texts if text in given.split()] == shown.split()


def test_bars_are_labelled_by_name_rather_than_by_id():
    texts, _ = picture([{"customer_id": 7, "name": "Ann", "n": 5}, {"customer_id": 9, "name": "Bo", "n": 3}])
    assert {"Ann", "Bo"} <= set(texts)


@pytest.mark.slow
@pytest.mark.parametrize(
    "pattern",
    [
        "{n} is the number of this very long name, which goes on and on and on and on",
        "A very long name, which goes on and on and on and on until it gives its number {n}",
        "A very long name, which goes on and on for a while, gives {n}, and then goes on and on again",
    ],
)
@pytest.mark.parametrize("query", ["bars", "pie", "line chart"])
def test_long_labels_can_be_told_apart(pattern, query):
    rows = [{"k": pattern.format(n=f"X{n}"), "v": n + 1} for n in range(6)]
    texts, _ = picture(rows, query)
    assert all(sum(f"X{n}" in text and len(text) < 70 for text in texts) == 1 for n in range(6))
    assert {row["_x_in_full"] for row in drawn(rows, query)[2]} == {row["k"] for row in rows}


def test_a_pie_gives_each_share():
    texts, _ = picture([{"k": "b", "v": 1}, {"k": "c", "v": 0}, {"k": "a", "v": 7}], "pie")
    on_slices, in_legend = ["87.5%", "12.5%"], ["a: 87.5%", "b: 12.5%", "c: 0%"]
    assert [text for text in texts if "%" in text] == on_slices + in_legend


def test_one_row_of_numbers_can_be_a_pie():
    assert drawn([{"online": 3, "shop": 1}], "pie")[0] == "arc"


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        ([{"k": f"k{n}", "v": n} for n in range(11)], "room for 10 slices"),
        ([{"k": "a", "v": 1}, {"k": "b", "v": -1}], "negative values"),
        (SALES, "one series"),
    ],
)
def test_bars_in_place_of_a_pie_say_why(rows, reason):
    note = PlotAction().execute("pie", rows).note
    assert note.startswith("Drew a bar chart") and reason in note


@pytest.mark.parametrize(
    ("sales", "shown"), [((5, 9, 7), ["Jan", "Feb", "Mar"]), ((9, 7, 5), ["Feb", "Jan", "Mar"])]
)
def test_bars_of_months_follow_the_calendar_unless_they_are_a_ranking(sales, shown):
    rows = [{"month": month, "sales": n} for month, n in zip(("Feb", "Jan", "Mar"), sales, strict=True)]
    assert [row["month"] for row in drawn(rows, "bars")[2]] == shown


@pytest.mark.slow
@pytest.mark.parametrize("query", ["total by shop as bars", "total by shop, stacked"])
@pytest.mark.parametrize("periods", [["Jan", "Feb", "Mar"], ["Q1", "Q2", "Q3"]])
def test_periods_are_in_order_as_series(query, periods):
    rows = [{"shop": shop, "period": periods[n], "v": n + 1} for shop in "abcd" for n in (1, 0, 2)]
    with choosing({"chart": "bar", "x": "shop", "y": ["v"], "series": "period", "title": "T"}) as model:
        svg = PlotAction(LLM("m", api_base=model.base_url)).execute(query, rows, "svg").output_value
    assert sorted(periods, key=lambda period: svg.index(f">{period}<")) == periods


SHOPS = [{"shop": shop, "total_sales": n * 1e6, "order_count": n} for n, shop in enumerate("ab", 1)]


@pytest.mark.parametrize(
    ("query", "both"),
    [("sales, orders", True), ("ventes et commandes par boutique", True), ("by shop and region", False)],
)
def test_two_measures_need_not_be_named_exactly(query, both):
    assert ("2 panels" in PlotAction().execute(query, SHOPS).note) == both


@pytest.mark.parametrize(("query", "y"), [("sales and orders", ["total_sales"]), ("", list(SHOPS[0])[1:])])
def test_a_second_measure_is_drawn_if_the_query_or_the_model_names_it(query, y):
    with choosing({"chart": "bar", "x": "shop", "y": y, "title": "T"}) as model:
        assert "2 panels" in PlotAction(LLM("m", api_base=model.base_url)).execute(query, SHOPS).note


@pytest.mark.slow
def test_panels_come_in_the_order_of_the_columns():
    texts, _ = picture(SHOPS, "both")
    assert texts.index("total_sales") < texts.index("order_count")


@pytest.mark.parametrize(
    ("query", "stacked"),
    [("stacked", True), ("barres empilées", True), ("bars", False), ("bars, not stacked", False)],
)
def test_bars_are_stacked_on_request(query, stacked):
    output = PlotAction().execute(query, SALES)
    spec = output.output_value.to_dict()
    assert spec["mark"]["type"] == "bar"
    assert ("xOffset" not in spec["encoding"], "stacked" in output.note) == (stacked, stacked)


def test_a_stack_of_shares():
    assert "100%" in picture(SALES, "100% stacked bars")[0]


@pytest.mark.parametrize("x", [{"year": [2020, 2021, 2022]}, {"shop": ["a", "b", "c"]}])
def test_named_measures_of_different_scale_get_a_panel_each(x):
    [(name, places)] = x.items()
    rows = [{name: place, "revenue": 2e6 * n, "margin_pct": n / 10} for n, place in enumerate(places, 1)]
    assert "2 panels" in PlotAction().execute("revenue and margin", rows).note
    assert {"revenue", "margin_pct", "4M", "0.2"} <= {
        t.replace("0.20", "0.2") for t in picture(rows, "both")[0]
    }


@pytest.mark.skipif(not shutil.which("fc-list"), reason="fontconfig is not installed")
def test_a_script_with_no_font_is_named():
    def note(label, output_format="base64"):
        return PlotAction().execute("", [{"k": label, "v": 1}], output_format).note

    if subprocess.run(["fc-list", ":charset=16e40"], capture_output=True, check=True).stdout:
        pytest.skip("This machine has a font for Medefaidrin.")
    assert "no font for Medefaidrin" in note("\U00016e40")
    assert "font" not in note("Zürich") + note("\U00016e40", "html")
