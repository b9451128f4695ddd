"""The folder that a simulation, study, replay or experiment writes its results to."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from tempocat.errors import DataError
from tempocat.outputs import write_text
from tempocat.tables import write_table

if TYPE_CHECKING:
    from tempocat.reports import Report

_FILES = ("examinees.csv", "items.csv", "summary.json", "config.json", "report.html")
_OCCASIONAL = ("by_scale.csv",)
"""Only some runs write these, so an earlier run's must not stay."""
REPLAY_TABLES = ("scores", "gaps", "agreement")
"""A user may well keep files of these names beside a simulation's, so they are removed only after a replay."""
_OPENING = b'{\n  "tempocat": '


def claim(out: str | Path, tables: Iterable[str] = ()) -> Path:
    """Make the folder for results. Earlier results may be replaced, but not a user's files, such as `items.csv`."""
    out = Path(out)
    if out.is_file():
        raise DataError(f"{out} is a file, and these results need a folder")
    if not _holds_results(out):
        for name in (*_FILES, *_OCCASIONAL, *(f"{table}.csv" for table in tables)):
            if (out / name).exists():
                raise DataError(f"{out / name} is not from an earlier run, and would be replaced: name another folder")
    out.mkdir(parents=True, exist_ok=True)
    return out


def write_results(
    out: str | Path,
    settings: Mapping[str, Any],
    tables: Mapping[str, pl.DataFrame],
    summary: Mapping[str, Any],
    report: "Report",
) -> Path:
    """Claim the folder, and write `config.json`, a CSV for each table, `summary.json` and `report.html`."""
    write_config(settings, out := claim(out, tables))
    for name in _OCCASIONAL:
        (out / name).unlink(missing_ok=True)
    for name, table in tables.items():
        write_table(table, out / f"{name}.csv")
    write_json(summary, out / "summary.json")
    report.write(out / "report.html")
    return out


def write_config(settings: Mapping[str, Any], out: Path) -> None:
    """Write `config.json`. Call this first: the file marks the folder as holding results."""
    if _holds_results(out) and _is_of_replay(out):
        for name in REPLAY_TABLES:
            (out / f"{name}.csv").unlink(missing_ok=True)
    write_json({"tempocat": version("tempocat"), **settings}, out / "config.json")


def _holds_results(out: Path) -> bool:
    mark = out / "config.json"
    return mark.is_file() and mark.read_bytes().replace(b"\r", b"").startswith(_OPENING)


def _is_of_replay(out: Path) -> bool:
    """A replay's settings are its test alone."""
    with suppress(ValueError):  # edited by hand
        return list(json.loads((out / "config.json").read_bytes())) == ["tempocat", "test"]
    return False


def write_json(values: Mapping[str, Any], path: Path) -> None:
    """Write JSON so that the file appears complete or not at all."""
    write_text(path, json.dumps(values, indent=2, ensure_ascii=False) + "\n")
