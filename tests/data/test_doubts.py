"""Files that can be read in two ways, each beside an ordinary file that looks like it."""

from pathlib import Path

import pytest

from portact_actions.tables.options import Overrides

pytestmark = pytest.mark.slow


def lines(text):
    return text.replace(" / ", "\n") + "\n"


def test_the_manual_has_every_override():
    manual = (Path(__file__).parents[2] / "docs" / "loading.md").read_text()
    assert [name for name in Overrides.__annotations__ if f"`{name}=" not in manual] == []


@pytest.mark.parametrize("other", ["3,1", "-3,1"])
def test_parentheses_may_mark_an_unreliable_value(load, other):
    text = lines(f"Land;Quote / Bremen;(12,5) / Hessen;{other} / Berlin;40,2")
    [warning] = load(text)[1].warnings
    assert "'(12,5)'" in warning and "parentheses=" in warning
    for sign, value in (("positive", 12.5), ("negative", -12.5)):
        rows, report = load(text, parentheses=sign)
        assert ([row[1] for row in rows], report.warnings) == (
            [value, float(other.replace(",", ".")), 40.2],
            [],
        )


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("k,v / a,$40 / b,(12.5) / c,3", [40, -12.5, 3]),
        ("k,v / a,40 / b,(12.5) / c,(-3)", [40, 12.5, -3]),
        ("k,v / a,40 / b,(12.5) / c,3 / Net,30.5", [40, -12.5, 3, 30.5]),
        ("k,v,left / a,40,140 / b,(12.5),127.5 / c,3,130.5", [40, -12.5, 3]),
        ("k,v,left / c,3,130.5 / b,(12.5),127.5 / a,40,140", [3, -12.5, 40]),
    ],
)
def test_a_file_may_settle_its_parentheses(load, text, values):
    rows, report = load(lines(text), keep_totals=True)
    assert ([row[1] for row in rows], report.warnings) == (values, [])


@pytest.mark.parametrize(
    ("text", "sparse"),
    [
        ("land,town,n / NO,Oslo,11 / ,Bodø,52 / SE,Lund,23 / DK,Ribe,94 / FI,Oulu,47", ["land"]),
        ("land,town,n / NO,Oslo,11 / SE,Lund,23 / DK,Ribe,94 / FI,Oulu,47 / ,Pori,52", ["land"]),
        (
            "land,town,shop,n / NO,Oslo,a,11 / ,,b,52 / ,Bodø,c,23 / SE,Lund,d,94 / ,Umeå,e,47",
            ["land", "town"],
        ),
        ("land,town,shop,n / NO,Oslo,a,11 / NO,,b,52 / NO,,c,23 / SE,Lund,d,94 / SE,,e,47", ["town"]),
        ("land,town,sex,n / NO,Oslo,m,11 / NO,,f,52 / NO,Bodø,m,23 / NO,,f,94", ["town"]),
        ("land,area,shop,n / NO,Urban,a,11 / ,,b,52 / SE,Urban,c,23 / ,,d,94", ["land", "area"]),
        ("land,town,n / NO,Oslo,11 / NO,Bodø,52 / ,Moss,23 / SE,Lund,94 / SE,Umeå,47", []),
        ("team,email,n / a,p@x,11 / a,,52 / a,q@x,23 / b,r@x,94 / b,s@x,47", []),
        ("team,middle,n / a,May,11 / a,,52 / a,,23 / b,,94 / b,Lou,47", []),
    ],
)
def test_groups_with_few_gaps_or_inside_others(load, text, sparse):
    warnings = load(lines(text))[1].warnings
    assert [f"fill_down={sparse}" in warning for warning in warnings] == [True] * bool(sparse)
    rows, report = load(lines(text), fill_down=sparse)
    assert report.warnings == [] and any(None in row for row in rows) != bool(sparse)


@pytest.mark.parametrize(
    ("days", "message"),
    [
        (["02/03/2024", "02/04/2024"], "the dates in 'b.csv' fit either order"),
        (["01/01/2024", "02/01/2024", "03/01/2024"], "the dates in 'b.csv' fit either order"),
        (["09/01/2024"], "the dates in 'b.csv' fit either order"),
        (["02/06/2024"], "the dates in 'b.csv' fit either order"),
        (["02/03/2024", "02/14/2024"], "day first in 'a.csv', and month first in 'b.csv'"),
        (["02/03/2024", "14/04/2024"], ""),
        (["02/03/2024", "09/03/2024"], ""),
        (["01/02/2024"], ""),
    ],
)
def test_the_files_of_a_folder_may_order_dates_differently(load, tmp_path, days, message):
    (tmp_path / "a.csv").write_text("day,n\n05/01/2024,1\n31/01/2024,2\n")
    (tmp_path / "b.csv").write_text("day,n\n" + "".join(f"{day},7\n" for day in days))
    warnings = " ".join(load(tmp_path)[1].warnings)
    assert message in warnings and bool(warnings) == bool(message)
    if "either" in message:
        assert load(tmp_path, date_order="dmy")[1].warnings == []
    assert load(tmp_path, types={"day": "text"})[1].warnings == []


@pytest.mark.parametrize(
    ("mark", "count", "cells", "kind"),
    [
        ("x", 1200, ["12.5", "3"], "DOUBLE"),
        ("x", 6000, ["2024-01-31", "2024-02-01"], "DATE"),
        ("unknown", 1200, ["$12", "$3"], "BIGINT"),
    ],
)
def test_values_after_a_long_run_of_marks(load, mark, count, cells, kind):
    text = "sex,v\n" + "".join(f"f,{cell}\n" for cell in [mark] * count + cells)
    [warning] = load(text)[1].warnings
    assert f"Column 'v': {mark!r}" in warning and "null_values=" in warning
    report = load(text, null_values=[mark])[1]
    assert (report.columns["v"], report.warnings) == (kind, [])


def test_two_spellings_of_a_number_suggest_codes_under_any_name(load):
    text = lines("price_group,n / 1.1,5 / 1.10,9 / 1.2,31")
    assert "1.10 became 1.1" in load(text)[1].warnings[0]
    assert load(text, types={"price_group": "text"})[0][1] == ("1.10", 9)
    assert load(lines("price,n / 1.5,5 / 1.10,9 / 1.2,31"))[1].warnings == []
