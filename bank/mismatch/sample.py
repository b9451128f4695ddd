"""Enough of a file's answers to check it by, and how well the bank explains any reading of them.

A *reading* is an array with the option that each answer stands for, from 0, or `NO_ANSWER`. A *profile* is one
person's answers on one scale. Under each reading, each scale has the normal population that suits it best.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log
from typing import NamedTuple, Self

import numpy as np

from tempocat.bank.ability.patterns import is_scored
from tempocat.bank.items import Item
from tempocat.bank.models import parameters, probability, turned
from tempocat.bank.responses import Responses, without_declined
from tempocat.compiled import Flags, Floats, Ints, Records, kernel

NO_ANSWER = -1
_FEWEST_PERSONS = 5
_ANSWERS_AN_ITEM = 2000
_MOST_ANSWERS = 400_000
_NODES = np.linspace(-1.0, 1.0, 49)
_EM_STEPS = 8
_SLIPS = 0.01  # the share of answers that are given at random, so that no single one says much


class Fit(NamedTuple):
    reading: Ints
    posteriors: Floats
    """Profiles × nodes."""
    log_chances: Floats
    """Of each profile's answers."""


class Forecasts(NamedTuple):
    """For each answer, what the rest of its profile says."""

    ability: Floats
    """The posterior mean, in the nodes' units, less its average among those who answered the item."""
    log_chance: Floats
    """Of the answer as it is read."""
    flipped_log_chance: Floats
    """Of the option that lies as far from the other end."""


@dataclass(frozen=True, slots=True, eq=False)
class Sample:
    """`person`, `item` and `option` have an entry for each answer, in order of profile."""

    items: Sequence[Item]
    table: Records
    """Their `PARAMETERS` rows."""
    scale_names: Sequence[str]
    scales: Ints
    """Of each item."""
    person: Ints
    item: Ints
    option: Ints
    starts: Ints
    """Where each profile's answers start, and then where the last one's end."""
    chances: Floats
    """Items × options × nodes. A last option, with a chance of 1, is `NO_ANSWER`."""

    @classmethod
    def of(cls, responses: Responses, items: Sequence[Item]) -> Self | None:
        """The answers to scored items, from people throughout the file. None if they are too few to tell anything."""
        if len(responses.persons) < _FEWEST_PERSONS:
            return None
        if (wanted := min(_ANSWERS_AN_ITEM * len(items), _MOST_ANSWERS)) < len(responses):
            chosen = np.random.default_rng(0).random(len(responses.persons)) < wanted / len(responses)
            responses = responses.only(chosen[responses.person])
        usable = np.array([is_scored(item) and not item.has_credits for item in items])
        counts = np.array([item.categories for item in items])
        responses = without_declined(responses, items)
        responses = responses.only(usable[responses.item] & (responses.answer < counts[responses.item]))
        responses = responses.only(~_ticked_one_option(responses, items)[responses.person])
        if not len(responses):
            return None
        numbers, item = np.unique(responses.item, return_inverse=True)
        items = [items[number] for number in numbers]
        names, scales = np.unique([each.scale for each in items], return_inverse=True)
        person = np.unique(responses.person, return_inverse=True)[1]
        profile = person * len(names) + scales[item]
        order = profile.argsort(kind="stable")
        starts = np.append(np.unique(profile[order], return_index=True)[1], len(order))
        table, option = parameters(items), responses.answer[order].astype(np.int64)
        return cls(items, table, names.tolist(), scales, person[order], item[order], option, starts, _chances(table))

    @property
    def last_option(self) -> Ints:
        """For each answer, its item's."""
        return np.asarray(self.table["categories"][self.item] - 1, np.int64)

    @property
    def profile_scales(self) -> Ints:
        return self.scales[self.item[self.starts[:-1]]]

    def flipped(self, items: Flags) -> Ints:
        """The reading in which these items' options run the other way."""
        return np.where(items[self.item], self.last_option - self.option, self.option)

    def categories(self, reading: Ints) -> Ints:
        """What the options count as."""
        return np.where(self.table["reversed"][self.item], self.last_option - reading, reading)

    def fit(self, reading: Ints) -> Fit:
        """Weigh a reading, with each scale's population fitted to it by EM."""
        likelihoods = np.zeros((len(self.starts) - 1, len(_NODES)))
        _add_log_likelihoods(self.chances, self.item, reading, self.starts, likelihoods)
        highest = likelihoods.max(axis=1)
        likelihoods = np.exp(likelihoods - highest[:, None])
        scales = self.profile_scales
        for scale in range(len(self.scale_names)):
            likelihoods[scales == scale] *= _population(likelihoods[scales == scale])
        totals = likelihoods.sum(axis=1)
        return Fit(reading, likelihoods / totals[:, None], highest + np.log(totals))

    def forecasts(self, fit: Fit) -> Forecasts:
        """The chances mean nothing for an answer that is read as `NO_ANSWER`."""
        found = np.empty((3, len(self.item)))
        _fill_forecasts(self.chances, self.item, fit.reading, self.last_option, self.starts, fit.posteriors, found)
        return Forecasts(self.centred(found[0]), found[1], found[2])

    def centred(self, values: Floats | Ints) -> Floats:
        """Each answer's value, less the mean of its item's."""
        return np.asarray(values - (np.bincount(self.item, values) / np.bincount(self.item))[self.item])


def _ticked_one_option(responses: Responses, items: Sequence[Item]) -> Flags:
    """For each person, whether they may have straight-lined reversed items, which would pass for a recoding."""
    persons, options = len(responses.persons), responses.answer.astype(np.float64)
    answers, total, squares = (np.bincount(responses.person, each, persons) for each in (None, options, options**2))
    reversed_ones = np.bincount(responses.person, np.array([item.reversed for item in items])[responses.item], persons)
    return np.asarray((answers * squares == total**2) & (reversed_ones > 0) & (answers > 3))


def _chances(table: Records) -> Floats:
    """`Sample.chances`, on nodes that reach well past the usual item's first and last steps."""
    steps = table["difficulty"][:, None] + table["levels"]
    low, high = np.quantile(steps.min(axis=1), 0.1), np.quantile(steps.max(axis=1), 0.9)
    reach = (high - low) / 2 + 5.0 / np.median(table["discrimination"])
    chances = np.ones((len(table), table["categories"].max() + 1, len(_NODES)))
    _fill_chances(table, (low + high) / 2 + reach * _NODES, chances)
    return chances


def _population(likelihoods: Floats) -> Floats:
    """The weights of the nodes under the normal distribution that makes these profiles likeliest."""
    weights = np.full(len(_NODES), 1 / len(_NODES))
    for _ in range(_EM_STEPS):
        shares = weights * (1 / (likelihoods @ weights) @ likelihoods) / len(likelihoods)
        gaps = _NODES - shares @ _NODES
        weights = np.exp(-(gaps**2) / (2 * max(shares @ gaps**2, (_NODES[1] - _NODES[0]) ** 2))) + 1e-6
        weights /= weights.sum()
    return weights


@kernel
def _fill_chances(items: Records, abilities: Floats, chances: Floats) -> None:
    for number in range(len(items)):
        item = items[number]
        for option in range(item.categories):
            for node in range(len(abilities)):
                chance = probability(item, turned(item, option), abilities[node])
                chances[number, option, node] = (1.0 - _SLIPS) * chance + _SLIPS / item.categories


@kernel
def _add_log_likelihoods(chances: Floats, item: Ints, reading: Ints, starts: Ints, sums: Floats) -> None:
    for profile in range(len(sums)):
        for node in range(sums.shape[1]):
            product = 1.0
            for row in range(starts[profile], starts[profile + 1]):
                product *= chances[item[row], reading[row], node]
                if product < 1e-200:
                    sums[profile, node] += log(product)
                    product = 1.0
            sums[profile, node] += log(product)


@kernel
def _fill_forecasts(
    chances: Floats, item: Ints, reading: Ints, last: Ints, starts: Ints, posteriors: Floats, found: Floats
) -> None:
    """Divide each answer's likelihood out of its profile's posterior."""
    for profile in range(len(posteriors)):
        for row in range(starts[profile], starts[profile + 1]):
            total = moment = flipped = 0.0
            for node in range(len(_NODES)):
                weight = posteriors[profile, node] / chances[item[row], reading[row], node]
                total += weight
                moment += weight * _NODES[node]
                flipped += weight * chances[item[row], last[row] - reading[row], node]
            found[0, row], found[1, row], found[2, row] = moment / total, -log(total), log(flipped / total)
