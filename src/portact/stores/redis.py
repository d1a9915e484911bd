"""A store that workers on many machines share."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from portact.amounts import check_amount
from portact.errors import DefinitionError, MissingExtra
from portact.log import logger
from portact.stores import codec
from portact.stores.base import Store, StoreUnavailable

_CONNECTIONS = 32
_POOL_WAIT = 10.0
_REST_SECONDS = 2.0

# The server's clock, in milliseconds, is the only one: those of the workers may differ.
_PRELUDE = """
local clock = redis.call('TIME')
local now = clock[1] * 1000 + clock[2] / 1000
local function outlast(key, ttl)
    if redis.call('PTTL', key) < tonumber(ttl) then redis.call('PEXPIRE', key, ttl) end
end
"""
# A sorted set of holders, scored by when each lease ends.
_LEASE = """
local key, holder, limit, ttl = KEYS[1], ARGV[1], tonumber(ARGV[2]), ARGV[3]
redis.call('ZREMRANGEBYSCORE', key, '-inf', now)
if not redis.call('ZSCORE', key, holder) and redis.call('ZCARD', key) >= limit then
    return math.max(1, math.ceil(redis.call('ZRANGE', key, 0, 0, 'WITHSCORES')[2] - now))
end
redis.call('ZADD', key, now + ttl, holder)
outlast(key, ttl)
return 0
"""
# Redis's own eviction would take idempotency keys too, so the entries that may go are bounded here.
_SET_EVICTABLE = """
local key, ages, sizes, text, ttl = KEYS[1], KEYS[2], KEYS[3], ARGV[1], ARGV[2]
local function forget(old)
    redis.call('DEL', old)
    redis.call('ZREM', ages, old)
    local total = redis.call('HINCRBY', sizes, 'total', 0 - (redis.call('HGET', sizes, old) or 0))
    redis.call('HDEL', sizes, old)
    return total
end
local total = forget(key)
for _ = 1, redis.call('ZCARD', ages) do
    if redis.call('ZCARD', ages) < tonumber(ARGV[3]) and total + #text <= tonumber(ARGV[4]) then break end
    total = forget(redis.call('ZRANGE', ages, 0, 0)[1])
end
redis.call('SET', key, text, 'PX', ttl)
redis.call('ZADD', ages, now, key)
redis.call('HSET', sizes, key, #text, 'total', total + #text)
outlast(ages, ttl)
outlast(sizes, ttl)
"""


class RedisStore(Store):
    """Keeps plain data in one Redis server, as JSON. It connects at first use.

    Args:
        url: A `redis://`, `rediss://` or `unix://` URL.
        prefix: Begins every key, so that applications can share a server.
        timeout: Seconds to wait for the server, after which it counts as down.
        max_entries: How many cached results and references are kept. The oldest go first.
        max_size: Their total size, in bytes.
    """

    def __init__(
        self,
        url: str,
        *,
        prefix: str = "portact",
        timeout: float = 2.0,
        max_entries: int = 100_000,
        max_size: int = 256_000_000,
    ) -> None:
        check_amount("timeout", timeout)
        check_amount("max_entries", max_entries, whole=True)
        check_amount("max_size", max_size, whole=True)
        self._url, self._prefix, self._timeout = url, prefix, timeout
        self._bounds = max_entries, max_size
        self._client = _client(url, timeout)
        self._lease = self._client.register_script(_PRELUDE + _LEASE)
        self._set_evictable = self._client.register_script(_PRELUDE + _SET_EVICTABLE)
        self._resting_until = 0.0
        self._is_inspected = False

    def get(self, key: str) -> Any | None:
        text = self._send(self._client.get, self._key(key))
        try:
            return None if text is None else codec.decode(text)
        except ValueError as error:
            raise StoreUnavailable(f"An entry in Redis cannot be read: {error}.") from None

    def set(self, key: str, value: Any, ttl: float, *, size: int | None = None) -> None:
        if size is None:
            self._send(self._client.set, self._key(key), codec.encode(value), px=_milliseconds(ttl))
        else:
            keys = [self._key(name) for name in (key, f"ages:{codec.VERSION}", f"sizes:{codec.VERSION}")]
            self._send(self._set_evictable, keys, [codec.encode(value), _milliseconds(ttl), *self._bounds])

    def add(self, key: str, value: Any, ttl: float) -> bool:
        if not self._is_inspected:
            self._warn_if_forgetful()
        text = codec.encode(value)
        return bool(self._send(self._client.set, self._key(key), text, px=_milliseconds(ttl), nx=True))

    def delete(self, key: str) -> None:
        self._send(self._client.delete, self._key(key))

    def lease(self, key: str, holder: str, limit: int, ttl: float) -> float:
        terms = [f"{codec.VERSION}:{holder}", limit, _milliseconds(ttl)]
        return float(self._send(self._lease, [self._key(key)], terms)) / 1000

    def release(self, key: str, holder: str) -> None:
        self._send(self._client.zrem, self._key(key), f"{codec.VERSION}:{holder}")

    def close(self) -> None:
        """Drop the connections. A later operation connects again."""
        self._client.close()

    def __getstate__(self) -> dict[str, Any]:
        """Another process connects for itself."""
        bounds = dict(zip(("max_entries", "max_size"), self._bounds, strict=True))
        return {"url": self._url, "prefix": self._prefix, "timeout": self._timeout, **bounds}

    def __setstate__(self, settings: dict[str, Any]) -> None:
        RedisStore.__init__(self, **settings)

    def _key(self, key: str) -> str:
        return f"{self._prefix}:{key}"

    def _send(self, command: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        import redis

        if time.monotonic() < self._resting_until:
            raise StoreUnavailable("Redis did not answer a moment ago.")
        try:
            return command(*args, **kwargs)
        except redis.RedisError as error:
            if isinstance(error, redis.TimeoutError):  # Or each step of each call would wait as long.
                self._resting_until = time.monotonic() + _REST_SECONDS
            raise StoreUnavailable(f"Redis cannot be used: {error}") from error

    def _warn_if_forgetful(self) -> None:
        self._is_inspected = True
        with suppress(StoreUnavailable):  # Some hosts forbid the question.
            info = self._send(self._client.info)
            evicts = info.get("maxmemory") and info.get("maxmemory_policy") != "noeviction"
            if evicts or not info.get("aof_enabled"):
                logger.warning(
                    "This Redis can lose idempotency keys, and a side effect would then run again. "
                    "Set appendonly yes, appendfsync always and maxmemory-policy noeviction."
                )


def _client(url: str, timeout: float) -> Any:
    try:
        from redis import BlockingConnectionPool, Redis
        from redis.backoff import NoBackoff
        from redis.retry import Retry
    except ImportError as error:
        raise MissingExtra.naming("redis", error) from error

    try:
        pool = BlockingConnectionPool.from_url(
            url,
            max_connections=_CONNECTIONS,
            timeout=_POOL_WAIT,
            socket_timeout=timeout,
            socket_connect_timeout=timeout,
            retry=Retry(NoBackoff(), 0),  # A command whose reply was lost may have been carried out.
        )
    except (AttributeError, TypeError, ValueError):  # The URL is not quoted, as it may hold a password.
        raise DefinitionError('RedisStore takes a URL, such as "redis://localhost:6379/0".') from None
    return Redis.from_pool(pool)


def _milliseconds(seconds: float) -> int:
    """At most 300 years, which stands in for an infinity."""
    return max(1, math.ceil(min(seconds, 1e10) * 1000))
