"""Masking the values of secret fields in text: JSON, Python reprs, YAML, headers, query strings and XML.

The text is changed in place, and not parsed and written again, because it may be cut off or stand in other
text, and a replay needs the rest unchanged. JSON inside JSON differs only in the backslashes before each
quote. No character is read more than a few times, so the cost is linear.
"""

from __future__ import annotations

import re
from functools import cached_property

from portact.text.secret_names import LONGEST_NAME, is_secret_name

MASK = "[key]"
SCHEMA_KEYWORDS = frozenset({"type", "title", "description", "format", "$ref", "minLength", "maxLength"})
"""Inside a secret field these stay readable, so that the schema of a parameter named `password` does."""

_FIELD = re.compile(
    r"""(?<![\w-]) (?P<name>[\w-]++) (?:
        (?P<quote>\\*+["']) (?:
            \]?\s*+(?::|=>|=(?!=))\s*+                   # "name": value
          | ,\s*+(?P=quote)[Vv]alue(?P=quote):\s*+       # "name": "the name", "value": value
          | (?P<pair>,[ ]?)                              # [["name", value], ...]
        )
      | (?P<separator>\]=(?!=) | [ \t]*+(?:=>|=(?!=)|:(?![:/]))[ \t]*+ | >)
    )
    | (?<![\w-]) --(?P<flag>[\w-]++)[ ](?!-)""",
    re.VERBOSE,
)
_BEFORE_PAIR = re.compile(r"(?:\[|[\])], ?)[\[(]b?$")
_OPENING_QUOTE = re.compile(r"""[bru]?(\\*+["'])""")
_QUOTE = re.compile("[\"']")
_AFTER_A_STRING = re.compile(r"[\s,)\]}]|$")
_STRING_STOP = re.compile(r"""(\\*+)(["'])|\\++|\n""")
_OPENING_BRACKET = re.compile(r"""(?!\[key\])(?:[\[{]|\((?=\\*+["'])|[A-Z]\w*+\((?=\w++=|\\*+["']))""")
_TOKEN = re.compile(
    r"""(?P<quote>\\*+["'])|\\++[nrt]?|(?P<open>[\[{(])|(?P<close>[\]})])|(?P<word>[\w.+-]++)"""
)
_AFTER_A_NAME = re.compile(r"\s*+[:=(]")
_NUMBER = re.compile(r"-?\d++(?:\.\d++)?(?:[eE][+-]?\d++)?")

# A value with no quotes ends at a quote or an escape, as these may belong to JSON text around it.
_CHARACTER = r"""\[key\]|["'](?=\w)|\\++u[0-9a-f]{4}|\\(?![\\nrt"'])"""
_ONE_WORD = re.compile(
    rf"""(?:{_CHARACTER}|[^\s"'\\,;&)\]}}]|[,;&)\]}}](?![\w-]*+=)(?=[^\s"'\\,;)\]}}]))++"""
)
_UP_TO_NEXT_FIELD = re.compile(rf"""(?:(?![,;]? [\w-]++(?:=\w|: ))(?:{_CHARACTER}|[^\r\n"'\\]))++""")
_HEADER_VALUE = re.compile(rf"""(?:=(\\*+")[\w/][^"\\\r\n]*+\1|{_CHARACTER}|[^\r\n"'\\])++""")
_XML_TEXT = re.compile(r"[^<]{1,10000}+(?=</)")

# What follows a secret's name in prose, in code and in templates, without being its value.
_NOT_A_VALUE = re.compile(
    r"""(?i:none|null|true|false|required|missing|invalid|expired|expected|is|must|should|field|not
           |str|string|int|integer|bytes|optional|await|return)(?![^\s,.;:)\]}"'\\\[])
      | [a-z_][\w.]*+(?:\((?:[^\n]{0,200}\)|\n|$)|\[[^\n]{0,200}\])
      | (?:self|args|os|settings|config)\.
      | (?:\$[A-Z_]++|\$\{\w++\}|%s|\*{3,}+)(?!\w)""",
    re.VERBOSE,
)
_VARIABLE = re.compile(r"[A-Za-z_]\w*+(?=[,)\n]|$)")
_ASSIGNED = re.compile(r"\b(\w++) = ")


def mask_fields(text: str, *, keep_types: bool) -> str:
    """`text`, with each secret field's value masked. With `keep_types`, a number becomes 0."""
    return _FieldMasker(text, keep_types).masked()


class _FieldMasker:
    """One pass over one text. Each method that masks returns the position at which to go on."""

    def __init__(self, text: str, keep_types: bool) -> None:
        self._text, self._keep_types = text, keep_types
        self._parts: list[str] = []
        self._copied = 0

    def masked(self) -> str:
        """The text, with the value of each secret field masked."""
        position = 0
        while field := _FIELD.search(self._text, position):
            position = self._mask_value(field) if self._is_secret(field) else field.end()
        return "".join([*self._parts, self._text[self._copied :]])

    def _is_secret(self, field: re.Match[str]) -> bool:
        name, start = field["name"] or field["flag"], field.start()
        before = self._text[max(0, start - LONGEST_NAME) : start]
        if field["separator"] == ">":
            return before.endswith("<") and is_secret_name(name)
        if quote := field["quote"]:
            outside, opening, first_words = before.rpartition(quote)
            is_option = name.startswith("--")  # As in ["mysql", "--password", value].
            if field["pair"] and not (opening and (is_option or _BEFORE_PAIR.search(outside[-5:]))):
                return False
            return is_secret_name(first_words + name if opening else name)
        if before.endswith("\\") and name[0] in "nrt":  # That letter is part of an escape.
            name = name[1:]
        if name.lower() in ("key", "token") and before.endswith(" "):  # As in "API key: ...".
            name = f"{before[:-1].rpartition(' ')[2][-20:]} {name}"
        return is_secret_name(name)

    def _mask_value(self, field: re.Match[str]) -> int:
        text, start, name_quote = self._text, field.end(), field["quote"] or ""
        if opening := _OPENING_QUOTE.match(text, start):
            if not name_quote and _AFTER_A_STRING.match(text, opening.end()):
                return start  # The quote ends a string, as in input("Password: ").
            end, after = self._string_end(opening.end(), opening[1])
            self._replace(opening.end(), end, MASK)
            return after
        if _OPENING_BRACKET.match(text, start):
            return self._mask_nested(start, name_quote)
        if name_quote and (number := _NUMBER.match(text, start)):
            return self._mask_word(start, number.end(), name_quote)
        if _NOT_A_VALUE.match(text, start) or self._is_variable(field):
            return start
        value = _pattern_for(field).match(text, start)
        if value is None:
            return start
        self._mask_word(start, start + len(value[0].rstrip()), name_quote)
        return value.end()

    def _is_variable(self, field: re.Match[str]) -> bool:
        """Whether the value names a variable, as in `login(password=password)`."""
        variable = _VARIABLE.match(self._text, field.end())
        if variable is None or "=" not in field[0]:
            return False
        is_passed_on = variable[0] == field["name"] and self._text.startswith((",", ")"), variable.end())
        return is_passed_on or variable[0] in self._assigned_names

    @cached_property
    def _assigned_names(self) -> set[str]:
        return set(_ASSIGNED.findall(self._text))

    def _mask_nested(self, position: int, name_quote: str) -> int:
        """Mask every value up to the closing bracket. The names of inner fields stay."""
        text, depth, name = self._text, 0, ""
        while token := _TOKEN.search(text, position):
            start, end = token.span()
            position = end
            if token["quote"]:
                start = position
                end, position = self._string_end(start, token["quote"])
            if token["open"] or token["close"]:
                depth, name = depth + (1 if token["open"] else -1), ""
                if not depth:
                    return position
            elif not token["quote"] and not token["word"]:
                continue
            elif _AFTER_A_NAME.match(text, position):
                name = text[start:end]
            elif name in SCHEMA_KEYWORDS:
                name = ""
            elif token["quote"]:
                self._replace(start, end, MASK)
            elif not token["word"].replace("_", "").isalpha():  # Such a word is `null`, or a variable.
                self._mask_word(start, end, name_quote)
        return len(text)

    def _string_end(self, position: int, quote: str) -> tuple[int, int]:
        """Where a string's content ends, and where its closing quote does. A cut one ends with its line."""
        # Each level of JSON text doubles the backslashes, so their number tells whose quote this is.
        level = len(quote)
        for stop in _STRING_STOP.finditer(self._text, position):
            if stop[0] == "\n":
                return stop.start(), stop.start()
            if stop[2] != quote[-1] or self._text[stop.end() : stop.end() + 1].isalnum():
                continue
            if level == 1 and stop[1] and not self._is_outside_a_string(stop.end()):
                continue  # JSON in a repr, or a repr in JSON: there an escaped quote has two backslashes.
            if len(stop[0]) % level:  # It closes a string further out.
                return stop.start(), stop.start()
            if len(stop[0]) % (2 * level) == level:
                return stop.end() - level, stop.end()
        return len(self._text), len(self._text)

    def _is_outside_a_string(self, position: int) -> bool:
        """Whether what follows looks like the gap between two strings, or like the end of the data."""
        if not _AFTER_A_STRING.match(self._text, position):
            return False
        next_quote = _QUOTE.search(self._text, position)
        if next_quote is None:
            return True
        return self._text[position : next_quote.start()].rstrip("\\").rstrip().endswith(tuple(",:=([{"))

    def _mask_word(self, start: int, end: int, quote: str) -> int:
        stays_a_number = self._keep_types and _NUMBER.fullmatch(self._text, start, end)
        self._replace(start, end, "0" if stays_a_number else f"{quote}{MASK}{quote}")
        return end

    def _replace(self, start: int, end: int, replacement: str) -> None:
        if end > start:
            self._parts += [self._text[self._copied : start], replacement]
            self._copied = end


def _pattern_for(field: re.Match[str]) -> re.Pattern[str]:
    """The pattern that says how far a value with no quotes reaches."""
    separator = field["separator"] or ""
    if separator == ">":
        return _XML_TEXT
    if separator and field["name"].lower().endswith(("authorization", "cookie")):
        return _HEADER_VALUE
    return _UP_TO_NEXT_FIELD if separator.endswith((" ", "\t")) else _ONE_WORD
