"""The words of the test page: English, or a translation that replaces any of them."""

import re
from pathlib import Path

from pydantic import ConfigDict, Field, create_model

from tempocat.bank.items import MAX_CATEGORIES
from tempocat.engine.config.toml import read_toml, validated
from tempocat.errors import ConfigError

_ENGLISH = Path(__file__).with_name("words.toml")
_PATTERNS = {"language": r"^[A-Za-z]{2,3}(-[A-Za-z]{4})?(-([A-Za-z]{2}|[0-9]{3}))?$", "direction": r"^(ltr|rtl)$"}


def read_words(path: str | Path | None = None) -> dict[str, str]:
    """Every word of the page, with those in the TOML file at `path` in place of the English. Raises `ConfigError`."""
    english = read_toml(_ENGLISH)
    if path is None:
        return english
    fields = {key: (str, Field(text, min_length=1, pattern=_PATTERNS.get(key))) for key, text in english.items()}
    model = create_model("Words", __config__=ConfigDict(extra="forbid"), **fields)  # type: ignore[call-overload]
    words: dict[str, str] = validated(model, read_toml(Path(path)), str(path)).model_dump()
    for key, text in words.items():
        if (needed := _blanks(english[key])) != _blanks(text):
            raise ConfigError(f"{path}: {key} must have {' and '.join(needed) or 'no name in braces'}")
    if not len(set(words["letters"])) == len(words["letters"]) >= MAX_CATEGORIES:
        raise ConfigError(f"{path}: letters must be at least {MAX_CATEGORIES} different characters")
    return words


def _blanks(text: str) -> list[str]:
    return sorted(set(re.findall(r"\{\w+\}", text)))
