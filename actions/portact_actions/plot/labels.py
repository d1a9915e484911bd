"""Shortening long labels so that they can still be told apart."""

from __future__ import annotations

from collections import defaultdict
from itertools import takewhile


def shorten(labels: list[str], most: int) -> dict[str, str]:
    """A different text of about `most` characters at most for each of the different labels."""
    alike = defaultdict(list)
    for label in labels:
        alike[_cut(label, most)].append(label)
    short: dict[str, str] = {}
    taken = {label for label in labels if len(label) <= most}
    for cut, group in alike.items():
        for label in group:
            if len(label) <= most:
                short[label] = label
                continue
            text = wanted = cut if len(group) == 1 else _around_difference(label, group, most)
            copies = 1
            while text in taken:
                copies += 1
                text = f"{wanted} ({copies})"
            taken.add(text)
            short[label] = text
    return short


def _cut(label: str, most: int) -> str:
    """The middle goes, since names of products and files tend to differ at their ends."""
    if len(label) <= most:
        return label
    end = most // 3
    return f"{label[: most - end - 1].rstrip()}…{label[-end:].lstrip()}"


def _around_difference(label: str, group: list[str], most: int) -> str:
    places = takewhile(lambda letters: len(set(letters)) == 1, zip(*group, strict=False))
    shared = "".join(letters[0] for letters in places)
    start = max(shared.rfind(" ") + 1, len(shared) - most // 4)
    room = most - most // 3 - 2
    ending = "…" if len(label) > start + room else ""
    return f"{label[: most // 3].rstrip()}…{label[start : start + room].rstrip()}{ending}"
