"""One worker process. It reads a request from each line of its input, and writes a line for each reply."""

import asyncio
import http.client
import json
import logging
import sys
import threading
import time
from contextlib import contextmanager
from contextvars import ContextVar

from benchmarks.chaos.bank import CLIENT_TIMEOUT
from portact import ActionContext, ActionError, CircuitBreaker, PortactError, SafeReactAgent, Toolkit, action
from portact.stores import RedisStore
from portact.stores.references import HANDLE

TIMEOUT, FALLBACK_TIMEOUT = 1.0, 0.5

_exchange = ContextVar("exchange")


def toolkit(store, bank_port, without):
    """The tools. Every result names its tenant, so one that reaches another tenant shows."""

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

    key = None if without == "keys" else "order"
    payments = [
        action(pay, idempotency_key=key, max_concurrency=16, rate_limit="500/second"),
        action(pay, name="pay_with_no_key"),
        action(pay, name="pay_if_approved", requires_approval=True),
    ]
    options = {} if without == "scope" else {"scope": lambda tenant: tenant}
    return Toolkit([*payments, statement, quote], store=store, **options)


def guard(kit, store, seen, without):
    """A scripted agent that pays, reads and then perhaps fails, with a fallback that pays the order again.

    Args:
        seen: Gets each text that a tool gives, by the number of the exchange that is being served.
    """

    def call(name, **arguments):
        text = kit.invoke(name, arguments).text
        seen.get(_exchange.get(), []).append(text)
        return text

    def pay(request):
        for tool, order in request["payments"]:
            call(tool, order=order)

    def agent(query):
        request = json.loads(query)
        pay(request)
        own_handle = HANDLE.findall(call("statement"))
        for handle in [*own_handle, *request["foreign_handles"]]:
            call("quote", lines=handle)
        if request["fault"] == "agents that hung":
            time.sleep(2 * TIMEOUT)
        if request["fault"] == "agents that raised":
            raise RuntimeError("The agent broke.")
        return "Handled."

    def fallback(query):
        pay(json.loads(query))
        return "Handled by the fallback."

    breaker = CircuitBreaker(20, reset_after=1, store=store, name="chaos")
    return SafeReactAgent(
        agent,
        timeout=TIMEOUT,
        fallback=fallback,
        fallback_timeout=FALLBACK_TIMEOUT,
        breaker=breaker,
        store=store,
        scope=None if without == "scope" else lambda tenant: tenant,
    )


def main(redis_url, bank_port, without):
    logging.getLogger("portact").setLevel(logging.CRITICAL)  # Each fault would be logged.
    store, seen, output_lock = RedisStore(redis_url), {}, threading.Lock()
    safe = guard(toolkit(store, int(bank_port), without), store, seen, without)
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()

    @contextmanager
    def replying(request):
        """Gives a function that takes the result. An error that portact raises is the reply's status."""
        number = request["number"]
        reply, seen[number] = {"number": number}, []
        _exchange.set(number)
        try:
            yield lambda result: reply.update(status=result.status, token=result.token)
        except PortactError as error:
            reply.update(status=f"raised {type(error).__name__}", token=None)
        line = json.dumps(reply | {"texts": list(seen.pop(number))})
        with output_lock:
            print(line, flush=True)

    def start(request, run, resume):
        if "token" in request:
            return resume(request["token"], True, deps=request["tenant"])
        query = json.dumps({name: request[name] for name in ("payments", "foreign_handles", "fault")})
        return run(query, deps=request["tenant"], request_id=None if without == "ids" else request["id"])

    def serve(request):
        with replying(request) as reply:
            reply(start(request, safe.run, safe.resume))

    async def aserve(request):
        with replying(request) as reply:
            reply(await start(request, safe.arun, safe.aresume))

    SafeReactAgent(lambda query: "Warm.").run("Load what the first request would.")
    print("ready", flush=True)
    for line in sys.stdin:
        request = json.loads(line)
        if request["number"] % 2:
            asyncio.run_coroutine_threadsafe(aserve(request), loop)
        else:
            threading.Thread(target=serve, args=[request], daemon=True).start()


if __name__ == "__main__":
    main(*sys.argv[1:])
