"""Names that every framework and provider accepts."""

import keyword
import re
import unicodedata
from collections.abc import Collection
from functools import lru_cache

_LEGAL = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,62}")
_STEM_LENGTH = 54  # Leaves room for an underscore and eight digits of hash.


def is_legal(name: str) -> bool:
    """Whether `name` can be exported unchanged as the name of a tool or a parameter."""
    return _LEGAL.fullmatch(name) is not None and not keyword.iskeyword(name)


@lru_cache(maxsize=4096)
def tool_name(name: str) -> str:
    """The name under which an action is exported.

    A mapped name always ends in a hash of the original. Tools are exported one by one, so nothing
    else could keep `stock.count` apart from `stock_count`.
    """
    return name if is_legal(name) else _hashed(name, "tool")


def parameter_aliases(names: Collection[str], reserved: Collection[str] = ()) -> dict[str, str]:
    """A legal stand-in for each of `names` that is illegal or reserved, distinct from all the others."""
    aliases: dict[str, str] = {}
    taken = set(names)
    for name in names:
        if is_legal(name) and name not in reserved:
            continue
        alias = _stem(name, "arg")
        if keyword.iskeyword(alias) or alias in reserved:
            alias += "_"
        if alias in taken:
            alias = _hashed(name, "arg")
        while alias in taken:
            alias = _hashed(alias, "arg")
        aliases[name] = alias
        taken.add(alias)
    return aliases


def snake_case(class_name: str) -> str:
    """The default name of an action class: `SQLGeneratorAction` becomes `sql_generator`."""
    stem = class_name.strip("_").removesuffix("Action") or "action"
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", stem).lower()


def _stem(name: str, prefix: str) -> str:
    unaccented = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    words = re.findall(r"[A-Za-z0-9]+", unaccented)
    if not words or words[0][0].isdigit():
        words.insert(0, prefix)
    return "_".join(words)[:_STEM_LENGTH]


def _hashed(name: str, prefix: str) -> str:
    from hashlib import sha256

    return f"{_stem(name, prefix)}_{sha256(name.encode(errors='surrogatepass')).hexdigest()[:8]}"
