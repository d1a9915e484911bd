"""What each provider accepts in a tool's schema. Whatever is taken out here is still checked on the call."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from portact import BaseAction, DefinitionError
from portact.core.definition import naming_action
from portact.core.schema.inline import inline
from portact.core.schema.walk import Schema, rewrite
from portact_adapters.openai import dialects
from portact_adapters.openai.strict import StrictRules, make_strict

_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")
_FORMATS = frozenset({"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"})
_NUMBER_BOUNDS = frozenset({"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"})
_LENGTHS = frozenset({"minLength", "maxLength"})

_OPENAI = StrictRules(constraints=_NUMBER_BOUNDS | _LENGTHS | {"minItems", "maxItems"}, formats=_FORMATS)
_COMPATIBLE = replace(_OPENAI, constraints=_OPENAI.constraints - _LENGTHS)
_ANTHROPIC = StrictRules(
    constraints=frozenset({"default"}), formats=_FORMATS | {"uri"}, all_required=False, recursion=False
)
_BEDROCK = replace(_ANTHROPIC, constraints=_ANTHROPIC.constraints | _LENGTHS)


@dataclass(frozen=True, kw_only=True)
class Profile:
    strict: StrictRules | None = _COMPATIBLE
    max_strict_tools: int | None = None
    inlined: bool = False
    identifiers_only: bool = False
    dialect: Callable[[Schema], Schema] | None = None

    def schema(self, action: BaseAction, strict: bool) -> Schema:
        parameters = action._parameters
        schema = (
            parameters.exported(_IDENTIFIER.fullmatch) if self.identifiers_only else parameters.exported()
        )
        if self.inlined:
            schema = inline(schema, action.name)
        if strict:
            with naming_action(action.name):
                if self.strict is None:
                    raise DefinitionError("this provider has no strict mode. Export with strict=False.")
                schema = make_strict(schema, self.strict)
        return schema if self.dialect is None else rewrite(schema, self.dialect)


_PROFILES = {
    "openai": Profile(strict=_OPENAI),
    "anthropic": Profile(strict=_ANTHROPIC, max_strict_tools=20),
    "bedrock": Profile(strict=_BEDROCK, max_strict_tools=20),
    "gemini": Profile(strict=None, inlined=True, identifiers_only=True, dialect=dialects.gemini_openapi),
    "gemini_json_schema": Profile(strict=None, identifiers_only=True, dialect=dialects.gemini_json_schema),
    "mistral": Profile(dialect=dialects.tuple_as_list),
    "llama": Profile(inlined=True),
    "qwen": Profile(inlined=True),
    "amazon": Profile(strict=_BEDROCK, max_strict_tools=20, inlined=True),
}


def find_profile(provider: str | None) -> Profile:
    if provider is None:
        return Profile()
    if provider not in _PROFILES:
        raise DefinitionError(f"There is no profile for {provider!r}. Choose from: {', '.join(_PROFILES)}.")
    return _PROFILES[provider]
