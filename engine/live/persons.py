"""Which session belongs to a person whose id can be spelt in several ways that look the same.

A new session's id comes from the person's `id_key`. Format 1 made it from the id as it was typed, so a stored session
may lie under another spelling.
"""

import unicodedata

from tempocat.engine.session.events import session_id
from tempocat.tables.names import id_key


def new_session_id(person: str, attempt: int) -> str:
    return session_id(id_key(person), attempt)


def possible_session_ids(person: str, attempt: int) -> list[str]:
    """Where the attempt may be stored, with the spelling as typed first. Just one for a plain id without spaces."""
    key = id_key(person)
    spellings = (person, key, unicodedata.normalize("NFD", key), key.replace(" ", "\u00a0"))
    return [session_id(spelling, attempt) for spelling in dict.fromkeys(spellings)]
