"""Where everything that outlives a call is kept: caches, rate limits, breakers, keys and references."""

from portact.stores.base import Store, StoreUnavailable
from portact.stores.memory import MemoryStore
from portact.stores.redis import RedisStore
from portact.stores.references import dereference
from portact.stores.sqlite import SQLiteStore

__all__ = ["MemoryStore", "RedisStore", "SQLiteStore", "Store", "StoreUnavailable", "dereference"]
