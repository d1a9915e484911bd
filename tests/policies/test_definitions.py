"""Options: their faults, a toolkit's defaults, and policies of one's own."""

import asyncio
import pickle
import threading

import pytest

from portact import ActionOutput, BaseAction, DefinitionError, Toolkit, action
from portact.stores import MemoryStore


def pay(amount: int = 1, currency: str = "EUR") -> int:
    return amount


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"retries": 2}, "could repeat a side effect"),
        ({"retries": 2, "idempotency_key": "amount"}, "could repeat a side effect"),
        ({"cache_ttl": 5, "idempotent": True}, "would skip a side effect"),
        ({"read_only": True, "idempotency_key": "amount"}, "is for side effects"),
        ({"read_only": True, "retry_on": OSError}, "without retries"),
        ({"read_only": True, "cache_scope": "all"}, "without cache_ttl"),
        ({"read_only": True, "retries": 1, "retry_on": [OSError]}, "Give an exception class"),
        ({"read_only": True, "retries": 1, "retry_on": int}, "Give an exception class"),
        ({"read_only": True, "cache_ttl": 5, "cache_scope": 3}, "Give a label"),
        ({"timout": 5}, "Did you mean 'timeout'"),
        ({"timeout": 0}, "above 0"),
        ({"timeout": "5"}, "above 0"),
        ({"retries": True}, "whole number"),
        ({"max_concurrency": 1.5}, "whole number"),
        *(({"rate_limit": rate}, "10/second") for rate in ("often", "0/second", "5/week", "", 0, 10)),
        ({"idempotency_key": "order"}, "Name one of: amount, currency"),
        ({"requires_approval": "yes"}, "Give a function"),
        ({"requires_approval": lambda curency: curency == "USD"}, "Take some of: amount, currency"),
        ({"requires_approval": True, "approver": "terminal"}, "function of an ApprovalRequest"),
        ({"policies": [lambda call, proceed: proceed()]}, "async def policy"),
        ({"store": "redis://127.0.0.1"}, "RedisStore"),
        ({"store": MemoryStore}, "RedisStore"),
    ],
)
def test_faulty_option(options, message):
    with pytest.raises(DefinitionError, match=f"Action 'pay': .*{message}"):
        action(pay, **options)


@pytest.mark.parametrize("name", ["require_approval", "time_out", "cache_tll", "readonly"])
def test_misspelt_class_attribute(name):
    with pytest.raises(DefinitionError, match="Did you mean"):
        type("Pay", (BaseAction,), {name: True, "execute": staticmethod(pay)})()


@pytest.mark.parametrize(
    "needed",
    [lambda amount: amount > 9, lambda args: args["amount"] > 9, lambda **given: given["amount"] > 9],
)
def test_forms_of_a_predicate_in_a_class_body(needed):
    made = type("Pay", (BaseAction,), {"requires_approval": needed, "execute": staticmethod(pay)})()
    assert [made.invoke({"amount": amount}).ok for amount in (9, 10)] == [True, False]


def test_attribute_called_store_may_be_the_authors_own():
    made = type("Pay", (BaseAction,), {"store": {}, "rate_limit": "1/hour", "execute": staticmethod(pay)})()
    assert [made.invoke().ok for _ in range(2)] == [True, False]


def test_toolkit_defaults_yield_to_an_action_and_reach_only_where_safe():
    write, read = action(pay), action(pay, name="read", read_only=True, timeout=None)
    kit = Toolkit([write, read], timeout=5, retries=2, cache_ttl=9, idempotency_key="amount")
    options = [(a.timeout, a.retries, a.cache_ttl, a.idempotency_key) for a in kit]
    assert options == [(5, 0, None, "amount"), (None, 2, 9, None)]
    assert write.timeout is None


def test_toolkit_gives_its_approver():
    kit = Toolkit([action(pay, requires_approval=True)], approver=lambda asked: asked.arguments["amount"] < 9)
    assert [kit.invoke("pay", {"amount": amount}).ok for amount in (1, 10)] == [True, False]


def test_order_of_policies(invoke):
    seen = []

    def noting(label):
        async def policy(call, proceed):
            await asyncio.sleep(0)
            seen.append(label)
            return await proceed()

        return policy

    @action(read_only=True, cache_ttl=60, policies=[noting("own")], requires_approval=True)
    def read() -> None:
        seen.append("execute")

    (made,) = Toolkit([read], policies=[noting("kit")], approver=lambda _: not seen.append("approver"))
    assert invoke(made).ok and invoke(made).ok
    assert seen == ["approver", "kit", "own", "execute", "approver", "kit", "own"]


def test_own_policy_may_change_arguments_and_result_or_fail(invoke):
    async def policy(call, proceed):
        call.arguments["amount"] = 100 // call.arguments["amount"]
        return ActionOutput(call.action.name, f"{(await proceed()).output_value} cents")

    made = action(pay, policies=[policy])
    assert invoke(made, amount=4).text == "25 cents"
    assert invoke(made, amount=0).text.startswith("Error: ZeroDivisionError")


def test_policies_that_need_no_thread_run_in_the_callers():
    @action(read_only=True, cache_ttl=9, retries=1, rate_limit="9/second", max_concurrency=1)
    def where() -> int:
        return threading.get_ident()

    assert where.invoke().output_value == threading.get_ident()


def test_action_with_policies_can_be_pickled(store):
    made = action(pay, idempotency_key="currency", rate_limit="1/hour", store=store)
    assert made.invoke({"amount": 7}).ok
    assert pickle.loads(pickle.dumps(made)).invoke().output_value == (7 if store.remote else 1)
