import io
from datetime import date
from typing import Annotated
from uuid import UUID, uuid4

import pytest
from pydantic import AfterValidator, Field

from portact import BaseAction, Route, RouterAgent, SafeReactAgent, action
from portact.policies import Decision, ask_in_terminal


class Refund(BaseAction):
    requires_approval = True

    def __init__(self, approver=None, **options):
        self.done = []
        vars(self).update(options, approver=approver)

    def execute(self, amount: Annotated[int, Field(gt=0)] = 5, on: date | None = None, memo: str = "") -> str:
        self.done.append(amount)
        return f"refunded {amount}"


def test_approver_sees_valid_arguments_sync_or_async(invoke):
    seen = []

    async def slowly(request):
        return quickly(request)

    def quickly(request):
        seen.append((request.action, request.arguments["on"], request.as_json()["arguments"]["on"]))
        return True

    for approver in quickly, slowly:
        assert not invoke(Refund(approver), amount=-1).ok
        assert invoke(Refund(approver), on="2031-05-06").text == "refunded 5"
    assert seen == [("refund", date(2031, 5, 6), "2031-05-06")] * 2


@pytest.mark.parametrize("answer", [False, None, "no", "yes", 1, {}, {"approved": "no"}, Decision(False)])
def test_only_true_approves(answer, caplog):
    refund = Refund(lambda request: answer)
    assert "refused" in refund.invoke().text and not refund.done
    assert ("counts as refused" in caplog.text) is (answer not in (False, Decision(False)))


@pytest.mark.parametrize("option", ["approver", "requires_approval"])
def test_fault_in_asking_stops_the_call(option):
    refund = Refund(**{"approver": lambda request: True, option: lambda arguments: 1 / 0})
    assert not refund.invoke().ok and not refund.done


def test_with_nobody_to_ask_only_calls_that_need_no_approval_run(invoke):
    async def is_large(amount):
        return amount > 100

    refund = Refund(requires_approval=is_large)
    assert "nobody can be asked" in invoke(refund, amount=500).text
    assert invoke(refund).ok and refund.done == [5]


def test_edit_is_validated_and_the_model_is_told():
    edited = Refund(lambda request: {"approved": True, "arguments": {"amount": "3"}}).invoke({"amount": 900})
    assert edited.text == 'refunded 3\nA person changed these arguments first: {"amount":3}'
    refund = Refund(lambda request: Decision(True, {"amount": -3}))
    assert "a person's changes failed" in refund.invoke().text and not refund.done


def test_edit_leaves_the_other_arguments_as_they_were_shown():
    shown = {}

    def approver(request):
        shown.update(request.arguments)
        return Decision(True, {"to": "bob"})

    @action(requires_approval=True, approver=approver)
    def send(
        to: Annotated[str, Field(alias="send[to]")],
        cents: Annotated[int, AfterValidator(lambda euros: euros * 100)],
        id: UUID = Field(default_factory=uuid4),  # noqa: B008
    ) -> dict:
        return {"to": to, "cents": cents, "id": id}

    assert send.invoke({"send_to": "ann", "cents": 2}).output_value == {**shown, "to": "bob", "cents": 200}


def test_edit_of_a_schema_action():
    schema = {"properties": {"page[size]": {"type": "integer"}, "q": {"type": "string"}}}
    options = {"requires_approval": True, "approver": lambda request: Decision(True, {"page[size]": 5})}
    search = BaseAction.from_schema("search", "", schema, lambda **sent: sent, **options)
    assert search.invoke({"page_size": 900, "q": "x"}).output_value == {"page[size]": 5, "q": "x"}


def test_approval_comes_before_the_cache_and_is_not_asked_for_each_retry(no_backoff):
    answers, errors = [False, True], [OSError()]

    @action(read_only=True, cache_ttl=60, retries=1, requires_approval=True, approver=lambda _: answers.pop())
    def salary() -> int:
        if errors:
            raise errors.pop()
        return 1

    assert [salary.invoke().ok for _ in range(2)] == [True, False]


def test_router_asks_the_approver():
    refund = Refund(lambda request: request.deps == "boss")
    router = RouterAgent([Route(refund, match=r"refund (?P<amount>\d+)")], default="No.")
    router.run("refund 7", deps="clerk")
    assert router.run("refund 8", deps="boss").output == "refunded 8" and refund.done == [8]


def test_fallback_does_not_get_round_a_refusal():
    answers = [True, False]
    refund = Refund(lambda request: answers.pop())

    def agent(query):
        raise RuntimeError(refund.invoke().text)

    router = RouterAgent([Route(refund, match="refund")])
    unchecked = refund.with_options(requires_approval=False)
    result = SafeReactAgent(agent, fallback=[router, lambda _: unchecked.invoke().text]).run("refund")
    assert "refused" in result.output and not refund.done and answers == [True]


def test_fallback_does_not_get_round_a_pending_approval(gate, eventually):
    asked, ended = [], []

    def approver(request):
        asked.append(request)
        gate()
        return True

    def agent(query):
        try:
            return refund.invoke().text
        finally:
            ended.append(True)

    refund = Refund(approver)
    result = SafeReactAgent(agent, timeout=0.3, fallback=agent, fallback_timeout=0.5).run("refund")
    assert result.stop_reason == "timeout" and len(asked) == 1
    gate.opened.set()  # Nor does a yes that comes too late run the call.
    eventually(lambda: len(ended) == 2)
    assert not refund.done


@pytest.mark.parametrize(
    ("typed", "done"),
    [("y\n", [5]), (" YES \n", [5]), ("n\n", []), ("\n", []), ("", []), ('{oops\n{"amount": 2}\n', [2])],
)
def test_terminal(monkeypatch, capsys, typed, done):
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    refund = Refund(ask_in_terminal)
    refund.invoke({"memo": "\x1b[2J\u202e\x9b[bold]"})
    shown = capsys.readouterr()
    assert refund.done == done and not shown.out
    assert '"amount": 5' in shown.err and "[bold]" in shown.err and shown.err.isascii()
    assert "\x1b" not in shown.err


@pytest.mark.parametrize(("added", "read"), [(2, 'first: {"orders":[1,2]}'), ("all", "changes failed")])
def test_a_change_inside_an_argument_is_validated_and_told(added, read):
    cancelled = []

    @action(requires_approval=True, approver=lambda asked: asked.arguments["orders"].append(added) or True)
    def cancel(orders: list[int]) -> None:
        cancelled.extend(orders)

    assert read in cancel.invoke({"orders": [1]}).text
    assert cancelled == ([1, 2] if added == 2 else [])
