"""The attributes of a bank's items and passages as columns, and which rows a condition picks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import isfinite, nan

import numpy as np

from tempocat.bank.items import Item
from tempocat.compiled import Flags, Floats, Ints
from tempocat.engine.content.conditions import AttributeComparison, Condition, parse
from tempocat.engine.content.rules import Content, Group, Order
from tempocat.tables.names import id_key, name_key, value_named

ID_NAMES = ("item", "ID")
PARAMETERS = ("discrimination", "difficulty", "time_limit", "model", "reversed")
BLANKS = ("", "NA")
"""R writes a missing value as NA. A rule that names "NA" as text still matches it."""
_INEQUALITIES = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}


@dataclass(frozen=True)
class Column:
    """Row r holds `values[codes[r]]`, so that a condition is tested once for each distinct value."""

    values: list[str]
    codes: Ints

    @classmethod
    def of(cls, cells: Sequence[str]) -> "Column":
        index: dict[str, int] = {}
        codes = np.array([index.setdefault(cell, len(index)) for cell in cells], np.int64)
        return cls(list(index), codes)

    @cached_property
    def numbers(self) -> Floats:
        """Each value as a number, or NaN."""
        return np.array([_number(value) for value in self.values], np.float64)

    def truth(self, comparison: AttributeComparison) -> Floats:
        if comparison.operator in _INEQUALITIES:
            holds = _INEQUALITIES[comparison.operator](self.numbers, float(comparison.values[0]))
            return np.where(np.isnan(self.numbers), 0.5, holds)[self.codes]
        wanted = set(BLANKS if comparison.operator == "is.na" else comparison.values)
        texts = {id_key(value) for value in wanted if isinstance(value, str)}
        truth = np.array([id_key(value) in texts for value in self.values], np.float64)
        if numbers := [value for value in wanted if isinstance(value, float)]:
            truth[np.isin(self.numbers, numbers)] = 1.0
        if comparison.operator == "==":
            truth[[value in BLANKS and value not in wanted for value in self.values]] = 0.5
        return truth[self.codes]


class Attributes:
    """A table with one row for each of `ids`, whose columns are made when first needed."""

    def __init__(self, ids: Sequence[str]) -> None:
        self.ids = ids
        self.rows = {id: row for row, id in enumerate(ids)}
        self._columns: dict[str, Column] = {}

    def __getitem__(self, attribute: str) -> Column:
        """The name matches in any case and spacing."""
        if attribute not in self._columns:
            self._columns[attribute] = Column.of(self._cells(attribute))
        return self._columns[attribute]

    def _cells(self, attribute: str) -> Sequence[str]:
        raise NotImplementedError

    def members(self, group: Group) -> Ints:
        """The rows in a group, in order."""
        if group.ids:
            rows = np.array(sorted({self.rows[id] for id in group.ids if id in self.rows}), np.int64)
        else:
            rows = np.arange(len(self.ids))
        return rows[self.meets(group.where)[rows]] if group.where else rows

    def meets(self, where: str) -> Flags:
        return np.asarray(self._truth(parse(where)) == 1.0)

    def ranks(self, order: Order | None) -> Floats:
        """Each row's place in an order; NaN where it may come anywhere."""
        if order is None:
            return np.full(len(self.ids), nan)
        column = self[order.by]
        pairs = zip(column.values, column.numbers, strict=True)
        named = {value: number for value, number in pairs if value not in BLANKS}
        if order.values or any(np.isnan(number) for number in named.values()):
            named = {value: place for place, value in enumerate(order.values or sorted(named))}
        ranks = np.array([named.get(value, nan) for value in column.values], np.float64)[column.codes]
        return -ranks if order.descending else ranks

    def _truth(self, condition: Condition) -> Floats:
        """Three-valued logic as in R: 1 is true, 0 is false, and ½ is unknown because a cell is blank."""
        if isinstance(condition, AttributeComparison):
            return self[condition.attribute].truth(condition)
        parts = np.array([self._truth(part) for part in condition.parts])
        if condition.operator == "!":
            return np.asarray(1.0 - parts[0])
        return np.asarray(parts.min(axis=0) if condition.operator == "&" else parts.max(axis=0))


class ItemAttributes(Attributes):
    """An item has its id, its parameters and its own attributes, and takes any it lacks from its passage."""

    def __init__(self, content: Content, items: Sequence[Item]) -> None:
        super().__init__([item.id for item in items])
        self._content, self._items = content, items

    def _cells(self, attribute: str) -> Sequence[str]:
        cells = [value_named(item.attributes, attribute) for item in self._items]
        for name in PARAMETERS:
            is_own = attribute == name and name != "reversed"  # an item made in Python may have such an attribute
            if is_own or (name_key(attribute) == name_key(name) and not any(cells)):
                return [_written(getattr(item, name)) for item in self._items]
        if name_key(attribute) in map(name_key, ID_NAMES) and not any(cells):
            return self.ids
        if passages := self._content.passages:
            inherited = {id: value_named(values, attribute) for id, values in passages.items()}
            names = (value_named(item.attributes, self._content.passage) for item in self._items)
            return [_or(cell, inherited.get(name, "")) for cell, name in zip(cells, names, strict=True)]
        return cells


def _written(parameter: object) -> str:
    """As a bank file has it."""
    return "" if parameter is None else str(int(parameter) if isinstance(parameter, bool) else parameter)


class PassageAttributes(Attributes):
    """A passage has the attributes that the config gives it, and any on which all of its items agree."""

    def __init__(self, content: Content, items: ItemAttributes) -> None:
        names = items[content.passage] if content.passage else Column([""], np.zeros(len(items.ids), np.int64))
        super().__init__([name for name in names.values if name not in BLANKS])
        self.of_item: Ints = np.array([self.rows.get(name, -1) for name in names.values], np.int64)[names.codes]
        """Each item's passage; −1 for an item that stands alone."""
        self._own: Mapping[str, Mapping[str, str]] = content.passages
        self._items = items

    def _cells(self, attribute: str) -> Sequence[str]:
        column = self._items[attribute]
        agreed: dict[int, str] = {}
        for passage, code in set(zip(self.of_item.tolist(), column.codes.tolist(), strict=True)):
            agreed[passage] = "" if passage in agreed else column.values[code]
        return [_or(value_named(self._own.get(id, {}), attribute), agreed[row]) for row, id in enumerate(self.ids)]


def _or(own: str, inherited: str) -> str:
    return (inherited or own) if own in BLANKS else own


def _number(text: str) -> float:
    try:
        return number if isfinite(number := float(text)) else nan
    except ValueError:
        return nan
