"""A SQLite store's three files on disk: who may read them, and whether they are still the ones that were opened.

Nothing here opens a file that exists. On POSIX, closing any descriptor of a file drops all of the process's locks on
it, SQLite's included ("How To Corrupt An SQLite Database File", 2.2). The next process to close the store would then
take itself for the last, and delete the write-ahead log that this one is still writing to.
"""

import stat
from contextlib import suppress
from pathlib import Path

_SUFFIXES = ("", "-wal", "-shm")
Identity = tuple[int, int] | None
"""A file's device and inode, or None if there is no such file."""


class StoreFiles:
    """The database at `path`, its write-ahead log and that log's index."""

    def __init__(self, path: Path) -> None:
        self._database = path.resolve()  # SQLite puts the other two beside a link's target
        self._paths = [Path(f"{self._database}{suffix}") for suffix in _SUFFIXES]
        self._opened: dict[Path, Identity] = {}

    def create(self) -> None:
        """Make the database, if there is none, for its owner alone. SQLite gives the other two the same mode."""
        with suppress(OSError):  # it exists, or else SQLite will say what is wrong with the path
            self._database.touch(0o600, exist_ok=False)

    def make_private(self) -> None:
        """Shut out other users. A group that may write stays, since SQLite never grants that by itself."""
        for path in self._paths:
            with suppress(OSError):  # only its owner can change a file's mode
                mode = stat.S_IMODE(path.stat().st_mode)
                allowed = stat.S_IRWXU | (stat.S_IRWXG if mode & stat.S_IWGRP else 0)
                if mode & ~allowed:
                    path.chmod(mode & allowed)

    def note_opened(self) -> None:
        self._opened = {path: _identity(path) for path in self._paths}

    def note_closed(self) -> None:
        """The log and its index go with the last connection, so from now on only the database must stay."""
        self._opened = {path: identity for path, identity in self._opened.items() if path == self._database}

    def lost(self) -> Path | None:
        """The first file that has been deleted, moved or replaced since it was opened."""
        return next((path for path, identity in self._opened.items() if _identity(path) != identity), None)


def _identity(path: Path) -> Identity:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
