"""The content rules that apply to pretest items: enemies, exclusions and passages. Counts and orders do not.

A pretest item never makes a test miss its blueprint: it is not served if it is the enemy of an item in the plan.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tempocat.bank.items import Item
from tempocat.compiled import Flags, Ints
from tempocat.engine.content.blueprint import Blueprint
from tempocat.engine.content.enemies import Enemies, mark_all_enemies
from tempocat.engine.content.rules import Content


class PretestChoice(NamedTuple):
    items: Flags
    """The pretest items that may come next."""
    at_once: bool
    """A passage of pretest items has begun, so the rest of it cannot wait."""


class PretestRules:
    """Items have places through the `scored` ones and then the `pretest` ones. `shown` lists both kinds, in order.

    `numbers` gives each place's item number in the pool.
    """

    def __init__(self, content: Content, scored: Sequence[Item], pretest: Sequence[Item], numbers: Ints) -> None:
        new = {item.id for item in pretest}
        enemies = tuple(
            rule
            for kind, rule in content.rules()
            if kind == "enemies" and not (rule.of == "items" and rule.ids and new.isdisjoint(rule.ids))
        )
        kept = ("exclude", "passage", "passages")
        rules = Content.model_construct(enemies=enemies, **{key: getattr(content, key) for key in kept})
        self._blueprint = blueprint = Blueprint(rules, [*scored, *pretest], 1, 1)
        self._passage = blueprint.passages.of_item
        self._pretest = np.arange(blueprint.size) >= len(scored)
        self._new_passage = (self._passage >= 0) & ~np.isin(self._passage, self._passage[: len(scored)])
        self._numbers = numbers
        self.enemies = self._compiled([row.columns for row in blueprint.rows if row.kind == "enemies"])
        """The groups that hold a pretest item, by the items' `numbers`."""
        excluded = np.zeros(blueprint.width, np.bool_)
        for row in blueprint.rows:
            if row.kind == "exclude":
                excluded[row.columns] = True
        self._usable = self._pretest & ~self._by_item(excluded)
        self.needs_python = bool(blueprint.passages.ids or (self._usable != self._pretest).any())
        """Whether any rule but `enemies` affects these pretest items."""

    def threatened(self) -> Flags:
        """The scored items that a pretest item could rule out."""
        return self._enemies(np.flatnonzero(self._pretest))[~self._pretest]

    def left_behind(self, shown: Ints) -> Flags:
        """The items of each passage that has been left."""
        left = np.setdiff1d(self._passage[shown], [-1, *self._passage[shown[-1:]]])
        return np.isin(self._passage, left)

    def choices(self, shown: Ints, plan: Ints) -> PretestChoice:
        """A pretest item of a scored passage comes while that passage is shown. Any other comes between passages."""
        usable = self._usable & ~self.left_behind(shown) & ~self._enemies(np.append(shown, plan))
        usable[shown] = False
        present = self._passage[shown[-1]] if len(shown) else -1
        within = usable & (self._passage == present) & (present >= 0)
        at_once = bool((within & self._new_passage).any())
        if at_once or (present >= 0 and present in self._passage[plan]):
            return PretestChoice(within, at_once)
        return PretestChoice(within | (usable & (self._new_passage | (self._passage < 0))), False)

    def _enemies(self, items: Ints) -> Flags:
        marks = np.zeros(self._numbers.max() + 1, np.int8)
        mark_all_enemies(self.enemies, self._numbers[items], marks, 1)
        return np.asarray(marks[self._numbers] > 0)

    def _compiled(self, groups: list[Ints]) -> Enemies:
        """Those of these groups of columns that hold a pretest item, with each passage spelt out as its items."""
        blueprint = self._blueprint
        columns = np.concatenate([np.zeros(0, np.int64), *groups])
        group = np.repeat(np.arange(len(groups)), [len(each) for each in groups])
        touched = blueprint.columns(np.flatnonzero(self._pretest)) > 0
        kept = np.isin(group, group[touched[columns]])
        group, columns = group[kept], columns[kept]
        items = columns
        if (columns >= blueprint.size).any():
            parts = [
                [column] if column < blueprint.size else np.flatnonzero(self._passage == column - blueprint.size)
                for column in columns
            ]
            sizes = [len(part) for part in parts]
            group, columns, items = np.repeat(group, sizes), np.repeat(columns, sizes), np.concatenate(parts)
        return Enemies.of(group, columns, self._numbers[items])

    def _by_item(self, columns: Flags) -> Flags:
        """The items that are marked, or whose passage is."""
        size = self._blueprint.size
        return np.asarray(columns[:size] | np.append(columns[size:], False)[self._passage])
