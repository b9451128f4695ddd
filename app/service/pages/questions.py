"""Items as the test page shows and marks them, from the bank's columns that docs/pages.md lists."""

import re
from collections.abc import Sequence
from pathlib import Path
from statistics import mode
from typing import Literal, NamedTuple

from tempocat.bank.items import MAX_CATEGORIES, Item
from tempocat.engine.session.arguments import MAX_TEXT
from tempocat.engine.versions.history import VersionHistory
from tempocat.service.pages import pictures
from tempocat.tables.names import value_named

Scoring = Literal["signed", "unsigned", "accuracy", "rating"]
"""Whether the time that is left is won or lost, only won, or does not count; or no answer is right or wrong."""


class Form(NamedTuple):
    """What the page says of a whole bank version. If it were said item by item, pretest items would stand out."""

    scoring: Scoring
    timed: bool
    usual_limit: float | None
    """The commonest time limit, if every scored item has one."""
    most_questions: int
    faulty: list[Item]
    """The items that the page could not show when this was made."""

    def limit_of(self, item: Item) -> float | None:
        """The limit on the page: a pretest item has a clock if all the scored ones do, and none if none does."""
        return (item.time_limit or self.usual_limit) if self.timed else None


def cell(item: Item, column: str) -> str:
    return value_named(item.attributes, column)


def options(item: Item) -> list[str]:
    """An item's options, as they are marked and stored."""
    return _listed(item, "options")


def typed_options(item: Item) -> list[str]:
    """An item's options, as they are shown: one of several lines keeps the indentation of its first."""
    parts = _parts(cell(item, "options"))
    shown = []
    for number, part in enumerate(parts):
        indentation = len(part) - len(part.lstrip(" "))
        # One space belongs to the bar if the bar has one before it too, or if it makes the indentation odd.
        is_padded = number and (parts[number - 1].endswith(" ") or indentation % 2)
        typed = part.removeprefix(" " if is_padded else "").lstrip("\r\n").rstrip()
        shown.append(typed if "\n" in part.strip() else part.strip())
    return shown


def option_pictures(item: Item) -> list[str]:
    return _listed(item, "option_pictures")


def is_rating(item: Item) -> bool:
    """Whether its options are its categories, from the lowest, as in a Likert item."""
    return item.categories > 2 or (item.is_partial_credit and not cell(item, "key"))


def is_right(item: Item, option: str) -> bool:
    return option in _listed(item, "key")


def mark(item: Item, option: int) -> bool | int:
    """Mark the option that was picked: the result is what `SessionManager.respond` takes as `correct`."""
    return option if is_rating(item) else is_right(item, options(item)[option])


def page_error(item: Item, folder: Path | None = None) -> str | None:
    """Why the page cannot show and mark this item, with the pictures in `folder`."""
    needed = ["prompt", "options"] if is_rating(item) else ["prompt", "options", "key"]
    if absent := [column for column in needed if not cell(item, column)]:
        return f"it has no {' and no '.join(absent)}"
    offered = options(item)
    pictured = option_pictures(item)
    if not 2 <= len(offered) <= MAX_CATEGORIES or len(set(offered)) < len(offered) or not all(offered):
        return f"it needs 2 to {MAX_CATEGORIES} different options, with | between them"
    if max(map(len, offered)) > MAX_TEXT:
        return f"an option is longer than {MAX_TEXT} characters"
    if is_rating(item) and (len(offered) != item.categories or cell(item, "key")):
        return f"it has {item.categories} categories, so it needs an option for each, from the lowest, and no key"
    if not set(_listed(item, "key")) <= set(offered):
        return "its key is not the text of one of its options"
    if pictured and len(pictured) != len(offered):
        return f"it has {len(offered)} options and {len(pictured)} option_pictures"
    return pictures.picture_error(folder, [*pictured, name] if (name := cell(item, "picture")) else pictured)


def form_of(version_history: VersionHistory, version: int, folder: Path | None) -> Form:
    pool = version_history.pool
    config = version_history.configs[version]
    scored, tried = ([pool.revisions[n] for n in pool.having(role, version)] for role in ("production", "pretest"))
    items = scored or tried
    limits = [item.time_limit for item in items]
    pretested = min(config.pretest.per_session, len(tried)) if scored else 0
    return Form(
        scoring=_scoring(items),
        timed=any(limits),
        usual_limit=mode(limits) if limits and all(limits) else None,
        most_questions=min(config.stop.max_items, len(items)) + pretested,
        faulty=[item for item in scored + tried if page_error(item, folder)],
    )


def _scoring(items: Sequence[Item]) -> Scoring:
    timed = [item for item in items if item.scored_on_time]
    if not timed:
        return "rating" if all(map(is_rating, items)) else "accuracy"
    return "unsigned" if all(item.credits and min(item.credits) >= 0 for item in timed) else "signed"


def _listed(item: Item, column: str) -> list[str]:
    return [part.strip() for part in _parts(cell(item, column))]


def _parts(text: str) -> list[str]:
    """Split a cell into its entries. A bar separates them, and a backslash before a bar keeps it within one."""
    return [part.replace(r"\|", "|") for part in re.split(r"(?<!\\)\|", text)] if text else []
