"""What each provider accepts in a schema. Whatever is taken out here is still checked when a value comes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from portact.errors import DefinitionError, naming_action
from portact.schema import dialects
from portact.schema.inline import inline
from portact.schema.strict import StrictRules, make_strict
from portact.schema.walk import Schema, descendants, rewrite

_FORMATS = frozenset({"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"})
_NUMBER_BOUNDS = frozenset({"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"})
_LENGTHS = frozenset({"minLength", "maxLength"})
# Claude compiles a reply's schema into a grammar, and refuses one that has more than these.
_MAX_UNIONS, _MAX_OPTIONAL_PROPERTIES = 16, 24

_OPENAI = StrictRules(constraints=_NUMBER_BOUNDS | _LENGTHS | {"minItems", "maxItems"}, formats=_FORMATS)
_COMPATIBLE = replace(_OPENAI, constraints=_OPENAI.constraints - _LENGTHS)
_ANTHROPIC = StrictRules(
    constraints=frozenset({"default"}), formats=_FORMATS | {"uri"}, all_required=False, recursion=False
)
_BEDROCK = replace(_ANTHROPIC, constraints=_ANTHROPIC.constraints | _LENGTHS)


@dataclass(frozen=True, kw_only=True)
class Profile:
    """The rules of one provider.

    Attributes:
        strict: What its strict mode accepts. `None` if it has no strict mode.
        inlined: It takes no `$defs`.
        identifiers_only: A parameter's name must be an identifier.
        dialect: Restates one node of a schema in the keywords that it knows.
        enforces_replies: The rules of strict mode hold for a reply's schema, whatever the request says.
    """

    strict: StrictRules | None = _COMPATIBLE
    max_strict_tools: int | None = None
    inlined: bool = False
    identifiers_only: bool = False
    dialect: Callable[[Schema], Schema] | None = None
    enforces_replies: bool = False

    @property
    def changes_tools(self) -> bool:
        """Whether a tool that is not strict differs from the one that any provider gets."""
        return self.inlined or self.identifiers_only or self.dialect is not None

    def adapt(self, schema: Schema, action_name: str, strict: bool) -> Schema:
        """An action's exported schema, restated as this provider accepts it."""
        if self.inlined:
            schema = inline(schema, action_name)
        if strict:
            with naming_action(action_name):
                if self.strict is None:
                    raise DefinitionError("this provider has no strict mode. Export with strict=False.")
                schema = make_strict(schema, self.strict)
        return schema if self.dialect is None else rewrite(schema, self.dialect)

    def adapt_reply(self, schema: Schema) -> Schema | None:
        """The schema of a reply as this provider accepts it.

        `None` if the provider would refuse it, or would then forbid some reply that it allows.
        """
        if not self.enforces_replies:
            return schema if self.dialect is None else rewrite(schema, self.dialect)
        try:
            strict = self.adapt(inline(schema, "reply"), "reply", strict=True)
        except DefinitionError:
            return None
        nodes = list(descendants(strict))
        unions = sum("anyOf" in node or isinstance(node.get("type"), list) for node in nodes)
        optional = sum(len(node.get("properties", {}).keys() - node.get("required", ())) for node in nodes)
        return strict if unions <= _MAX_UNIONS and optional <= _MAX_OPTIONAL_PROPERTIES else None


_PROFILES = {
    "openai": Profile(strict=_OPENAI),
    "anthropic": Profile(strict=_ANTHROPIC, max_strict_tools=20, enforces_replies=True),
    "bedrock": Profile(strict=_BEDROCK, max_strict_tools=20, enforces_replies=True),
    "gemini": Profile(strict=None, inlined=True, identifiers_only=True, dialect=dialects.gemini_openapi),
    "gemini_json_schema": Profile(strict=None, identifiers_only=True, dialect=dialects.gemini_json_schema),
    "mistral": Profile(dialect=dialects.tuple_as_list),
    "llama": Profile(inlined=True),
    "qwen": Profile(inlined=True),
    "amazon": Profile(strict=_BEDROCK, max_strict_tools=20, inlined=True, enforces_replies=True),
}


def find_profile(provider: str | None) -> Profile:
    """The profile of that name. With `None`, one that OpenAI-compatible servers accept."""
    if provider is None:
        return Profile()
    if provider not in _PROFILES:
        raise DefinitionError(f"There is no profile for {provider!r}. Choose from: {', '.join(_PROFILES)}.")
    return _PROFILES[provider]
