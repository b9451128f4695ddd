"""Digests that are stored or exported, and so must come out the same in every release."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from hashlib import blake2b
from math import fsum

from tempocat.bank.items import Item
from tempocat.engine.config.schema import Exam
from tempocat.engine.formats.blobs import UPTIME
from tempocat.engine.formats.items import item_fields
from tempocat.engine.formats.records import pack
from tempocat.engine.versions.history import Version, VersionHistory
from tempocat.stores.protocol import PLACED_ON_PURPOSE, Contents


def files_digests(exam: Exam) -> Iterator[str]:
    """The digest of a config and bank, and then any other that formats 1 and 2 may have stored for them.

    It is the same for files that say the same, however they are laid out. Values at their defaults are left out, so
    that a release which adds a key or a column changes no digest. The earlier formats took the mean of an item's steps
    by `sum`, which rounds only once from Python 3.12 on.
    """
    config = exam.config.published(whole=False)
    usual = [item.difficulty for item in exam.items]
    exact = [fsum(item.steps) / len(item.steps) if item.steps else item.difficulty for item in exam.items]
    for difficulties in [usual] if exact == usual else [usual, exact]:
        rows = sorted(map(_item_text, exam.items, difficulties))
        yield blake2b(repr((config, rows)).encode(), digest_size=16).hexdigest()


def files_digest(exam: Exam, version_history: VersionHistory | None = None) -> str:
    """The one of `files_digests` under which these files were published, or would be."""
    stored = {each.file_diff.digest for each in version_history.versions if each.file_diff} if version_history else ()
    digests = files_digests(exam)
    usual = next(digests)
    return usual if usual in stored or not stored else next((each for each in digests if each in stored), usual)


def fingerprint(first: Version) -> str:
    """Identifies a test's first files. Unlike their digest, it depends on the order of the items, as the draws do."""
    assert first.file_diff is not None
    text = repr((first.file_diff.digest, [item.id for item in first.items]))
    return blake2b(text.encode(), digest_size=8).hexdigest()


def contents_digest(contents: Contents) -> bytes:
    """A digest of a store's dump, without the blobs that a faithful copy may differ in."""
    digest = blake2b(digest_size=32)
    series = {name: (entries.first, entries.entries) for name, entries in contents.series.items()}
    blobs = {name: value for name, value in contents.blobs.items() if name not in (UPTIME, PLACED_ON_PURPOSE)}
    for part in (contents.sessions, contents.due, series, blobs):
        for pair in sorted(part.items()):
            digest.update(pack(pair))
    return digest.digest()


def archive_digest(sessions: Iterable[Mapping[str, bytes]], entries: Iterable[Sequence[bytes]]) -> bytes:
    """A digest of an archive: its sessions by rising id, in batches, and then its series, a stretch at a time."""
    digest = blake2b(digest_size=32)
    for batch in sessions:
        digest.update(b"".join(map(pack, batch.items())))
    for stretch in entries:
        digest.update(pack(stretch))
    return digest.digest()


def _item_text(item: Item, difficulty: float | None) -> str:
    """A Python list of (field, value) pairs, with the model and the status spelt as format 1 spelt them."""
    texts = {name: repr(value) for name, value in item_fields(item).items()}
    if item.steps:
        texts["difficulty"] = repr(difficulty)
    model = "WEIGHTED" if item.model.value == "wsrt" else item.model.value.upper()
    texts["model"] = f"<Model.{model}: {item.model.value!r}>"
    texts["status"] = f"<Status.{item.status.value.upper()}: {item.status.value!r}>"
    texts["attributes"] = repr(sorted(item.attributes.items()))
    return "[" + ", ".join(f"({name!r}, {text})" for name, text in sorted(texts.items())) + "]"
