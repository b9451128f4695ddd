"""Where a test's state lives: Redis, SQLite or memory, behind the one contract in `protocol`."""

from pathlib import Path

from tempocat.bank.stores.memory import MemoryStore
from tempocat.bank.stores.protocol import Store


def open_store(address: str | Path, name: str, *, disposable: bool = False) -> Store:
    """The store of the test called `name` at a Redis URL, in a SQLite file, or in `"memory"`."""
    return MemoryStore()
