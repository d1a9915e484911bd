"""Reusing the agent's own wording: an answer as fixed text around values from the question and the results.

The fixed text may itself say something of a run's data, as "is on its way" does. So a wording is reused only
for results that are like those of the runs which agreed on it.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

from portact.agents.learning.callers import Agreement, Asker
from portact.agents.learning.example import AnswerPattern, Example, short_hash
from portact.agents.learning.known_route import MIN_RUNS
from portact.agents.learning.outlines import are_few, kind_of, may_be_status
from portact.agents.learning.words import CALENDAR_WORDS, Words
from portact.text.mentions import LETTER, Span, leaves, mentions, number_in

_MOST_VALUES = 100
_LONGEST_ANSWER = 2_000
_NUMBER_FORMATS = ("", ",", ".2f", ",.2f")
_WORD = re.compile(f"{LETTER}+")


def answer_pattern(
    answer: Any, arguments: Mapping[str, Any], results: Mapping[str, Any], asker: Asker
) -> AnswerPattern:
    """Take the values of one run out of its answer."""
    facts = _facts(results)
    if not isinstance(answer, str) or len(answer) > _LONGEST_ANSWER or facts is None:
        return AnswerPattern()
    places = _places_of_values(answer, {**arguments, **facts})
    edges = [0, *(edge for span in places for edge in span), len(answer)]
    texts = [answer[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
    quotes_a_result = any(sources.keys() & facts.keys() for sources in places.values())
    if not quotes_a_result or _has_data(" ".join(texts), asker):
        return AnswerPattern()
    return AnswerPattern(
        texts=texts,
        sources=list(places.values()),
        hashes=_hashes(facts),
        kinds=_kinds(facts),
        borrowed=sorted(_words_in(texts) & _words_in(facts.values())),
    )


def agreed_patterns(runs: Sequence[Example], caller: Asker) -> list[AnswerPattern]:
    """The patterns of different runs, if all of `runs` were worded alike and there are enough. Else none."""
    different = {
        short_hash(run.arguments or run.answer.hashes): run.answer for run in runs if run.answer is not None
    }
    wordings = {tuple(run.answer.texts) for run in runs if run.answer is not None}
    if len(different) < MIN_RUNS or len(wordings) > 1 or () in wordings:
        return []
    patterns = list(different.values())
    is_usable = Agreement(runs).holds_for(caller) and all(_shared_sources(patterns))
    return patterns if is_usable else []


def has_usual_values(runs: Sequence[Example], values: Mapping[str, Any]) -> bool:
    """Whether each value that all the runs had is here too. Their fixed text may be about it."""
    earlier = [run.arguments for run in runs]
    for name in {*values, *(name for arguments in earlier for name in arguments)}:
        seen = {arguments.get(name) for arguments in earlier}
        if len(seen) == 1 and values.get(name) not in seen:
            return False
    return True


def as_template(patterns: Sequence[AnswerPattern]) -> str:
    """The agreed wording for people to read, with `{source}` for each value."""
    return _joined(patterns[0].texts, [f"{{{next(iter(sources))}}}" for sources in _shared_sources(patterns)])


def worded(
    patterns: Sequence[AnswerPattern], arguments: Mapping[str, Any], results: Mapping[str, Any]
) -> str | None:
    """The answer in the agreed wording, or `None` if that may not be true of these results."""
    if not patterns or (facts := _facts(results)) is None:
        return None
    shared, values, quoted = _shared_sources(patterns), {**arguments, **facts}, []
    if not _is_like(patterns, facts, {source for sources in shared for source in sources}):
        return None
    for sources in shared:
        spellings = {_spelt(values.get(source), spec) for source, spec in sources.items()}
        if len(spellings) > 1 or not (spelling := spellings.pop()):  # No run told its sources apart.
            return None
        quoted.append(spelling)
    return _joined(patterns[0].texts, quoted)


def _is_like(patterns: Sequence[AnswerPattern], facts: Mapping[str, Any], quoted: set[str]) -> bool:
    """Whether each value is of a kind that it had before, and each that seldom varied is one that it had."""
    hashes, kinds = _hashes(facts), _kinds(facts)
    always_borrowed = set.intersection(*(set(pattern.borrowed) for pattern in patterns))
    if always_borrowed and not always_borrowed <= _words_in(facts.values()):
        return False
    for path in kinds.keys() | {path for pattern in patterns for path in pattern.kinds}:
        if kinds.get(path) not in {pattern.kinds.get(path) for pattern in patterns}:
            return False
        earlier = [pattern.hashes[path] for pattern in patterns if path in pattern.hashes]
        is_new = path in hashes and hashes[path] not in earlier and are_few(len(set(earlier)), len(earlier))
        if is_new and (path not in quoted or may_be_status(path, facts[path])):
            return False
    return True


def _facts(results: Mapping[str, Any]) -> dict[str, Any] | None:
    """Each value in the results by its path, or `None` if there are too many."""
    found = list(islice(leaves(results), _MOST_VALUES + 1))
    return None if len(found) > _MOST_VALUES else {".".join(map(str, path)): value for path, value in found}


def _hashes(facts: Mapping[str, Any]) -> dict[str, str]:
    return {path: short_hash(value) for path, value in facts.items()}


def _kinds(facts: Mapping[str, Any]) -> dict[str, str]:
    return {path: kind_of(value) for path, value in facts.items()}


def _words_in(values: Iterable[Any]) -> set[str]:
    return {word for value in values if isinstance(value, str) for word in _WORD.findall(value.lower())}


def _places_of_values(answer: str, values: Mapping[str, Any]) -> dict[Span, dict[str, list[str]]]:
    """Each part of the answer that is one of the values, in order. Of two that overlap, the longer counts."""
    found: dict[Span, dict[str, list[str]]] = {}
    for source, value in values.items():
        for spec in ("",) if isinstance(value, str) else _NUMBER_FORMATS:
            text = _spelt(value, spec)
            for start, end in mentions(text, answer):
                if answer[start:end] == text:
                    found.setdefault((start, end), {}).setdefault(source, []).append(spec)
    kept: list[Span] = []
    for start, end in sorted(found, key=lambda span: span[0] - span[1]):
        if all(end <= other[0] or other[1] <= start for other in kept):
            kept.append((start, end))
    return {span: found[span] for span in sorted(kept)}


def _shared_sources(patterns: Sequence[AnswerPattern]) -> list[dict[str, str]]:
    """For each value of the wording, the sources that explain it in every run, each with its format."""
    shared = []
    for in_each_run in zip(*(pattern.sources for pattern in patterns), strict=False):
        formats = {}
        for source in in_each_run[0]:
            for spec in reversed(_NUMBER_FORMATS):
                if all(spec in sources.get(source, ()) for sources in in_each_run):
                    formats[source] = spec
        shared.append(formats)
    return shared


def _spelt(value: Any, spec: str) -> str | None:
    if type(value) in (int, float):
        return format(value, spec)
    return value if isinstance(value, str) else None


def _has_data(text: str, asker: Asker) -> bool:
    """Whether fixed text has what the agent worked out or knew: a number, a date, or a value of `deps`."""
    for word in Words(text).lower:
        if word in CALENDAR_WORDS or number_in(word) is not None or any(map(str.isdigit, word)):
            return True
    return any(any(mentions(value, text)) for value in asker.values)


def _joined(texts: Sequence[str], values: Sequence[str]) -> str:
    return "".join(text + value for text, value in zip(texts, [*values, ""], strict=False))
