import asyncio
import copy
import gc
import logging
import pickle
import weakref
from dataclasses import dataclass

import pytest

from portact import ActionContext, BaseAction, DefinitionError, SafeReactAgent, Toolkit, action


@action(read_only=True)
def ping():
    return "pong"


def double(number: int):
    return 2 * number


def names(kit):
    return [each.name for each in kit]


def test_adding_keeps_the_order_and_changes_neither_side():
    first, second = Toolkit([ping]), Toolkit([double])
    assert names(first + second) == names(first + list(second)) == names(list(first) + second)
    assert (names(first + second), len(first), len(second)) == (["ping", "double"], 1, 1)
    with pytest.raises(TypeError):
        first + 1


def test_a_prefix_settles_a_clash():
    kit = Toolkit([ping])
    with pytest.raises(DefinitionError, match=r"both called 'ping'.*prefixed"):
        kit + kit
    joined = kit + kit.prefixed("eu_")
    assert (names(joined), joined.invoke("eu_ping").text) == (["ping", "eu_ping"], "pong")


def test_filter():
    assert names(Toolkit([ping, double]).filter(lambda each: each.read_only)) == ["ping"]


@pytest.mark.parametrize(
    ("method", "given"), [("filter", "ping"), ("filter", asyncio.sleep), ("prefixed", 1)]
)
def test_a_faulty_filter_or_prefix_is_refused(method, given):
    with pytest.raises(DefinitionError, match="Give "):
        getattr(Toolkit([ping]), method)(given)


def test_what_was_skipped_is_kept():
    first, second = Toolkit([ping]), Toolkit([double])
    first.skipped["a"], second.skipped["b"] = "faulty", "faulty too"
    derived = Toolkit(first + second, timeout=1).filter(bool).prefixed("x").available_to(None).searchable()
    assert (derived.skipped, first.skipped) == ({"a": "faulty", "b": "faulty too"}, {"a": "faulty"})


class Till:
    def __init__(self, name):
        self.name, self.reads = name, 0

    @action(read_only=True, cache_ttl=60)
    def balance(self, account: int) -> str:
        """Read a balance."""
        self.reads += 1
        return f"{self.name} {account}"

    @action(name="pay_out", requires_approval=lambda amount: amount > 10)
    async def pay(self, amount: int, context: ActionContext) -> str:
        return f"{self.name} paid {amount} for {context.deps}"

    @action
    @classmethod
    def kind(cls) -> str:
        return cls.__name__

    @staticmethod
    @action
    def hours() -> str:
        return "9 to 5"

    def open_drawer(self):
        raise AssertionError("This is no action.")

    @property
    def broken(self):
        raise AssertionError("This is not read.")


def test_from_object_gathers_the_marked_methods():
    till = Till("north")
    kit = Toolkit.from_object(till, timeout=5)
    assert names(kit) == ["balance", "pay_out", "kind", "hours"]
    assert (kit["balance"].description, kit["balance"].timeout) == ("Read a balance.", 5)
    assert list(kit["balance"].parameters["properties"]) == ["account"]
    assert kit.invoke("pay_out", {"amount": 1}, deps="ann").text == "north paid 1 for ann"
    assert "approval" in kit.invoke("pay_out", {"amount": 11}).text
    assert (kit.invoke("kind").text, kit.invoke("hours").text) == ("Till", "9 to 5")
    assert till.balance(1) == Till.balance(till, 1) == "north 1"


def test_each_instance_keeps_its_own_cache():
    north, south = Till("north"), Till("south")
    texts = []
    for till in north, south, north:
        texts.append(till.balance.invoke({"account": 1}).text)
        gc.collect(0)
    assert (texts, north.reads, south.reads) == (["north 1", "south 1", "north 1"], 1, 1)


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda till: pickle.loads(pickle.dumps(till))]
)
def test_a_copy_of_an_instance_acts_on_itself(duplicate):
    till = Till("north")
    Toolkit.from_object(till)
    other = duplicate(till)
    other.name = "south"
    assert [each.balance.invoke({"account": 1}).text for each in (other, till)] == ["south 1", "north 1"]


def test_the_actions_can_be_pickled():
    kit = Toolkit.from_object(Till("north")).filter(lambda each: each.name in ("balance", "kind"))
    for _ in range(2):
        kit = pickle.loads(pickle.dumps(kit))
    assert (kit.invoke("balance", {"account": 1}).text, kit.invoke("kind").text) == ("north 1", "Till")


def test_an_instance_is_freed():
    till = Till("north")
    assert till.balance.read_only
    gone = weakref.ref(till)
    del till
    gc.collect()
    assert gone() is None


def test_a_subclass_inherits_overrides_and_withdraws():
    class Kiosk(Till):
        @action
        def balance(self, account: int) -> str:
            return super().balance(account).upper()

        pay = None

    kit = Toolkit.from_object(Kiosk("north"))
    assert (names(kit), kit["balance"].description) == (["balance", "kind", "hours"], "Read a balance.")
    assert (kit.invoke("balance", {"account": 1}).text, kit.invoke("kind").text) == ("NORTH 1", "Kiosk")


@pytest.mark.parametrize("slots", [True, False])
def test_a_frozen_dataclass(slots):
    @dataclass(frozen=True, slots=slots)
    class Greeter:
        word: str

        @action
        def greet(self, name: str) -> str:
            return f"{self.word} {name}"

    greeter = Greeter("Hi")
    assert Toolkit.from_object(greeter)["greet"] is greeter.greet
    assert greeter.greet.invoke({"name": "Ann"}).text == "Hi Ann" and greeter == Greeter("Hi")


def misspelt():
    class Faulty:
        @action(timout=1)
        def wait(self): ...


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda: Toolkit.from_object(Till), "Till is a class"),
        (lambda: Toolkit.from_object(object()), "Write @action above"),
        (lambda: Toolkit([Till.balance]), "Till.balance is a method, so it needs an instance"),
        (lambda: Till.balance.as_tool("openai"), "needs an instance"),
        (misspelt, "Did you mean 'timeout'"),
    ],
)
def test_a_misused_method_is_explained(make, said):
    with pytest.raises((DefinitionError, AttributeError), match=said):
        make()


def is_admin(deps):
    return deps.startswith("admin")


class ByMethod(BaseAction):
    def available(self, deps):
        return is_admin(deps)

    def execute(self, number: int):
        return 2 * number


class ByLambda(ByMethod):
    available = lambda user: is_admin(user)  # noqa: E731


@pytest.mark.parametrize("guarded", [action(double, available=is_admin), ByMethod(), ByLambda()])
def test_available_refuses_other_callers_before_anything_else(guarded):
    assert guarded.invoke({"number": 2}, deps="admin").output_value == 4
    refusal = f"Error: {guarded.name} is not available to this user. Do not call it again."
    assert guarded.invoke({"number": 2}, deps="guest").text == refusal
    assert asyncio.run(guarded.ainvoke({"number": "many"}, deps="guest")).text == refusal
    assert (
        SafeReactAgent(lambda query: guarded.invoke({"number": 2}).text).run("Go.", deps="admin").output
        == "4"
    )
    assert names(Toolkit([guarded, ping]).available_to("guest")) == ["ping"]


def test_a_cached_result_is_not_given_to_other_callers():
    shared = ping.with_options(cache_ttl=60, cache_scope="all", available=is_admin)
    assert (shared.invoke(deps="admin").ok, shared.invoke(deps="guest").ok) == (True, False)


@pytest.mark.parametrize("rule", [is_admin, lambda deps: asyncio.sleep(0, True)])
def test_a_rule_that_fails_refuses_and_is_logged(rule, caplog):
    with caplog.at_level(logging.ERROR, "portact"):
        assert "not available" in ping.with_options(available=rule).invoke().text
    assert "`available` failed" in caplog.text


def test_a_toolkits_rule_holds_as_well_as_an_actions_own():
    kit = Toolkit([ping.with_options(available=is_admin), double], available=lambda deps: "eu" in deps)
    offered = [names(kit.available_to(deps)) for deps in ("admin eu", "guest eu", "admin")]
    assert offered == [["ping", "double"], ["double"], []]


def test_a_faulty_rule_is_refused_when_it_is_defined():
    class Waiting(ByMethod):
        async def available(self, deps):
            return True

    for make in Waiting, lambda: ping.with_options(available=False):
        with pytest.raises(DefinitionError, match=r"available is .* sync function of deps"):
            make()


def test_an_authors_own_attribute_of_that_name_is_no_option():
    class Stock(BaseAction):
        def available(self, sku):
            return False

        def execute(self):
            return "ran"

    class Seats(Stock):
        available = 3

        def execute(self):
            self.available -= 1
            return self.available

    assert (Stock().invoke().text, Seats().invoke().text) == ("ran", "2")
    assert not Toolkit([Seats()], available=is_admin).invoke("seats", deps="guest").ok


def test_a_method_that_may_be_meant_as_the_option_is_warned_about(caplog):
    class Purge(BaseAction):
        def available(self, user):
            return False

        def execute(self):
            return "ran"

    assert Purge().invoke().ok and "name its parameter deps" in caplog.text
