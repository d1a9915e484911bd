"""python -m benchmarks.evaluation --model NAME [--base-url URL] [--part PART ...] [--examples]"""

from __future__ import annotations

import argparse
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.evaluation.questions import Question, load, load_examples, same_rows
from benchmarks.evaluation.tables import open_database
from portact import LLM, RouterAgent, RunResult
from portact.errors import PortactError
from portact_actions import SQLExecutor, data_router

BASIC_PARTS = ["development", "held_out"]
JOIN_PARTS = ["joins_development", "joins_held_out"]
TARGET = 0.75  # Of the basic parts.


@dataclass(frozen=True)
class Score:
    part: str
    right_rows: bool
    right_chart: bool
    calls: int
    input_tokens: int
    output_tokens: int


def evaluate(llm: LLM, questions: list[Question], with_examples: bool = False) -> list[Score]:
    """Ask the questions one database at a time, as a server caches the start of the prompt."""
    examples = load_examples() if with_examples else {}
    scores = []
    for name in dict.fromkeys(question.database for question in questions):
        options: dict[str, Any] = {"examples": examples[name]} if name in examples else {}
        with tempfile.TemporaryDirectory() as folder, open_database(name, Path(folder)) as executor:
            router = data_router(llm, executor, **options)
            scores += [_ask(router, executor, q) for q in questions if q.database == name]
    return scores


def _ask(router: RouterAgent, executor: SQLExecutor, question: Question) -> Score:
    started = time.monotonic()
    result = router.run(question.ask)
    seconds = time.monotonic() - started
    expected = executor.execute(question.sql).output_value
    right = isinstance(result.output, list) and same_rows(result.output, expected, question.ordered)
    print(f"{'right' if right else 'WRONG'} {seconds:4.0f} s  [{question.part}] {question.ask}")
    print(f"{'':14}{' '.join(_last_sql_or_error(result).split())}", flush=True)
    right_chart = bool(result.artifacts) == question.chart
    usage = result.usage
    return Score(question.part, right, right_chart, usage.requests, usage.input_tokens, usage.output_tokens)


def _last_sql_or_error(result: RunResult[Any]) -> str:
    if result.error:
        return f"error: {result.error}"
    queries = [call.arguments["sql_query"] for call in result.tool_calls if call.name == SQLExecutor.name]
    return str(queries[-1]) if queries else f"no query: {result.output}"


def _print_total(label: str, scores: list[Score]) -> None:
    if not scores:
        return
    right = sum(score.right_rows for score in scores)
    print(
        f"{label}: right rows for {right} of {len(scores)} ({right / len(scores):.0%}); "
        f"a chart if and only if asked for {sum(score.right_chart for score in scores)}; "
        f"{sum(score.calls for score in scores)} model calls; "
        f"{sum(score.input_tokens for score in scores)} input tokens; "
        f"{sum(score.output_tokens for score in scores)} output tokens"
    )


def main(arguments: list[str] | None = None) -> int:
    parts = BASIC_PARTS + JOIN_PARTS
    parser = argparse.ArgumentParser(prog="python -m benchmarks.evaluation")
    parser.add_argument("--model", required=True, help="a LiteLLM model name")
    parser.add_argument("--base-url", help="an OpenAI-compatible endpoint")
    parser.add_argument("--part", nargs="+", choices=parts, default=parts, help="ask only these questions")
    parser.add_argument("--examples", action="store_true", help="give the router those of examples.yaml")
    given = parser.parse_args(arguments)
    try:
        llm = LLM(given.model, api_base=given.base_url)
    except PortactError as error:
        parser.error(str(error))
    scores = evaluate(llm, [q for q in load() if q.part in given.part], given.examples)
    for part in parts:
        _print_total(part, [score for score in scores if score.part == part])
    basic = [score for score in scores if score.part in BASIC_PARTS]
    _print_total("basic, all", basic)
    _print_total("joins, all", [score for score in scores if score.part in JOIN_PARTS])
    return int(sum(score.right_rows for score in basic) < TARGET * len(basic))


if __name__ == "__main__":
    sys.exit(main())
