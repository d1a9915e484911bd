"""python -m benchmarks.evaluation --model NAME [--base-url URL]"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.evaluation.questions import Question, load, same_rows
from benchmarks.evaluation.tables import DATABASES, open_database
from portact import LLM, RouterAgent
from portact.errors import PortactError
from portact_actions import SQLExecutor, data_router

TARGET = 0.75


def evaluate(llm: LLM, questions: list[Question]) -> float:
    """Print each outcome and the totals, and give the share of right answers."""
    with tempfile.TemporaryDirectory() as folder:
        executors = {name: open_database(name, Path(folder)) for name in DATABASES}
    routers = {name: data_router(llm, executor) for name, executor in executors.items()}
    scores = [(q.part, *_ask(routers[q.database], executors[q.database], q)) for q in questions]
    for part in [*dict.fromkeys(question.part for question in questions), "all"]:
        rows, charts, calls = zip(*(score for kind, *score in scores if part in (kind, "all")), strict=True)
        print(
            f"{part}: right rows for {sum(rows)} of {len(rows)} ({sum(rows) / len(rows):.0%}); "
            f"a chart if and only if asked for {sum(charts)}; {sum(calls)} model calls"
        )
    return sum(rows) / len(rows)


def _ask(router: RouterAgent, executor: SQLExecutor, question: Question) -> tuple[bool, bool, int]:
    started = time.monotonic()
    result = router.run(question.ask)
    expected = executor.execute(question.sql).output_value
    right = isinstance(result.output, list) and same_rows(result.output, expected, question.ordered)
    print(f"{'right' if right else 'WRONG'} {time.monotonic() - started:4.0f} s  {question.ask}")
    print(f"{'':14}{result.error or result.tool_calls[0].result!r}", flush=True)
    return right, bool(result.artifacts) == question.chart, result.usage.requests


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.evaluation")
    parser.add_argument("--model", required=True, help="a LiteLLM model name")
    parser.add_argument("--base-url", help="an OpenAI-compatible endpoint")
    parser.add_argument("--part", choices=["development", "held_out"], help="ask only these questions")
    given = parser.parse_args(arguments)
    try:
        llm = LLM(given.model, api_base=given.base_url)
    except PortactError as error:
        parser.error(str(error))
    return int(evaluate(llm, [q for q in load() if given.part in (None, q.part)]) < TARGET)


if __name__ == "__main__":
    sys.exit(main())
