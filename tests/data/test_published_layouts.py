"""Long files, tables with several dimensions, and statements. Each warning's override gives the right sum."""

import random

import pytest

from portact.errors import DefinitionError

pytestmark = pytest.mark.slow


def table(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n"


def numbers(count, seed=0):
    return random.Random(seed).sample(range(1000, 90_000), count)


def long_groups(label):
    rows, total = [], 0
    for group in range(3):
        parts = numbers(2100, group)
        rows += [(f"g{group}", f"item{n}", part) for n, part in enumerate(parts)]
        rows.append((f"g{group}", label(group), sum(parts)))
        total += sum(parts)
    return table("shop,item,n", rows), total


def by_year(header, categories, row):
    """Each category adds up some of four parts. The rows of a category stand together."""
    parts = {year: numbers(4, year) for year in range(2015, 2021)}
    rows = [
        row(name, year, sum(parts[year][index] for index in indexes))
        for name, indexes in categories.items()
        for year in parts
    ]
    return table(header, rows), sum(map(sum, parts.values()))


def sorted_by_year():
    rows, total = [], 0
    for year in (2020, 2021):
        for town in range(700):
            men, women = numbers(2, year + town)
            rows += [(year, f"t{town}", *pair) for pair in (("m", men), ("w", women), ("x", men + women))]
            total += men + women
    return table("year,town,sex,n", rows), total


SEXES = {"T": [0, 1, 2, 3], "F": [0, 1], "M": [2, 3]}
AGES = {"0+": [0, 1, 2, 3], "0-14": [0], "15-24": [1], "15-64": [1, 2], "25-64": [2], "65+": [3]}
TOTALS = {
    "long groups with a word in common": long_groups("Kokku {}".format),
    "long groups with nothing in common": long_groups("x{}".format),
    "a year that fills the first rows": sorted_by_year(),
    "an id in each row": by_year("id,sex,year,n", SEXES, lambda s, y, n: (f"{s}{y}", s, y, n)),
    "codes that are numbers": by_year("sex,year,n", SEXES, lambda s, y, n: ("TFM".index(s), y, n)),
    "ages within ages": by_year("age,year,n", AGES, lambda *row: row),
    "Eurostat's first column": by_year('"sex,geo\\time",n', SEXES, lambda s, y, n: (f'"{s},G{y}"', n)),
    "a group of one row": (
        "item,n\npen,12\nink,25\nTotal A,37\ncap,41\nTotal B,41\nmug,17\nbag,14\nTotal C,31\n",
        109,
    ),
    "parts rounded to hundreds": ("area,n\na,12300\nb,45600\nc,7800\nd,23100\nLand,88900\n", 88800),
    "shares that miss 100": ("kind,share\na,33.3\nb,22.2\nc,44.4\nKaikki,100.0\n", 99.9),
    "small figures in two columns": (
        "k,a,b\nPeople,811,907\nMen,390,402\nWomen,421,505\nCars,77,95\nBikes,123,310\n",
        1312,
    ),
    "years above quarters": ("period,n\n2021,7\n2021 Q1,5\n2021 Q2,6\n2021 Q3,9\n2021 Q4,8\n", 28),
    "the union above some members": ("geo,n\nEU27_2020,446\nEA20,347\nBE,11\nDE,83\nFR,67\n", 161),
    "of which": ("item,n\nStaff,5210\nof which wages,4100\nGoods,3107\nRent,800\n", 9117),
    "balances": ("text,amount\nOpening balance,1000\nShop,-42\nPay,210\nClosing balance,1168\n", 168),
    "rates": (
        table(
            "year,sex,rate", [(y, *r) for y in (2020, 2021, 2022) for r in (("All", 5), ("M", 4), ("F", 7))]
        ),
        33,
    ),
}


@pytest.mark.parametrize("layout", TOTALS)
def test_totals(load, layout):
    text, total = TOTALS[layout]
    assert "drop_totals=True" in load(text)[1].warnings[0]
    rows, report = load(text, drop_totals=True)
    assert (sum(row[-1] for row in rows), report.warnings) == (pytest.approx(total), [])


def test_a_total_in_json_is_kept_and_reported(load):
    text = '[{"k": "a", "n": 11}, {"k": "b", "n": 25}, {"k": "Total", "n": 36}]'
    rows, report = load(text, "t.json")
    assert len(rows) == 3 and "drop_totals=" in report.warnings[0]
    assert len(load(text, "t.json", drop_totals=True)[0]) == 2


def test_the_model_is_told_of_the_world(load):
    assert load("country,n\nChad,17\nWorld,7888\nMali,22\n")[1].warnings == []
    assert "'World', and any regions, may add up" in load.executor.description


@pytest.mark.parametrize(
    "text",
    [
        "title,rating,minutes\na,All,90\nb,PG,101\nc,R,123\nd,All,88\n",
        "order,card,price\n1,Debit,4.5\n2,Credit,7.25\n3,Credit,9.1\n",
        "pupil,grade,score\na,C,54.5\nb,D,41.0\nc,C,58.5\n",
        "door,way,people\na,in,5\nb,out,41\nc,in,8\n",
        "day,close\n2024-01-02,1.1\n2024-01-03,1.0950\n2024-01-04,1.09\n",
        "item,net,gross\na,100,120\nb,250,300\nc,350,420\nd,45,54\ne,15,18\n",
    ],
)
def test_ordinary_files_have_no_warning(load, text):
    assert load(text)[1].warnings == []


@pytest.mark.parametrize(
    ("marks", "debit_marks"),
    [
        (["Dr.", "Cr.", "Dr.", "Dr."], None),
        (["Belastung", "Gutschrift", "Belastung", "Belastung"], None),
        (["", "CR", "", ""], [""]),
        (["Debit", "Credit", "Fee", "Debit"], ["Debit", "Fee"]),
    ],
)
def test_marks_of_debits(load, marks, debit_marks):
    text = table("amount,fee,k", zip([42.5, 900, 3.25, 8], [0.5] * 4, marks, strict=True))
    [warning] = load(text)[1].warnings
    assert "signs={'amount': 'k'}" in warning and ("debit_marks=" in warning) == bool(debit_marks)
    more = {"debit_marks": debit_marks} if debit_marks else {}
    assert [row[0] for row in load(text, signs={"amount": "k"}, **more)[0]] == [-42.5, 900, -3.25, -8]


@pytest.mark.parametrize("order", [1, -1])
def test_a_balance_shows_the_debits_in_any_language(load, order):
    changes = [-42.5, 900.1, -3.25, -8, 61, -17.4, 5]
    rows = [
        ("meno" if change < 0 else "tulo", abs(change), round(500 + sum(changes[: n + 1]), 2))
        for n, change in enumerate(changes)
    ]
    text = table("laji,x,y", rows[::order])
    assert "signs={'x': 'laji'} and debit_marks=['meno']" in load(text)[1].warnings[0]
    assert [row[1] for row in load(text, signs={"x": "laji"}, debit_marks=["meno"])[0]] == changes[::order]
    with pytest.raises(DefinitionError, match="none of debit_marks"):
        load(text, signs={"x": "laji"}, debit_marks=["menot"])
    with pytest.raises(DefinitionError, match="needs signs="):
        load(text, debit_marks=["meno"])


def test_credits_and_flags_far_down_are_seen(load):
    rows = [("D", n, 7) for n in numbers(5200)]
    warnings = " ".join(load(table("side,amount,v", [*rows, ("C", 5, "12 p")]))[1].warnings)
    assert "signs=" in warnings and "flags=" in warnings


@pytest.mark.parametrize(
    ("cells", "values", "remedy"),
    [
        (["12.50(Dr)", "900.00(Cr)"], [-12.5, 900], "debits"),
        (["DR 12.50", "CR 900.00"], [-12.5, 900], "debits"),
        (["12.50", "900.00 CR"], [-12.5, 900], "debits"),
        (["12.5E", "13.1", "14.2F", "9 (1)"], [12.5, 13.1, 14.2, 9], "flags="),
        (["<5", "<5", "<5", "12"], None, "null_values="),
        (["10.2020", "11.2020", "12.2020"], [10.202, 11.202, 12.202], "a year and a month"),
        (["2024-01-31 10:00-11:00", "2024-01-31 11:00-12:00"], None, "a second time"),
        (["\N{EM DASH}12.5", "3.5"], [-12.5, 3.5], ""),
        (["Mon Jan 15 10:30:00 CET 2024"], ["2024-01-15T09:30:00"], ""),
        (["20240131T101500Z"], ["2024-01-31T10:15:00"], ""),
        (["2024-03-31T01:30:00+01:00[Europe/Paris]"], ["2024-03-31T00:30:00"], ""),
        (["31/01/2024 3:04 p. m."], ["2024-01-31T15:04:00"], ""),
    ],
)
def test_cells(load, cells, values, remedy):
    rows, report = load(table("k,v", [("x", cell) for cell in cells]), header_row=1, first_row=2)
    assert [row[1] for row in rows] == (values or cells)
    assert [remedy in warning for warning in report.warnings] == [True] * bool(remedy)


def test_nobody_is_born_in_the_future(load):
    assert load("name,born\nAna,31/01/61\nBo,15/02/03\n")[0] == [("Ana", "1961-01-31"), ("Bo", "2003-02-15")]


@pytest.mark.parametrize(
    ("text", "override", "first_column"),
    [
        ("k,a,b,c\nA,1,2,3\nNord,50,61,7\nSud,8,93,40\n", {"first_row": 3}, ["Nord", "Sud"]),
        ("k,2022,2022,2023,2023\n,1,2,1,2\nx,50,61,7,9\ny,8,93,40,4\n", {"header_row": 2}, ["x", "y"]),
        ("k,a,b\nx,2,12\ny,1,31\nz,7,5\n\nRows,3,\nVAT,,20\n", {"last_row": 4}, ["x", "y", "z"]),
        ("k,a\nx,2\ny,9\n__________,\n", {"last_row": 3}, ["x", "y"]),
        ("k,t,n\nN,a,1\n,b,5\nN,c,3\n,d,7\nS,e,2\n,f,4\n", {"fill_down": ["k"]}, list("NNNNSS")),
        (
            table("k,n", [(f"2024-01-0{day}" if day else "", 7) for day in (1, 0, 2, 3, 4, 5, 0, 6, 7)]),
            {"fill_down": ["k"]},
            [f"2024-01-0{day}" for day in (1, 1, 2, 3, 4, 5, 5, 6, 7)],
        ),
    ],
)
def test_rows_that_are_no_plain_data(load, text, override, first_column):
    assert f"{next(iter(override))}=" in load(text)[1].warnings[0]
    assert [row[0] for row in load(text, **override)[0]] == first_column


@pytest.mark.parametrize(
    ("other", "content", "remedy"),
    [
        ("licenses.csv", "k,n\nb,2\n", ""),
        ("jan (1).csv", 'k,n\na,"1,500.5"\n', "copies"),
        ("feb.csv", "k;n\nb;1.500\n", "decimal marks may differ"),
    ],
)
def test_the_files_of_a_folder(load, tmp_path, other, content, remedy):
    (tmp_path / "jan.csv").write_text('k,n\na,"1,500.5"\n')
    (tmp_path / other).write_text(content)
    rows, report = load(tmp_path)
    assert len(rows) == 2
    assert [remedy in warning for warning in report.warnings] == [True] * bool(remedy)
