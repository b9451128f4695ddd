"""When two spellings are one name or one id. Nothing here needs polars, so a live test can use it."""

import re
import unicodedata
from collections.abc import Mapping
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


def value_named(values: Mapping[str, str], name: str) -> str:
    """The value under this name, or else under the same name in another case or spacing; empty without one."""
    if name in values:
        return values[name]
    key = name_key(name)
    return next((value for other, value in values.items() if key and name_key(other) == key), "")
