"""`ActionIndex`: finds the actions of a toolkit that fit a query."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from portact.schema.walk import descendants
from portact.search.embeddings import Embed
from portact.search.index import TextIndex
from portact.tools.action import BaseAction

_WEIGHTS = (2.0, 1.0, 0.3, 0.5)  # Of each of `_fields`.


class ActionIndex:
    """A search index of some actions, by their names, descriptions and parameters."""

    def __init__(self, actions: Sequence[BaseAction]) -> None:
        self.actions = actions
        self._texts = TextIndex(map(_fields, actions), _WEIGHTS)

    def rank(self, query: str, embed: Embed | None) -> Iterator[BaseAction]:
        """The actions that fit `query`, best first."""
        return map(self.actions.__getitem__, self._texts.rank(query, embed))

    def __reduce__(self) -> tuple[Any, ...]:
        """A copied or unpickled toolkit builds its index again."""
        return type(None), ()


def _fields(action: BaseAction) -> tuple[str, str, str, str]:
    """The name, the summary, the rest of the description, and the parameters.

    The summary stands apart, or a long text after it would make its words count for little.
    """
    summary, _, details = action.tool_description.strip().partition("\n\n")
    return action.name, summary, details, " ".join(_texts_in(action._schema_for_search()))


def _texts_in(schema: Mapping[str, Any]) -> Iterator[str]:
    """The names, descriptions and listed values of the parameters."""
    for node in descendants(dict(schema)):
        yield from node.get("properties", ())
        yield from (
            text for text in [node.get("description"), *node.get("enum", ())] if isinstance(text, str)
        )
