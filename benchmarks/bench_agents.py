"""What portact's own agents cost: a plan against its critical path, and ReAct against a bare loop."""

import asyncio
import json
import time

from benchmarks.measure import Ratio, best_times, duration
from benchmarks.model_process import model_process
from portact import LLM, Plan, ReActAgent, Toolkit, action
from portact.testing import call, harnesses, say, turns

# Each chain has one long step, at a different place, so running level by level would take twice as long.
CHAINS = [[0.25 if place == n % 4 else 0.05 for place in range(4 + n % 3)] for n in range(16)]
QUERY = "Count the crates in four bays."
SCRIPT = turns(*(call("count_crates", bay=bay) for bay in range(4)), say("Counted."))


def wait(seconds: float, previous: float = 0) -> float:
    """Wait."""
    time.sleep(seconds)
    return seconds


async def await_(seconds: float, previous: float = 0) -> float:
    """Wait."""
    await asyncio.sleep(seconds)
    return seconds


def count_crates(bay: int) -> str:
    """Count the crates in a bay.

    Args:
        bay: The bay's number.
    """
    return f"{bay * bay} crates"


def measure():
    yield from critical_path()
    yield from growth()
    with model_process(f"{__name__}:SCRIPT") as endpoint:
        yield from react(endpoint)


def chained(chains):
    steps = []
    for n, chain in enumerate(chains):
        for place, seconds in enumerate(chain):
            previous = {"previous": {"$step": f"{n}.{place - 1}"}} if place else {}
            steps.append(
                {"id": f"{n}.{place}", "action": "wait", "arguments": {"seconds": seconds, **previous}}
            )
    return Plan(steps=steps)


def runner(plan, function, caller="run"):
    actions = Toolkit([action(function, name="wait", read_only=True)])

    def run():
        result = plan.run(actions) if caller == "run" else asyncio.run(plan.arun(actions))
        assert result.ok, result.failed

    return run


def critical_path():
    plan, least = chained(CHAINS), max(map(sum, CHAINS))
    for kind, function in [("sync", wait), ("async", await_)]:
        for caller in ("run", "arun"):
            [taken] = best_times(runner(plan, function, caller), rounds=3, clock=time.perf_counter)
            label = f"Plan.{caller}, {len(plan.steps)} {kind} steps / critical path"
            yield Ratio(label, taken / least, 1.1, f"{duration(taken)} against {duration(least)}")


def growth():
    def nothing(seconds: float, previous: float = 0) -> float:
        """Do nothing."""
        return seconds

    shapes = {
        "one chain": lambda size: [[0] * size],
        "ten chains": lambda size: [[0] * (size // 10)] * 10,
        "all independent": lambda size: [[0]] * size,
    }
    for name, shape in shapes.items():
        hundred, thousand = (runner(chained(shape(size)), nothing) for size in (100, 1000))
        # Equal work on both sides: the best of some short rounds would be luckier than that of long ones.
        small, large = best_times(lambda run=hundred: [run() for _ in range(10)], thousand, rounds=5)
        detail = f"{duration(large / 1000)} against {duration(small / 1000)}"
        yield Ratio(f"CPU for a step, of 1,000 / of 100: {name}", large / small, 1.5, detail)


def react(endpoint):
    """Five requests and four tool calls, on a scripted model that answers at once."""
    counter = action(count_crates, read_only=True)
    agent = ReActAgent(LLM(endpoint.model, api_base=endpoint.base_url, api_key=endpoint.api_key), [counter])
    contenders = {"ReActAgent": lambda: agent.run(QUERY).output}
    for harness in harnesses("smolagents", "langchain", "pydantic_ai"):
        theirs = harness.build([harness.own_tool(count_crates)], endpoint)
        contenders[harness.name] = lambda harness=harness, theirs=theirs: harness.ask(theirs, QUERY)
    tools = [counter.as_openai_tool()]
    for name, ask in contenders.items():
        assert ask() == bare_loop(endpoint, tools) == "Counted."
        is_ours = name == "ReActAgent"
        taken, bare = best_times(
            ask, lambda: bare_loop(endpoint, tools), calls=3, rounds=20 if is_ours else 4
        )
        detail = f"{duration(taken)} against {duration(bare)}"
        yield Ratio(f"CPU for a run, {name} / bare loop", taken / bare, 1.2 if is_ours else None, detail)


def bare_loop(endpoint, tools):
    import litellm

    access = {"model": endpoint.model, "api_base": endpoint.base_url, "api_key": endpoint.api_key}
    messages = [{"role": "user", "content": QUERY}]
    while (
        reply := litellm.completion(messages=messages, tools=tools, **access).choices[0].message
    ).tool_calls:
        messages.append(reply.model_dump(exclude_none=True))
        for asked in reply.tool_calls:
            result = count_crates(**json.loads(asked.function.arguments))
            messages.append({"role": "tool", "tool_call_id": asked.id, "content": result})
    return reply.content
