"""Reading a TOML file into a checked model, with messages for the mistakes that people make in one."""

import difflib
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from tempocat.errors import ConfigError
from tempocat.errors.paths import cause_of, check_not_a_store

_Model = TypeVar("_Model", bound=BaseModel)

_COMMON_MISTAKES = {
    r"[“”„‘’]": 'Use straight quotes ("), not curly ones',
    r"[\xa0\u200b\ufeff–−]": "It has a special space or dash, as from a word processor: type the line again",
    r'".*\\': "Write a path with / between its folders, not a backslash",
    r"=\s*-?\d+,\d": "Write a number with a decimal point and no commas, and a list in [brackets]",
    r"=\s*-?[\d.]+\s*%": "Write a share as a fraction, such as 0.2",
    r"=\s*-?\.\d": "Put a 0 before the decimal point",
    r"=\s*(True|False|TRUE|FALSE)\b": "Write true and false in lower case",
    r"=\s*(?!true|false)[^\W\d]": 'Put text in "quotes"',
    r"^[\w.]+\s*:": "Write key = value",
}


def read_toml(path: Path) -> dict[str, Any]:
    text = ""
    try:
        check_not_a_store(path)
        text = path.read_text("utf-8-sig")
        return tomllib.loads(text)
    except OSError as error:
        raise ConfigError(f"{path}: {cause_of(error, path)}") from None
    except UnicodeDecodeError:
        fault = "not UTF-8 text; save it with the encoding UTF-8"
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        fault = f"not valid TOML: {error}{_hint(text, str(error))}"
    if path.suffix.lower() != ".toml":
        fault += ". A config belongs in this place: is this the right file?"
    raise ConfigError(f"{path}: {fault}")


def _hint(text: str, error: str) -> str:
    """The line at fault and, if it shows a common mistake, the fix."""
    number = re.search(r"at line (\d+)", error)
    line = text.split("\n")[int(number[1]) - 1 if number else -1].strip(" \t")
    code = re.sub(r'\s#[^"]*$', "", line)
    fixes = [
        f". {fix}"
        for pattern, fix in _COMMON_MISTAKES.items()
        if re.search(pattern, code) and not error.startswith("Cannot")
    ]
    return f" in `{line:.80}`{''.join(fixes[:1])}" if line and line.isprintable() else "".join(fixes[:1])


def validated(model: type[_Model], values: Mapping[str, Any], origin: str) -> _Model:
    """Check `values` against `model`, or raise a `ConfigError` that names `origin` and each key at fault."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        messages = []
        for fault in error.errors():
            cause = fault["msg"].removeprefix("Value error, ")
            if fault["type"] == "extra_forbidden":
                cause = "unknown key" + _suggestion(model, fault["loc"])
            elif not isinstance(fault["input"], Mapping):
                cause += f", not {fault['input']!r:.60}"
            messages.append(f"{'.'.join(map(str, fault['loc']))}: {cause}")
        raise ConfigError(f"{origin}: {'; '.join(messages)}") from None


def _suggestion(model: type[BaseModel], place: tuple[int | str, ...]) -> str:
    """A "did you mean" with the nearest known key, and with its section if that is another."""
    sections: dict[str, list[tuple[str, ...]]] = {}
    for *section, key in _keys(model):
        sections.setdefault(key, []).append(tuple(section))
    for key in difflib.get_close_matches(str(place[-1]).lower(), sections, n=1, cutoff=0.7):
        if any(set(home) <= set(place[:-1]) and bool(home) == bool(place[:-1]) for home in sections[key]):
            return f" (did you mean {key}?)" * (key != place[-1])
        name = min((".".join(home) for home in sections[key]), key=lambda dotted: dotted.count(".") + bool(dotted))
        return f" (did you mean {key}, {f'under [{name}]' if name else 'above the first [section]'}?)"
    return ""


def _keys(kind: Any, section: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """Every key of the models within a type, after the sections that lead to it."""
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        for name, field in kind.model_fields.items():
            yield (place := (*section, field.alias or name))
            yield from _keys(field.annotation, place)
    for part in get_args(kind):
        yield from _keys(part, section)
