"""Carrying a change from a query as sqlglot writes it to the query as the model wrote it."""

import re
from difflib import SequenceMatcher

_TOKEN = re.compile(r"""'(?:[^']|'')*+'|"[^"]*+"|`[^`]*+`|--[^\n]*+|/\*.*?\*/|\w++|[<>=!]++|\S""", re.DOTALL)


def patch(sql: str, before: str, after: str) -> str:
    """`sql` with the edits that turn `before`, which is how sqlglot writes it, into `after`.

    The rest stays as the model wrote it, as sqlglot alters names and values: SQLite's 0x10 becomes a blob.
    """
    own, old, new = (list(_TOKEN.finditer(text)) for text in (sql, before, after))
    blocks = _matcher(old, own).get_matching_blocks()
    kept = {block.a + step: own[block.b + step] for block in blocks for step in range(block.size)}
    for tag, first, last, start, end in reversed(_matcher(old, new).get_opcodes()):
        if tag == "equal":
            continue
        text = after[new[start].start() : new[end - 1].end()] if start < end else ""
        if first < last and first in kept and last - 1 in kept:
            left, right = kept[first].start(), kept[last - 1].end()
        elif first == last and first in kept:
            left = right = kept[first].start()
        elif first == last and first - 1 in kept:
            left = right = kept[first - 1].end()
        else:
            continue
        sql = _spaced(_spaced(sql[:left], text), sql[right:])
    return sql


def _matcher(first: list[re.Match[str]], second: list[re.Match[str]]) -> SequenceMatcher[str]:
    return SequenceMatcher(None, [_usual(each[0]) for each in first], [_usual(each[0]) for each in second])


def _usual(token: str) -> str:
    """The token in one spelling, of those that mean the same."""
    return token.upper() if token.isidentifier() else {"!=": "<>", "==": "="}.get(token, token)


def _spaced(left: str, right: str) -> str:
    if right.startswith((",", ")")) or left.endswith("("):
        return left.rstrip(" ") + right.lstrip(" ")
    touches = not right or left[-1:] in " \n." or right[0] in " \n.;"
    return left + right if touches else f"{left} {right}"
