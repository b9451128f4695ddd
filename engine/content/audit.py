"""Count the rules that delivered tests break.

This is the check on selection, so it takes only the rules as the config states them and works everything else out
again, in plain Python. Keep it from importing anything that selection uses to match, count or order items.
"""

import operator
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from math import isfinite

from tempocat.bank.items import Item, Status
from tempocat.engine.content.conditions import Combination, Condition, parse
from tempocat.engine.content.rules import Content, CountRule, Group, Kind, Order
from tempocat.tables.names import id_key, name_key, value_named

Cells = Mapping[str, str]
_SLACK = 1e-6


class ContentAudit:
    """Judges tests drawn from `bank`. Rules that name "every" item or value mean those in production there."""

    def __init__(self, content: Content, bank: Sequence[Item]) -> None:
        self._content = content
        items = {item.id: _item_cells(content, item) for item in bank}
        self._passage = {
            id: value_named(cells, content.passage) for id, cells in items.items() if not _blank(cells, content.passage)
        }
        self._in_use = {"items": {item.id for item in bank if item.status is Status.PRODUCTION}}
        sets = defaultdict(list)
        for id in self._in_use["items"] & self._passage.keys():
            sets[self._passage[id]].append(items[id])
        self._in_use["passages"] = set(sets)
        passages = {id: _overlaid(_common(members), content.passages.get(id, {})) for id, members in sets.items()}
        self._cells = {"items": items, "passages": passages}
        self._rules = [(kind, rule, self._parts(rule)) for kind, rule in content.rules()]
        self._item_places = self._places(content.order, "items")
        self._passage_places = self._places(content.passage_order, "passages")

    def violations(self, test: Sequence[str]) -> list[str]:
        """The name of each rule that is broken by a test's scored items, given as ids in the order of delivery."""
        given = {"items": set(test), "passages": {self._passage[id] for id in test if id in self._passage}}
        broken = ["no item twice"] * (len(given["items"]) < len(test))
        for kind, rule, parts in self._rules:
            for part in sorted(given["passages"]) if rule.per == "passage" else parts:
                members = parts.get(part, set())
                if not self._kept(kind, rule, members, members & given[rule.of], len(test)):
                    broken.append(f"{rule.name} ({part})" if part else rule.name)
        return broken + list(self._sequence_violations(test))

    def counts(self, test: Sequence[str]) -> Iterator[tuple[str, CountRule, int]]:
        """Each rule that counts a whole test's items, named as by `violations`, with how many of them the test has."""
        given = set(test)
        for _, rule, parts in self._rules:
            if isinstance(rule, CountRule) and rule.of == "items" and rule.per != "passage" and not rule.sum:
                for part, members in parts.items():
                    yield f"{rule.name} ({part})" if part else rule.name, rule, len(members & given)

    def _parts(self, rule: Group) -> dict[str, set[str]]:
        table = self._cells[rule.of]
        listed = table.keys() & set(rule.ids) if rule.ids else table.keys()
        members = {id for id in listed if not rule.where or _meets(parse(rule.where), table[id])}
        if not rule.per:
            return {"": members}
        parts = defaultdict(set)
        for id in sorted(members):
            parts[self._passage.get(id) if rule.per == "passage" else value_named(table[id], rule.per)].add(id)
        return {value: ids for value, ids in parts.items() if value and value != "NA" and ids & self._in_use[rule.of]}

    def _kept(self, kind: Kind, rule: Group, members: set[str], given: set[str], length: int) -> bool:
        if isinstance(rule, CountRule):
            weights = (_number(value_named(self._cells[rule.of][id], rule.sum)) or 0.0 for id in given)
            return _within(rule, sum(weights) if rule.sum else len(given), length)
        if kind in ("enemies", "exclude"):
            return len(given) <= (kind == "enemies")
        wanted = members & self._in_use[rule.of]
        if kind == "include":
            return wanted <= given
        return not given or (members if rule.ids and not rule.per else wanted) <= given

    def _sequence_violations(self, test: Sequence[str]) -> Iterator[str]:
        runs = [passage for passage, _ in groupby(self._passage.get(id) for id in test) if passage]
        if len(runs) > len(set(runs)):
            yield "a passage's items together"
        if _falls(runs, self._passage_places):
            yield "content.passage_order"
        for passage in {self._passage.get(id) for id in test}:
            if _falls([id for id in test if self._passage.get(id) == passage], self._item_places):
                yield "content.order"

    def _places(self, order: Order | None, of: str) -> dict[str, float]:
        if order is None:
            return {}
        values = {id: value_named(cells, order.by) for id, cells in self._cells[of].items()}
        places = {value: _number(value) for value in values.values() if value not in ("", "NA")}
        if order.values or None in places.values():
            places = {value: float(place) for place, value in enumerate(order.values or sorted(places))}
        sign = -1 if order.descending else 1
        return {id: sign * place for id, value in values.items() if (place := places.get(value)) is not None}


def _item_cells(content: Content, item: Item) -> dict[str, str]:
    parameters = {name: getattr(item, name) for name in ("discrimination", "difficulty", "time_limit", "model")}
    own = {**item.attributes, **{name: str(value) for name, value in parameters.items() if value is not None}}
    inherited = content.passages.get(value_named(item.attributes, content.passage), {})
    return _overlaid(_overlaid({"item": item.id, "ID": item.id}, inherited), own)


def _overlaid(under: Cells, over: Cells) -> dict[str, str]:
    """Both, where a value of `over` hides one that `under` has for the same name in any case."""
    top = {name: value for name, value in over.items() if value not in ("", "NA") or not value_named(under, name)}
    hidden = set(map(name_key, top))
    return top | {name: value for name, value in under.items() if name_key(name) not in hidden}


def _common(items: list[dict[str, str]]) -> dict[str, str]:
    return {name: value for name, value in items[0].items() if all(value_named(item, name) == value for item in items)}


def _blank(cells: Cells, attribute: str) -> bool:
    return value_named(cells, attribute) in ("", "NA")


def _number(text: str) -> float | None:
    try:
        return float(text) if isfinite(float(text)) else None
    except ValueError:
        return None


def _meets(condition: Condition, cells: Cells) -> bool | None:
    """None is R's NA."""
    if isinstance(condition, Combination):
        answers = [_meets(part, cells) for part in condition.parts]
        if condition.operator == "!":
            return None if answers[0] is None else not answers[0]
        decisive = condition.operator == "|"
        return decisive if decisive in answers else None if None in answers else not decisive
    text = value_named(cells, condition.attribute)
    if condition.operator == "is.na":
        return _blank(cells, condition.attribute)
    if condition.operator in ("==", "%in%"):
        texts = [id_key(value) for value in condition.values if isinstance(value, str)]
        found = id_key(text) in texts or _number(text) in condition.values
        return None if condition.operator == "==" and not found and text in ("", "NA") else found
    compare = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}[condition.operator]
    return None if (number := _number(text)) is None else bool(compare(number, float(condition.values[0])))


def _within(rule: CountRule, total: float, length: int) -> bool:
    floors = [rule.exactly, rule.min, rule.min_share and rule.min_share * length]
    ceilings = [rule.exactly, rule.max, rule.max_share and rule.max_share * length]
    return (
        all(floor is None or total >= floor - _SLACK for floor in floors)
        and all(ceiling is None or total <= ceiling + _SLACK for ceiling in ceilings)
        and (rule.share is None or abs(total - rule.share * length) < 1 - _SLACK)
    )


def _falls(ids: Sequence[str], places: Mapping[str, float]) -> bool:
    sequence = [places[id] for id in ids if id in places]
    return sequence != sorted(sequence)
