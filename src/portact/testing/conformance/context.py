"""Conformance cases for data that bypasses the model: the context, large results and artifacts."""

from typing import Any

from portact.calls.context import ActionContext
from portact.calls.output import ActionOutput
from portact.stores.references import HANDLE
from portact.testing.conformance.suite import Cases, case
from portact.testing.conformance.trial import Trial
from portact.testing.script import Reply, Request, call
from portact.tools.function import action


def _in_code(code: str, otherwise: Reply, request: Request) -> Reply:
    """Reply with `code` to an agent that writes code, which is offered no tools. Others get `otherwise`."""
    return otherwise if request.tools else Reply(text=f"<code>\n{code}\n</code>", verbatim=True)


class ContextCases(Cases):
    """The cases for `ActionContext`, handles and artifacts."""

    @case
    def context_is_filled_and_cannot_be_supplied(self, trial: Trial) -> None:
        seen, deps = [], object()

        @action
        def whoami(hidden_caller: ActionContext) -> str:
            """Name the caller."""
            seen.append((hidden_caller.deps, hidden_caller.call_id, hidden_caller.time_left))
            return "noted"

        trial.guarded([whoami], call("whoami", hidden_caller={"deps": "admin"}), call("whoami"), deps=deps)
        assert "hidden_caller" not in str(trial.model.requests[0].body)
        ((given, call_id, time_left),) = seen
        assert given is deps and call_id and time_left and time_left <= 30, seen

    @case
    def large_result_passes_whole_by_reference(self, trial: Trial) -> None:
        table, received = [{"n": n} for n in range(50_000)], []

        @action
        def fetch() -> list[dict[str, int]]:
            return table

        @action
        def count(rows: list[dict[str, int]]) -> int:
            received.append(rows)
            return len(rows)

        def get(request: Request) -> Reply:
            return _in_code("rows = fetch()\nprint(rows)", call("fetch"), request)

        def hand_on(request: Request) -> Reply:
            handle = "".join(HANDLE.findall(request.results[0]))
            return _in_code("print(count(rows=rows))", call("count", rows=handle), request)

        results = trial.run([fetch, count], get, hand_on).results
        assert len(results[0]) < 2000, f"the model reads {len(results[0])} characters"
        assert received == [table] and results[1] == "50000", results[1][:500]

    @case
    def stale_handle_is_explained(self, trial: Trial) -> None:
        @action
        def count(rows: list[int]) -> int:
            return len(rows)

        (result,) = trial.run([count], call("count", rows="ref_" + "0" * 32)).results
        assert "has expired" in result, result

    @case
    def artifact_reaches_the_user_and_not_the_model(self, trial: Trial) -> None:
        class Chart:
            def to_dict(self) -> dict[str, Any]:
                return {"mark": "for-the-user"}

        chart = Chart()

        @action
        def draw() -> ActionOutput:
            return ActionOutput("draw", chart, note="A chart was drawn.", artifact=True)

        result = trial.guarded([draw], call("draw"), can_pause=True)  # A pause needs the run saved.
        assert (result.status, result.artifacts) == ("answered", [chart]), result
        assert "for-the-user" not in trial.model.requests[-1].text
        assert trial.harness.artifacts(result.native) in (None, [chart.to_dict()])
