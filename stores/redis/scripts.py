"""The operations that must be atomic, one file each in `lua/`."""

from hashlib import sha1
from importlib.resources import files

from tempocat.stores.redis.connection_pool import Command

SOURCES = {
    file.name.removesuffix(".lua"): file.read_bytes()
    for file in (files("tempocat.stores.redis") / "lua").iterdir()
    if file.name.endswith(".lua")
}
_DIGESTS = {name: sha1(source, usedforsecurity=False).hexdigest() for name, source in SOURCES.items()}
_NAMES = {digest: name for name, digest in _DIGESTS.items()}
LOAD: list[Command] = [("SCRIPT", "LOAD", source) for source in SOURCES.values()]


def script(name: str, keys: tuple[bytes, ...], *arguments: bytes | str | int | float) -> Command:
    return ("EVALSHA", _DIGESTS[name], len(keys), *keys, *arguments)


def script_in_full(name: str, key: bytes) -> Command:
    """For a short script that must run at its first try, even on a server that has not loaded it."""
    return ("EVAL", SOURCES[name], 1, key)


def declared_keys(command: Command) -> Command:
    """Those of a command made by `script`, and none for any other."""
    return command[3 : 3 + int(command[2])] if command[0] == "EVALSHA" else ()


def with_one_declared_key(command: Command) -> Command:
    """The same script, with its keys passed as arguments.

    A node that is importing a slot refuses a command with several keys unless all of them exist, and an empty list or
    set does not. The caller must know that none is left on the slot's old node.
    """
    _, digest, count, *keys_and_arguments = command
    prelude = b"local KEYS, ARGV = {unpack(ARGV, 1, %d)}, {unpack(ARGV, %d)}\n" % (int(count), int(count) + 1)
    return ("EVAL", prelude + SOURCES[_NAMES[str(digest)]], 1, keys_and_arguments[0], *keys_and_arguments)
