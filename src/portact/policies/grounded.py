"""The `grounded` option: a value that the model has made up is sent back, and the action does not run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from portact.calls.arguments.parameters import Parameters
from portact.calls.call import Call, Proceed
from portact.calls.output import ActionOutput
from portact.calls.result_data import result_data
from portact.calls.spec import ActionSpec
from portact.errors import DefinitionError
from portact.run.run import Run
from portact.stores.references import unwrapped
from portact.text.mentions import leaves, mentions, number_in
from portact.text.rendering import as_data, render
from portact.types.messages import Message


def grounded_names(action: ActionSpec) -> Sequence[str]:
    """The action's option `grounded`. An attribute of that name that is no list is the author's own."""
    names = getattr(action, "grounded", None)
    return names if isinstance(names, list | tuple) else ()


class Grounded:
    """Refuses a call unless each value of some parameters is in the conversation or in an earlier result."""

    def __init__(self, names: Sequence[str], parameters: Parameters) -> None:
        if unknown := [name for name in names if name not in parameters.names]:
            raise DefinitionError(
                f"grounded names {unknown[0]!r}, which is no parameter. "
                f"The parameters are: {', '.join(parameters.names) or 'none'}."
            )
        self._names, self._parameters = names, parameters

    async def __call__(self, call: Call, proceed: Proceed) -> ActionOutput:
        # An agent inside a tool has its query from a model, so only the outermost conversation counts.
        outermost = None if call.run is None else call.run.lineage()[-1]
        if outermost is None or not outermost.steps:  # No model has had a say.
            return await proceed()
        sent, known = unwrapped(self._parameters.as_sent(call.payload)), _known_text(outermost)
        faults = [
            f"{name}: {render(value)[:100]} is not in the conversation or in any result."
            for name in self._names
            for _, value in leaves(as_data(sent.get(name)))
            if not _is_grounded(value, known)
        ]
        if not faults:
            return await proceed()
        advice = "Do not make up a value. Look it up with another tool, or ask the user."
        return call.failure(" ".join([f"{call.action.name} did not run.", *faults[:5], advice]))


def _known_text(run: Run) -> str:
    """All that the model has been told. A failure is left out, as it may quote the value."""
    so_far = run.so_far()
    messages = [Message.from_dict(each) for each in so_far.messages]
    query = max((place for place, message in enumerate(messages) if message.role == "user"), default=0)
    texts = [run.query]
    for message in messages[:query]:
        if message.role != "tool":
            texts.append(message.text)
        elif not message.text.startswith("Error"):
            texts += _texts_in(message.text)
    for call in so_far.tool_calls:
        if call.status == "ok":
            texts += [*_texts_in(call.result), *_texts_in(call.value), call.note or ""]
    return "\n".join(texts)


def _texts_in(result: Any) -> Iterator[str]:
    """Each key and value of a result by itself. In JSON, an escape or a comma could join two of them."""
    for path, value in leaves(result_data(result)):
        yield from (key for key in path if isinstance(key, str))
        if isinstance(value, str | int | float):
            yield str(value)


def _is_grounded(value: Any, known: str) -> bool:
    if value is None or value == "" or isinstance(value, bool):
        return True
    spellings = [value, str(value), number_in(str(value))]
    return any(any(mentions(spelling, known)) for spelling in spellings)
