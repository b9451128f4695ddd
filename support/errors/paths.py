"""Why a file could not be opened."""

import difflib
import errno
import os
import re
from contextlib import suppress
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
