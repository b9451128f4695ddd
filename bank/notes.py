"""Notes on items that the engine writes and later acts on. It reads their cause, never their wording."""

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


def cause_of(note: str) -> Cause | None:
    """None for a note that a person wrote, or that only informs."""
    return note.cause if isinstance(note, Note) else None
