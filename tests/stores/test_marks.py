"""A call that never started leaves no mark on its key. A mark of unknown outcome stays."""

import signal
import threading

import pytest

from portact import ActionError, OutcomeUnknown, action
from portact.stores import RedisStore, StoreUnavailable
from portact.stores.keys import version_1_key
from portact.stores.marks import Mark


def paying(store, *errors, **options):
    """An action that raises each of `errors` in turn, and then succeeds."""
    entered, errors = [], list(errors)

    @action(store=store, idempotency_key="order", **options)
    def pay(order: str = "a") -> str:
        entered.append(order)
        if errors:
            raise errors.pop(0)
        return "paid"

    return pay, entered


def test_mark_whose_reply_was_lost_is_removed(link, linked_store):
    pay, entered = paying(linked_store)
    link.once(b"started", "lose reply")
    assert "did not run" in pay.invoke().text and not entered
    assert pay.invoke().text == "paid" and entered == ["a"]


def test_mark_that_arrives_after_its_call_gave_up_stops_no_worker(
    link, linked_store, redis_server, eventually
):
    pay, entered = paying(linked_store)
    link.once(b"started", "hold")
    assert "did not run" in pay.invoke().text
    prefix = linked_store._prefix
    eventually(lambda: not redis_server.client.keys(f"{prefix}:*:running"))
    link.deliver()
    assert redis_server.client.keys(f"{prefix}:once:*")
    other_worker, entered_there = paying(redis_server.store(prefix=prefix))
    assert other_worker.invoke().text == pay.invoke().text == "paid" and entered + entered_there == ["a"]


@pytest.mark.slow
def test_mark_is_removed_after_redis_stalls_on_it(own_redis, eventually):
    store = own_redis.store(timeout=0.3)
    add = store.add

    def add_while_stalled(*terms):
        store.add, store._is_inspected = add, True
        own_redis.process.send_signal(signal.SIGSTOP)
        threading.Timer(0.6, own_redis.process.send_signal, [signal.SIGCONT]).start()
        return add(*terms)

    store.add = add_while_stalled
    pay, entered = paying(store)
    assert "did not run" in pay.invoke().text
    eventually(lambda: not own_redis.client.keys("*once*"))
    assert pay.invoke().text == "paid" and entered == ["a"]


def test_mark_is_removed_once_a_users_store_is_back(own_store, eventually):
    def lose_reply(operation):
        if operation == "add":
            own_store.go_down()
            raise StoreUnavailable("no reply")

    pay, entered = paying(own_store)
    own_store.after = lose_reply
    assert "did not run" in pay.invoke().text and own_store.listing()
    own_store.come_back()
    eventually(lambda: not own_store.listing())
    assert pay.invoke().text == "paid" and entered == ["a"]


def test_failed_call_frees_its_key_once_the_store_is_back(own_store):
    pay, entered = paying(own_store, ActionError("declined"))
    own_store.after = lambda operation: operation == "add" and own_store.go_down()
    assert "declined" in pay.invoke().text
    own_store.come_back()
    assert pay.invoke().text == "paid" and entered == ["a", "a"]


@pytest.mark.parametrize("fault", ["lose reply", "hold"])
def test_lost_reply_does_not_remove_an_earlier_calls_mark(link, linked_store, fault):
    pay, entered = paying(linked_store, OutcomeUnknown("no answer"))
    assert pay.invoke().is_unknown
    link.once(b"started", fault)
    assert "did not run" in pay.invoke().text
    assert "was interrupted" in pay.invoke().text and entered == ["a"]


def test_failed_repeat_of_an_idempotent_call_leaves_the_first_mark(store):
    repeatable, _ = paying(store, OutcomeUnknown("no answer"), ActionError("declined"), idempotent=True)
    assert repeatable.invoke().is_unknown and "declined" in repeatable.invoke().text
    strict, entered = paying(store)
    assert strict.invoke().is_unknown and not entered


def test_removal_that_arrives_late_leaves_the_next_calls_mark(link, linked_store):
    first, second = Mark(linked_store, "k"), Mark(linked_store, "k")
    linked_store._delete_if("other", 1)  # Loads the script.
    assert first.place() is None
    link.once(b"started", "hold")
    with pytest.raises(StoreUnavailable):
        first.withdraw()
    assert second.place() is None
    link.deliver()
    assert Mark(linked_store, "k").place() == linked_store.get("k")


def test_mark_and_result_of_the_first_release_still_read(store):
    pay, entered = paying(store)
    result = {
        "action_name": "pay",
        "output_value": "paid before",
        "grade": 1,
        "note": None,
        "artifact": False,
    }
    store.set("once:pay:" + version_1_key(["a"]), {"started": True}, 60)
    store.set("once:pay:" + version_1_key(["b"]), result, 60)
    assert pay.invoke().is_unknown and pay.invoke({"order": "b"}).text == "paid before" and not entered


def test_subclass_that_changes_the_operations_is_used_throughout(redis_server):
    def renamed(name):
        return lambda self, key, *terms, **named: getattr(RedisStore, name)(self, f"x:{key}", *terms, **named)

    operations = {name: renamed(name) for name in ("get", "set", "add", "delete", "lease", "release")}
    store = type("Renaming", (RedisStore,), operations)(redis_server.url, prefix="renaming")
    pay, _ = paying(store, ActionError("declined"))
    assert [pay.invoke().ok for _ in range(2)] == [False, True]
