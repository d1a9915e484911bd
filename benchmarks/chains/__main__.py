"""python -m benchmarks.chains --model NAME [--base-url URL] [CONTESTANT ...]"""

import argparse
import logging
import sys
import time
from typing import NamedTuple

from benchmarks.chains import shop
from portact import LLM, LearnedRouter, PlanAndExecuteAgent, ReActAgent, RunResult
from portact.errors import PortactError
from portact.text.mentions import mentions
from portact.text.rendering import render

CONTESTANTS = [name + option for name in ("learned", "react", "planner") for option in ("", "+grounded")]
TARGET = 15


class Score(NamedTuple):
    right: int
    requests: int
    input_tokens: int
    output_tokens: int
    invented: int
    refused: int


def contestant(name: str, llm: LLM):
    kind, _, option = name.partition("+")
    tools = shop.toolkit(grounded=bool(option))
    if kind != "learned":
        return {"react": ReActAgent, "planner": PlanAndExecuteAgent}[kind](llm, tools)
    router = LearnedRouter(tools, llm=llm)
    for run in shop.log():
        router.learn(run.query, run.calls, answer=run.answer)
    return router


def is_right(result: RunResult, case: shop.Case) -> bool:
    """Whether the chain's last call was made, and the answer has its value."""
    last = case.calls[-1]
    was_made = any(
        (each.name, each.validated_arguments) == (last["name"], last["arguments"])
        for each in result.tool_calls
    )
    answer = render(result.output)
    return was_made and any(any(mentions(value, answer)) for value in (case.value, str(case.value)))


def score_of(result: RunResult, case: shop.Case) -> Score:
    """`invented` counts calls that ran with an id from outside the chain, and `refused` those sent back."""
    real = [value for call in case.calls for value in call["result"].values()]
    refusals = [call for call in result.tool_calls if "Do not make up" in str(call.result)]
    invented = sum(
        any(
            name in shop.IDS and value not in real for name, value in (call.validated_arguments or {}).items()
        )
        for call in result.tool_calls
        if call not in refusals
    )
    usage = result.usage
    return Score(
        is_right(result, case),
        usage.requests,
        usage.input_tokens,
        usage.output_tokens,
        invented,
        len(refusals),
    )


def evaluate(name: str, llm: LLM, cases: list[shop.Case]) -> Score:
    """Print each outcome and the totals."""
    agent, scores, began = contestant(name, llm), [], time.monotonic()
    for case in cases:
        started, result = time.monotonic(), agent.run(case.query)
        scores.append(score_of(result, case))
        calls = ", ".join(f"{call.name}({render(call.arguments)})" for call in result.tool_calls)
        print(f"{'right' if scores[-1].right else 'WRONG'} {time.monotonic() - started:4.0f} s  {case.query}")
        print(f"{'':14}{calls}\n{'':14}{result.error or result.output!r}", flush=True)
    total = Score(*map(sum, zip(*scores, strict=True)))
    print(
        f"{name}: {total.right} of {len(cases)} right; {total.requests} requests; "
        f"{total.input_tokens} input and {total.output_tokens} output tokens; "
        f"{total.invented} calls ran with an invented id, and {total.refused} were sent back; "
        f"{time.monotonic() - began:.0f} s\n",
        flush=True,
    )
    return total


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chains")
    parser.add_argument("contestants", nargs="*", help=f"some of {', '.join(CONTESTANTS)}; by default all")
    parser.add_argument("--model", required=True, help="a LiteLLM model name")
    parser.add_argument("--base-url", help="an OpenAI-compatible endpoint")
    parser.add_argument("--first", type=int, choices=range(1, 21), metavar="N", help="ask only N questions")
    given = parser.parse_args(arguments)
    if unknown := set(given.contestants) - set(CONTESTANTS):
        parser.error(f"there is no contestant {unknown.pop()}. Choose from {', '.join(CONTESTANTS)}")
    try:
        llm = LLM(given.model, api_base=given.base_url)
    except PortactError as error:
        parser.error(str(error))
    cases = list(shop.questions())[: given.first]
    scores = {name: evaluate(name, llm, cases) for name in given.contestants or CONTESTANTS}
    return int(given.first is None and "learned" in scores and scores["learned"].right < TARGET)


if __name__ == "__main__":
    logging.getLogger("portact").setLevel(logging.CRITICAL)  # Each failure is printed with its question.
    sys.exit(main())
