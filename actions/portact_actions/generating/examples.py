"""Verified examples: questions with the SQL that answers them, and the file that keeps them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from portact.errors import DefinitionError
from portact.search.embeddings import Embed
from portact.search.index import LONGEST_QUERY, TextIndex
from portact_actions.executor import SQLExecutor

ExampleSource = str | PathLike[str] | Sequence[Mapping[str, str]]
"""The path of a YAML file of examples, or a list of dicts with `question` and `sql`."""

_VERSION = 1
_SHOWN = 3
_TRIED = 10


class Example(NamedTuple):
    """A question, and the query that answers it."""

    question: str
    sql: str


class Examples:
    """Finds the examples that are nearest to a question."""

    def __init__(self, source: ExampleSource, embed: Embed | None) -> None:
        self._examples = _latest(read_examples(source))
        self._embed = embed
        self._index = TextIndex([example.question] for example in self._examples)

    def nearest(self, question: str, executor: SQLExecutor | None) -> list[Example]:
        """The nearest examples. One that the executor refuses is out of date, or names a hidden column."""
        positions = self._index.rank(question[-LONGEST_QUERY:], self._embed)
        near = [self._examples[position] for position in positions[:_TRIED]]
        return [example for example in near if executor is None or not executor.check(example.sql)][:_SHOWN]

    def __deepcopy__(self, memo: dict[int, object]) -> Examples:
        """Frameworks copy their tools, and an index cannot be copied."""
        return self


def read_examples(source: ExampleSource) -> list[Example]:
    """The examples of a file or a list. Raises `DefinitionError` if they are in another form."""
    entries = _read_file(Path(source)) if isinstance(source, str | PathLike) else source
    if not isinstance(entries, Sequence):
        raise DefinitionError("examples is no list. Give a list of entries, each with question and sql.")
    for number, entry in enumerate(entries, 1):
        if not isinstance(entry, Mapping) or not all(isinstance(entry.get(k), str) for k in Example._fields):
            raise DefinitionError(f"Example {number} is incomplete. Give it a question and sql, as text.")
    return [Example(entry["question"], entry["sql"]) for entry in entries]


def keep_example(path: Path, example: Example) -> None:
    """Add an example to the end of a file, which is made if need be. Comments in the file stay."""
    import yaml

    known = read_examples(path) if path.exists() else []
    if example in _latest(known):
        return
    document = yaml.safe_dump([example._asdict()], allow_unicode=True, sort_keys=False)
    head = path.read_text("utf-8-sig").rstrip() if known else f"version: {_VERSION}\nexamples:"
    entries = [entry._asdict() for entry in (*known, example)]
    text, wanted = f"{head}\n{document}", {"version": _VERSION, "examples": entries}
    try:
        fits = yaml.safe_load(text) == wanted
    except yaml.YAMLError:
        fits = False
    if not fits:
        raise DefinitionError(
            f"{path} is laid out in a way that cannot be added to. Start its entries with '- ' at the "
            f"margin, under 'examples:', or add this yourself:\n{document}"
        )
    try:
        path.write_text(text, "utf-8")
    except OSError as error:
        raise DefinitionError(f"The example cannot be saved ({error}). Give another file.") from None


def _latest(examples: list[Example]) -> list[Example]:
    """The last example of each question, as one that is kept again corrects the one before."""
    return list({" ".join(each.question.casefold().split()): each for each in examples}.values())


def _read_file(path: Path) -> object:
    import yaml

    try:
        document = yaml.safe_load(path.read_text("utf-8-sig"))
    except FileNotFoundError:
        raise DefinitionError(f"There is no file of examples at {path}. Check the path.") from None
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise DefinitionError(f"examples cannot be read ({error}). Give a UTF-8 YAML file.") from None
    if not isinstance(document, dict):
        return document or []
    if document.get("version", _VERSION) != _VERSION:
        raise DefinitionError(f"{path} is of version {document['version']!r}. Upgrade portact to read it.")
    return document.get("examples", "missing") or []
