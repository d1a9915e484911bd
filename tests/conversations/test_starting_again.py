"""A function that starts again after a pause has the effects that it would have had with no pause."""

import pytest
from pydantic import BaseModel

from portact import ActionError, SafeReactAgent, action


class Cart(BaseModel):
    total: int


def approve_all(function, store):
    guard = SafeReactAgent(function, store=store, max_repeats=None)
    result = guard.run("Go.")
    for _ in range(5):
        if result.status == "paused":
            result = guard.resume(result.token, True)
    assert result.status == "answered"


def test_it_may_use_up_a_list_that_it_has_read(shop, store):
    @action(read_only=True)
    def late_orders() -> list[int]:
        """List the late orders."""
        return [1, 2, 3]

    def refund_all(query):
        orders = late_orders.invoke().output_value
        while orders:
            shop.refund.invoke({"order": orders.pop()})
        return "Done."

    approve_all(refund_all, store)
    assert shop.effects == [("refund", 3), ("refund", 2), ("refund", 1)]


def test_it_may_change_the_object_that_a_side_effect_gave(shop, store):
    @action
    def open_cart() -> Cart:
        """Open a cart."""
        return Cart(total=10)

    def check_out(query):
        cart = open_cart.invoke().output_value
        cart.total += 5
        shop.email.invoke({"text": f"You owe {cart.total}"})
        return shop.refund.invoke({"order": 7}).text

    approve_all(check_out, store)
    assert shop.effects == [("email", "You owe 15"), ("refund", 7)]


@pytest.mark.parametrize("read_only", [False, True])
def test_a_call_that_failed_does_not_succeed_the_second_time(shop, store, read_only):
    tries, texts = [], []

    @action(read_only=read_only)
    def use_card() -> str:
        """Use the card."""
        tries.append(1)
        if len(tries) == 1:
            raise ActionError("Declined.")
        return "Accepted."

    def pay(query):
        output = use_card.invoke()
        texts.append(output.text)
        shop.email.invoke({"text": "by card" if output.ok else "by voucher"})
        return shop.refund.invoke({"order": 7}).text

    approve_all(pay, store)
    assert (len(tries), shop.effects) == (1, [("email", "by voucher"), ("refund", 7)])
    assert texts == ["Error: Declined."] * 2


def test_an_equal_call_after_each_pause_runs_each_time(shop, store):
    def refund_both(query):
        for order in (1, 2):
            shop.refund.invoke({"order": order})
            shop.email.invoke({"text": "Sorry"})
        return "Done."

    approve_all(refund_both, store)
    assert shop.effects == [("refund", 1), ("email", "Sorry"), ("refund", 2), ("email", "Sorry")]


def test_an_answer_that_cannot_be_saved_still_reaches_the_caller(shop, store):
    def answer(query):
        shop.email.invoke({"text": "Hi"})
        return 10**5000

    guard = SafeReactAgent(answer, store=store)
    results = [guard.run("Go.", request_id="r") for _ in range(2)]
    assert [(each.status, each.output == 10**5000) for each in results] == [("answered", True)] * 2
    assert shop.effects == [("email", "Hi")]


def test_its_clean_up_does_not_run_at_a_pause(shop, store):
    def refund(query):
        try:
            shop.refund.invoke({"order": 1})
        except BaseException:
            shop.email.invoke({"text": "It failed."})
            raise
        finally:
            shop.email.invoke({"text": "Closed."})
        return "Done."

    approve_all(refund, store)
    assert shop.effects == [("refund", 1), ("email", "Closed.")]
