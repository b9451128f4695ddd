"""Constraint and passage files in the format of the R package TestDesign (Choi, Lim & van der Linden, 2021)."""

import re
from math import isnan
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from tempocat.engine.content.conditions import Comparison, parse
from tempocat.engine.content.rules import Content, Count, Group, Order
from tempocat.errors import DataError
from tempocat.tables import Table, read_table

_PASSAGE_COLUMN = "STID"
_UNITS = {"item": "items", "stimulus": "passages", "passage": "passages", "set": "passages", "testlet": "passages"}
_GROUPS = {
    "enemy": "enemies",
    "mutuallyexclusive": "enemies",
    "include": "include",
    "exclude": "exclude",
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
    if not fields["passage"] and Content(**fields).uses_passages:
        fields["passage"] = _PASSAGE_COLUMN
    return Content(**fields | {"passages_file": "", "constraints_file": ""})


def _passages(table: Table, key: str) -> dict[str, dict[str, str]]:
    ids = table.text(key, required=True)
    table.refuse(~ids.is_first_distinct().to_numpy(), key, "is listed twice")
    columns = {column: table.text(column).to_list() for column in table.columns if column != key}
    return {id: {name: cells[row] for name, cells in columns.items() if cells[row]} for row, id in enumerate(ids)}


def _add_constraints(table: Table, fields: dict[str, Any]) -> None:
    def cells(*names: str) -> list[str]:
        column = table.find(*names)
        return table.text(column).fill_null("").to_list() if column else [""] * len(table)

    for column in "TYPE", "WHAT", "CONDITION":
        table.require(column)
    lows, highs = (table.numbers(table.require(column)) for column in ("LB", "UB"))
    rows = zip(cells("CONSTRAINT_ID", "CONSTRAINT"), cells("TYPE"), cells("WHAT"), cells("CONDITION"), strict=True)
    for row, ((name, kind, what, condition), switch) in enumerate(zip(rows, cells("ONOFF"), strict=True)):
        try:
            if switch.upper() not in ("", "NA", "ON", "OFF"):
                raise ValueError(f"ONOFF is {switch!r}, not ON, OFF or blank")
            if switch.upper() == "OFF":
                continue
            if what.lower() not in _UNITS:
                raise ValueError(f"WHAT is {what!r}, not Item or Stimulus")
            limits = {key: limit for key, limit in [("min", lows[row]), ("max", highs[row])] if not isnan(limit)}
            _add_rule(fields, kind, condition, limits, name=name or f"constraint {row + 1}", of=_UNITS[what.lower()])
        except ValueError as error:
            cause = (
                error.errors()[0]["msg"].removeprefix("Value error, ") if isinstance(error, ValidationError) else error
            )
            raise DataError(f"{table.place(row)}: {cause}") from None


def _add_rule(fields: dict[str, Any], kind: str, condition: str, limits: dict[str, Any], **group: Any) -> None:
    match re.sub(r"\W", "", kind).lower():
        case "number" | "count":
            fields["count"] += (Count(**group, **limits, **_members(condition)),)
        case "sum":
            attribute, _, where = condition.partition(",")
            if not attribute:
                raise ValueError("a Sum needs the attribute to add up as its CONDITION")
            fields["count"] += (Count(**group, **limits, sum=attribute.strip(), where=where.strip()),)
        case "order":
            key = "order" if group["of"] == "items" else "passage_order"
            if fields[key]:
                raise ValueError(f"the {group['of']} are already ordered by {fields[key].by}")
            fields[key] = Order(by=condition)
        case known if known in _GROUPS:
            members = _members(condition)
            if not condition or ("per" in members and known in ("include", "exclude")):
                raise ValueError(f"{kind} needs a CONDITION that picks some {group['of']}")
            fields[_GROUPS[known]] += (Group(**group, **members),)
        case _:
            raise ValueError(f"TYPE is {kind!r}, not Number, Sum, Order, Enemy, Include, Exclude or AllOrNone")


def _members(condition: str) -> dict[str, Any]:
    """A CONDITION is blank, "Per Stimulus", a bare attribute (each of its values in turn) or an expression."""
    if re.fullmatch(r"per (stimulus|passage|set|testlet)", condition, re.IGNORECASE):
        return {"per": "passage"}
    if re.fullmatch(r"[\w.]*", condition):
        return {"per": condition}
    match parse(condition):
        case Comparison("ID", "%in%" | "==", ids) if all(isinstance(id, str) for id in ids):
            return {"ids": ids}
    return {"where": condition}
