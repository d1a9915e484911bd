"""The guard shortens the time-out of a model's request, and never that of a tool's."""

import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import openai
import pytest

from portact import SafeReactAgent, action
from portact.models.clients import prepare_client, reachable
from portact.run.run import active_run
from portact.stores import MemoryStore
from portact.testing import call, harnesses, say, turns

FRAMEWORKS = (
    "smolagents",
    "langchain",
    "pydantic_ai",
    "openai_agents",
    "llama_index",
    "google_adk",
    "agent_framework",
)
HELLO = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Hello from a tool"}]}
SCRIPT = turns(call("submit"), say("done"))


def watch(sdk):
    """The read time-out of each request of `sdk` as it was sent, by who sent it."""
    seen = {"tool": [], "model": []}

    def note(response):
        sender = "tool" if b"from a tool" in response.request.content else "model"
        seen[sender].append(response.request.extensions["timeout"]["read"])

    async def anote(response):
        note(response)

    sdk._client.event_hooks["response"].append(anote if hasattr(sdk._client, "aclose") else note)
    return seen


@pytest.mark.parametrize("kind", ["action", "own tool"])
@pytest.mark.parametrize("harness", harnesses(*FRAMEWORKS), ids=str)
def test_a_tools_client_keeps_its_timeout(harness, model, kind):
    def submit() -> str:
        """Submit."""
        return sdk.chat.completions.create(**HELLO).id

    sdk = openai.OpenAI(base_url=model.base_url, api_key="unused", timeout=600)
    prepare_client(sdk)
    seen = watch(sdk)
    model.play(lambda request: say("hi") if "from a tool" in request.query else SCRIPT(request))
    if kind == "action":
        agent = harness.agent([action(submit)], model.endpoint)
    else:
        agent = harness.build([harness.own_tool(submit)], model.endpoint)
    assert SafeReactAgent(agent, timeout=30).run_with_fallback("Go.") == "done"
    assert seen["tool"] == [600]


@pytest.mark.parametrize("kind", ["action", "own tool"])
def test_a_client_that_model_and_tool_share_is_shortened_only_for_the_model(harness, model, kind):
    def submit() -> str:
        """Submit."""
        return sdk.chat.completions.create(**HELLO, timeout=600).id

    async def asubmit() -> str:
        """Submit."""
        return (await sdk.chat.completions.create(**HELLO, timeout=600)).id

    is_sync = harness.framework == "smolagents"
    asubmit.__name__ = "submit"
    function = submit if is_sync else asubmit
    if kind == "action":
        agent = harness.agent([action(function)], model.endpoint)
    else:
        agent = harness.build([harness.own_tool(function)], model.endpoint)
    client_type = openai.OpenAI if is_sync else openai.AsyncOpenAI
    sdk = next(part for part in reachable(agent) if type(part) is client_type)
    seen = watch(sdk)
    model.play(lambda request: say("hi") if "from a tool" in request.query else SCRIPT(request))
    guard = SafeReactAgent(agent, timeout=30)
    assert (guard.run("Go.") if is_sync else asyncio.run(guard.arun("Go."))).output == "done"
    assert seen["tool"] == [600] and len(seen["model"]) == 2
    assert not is_sync or max(seen["model"]) < 31  # An async request is cancelled instead.


@pytest.fixture
def bank(released):
    """A server that takes each payment at once, and answers none until it is released."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.payments.append(body)
            if not body.get("is_quick"):
                released.wait()
                return
            self.send_response(204)
            self.end_headers()

        def log_message(self, *parts):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.payments, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        released.set()
        server.shutdown()


def test_other_use_of_a_client_while_a_model_is_asked_keeps_its_timeout(bank):
    def agent(query):
        with active_run().model_request("gpt-4o", query):
            sdk.post("/batches", cast_to=object, body={"is_quick": True, "note": "from a tool"})
        return "done"

    sdk = openai.OpenAI(base_url=bank.url, api_key="unused", timeout=600)
    seen = watch(sdk)
    SafeReactAgent(agent, timeout=30).run("Go.")
    assert seen["tool"] == [600]


@pytest.mark.parametrize("gives_up", ["guard", "action"])
@pytest.mark.parametrize("library", ["httpx", "openai"])
def test_a_call_stays_unknown_when_its_own_client_times_out_later(bank, gives_up, library):
    ended = threading.Event()
    http = httpx.Client(base_url=bank.url, timeout=0.5, trust_env=False)
    sdk = openai.OpenAI(base_url=bank.url, api_key="unused", timeout=0.5, max_retries=0)

    @action(idempotency_key="invoice", store=MemoryStore(), timeout=0.25 if gives_up == "action" else None)
    def pay(invoice: int) -> str:
        """Pay an invoice."""
        try:
            if library == "httpx":
                http.post("/", json={"invoice": invoice})
            else:
                sdk.post("/", cast_to=object, body={"invoice": invoice})
        finally:
            ended.set()
        return "paid"

    def agent(query):
        return pay.invoke({"invoice": 3})

    def tries_again(query):
        assert ended.wait(20)
        return agent(query).text

    timeout = 0.25 if gives_up == "guard" else 30
    result = SafeReactAgent(agent, timeout=timeout, fallback=tries_again).run("Go.")
    assert "outcome is unknown" in result.output and pay.invoke({"invoice": 3}).is_unknown
    assert bank.payments == [{"invoice": 3}]
