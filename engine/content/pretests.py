"""The content rules that apply to pretest items: enemies, exclusions and passages. Counts and orders do not.

A pretest item never makes a test miss its blueprint: it is not served if it is the enemy of an item in the plan.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tempocat.bank.items import Item
from tempocat.compiled import Flags, Ints
from tempocat.engine.content.blueprint import Blueprint
from tempocat.engine.content.rules import Content


class PretestChoice(NamedTuple):
    items: Flags
    """The pretest items that may come next."""
    at_once: bool
    """A passage of pretest items has begun, so the rest of it cannot wait."""


class PretestRules:
    """Items are numbered through the `scored` ones and then the `pretest` ones. `shown` lists both kinds, in order."""

    def __init__(self, content: Content, scored: Sequence[Item], pretest: Sequence[Item]) -> None:
        kept = ("enemies", "exclude", "passage", "passages")
        rules = Content.model_construct(**{key: getattr(content, key) for key in kept})
        self._blueprint = blueprint = Blueprint(rules, [*scored, *pretest], 1, 1)
        self._passage = blueprint.passages.of_item
        self._pretest = np.arange(blueprint.size) >= len(scored)
        self._new_passage = (self._passage >= 0) & ~np.isin(self._passage, self._passage[: len(scored)])
        touched = blueprint.columns(np.flatnonzero(self._pretest)) > 0
        groups = [row.columns for row in blueprint.rows if row.kind == "enemies" and touched[row.columns].any()]
        self._members = np.concatenate([np.zeros(0, np.int64), *groups])
        self._groups = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
        excluded = np.zeros(blueprint.width, np.bool_)
        for row in blueprint.rows:
            excluded[row.columns] |= row.kind == "exclude"
        self._usable = self._pretest & ~self._by_item(excluded)
        self.apply = bool(groups or blueprint.passages.ids or (self._usable != self._pretest).any())
        """Whether any rule affects these pretest items."""

    def threatened(self) -> Flags:
        """The scored items that a pretest item could rule out."""
        return self._enemies(np.flatnonzero(self._pretest))[~self._pretest]

    def ruled_out(self, shown: Ints) -> Flags:
        """The enemies of what has been shown, and the items of each passage that has been left."""
        left = np.setdiff1d(self._passage[shown], [-1, *self._passage[shown[-1:]]])
        return self._enemies(shown) | np.isin(self._passage, left)

    def choices(self, shown: Ints, plan: Ints) -> PretestChoice:
        """A pretest item of a scored passage comes while that passage is shown. Any other comes between passages."""
        usable = self._usable & ~self.ruled_out(shown) & ~self._enemies(plan)
        usable[shown] = False
        present = self._passage[shown[-1]] if len(shown) else -1
        within = usable & (self._passage == present) & (present >= 0)
        at_once = bool((within & self._new_passage).any())
        if at_once or (present >= 0 and present in self._passage[plan]):
            return PretestChoice(within, at_once)
        return PretestChoice(within | (usable & (self._new_passage | (self._passage < 0))), False)

    def _enemies(self, items: Ints) -> Flags:
        chosen = self._blueprint.columns(items) > 0
        taken = np.isin(self._groups, self._groups[chosen[self._members]])
        enemies = np.zeros(self._blueprint.width, np.bool_)
        enemies[self._members[taken]] = True
        return self._by_item(enemies & ~chosen)

    def _by_item(self, columns: Flags) -> Flags:
        """The items that are marked, or whose passage is."""
        size = self._blueprint.size
        return np.asarray(columns[:size] | np.append(columns[size:], False)[self._passage])
