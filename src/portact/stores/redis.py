"""`RedisStore`: a store that workers on many machines share."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from portact.amounts import check_amount
from portact.errors import DefinitionError, MissingExtra
from portact.log import logger
from portact.stores import codec, redis_scripts
from portact.stores.base import LeaseTerms, Store, StoreUnavailable
from portact.stores.keys import value_key

_CONNECTIONS = 32
_POOL_WAIT = 10.0
_REST_SECONDS = 2.0
_INDEXES = ("ages", "ends", "sizes")


class RedisStore(Store):
    """Keeps plain data in one Redis server, as JSON. It connects at first use.

    Args:
        url: A `redis://`, `rediss://` or `unix://` URL.
        prefix: Begins every key, so that applications can share a server.
        timeout: Seconds to wait for the server, after which it counts as down.
        max_entries: How many cached results and references are kept. The oldest go first.
        max_size: Their total size, in bytes. They also give way as the server nears its `maxmemory`.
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
        self._scripts: dict[str, Any] = {}
        self._location = value_key([url, prefix])
        self._resting_until = 0.0
        self._is_inspected = False

    def get(self, key: str) -> Any | None:
        text = self._send(self._client.get, self._key(key))
        try:
            return None if text is None else codec.decode(text)
        except ValueError as error:
            raise StoreUnavailable(f"An entry in Redis cannot be read: {error}.") from None

    def set(self, key: str, value: Any, ttl: float, *, size: int | None = None) -> None:
        text, milliseconds = codec.encode(value), _milliseconds(ttl)
        if size is None:
            self._write(self._client.set, self._key(key), text, px=milliseconds)
            return
        script = self._script(redis_scripts.SET_EVICTABLE)
        if not self._write(script, self._with_indexes(key), [text, milliseconds, *self._bounds]):
            raise StoreUnavailable(f"Redis has no room for {len(text):,} bytes. Raise its maxmemory.")

    def add(self, key: str, value: Any, ttl: float) -> bool:
        if not self._is_inspected:
            self._warn_if_forgetful()
        text = codec.encode(value)
        return bool(self._write(self._client.set, self._key(key), text, px=_milliseconds(ttl), nx=True))

    def delete(self, key: str) -> None:
        self._send(self._script(redis_scripts.DELETE), self._with_indexes(key))

    def lease(self, key: str, holder: str, limit: int, ttl: float) -> float:
        terms = [_member(holder), limit, _milliseconds(ttl)]
        return float(self._write(self._script(redis_scripts.LEASE), [self._key(key)], terms)) / 1000

    def release(self, key: str, holder: str) -> None:
        self._send(self._client.zrem, self._key(key), _member(holder))

    def close(self) -> None:
        """Drop the connections. A later operation connects again."""
        self._client.close()

    def __getstate__(self) -> dict[str, Any]:
        """Another process connects for itself."""
        bounds = dict(zip(("max_entries", "max_size"), self._bounds, strict=True))
        return {"url": self._url, "prefix": self._prefix, "timeout": self._timeout, **bounds}

    def __setstate__(self, settings: dict[str, Any]) -> None:
        RedisStore.__init__(self, **settings)

    def _delete_if(self, key: str, value: Any) -> bool:
        return bool(
            self._send(self._script(redis_scripts.DELETE_IF), [self._key(key)], [codec.encode(value)])
        )

    def _extend(self, key: str, ttl: float) -> bool:
        script = self._script(redis_scripts.EXTEND)
        return bool(self._send(script, self._with_indexes(key), [_milliseconds(ttl)]))

    def _renew(self, leases: Sequence[LeaseTerms]) -> None:
        if len(leases) == 1 and not self.lease(*leases[0]):
            return
        terms = [term for lease in leases for term in (_member(lease.holder), _milliseconds(lease.ttl))]
        self._send(self._script(redis_scripts.RENEW), [self._key(lease.key) for lease in leases], terms)

    def _identity(self) -> str:
        return self._location

    def _key(self, key: str) -> str:
        return f"{self._prefix}:{key}"

    def _with_indexes(self, *keys: str) -> list[str]:
        """The keys for a script that keeps the lists of evictable entries."""
        return [*(self._key(f"{name}:{codec.VERSION}") for name in _INDEXES), *map(self._key, keys)]

    def _script(self, source: str) -> Any:
        if source not in self._scripts:
            self._scripts[source] = self._client.register_script(source)
        return self._scripts[source]

    def _write(self, command: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Send a command that takes memory. A full server refuses it whole, so it is safe to send again."""
        import redis

        while True:
            try:
                return self._send(command, *args, **kwargs)
            except StoreUnavailable as error:
                is_full = isinstance(error.__cause__, redis.OutOfMemoryError)
                if not (is_full and self._send(self._script(redis_scripts.MAKE_ROOM), self._with_indexes())):
                    raise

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


def _member(holder: str) -> str:
    return f"{codec.VERSION}:{holder}"


def _milliseconds(seconds: float) -> int:
    """At most 300 years, which stands in for an infinity."""
    return max(1, math.ceil(min(seconds, 1e10) * 1000))
