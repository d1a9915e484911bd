"""One check of record and replay, which the frameworks in their own environments share."""

from dataclasses import replace

from benchmarks.protocol_matrix import agents_of
from portact import SafeReactAgent, action
from portact.testing import ScriptedModel, call, calls, record, replay, say


def check_replay(framework, protocol, tape):
    sent = []

    @action
    def send(crate: int) -> str:
        """Send a crate."""
        sent.append(crate)
        return f"Sent crate {crate}."

    # With five calls, a framework that sorts them by random ids seldom gets the same order twice.
    asked = replace(
        calls(*(call("send", crate=crate) for crate in range(5))), thinking="Five crates to send."
    )
    with ScriptedModel([say("unused")]) as model:
        guard = SafeReactAgent(agents_of(framework)[0].agent([send], model.endpoint_for(protocol)))
        for ask in (guard.run, lambda query: list(guard.stream(query))[-1].result):
            sent.clear()
            model.play([asked, say("All are sent.")])
            with record(tape, overwrite=True):
                recorded = ask("Send them.")
            with replay(tape):
                replayed = ask("Send them.")
            assert recorded.output == replayed.output == "All are sent."
            assert replayed.usage == recorded.usage
            assert (sorted(sent), len(model.requests)) == ([0, 1, 2, 3, 4], 2)
