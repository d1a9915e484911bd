"""Conformance cases for an action's policies, inside the framework's own agent loop."""

import threading
from concurrent.futures import ThreadPoolExecutor

from portact.calls.call import Call, Proceed
from portact.calls.output import ActionOutput
from portact.testing.conformance.samples import Add
from portact.testing.conformance.suite import Cases, case
from portact.testing.conformance.trial import Trial
from portact.testing.script import call
from portact.tools.function import action


class PolicyCases(Cases):
    """The cases for time-outs, retries, caching, idempotency, limits and custom policies."""

    @case
    def timed_out_side_effect_is_unknown(self, trial: Trial) -> None:
        released = threading.Event()

        @action(timeout=0.05)
        def pay() -> bool:
            return released.wait()

        try:
            (result,) = trial.run([pay], call("pay")).results
        finally:
            released.set()
        assert "timed out" in result and "unknown" in result, result

    @case
    def read_is_retried_and_then_cached(self, trial: Trial) -> None:
        tries: list[str] = []

        @action(read_only=True, retries=1, retry_on=ConnectionError, cache_ttl=60)
        def price(item: str) -> int:
            tries.append(item)
            if len(tries) == 1:
                raise ConnectionError
            return 12

        results = trial.run([price], call("price", item="tea"), call("price", item="tea")).results
        assert (results, tries) == (["12", "12"], ["tea", "tea"]), (results, tries)

    @case
    def one_key_takes_effect_once(self, trial: Trial) -> None:
        add = Add().with_options(idempotency_key="a")
        results = trial.run([add], call("add", a=1, b=1), call("add", a=1, b=5)).results
        assert (results, add.received) == (["2", "2"], [(1, 1)]), (results, add.received)

    @case
    def rate_limit_says_when_to_try_again(self, trial: Trial) -> None:
        add = Add().with_options(rate_limit="1/hour")
        results = trial.run([add], call("add", a=1), call("add", a=2)).results
        assert results[0] == "2" and "Try again in" in results[1], results
        assert add.received == [(1, 1)], add.received

    @case
    def busy_action_says_to_try_again(self, trial: Trial) -> None:
        entered, released = threading.Event(), threading.Event()

        @action(max_concurrency=1)
        def export() -> bool:
            entered.set()
            return released.wait()

        with ThreadPoolExecutor() as pool:
            pool.submit(export.invoke)
            try:
                entered.wait()
                (result,) = trial.run([export.with_options(timeout=0.01)], call("export")).results
            finally:
                released.set()
        assert "busy" in result and "Try again" in result, result

    @case
    def own_policy_decides(self, trial: Trial) -> None:
        async def small_only(asked: Call, proceed: Proceed) -> ActionOutput:
            return await proceed() if asked.arguments["a"] < 10 else asked.failure("That is too much.")

        add = Add().with_options(policies=[small_only])
        results = trial.run([add], call("add", a=50), call("add", a=5)).results
        assert "That is too much." in results[0] and add.received == [(5, 1)], results
