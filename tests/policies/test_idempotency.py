import asyncio
import threading
from dataclasses import dataclass

import pytest

from portact import ActionContext, ActionError, BaseAction, SafeReactAgent, action
from portact.stores import MemoryStore


class Pay(BaseAction):
    idempotency_key = "order"

    def __init__(self, before=lambda: None, **options):
        self.paid, self.before = [], before
        vars(self).update(options)

    def execute(self, context: ActionContext, order: str | None = "a", amount: int = 1) -> str:
        self.before()
        if amount < 0:
            raise ActionError("declined")
        self.paid.append(order)
        return f"receipt {len(self.paid)}"


def test_second_call_gets_the_first_result(invoke, store):
    pay = Pay(store=store)
    texts = [invoke(pay, order=order, amount=n).text for n, order in enumerate(["a", "a", "b", None, None])]
    assert texts == ["receipt 1", "receipt 1", "receipt 2", "receipt 3", "receipt 4"]


def test_racing_calls_take_effect_once(race, store):
    pay = Pay(store=store, before=lambda: threading.Event().wait(0.2))
    assert {output.text for output in race(pay, [{}] * (100 if store.remote else 1000))} == {"receipt 1"}
    assert pay.paid == ["a"]


def test_failure_frees_the_key(invoke, store):
    pay = Pay(store=store)
    assert not invoke(pay, amount=-1).ok and invoke(pay).ok


def test_timed_out_call_is_not_repeated_and_its_late_result_is_kept(invoke, store, gate, eventually):
    pay = Pay(gate, store=store, timeout=0.1)
    eventually(lambda: "unknown" in invoke(pay).text and gate.reached.is_set())
    assert "still running" in invoke(pay).text
    gate.opened.set()
    assert eventually(lambda: (output := invoke(pay)).ok and output.text) == "receipt 1"


def test_cancelled_call_is_unknown_until_its_key_is_freed(store, caplog):
    began = []

    @action(idempotency_key="order", store=store)
    async def pay(order: str) -> str:
        began.append(order)
        if len(began) == 1:
            asyncio.current_task().cancel()
            await asyncio.sleep(60)
        return "paid"

    async def cancelled():
        await asyncio.wait([asyncio.create_task(pay.ainvoke({"order": "a"}))])

    asyncio.run(cancelled())
    assert "was interrupted" in pay.invoke({"order": "a"}).text and began == ["a"]
    store.delete(caplog.records[-1].args[1])
    assert pay.invoke({"order": "a"}).text == "paid"


def test_key_holds_for_one_run_unless_there_is_a_store(store):
    for pay, count in (Pay(), 2), (Pay(store=store), 1):
        guard = SafeReactAgent(lambda _, pay=pay: [pay.invoke({"amount": n}).text for n in (1, 2)])
        assert all(guard.run("?").status == "answered" for _ in range(2))
        assert len(pay.paid) == count


def test_timeout_of_an_outer_action_is_no_new_run():
    pay = Pay()

    @action(timeout=30)
    def checkout() -> str:
        return pay.invoke().text

    assert checkout.invoke().text == checkout.invoke().text == "receipt 1"


def test_key_function_may_use_the_caller(store):
    pay = Pay(store=store, idempotency_key=lambda order, context: (context.deps, order))
    guard = SafeReactAgent(lambda _: pay.invoke().text)
    assert [guard.run("?", deps=who).output[-1] for who in ("ann", "bob", "ann")] == ["1", "2", "1"]


def test_key_that_is_not_data_stops_the_call():
    pay = Pay(idempotency_key=lambda order: object())
    assert "not data" in pay.invoke().text and not pay.paid


@dataclass
class Receipt:
    number: int


def test_result_of_any_kind_is_recorded(store):
    results = [Receipt(7), threading.Lock()]

    @action(idempotency_key="order", store=store)
    def pay(order: str) -> Receipt:
        return results.pop(0)

    assert [pay.invoke({"order": "a"}).output_value for _ in range(2)] == [Receipt(7)] * 2
    assert pay.invoke({"order": "b"}).text.strip('"') == pay.invoke({"order": "b"}).text.strip('"')


@pytest.mark.parametrize("operation", ["lease", "add"])
def test_call_that_is_cancelled_while_it_claims_leaves_nothing_taken(operation, gate, eventually):
    class Distant(MemoryStore):
        remote = True

    store = Distant()
    quickly, done = getattr(store, operation), threading.Event()
    setattr(store, operation, lambda *terms: (gate(), quickly(*terms), done.set())[1])
    pay = Pay(store=store)

    async def cancelled():
        task = asyncio.create_task(pay.ainvoke())
        await asyncio.to_thread(gate.reached.wait)
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(cancelled())
    gate.opened.set()
    assert done.wait(30) and not pay.paid
    eventually(lambda: not store._kept)
    assert pay.invoke().text == "receipt 1"
