"""Digests that are stored, and so must come out the same in every release."""

from hashlib import blake2b

from tempocat.engine.config.schema import Exam
from tempocat.engine.formats.versions import item_fields


def files_digest(exam: Exam) -> str:
    """The same for files that say the same, however they are laid out. Defaults are left out, as releases add keys."""
    rows = sorted(
        repr(sorted((item_fields(item) | {"attributes": sorted(item.attributes.items())}).items()))
        for item in exam.items
    )
    return blake2b(repr((exam.config.published(whole=False), rows)).encode(), digest_size=16).hexdigest()
