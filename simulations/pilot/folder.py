"""The folder that results go to."""

import json
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from tempocat.errors import DataError

_FILES = ("examinees.csv", "items.csv", "summary.json", "config.json", "report.html")
_OPENING = b'{\n  "tempocat": '


def claim(out: str | Path, tables: Iterable[str] = ()) -> Path:
    """Make the folder. Earlier results may be replaced, but not a user's own files: a bank is often `items.csv`."""
    out = Path(out)
    mark = out / "config.json"
    if not (mark.is_file() and mark.read_bytes().replace(b"\r", b"").startswith(_OPENING)):
        for name in (*_FILES, *(f"{table}.csv" for table in tables)):
            if (out / name).exists():
                raise DataError(f"{out / name} is not from an earlier run, and would be replaced: name another folder")
    out.mkdir(parents=True, exist_ok=True)
    return out


def write_config(settings: Mapping[str, Any], out: Path) -> None:
    """Write this first: it marks the folder as holding results."""
    write_json({"tempocat": version("tempocat"), **settings}, out / "config.json")


def write_json(values: Mapping[str, Any], path: Path) -> None:
    """The file appears complete or not at all."""
    draft = path.with_suffix(".part")
    draft.write_text(json.dumps(values, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
    draft.replace(path)
