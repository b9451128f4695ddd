"""The order of delivery: a passage's items come together, a passage is never returned to, and ranks never fall.

Any set of items that are all `still_open` can be delivered by taking one that `may_come_next` at each step.
"""

import numpy as np

from tempocat.compiled import Flags, Ints
from tempocat.engine.content.blueprint import Blueprint


class Sequencer:
    """Item ranks are compared within a passage, and among the items that stand alone. A NaN rank compares with none."""

    def __init__(self, blueprint: Blueprint) -> None:
        self._passage = blueprint.passages.of_item
        self._rank = blueprint.items.ranks(blueprint.content.order)
        self._passage_rank = np.append(blueprint.passages.ranks(blueprint.content.passage_order), np.nan)[self._passage]
        self._slots = len(blueprint.passages.ids) + 1  # the last, at index −1, is for items without a passage

    def still_open(self, given: Ints) -> Flags:
        """The items that could yet be delivered after `given`."""
        reached = np.full(self._slots, -np.inf)
        np.fmax.at(reached, self._passage[given], self._rank[given])
        left = np.zeros(self._slots, np.bool_)
        left[self._passage[given]] = True
        left[self._passage[given[-1:]]] = left[-1] = False
        passed = self._passage_rank < np.fmax.reduce(self._passage_rank[given], initial=-np.inf)
        return np.asarray(~(left[self._passage] | passed | (self._rank < reached[self._passage])))

    def mid_passage(self, plan: Ints, given: Ints) -> bool:
        """Whether the plan has more of the last item's passage."""
        return bool(len(given) and self._passage[given[-1]] >= 0 and self._passage[given[-1]] in self._passage[plan])

    def may_come_next(self, items: Ints, plan: Ints, given: Ints) -> Ints:
        """Those of the open `items` that leave all of `plan` open."""
        if self.mid_passage(plan, given):
            items = items[self._passage[items] == self._passage[given[-1]]]
        first = np.full(self._slots, np.inf)
        np.fmin.at(first, self._passage[plan], self._rank[plan])
        early = self._passage_rank[items] > np.fmin.reduce(self._passage_rank[plan], initial=np.inf)
        return np.asarray(items[~(early | (self._rank[items] > first[self._passage[items]]))])
