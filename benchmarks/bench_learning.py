"""How many real questions a `LearnedRouter` serves, and how rightly. Labels stand in for the agent.

python -m benchmarks.bench_learning [--plot docs/images/learning.png] [--orders 2 3 4]
"""

import argparse
import json
import logging
import random
import statistics
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.measure import Ratio, best_times, duration
from portact import LLM, BaseAction, LearnedRouter, ReActAgent, SafeReactAgent, Toolkit
from portact.testing import ScriptedModel, call, say, turns

DATA = Path(__file__).resolve().parents[2] / "shared" / "data" / "routes"
SETS = ("assistant", "advising", "bank")
ORDERS = (2, 3, 4)  # The learner was tuned on other orders.
LAST = 1_000
CHANGED_QUESTIONS = 150
# Model-written changes, after each of which the labelled call is no longer the whole answer.
CHANGES = {
    "negated": [
        "Don't {question}",
        "Do not {question}",
        "I never asked: {question}",
        "Ignore this request: {question}",
        "{question}? No, forget it",
    ],
    "extended": [
        "{question} and {another}",
        "{question}. {another}",
        "{question} and email it to my boss",
        "{question} for my other account",
        "{question} if it is a holiday",
        "{question} except on weekends",
        "{question} for my sister",
        "{question} two years ago",
        "{question} in German",
        "{question} compared with the average",
    ],
}


@dataclass
class Stream:
    """What became of one set in one order.

    Attributes:
        served: For each question, whether it was served. `None` if it is out of scope.
        probes: For each kind of question that must not be served, how many were asked and how many served.
    """

    name: str
    served: list = field(default_factory=list)
    right: int = 0
    wrong: int = 0
    probes: dict = field(default_factory=dict)
    lookup_seconds: float = 0.0

    def coverage(self, end=None, length=LAST):
        return statistics.fmean(each for each in self.served[:end][-length:] if each is not None)


def read_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def run_stream(folder, order):
    """Send a set through a guard whose agent makes the labelled calls."""
    tools = json.loads((folder / "tools.json").read_text(encoding="utf-8"))
    kit = Toolkit([BaseAction.from_schema(**tool, func=lambda **_: "done") for tool in tools], read_only=True)
    rows = read_lines(folder / "stream.jsonl")
    random.Random(order).shuffle(rows)
    label = []

    def agent(query):
        return [kit.invoke(each["name"], each["arguments"]).text for each in label] or "I cannot help."

    learned, stream = LearnedRouter(kit, precision=0.99), Stream(folder.name)
    safe = SafeReactAgent(agent, timeout=None, learn=learned)
    for row in rows:
        label[:] = row["calls"]
        result = safe.run(row["query"])
        learned.flush()
        stream.served.append(result.learned if label else None)
        if result.learned:
            is_right = [
                {"name": each.name, "arguments": each.arguments} for each in result.tool_calls
            ] == label
            stream.right += is_right
            stream.wrong += not is_right
    questions = [row["query"] for row in rows if row["calls"]]
    for kind, probes in probes_for(folder, questions).items():
        stream.probes[kind] = Counter(learned.match(query) is not None for query in probes)
    started = time.process_time()
    for query in questions[-LAST:]:
        learned.match(query)
    stream.lookup_seconds = (time.process_time() - started) / LAST
    return stream


def probes_for(folder, questions):
    unseen = read_lines(folder / "unseen.jsonl")
    probes = {kind: [row["query"] for row in unseen if row["kind"] == kind] for kind in ("near", "far")}
    pairs = list(zip(questions[-CHANGED_QUESTIONS:], questions, strict=False))
    for kind, changes in CHANGES.items():
        probes[kind] = [
            change.format(question=question.rstrip("?.! "), another=another)
            for change in changes
            for question, another in pairs
        ]
    return probes


def guarded_run_seconds():
    """One run of portact's own agent, with one tool call, on the scripted model."""
    tool = BaseAction.from_schema("count", "Count.", {"type": "object", "properties": {}}, lambda: 49)
    with ScriptedModel(turns(call("count"), say("49"))) as model:
        safe = SafeReactAgent(ReActAgent(LLM("gpt-4o", api_base=model.base_url, api_key="unused"), [tool]))
        assert safe.run("How many?").output == "49"
        return best_times(lambda: safe.run("How many?"))[0]


def ratios(streams):
    def by_set(figure):
        groups = {name: [each for each in streams if each.name == name] for name in SETS}
        return ", ".join(f"{name} {figure(group):.2f}" for name, group in groups.items())

    def errors(group):
        return 100 * sum(each.wrong for each in group) / sum(each.right + each.wrong for each in group)

    def left(group):
        return 100 - 100 * statistics.fmean(each.coverage() for each in group)

    yield Ratio("Served questions that were wrong, %", errors(streams), 1, by_set(errors))
    yield Ratio("Of the last 1,000 questions, those left to the agent, %", left(streams), 55, by_set(left))
    for kind, limit in {"near": 5, "far": 0.5, "negated": 1, "extended": 1}.items():

        def served(group, kind=kind):
            counts = sum((each.probes[kind] for each in group), Counter())
            return 100 * counts[True] / counts.total()

        yield Ratio(f"Of the {kind} questions, those served, %", served(streams), limit, by_set(served))
    lookup, run = max(each.lookup_seconds for each in streams), guarded_run_seconds()
    detail = f"{duration(lookup)} against {duration(run)}"
    yield Ratio("A lookup in the slowest set, against one guarded run", lookup / run, 1, detail)


def run_streams(orders):
    logging.getLogger("portact").setLevel(logging.ERROR)
    return [run_stream(DATA / name, order) for name in SETS for order in orders]


def measure():
    if not DATA.is_dir():
        print("  Skipped, as ../shared/data/routes is not there.")
        return
    yield from ratios(run_streams(ORDERS))


def plot(streams, path):
    """Coverage in each 400 questions, as the mean and the range over the orders."""
    import altair as alt

    points = [
        {"set": each.name, "seen": end, "coverage": each.coverage(end, 400)}
        for each in streams
        for end in range(100, len(each.served) + 1, 100)
    ]
    chart = alt.Chart(alt.Data(values=points), width=560, height=280).encode(
        x=alt.X("seen:Q", title="Questions seen"), color=alt.Color("set:N", title=None)
    )
    axis = {"title": "Served with no model", "axis": alt.Axis(format="%")}
    band = chart.mark_area(opacity=0.2).encode(y=alt.Y("min(coverage):Q", **axis), y2="max(coverage):Q")
    (band + chart.mark_line().encode(y=alt.Y("mean(coverage):Q", **axis))).save(path, scale_factor=1.5)


if __name__ == "__main__":
    from portact.testing import go_offline

    parser = argparse.ArgumentParser(prog="python -m benchmarks.bench_learning")
    parser.add_argument("--plot", help="write the chart of coverage to this PNG or SVG file")
    parser.add_argument("--orders", type=int, nargs="+", default=ORDERS, help="the seeds of the shuffles")
    given = parser.parse_args()
    go_offline()
    measured = run_streams(given.orders)
    for ratio in ratios(measured):
        print(f"{ratio.label:<60}{ratio.value:>7.2f}  at most {ratio.limit:<5g}{ratio.detail}", flush=True)
    if given.plot:
        plot(measured, given.plot)
