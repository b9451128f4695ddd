"""Writing an output file whole or not at all, and never over a store."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from tempocat.errors import DataError
from tempocat.errors.paths import check_replaceable


def write_text(out: str | Path, text: str, private: bool = False) -> None:
    """Write the file as `drafted` does, and any folders that lead to it."""
    with suppress(OSError):  # then the file cannot be made either, and that error names it
        Path(out).parent.mkdir(parents=True, exist_ok=True)
    with drafted(Path(out), private) as file:
        file.write(text.encode())


@contextmanager
def drafted(out: Path, private: bool = False) -> Iterator[BinaryIO]:
    """A temporary file that replaces `out` once it has been written whole. Raises `DataError`.

    Only its owner can read it if it is `private`. Otherwise it keeps the permissions of the file that it replaces.
    """
    target = out.resolve()
    # A device or a pipe cannot be replaced, only written to.
    draft = target if out.exists() and not out.is_file() else target.with_name(f".{target.name}.{os.getpid()}.part")
    try:
        check_replaceable(out)
        if draft != target:
            _create(draft, 0o600 if private else target.stat().st_mode & 0o777 if target.exists() else None)
        with (out if draft == target else draft).open("wb") as file:
            yield file
        if draft != target:
            draft.replace(target)
    except OSError as error:
        raise DataError(f"cannot write {out}: {error.strerror or error}") from None
    finally:
        if draft != target and draft.exists():
            draft.unlink()


def _create(draft: Path, mode: int | None) -> None:
    """Create the file with its final mode: whoever opened it under a wider one could go on reading it."""
    draft.unlink(missing_ok=True)  # left by a killed process that had this id
    draft.touch(0o666 if mode is None else 0o600, exist_ok=False)
    if mode is not None and mode != 0o600:
        draft.chmod(mode | 0o200)
