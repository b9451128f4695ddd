"""Items as the test page shows them, from the bank's columns `prompt`, `options`, `key` and, optionally, `text`."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from tempocat.bank.items import Item
from tempocat.engine.arguments import MAX_TEXT
from tempocat.engine.catalogue import Catalogue
from tempocat.errors import ConflictError

Scoring = Literal["signed", "unsigned", "accuracy"]
"""Whether the time that is left is won or lost, only won, or does not count."""

_MOST_OPTIONS = 9  # one for each digit on the keyboard


class Form(NamedTuple):
    """What holds for a whole bank version. Told item by item, it would set pretest items apart."""

    scoring: Scoring
    timed: bool
    most_questions: int
    faults: list[str]
    """Why the page cannot give this test."""


def options(item: Item) -> list[str]:
    return _listed(item, "options")


def is_right(item: Item, option: str) -> bool:
    return option in _listed(item, "key")


def fault(item: Item) -> str | None:
    """Why the page cannot show and mark this item."""
    if absent := [column for column in ("prompt", "options", "key") if not item.attributes.get(column)]:
        return f"it has no {' and no '.join(absent)}"
    if item.categories != 2:
        return "it gives partial credit, and the page marks right or wrong"
    offered = options(item)
    if not 2 <= len(offered) <= _MOST_OPTIONS or len(set(offered)) < len(offered) or not all(offered):
        return f"it needs 2 to {_MOST_OPTIONS} different options, with | between them"
    if max(map(len, offered)) > MAX_TEXT:
        return f"an option is longer than {MAX_TEXT} characters"
    if not set(_listed(item, "key")) <= set(offered):
        return "its key is not the text of one of its options"
    return None


def form_of(catalogue: Catalogue, version: int) -> Form:
    pool, config = catalogue.pool, catalogue.configs[version]
    scored, tried = ([pool.revisions[n] for n in pool.having(role, version)] for role in ("production", "pretest"))
    items = scored or tried
    pretested = min(config.pretest.per_session, len(tried)) if scored else 0
    return Form(
        _scoring(items),
        any(item.time_limit for item in items),
        min(config.stop.max_items, len(items)) + pretested,
        [f"item {item.id!r}: {cause}" for item in scored + tried if (cause := fault(item))],
    )


def check_form(form: Form) -> None:
    if form.faults:
        others = f" ({len(form.faults) - 1} more have faults too)" * (len(form.faults) > 1)
        raise ConflictError(f"the test page cannot show {form.faults[0]}{others}")


def _scoring(items: Sequence[Item]) -> Scoring:
    timed = [item for item in items if item.scored_on_time]
    if not timed:
        return "accuracy"
    return "unsigned" if all(item.credits and min(item.credits) >= 0 for item in timed) else "signed"


def _listed(item: Item, column: str) -> list[str]:
    r"""A bar parts the entries, and \| is a bar within one."""
    parts = re.split(r"(?<!\\)\|", str(item.attributes[column]))
    return [part.replace(r"\|", "|").strip() for part in parts]
