"""Bands of people whose groups are equally likely, given what chose their items besides the ability that is matched.

An adaptive test also goes by a person's prior, their other scales, and the items that purification takes out of the
match. All of these say something of the group, so within a stratum the groups get different items, and sound ones lean
against the weaker group. Among people with the same propensity they do not (Rosenbaum and Rubin, 1983).
"""

import numpy as np

from tempocat.bank.fairness.sample import GroupedResponses
from tempocat.bank.responses import usable_priors
from tempocat.compiled import Flags, Floats, Ints

_BAND_WIDTH = 0.2  # in the logit of the chance of being in the focal group
_MOST_TOLD = 0.5  # of the groups' variance; priors that a host gave by group would leave nobody to compare with
_LEAST_ADAPTATION = 0.01  # of the variance of ability; omissions on a fixed form explain far less


class Propensity:
    """A linear forecast of each person's group. A profile is one person's responses on one scale."""

    def __init__(self, sample: GroupedResponses) -> None:
        self._sample = sample
        self._person = np.empty(len(sample.profile_group), np.int64)
        """Of each profile, numbered from 0 without gaps."""
        self._person[sample.profile] = np.unique(sample.responses.person, return_inverse=True)[1]
        self._group = np.empty(self._person.max() + 1)
        self._group[self._person] = sample.profile_group
        prior_means = np.full(len(self._person), np.nan)
        if (priors := usable_priors(sample.responses)) is not None:
            prior_means[sample.profile] = priors[:, 0]
        self._priors = self._by_person(prior_means)
        told = (self._priors @ self._regression(self._priors)).var()
        self._priors_are_by_group = bool(told > _MOST_TOLD * self._group.var())
        if self._priors_are_by_group:
            self._priors[:] = 0.0

    def chose_by_group(self, abilities: Floats) -> bool:
        """Whether items were chosen by ability, from priors that go with the groups. Bands cannot undo that."""
        return self._priors_are_by_group and self._adaptation(abilities) >= _LEAST_ADAPTATION

    def bands(self, by_anchors: Floats, by_all: Floats, anchored: Flags) -> Ints:
        """Each response's band, from 0, given each profile's ability by the anchor items and by all items.

        A response that is not `anchored` is banded without the other items, or its own DIF would be matched away.
        Where items were not chosen by ability, bands would only cost power, and there is one.
        """
        if self._adaptation(by_all) < _LEAST_ADAPTATION:
            return np.zeros(len(anchored), np.int64)
        abilities = self._by_person(by_anchors)
        with_all = self._beyond_own_scale(abilities, self._priors, self._by_person(by_all - by_anchors))
        without = self._beyond_own_scale(abilities, self._priors)
        logits = np.where(anchored, with_all[self._sample.profile], without[self._sample.profile])
        return np.unique(np.round(logits / _BAND_WIDTH), return_inverse=True)[1]

    def _adaptation(self, abilities: Floats) -> float:
        """The share of the variance of the profiles' abilities that being given an item explains, beyond chance."""
        sample = self._sample
        centred = self._by_person(abilities)[self._person, sample.profile_scale][sample.profile]
        counts = np.bincount(sample.item)
        between = (np.bincount(sample.item, centred) ** 2 / np.maximum(counts, 1)).sum()
        return float(between / max(centred @ centred, 1e-12) - np.count_nonzero(counts) / len(centred))

    def _beyond_own_scale(self, abilities: Floats, *others: Floats) -> Floats:
        """For each profile, what all the predictors but its own ability add to the logit."""
        predictors = np.hstack([abilities, *others])
        weights = self._regression(predictors) / self._group.var()
        scale = self._sample.profile_scale
        return np.asarray((predictors @ weights)[self._person] - abilities[self._person, scale] * weights[scale])

    def _regression(self, predictors: Floats) -> Floats:
        return np.asarray(np.linalg.lstsq(predictors, self._group - self._group.mean())[0], np.float64)

    def _by_person(self, values: Floats) -> Floats:
        """Persons × scales, from a value for each profile. It is centred on each scale, and 0 where there is none."""
        table = np.full((len(self._group), self._sample.profile_scale.max() + 1), np.nan)
        table[self._person, self._sample.profile_scale] = values
        known = ~np.isnan(table)
        means = np.nansum(table, axis=0) / np.maximum(known.sum(axis=0), 1)
        return np.where(known, table - means, 0.0).round(9)
