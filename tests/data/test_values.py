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


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["- $7.25", "+ $1,020.00", "$ - 3.50", "( 4.00 )"], [-7.25, 1020, -3.5, -4]),
        (["12,50 -", "- 1 200,00", "3,10"], [-12.5, -1200, 3.1]),
        (["12,50 zł", "-3,00 zł"], [12.5, -3]),
        (["2023. 11. 30.", "2023.01.02."], ["2023-11-30", "2023-01-02"]),
        (["30. 11. 2023", "2.1.2023."], ["2023-11-30", "2023-01-02"]),
        (["2023年11月30日", "2023년 1월 2일"], ["2023-11-30", "2023-01-02"]),
        (
            ["1er février 2023", "3. März 2023", "9 de enero de 2023"],
            ["2023-02-01", "2023-03-03", "2023-01-09"],
        ),
        (["Friday, March 3rd, 2023", "05MAR2023", "2023-Mar-07"], ["2023-03-03", "2023-03-05", "2023-03-07"]),
        (
            ["2023-06-30 22:15:00 -0400", "2023-06-30T01:00:00Z"],
            ["2023-07-01T02:15:00", "2023-06-30T01:00:00"],
        ),
        (
            ["Fri, 30 Jun 2023 22:15:00 GMT", "Jul 1, 2023 3:04:05 PM PDT"],
            ["2023-06-30T22:15:00", "2023-07-01T22:04:05"],
        ),
        (
            ["30/06/2023 10:00 GMT+5:30", "30/06/2023 10:00 +01"],
            ["2023-06-30T04:30:00", "2023-06-30T09:00:00"],
        ),
        (["Jan 5, 2024 at 3:04 p.m.", "31.01.2024 14.05"], ["2024-01-05T15:04:00", "2024-01-31T14:05:00"]),
    ],
)
def test_rarer_spellings(column, cells, values):
    assert column(cells) == (values, "")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cells", "read", "overrides", "settled"),
    [
        (["81 p", "1204", ": c", "7 be"], [81, 1204, None, 7], {"flags": True}, [81, 1204, None, 7]),
        (["8.5*", "9.5 (r)", "3 [p]", "[x]"], [8.5, 9.5, 3, None], {"flags": False}, None),
        (["12.50 DR", "900.00 CR"], [-12.5, 900], {"types": {"v": "number"}}, [-12.5, 900]),
        (["7.9", "7.10", "7.11"], [7.9, 7.1, 7.11], {"types": {"v": "text"}}, None),
        (["2023.09", "2023.10", "2023.11"], [2023.09, 2023.1, 2023.11], {"types": {"v": "text"}}, None),
        (["x", "x", "x", "9", "100"], None, {"null_values": ["x"]}, [None, None, None, 9, 100]),
        (["R 1 200.50", "R 90.00"], None, {"types": {"v": "text"}}, None),
        (["2023-06-30 10:00 IST"], None, {"types": {"v": "text"}}, None),
        (["3 stycznia 2023", "14 lutego 2023"], None, {"types": {"v": "text"}}, None),
    ],
)
def test_marks_and_codes_are_reported(column, cells, read, overrides, settled):
    values, warning = column(cells)
    assert values == (read or cells)
    assert f"{next(iter(overrides))}=" in warning
    assert column(cells, **overrides) == (settled or cells, "")


def test_house_numbers_and_units_are_no_flags(column):
    assert column(["12 b", "14 c", "3"], name="House no")[0] == ["12 b", "14 c", "3"]
    assert column(["12 s", "14 s"])[0] == ["12 s", "14 s"]
