"""One worker process. It reads a request from each line of its input, and writes a line for each reply."""

import asyncio
import http.client
import json
import logging
import sys
import threading
import time
from functools import partial

from benchmarks.chaos.bank import CLIENT_TIMEOUT
from portact import ActionContext, ActionError, CircuitBreaker, SafeReactAgent, Toolkit, action
from portact.stores import RedisStore
from portact.stores.references import HANDLE

TIMEOUT, FALLBACK_TIMEOUT = 1.0, 0.5


def toolkit(store, bank_port, without):
    """The tools. Every result names its tenant, so one that reaches another tenant shows."""

    @action(
        idempotency_key=None if without == "keys" else "order", max_concurrency=16, rate_limit="500/second"
    )
    def pay(context: ActionContext, order: str) -> str:
        """Pay an order."""
        connection = http.client.HTTPConnection("127.0.0.1", bank_port, timeout=CLIENT_TIMEOUT)
        try:
            connection.request("POST", f"/{context.deps}/{order}")
            reply = connection.getresponse()
            if reply.status != 200:
                raise ActionError("The payment was declined.")
            return reply.read().decode()
        finally:
            connection.close()

    @action(read_only=True, cache_ttl=2, cache_scope=lambda deps: "all", by_reference=True)
    def statement(context: ActionContext) -> list[str]:
        """Give the caller's statement. Only `scope` keeps the tenants' cached results apart."""
        return [f"statement of {context.deps}"]

    @action(read_only=True)
    def quote(lines: list[str]) -> str:
        """Quote a statement that is passed by its handle."""
        return f"quoted {lines[0]}"

    options = {} if without == "scope" else {"scope": lambda tenant: tenant}
    return Toolkit([pay, statement, quote], store=store, **options)


def guard(kit, store, seen):
    """A scripted agent that pays, reads and then perhaps fails, with a fallback that pays the order again.

    Args:
        seen: Gets each text that a tool gives, by the request's number.
    """

    def call(request, name, **arguments):
        text = kit.invoke(name, arguments).text
        seen.get(request["number"], []).append(text)
        return text

    def agent(query):
        request = json.loads(query)
        call(request, "pay", order=request["order"])
        own_handle = HANDLE.findall(call(request, "statement"))
        for handle in [*own_handle, *request["foreign_handles"]]:
            call(request, "quote", lines=handle)
        if request["fault"] == "agents that hung":
            time.sleep(2 * TIMEOUT)
        if request["fault"] == "agents that raised":
            raise RuntimeError("The agent broke.")
        return "Handled."

    def fallback(query):
        request = json.loads(query)
        call(request, "pay", order=request["order"])
        return "Handled by the fallback."

    breaker = CircuitBreaker(20, reset_after=1, store=store, name="chaos")
    return SafeReactAgent(
        agent, timeout=TIMEOUT, fallback=fallback, fallback_timeout=FALLBACK_TIMEOUT, breaker=breaker
    )


def main(redis_url, bank_port, without):
    logging.getLogger("portact").setLevel(logging.CRITICAL)  # Each fault would be logged.
    store, seen, output_lock = RedisStore(redis_url), {}, threading.Lock()
    safe = guard(toolkit(store, int(bank_port), without), store, seen)
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()

    def reply(number, result):
        line = json.dumps({"number": number, "status": result.status, "texts": list(seen.pop(number))})
        with output_lock:
            print(line, flush=True)

    def serve(number, query, tenant):
        reply(number, safe.run(query, deps=tenant))

    async def aserve(number, query, tenant):
        reply(number, await safe.arun(query, deps=tenant))

    SafeReactAgent(lambda query: "Warm.").run("Load what the first request would.")
    print("ready", flush=True)
    for line in sys.stdin:
        request = json.loads(line)
        terms = request["number"], line, request["tenant"]
        seen[request["number"]] = []
        if request["number"] % 2:
            asyncio.run_coroutine_threadsafe(aserve(*terms), loop)
        else:
            threading.Thread(target=partial(serve, *terms), daemon=True).start()


if __name__ == "__main__":
    main(*sys.argv[1:])
