"""The two shops, and the actions that an agent may take for their customers. The orders are made up."""

import time
from dataclasses import dataclass

from portact import ActionContext, ActionError, Toolkit, action
from portact.stores import Store

LAST_ORDER = 999_999
_YEAR = 365 * 86_400
_BANK_SECONDS = 0.4


@dataclass(frozen=True)
class Shop:
    """A tenant. It is the `deps` of each run, so the model can neither see it nor choose it."""

    id: str
    name: str
    depots: tuple[str, ...]
    goods: tuple[tuple[str, int], ...]

    def order(self, number: int) -> tuple[str, str, int]:
        """An order's depot, its item, and its price in euros. Your own lookup goes here."""
        if not 1 <= number <= LAST_ORDER:
            raise ActionError(f"There is no order {number}.")
        item, price = self.goods[number % len(self.goods)]
        return self.depots[number % len(self.depots)], item, price


SHOPS = {
    "books": Shop("books", "Alder Books", ("Lyon", "Porto", "Turin"), (("an atlas", 24), ("a novel", 12))),
    "garden": Shop("garden", "Birch Garden", ("Ghent", "Graz"), (("a spade", 31), ("a fern", 9))),
}


def tenant_of(shop: Shop) -> str:
    """The scope of a caller. Both shops have an order 42, and they share no cached result, limit or pause."""
    return shop.id


def build_actions(store: Store) -> Toolkit:
    """The actions, written once for every framework."""

    @action(read_only=True, cache_ttl=30, cache_scope="orders", rate_limit="500/second")
    def track_order(number: int, context: ActionContext[Shop]) -> str:
        """Say where an order is.

        Args:
            number: The order's number.
        """
        depot, item, price = context.deps.order(number)
        return f"Order {number} is in {depot}: {item}, for €{price}."

    @action(requires_approval=True)
    def refund_order(number: int, context: ActionContext[Shop]) -> str:
        """Refund an order in full.

        Args:
            number: The order's number.
        """
        _, item, price = context.deps.order(number)
        context.progress("Asking the bank", done=1, total=2)
        time.sleep(_BANK_SECONDS)  # Your payment provider's call goes here.
        if not store.add(f"chat:refund:{context.deps.id}:{number}", price, _YEAR):
            raise ActionError(f"Order {number} was refunded earlier.")
        context.progress("The bank has paid", done=2, total=2)
        return f"Order {number} is refunded: €{price} for {item}."

    return Toolkit([track_order, refund_order], scope=tenant_of, store=store, mask_errors=True)
