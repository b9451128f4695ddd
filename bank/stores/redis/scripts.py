"""The operations that must be atomic, one file each in `lua/`."""

from hashlib import sha1
from importlib.resources import files

from tempocat.bank.stores.redis.node import Command

SOURCES = {
    file.name.removesuffix(".lua"): file.read_bytes()
    for file in (files("tempocat.bank.stores.redis") / "lua").iterdir()
    if file.name.endswith(".lua")
}
_DIGESTS = {name: sha1(source, usedforsecurity=False).hexdigest() for name, source in SOURCES.items()}


def script(name: str, keys: tuple[bytes, ...], *arguments: bytes | str | int | float) -> Command:
    return ("EVALSHA", _DIGESTS[name], len(keys), *keys, *arguments)
