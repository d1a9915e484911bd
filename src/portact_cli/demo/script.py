"""What the demo's scripted model says. It decides what to call; the tools do the rest for real."""

from __future__ import annotations

import json
from dataclasses import replace

from portact.stores.references import HANDLE
from portact.testing import Reply, Request, call, say, turns

QUESTION = "Donne-moi le PIB du Burkina Faso depuis 1970 sous forme de graphique"
POPULATION = "How many people live in {}?"

_SQL = """\
SELECT year AS "Année", round(gdpPercap * pop) AS "PIB (dollars constants)"
FROM gapminder
WHERE country = 'Burkina Faso' AND year >= 1970
ORDER BY year"""
_CHART = {"chart": "line", "x": "Année", "y": ["PIB (dollars constants)"], "title": "PIB du Burkina Faso"}


def capable(request: Request) -> Reply:
    """An agent's model that does the job, and the model inside the generator and the plotter."""
    if request.tools:
        return _unmetered(_AGENT(request))
    is_chart = request.body.get("response_format", {}).get("json_schema", {}).get("name") == "chart"
    return _unmetered(say(json.dumps(_CHART if is_chart else {"sql": _SQL}, ensure_ascii=False)))


def stuck(request: Request) -> Reply:
    """A model that misspells the country, finds nothing, and tries the same again."""
    return _unmetered(call("sql_executor", sql_query="SELECT * FROM gapminder WHERE country = 'Burkina'"))


def looks_up(request: Request) -> Reply:
    """A model that looks a country's population up, and says it."""
    country = request.query.rstrip("?").rpartition(" ")[2]
    if not request.results:
        return _unmetered(call("population", country=country))
    found = json.loads(request.results[0])
    return _unmetered(say(f"{country} had {found['people']:,} people in {found['year']}."))


def _query(request: Request) -> Reply:
    return call("sql_executor", sql_query=request.results[0])


def _plot(request: Request) -> Reply:
    return call("plot", query=QUESTION, dataset=HANDLE.findall(request.results[1])[0], output_format="svg")


def _conclude(request: Request) -> Reply:
    rows, _ = json.JSONDecoder().raw_decode(request.results[1])
    (first, low), (last, high) = rows[0].values(), rows[-1].values()
    amounts = f"de {low / 1e9:.1f} à {high / 1e9:.1f}".replace(".", ",")
    return say(f"Le PIB passe {amounts} milliards entre {first} et {last}.")


def _unmetered(reply: Reply) -> Reply:
    """With no made-up counts, tokens are estimated from the real requests."""
    return replace(reply, usage=None)


_AGENT = turns(call("sql_generator", query=QUESTION), _query, _plot, _conclude)
