import pytest

from portact_actions.chart_words import wants_chart


@pytest.mark.parametrize(
    ("question", "wanted"),
    [
        ("Stacked bars of sales by month", True),
        ("Now stack them", True),
        ("A pie of sales by shop", True),
        ("Les ventes en barres empilées", True),
        ("How often was apple the pie of the day?", False),
        ("Which pallets are stacked?", False),
        ("Sales by month, no stacked bars", False),
    ],
)
def test_a_kind_of_chart_asks_for_one(question, wanted):
    assert wants_chart(question) == wanted
