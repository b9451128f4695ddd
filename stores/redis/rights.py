"""Checking that a Redis user may send every command that a test needs, before one fails in the background."""

from redis.exceptions import NoPermissionError

from tempocat.stores.redis.connection_pool import Command, ConnectionPool

# Each with the number of arguments that follow its key. Redis counts them before it looks at rights.
_WITH_KEY = {
    **dict.fromkeys(("DEL", "EXISTS", "HGETALL", "HKEYS", "LLEN"), 0),
    **dict.fromkeys(("HDEL", "HEXISTS", "HGET", "HMGET", "LINDEX", "RPUSH", "ZREM"), 1),
    **dict.fromkeys(("HINCRBY", "HSET", "HSETNX", "LRANGE", "LSET", "LTRIM", "ZADD", "ZRANGE", "ZRANGEBYSCORE"), 2),
}
_OTHERS: list[Command] = [("EVAL", "", 0), ("EVALSHA", "", 0), ("SCRIPT", "LOAD", ""), ("SCAN", 0), ("TIME",)]
_REPLICATED: list[Command] = [("WAIT", 0, 0), ("ROLE",)]
_CLUSTERED: list[Command] = [("ASKING",), ("CLUSTER", "NODES")]


def missing_rights(pool: ConnectionPool, key: bytes, *, replicated: bool, clustered: bool) -> list[str]:
    """What the user lacks, as `ACL SETUSER` would name it. `key` is a `state` of the test's, on this node.

    Nothing runs: Redis checks each command as it is queued, in a transaction that a malformed one has already spoilt.
    """
    key = key.replace(b":state:", b":rights:", 1)  # in the same slot, and never used
    frame: list[Command] = [("MULTI",), ("EXEC",)]
    commands: list[Command] = [(name, key, *[0] * count) for name, count in _WITH_KEY.items()]
    commands += _OTHERS + (_REPLICATED if replicated else []) + (_CLUSTERED if clustered else [])
    if missing := _refused(frame, pool.replies(frame)):
        return missing
    return _refused(commands, pool.replies([("MULTI",), ("HGET",), *commands, ("EXEC",)])[2:-1])


def _refused(commands: list[Command], replies: list[object]) -> list[str]:
    names = []
    for command, reply in zip(commands, replies, strict=True):
        if isinstance(reply, NoPermissionError) or "NOPERM" in str(reply) or "unknown command" in str(reply):
            words = command[:2] if command[0] in ("SCRIPT", "CLUSTER") else command[:1]
            names.append("+" + "|".join(map(str, words)).lower())
    return names
