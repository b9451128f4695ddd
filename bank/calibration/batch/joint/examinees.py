"""What a file says of its persons apart from their responses."""

import logging
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from tempocat.bank.calibration.batch.inputs import CalibrationInputs
from tempocat.bank.responses import Responses
from tempocat.compiled import Flags, Floats, Ints

log = logging.getLogger(__name__)

_FARTHEST = 10  # median absolute deviations, or about 7 SDs


class Examinees(NamedTuple):
    """Persons are numbered as in the responses."""

    on_scale: Sequence[Ints]
    """For each scale, the numbers of its sample's persons."""
    prior_means: Floats
    prior_sds: Floats
    """(persons, scales): what their tests began with."""
    newcomers: Flags
    """Those on a first attempt."""

    @classmethod
    def of(cls, responses: Responses, scales: Sequence[CalibrationInputs], priors: Floats | None) -> Self:
        """`priors` has a mean and an SD for each response, and a person's first on each scale counts.

        Where a person has none, they get the average of their other scales, or else the mean and spread of everyone's.
        """
        given = np.full((len(responses.persons), len(scales), 2), np.nan)
        newcomers = np.full(len(responses.persons), responses.attempt is None)
        priors = None if priors is None else _usable(priors)
        if responses.attempt is not None:
            newcomers[responses.person[responses.attempt == 1]] = True
        on_scale = []
        for scale, inputs in enumerate(scales):
            rows = np.flatnonzero(np.isin(responses.items, [item.id for item in inputs.items])[responses.item])
            first = np.full(len(responses.persons), len(responses))
            np.minimum.at(first, responses.person[rows], rows)
            on_scale.append(np.flatnonzero(first < len(responses)))
            if priors is not None:
                given[on_scale[-1], scale] = priors[first[on_scale[-1]]]
        known = ~np.isnan(given).any(axis=2, keepdims=True)
        means, sds = given[known[:, :, 0]].T if known.any() else np.array([[0.0], [1.0]])
        usual = means.mean(), np.sqrt(means.var() + np.mean(sds**2))
        counts = known.sum(axis=1, keepdims=True)
        own = np.where(known, given, 0.0).sum(axis=1, keepdims=True) / np.maximum(counts, 1)
        given = np.where(known, given, np.where(counts > 0, own, usual))
        return cls(on_scale, given[:, :, 0].round(9), given[:, :, 1].round(9), newcomers)


def _usable(priors: Floats) -> Floats:
    """Without means that lie so far out that they are codes, such as −99, and with the usual SD where one lacks."""
    means, sds = priors.T
    distinct = np.unique(means[~np.isnan(means)])  # so that a code counts once, however many have it
    if not len(distinct):
        return priors
    gaps = abs(means - np.median(distinct))
    spread = np.median(abs(distinct - np.median(distinct)))
    usual_sd = np.median(sds[sds > 0]) if (sds > 0).any() else spread or 1.0
    if (coded := gaps > _FARTHEST * max(spread, usual_sd)).any():
        log.warning("a prior_mean of %g is far from the others, and is taken as unknown", means[coded][0])
    return np.column_stack([np.where(coded, np.nan, means), np.where(sds > 0, sds, usual_sd)])
