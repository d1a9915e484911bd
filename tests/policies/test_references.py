import asyncio
import json
import threading
from typing import Any

import pandas as pd
import pytest

from portact import ActionOutput, BaseAction, action
from portact.stores import MemoryStore, Store, dereference, references
from portact.stores.memory import DEFAULT

ROWS = [{"id": n, "label": f"row {n}"} for n in range(50_000)]


def given(value, **options):
    """The text that a model reads of `value`, and the handle in it."""
    text = BaseAction.from_schema("give", "", {}, lambda: value, **options).invoke().text
    return text, "".join(references.HANDLE.findall(text))


@action
def take_rows(rows: list[dict[str, Any]]) -> Any:
    return rows


@action
def take_parts(blob: bytes = b"", text: str = "", more: dict[str, list[int]] | None = None) -> Any:
    return blob or text or more


def test_rows_pass_whole_to_an_action_that_has_no_store(store):
    text, handle = given(ROWS, store=store)
    assert len(text) < 2000 and "50,000 items" in text and text.startswith('[{"id":0,')
    assert take_rows.invoke(json.dumps({"rows": handle})).output_value == ROWS


def test_binary_result_is_never_read(store):
    text, handle = given(b"\x89PNG secret", store=store)
    assert "11 bytes" in text and "PNG" not in text
    assert take_parts.invoke({"blob": handle}).output_value == b"\x89PNG secret"


def test_value_may_be_larger_than_any_argument():
    _, handle = given("x" * 11_000_000)
    assert len(take_parts.invoke({"text": handle}).output_value) == 11_000_000


def test_small_result_has_a_handle_on_request_which_works_at_any_depth():
    assert given([1, 2]) == ("[1,2]", "")
    text, handle = given([1, 2], by_reference=True)
    assert text.startswith("[1,2]\n")
    assert take_parts.invoke({"more": {"a": handle}}).output_value == {"a": [1, 2]}


def test_frame_is_taken_as_rows_also_by_another_worker(store):
    frame = pd.DataFrame(ROWS[:5])
    _, handle = given(frame, store=store, by_reference=True)
    assert dereference(handle) is frame
    DEFAULT.delete(handle)  # What only this process has.
    assert take_rows.invoke({"rows": handle}).output_value == ROWS[:5]


def test_referenced_value_is_validated_and_not_quoted_whole():
    output = take_parts.invoke({"text": given(ROWS)[1]})
    assert "expected string" in output.text and len(output.text) < 2000


def test_each_handle_is_new():
    assert len({given(b"same")[1] for _ in range(100)}) == 100


@pytest.mark.parametrize("fate", ["expired", "evicted", "invented"])
def test_stale_handle_is_explained(fate, monkeypatch):
    monkeypatch.setattr(references, "_KEPT_SECONDS", 0 if fate == "expired" else 60)
    store = MemoryStore(max_entries=1)
    handle = "ref_" + "a" * 32 if fate == "invented" else given(b"old", store=store)[1]
    if fate == "evicted":
        given(b"new", store=store)
    assert "Call the tool that gave it again" in take_parts.invoke({"blob": handle}).text


def test_text_that_only_resembles_a_handle_stays_text():
    _, handle = given(b"data")
    for text in "ref_12", f"see {handle}", f"{handle}0":
        assert take_parts.invoke({"text": text}).output_value == text


def test_artifact_is_a_note_and_a_handle():
    text, handle = given(ActionOutput("give", {"mark": "bar"}, note="A chart.", artifact=True))
    assert text.startswith("A chart.\n") and "bar" not in text and dereference(handle) == {"mark": "bar"}


def test_event_loop_never_waits_for_a_remote_store():
    threads = set()

    def watched(operation):
        return lambda *given, **named: threads.add(threading.current_thread()) or operation(*given, **named)

    store = MemoryStore()
    store.remote = True
    for name in Store.__abstractmethods__:
        setattr(store, name, watched(getattr(store, name)))

    @action(store=store, by_reference=True, rate_limit="9/second", max_concurrency=1)
    async def fetch() -> list[dict[str, Any]]:
        return ROWS[:2]

    async def hand_on(**options):
        handle = references.HANDLE.search((await fetch.with_options(**options).ainvoke()).text)[0]
        return (await take_rows.ainvoke({"rows": handle})).output_value

    for options in {"read_only": True, "cache_ttl": 9}, {"idempotency_key": lambda: "one"}:
        assert asyncio.run(hand_on(**options)) == ROWS[:2]
    assert threads and threading.current_thread() not in threads


def test_the_keys_around_rows_are_not_given_as_their_count():
    text = action(lambda: {"rows": list(range(50_000))}, name="report").invoke().text
    assert "truncated" in text and "items" not in text
