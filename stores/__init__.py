"""Where a test's state lives: Redis, SQLite or memory, behind the one contract in `protocol`."""

import re
from dataclasses import replace
from os import PathLike
from pathlib import Path

from tempocat.errors import StoreError
from tempocat.stores.memory import MemoryStore
from tempocat.stores.protocol import MaintainableStore
from tempocat.stores.sqlite.store import SqliteStore

_REDIS_URL = re.compile(r"(rediss?(\+sentinel|\+cluster)?|unix)://", re.IGNORECASE)
# Any other scheme; one that lost its colon; or a colon before the first slash that is not a drive's, as in host:6379.
_MISTYPED_URL = re.compile(r".*://|\s*rediss?;?//|(?![a-z]:[\\/])[^\\/]*:|\s*$", re.IGNORECASE)
_LOOPBACK = ("localhost", "::1")


def open_store(
    address: str | Path,
    name: str,
    *,
    disposable: bool = False,
    create: bool = True,
    reading: bool = False,
    has_run: bool = False,
) -> MaintainableStore:
    """The store of the test called `name` at a Redis URL, in a SQLite file, or in `"memory"`.

    Raises `StoreError` for a file that is not a store and, unless `disposable`, for a Redis that may lose the test.
    Without `create`, a file must exist. For `reading` a test out, any Redis that can be read will do.
    `has_run` says that the test is known to have run there, which changes how a refused Redis is to be mended.
    """
    if not isinstance(address, str | PathLike):
        raise StoreError(f"The store must be given as a Redis URL, a path or `memory`, not as {type(address).__name__}")
    if address == "memory":
        return MemoryStore()
    if _REDIS_URL.match(str(address)):
        from tempocat.stores.redis.store import RedisStore  # redis-py is slow to import

        return RedisStore(str(address), name, disposable=disposable, reading=reading, has_run=has_run)
    if _MISTYPED_URL.match(str(address)):
        raise StoreError(  # the address is not quoted: it may hold a password
            "The store must be `memory`, a file's path, or a URL that begins with redis://, rediss://, unix:// or"
            " redis+sentinel://. Put ./ before a file name that has a colon"
        )
    if not create and is_new_file(address):
        raise StoreError(f"There is no store at {address}. A new test gets one from `tempocat bank publish`")
    return SqliteStore(Path(address), name)


def redis_location(address: str | Path) -> str | None:
    """A Redis URL's servers and database, spelt one way, without its login or options. None for any other store."""
    if not _REDIS_URL.match(str(address)):
        return None
    from tempocat.stores.redis.address import parse_address

    parsed = parse_address(str(address))
    hosts = {("127.0.0.1" if name in _LOOPBACK else name, port) for name, port in parsed.hosts}
    plain = replace(parsed, scheme=parsed.scheme.removesuffix("+cluster"), hosts=tuple(sorted(hosts)))
    return f"{plain}/{parsed.options.get('db', 0)}"


def is_new_file(address: str | Path) -> bool:
    """Whether opening this address would create a store on disk."""
    if not isinstance(address, str | PathLike) or address == "memory" or _MISTYPED_URL.match(str(address)):
        return False
    return not (Path(address).is_file() and Path(address).stat().st_size)
