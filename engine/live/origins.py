"""Remembering, outside Redis, which test was served from it.

A worker that starts cannot tell an emptied Redis from a new one by looking at it. So each start leaves a small file
with the test's *origin*, the mark of its first version, which a restored backup shares and a fresh test does not. The
file lies beside the config or, failing that, in the user's state folder.
"""

import logging
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path

import platformdirs

from tempocat.engine.config.schema import Config, ConfigSource, Exam
from tempocat.errors import StoreError
from tempocat.stores import redis_location
from tempocat.stores.protocol import PLACED_ON_PURPOSE, VERSIONS, Span, Store, mark_of


class KnownOrigin:
    """The origin of the test that this config last served at this address.

    Nothing is remembered of a `disposable` test, of one outside Redis, or of one that was not read from files.
    """

    def __init__(self, source: ConfigSource | Exam, config: Config, address: str | Path) -> None:
        self._name = config.name
        self._location = None if config.store.disposable else redis_location(address)
        self._paths = _paths(source, config, self._location) if self._location else []

    def has_run(self) -> bool:
        return bool(self._remembered())

    def check(self, store: Store) -> None:
        """Raise `StoreError` if the store has lost the test, or holds one that was begun afresh by accident."""
        if path := self._contradiction(store):
            afresh = store.count(VERSIONS) > 0
            fault = "holds one of that name that was begun afresh" if afresh else "no longer holds it"
            clear = " clear that away with `tempocat store delete`," * afresh
            raise StoreError(
                f"The test {self._name!r} has run on {self._location}, as {path} records, but that store {fault}. Stop"
                f" the workers,{clear} and restore the test from a backup with `tempocat store restore`. To go on"
                " without its sessions, run `tempocat bank publish --force`. If it is only for development, set"
                " `disposable = true` under [store] in the config"
            )

    def is_replaced(self, store: Store) -> bool:
        """Whether opening this store would begin a test, or join another than the one that is remembered."""
        return bool(self._paths) and not (store.count(VERSIONS) and self._contradiction(store) is None)

    def remember(self, store: Store) -> None:
        if not self._paths:
            return
        origin = _origin(store)
        if set(self._remembered().values()) == {origin}:
            return
        self._remove_files()
        for path in self._paths:
            with suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(origin, encoding="ascii")
                return
        logging.getLogger("tempocat").warning(
            "Cannot write %s, so this worker would begin the test afresh on an emptied Redis. Set XDG_STATE_HOME to a"
            " folder that lasts, or start it without publishing.",
            " or ".join(map(str, self._paths)),
        )

    def forget(self, store: Store) -> None:
        """Before the store's test is deleted on purpose. Another test stays remembered."""
        if _origin(store) in self._remembered().values():
            self._remove_files()

    def _remove_files(self) -> None:
        for path in self._paths:
            with suppress(OSError):
                path.unlink()

    def _contradiction(self, store: Store) -> Path | None:
        """The file that remembers another test than the store's."""
        remembered = self._remembered()
        if not remembered or _origin(store) in remembered.values() or store.get(PLACED_ON_PURPOSE):
            return None
        return next(iter(remembered))

    def _remembered(self) -> dict[Path, str]:
        found = {}
        for path in self._paths:
            with suppress(OSError):
                found[path] = path.read_text(encoding="ascii", errors="replace")
        return {path: origin for path, origin in found.items() if origin}  # another worker may be writing it


def _origin(store: Store) -> str:
    [first] = store.read([Span(VERSIONS, 0, 1)])
    return b"".join(map(mark_of, first)).hex()


def _paths(source: ConfigSource | Exam, config: Config, location: str) -> list[Path]:
    """Where the file may be, in order of preference. A config that is a mapping is known by its bank file.

    The name beside the config does not depend on the folder, so the file still counts once that is moved or copied.
    """
    config_file = source.path if isinstance(source, Exam) else source if isinstance(source, str | Path) else None
    if config_file is None and (isinstance(source, Exam) or not config.bank):
        return []
    file = Path(config_file or config.bank).absolute()
    beside = file.with_name(f".{_file_name(config.name, location)}")
    in_state = platformdirs.user_state_path("tempocat") / _file_name(str(file.parent.resolve()), config.name, location)
    return [beside, in_state] if config_file else [in_state]


def _file_name(*parts: str) -> str:
    return f"tempocat-{blake2b(repr(parts).encode(), digest_size=8).hexdigest()}.origin"
