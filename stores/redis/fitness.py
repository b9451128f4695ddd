"""Refusing a Redis on which a test cannot run, or may be lost."""

import redis

from tempocat.errors import StoreError
from tempocat.stores.redis.address import Host, named
from tempocat.stores.redis.connection_pool import Send, parse_info
from tempocat.stores.redis.failures import translated
from tempocat.stores.redis.rights import missing_rights
from tempocat.stores.redis.router import Router

OLDEST = (6, 2)
_OR_DISPOSABLE = "Or, if this test may be lost, set `disposable = true` under [store] in the config"


def check_servers(router: Router, *, disposable: bool, has_run: bool) -> None:
    """Raise `StoreError` unless each primary is fit for the test. `has_run` if it is known to have run there."""
    try:
        for host, key in router.servers().items():
            pool = router.pools.server(host)
            settings = _settings(pool.replies)
            _check_version(host, settings)
            replicated = bool(router.address.service or router.clustered or int(settings.get("connected_slaves", 0)))
            clustered = router.clustered or settings.get("cluster_enabled") == "1"
            if clustered and not router.clustered:
                missing = ["+cluster|slots", "+cluster|nodes"]
            else:
                missing = missing_rights(pool, key, replicated=replicated, clustered=clustered)
            if missing:
                user = router.address.options.get("username", "default")
                raise StoreError(
                    f"The Redis at {named(host)} refuses commands that a test needs. Allow them with"
                    f" `ACL SETUSER {user} ~tempocat:* {' '.join(missing)}`, and do not rename them"
                )
            if not disposable:
                _check_durability(host, settings, has_run=has_run or pool.replies([("EXISTS", key)]) == [1])
    except (redis.RedisError, OSError) as error:
        raise translated(error, router.address) from None


def recheck_primary(host: Host, send: Send) -> None:
    """Raise `StoreError` if a primary has come back, or been promoted, with settings that may lose the test."""
    settings = _settings(send)
    if settings.get("role") != "slave":  # a replica refuses writes, and switches its file off while it syncs
        _check_durability(host, settings, has_run=True)


def _check_version(host: Host, settings: dict[str, str]) -> None:
    version = settings.get("redis_version")  # Valkey gives that of the Redis it was forked from
    if version and tuple(map(int, version.split(".")[:2])) < OLDEST:
        oldest = ".".join(map(str, OLDEST))
        raise StoreError(f"The Redis at {named(host)} is version {version}, and tempocat needs {oldest} or later")


def _check_durability(host: Host, settings: dict[str, str], *, has_run: bool) -> None:
    if settings.get("loading") == "1":  # its append-only file shows as off meanwhile
        raise redis.BusyLoadingError("Redis is loading its data")
    # The volatile-* policies evict only keys that expire, and none of ours does.
    if (policy := settings.get("maxmemory_policy", "")).startswith("allkeys"):
        mend = _setting_for_good(host, settings, "maxmemory-policy noeviction")
        raise _refusal(host, f"may evict responses: its maxmemory-policy is {policy}. Run {mend}")
    if settings.get("aof_enabled") == "0":
        advice = _append_only_advice(_setting_for_good(host, settings, "appendonly yes", "appendfsync always"), has_run)
        raise _refusal(host, f"has no append-only file, so a crash or a restart can lose responses. {advice}")


def _append_only_advice(mend: str, has_run: bool) -> str:
    """Either remedy loses data in the other's place, and the server does not tell whether an old file is on its disk.

    `CONFIG SET` writes what is in memory over that file. A restart without one ignores the snapshot.
    """
    restart = (
        "restart it with `--appendonly yes --appendfsync always`, which reads that file back:"
        " CONFIG SET would overwrite it"
    )
    if has_run:
        return (
            "This test has run there, and its latest answers may be in such a file. If Redis's folder has an"
            f" `appendonlydir` or `appendonly.aof`, {restart}. Only if it has none, run {mend}"
        )
    return f"Run {mend}. But if it had such a file before its last start, {restart}"


def _setting_for_good(host: Host, settings: dict[str, str], *changes: str) -> str:
    """How to change settings so that they outlast a restart. The words follow "run"."""
    name, port = host
    client = f"redis-cli -h {name} -p {port}" if port else f"redis-cli -s {name}"
    commands = " && ".join(f"{client} CONFIG SET {change}" for change in changes)
    if settings.get("config_file"):
        return f"`{commands} && {client} CONFIG REWRITE`, and see that each answers OK"
    flags = " ".join(f"--{change}" for change in changes)
    return f"`{commands}`, and start it with `{flags}` from now on, or a restart undoes that"


def _refusal(host: Host, fault: str) -> StoreError:
    return StoreError(f"The Redis at {named(host)} {fault}. {_OR_DISPOSABLE}")


def _settings(send: Send) -> dict[str, str]:
    """What the server will tell. Hosted services often forbid CONFIG, and some users may not send INFO."""
    [info] = send([("INFO", "default")])
    if not isinstance(info, Exception):
        return parse_info(info)
    policy, logged = send([("CONFIG", "GET", "maxmemory-policy"), ("CONFIG", "GET", "appendonly")])
    if isinstance(policy, Exception) or isinstance(logged, Exception):
        return {}
    return {"maxmemory_policy": policy[1].decode(), "aof_enabled": "1" if logged[1] == b"yes" else "0"}
