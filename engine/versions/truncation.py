"""Telling a config or bank file that was cut off while being copied from one that was edited.

Such a file can still be valid, and a worker that published it would change everyone's scores. Against the files in
force, it has lost its end: settings are missing, or its last value is the beginning of what it was.
"""

from collections.abc import Iterator, Sequence
from dataclasses import fields

from pydantic import BaseModel

from tempocat.bank.items import Item
from tempocat.engine.config.schema import Config, Exam
from tempocat.engine.versions.history import VersionHistory
from tempocat.errors import ConfigError

_HALF_COPIED = "as if the file were half copied"
_LOCAL = ("bank", "bank_format", "store")  # they are not published
_DECISIVE = ("score.", "prior.", "stop.cut_scores")


def check_whole(version_history: VersionHistory, exam: Exam) -> None:
    """Raise `ConfigError` if files that are about to be published look cut off. A new `edition` says they are not."""
    in_force = version_history.configs[-1]
    if exam.config.edition not in ("", in_force.edition):
        return
    if cause := _cut_config(in_force, exam.config) or _cut_bank(version_history, exam.items):
        raise ConfigError(
            f"{in_force.name}: {cause}. Nothing was published. If the file is whole and that is meant, run"
            " `tempocat bank publish --force`"
        )


def _cut_config(old: Config, new: Config) -> str | None:
    changes = list(_changes(old, new, ""))
    lost = [key for key, is_cut in changes if is_cut]
    telling = lost if len(lost) == len(changes) else [key for key in lost if key.startswith(_DECISIVE)]
    return f"the config has lost {telling[0]}, {_HALF_COPIED}" if telling else None


def _changes(old: BaseModel, new: BaseModel, section: str) -> Iterator[tuple[str, bool]]:
    """Each key that differs, and whether cutting the file off could have done that."""
    for name in type(new).model_fields:
        before, after = getattr(old, name), getattr(new, name)
        if before == after or name in _LOCAL:
            continue
        if isinstance(before, BaseModel) and isinstance(after, BaseModel):
            yield from _changes(before, after, f"{section}{name}.")
        elif name not in new.model_fields_set:
            yield section + name, True
        elif isinstance(after, int | float) and _is_shortened(before, after):
            yield f"{section}{name} = {_text(before)}, of which {_text(after)} is left", True
        else:
            yield section + name, False


def _cut_bank(version_history: VersionHistory, rows: Sequence[Item]) -> str | None:
    last = rows[-1]
    filed = {row.id: row for version in version_history.versions if version.file_diff for row in version.file_diff.rows}
    before, after = _cells(filed.get(last.id, last)), _cells(last)
    for name in before:
        if _is_shortened(before[name], after.get(name, "")):
            others_had = any(name in _cells(filed.get(row.id, row)) for row in rows[:-1])
            if others_had and not any(name in _cells(row) for row in rows):
                return f"the bank file has lost its whole {name} column"
            return f"the bank's last row, item {last.id!r}, has lost all or the end of its {name}, {_HALF_COPIED}"
    return None


def _cells(row: Item) -> dict[str, object]:
    numbers = {field.name: getattr(row, field.name) for field in fields(Item)}
    return {name: value for name, value in numbers.items() if isinstance(value, float)} | dict(row.attributes)


def _is_shortened(before: object, after: object) -> bool:
    return _text(before) != _text(after) and _text(before).startswith(_text(after))


def _text(value: object) -> str:
    return str(value).removesuffix(".0")
