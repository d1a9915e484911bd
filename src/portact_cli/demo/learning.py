"""The demo's last part: a router learns from an agent, and answers while the model is down."""

from __future__ import annotations

from rich.console import Console

from portact import BaseAction, LearnedRouter, RunResult, SafeReactAgent, action
from portact.testing import Reply, ScriptedModel, harnesses
from portact_actions import SQLExecutor
from portact_cli.demo import script
from portact_cli.display import plain
from portact_cli.routes import print_route

_COUNTRIES = ("Mali", "Ghana", "Kenya", "Peru", "Norway")
_NEW_COUNTRY = "Senegal"
_PRECISION = 0.9  # Its record then needs 3 checks. At the default of 0.99 it needs 20.


def learn_then_lose_the_model(console: Console, sql: SQLExecutor, timeout: float) -> RunResult:
    """Ask an agent a few questions, stop its model, and ask one more. Returns the last result."""
    actions = [_population(sql)]
    learned = LearnedRouter(actions, precision=_PRECISION)
    with ScriptedModel(script.looks_up) as model:
        agent = harnesses("langchain")[0].agent(actions, model.endpoint)
        safe = SafeReactAgent(agent, timeout=timeout, learn=learned, fallback=learned)
        for country in _COUNTRIES:
            _ask(console, safe, country)
            learned.flush()
        model.play([Reply(status=503, text="down")])
        console.print("\nThe model goes down. Nobody has asked about this country yet:\n", style="bold red")
        result = _ask(console, safe, _NEW_COUNTRY)
    console.print()
    for route in learned.routes():
        print_route(console, route)
    return result


def _population(sql: SQLExecutor) -> BaseAction:
    rows = sql.execute("SELECT country, year, pop FROM gapminder WHERE year = 2007").output_value
    by_country = {row["country"]: {"year": row["year"], "people": row["pop"]} for row in rows}

    @action(read_only=True)
    def population(country: str) -> dict[str, int]:
        """Get a country's latest population."""
        return by_country[country]

    return population


def _ask(console: Console, safe: SafeReactAgent, country: str) -> RunResult:
    query = script.POPULATION.format(country)
    result = safe.run(query)
    source = f"{'learned' if result.learned else 'agent'}, {result.usage.requests} requests"
    line = plain(f"{query:<34}", "italic") + plain(f"{result.output or result.error!s:<42}", "not italic")
    console.print(line + plain(source, "not italic bold green" if result.learned else "not italic dim"))
    return result
