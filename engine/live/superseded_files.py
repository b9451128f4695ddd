"""How a config and bank file stand to those that were published before them."""

from dataclasses import replace

from tempocat.engine.config.schema import Exam
from tempocat.engine.formats.digests import files_digest
from tempocat.engine.versions.file_diff import is_superseded, row_count
from tempocat.engine.versions.history import FileDiff, Version, VersionHistory


def is_rollback(exam: Exam, version_history: VersionHistory) -> bool:
    """Whether these are earlier files, but for their `edition`."""
    editions = {config.edition for config in version_history.configs}
    candidates = (replace(exam, config=exam.config.model_copy(update={"edition": each})) for each in editions)
    return any(is_superseded(files_digest(each, version_history), version_history) for each in candidates)


def completes_bank(exam: Exam, digest: str, version_history: VersionHistory) -> bool:
    """Whether these files, with this digest, were replaced only by a copy that lacks the bank's last rows.

    Such a copy was most likely unfinished, unless files have been published with `force` since.
    """
    if not is_superseded(digest, version_history) or (rows := row_count(version_history)) >= len(exam.items):
        return False
    filed = [(version.file_diff.digest, version.forced) for version in version_history.versions if version.file_diff]
    latest = max(number for number, (each, _) in enumerate(filed) if each == digest)
    if any(forced for _, forced in filed[latest + 1 :]):
        return False
    return files_digest(replace(exam, items=exam.items[:rows]), version_history) == filed[-1][0]


def confirmation(digest: str, version_history: VersionHistory) -> Version | None:
    """For the files in force, if they removed rows without `force`: a version to record that this was meant."""
    last = next(version for version in reversed(version_history.versions) if version.file_diff)
    if last.forced or not (last.file_diff and last.file_diff.removed):
        return None
    return Version("The files were confirmed.", file_diff=FileDiff(digest, ()))
