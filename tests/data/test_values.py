"""How the cells of one column are read."""

import pytest


@pytest.fixture
def column(load):
    def read(cells, delimiter=";", name="v", **overrides):
        lines = [f"k{delimiter}{name}", *(f'x{delimiter}"{cell}"' for cell in cells)]
        rows, report = load("\n".join(lines), header_row=1, first_row=2, **overrides)
        return [row[1] for row in rows], " ".join(report.warnings)

    return read


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "1,500", "12,34,567", "1e3", ".5"], [1234.5, 1500, 1234567, 1000, 0.5]),
        (["1.234,5", "1.500", "1 234 567,25", "-0,5"], [1234.5, 1500, 1234567.25, -0.5]),
        (["(12.5)", "3.5-", "\u22124", "\uff11\uff12", "1'200"], [-12.5, -3.5, -4, 12, 1200]),
        (["$12", "-$3.50", "($1,200.00)", "7"], [12, -3.5, -1200, 7]),
        (["12,5 %", "3%"], [12.5, 3]),
        (["9007199254740993", "n/a", "..", "#DIV/0!", " "], [9007199254740993, None, None, None, None]),
        (["TRUE", "false"], [True, False]),
        (["31/01/2024", "1/2/2024"], ["2024-01-31", "2024-02-01"]),
        (["1/31/2024 12:05 AM", "2/1/2024 1:05:09 pm"], ["2024-01-31T00:05:00", "2024-02-01T13:05:09"]),
        (["31 Jan 2024", "March 5, 2021", "2-Sept-99"], ["2024-01-31", "2021-03-05", "1999-09-02"]),
        (["2024/1/31", "2024-02-01 10:30"], ["2024-01-31T00:00:00", "2024-02-01T10:30:00"]),
        (["2024-01-01T00:30:00+02:00"], ["2023-12-31T22:30:00"]),
    ],
)
def test_values_with_one_reading(column, cells, values):
    assert column(cells) == (values, "")


@pytest.mark.parametrize(
    "cells",
    [
        ["007", "12"],
        ["12345678901234567890123", "1"],
        ["+33612345678"],
        ["T", "F", "NO"],
        ["NA", "None", "-"],
        ["12A", "14B", "3"],
        ["1.2.10", "10.20.300"],
    ],
)
def test_codes_stay_text(column, cells):
    assert column(cells) == (cells, "")


@pytest.mark.parametrize(
    ("cells", "cause", "overrides", "values"),
    [
        (["1.500", "12"], "decimal=", {"decimal": ","}, [1500, 12]),
        (["03/04/2021"], "date_order=", {"date_order": "mdy"}, ["2021-03-04"]),
        (["1", "2", "about 3"], "'about 3' in data row 3", {"null_values": ["about 3"]}, [1, 2, None]),
        (["2021-02-28", "2021-02-30"], "'2021-02-30' in data row 2", {"types": {"v": "text"}}, None),
        (["13/01/2021", "01/13/2021"], "is no date", {"types": {"v": "text"}}, None),
        (["$5", "€6"], "one unit", {"types": {"v": "text"}}, None),
        (["1,5", "2.5"], "decimal comma", {"types": {"v": "text"}}, None),
        (["5k", "7k"], "types=", {"types": {"v": "integer"}}, [5, 7]),
    ],
)
def test_doubt_keeps_the_text_and_names_the_remedy(column, cells, cause, overrides, values):
    kept, warning = column(cells)
    assert kept == cells
    assert cause in warning
    assert column(cells, **overrides) == (values or cells, "")


@pytest.mark.parametrize(
    ("cells", "delimiter", "values", "remedy"),
    [
        (["1,500"], ",", [1500], "decimal="),
        (["1,500"], ";", [1.5], "decimal="),
        (["03.04.2021"], ";", ["2021-04-03"], "date_order="),
        (["02/01/2020", "03/01/2021"], ",", ["2020-02-01", "2021-03-01"], "date_order="),
    ],
)
def test_a_guess_is_reported(column, cells, delimiter, values, remedy):
    read, warning = column(cells, delimiter)
    assert read == values
    assert remedy in warning


def test_spreadsheet_dates(column):
    assert "'date'" in column(["44280"], name="Start date")[1]
    assert column(["44280", "20240131"], types={"v": "date"})[0] == ["2021-03-25", "2024-01-31"]
    assert column(["44280.5"], types={"v": "timestamp"})[0] == ["2021-03-25T12:00:00"]


def test_the_model_is_told_the_unit(load):
    load("item,weight\nx,12 kg\ny,3 kg\n")
    assert '"weight" BIGINT /* in kg */' in load.executor.description
