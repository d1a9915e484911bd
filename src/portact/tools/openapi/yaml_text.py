"""Reading YAML as OpenAPI defines it: with the values of JSON, and with text as keys.

PyYAML follows YAML 1.1, in which `on` and `NO` are booleans, `12:30` is 750 and `2020-08-27` is a date.
"""

from __future__ import annotations

import re
from typing import Any

import yaml

MAX_NESTING = 200
MAX_VALUES = 20_000_000

_SCALARS = (
    ("null", r"~|null|Null|NULL|", ["~", "n", "N", ""]),
    ("bool", r"true|True|TRUE|false|False|FALSE", list("tTfF")),
    ("int", r"-?(?:0|[1-9][0-9]*)", list("-0123456789")),
    ("float", r"-?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?", list("-.0123456789")),
    ("merge", r"<<", ["<"]),
)


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    yaml_implicit_resolvers: dict[str, Any] = {}

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[str, Any]:
        self.flatten_mapping(node)
        children = {self.construct_scalar(key): value for key, value in node.value}
        mapping = {key: self.construct_object(child, deep) for key, child in children.items()}
        if mapping.get("type") == "string" and isinstance(children.get("enum"), yaml.SequenceNode):
            mapping["enum"] = list(map(self._as_written, children["enum"].value))
        return mapping

    def _as_written(self, node: yaml.Node) -> Any:
        """A choice among strings. As a number, the version `1.10` would become `1.1`."""
        return node.value if node.tag.endswith(":float") else self.construct_object(node)


for _tag, _pattern, _first_characters in _SCALARS:
    _Loader.add_implicit_resolver(
        f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), _first_characters
    )


def parse_yaml(content: bytes) -> Any:
    """The value of a YAML document. Raises `ValueError` if it is invalid or past a limit."""
    try:
        _check_limits(content)
        return yaml.load(content, _Loader)
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from None
    except (KeyError, AttributeError):
        raise ValueError("a value does not fit its tag, such as !!bool or !!timestamp") from None


def _check_limits(content: bytes) -> None:
    """Deep nesting would crash PyYAML's C code, and a few aliases can stand for billions of values."""
    count = 0
    sizes: dict[str | None, int] = {}
    unclosed: list[tuple[str | None, int]] = []
    for event in yaml.parse(content, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, count))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, count_before = unclosed.pop()
            sizes[anchor] = count - count_before
        elif isinstance(event, yaml.AliasEvent):
            count += sizes.get(event.anchor, 0)
        count += 1
        if len(unclosed) > MAX_NESTING:
            raise ValueError(f"it is nested deeper than the limit of {MAX_NESTING} levels")
        if count > MAX_VALUES:
            raise ValueError(f"with its aliases written out, it exceeds the limit of {MAX_VALUES:,} values")
