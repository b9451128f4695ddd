"""Matching the items that responses name with those of a bank."""

import logging
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import pairwise

from tempocat.bank.files.formats import ResponseFormat
from tempocat.errors import DataError
from tempocat.tables.names import id_key, name_key

log = logging.getLogger(__name__)

_NEARLY_ALL = 0.9


class BankIds:
    """A bank's item ids in order; none if responses are read without a bank."""

    def __init__(self, ids: Sequence[str] | None, known_only: bool) -> None:
        self._known_only = known_only
        self.ids = dict.fromkeys(ids or ())
        self._by_key = {id_key(id): id for id in self.ids}
        self._by_letters = {name_key(id): id for id in self.ids}
        self._left_out: set[str] = set()

    def spelling(self, name: str) -> str:
        """The bank's spelling of an id that differs from it only by a no-break space or by Unicode form."""
        return name if name in self.ids else self._by_key.get(id_key(name), name)

    def of_columns(self, names: list[str], source: str, options: ResponseFormat) -> list[str]:
        """The items of a wide table's score columns. Without a header, those are the bank's in order."""
        headerless = options.get("header") is False and bool(self.ids)
        if (options.get("match") or ("position" if headerless else "id")) == "id":
            return self._in_any_case(list(map(self.spelling, names)))
        if not self.ids:
            raise DataError("--match position needs a bank, whose items it matches the columns with")
        if len(names) != len(self.ids):
            raise DataError(
                f"{source} has {len(names):,} columns of scores, and the bank has {len(self.ids):,} items, so they "
                "cannot be matched by position. Name other columns with --person or --ignore"
            )
        columns = [str(n + 1) for n in range(len(names))] if headerless else names
        _refuse_sorted_as_text(columns, list(self.ids), source)
        _check_order(columns, list(self.ids), source, headerless)
        moved = [(name, id) for name, id in zip(names, self.ids, strict=True) if name in self.ids and name != id]
        if moved and not headerless:
            log.warning(
                "%s: --match position reads column %r as item %r, although the bank has an item of the column's name."
                " Leave the option out to match by id",
                source,
                *moved[0],
            )
        return list(self.ids)

    def _in_any_case(self, names: list[str]) -> list[str]:
        """A column's name matches in any case, if that points to one item of the bank that has no column of its own."""
        unmatched = defaultdict(list)
        for id in self.ids.keys() - set(names):
            unmatched[id.casefold()].append(id)
        candidates = [[] if name in self.ids else unmatched[name.casefold()] for name in names]
        return [ids[0] if len(ids) == 1 else name for name, ids in zip(names, candidates, strict=True)]

    def _near_miss(self, names: Iterable[str]) -> str | None:
        """A sentence on the first of these unknown ids that differs from the bank's only in case or punctuation."""
        for name in names:
            if own := self._by_letters.get(name_key(name)):
                return f"{name!r} is not the bank's {own!r}: spell them alike if they are one item"
        return None

    def kept(self, names: list[str], source: str, options: ResponseFormat) -> list[str]:
        """The items to read: all, or under `other_items="ignore"` those that the bank has.

        Otherwise, if only those are allowed, raises `DataError` for any other.
        """
        if options.get("other_items") != "ignore":
            if self._known_only:
                self._refuse_unknown(names)
            return names
        if not self.ids:
            raise DataError("--other-items ignore needs a bank, whose items it keeps")
        others = {name for name in names if self.spelling(name) not in self.ids}
        if others and not self._left_out:
            log.warning("%s: left out items that the bank does not have, such as %r", source, min(others))
        if near_miss := self._near_miss(sorted(others - self._left_out)):
            log.warning("%s: %s", source, near_miss)
        self._left_out |= others
        return [name for name in names if name not in others]

    def _refuse_unknown(self, names: Sequence[str]) -> None:
        if not (unknown := [name for name in names if self.spelling(name) not in self.ids]):
            return
        if near_miss := self._near_miss(unknown):
            advice = near_miss
        elif len(unknown) < len(names):
            advice = "To use the bank's items alone, give --other-items ignore; for a column of ids, --person"
        else:
            advice = "If a wide table's columns are the bank's items in the bank's order, give --match position"
        raise DataError(
            f"the responses name item {unknown[0]!r}, which the bank does not have "
            f"(unknown items: {len(unknown):,}; the bank begins with {next(iter(self.ids))!r}). {advice}"
        )


def _refuse_sorted_as_text(columns: list[str], ids: list[str], source: str) -> None:
    """Refuse a list that was sorted as text unless the other was too.

    A bank's own ids may be in any order, so they are refused only if they count its items.
    """
    of_columns, of_ids = _numbering(columns), _numbering(ids)
    column_at, id_at = _out_of_number_order(columns), _out_of_number_order(ids)
    same_numbers = bool(of_ids) and sorted(of_columns) == sorted(of_ids)
    if column_at == id_at:
        what, place = "", None
    elif column_at is not None:
        what, place = "the columns", column_at
    else:
        counts_items = same_numbers or not of_ids or max(of_ids) - min(of_ids) < len(ids)
        what, place = "the bank's items", id_at if counts_items else None
    if place is not None and not (of_ids and of_columns == of_ids):
        raise DataError(
            f"{source}: --match position reads column {columns[place]!r} as item {ids[place]!r}, since {what} have been"
            " sorted as text. Put them back in the order of their numbers, or if this order is meant, name the columns"
            " by the bank's ids"
        )


def _check_order(columns: list[str], ids: list[str], source: str, headerless: bool) -> None:
    """Refuse columns that have the bank's ids, or the numbers in them, in another order.

    It only warns where the bank's order may well be the form's: without a header, where the columns are a quiz's
    question numbers as Moodle heads them, and where the ids are of several series.
    """
    by_id = _misplaced(columns, ids)
    if not (found := by_id or _misplaced(_numbering(columns), _numbering(ids))):
        return
    place, named = found
    reading = f"{source}: --match position reads column {columns[place]!r} as item {ids[place]!r}"
    is_one_series = len({re.sub(r"\d+", "", id) for id in ids}) == 1
    may_be_question_numbers = not is_one_series or re.match(r"\w+\. \d", columns[0])
    if headerless or (may_be_question_numbers and not by_id):
        log.warning("%s. Check that the two are in the same order", reading)
        return
    remedy = "Leave the option out to match by id, or put" if by_id else "Put"
    raise DataError(
        f"{reading}, though it seems to be item {ids[named]!r}. {remedy} the bank's rows in the order of the columns."
        " If this order is meant, name each column by the id of its item"
    )


def _misplaced(columns: Sequence[Hashable], ids: Sequence[Hashable]) -> tuple[int, int] | None:
    """If the lists have nearly the same labels in another order: a column's place, and that of its label in `ids`.

    A mere shift, as from counting from 0, keeps the order.
    """
    places = {label: place for place, label in enumerate(ids)}
    shared = [(place, places[label]) for place, label in enumerate(columns) if label in places]
    if len(shared) < _NEARLY_ALL * len(ids) or all(one[1] < other[1] for one, other in pairwise(shared)):
        return None
    return next(pair for pair in shared if pair[0] != pair[1])


def _out_of_number_order(names: list[str]) -> int | None:
    """For names that are sorted as text (1, 10, 2), the first place at which the order of their numbers differs."""
    runs = [re.split(r"(\d{1,9})", name) for name in names]
    if names != sorted(names) and runs != sorted(runs):
        return None
    keys = [[int(run) if place % 2 else run for place, run in enumerate(own)] for own in runs]
    return next((place for place, key in enumerate(sorted(keys)) if key != keys[place]), None)


def _numbering(names: list[str]) -> list[int]:
    """The first number in each name that tells them all apart; or none."""
    for numbers in zip(*(map(int, re.findall(r"\d{1,9}", name)) for name in names), strict=False):
        if len(set(numbers)) == len(names):
            return list(numbers)
    return []
