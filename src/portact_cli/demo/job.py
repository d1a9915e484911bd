"""The demo's data, actions and agents."""

from __future__ import annotations

from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

from portact import LLM, BaseAction, MissingExtra, SafeReactAgent
from portact.testing import Endpoint, harnesses
from portact_actions import PlotAction, SQLExecutor, SQLGeneratorAction, data_router
from portact_actions.plot.formats import Format

FRAMEWORKS = {"smolagents": "smolagents", "langchain": "LangChain", "pydantic_ai": "Pydantic AI"}

_NOTE = "GDP per head in constant dollars (gdpPercap) and population (pop). GDP is gdpPercap * pop."


class Job:
    """One set of actions, which every framework is given as it is."""

    def __init__(self, executor: SQLExecutor, endpoint: Endpoint, timeout: float) -> None:
        self.rows = executor.add_table("gapminder", _csv(), description=_NOTE).rows
        self._executor, self._endpoint, self._timeout = executor, endpoint, timeout
        self._llm = LLM(f"openai/{endpoint.model}", api_base=endpoint.base_url, api_key=endpoint.api_key)
        self.actions: list[BaseAction] = [
            SQLGeneratorAction(self._llm, executor),
            executor.with_options(by_reference=True),
            PlotAction(self._llm),
        ]

    def guarded(self, framework: str) -> SafeReactAgent:
        """A guarded agent of that framework.

        Four steps of the agent's own and one inside each of two actions, with two to spare.
        """
        agent = harnesses(framework)[0].agent(self.actions, self._endpoint)
        return SafeReactAgent(agent, max_steps=8, timeout=self._timeout, required_tools=self.actions[1:])

    def with_fallback(self, endpoint: Endpoint, output_format: Format) -> SafeReactAgent:
        """A guarded LangChain agent on `endpoint`, with the data router as its fallback."""
        return SafeReactAgent(
            harnesses("langchain")[0].agent([self._executor], endpoint),
            max_repeats=2,
            timeout=self._timeout,
            fallback=data_router(self._llm, self._executor, output_format=output_format),
            fallback_timeout=self._timeout,
        )


def _csv() -> Path:
    """Importing the package fails, so its file is found through its metadata."""
    try:
        return Path(str(distribution("gapminder").locate_file("gapminder/gapminder.csv")))
    except PackageNotFoundError as error:
        raise MissingExtra.naming("all", error) from error
