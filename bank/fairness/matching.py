"""Matching equally able examinees: each response gets a stratum, from the anchor items and its own item.

The studied item is always part of the match. Under the Rasch model the total score then holds all that the answers say
of ability, and under the 2PL and GPCM so does the posterior mean under one prior. Within a stratum an item's score is
then unrelated to ability, so each group may have any distribution of its own, and even a short test shows no false DIF.

That fails where anything else chose a person's items, so the strata of an adaptive test are split by `propensity`.
"""

from typing import NamedTuple, Protocol

import numpy as np
from scipy.sparse import csr_array

from tempocat.bank.fairness.propensity import Propensity
from tempocat.bank.fairness.sample import GroupedResponses
from tempocat.bank.models import parameters, probability
from tempocat.compiled import Flags, Floats, Ints, Records, kernel

_STRATUM_WIDTH = 0.15  # in SDs of ability
_NODES = np.linspace(-5.0, 5.0, 101)
_EM_STEPS = 40
_RESPONSES_AT_ONCE = 50_000


class Strata(NamedTuple):
    stratum: Ints
    """For each response, from 0 at the lowest ability."""
    band: Ints
    """For each response, its part of the stratum, from 0. Only responses that share both are compared."""
    gap: float
    """The focal group's mean ability less the reference group's, in SDs within the groups."""
    curves: "Curves | None" = None
    """Given only where the groups chose the items, so that strata will not do and the item model must judge."""


class Curves(NamedTuple):
    grid: Floats
    """The nodes: evenly spaced abilities."""
    chances: Floats
    """Items × categories × nodes."""


class Matching(Protocol):
    def strata(self, anchors: Flags) -> Strata:
        """`anchors` marks the items that measure ability."""


class TotalScore:
    """Matches on the sum of scores, for data in which everyone has every item."""

    def __init__(self, sample: GroupedResponses) -> None:
        self._sample = sample

    def strata(self, anchors: Flags) -> Strata:
        sample = self._sample
        anchored = anchors[sample.item]
        totals = np.bincount(sample.profile, sample.score * anchored).astype(np.int64)
        reference, focal = (totals[sample.profile_group == group] for group in (0, 1))
        spread = np.sqrt((reference.var() * len(reference) + focal.var() * len(focal)) / len(totals))
        gap = float((focal.mean() - reference.mean()) / spread) if spread else np.nan
        return Strata(totals[sample.profile] + sample.score * ~anchored, np.zeros_like(sample.profile), gap)


class ExpectedTrueScore:
    """Matches on the posterior mean of ability, and so on the true score that rises with it. Times play no part."""

    def __init__(self, sample: GroupedResponses) -> None:
        self._sample = sample
        self._known = sample.has_parameters
        self._propensity = None if sample.is_complete else Propensity(sample)
        rows = parameters([item for item, known in zip(sample.items, self._known, strict=True) if known])
        spread = max(float(rows["difficulty"].std()), 1.5 / float(np.median(rows["discrimination"])), 1e-6)
        self._grid = np.median(rows["difficulty"]) + spread * _NODES
        width = max(int(sample.categories.max()), int(rows["categories"].max()))
        known_curves = np.ones((len(rows), width, len(_NODES)))
        _fill_probabilities(rows, self._grid, known_curves)
        curves = np.ones((len(sample.items), width, len(_NODES)))
        curves[self._known] = np.maximum(known_curves, 1e-30)
        self._curves = curves.reshape(-1, len(_NODES))
        """The chance of each item's each category at each node; 1 for an item without parameters."""
        self._curve = sample.item * width + np.where(self._known[sample.item], sample.category, sample.score)

    def strata(self, anchors: Flags) -> Strata:
        sample = self._sample
        anchored = anchors[sample.item] & ~sample.timeout
        likelihood = self._likelihood(anchored)
        ability = np.empty(len(anchored))
        of_all_items = self._likelihood(~sample.timeout) if self._propensity else likelihood
        by_anchors, by_all = np.empty((2, len(likelihood)))
        gaps = []
        for scale in np.unique(sample.profile_scale):
            on_scale = sample.profile_scale == scale
            common = self._population(likelihood[on_scale])
            members = [on_scale & (sample.profile_group == group) for group in (0, 1)]
            own = [self._population(likelihood[each]) if each.any() else common for each in members]
            gaps.append((own[1].mean - own[0].mean) / np.sqrt((own[0].sd ** 2 + own[1].sd ** 2) / 2))
            rows = np.flatnonzero(on_scale[sample.profile])
            by_anchors[on_scale] = self._means(likelihood[on_scale], common)
            by_all[on_scale] = self._means(of_all_items[on_scale], common)
            ability[rows] = by_anchors[sample.profile[rows]]
            studied = rows[~anchored[rows] & ~sample.timeout[rows]]
            curves = self._with_rough_curves(studied, ability)
            for chunk in np.array_split(studied, 1 + len(studied) // _RESPONSES_AT_ONCE):
                with_own_item = likelihood[sample.profile[chunk]] * curves[self._curve[chunk]]
                ability[chunk] = self._means(with_own_item, common)
            ability[rows] = (ability[rows] - common.mean) / common.sd
        stratum = np.floor(ability.clip(-5, 5) / _STRATUM_WIDTH).astype(np.int64)
        band = self._propensity.bands(by_anchors, by_all, anchored) if self._propensity else np.zeros_like(stratum)
        by_group = self._propensity and self._propensity.chose_by_group(by_all)
        chances = Curves(self._grid, self._curves.reshape(len(sample.items), -1, len(_NODES))) if by_group else None
        return Strata(stratum - stratum.min(), band, float(np.mean(gaps)), chances)

    def _with_rough_curves(self, rows: Ints, ability: Floats) -> Floats:
        """The curves, with a stand-in for each item without parameters among these responses.

        Matching needs only the item's slope, which is estimated from its scores and the `ability` from other items.
        """
        sample = self._sample
        curves = self._curves.reshape(len(sample.items), -1, len(_NODES)).copy()
        rows = rows[~self._known[sample.item[rows]]]
        rows = rows[sample.item[rows].argsort(kind="stable")]
        items, starts = np.unique(sample.item[rows], return_index=True)
        for item, own in zip(items, np.split(rows, starts[1:]), strict=False):
            (score_variance, covariance), (_, variance) = np.cov(sample.score[own], ability[own], bias=True)
            determinant = score_variance * variance - covariance**2
            slope = covariance / determinant if determinant > 1e-9 * variance else 0.0
            logs = slope * np.outer(
                np.arange(curves.shape[1]) - sample.score[own].mean(), self._grid - ability[own].mean()
            )
            curves[item] = np.exp(logs.clip(-60, 60))
        return curves.reshape(self._curves.shape)

    def _likelihood(self, anchored: Flags) -> Floats:
        """Profiles × nodes, each row scaled so that its largest entry is 1."""
        places = self._sample.profile[anchored], self._curve[anchored]
        shape = len(self._sample.profile_group), len(self._curves)
        logs: Floats = csr_array((np.ones(len(places[0])), places), shape) @ np.log(self._curves)
        logs -= logs.max(axis=1, keepdims=True)
        return np.exp(logs, out=logs)

    def _population(self, likelihood: Floats) -> "_Normal":
        """The normal distribution under which these profiles are likeliest, by EM."""
        spacing = float(self._grid[1] - self._grid[0])
        population = _Normal(float(self._grid.mean()), 10 * spacing)
        for _ in range(_EM_STEPS):
            prior = population.density(self._grid)
            shares = prior * (1 / (likelihood @ prior) @ likelihood) / len(likelihood)
            mean = float(shares @ self._grid)
            population = _Normal(mean, max(float(np.sqrt(shares @ (self._grid - mean) ** 2)), spacing))
        return population

    def _means(self, likelihood: Floats, population: "_Normal") -> Floats:
        prior = population.density(self._grid)
        return np.asarray(likelihood @ (prior * self._grid) / (likelihood @ prior))


class _Normal(NamedTuple):
    mean: float
    sd: float

    def density(self, grid: Floats) -> Floats:
        """Up to a constant, and never 0, so that every profile has a posterior."""
        return np.exp(np.maximum(-(((grid - self.mean) / self.sd) ** 2) / 2, -200.0))


@kernel
def _fill_probabilities(items: Records, grid: Floats, out: Floats) -> None:
    for number in range(len(items)):
        for category in range(items[number].categories):
            for node in range(len(grid)):
                out[number, category, node] = probability(items[number], category, grid[node])
