"""Conformance cases for what the model reads of a call that succeeded."""

import asyncio
from datetime import date
from typing import Any

from portact.calls.output import ActionOutput
from portact.testing.conformance.samples import Add, Address
from portact.testing.conformance.suite import Cases, case
from portact.testing.conformance.trial import Trial
from portact.testing.script import call, calls
from portact.tools.function import action

# Left to themselves, no two frameworks agree on these.
_TEXTS: list[tuple[Any, str]] = [
    ({"on": date(2031, 5, 6), "où": None}, '{"on":"2031-05-06","où":null}'),
    ([], "[]"),
    (None, "null"),
    ([{"type": "file", "id": 1}], '[{"type":"file","id":1}]'),
    (Address(street="Quai 4"), '{"street":"Quai 4","floor":0}'),
    (ActionOutput("fetch", 'say "hi"', grade=2), 'say "hi"'),
]


class ResultCases(Cases):
    """The cases for rendering and truncating results."""

    @case
    def sync_and_async_actions_both_answer(self, trial: Trial) -> None:
        @action
        async def double(n: int) -> int:
            await asyncio.sleep(0)
            return 2 * n

        results = trial.run([Add(), double], call("add", a=2), call("double", n=21)).results
        assert results == ["3", "42"], results

    @case
    def results_read_the_same_everywhere(self, trial: Trial) -> None:
        @action
        def fetch(index: int) -> Any:
            return _TEXTS[index][0]

        request = trial.run([fetch], calls(*(call("fetch", index=index) for index in range(len(_TEXTS)))))
        assert "\n".join(request.results).split("\n") == [text for _, text in _TEXTS], request.results

    @case
    def long_result_is_cut_with_a_note(self, trial: Trial) -> None:
        @action(max_output_chars=4000)
        def dump() -> str:
            return "x" * 2_000_000

        (result,) = trial.run([dump], call("dump")).results
        assert len(result) <= 4000, f"the model reads {len(result)} characters"
        assert "truncated" in result, result[-200:]
