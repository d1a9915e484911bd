"""The chat's settings, which come from environment variables."""

import os
from dataclasses import dataclass, field
from typing import Self

from portact.stores import RedisStore, SQLiteStore, Store

FRAMEWORKS = {
    "portact": "portact's ReActAgent",
    "smolagents": "smolagents",
    "langchain": "LangChain",
    "pydantic_ai": "Pydantic AI",
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What can be changed without editing the code.

    Attributes:
        framework: `CHAT_FRAMEWORK`, a key of `FRAMEWORKS`.
        model: `CHAT_MODEL`, a model's name at `base_url`. With none, the model is scripted.
        base_url: `OPENAI_BASE_URL`, any server that speaks Chat Completions.
        api_key: `OPENAI_API_KEY`.
        database: `CHAT_DATABASE`, the SQLite file.
        redis_url: `CHAT_REDIS_URL`, to use Redis in place of SQLite.
        timeout: `CHAT_TIMEOUT`, the agent's seconds for one message.
        port: `CHAT_PORT`.
    """

    framework: str = "portact"
    model: str | None = None
    base_url: str = "https://api.openai.com/v1"
    api_key: str = field(default="", repr=False)
    database: str = "chat.db"
    redis_url: str | None = field(default=None, repr=False)
    timeout: int = 30
    port: int = 8000

    def __post_init__(self) -> None:
        if self.framework not in FRAMEWORKS:
            raise ValueError(f"CHAT_FRAMEWORK is {self.framework!r}. Give one of {', '.join(FRAMEWORKS)}.")
        if self.model and not self.api_key:
            raise ValueError("CHAT_MODEL needs OPENAI_API_KEY. Set both, or neither for a scripted model.")

    @classmethod
    def from_environment(cls) -> Self:
        """Read the settings. Raises `ValueError` for one that cannot be used."""
        return cls(
            framework=os.environ.get("CHAT_FRAMEWORK") or cls.framework,
            model=os.environ.get("CHAT_MODEL") or None,
            base_url=os.environ.get("OPENAI_BASE_URL") or cls.base_url,
            api_key=os.environ.get("OPENAI_API_KEY", ""),
            database=os.environ.get("CHAT_DATABASE") or cls.database,
            redis_url=os.environ.get("CHAT_REDIS_URL") or None,
            timeout=_whole_number("CHAT_TIMEOUT", cls.timeout, most=3600),
            port=_whole_number("CHAT_PORT", cls.port, most=65535),
        )

    def open_store(self) -> Store:
        """The one store that holds conversations, pauses, refunds, the cache and the limits."""
        return RedisStore(self.redis_url) if self.redis_url else SQLiteStore(self.database)

    def describe(self) -> str:
        """What answers the customer, for the terminal and the page."""
        running = f"Running on {FRAMEWORKS[self.framework]} and {'Redis' if self.redis_url else 'SQLite'}"
        if self.model:
            return f"{running}, with the model {self.model}."
        return f"{running}, with a scripted model: it needs no key, and knows only a few phrases."


def _whole_number(name: str, default: int, most: int) -> int:
    text = os.environ.get(name) or str(default)
    if not text.isdecimal() or not 1 <= int(text) <= most:
        raise ValueError(f"{name} is {text!r}. Give a whole number from 1 to {most}.")
    return int(text)
