"""Checks on where a command is to write.

They come before its work, so that a mistake costs neither a run nor a file.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tempocat.commands.help import Command
from tempocat.errors import ConfigError, DataError

_OUTPUTS = ("out", "report", "exclusions")
_NOT_TABLES = (".toml", ".sqlite", ".db", ".archive", ".json", ".html", ".htm", ".pdf", ".xls", ".xlsm", ".ods")


class SparesInputs(Command):
    """A command that refuses to write over a file that another of its arguments names, or that its config does."""

    def invoke(self, ctx: Any) -> Any:
        named = [
            (name, Path(each))
            for name, value in ctx.params.items()
            for each in (value if isinstance(value, list | tuple) else [value])
            if isinstance(each, str | Path)
        ]
        outputs = (*_OUTPUTS, "correlations") if ctx.command_path.endswith("calibrate") else _OUTPUTS
        updates_bank = ctx.command_path.endswith("bank export")
        named += [(name, each) for name, path in named if name not in outputs for each in _named_in(path, updates_bank)]
        for option, out in named:
            if option in outputs and any(name != option and _same_file(out, other) for name, other in named):
                raise DataError(f"--{option} would replace {out}, which this command also uses: name another file")
        return super().invoke(ctx)


def table_file(path: Path | None) -> Path | None:
    """The callback of an option that names a table to write."""
    if path is None:
        return None
    if path.suffix.lower() in _NOT_TABLES:
        raise DataError(f"cannot write {path}: a table is written as .csv, .tsv, .xlsx or .parquet")
    if not path.parent.exists():
        raise DataError(f"cannot write {path}: there is no folder {path.parent}")
    return _writable(path)


def page_file(path: Path | None) -> Path | None:
    """The callback of an option that names a report to write."""
    if path is None:
        return None
    if path.suffix.lower() not in (".html", ".htm", ""):
        raise DataError(f"cannot write {path}: a report is written as .html, which a browser can print to PDF")
    return _writable(path)


def _named_in(config: Path, but_for_bank: bool) -> list[Path]:
    """Each text in a config or study, as a path. Nothing for any other file, or for one that cannot be read."""
    if config.suffix.lower() != ".toml" or not config.is_file():
        return []
    from tempocat.engine.config.toml import read_toml

    try:
        settings = {key: value for key, value in read_toml(config).items() if key != "bank" or not but_for_bank}
        return [config.parent / text for text in _texts(settings) if Path(text).suffix]
    except ConfigError:  # the command itself reports that
        return []


def _texts(settings: dict[str, Any]) -> Iterator[str]:
    for value in settings.values():
        if isinstance(value, dict):
            yield from _texts(value)
        elif isinstance(value, str):
            yield value


def _writable(path: Path) -> Path:
    nearest = next(each for each in (path, *path.parents) if each.exists())
    if path.is_dir():
        raise DataError(f"cannot write {path}: it is a folder, so name a file in it")
    if nearest != path and not nearest.is_dir():
        raise DataError(f"cannot write {path}: {nearest} is not a folder")
    if not os.access(nearest, os.W_OK):
        raise DataError(f"cannot write {path}: {nearest} is read-only")
    return path


def _same_file(out: Path, other: Path) -> bool:
    try:
        return out.is_file() and out.samefile(other) if out.exists() else out.resolve() == other.resolve()
    except (OSError, ValueError):  # the other is no file, and may be any text
        return False
