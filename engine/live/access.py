"""The two ways in which a manager shares its store with code outside this package."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from tempocat.engine.live.attempts import Attempts
from tempocat.engine.live.maintenance import Maintenance
from tempocat.engine.live.publishing import Publisher
from tempocat.stores.protocol import MaintainableStore


class SharedValues(Protocol):
    """Named values that all of a test's workers see and its backups keep, such as the digests of a service's tokens."""

    def get(self, name: str) -> bytes | None: ...

    def put(self, name: str, value: bytes, *, replace: bool = True) -> bool:
        """Set a value, and say whether it was set: without `replace`, one that exists is left alone."""


class StoreAccess(NamedTuple):
    """What `engine.operations` needs to copy and rewrite a test's records. Nothing else may ask for it."""

    attempts: Attempts
    store: MaintainableStore
    publisher: Publisher
    maintenance: Maintenance
    open_versions: Callable[[], set[int]]
    """The bank versions that the open sessions began on."""
