"""The `grounded` option: a value that the model has made up is sent back, and the action does not run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeGuard

from portact.calls.arguments.parameters import Parameters
from portact.calls.call import Call, Proceed
from portact.calls.output import ActionOutput
from portact.calls.result_data import result_data
from portact.calls.spec import ActionSpec
from portact.errors import ActionError, DefinitionError
from portact.run.run import Run
from portact.schema.names import snake_case
from portact.stores.references import unwrapped
from portact.text.known_values import KnownValues
from portact.text.mentions import leaves, number_in
from portact.text.rendering import as_data, render
from portact.types.messages import Message


def grounded_names(action: ActionSpec) -> Sequence[str]:
    """The action's option `grounded`. An attribute of that name that is no list is the author's own."""
    names = getattr(action, "grounded", None)
    return names if isinstance(names, list | tuple) else ()


class InventedValue(ActionError):
    """Why a call was refused: the model made up the values of the parameters `names`."""

    def __init__(self, message: str, names: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.names = sorted(names)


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
        if outermost is None or not outermost.has_asked_a_model:
            return await proceed()
        sent = unwrapped(self._parameters.as_sent(call.payload))
        sources = _Sources(outermost)
        invented = [
            (name, value)
            for name in self._names
            for value in self._values(name, as_data(sent.get(name)))
            if not sources.have(value, is_id=_is_id(name))
        ]
        if not invented:
            return await proceed()
        faults = [
            f"{name}: {render(value)[:100]} is not in the conversation or in any result."
            for name, value in invented[:5]
        ]
        advice = "Do not make up a value. Look it up with another tool, or ask the user."
        message = " ".join([f"{call.action.name} did not run.", *faults, advice])
        return call.failure(message, InventedValue(message, {name for name, _ in invented}))

    def _values(self, name: str, sent: Any) -> Iterator[str | int | float]:
        """What the model has chosen for one parameter. A default is no choice, and nor is a field's name."""
        declared = self._parameters.schema.get("properties", {}).get(name)
        if isinstance(declared, dict) and sent == declared.get("default"):
            return
        if self._parameters.types_of(name) & {"array", "object"}:  # Models may send these as JSON text.
            sent = result_data(sent)
        for path, value in leaves(sent):
            yield from (key for key in path if isinstance(key, str) and number_in(key) is not None)
            if _is_value(value):
                yield value


class _Sources:
    """All that the model has been told in a run. A failure is left out, as it may quote the value."""

    def __init__(self, run: Run) -> None:
        self._texts = [run.query]
        self._replies: list[tuple[KnownValues, KnownValues]] = []  # What a call was given, and what it said.
        so_far = run.so_far()
        messages = [Message.from_dict(each) for each in so_far.messages]
        query = max((place for place, message in enumerate(messages) if message.role == "user"), default=0)
        self._add_history(messages[:query])
        for call in so_far.tool_calls:
            if call.status == "ok":
                self._add_call(call.arguments, [call.result, call.value, call.note])
        self._known = KnownValues(self._texts)

    def have(self, value: str | int | float, *, is_id: bool) -> bool:
        """Whether the model was told the value. "Nothing matches 12345" only repeats what it had sent."""
        return self._known.has(value, is_id=is_id) or any(
            said.has(value, is_id=is_id) and not sent.has(value) for sent, said in self._replies
        )

    def _add_history(self, history: Sequence[Message]) -> None:
        """The model's own words count only if the results, which they may have come from, were not kept."""
        has_results = any(message.role == "tool" for message in history)
        arguments: dict[str | None, Any] = {}
        for message in history:
            arguments.update({call.id: call.arguments for call in message.calls})
            if message.role == "tool":
                if not message.text.startswith("Error"):
                    self._add_call(arguments.get(message.call_id), [message.text])
            elif message.role != "assistant" or not has_results:
                self._texts.append(message.text)

    def _add_call(self, arguments: Any, results: Sequence[Any]) -> None:
        """Each key and value goes in by itself. In JSON, an escape or a comma could join two of them."""
        sent = list(leaves(result_data(arguments)))
        sent_values = {str(value) for _, value in sent}
        sent_ids = {str(value) for path, value in sent if any(map(_is_id, path))}
        said: list[str] = []
        for path, value in leaves([result_data(result) for result in results]):
            said += [key for key in path if isinstance(key, str)]
            if not _is_value(value):
                continue
            # A row or an id may equal an argument by chance, as the first row of page 1 has the id 1.
            text, is_in_a_row = str(value), any(isinstance(key, int) for key in path[1:])
            if is_in_a_row:
                is_data = " " not in text or text in sent_values
            else:
                is_data = _is_id(path[-1]) and text not in sent_ids
            if is_data:
                self._texts.append(text)
            else:
                said.append(text)
        self._replies.append((KnownValues(sent_values), KnownValues(said)))


def _is_id(name: str | int) -> bool:
    return isinstance(name, str) and snake_case(name).split("_")[-1] in ("id", "ids")


def _is_value(value: Any) -> TypeGuard[str | int | float]:
    return isinstance(value, str | int | float) and not isinstance(value, bool) and bool(str(value).strip())
