"""Why a file cannot be opened, or must not be written over."""

import difflib
import errno
import os
import re
import sqlite3
from contextlib import closing, suppress
from pathlib import Path


def cause_of(error: OSError, path: Path) -> str:
    """The system's words for the error and, for a missing file, the mistake that was likely made."""
    cause = error.strerror or str(error)
    if not isinstance(error, FileNotFoundError):
        return cause
    if re.search(r"[\b\t\n\f\r]" if os.sep == "\\" else r"[\b\t\n\f\r\\]", str(path)):  # "data\new.csv" has a line feed
        return f"{cause}. Write the path with / between its folders, not a backslash"
    missing = next((each for each in reversed((path, *path.parents)) if not each.exists()), path)
    with suppress(OSError):
        names = {each.name.lower(): each for each in missing.parent.iterdir() if each.name != missing.name}
        for near in difflib.get_close_matches(missing.name.lower(), names, n=1, cutoff=0.8):
            return f"{cause} (did you mean {names[near] / path.relative_to(missing)}?)"
    return cause


def check_not_a_store(path: Path) -> None:
    """Raise `OSError` for a file of a SQLite store that is in use, before it is read or written as anything else.

    Writing would destroy the store, and merely opening and closing the file drops this process's locks on it.
    """
    database = re.sub(r"-(wal|shm)$", "", os.path.realpath(path))
    if Path(f"{database}-wal").exists():
        raise OSError(errno.EBUSY, "it belongs to a SQLite store that is in use", str(path))


def is_database(path: Path) -> bool:
    """Whether a file is a SQLite database, sound or damaged. Safe on a store that this process has open."""
    if not path.is_file():
        return False
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1&mode=ro", uri=True)) as connection:
            return bool(connection.execute("PRAGMA page_count").fetchone()[0])
    except sqlite3.DatabaseError as error:
        return error.sqlite_errorcode not in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CANTOPEN)


def check_replaceable(path: Path) -> None:
    """Raise `OSError` if writing an output there would destroy a store, an archive or a backup."""
    check_not_a_store(path)
    if is_database(path):
        raise OSError(errno.EEXIST, "it is a SQLite database, which an output never replaces", str(path))
