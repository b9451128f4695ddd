"""When two spellings are one name or one id. Nothing here needs polars, so a live test can use it."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from functools import lru_cache

_NO_BREAK_SPACES = str.maketrans(dict.fromkeys("\u00a0\u2007\u202f", " ") | dict.fromkeys("\u200b\u2060\ufeff", ""))


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """What is left of a name without case, spacing and punctuation: `Time Limit` and `time_limit` are one name."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFC", name).casefold())


def id_key(id: str) -> str:
    """What ids that look the same share: composed accents (NFC), plain spaces, and none at either end."""
    if not id.isascii():
        id = unicodedata.normalize("NFC", id.translate(_NO_BREAK_SPACES))
    return id.strip()


def column_named(names: Collection[str], name: str) -> str | None:
    """This name if it is among `names`, or else the first that is the same in another case or spacing."""
    if name in names:
        return name
    key = name_key(name)
    return next((other for other in names if key and name_key(other) == key), None)


def value_named(values: Mapping[str, str], name: str) -> str:
    """The value under `column_named`; empty without one."""
    column = column_named(values, name)
    return "" if column is None else values[column]
