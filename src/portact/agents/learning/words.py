"""A question as a list of words, and the few words whose meaning the learner is told."""

from __future__ import annotations

import re
from collections.abc import Mapping
from itertools import groupby

from portact.text.mentions import LETTER, Span
from portact.text.rendering import render

MAX_WORDS = 100
MAX_CHARACTERS = 1_000
"""A longer question is neither learned nor served."""

_WORD = re.compile(rf"{LETTER}+n['\u2019]t\b|[0-9]+(?:[.,][0-9]+)+(?!{LETTER})|{LETTER}+|\S", re.IGNORECASE)
_CLOSING = frozenset(".?!")


def _word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_ENGLISH_NEGATIONS = _word_set(
    """not no never neither nor none nothing without cannot stop except excluding unless instead don't doesn't
    didn't won't wouldn't shouldn't can't couldn't isn't aren't wasn't weren't haven't hasn't mustn't needn't
    dont doesnt didnt wont cant isnt"""
)
ENGLISH_LOGIC_WORDS = _ENGLISH_NEGATIONS | _word_set(
    """and or but if then also plus too only other another else besides rather although though while until
    after before because whether provided assuming again same ; &"""
)
"""Words that reverse, limit or add to a request. A classifier hardly notices them."""

_OTHER_NEGATIONS = _word_set(
    """pas jamais aucun aucune rien sans sauf non nicht nichts kein keine keinen keinem keiner nie niemals
    ohne außer nunca jamás nada ningún ninguna ninguno ni sin excepto salvo tampoco não nem senza mai niet
    geen nooit zonder 不 别 没"""
)
OTHER_LOGIC_WORDS = _OTHER_NEGATIONS | _word_set(
    "et ou mais puis aussi und oder aber wenn dann auch y pero luego también"
)
"""The commonest such words of French, German, Spanish and a few more languages."""

NEGATIONS = _ENGLISH_NEGATIONS | _OTHER_NEGATIONS
LOGIC_WORDS = ENGLISH_LOGIC_WORDS | OTHER_LOGIC_WORDS

PLAIN_ENGLISH = _word_set(
    """the and what whats which who whom whose how when where why this that those there with from about into
    your our their his its you they them she it my please can could would should does did are were any some
    many much get give tell show find need know make take add play put look see next"""
)
"""Common words that other languages hardly have. A question with one is taken to be in English."""

LIKELY_ENGLISH = PLAIN_ENGLISH | _word_set("to of for at by is be has have want like will")
"""These are Dutch, Danish or Polish too, so they tell the language only of many questions together."""

QUALIFIERS = _word_set(
    """last next previous past future earlier later ago yesterday today tonight tomorrow now all every each
    first more less most least"""
)
"""Words that change which things or times are meant, in any domain."""

QUESTION_WORDS = _word_set("what whats why when where who whom whose how which")

PRONOUNS = _word_set(
    "it its them they their he him his she her that those these this there me my i you we us"
)
"""A value with one of these may stand for something that the question does not name."""

CALENDAR_WORDS = _word_set(
    """monday tuesday wednesday thursday friday saturday sunday january february march april june july august
    september october november december lundi mardi mercredi jeudi vendredi samedi dimanche janvier février
    avril juin juillet août septembre octobre novembre décembre montag dienstag mittwoch donnerstag freitag
    samstag sonntag januar februar märz mai juni juli oktober dezember lunes martes miércoles jueves viernes
    sábado domingo enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre"""
)
SHORT_CALENDAR_WORDS = _word_set(
    "mon tue wed thu fri sat sun jan feb mar apr may jun jul aug sep sept oct nov dec q1 q2 q3 q4"
)
"""These are ordinary words too, so they count only in a value that is as short as a date."""

FILLERS = _word_set(
    """a an the please kindly thanks hi hello hey i me you can could would tell know let like want need to is
    are do does of ' \u2019 s d m , just"""
)
"""Words that say nothing about which request is made."""


class Words:
    """The words of a question. A punctuation mark is a word, but those at the very end are left out.

    Attributes:
        spans: Where each stands in `text`.
        lower: Each in lower case.
        shapes: Each one's kinds of character, as `shape_of` gives them.
    """

    def __init__(self, text: str) -> None:
        found = list(_WORD.finditer(text))
        while found and found[-1][0] in _CLOSING:
            found.pop()
        self.text = text
        self.spans = [each.span() for each in found]
        self.lower = [each[0].lower().replace("\u2019", "'") for each in found]
        self.shapes = [shape_of(each[0]) for each in found]

    def __len__(self) -> int:
        return len(self.spans)

    def between(self, places: range) -> str:
        """The text of these words, as it was written."""
        return self.text[self.spans[places[0]][0] : self.spans[places[-1]][1]]

    def within(self, span: Span) -> range:
        """The places of the words that lie inside a part of the text."""
        inside = [
            place for place, (start, end) in enumerate(self.spans) if span[0] <= start and end <= span[1]
        ]
        return range(inside[0], inside[-1] + 1) if inside else range(0)

    def masked(self, slots: Slots) -> list[str]:
        """The words, with `<name>` in place of each value."""
        words = list(self.lower)
        for name, places in sorted(slots.items(), key=lambda slot: -slot[1].start):
            words[places.start : places.stop] = [f"<{name}>"]
        return words


Slots = Mapping[str, range]
"""For each placeholder of a plan, the places of the words that fill it."""


def is_learnable(query: str) -> bool:
    """Whether a question has some words, is within the limits on length, and can be written to a file."""
    return len(query) <= MAX_CHARACTERS and 0 < len(Words(query)) <= MAX_WORDS and render(query) == query


def shape_of(word: str) -> str:
    """The kinds of character in a word, with repeats left out: `Aa` for "Paris", and `A0` for "EZY81"."""
    if word.isalpha() and word.islower():
        return "a"
    shape = "".join(kind for kind, _ in groupby(map(_kind_of, word)))
    if "0" in shape and word.isalnum() and not word.isdigit():  # A code mixes them in any order.
        return "A0" if "A" in shape else "a0"
    return shape


def _kind_of(character: str) -> str:
    if character.isdigit():
        return "0"
    if character.isalpha():
        return "A" if character.isupper() else "a"
    return character
