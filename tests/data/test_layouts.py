"""Layouts that offices, banks and shops publish. Each gives its values, or a warning and an override."""

import random

import pytest

from portact.errors import DefinitionError


def lines(*rows):
    return "\n".join(rows) + "\n"


TOTALS = {
    "a category in each year": (
        lines("vuosi;ikä;määrä", "2020;kaikki;52", "2020;nuoret;21", "2020;vanhat;31")
        + lines("2021;kaikki;57", "2021;nuoret;23", "2021;vanhat;34"),
        109,
    ),
    "a category that comes last, with its code": (
        lines("code,sex,year,n", "M,men,2020,410", "M,men,2021,415", "F,women,2020,432", "F,women,2021,440")
        + lines("T,persons,2020,842", "T,persons,2021,855"),
        1697,
    ),
    "a country above its regions": (
        lines("Gebiet;Personen", "Österreich;3701", "Wien;1982", "Tirol;771", "Salzburg;568", "Kärnten;380"),
        3701,
    ),
    "a country among its regions": (
        lines("region,n", "Alta,1204", "Baja,877", "Estado,2612", "Norte,531"),
        2612,
    ),
    "a last row in any language": (
        lines("kipengee,kiasi", "kodi,100", "chakula,50", "gari,25", "Jumla,175"),
        175,
    ),
    "rounded parts": (lines("k,n", "Kokku,1000.1", "a,333.3", "b,444.4", "c,222.3"), 1000),
    "subtotals below, and their total": (
        lines("line,amount", "Rent,700", "Power,85", "Premises,785", "Wages,2100", "Pension,190")
        + lines("Staff,2290", "Costs,3075"),
        3075,
    ),
    "subtotals above": (
        lines("area,n", "North,61", "Aby,20", "Bro,41", "South,95", "Cid,17", "Dal,33", "Eke,45"),
        156,
    ),
    "a pivot table": (
        lines("shop,item,n", "A,pen,1", "A,ink,2", "A Total,,3", "B,pen,4", "B,ink,4", "B Total,,8"),
        11,
    ),
    "two columns with totals": (
        "sex,age,n\n"
        + "".join(
            f"{sex},{age},{a * b}\n"
            for sex, a in (("m", 11), ("w", 13), ("x", 24))
            for age, b in (("0-17", 7), ("18-64", 29), ("65+", 10), ("any", 46))
        ),
        24 * 46,
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("layout", TOTALS)
def test_totals_are_found_by_their_arithmetic(load, layout):
    text, total = TOTALS[layout]
    rows, report = load(text)
    assert len(rows) == text.count("\n") - 1
    assert "drop_totals=True" in report.warnings[0]
    assert "add up other rows" in load.executor.description

    rows, report = load(text, drop_totals=True)
    assert (sum(row[-1] for row in rows), report.warnings) == (pytest.approx(total), [])


@pytest.mark.parametrize(
    "rows",
    [
        ["Personen,8316", "männlich,4103", "weiblich,4213", "Deutsche,7257", "Ausländer,1059"],
        ["Mining,12", '"Total, all industries",950', "Retail,310"],
    ],
)
def test_a_total_of_some_rows_is_reported(load, rows):
    assert "drop_totals=" in load(lines("k,n", *rows))[1].warnings[0]


def test_ditto_marks_are_filled_on_request(load):
    text = lines("land,town,n", "NO,Oslo,1", "〃,Bodø,7", "SE,Lund,3")
    assert "fill_down=['land']" in load(text)[1].warnings[0]
    assert load(text, null_values=["〃"], fill_down=["land"])[0][1] == ("NO", "Bodø", 7)


def test_totals_can_be_confirmed(load):
    text = TOTALS["subtotals above"][0]
    assert load(text, keep_totals=True)[1].warnings == []
    with pytest.raises(DefinitionError, match="Pass one of them"):
        load(text, keep_totals=True, drop_totals=True)


@pytest.mark.slow
@pytest.mark.parametrize("size", [12, 60, 400, 3000])
def test_orders_that_add_up_by_chance_are_no_totals(load, size):
    chance = random.Random(size)
    for _ in range(5):
        text = "id,shop,month,quantity,price,change\n"
        for number in range(1, size):
            quantity = chance.randint(1, 6)
            price = quantity * chance.choice([4.99, 9.99, 20, 35.5])
            shop, change = chance.choice("aabc"), chance.randint(-90, 90)
            text += f"{number},{shop},m{number % 12},{quantity},{price:.2f},{change}\n"
        assert load(text)[1].warnings == []


def test_labels_written_once_are_repeated_on_request(load):
    text = lines(
        "land,town,year,n", "NO,Oslo,2020,1", ",,2021,5", ",Bodø,2020,2", "SE,Lund,2020,9", ",,2021,4"
    )
    assert "fill_down=['land', 'town']" in load(text)[1].warnings[0]
    rows, report = load(text, fill_down=["land", "town"])
    assert [row[:2] for row in rows] == [("NO", "Oslo")] * 2 + [("NO", "Bodø")] + [("SE", "Lund")] * 2
    assert report.warnings == load(text, fill_down=[])[1].warnings == []
    with pytest.raises(DefinitionError, match="no column"):
        load(text, fill_down=["city"])


def test_missing_values_are_no_groups(load):
    assert load(lines("name,middle,age", "Ana,May,30", "Bo,,41", "Cy,,27", "Di,Lou,35"))[1].warnings == []


def test_headings_among_the_rows_become_a_column_on_request(load):
    text = lines("item,kg,price", "Fruit,,", "pear,2,7", "fig,9,1", "Nuts,,", "pecan,4,3", "pine,6,5")
    assert "heading_column=" in load(text)[1].warnings[0]
    rows, report = load(text, heading_column="kind")
    assert [row[:2] for row in rows] == [
        ("Fruit", "pear"),
        ("Fruit", "fig"),
        ("Nuts", "pecan"),
        ("Nuts", "pine"),
    ]
    assert (report.rows, report.warnings) == (4, [])


def test_signs_in_another_column(load):
    text = lines("Rekening;Af Bij;Bedrag", "7001;Af;12,50", "7001;Bij;100,00", "7001;Af;3,25")
    assert "signs={'Bedrag': 'Af Bij'}" in load(text)[1].warnings[0]
    rows, report = load(text, signs={"Bedrag": "Af Bij"})
    assert ([row[2] for row in rows], report.warnings) == ([-12.5, 100, -3.25], [])
    assert load(text, signs={})[1].warnings == []
    with pytest.raises(DefinitionError, match="no mark of a debit"):
        load(text, signs={"Bedrag": "Rekening"})


@pytest.mark.parametrize(
    "details",
    [
        ["Series,AB12", "Unit,tonnes", "Next release,3 May 2025", "Notes,"],
        ["Identifier,001234567", "Period,"],
    ],
)
def test_details_below_the_header_are_left_out(load, details):
    text = lines("Title,Output", *details, "2023 Q1,90", "2023 Q2,1100", "2023 Q3,87")
    rows, report = load(text)
    assert rows == [("2023 Q1", 90), ("2023 Q2", 1100), ("2023 Q3", 87)]
    assert f"first_row={len(details) + 2} to confirm" in report.warnings[0]
    assert load(text, first_row=len(details) + 2)[1].warnings == []


def test_a_second_row_of_names_is_left_out(load):
    rows, report = load(lines("id,q1,q2", "Respondent,Your age,Your score", "a,30,4", "b,41,2", "c,27,9"))
    assert (rows[0], len(report.warnings)) == (("a", 30, 4), 1)


def test_a_summary_above_a_statement_is_left_out(load):
    text = lines("Account,Holder,Currency", "12-34,A Smith,GBP", "", "Date,Payee,Amount")
    rows, report = load(text + lines("2024-01-02,Shop,-4.5", "2024-01-03,Pay,900", "2024-01-09,Bus,-2"))
    assert (list(report.columns), len(rows), report.header_row) == (["Date", "Payee", "Amount"], 3, 4)
    assert "header_row=" in report.warnings[0]


def test_a_header_of_three_rows(load):
    header = lines("Area,2023,,,,2024,", ",Men,,Women,,Men,", ",n,%,n,%,n,%")
    _, report = load(header + lines("x,11,2,31,4,51,6", "y,70,8,90,1,20,3"))
    groups = ["2023 Men", "2023 Women", "2024 Men"]
    assert list(report.columns) == ["Area", *(f"{group} {name}" for group in groups for name in "n%")]
