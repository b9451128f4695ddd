"""Content rules compiled against one bank version, as the rows of an integer programme (van der Linden, 2005).

There is a column for each item and then one for each passage, which is 1 if the test holds it. A test is valid if
lower ≤ matrix·columns ≤ upper at its length, and if it is delivered in an allowed order.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from math import inf, nan
from typing import Any

import numpy as np

from tempocat.bank.items import Item
from tempocat.compiled import Flags, Floats, Ints
from tempocat.engine.content.attributes import BLANKS, Attributes, ItemAttributes, PassageAttributes
from tempocat.engine.content.rules import Content, CountRule, Group, Kind

TOLERANCE = 1e-6
_DIFFERENCE = np.array([1.0, -1.0])


@dataclass(frozen=True, slots=True)
class Row:
    columns: Ints
    lower: float = -inf
    upper: float = inf
    weights: Floats | None = None
    """None is 1 for every column."""
    shares: tuple[float, float, float] = (nan, nan, nan)
    """Of the test's length: to be rounded either way, at least, and at most."""
    kind: Kind = "count"
    rule: Group | None = None
    """None for the rows that tie items to their passages."""
    part: str = ""
    """Which value of `per`, or which item, the row is for."""


class Blueprint:
    """What `content` asks of a test of `shortest` to `length` of the production `items`. Row 0 is the length."""

    def __init__(self, content: Content, items: Sequence[Item], shortest: int, length: int) -> None:
        self.content, self.shortest, self.length, self.size = content, min(shortest, length), length, len(items)
        self.items = ItemAttributes(content, items)
        self.passages = PassageAttributes(content, self.items)
        self.width = self.size + len(self.passages.ids)
        self.rows = [
            Row(np.arange(self.size), shares=(1.0, nan, nan), rule=CountRule(name="stop.max_items", exactly=length))
        ]
        for kind, rule in content.rules():
            self.rows += self._rule_rows(kind, rule)
        self.rows += self._passage_rows()
        self._limits = np.array([(row.lower, row.upper, *row.shares) for row in self.rows]).T

    def limits(self, length: int | Ints) -> tuple[Floats, Floats]:
        """The rows' lower and upper limits in a test of this length. An array of lengths adds a first axis."""
        lower, upper = self._limits[:2]
        about, least, most = (np.multiply.outer(length, share) for share in self._limits[2:])
        lower = np.fmax(lower, np.fmax(np.floor(about + TOLERANCE), np.ceil(least - TOLERANCE)))
        return lower, np.fmin(upper, np.fmin(np.ceil(about - TOLERANCE), np.floor(most + TOLERANCE)))

    @cached_property
    def matrix(self) -> Any:
        """A scipy sparse array, stored by column."""
        from scipy.sparse import csr_array

        weights = [np.ones(len(row.columns)) if row.weights is None else row.weights for row in self.rows]
        columns = np.concatenate([row.columns for row in self.rows])
        starts = np.cumsum([0] + [len(row.columns) for row in self.rows])
        return csr_array((np.concatenate(weights), columns, starts), (len(self.rows), self.width)).tocsc()

    def columns(self, test: Ints) -> Floats:
        """1 for each item of a test and for each of their passages."""
        chosen = np.zeros(self.width)
        passages = self.passages.of_item[test]
        chosen[test] = chosen[self.size + passages[passages >= 0]] = 1.0
        return chosen

    def holds(self, test: Ints) -> bool:
        """Whether these items are a whole test that meets every row."""
        (lower, upper), totals = self.limits(len(test)), self.matrix @ self.columns(test)
        return bool(((lower - TOLERANCE <= totals) & (totals <= upper + TOLERANCE)).all())

    def required(self) -> Flags:
        """The columns that rules put in every test by name: those included, their partners and their items."""
        required = np.zeros(self.width + 1, np.bool_)
        for row in self.rows:
            required[row.columns] |= row.kind == "include"
        partners = [row.columns for row in self.rows if row.kind == "all_or_none"]
        for pair in partners + partners[::-1]:
            required[pair] |= required[pair].any()
        required[: self.size] |= required[self.size :][self.passages.of_item]
        return required[:-1]

    def _rule_rows(self, kind: Kind, rule: Group) -> Iterator[Row]:
        table, offset = (self.items, 0) if rule.of == "items" else (self.passages, self.size)
        for part, members in self._parts(rule, table):
            row = Row(members + offset, upper=1 if kind == "enemies" else inf, kind=kind, rule=rule, part=part)
            if isinstance(rule, CountRule):
                row = _counted(row, rule, table[rule.sum].numbers[table[rule.sum].codes[members]] if rule.sum else None)
                yield from self._if_given(row, self.passages.rows[part]) if rule.per == "passage" else [row]
            elif kind == "enemies":
                yield row
            elif kind == "include":
                yield from (
                    replace(row, columns=np.array([one + offset]), lower=1, part=table.ids[one]) for one in members
                )
            elif kind == "exclude" or (not rule.per and any(id not in table.rows for id in rule.ids)):
                yield replace(row, upper=0)  # an all-or-none group that has lost a member leaves only "none"
            else:
                for pair in pairwise(row.columns):
                    yield replace(row, columns=np.array(pair), lower=0, upper=0, weights=_DIFFERENCE)

    def _parts(self, rule: Group, table: Attributes) -> Iterator[tuple[str, Ints]]:
        members = table.members(rule)
        if rule.per == "passage":
            yield from zip(
                self.passages.ids, _split(members, self.passages.of_item, len(self.passages.ids)), strict=True
            )
        elif rule.per:
            column = table[rule.per]
            parts = zip(column.values, _split(members, column.codes, len(column.values)), strict=True)
            yield from ((value, part) for value, part in parts if value not in BLANKS and len(part))
        else:
            yield "", members

    def _if_given(self, row: Row, passage: int) -> Iterator[Row]:
        """lower·y ≤ total ≤ upper·y, which binds only if the passage's column y is 1."""
        columns = np.append(row.columns, self.size + passage)
        weights = np.ones(len(row.columns)) if row.weights is None else row.weights
        if row.lower > -inf:
            yield replace(row, columns=columns, weights=np.append(weights, -row.lower), lower=0, upper=inf)
        if row.upper < inf:
            yield replace(row, columns=columns, weights=np.append(weights, -row.upper), lower=-inf, upper=0)

    def _passage_rows(self) -> Iterator[Row]:
        """An item brings its passage, and a passage brings at least one item."""
        parts = _split(np.arange(self.size), self.passages.of_item, len(self.passages.ids))
        for passage, members in enumerate(parts):
            yield from self._if_given(Row(members, lower=1), passage)
            for item in members:
                yield Row(np.array([item, self.size + passage]), upper=0, weights=_DIFFERENCE)


def _counted(row: Row, rule: CountRule, weights: Floats | None) -> Row:
    about, least, most = (nan if share is None else share for share in (rule.share, rule.min_share, rule.max_share))
    return replace(
        row,
        lower=max((limit for limit in (rule.exactly, rule.min) if limit is not None), default=-inf),
        upper=min((limit for limit in (rule.exactly, rule.max) if limit is not None), default=inf),
        weights=None if weights is None else np.nan_to_num(weights),
        shares=(about, least, most),
    )


def _split(members: Ints, codes: Ints, count: int) -> list[Ints]:
    """For each code from 0 to `count` − 1, the members that have it."""
    members = members[np.argsort(codes[members], kind="stable")]
    return np.split(members, np.searchsorted(codes[members], np.arange(count + 1)))[1:-1]
