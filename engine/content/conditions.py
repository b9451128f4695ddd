"""Conditions on attributes, such as `level == 3 & standard %in% c(2, 4)`. They are parsed into data and never run.

The notation is the part of R that TestDesign's constraint files use:

    either     = both {"|" both}
    both       = negation {"&" negation}
    negation   = "!" negation | "(" either ")" | "is.na(" name ")" | name comparison
    comparison = ("==" | "!=" | "<" | "<=" | ">" | ">=") value | "%in%" (values | "c(" values {"," values} ")")
    values     = value | integer ":" integer
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NoReturn

MAX_DEPTH = 40
MAX_RANGE = 10_000

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_NAME = r"[^\W\d][\w.]*|`[^`]+`"
_TEXT = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_TOKEN = re.compile(rf"{_NUMBER}|{_NAME}|{_TEXT}|%in%|[=!<>]=|&&|\|\||\S")
_TRUTHS = {"TRUE": ("TRUE", "True", "true", 1.0), "FALSE": ("FALSE", "False", "false", 0.0)}
_LIMITS = {"min": ">=", "max": "<=", "above": ">", "below": "<"}


@dataclass(frozen=True, slots=True)
class AttributeComparison:
    """One attribute against values. A number is compared as a number, and text as text."""

    attribute: str
    operator: str
    """`==` and `%in%` (with any of the values), `<`, `<=`, `>`, `>=` or `is.na`."""
    values: tuple[str | float, ...] = ()


@dataclass(frozen=True, slots=True)
class Combination:
    operator: Literal["&", "|", "!"]
    parts: tuple["AttributeComparison | Combination", ...]


Condition = AttributeComparison | Combination


@lru_cache(maxsize=4096)
def parse(text: str) -> Condition:
    """Raises `ValueError` that names the first word it cannot use."""
    parser = _Parser(text)
    condition = parser.either(0)
    if parser.tokens:
        parser.fail("& or |")
    return condition


def comparisons(condition: Condition) -> Iterator[AttributeComparison]:
    if isinstance(condition, AttributeComparison):
        yield condition
    else:
        for part in condition.parts:
            yield from comparisons(part)


def from_table(table: Mapping[str, object]) -> str:
    """Write a TOML table such as `{level = 3, standard = [2, 4], dok = {min = 2}}` as a condition."""
    terms = []
    for attribute, wanted in table.items():
        name = attribute if re.fullmatch(_NAME, attribute) else f"`{attribute}`"
        for key, value in wanted.items() if isinstance(wanted, Mapping) else [("is", wanted)]:
            if key in _LIMITS:
                terms.append(f"{name} {_LIMITS[key]} {_literal(value)}")
            elif key == "is" and not isinstance(value, list | tuple):
                terms.append(f"{name} == {_literal(value)}")
            elif key in ("is", "not"):
                listed = ", ".join(map(_literal, value if isinstance(value, list | tuple) else [value]))
                terms.append(f"{'!' * (key == 'not')}{name} %in% c({listed})")
            else:
                raise ValueError(f"{attribute}.{key} is not one of min, max, above, below, is and not")
    return " & ".join(terms)


def _literal(value: object) -> str:
    if isinstance(value, str):
        return '"' + re.sub(r'(["\\])', r"\\\1", value) + '"'
    return str(value).upper()


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens: list[str] = _TOKEN.findall(text)[::-1]

    def either(self, depth: int) -> Condition:
        parts = [self.both(depth)]
        while self.accept("|", "||"):
            parts.append(self.both(depth))
        return Combination("|", tuple(parts)) if parts[1:] else parts[0]

    def both(self, depth: int) -> Condition:
        parts = [self.negation(depth)]
        while self.accept("&", "&&"):
            parts.append(self.negation(depth))
        return Combination("&", tuple(parts)) if parts[1:] else parts[0]

    def negation(self, depth: int) -> Condition:
        if depth > MAX_DEPTH:
            raise ValueError(f"the condition is nested more than {MAX_DEPTH} deep")
        if self.accept("!"):
            return Combination("!", (self.negation(depth + 1),))
        if self.accept("("):
            condition = self.either(depth + 1)
        elif self.accept("is.na"):
            self.expect(r"\(", "(")
            condition = AttributeComparison(self.name(), "is.na")
        else:
            return self.comparison(self.name())
        self.expect(r"\)", ")")
        return condition

    def comparison(self, name: str) -> Condition:
        operator = self.expect("[=!]=|[<>]=?|%in%", "==, !=, <, <=, >, >= or %in%")
        if operator[0] in "<>":
            return AttributeComparison(name, operator, (float(self.expect(_NUMBER, "a number")),))
        if operator != "%in%":
            equal = AttributeComparison(name, "==", self.value())
            return equal if operator == "==" else Combination("!", (equal,))
        if not self.accept("c"):
            return AttributeComparison(name, operator, self.values())
        self.expect(r"\(", "(")
        values = list(self.values())
        while self.accept(","):
            values += self.values()
        self.expect(r"\)", ")")
        return AttributeComparison(name, operator, tuple(values))

    def values(self) -> tuple[str | float, ...]:
        if self.tokens[-2:-1] != [":"]:
            return self.value()
        first = int(self.expect(r"-?\d+", "a whole number"))
        self.accept(":")
        first, last = sorted([first, int(self.expect(r"-?\d+", "a whole number"))])
        if last - first > MAX_RANGE:
            raise ValueError(f"{first}:{last} spans more than {MAX_RANGE} values; use >= and <=")
        return tuple(map(float, range(first, last + 1)))

    def value(self) -> tuple[str | float, ...]:
        """Every spelling of one value."""
        token = self.expect(f"{_NUMBER}|{_TEXT}|TRUE|FALSE", "a number or quoted text")
        if token[0] in "\"'":
            return (re.sub(r"\\(.)", r"\1", token[1:-1]),)
        return _TRUTHS.get(token) or (float(token),)

    def name(self) -> str:
        return self.expect(_NAME, "the name of an attribute").strip("`")

    def accept(self, *tokens: str) -> bool:
        return bool(self.tokens and self.tokens[-1] in tokens and self.tokens.pop())

    def expect(self, pattern: str, description: str) -> str:
        if not self.tokens or not re.fullmatch(pattern, self.tokens[-1]):
            self.fail(description)
        return self.tokens.pop()

    def fail(self, expected: str) -> NoReturn:
        found = repr(self.tokens[-1]) if self.tokens else "the end"
        raise ValueError(f"in the condition {self.text!r}, expected {expected} but found {found}")
