"""The Lua scripts of `RedisStore`. Redis runs each atomically.

Times are in milliseconds, by the server's clock, since those of the workers may differ.

Redis checks `maxmemory` only at a script's first write, and only if that write can take memory. So a script
that adds anything must begin with such a write.
"""

_CLOCK = """
local clock = redis.call('TIME')
local now = clock[1] * 1000 + clock[2] / 1000
local function outlast(key, ttl)
    if redis.call('PTTL', key) < tonumber(ttl) then redis.call('PEXPIRE', key, ttl) end
end
"""

# Redis's own eviction would take idempotency keys too, so the entries that may go are listed and bounded
# here. `ages` and `ends` sort them by when they were written and when they expire. `sizes` holds the size of
# each, and the total.
_EVICTION = (
    _CLOCK
    + """
local ages, ends, sizes, key = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local function total() return tonumber(redis.call('HGET', sizes, 'total') or 0) end
local function unlist(old)
    redis.call('ZREM', ages, old)
    redis.call('ZREM', ends, old)
    local size = redis.call('HGET', sizes, old)
    if size then
        redis.call('HDEL', sizes, old)
        redis.call('HINCRBY', sizes, 'total', 0 - size)
    end
end
local function unlist_expired()
    local old = redis.call('ZRANGEBYSCORE', ends, '-inf', now, 'LIMIT', 0, 1)[1]
    if old then unlist(old) end
    return old
end
local function evict()
    if unlist_expired() then return true end
    local old = redis.call('ZRANGE', ages, 0, 0)[1]
    if old then
        redis.call('DEL', old)
        unlist(old)
    end
    return old
end
local function list(ttl)
    redis.call('ZADD', ages, now, key)
    redis.call('ZADD', ends, now + ttl, key)
    for _, index in ipairs({ages, ends, sizes}) do outlast(index, ttl) end
end
"""
)

SET_EVICTABLE = (
    _EVICTION
    + """
local text, ttl, max_entries, max_size = ARGV[1], ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4])
local info = redis.pcall('INFO', 'memory')  -- Some hosts forbid it.
local maxmemory = type(info) == 'string' and tonumber(string.match(info, '\\nmaxmemory:(%d+)')) or 0
if maxmemory > 0 then
    -- The last quarter of the server's memory is left for keys and leases.
    local room = maxmemory * 0.75 - tonumber(string.match(info, 'used_memory:(%d+)')) + total()
    if #text > room then return 0 end
    max_size = math.min(max_size, room)
end
redis.call('HINCRBY', sizes, 'total', 0)  -- Fails if the server is full.
unlist(key)
for _ = 1, 8 do if not unlist_expired() then break end end
while redis.call('ZCARD', ages) >= max_entries or total() + #text > max_size do
    if not evict() then break end
end
redis.call('SET', key, text, 'PX', ttl)
redis.call('HSET', sizes, key, #text, 'total', total() + #text)
list(ttl)
return 1
"""
)
"""Writes an entry that may be evicted, and evicts others to make room. Gives 0 if it cannot fit."""

EXTEND = (
    _EVICTION
    + """
if redis.call('PEXPIRE', key, ARGV[1]) == 0 then return 0 end
list(ARGV[1])
return 1
"""
)
"""Treats an evictable entry as just written. Gives 0 if it is gone."""

MAKE_ROOM = (
    _EVICTION
    + """
local before = total()
while total() > before / 2 and evict() do end
return before - total()
"""
)
"""Evicts the older half of the evictable entries, by size. Gives the bytes that this freed."""

DELETE = (
    _EVICTION
    + """
redis.call('DEL', key)
unlist(key)
"""
)
"""Removes any entry."""

DELETE_IF = """
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
return redis.call('DEL', KEYS[1])
"""
"""Removes an entry if it has the given text."""

LEASE = (
    _CLOCK
    + """
local key, holder, limit, ttl = KEYS[1], ARGV[1], tonumber(ARGV[2]), ARGV[3]
local live = string.format('(%.3f', now)
if tonumber(redis.call('ZSCORE', key, holder) or 0) > now then
    redis.call('ZREM', key, holder)  -- As the first write, it lets a full server renew the lease.
elseif redis.call('ZCOUNT', key, live, '+inf') >= limit then
    local first_end = redis.call('ZRANGEBYSCORE', key, live, '+inf', 'WITHSCORES', 'LIMIT', 0, 1)[2]
    return math.max(1, math.ceil(first_end - now))
end
redis.call('ZADD', key, now + ttl, holder)
redis.call('ZREMRANGEBYSCORE', key, '-inf', now)
outlast(key, ttl)
return 0
"""
)
"""Takes or renews a lease. Leases are a sorted set of holders, scored by when each ends."""

RENEW = (
    _CLOCK
    + """
for index, key in ipairs(KEYS) do
    local holder, ttl = ARGV[2 * index - 1], ARGV[2 * index]
    redis.call('ZREMRANGEBYSCORE', key, '-inf', now)
    redis.call('ZADD', key, now + ttl, holder)
    outlast(key, ttl)
end
"""
)
"""Renews many leases. One that has run out is put back even past the limit, as its work is still running."""
