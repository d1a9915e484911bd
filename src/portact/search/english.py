"""English stop words and word endings. Other languages rely on similar spellings, in `keywords.py`."""

_STOP_WORDS = """
    a about also am an and any are as at be because been being both but by can could d did do does doing each
    for from had has have having he her here hers him his how i if in into is it its itself just let ll m me
    might more most much must my myself nor of on once only or other our ours own re s same shall she should
    so some such t than that the their theirs them then there these they this those through to too us ve very
    was we were what when where which while who whom whose why will with would you your yours
    able hello hey hi kindly like need please really thank thanks want wondering
"""
STOP_WORDS = frozenset(_STOP_WORDS.split())

# A final "e" is left off, as "ing" and "ed" take it away. The first ending that fits is removed.
_ENDINGS = (
    *("ization", "isation", "ational", "ation", "ator", "at", "ion", "ment", "ness", "ity"),
    *("ical", "ial", "anc", "ant", "enc", "iv", "iz", "is", "ful", "ic", "al", "er", "or", "ly"),
)
# These would lose what is no ending, or keep one.
_EXCEPTIONS = {
    "news": "news",
    "business": "business",
    "businesses": "business",
    "using": "use",
    "used": "use",
}
_SHORTEST_WORD = 3
_SHORTEST_ROOT = 4


def stem(word: str) -> str:
    """What the forms of a word share: `calcul` for "calculate", "calculated" and "calculations"."""
    if len(word) < _SHORTEST_WORD or not (word.isascii() and word.isalpha()):
        return word
    if word in _EXCEPTIONS:
        return _EXCEPTIONS[word]
    word = _without_inflection(word)
    for ending in _ENDINGS:
        root = word.removesuffix("e").removesuffix(ending)
        if word.removesuffix("e").endswith(ending) and len(root) >= _SHORTEST_ROOT:
            word = root
            break
    if len(word) > _SHORTEST_WORD and word.endswith("e"):
        word = word[:-1]
    elif len(word) > _SHORTEST_WORD and word.endswith("y") and word[-2] not in "aeiou":
        word = word[:-1] + "i"
    if len(word) > _SHORTEST_WORD and word[-1] == word[-2]:
        word = word[:-1]
    return word


def _without_inflection(word: str) -> str:
    if word.endswith("ies") and len(word) > _SHORTEST_ROOT:
        word = word.removesuffix("ies") + "y"
    elif not word.endswith(("ss", "us")):
        word = word.removesuffix("s")
    for ending in ("ing", "ed"):
        root = word.removesuffix(ending)
        if root != word and len(root) >= _SHORTEST_WORD and set(root) & set("aeiouy"):
            return root
    return word
