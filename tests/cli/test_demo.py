import csv
from importlib.metadata import distribution
from pathlib import Path

import pytest

from portact.testing import Reply, ScriptedModel, say
from portact_cli.demo import script


def test_three_frameworks_then_the_fallback_on_the_real_data(portact):
    ran = portact("demo")
    assert ran.code == 0, ran.out
    assert "The model is scripted" in ran.out
    assert ran.out.count("plot ok") == ran.out.count("6 requests, 1 chart") == 3
    assert ran.out.index("stopped  loop") < ran.out.index("RouterAgent takes over") < ran.out.index("Chart:")
    source = distribution("gapminder").locate_file("gapminder/gapminder.csv").read_text(encoding="utf-8")
    *_, last = (row for row in csv.DictReader(source.splitlines()) if row["country"] == "Burkina Faso")
    gdp = round(float(last["gdpPercap"]) * int(last["pop"]))
    assert f"{gdp:,}" in ran.out
    assert str(gdp) in Path("portact-demo.html").read_text(encoding="utf-8")
    *_, last = (row for row in csv.DictReader(source.splitlines()) if row["country"] == "Senegal")
    after_the_outage = " ".join(ran.out.partition("The model goes down")[2].split())
    assert f"Senegal had {int(last['pop']):,} people in 2007. learned, 0 requests" in after_the_outage


def test_an_endpoint_is_used_and_an_agent_that_skips_the_tools_is_not_believed(portact):
    def lazy(request):
        return say("It is 42.") if request.tools else script.capable(request)

    with ScriptedModel(lazy) as model:
        ran = portact("demo", "--base-url", model.base_url, "--model", "org/tiny", "--chart", "c.svg")
    assert {request.body["model"] for request in model.requests} == {"org/tiny"}
    assert "The model is org/tiny." in ran.out
    assert (ran.code, ran.out.count("rejected"), Path("c.svg").exists()) == (0, 3, True)


@pytest.mark.slow
def test_an_endpoint_that_refuses_fails_with_its_message(portact):
    with ScriptedModel([Reply(status=401, text="wrong key")]) as model:
        ran = portact("demo", "--base-url", model.base_url, "--model", "m")
    assert ran.code == 1
    assert "wrong key" in " ".join(ran.out.partition("No answer.")[2].split())


def test_an_endpoint_needs_its_model(portact):
    ran = portact("demo", "--model", "m")
    assert (ran.code, "--base-url and --model" in ran.err) == (1, True)
