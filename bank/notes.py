"""Notes that the engine writes on items. Where it later acts on one, it reads its cause, never its wording."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import Self


class Cause(Enum):
    REMOVED_FROM_FILE = auto()
    """The item is retired only because its row has left the bank file."""
    WITHDRAWN_ON_ALARM = auto()
    NEEDS_REVIEW = auto()
    """Its pretest reached the cap on responses without a verdict."""
    NO_COMMON_ABILITY = auto()
    """A cold start cannot calibrate it, since the answers to different items are unrelated."""
    LARGE_DIF = auto()
    """Its pretest showed that equally able groups score differently on it."""


class Note(str):
    """The text of an `Item.note`, with its cause. An item that is given another note so loses the cause as well."""

    cause: Cause

    @classmethod
    def of(cls, cause: Cause, text: str) -> Self:
        note = cls(text)
        note.cause = cause
        return note


def unchosen_options(counts: Sequence[int], is_reversed: bool) -> str:
    """A note on the options of a partial-credit item that nobody chose, or nothing. `counts` are by category."""
    as_answered = counts[::-1] if is_reversed else counts
    places = " or ".join(str(place) for place, count in enumerate(as_answered, 1) if not count)
    return places and f"nobody chose option {places} of {len(counts)}, so the steps there are rough"


def cause_of(note: str) -> Cause | None:
    """None for a note that a person wrote, or that only informs."""
    return note.cause if isinstance(note, Note) else None
