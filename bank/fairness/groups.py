"""Reading which group each person belongs to."""

import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tempocat.bank.fairness.sample import FOCAL, NEITHER, REFERENCE
from tempocat.bank.files.formats import ResponseFormat
from tempocat.bank.files.responses.layouts import find_column
from tempocat.compiled import Ints
from tempocat.errors import DataError
from tempocat.latency.labels import labels
from tempocat.tables import Table
from tempocat.tables.names import id_key
from tempocat.tables.table import unnamed

log = logging.getLogger(__name__)

_MOST_LISTED = 12


class Contrast(NamedTuple):
    """The two groups that are compared."""

    name: str
    """What they differ in, such as "language"."""
    focal: str
    reference: str
    """The values, joined by commas if the reference group has several."""
    members: Ints
    """For each person: `FOCAL`, `REFERENCE` or `NEITHER`."""


def group_column(table: Table, name: str) -> str:
    """The column of this name, or the one that an export of results gives such a group."""
    return table.find(f"group_{name}") or table.require(name, hint="Name the groups' column with --group")


def read_groups(table: Table, name: str, options: ResponseFormat, persons: Sequence[str]) -> dict[str, str]:
    """Each person's value in the column `name`, by `id_key`. A table without ids has a row for each of `persons`.

    Raises `DataError` if someone has two values.
    """
    column = group_column(table, name)
    values = labels(table, column)
    named = options.get("person") and table.find(options["person"])
    ids = named or find_column(table, "person", {}) or (unnamed(0) if unnamed(0) in table.columns else None)
    numbered = list(persons) == [str(number + 1) for number in range(len(table))]
    if not (ids or numbered):
        table.require("person", hint="It needs the ids that the responses have, to match people with their groups")
    found: dict[str, str] = {}
    for row, (person, value) in enumerate(zip(table.text(ids) if ids else persons, values, strict=True)):
        if person and value and (earlier := found.setdefault(id_key(person), value)) != value:
            raise table.error(row, column, f"is not the only group of person {person!r}, who also has {earlier!r}")
    return found


def contrast(
    persons: Sequence[str], groups: Mapping[str, str], name: str, focal: object, reference: object = None
) -> Contrast:
    """Compare the `focal` value with the `reference` one, or else with all others. Values match in any case.

    `groups` is as `read_groups` returns it. Raises `DataError` if either group has nobody in it.
    """
    values = [groups.get(id_key(person)) for person in persons]
    present = sorted(set(filter(None, values)))
    if not present:
        raise DataError(
            f"none of the people who responded, such as {persons[0]!r}, has a {name}. Check that the ids are the same"
        )
    focal_values = _matching(present, name, focal)
    others = [value for value in present if value not in focal_values]
    reference_values = others if reference is None else [v for v in _matching(present, name, reference) if v in others]
    if not reference_values:
        raise DataError(f"there is nobody to compare with those whose {name} is {focal_values[0]!r}")
    if unknown := [person for person, value in zip(persons, values, strict=True) if value is None]:
        log.warning("People without a %s are left out: %s, such as %r", name, f"{len(unknown):,}", unknown[0])
    codes = dict.fromkeys(reference_values, REFERENCE) | dict.fromkeys(focal_values, FOCAL)
    members = np.array([codes.get(value or "", NEITHER) for value in values])
    return Contrast(name, focal_values[0], _listed(reference_values), members)


def _matching(present: Sequence[str], name: str, wanted: object) -> list[str]:
    text = id_key(str(wanted)).casefold()
    if found := [value for value in present if value.casefold() in (text, text.removesuffix(".0"))]:
        return found
    raise DataError(f"nobody's {name} is {wanted!r}; the values are {_listed(present)}")


def _listed(values: Sequence[str]) -> str:
    return ", ".join(values[:_MOST_LISTED]) + ", …" * (len(values) > _MOST_LISTED)
