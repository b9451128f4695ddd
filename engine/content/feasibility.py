"""Whether a bank can meet its content rules and its exposure cap, and if not, which rules are to blame."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from difflib import get_close_matches
from math import inf
from time import monotonic

import numpy as np

from tempocat.bank.items import Item, Status
from tempocat.compiled import Floats
from tempocat.engine.content.attributes import BLANKS, ID_NAMES, PARAMETERS, Attributes, ItemAttributes
from tempocat.engine.content.blueprint import TOLERANCE, Blueprint
from tempocat.engine.content.conditions import comparisons, parse
from tempocat.engine.content.planning import best_plan
from tempocat.engine.content.rules import Content, CountRule, Group
from tempocat.engine.content.solver import OutOfTimeError, Programme, Relaxation
from tempocat.tables.names import name_key

SECONDS = 60.0
MOST_NAMED = 12
_ASKS = {"enemies": "at most one of ", "include": "all of ", "exclude": "none of ", "all_or_none": "all or none of "}

Demand = list[int]
"""The rows of one rule, or of one value of its `per`."""


def content_errors(
    content: Content, bank: Sequence[Item], shortest: int, length: int, max_rate: float | None
) -> list[str]:
    """Why tests of `shortest` to `length` items cannot be drawn from the bank's production items; empty if they can."""
    if found := list(dict.fromkeys(_unknown_names(content, bank))):
        return found
    blueprint = Blueprint(content, [item for item in bank if item.status is Status.PRODUCTION], shortest, length)
    if blueprint.size < blueprint.shortest or (content != Content() and blueprint.size < length):
        return [f"the bank is too thin: it has {blueprint.size} production items, and stop.max_items is {length}"]
    try:
        error = _content_error(blueprint, monotonic() + SECONDS)
    except OutOfTimeError:
        error = f"no test that meets every content rule was found in {SECONDS:g} seconds; loosen the exact counts"
    if max_rate and not error:
        error = _exposure_error(blueprint, max_rate, blueprint.shortest)
    return [error] if error else []


def content_warnings(blueprint: Blueprint, max_rate: float) -> list[str]:
    """Rules that can be met but are probably not what was meant. The blueprint must have no `content_errors`."""
    tables = {"items": blueprint.items, "passages": blueprint.passages}
    written = blueprint.content.model_copy(update={"shares": {}}).rules()
    found = [f"{rule.name} matches nothing: {rule}" for _, rule in written if not len(tables[rule.of].members(rule))]
    if blueprint.size < blueprint.length:
        found.append(f"tests end after the bank's {blueprint.size} production items, short of stop.max_items")
    elif (
        max_rate < 1
        and blueprint.shortest < blueprint.length
        and _exposure_error(blueprint, max_rate, blueprint.length)
    ):
        found.append("exposure.max_rate cannot be held if most tests run to stop.max_items; simulate to see if they do")
    return found


def _unknown_names(content: Content, bank: Sequence[Item]) -> Iterator[str]:
    items = ItemAttributes(content, bank)
    known = {*ID_NAMES, *PARAMETERS}.union(*(item.attributes for item in bank), *content.passages.values())
    used = [("content.passage", content.passage)]
    used += [(f"content.{key}", order.by) for key in ("order", "passage_order") if (order := getattr(content, key))]
    for kind, rule in content.rules():
        tests = list(comparisons(parse(rule.where))) if rule.where else []
        total = rule.sum if isinstance(rule, CountRule) else ""
        used += [(rule.name, name) for name in (rule.per != "passage" and rule.per, total) if name]
        used += [(rule.name, test.attribute) for test in tests]
        for name in filter(None, [total, *(test.attribute for test in tests if test.operator[0] in "<>")]):
            yield from _not_numeric(rule, name, items)
        yield from _unknown_ids(kind == "include", rule, content, bank, items)
    keys = set(map(name_key, known))
    for rule_name, name in used:
        if name and name_key(name) not in keys:
            spellings = {attribute.lower(): attribute for attribute in sorted(known)}
            hint = "".join(
                f"; did you mean {spellings[near]!r}?" for near in get_close_matches(name.lower(), spellings, 1)
            )
            hint = hint or ". If another file holds the items' attributes, name it as bank_format.attributes_file"
            yield f"{rule_name} uses the attribute {name!r}, which the bank does not have{hint}"


def _not_numeric(rule: Group, attribute: str, items: Attributes) -> Iterator[str]:
    column = items[attribute]
    words = [column.values[at] for at in np.flatnonzero(np.isnan(column.numbers)) if column.values[at] not in BLANKS]
    if words:
        yield f"{rule.name} needs {attribute} to be a number, but the bank has the value {words[0]!r}"


def _unknown_ids(needed: bool, rule: Group, content: Content, bank: Sequence[Item], items: Attributes) -> Iterator[str]:
    if rule.of == "passages":
        names = items[content.passage].values
        yield from (f"{rule.name} names the passage {id!r}, which has no items" for id in rule.ids if id not in names)
        return
    for id in rule.ids:
        if id not in items.rows:
            yield f"{rule.name} names the item {id!r}, which the bank does not have"
        elif needed and (status := bank[items.rows[id]].status) is not Status.PRODUCTION:
            yield f"{rule.name} includes the item {id!r}, whose status is {status}"


def _content_error(blueprint: Blueprint, deadline: float) -> str | None:
    limits = blueprint.limits(blueprint.length)
    once = np.ones(blueprint.width)

    def possible(demands: list[Demand], most: Floats = once) -> bool:
        programme = _programme(blueprint, demands, limits, most)
        if not Relaxation(programme).solve():
            return False
        quickly = best_plan(programme, blueprint.size, None, -inf)[0]
        return quickly is not None or programme.any_solution(deadline) is not None

    if possible(_demands(blueprint)):
        return None
    culprits = _irreducible([], _demands(blueprint), possible)
    copies = np.where(np.arange(blueprint.width) < blueprint.size, blueprint.length, 1.0)
    if len(culprits) == 1 or possible(culprits, copies):
        return "the bank is too thin for:" + _listed(blueprint, culprits)
    return "these rules conflict; without any one of them, the others could be met:" + _listed(blueprint, culprits)


def _exposure_error(blueprint: Blueprint, max_rate: float, shortest: int) -> str | None:
    """The items' exposure rates are a mean of valid tests, so they must meet the rules as a fractional test."""
    limits = blueprint.limits(shortest)[0], blueprint.limits(blueprint.length)[1]
    exempt = blueprint.required() | (np.arange(blueprint.width) >= blueprint.size)

    def relaxation(demands: list[Demand], rates: float | Floats) -> Relaxation:
        return Relaxation(_programme(blueprint, demands, limits, np.where(exempt, 1.0, rates)))

    demands = _demands(blueprint)
    if relaxation(demands, max_rate).solve():
        return None
    lowest = bisect_left(range(1000), True, key=lambda step: relaxation(demands, step / 1000).solve()) / 1000
    culprits = _listed(blueprint, _irreducible([], demands, lambda some: relaxation(some, max_rate).solve()))
    verdict = f"the bank is too thin for exposure.max_rate = {max_rate:g}. No cap under {lowest:g} can be held, given:"
    if lowest == 1 and (uncapped := relaxation(demands, 1.0)).solve():
        suspects = np.flatnonzero((uncapped.x > 1 - TOLERANCE) & ~exempt).tolist()
        forced = [blueprint.items.ids[item] for item in suspects if not relaxation(demands, 1.0).solve_with(item, 0)]
        if 0 < len(forced) <= MOST_NAMED:
            culprits += (
                f"\nEvery test must hold {', '.join(forced)}. An item in content.include is exempt from the cap."
            )
    return verdict + culprits


def _demands(blueprint: Blueprint) -> list[Demand]:
    demands: dict[tuple[Group, str], Demand] = {}
    for number, row in enumerate(blueprint.rows):
        if row.rule is not None:
            demands.setdefault((row.rule, row.part), []).append(number)
    return list(demands.values())


def _programme(blueprint: Blueprint, demands: list[Demand], limits: tuple[Floats, Floats], most: Floats) -> Programme:
    rows = [number for number, row in enumerate(blueprint.rows) if row.rule is None]
    rows += [number for demand in demands for number in demand]
    return Programme(blueprint.matrix[rows], limits[0][rows], limits[1][rows], np.zeros(blueprint.width), most)


def _irreducible(kept: list[Demand], suspects: list[Demand], possible: Callable[[list[Demand]], bool]) -> list[Demand]:
    """A minimal part of `suspects` that is impossible together with `kept`: QuickXplain (Junker, 2004)."""
    if kept and not possible(kept):
        return []
    if len(suspects) == 1:
        return suspects
    first = suspects[: len(suspects) // 2]
    second = suspects[len(suspects) // 2 :]
    from_second = _irreducible(kept + first, second, possible)
    return _irreducible(kept + from_second, first, possible) + from_second


def _listed(blueprint: Blueprint, demands: list[Demand]) -> str:
    lines = []
    for demand in demands[:MOST_NAMED]:
        rows = [blueprint.rows[number] for number in demand]
        rule = rows[0].rule
        assert rule is not None
        columns = np.unique(np.concatenate([row.columns for row in rows]))
        matching = np.count_nonzero((columns < blueprint.size) == (rule.of == "items"))
        part = f", for {rows[0].part}" if rows[0].part else ""
        asked = f"{_ASKS.get(rows[0].kind, '')}{rule}{part}"
        lines.append(f"\n  {rule.name}: {asked}" + f" (the bank has {matching})" * isinstance(rule, CountRule))
    return "".join(lines) + f"\n  and {len(demands) - MOST_NAMED} more" * (len(demands) > MOST_NAMED)
