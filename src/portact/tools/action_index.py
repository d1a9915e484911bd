"""`ActionIndex`: finds the actions of a toolkit that fit a query."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from portact.schema.walk import descendants
from portact.search.embeddings import Embed
from portact.search.index import TextIndex
from portact.tools.action import BaseAction

_WEIGHTS = (2.0, 1.0, 0.5)  # Of the name, the description and the parameters.


class ActionIndex:
    """A search index of some actions, by their names, descriptions and parameters."""

    def __init__(self, actions: Sequence[BaseAction]) -> None:
        self.actions = actions
        documents = (
            (action.name, action.tool_description, " ".join(_texts_in(action._schema_for_search())))
            for action in actions
        )
        self._texts = TextIndex(documents, _WEIGHTS)

    def rank(self, query: str, embed: Embed | None) -> Iterator[BaseAction]:
        """The actions that fit `query`, best first."""
        return map(self.actions.__getitem__, self._texts.rank(query, embed))

    def __reduce__(self) -> tuple[Any, ...]:
        """A copied or unpickled toolkit builds its index again."""
        return type(None), ()


def _texts_in(schema: Mapping[str, Any]) -> Iterator[str]:
    """The names, descriptions and listed values of the parameters."""
    for node in descendants(dict(schema)):
        yield from node.get("properties", ())
        yield from (
            text for text in [node.get("description"), *node.get("enum", ())] if isinstance(text, str)
        )
