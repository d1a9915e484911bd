"""What the protocol matrix tries on one agent. Each case gives what was wrong, or nothing."""

import json
import math
from dataclasses import replace
from functools import partial

import genai_prices

from portact import LLM, PlanAndExecuteAgent, ReActAgent, SafeReactAgent, action, events
from portact.testing import PROTOCOLS, Harness, Reply, call, calls, say

QUERY = "Send crate 7."
ANSWER = "Crate 7 is on its way."
FRAGMENT = "Crate 7 is on"
FALLBACK = "Ask at the front desk."
THINKING = "The user wants a crate sent."
SEND = call("send", crate=7)
# It ends a client's retries at once. An agent that goes on after a bad ending has shown that by then.
NO_MORE = Reply(status=400, text="The script has ended.")

PRICED_BY = dict(zip(PROTOCOLS, ["openai", "openai", "anthropic", "google", "aws"], strict=True))
CACHE_WRITES = ("anthropic", "bedrock")
# Bad endings in a protocol's own words, beside those that `Reply.ending` gives. No provider has the last yet.
OWN_ENDINGS = {
    "openai": ["new_reason"],
    "openai_responses": ["cancelled", "new_reason"],
    "anthropic": ["pause_turn", "model_context_window_exceeded", "new_reason"],
    "gemini": ["OTHER", "RECITATION", "NEW_REASON"],
    "bedrock": ["malformed_model_output", "model_context_window_exceeded", "new_reason"],
}


class ReActHarness(Harness):
    """portact's own `ReActAgent`."""

    framework = "portact"
    name = "portact ReActAgent"
    protocols = PROTOCOLS
    agent_class = ReActAgent

    def agent(self, actions, endpoint):
        return self.build(actions, endpoint)

    def build(self, tools, endpoint):
        return self.agent_class(LLM(endpoint.litellm_model, retries=0, **endpoint.litellm_options), tools)

    def own_tool(self, function):
        return action(function)

    def ask(self, agent, query):
        return agent.run(query).output


class PlannerHarness(ReActHarness):
    """portact's own `PlanAndExecuteAgent`, whose model writes its calls as a plan."""

    name = "portact PlanAndExecuteAgent"
    agent_class = PlanAndExecuteAgent

    @staticmethod
    def script(replies):
        if not replies[0].calls:
            replies = [call("look"), *replies]
        first, *others = replies
        steps = [
            {"id": f"s{number}", "action": name, "arguments": arguments, "after": []}
            for number, (name, arguments) in enumerate(first.calls)
        ]

        def plan(request):
            if request.tools:  # The provider takes a response schema as a tool.
                return replace(first, calls=((next(iter(request.tools)), {"steps": steps}),))
            return replace(first, calls=(), text=json.dumps({"steps": steps}))

        return [plan, *others]


class Trial:
    """One agent on one protocol. All the cases share it, as the requests of a service would."""

    def __init__(self, harness, protocol, model):
        self.sent = []

        @action
        def send(crate: int) -> str:
            """Send a crate."""
            self.sent.append(crate)
            return f"Sent crate {crate}."

        @action(read_only=True)
        def look() -> str:
            """Look at the warehouse."""
            return "All is well."

        self.harness, self.protocol, self.model = harness, protocol, model
        self.endpoint = model.endpoint_for(protocol)
        self.new_agent = partial(harness.agent, [send, look], self.endpoint)
        self.agent = self.new_agent()
        self.streamed_text, self.result = "", None

    def play(self, *replies):
        self.sent.clear()
        as_script = getattr(self.harness, "script", list)
        self.model.play([*(partial(_possible, step) for step in as_script(replies)), NO_MORE])

    def ask(self, mode, *replies, **limits):
        guard = SafeReactAgent(self.agent, timeout=120, fallback=lambda query: FALLBACK, **limits)
        self.play(*replies)
        if mode == "run":
            self.result = guard.run(QUERY)
            return self.result
        for event in guard.stream(QUERY):
            if isinstance(event, events.ModelRequested):
                self.streamed_text = ""
            elif isinstance(event, events.TextArrived):
                self.streamed_text += event.text
        self.result = event.result
        return self.result

    def was_sent(self, text):
        """Whether the last request holds `text`, or continues a stored response that does."""
        request = self.model.requests[-1]
        return text in json.dumps([request.body, request.earlier])


def _possible(step, request):
    """A step's reply. Only a stream can break off, so a request for a whole reply just fails instead."""
    reply = step if isinstance(step, Reply) else step(request)
    if reply.ending in ("unfinished", "interrupted") and not request.streamed:
        return NO_MORE
    return reply


def healthy(trial, mode, first, last, crates, **limits):
    result = trial.ask(mode, first, last, **limits)
    if trial.model.refused:
        return f"the provider refused the history: {trial.model.refused[0]}"
    if result.stop_reason or result.output != ANSWER:
        return f"gave {result.output!r} ({result.stop_reason}: {result.error!r})"
    if sorted(trial.sent) != crates or [each.name for each in result.tool_calls] != ["send"] * len(crates):
        return f"sent {trial.sent}, and reported {result.tool_calls}"
    if not all(trial.was_sent(f"Sent crate {crate}.") for crate in crates):
        return "the model was not shown every result"
    if mode == "stream" and trial.streamed_text != ANSWER:
        return f"streamed {trial.streamed_text!r}"
    return None


def one_call(trial, mode):
    return healthy(trial, mode, SEND, say(ANSWER), [7])


def parallel_calls(trial, mode):
    return healthy(trial, mode, calls(SEND, call("send", crate=8)), say(ANSWER), [7, 8])


def providers_search(trial, mode):
    return healthy(trial, mode, SEND, replace(say(ANSWER), web_search="crate 7"), [7])


def thinking(trial, mode):
    """The guard sends a signature back wherever the bare agent does."""
    first, last = replace(SEND, thinking=THINKING), replace(say(ANSWER), thinking="It has been sent.")
    trial.play(first, last)
    trial.harness.ask(trial.new_agent(), QUERY)
    is_needed = trial.was_sent(first.signature) or type(trial.harness) is ReActHarness
    if wrong := healthy(trial, mode, first, last, [7]):
        return wrong
    if is_needed and not trial.was_sent(first.signature):
        return "the signature was not sent back"
    return None


def cost(trial, mode):
    written = 2000 if trial.protocol in CACHE_WRITES else 0
    counts = {"cached_tokens": 7000, "cache_write_tokens": written, "reasoning_tokens": 300}
    first, last = (replace(reply, usage=(10_000, 500), **counts) for reply in (SEND, say(ANSWER)))
    if wrong := healthy(trial, mode, first, last, [7], max_cost=1):
        return wrong
    each = genai_prices.Usage(
        input_tokens=10_000, output_tokens=500, cache_read_tokens=7000, cache_write_tokens=written
    )
    price = genai_prices.calc_price(each, trial.endpoint.model, provider_id=PRICED_BY[trial.protocol])
    usage, dollars = trial.result.usage, 2 * float(price.total_price)
    got = usage.requests, usage.input_tokens, usage.output_tokens, usage.cached_tokens, usage.estimated
    if got != (2, 20_000, 1000, 14_000, False) or not math.isclose(usage.cost or 0, dollars):
        return f"{usage}, where the cost is {dollars}"
    return None


def bad_ending(trial, mode, reply):
    """The reply is no answer, and its call does not run."""
    result = trial.ask(mode, reply)
    if trial.sent:
        return "the call ran"
    if reply.ending == "refused" and trial.protocol == "bedrock" and result.stop_reason == "blocked":
        return None  # The guardrail is the application's own, so it is right that nothing answers.
    if result.output != FALLBACK:
        return f"gave {result.output!r} as the answer"
    if reply.ending == "cut_off" and result.stop_reason != "truncated":
        return f"stopped for {result.stop_reason}: {result.error!r}"
    return None


def cases(protocol):
    """Each case of a protocol, by name."""
    found = {
        "one call": one_call,
        "parallel calls": parallel_calls,
        "provider's search": providers_search,
        "thinking": thinking,
        "cost": cost,
    }
    neutral = ["cut_off", "filtered", "refused", "failed", "interrupted", "unfinished"]
    endings = {ending: {"ending": ending} for ending in neutral}
    endings |= {word: {"finish_reason": word} for word in OWN_ENDINGS[protocol]}
    for name, ending in endings.items():
        found[f"{name} text"] = partial(bad_ending, reply=replace(say(FRAGMENT), **ending))
        if name != "refused":
            found[f"{name} call"] = partial(bad_ending, reply=replace(SEND, **ending))
    return found
