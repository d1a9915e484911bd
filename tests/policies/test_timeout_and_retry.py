import asyncio
import time
from types import SimpleNamespace

import pytest

from portact import ActionContext, ActionError, SafeReactAgent, action


def flaky(*errors, **options):
    tries = []

    @action(**{"read_only": True, **options})
    def fetch() -> str:
        tries.append(time.monotonic())
        if len(tries) <= len(errors):
            raise errors[len(tries) - 1]
        return "fetched"

    return fetch, tries


@pytest.mark.parametrize("read_only", [False, True])
def test_only_a_side_effect_that_times_out_is_unknown(invoke, gate, read_only):
    @action(timeout=0.02, read_only=read_only)
    def work() -> None:
        gate()

    output = invoke(work)
    assert not output.ok and "timed out after 0.02 s" in output.text
    assert ("unknown" in output.text) is not read_only


def test_async_function_is_cancelled(eventually):
    seen = []

    @action(timeout=0.2)
    async def work() -> None:
        try:
            await asyncio.sleep(60)
        except asyncio.CancelledError:
            seen.append("cancelled")
            raise

    assert "timed out" in work.invoke().text
    eventually(lambda: seen)


def test_time_left_is_the_nearer_of_timeout_and_deadline():
    @action(timeout=100)
    def left(context: ActionContext) -> float:
        return context.time_left

    assert 50 < left.invoke().output_value <= 100
    assert 0 < SafeReactAgent(lambda _: left.invoke().output_value, timeout=20).run("?").output <= 20
    assert left.with_options(timeout=None).invoke().output_value is None


def test_deadline_of_the_run_comes_first(gate):
    @action(timeout=600)
    def work() -> None:
        gate()

    result = SafeReactAgent(lambda _: work.invoke().text, timeout=0.1).run("?")
    assert (result.status, result.stop_reason) == ("failed", "timeout")


def test_timed_out_function_starts_no_further_action(gate, eventually):
    inner, tries = flaky()
    ended = []

    @action(timeout=0.2)
    def outer() -> None:
        try:
            gate()
            inner.invoke()
        finally:
            ended.append(True)

    outer.invoke()
    gate.opened.set()
    eventually(lambda: ended)
    assert not tries


@pytest.mark.usefixtures("no_backoff")
@pytest.mark.parametrize(
    ("error", "options", "count"),
    [
        (OSError(), {}, 3),
        (OSError(), {"read_only": False, "idempotent": True}, 3),
        (ActionError("no"), {}, 1),
        (ActionError("no"), {"retry_on": ActionError}, 3),
        (KeyError(), {"retry_on": (OSError, ValueError)}, 1),
        (OSError(503), {"retry_on": lambda error: error.args == (503,)}, 3),
        (OSError(404), {"retry_on": lambda error: error.args == (503,)}, 1),
    ],
)
def test_what_is_retried(invoke, error, options, count):
    fetch, tries = flaky(*[error] * 9, retries=2, **options)
    assert not invoke(fetch).ok and len(tries) == count


def test_retry_backs_off_and_stops_at_a_success():
    fetch, tries = flaky(OSError(), OSError(), retries=5)
    assert fetch.invoke().text == "fetched"
    first, second, third = tries
    assert second - first >= 0.2 and third - second >= 0.4


def test_wait_that_would_pass_the_deadline_is_not_begun():
    error = OSError("slow down")
    error.response = SimpleNamespace(headers={"retry-after": "45"})
    fetch, tries = flaky(error, retries=3)
    assert "slow down" in SafeReactAgent(lambda _: fetch.invoke().text, timeout=30).run("?").output
    assert len(tries) == 1


@pytest.mark.usefixtures("no_backoff")
def test_each_try_has_its_own_timeout(invoke, gate):
    @action(read_only=True, retries=5, timeout=0.1)
    def fetch() -> str:
        if not gate.reached.is_set():
            gate()
        return "fetched"

    assert invoke(fetch).text == "fetched"


@pytest.mark.usefixtures("no_backoff")
def test_each_try_costs_a_permit():
    fetch, tries = flaky(*[OSError()] * 9, retries=5, rate_limit="2/hour")
    assert "rate limit" in fetch.invoke().text and len(tries) == 2
