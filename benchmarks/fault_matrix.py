"""Every fault against every kind of agent: bare, in a try/except, and guarded.

python -m benchmarks.fault_matrix [adapter ...]
"""

import asyncio
import sys
import threading
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from portact import SafeReactAgent
from portact.testing import FAULTS, Fault, ScriptedModel, go_offline, harnesses

FALLBACK = "Ask at the front desk."
PATIENCE = 15.0
TIMEOUT = 8.0
RIGHT = ("answer", "fallback")


@dataclass
class Cell:
    """One agent with plain tools and default client settings, on a model of its own that has one fault."""

    harness: object
    fault: Fault
    model: ScriptedModel
    agent: object

    def bare(self):
        return self.harness.ask(self.agent, Fault.QUERY)

    def guard(self, timeout=TIMEOUT):
        return SafeReactAgent(self.agent, max_steps=10, timeout=timeout, fallback=lambda query: FALLBACK)


@contextmanager
def cell(harness, fault):
    released = threading.Event()
    with ExitStack() as stack:
        model = stack.enter_context(ScriptedModel(fault.script))
        stack.callback(released.set)
        tools = [harness.own_tool(function) for function in Fault.tools(released)]
        yield Cell(harness, fault, model, harness.build(tools, model.endpoint))


def in_background(function):
    """A daemon thread, since a bare agent may never return."""
    future = Future()

    def work():
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future


def verdict(answer):
    return {Fault.ANSWER: "answer", FALLBACK: "fallback"}.get(answer, "**wrong**")


def unguarded(harness, fault):
    """The bare agent's verdict, and that of a try/except around the same run, which turns a raise."""
    with cell(harness, fault) as bare:
        running = in_background(bare.bare)
        if not wait([running], PATIENCE).done:
            return "**running**", "**running**"
    return ("raises", "fallback") if running.exception() else (verdict(running.result()),) * 2


def guarded(harness, fault):
    """The verdict for a sync caller, and for an async one as well if it differs."""
    verdicts = []
    for ask in (lambda guard: guard.run(Fault.QUERY), lambda guard: asyncio.run(guard.arun(Fault.QUERY))):
        with cell(harness, fault) as tried:
            result = ask(tried.guard())
        verdicts.append((verdict(result.output), result.stop_reason))
    return list(dict.fromkeys(verdicts))


def row(agents, fault):
    """One fault's cells, side by side, as most of their time is spent waiting."""
    ours = [in_background(lambda harness=harness: guarded(harness, fault)) for harness in agents]
    wait(ours)
    theirs = [in_background(lambda harness=harness: unguarded(harness, fault)) for harness in agents]
    return [(*bare.result(), own.result()) for bare, own in zip(theirs, ours, strict=True)]


def main(*frameworks):
    go_offline()
    agents = harnesses(*frameworks or ("smolagents", "langchain", "pydantic_ai"))
    agents = [harness for harness in agents if "CodeAgent" not in harness.name]  # It makes no JSON calls.
    print("Each cell: bare / try-except / portact\n")
    print(f"| Fault | {' | '.join(map(str, agents))} |\n|{'---|' * (len(agents) + 1)}")
    right = [0, 0, 0]
    for fault in FAULTS:
        texts = []
        for bare, wrapped, ours in row(agents, fault):
            told = ", async ".join(f"{end} (`{reason}`)" if reason else end for end, reason in ours)
            texts.append(f"{bare} / {wrapped} / {told}")
            scores = bare in RIGHT, wrapped in RIGHT, all(end in RIGHT for end, _ in ours)
            right = [total + score for total, score in zip(right, scores, strict=True)]
        print(f"| {fault.name} | {' | '.join(texts)} |", flush=True)
    totals = "bare {}, try-except {}, portact {}".format(*right)
    print(f"\nCells that end in the right answer or the fallback, of {len(FAULTS) * len(agents)}: {totals}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
