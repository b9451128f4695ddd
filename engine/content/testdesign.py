"""Constraint and passage files in the format of the R package TestDesign (Choi, Lim & van der Linden, 2021)."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from math import isnan
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from tempocat.engine.content.conditions import AttributeComparison, parse
from tempocat.engine.content.rules import Content, CountRule, Group, Order
from tempocat.errors import DataError
from tempocat.tables import Table, read_table

_PASSAGE_COLUMN = "STID"
_UNITS = {"item": "items", "stimulus": "passages", "passage": "passages", "set": "passages", "testlet": "passages"}
_WHOLE_TEST = ("", "NA", "PER TEST", "TEST")
_GROUPS = {
    "enemy": "enemies",
    "mutuallyexclusive": "enemies",
    "xor": "enemies",  # at most one, as TestDesign has it, and not exactly one
    "include": "include",
    "exclude": "exclude",
    "not": "exclude",
    "notinclude": "exclude",
    "allornone": "all_or_none",
    "iif": "all_or_none",
}


def with_files(content: Content, folder: Path) -> Content:
    """`content` with the rules and passage attributes of its files added, and their names dropped."""
    fields = dict(content)
    if content.passages_file:
        table = read_table(folder / content.passages_file)
        key = table.require(content.passage or _PASSAGE_COLUMN, "passage", hint="It holds each passage's id")
        fields["passage"] = content.passage or key
        fields["passages"] = _passages(table, key) | content.passages
    if content.constraints_file:
        _add_constraints(read_table(folder / content.constraints_file), fields)
    if content.passages_file and content.constraints_file:
        _add_passage_lengths(table, fields)
    if not fields["passage"] and Content(**fields).uses_passages:
        fields["passage"] = _PASSAGE_COLUMN
    return Content(**fields | {"passages_file": "", "constraints_file": ""})


def _passages(table: Table, key: str) -> dict[str, dict[str, str]]:
    ids = table.text(key, required=True)
    table.refuse(~ids.is_first_distinct().to_numpy(), key, "is listed twice")
    columns = {column: table.text(column).to_list() for column in table.columns if column != key}
    return {id: {name: cells[row] for name, cells in columns.items() if cells[row]} for row, id in enumerate(ids)}


def _add_passage_lengths(table: Table, fields: dict[str, Any]) -> None:
    """Without a "Per Stimulus" constraint, TestDesign limits each passage's items by its own LB and UB."""
    low, high = table.find("LB"), table.find("UB")
    if not (low and high) or any(rule.per == "passage" for rule in fields["count"]):
        return
    limits = {"min": table.numbers(low, required=True), "max": table.numbers(high, required=True)}
    fault = "differs from the first passage's, and tempocat holds all to one length. Add a Per Stimulus constraint"
    for column, values in zip((low, high), limits.values(), strict=True):
        table.refuse(values != values[0], column, fault)
    with _placed(table, 0):
        fields["count"] += (CountRule(name="LB and UB", per="passage", min=limits["min"][0], max=limits["max"][0]),)


@contextmanager
def _placed(table: Table, row: int) -> Iterator[None]:
    """Turn a `ValueError` into a `DataError` that names the row."""
    try:
        yield
    except ValueError as error:
        cause = error.errors()[0]["msg"].removeprefix("Value error, ") if isinstance(error, ValidationError) else error
        raise DataError(f"{table.place(row)}: {cause}") from None


def _add_constraints(table: Table, fields: dict[str, Any]) -> None:
    def cells(*names: str) -> list[str]:
        column = table.find(*names)
        return table.text(column).fill_null("").to_list() if column else [""] * len(table)

    for column in "TYPE", "WHAT", "CONDITION":
        table.require(column)
    lows, highs = (table.numbers(table.require(column)) for column in ("LB", "UB"))
    names, kinds = cells("CONSTRAINT_ID", "CONSTRAINT"), [re.sub(r"\W", "", kind).lower() for kind in cells("TYPE")]
    rows = list(zip(cells("TYPE"), cells("WHAT"), cells("CONDITION"), cells("ONOFF"), strict=True))
    lengths = {
        _UNITS.get(what.lower()): (lows[row], highs[row])
        for row, (_, what, condition, switch) in enumerate(rows)
        if kinds[row] in ("number", "count") and condition.upper() in _WHOLE_TEST and switch.upper() != "OFF"
    }
    for row, (kind, what, condition, switch) in enumerate(rows):
        with _placed(table, row):
            if switch.upper() not in ("", "NA", "ON", "OFF"):
                raise ValueError(f"ONOFF is {switch!r}, not ON, OFF or blank")
            if switch.upper() == "OFF":
                continue
            if not (units := _UNITS.get(what.lower())):
                raise ValueError(f"WHAT is {what!r}, not Item or Stimulus")
            low, high = lows[row], highs[row]
            if kinds[row] in ("average", "mean"):
                kind, (low, high) = "sum", _as_totals(low, high, lengths.get(units), units)
            limits = {key: limit for key, limit in [("min", low), ("max", high)] if not isnan(limit)}
            _add_rule(fields, kind, condition, limits, name=names[row] or f"constraint {row + 1}", of=units)


def _as_totals(low: float, high: float, length: tuple[float, float] | None, units: str) -> tuple[float, float]:
    """An Average's limits as limits on the sum, which hold at any allowed length.

    As in TestDesign, the divisor is the whole test's length, even if a condition picks only some of it.
    """
    if length is None or isnan(sum(length)):
        raise ValueError(f"an Average needs a Number row, with LB, UB and no CONDITION, that says how many {units}")
    fewest, most = length
    if low == high:
        return low * fewest, high * fewest
    return max(low * fewest, low * most), min(high * fewest, high * most)


def _add_rule(fields: dict[str, Any], kind: str, condition: str, limits: dict[str, Any], **group: Any) -> None:
    match re.sub(r"\W", "", kind).lower():
        case "number" | "count":
            fields["count"] += (CountRule(**group, **limits, **_members(condition)),)
        case "sum":
            selected = re.fullmatch(r"([^\[,]*)\[(.*)\]", condition, re.DOTALL)  # WORDS[LEVEL == 1]
            attribute, where = selected.groups() if selected else condition.partition(",")[::2]
            if not attribute:
                raise ValueError("a Sum or an Average needs the attribute to add up as its CONDITION")
            fields["count"] += (CountRule(**group, **limits, sum=attribute.strip(), where=where.strip()),)
        case "order":
            key = "order" if group["of"] == "items" else "passage_order"
            if fields[key]:
                raise ValueError(f"the {group['of']} are already ordered by {fields[key].by}")
            fields[key] = Order(by=condition)
        case known if known in _GROUPS:
            members = _members(condition)
            if not members or ("per" in members and _GROUPS[known] in ("include", "exclude")):
                raise ValueError(f"{kind} needs a CONDITION that picks some {group['of']}")
            fields[_GROUPS[known]] += (Group(**group, **members),)
        case _:
            kinds = "Number, Sum, Average, Order, Enemy, Include, Exclude or AllOrNone"
            raise ValueError(f"TYPE is {kind!r}, not {kinds}")


def _members(condition: str) -> dict[str, Any]:
    """A CONDITION is blank, "Per Test", "Per Stimulus", an attribute (each of its values in turn) or an expression."""
    if condition.upper() in _WHOLE_TEST:
        return {}
    if re.fullmatch(r"per (stimulus|passage|set|testlet)", condition, re.IGNORECASE):
        return {"per": "passage"}
    if re.fullmatch(r"[\w.]*", condition):
        return {"per": condition}
    match parse(condition):
        case AttributeComparison("ID" | "id" | "Id", "%in%" | "==", ids) if all(isinstance(id, str) for id in ids):
            return {"ids": ids}
    return {"where": condition}
