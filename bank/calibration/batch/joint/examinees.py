"""What a file says of its persons apart from their responses."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from tempocat.bank.calibration.batch.inputs import CalibrationInputs
from tempocat.bank.responses import Responses, usable_priors
from tempocat.compiled import Floats, Ints


class Examinees(NamedTuple):
    """Persons are numbered as in the responses."""

    on_scale: Sequence[Ints]
    """For each scale, the numbers of its sample's persons."""
    prior_means: Floats
    prior_sds: Floats
    """(persons, scales): what their tests began with."""
    attempts: Ints
    """From 1. If the priors tell of earlier attempts, every retake counts as 2."""
    previous: Ints
    """The number of the same person's attempt before, or −1. It is −1 for all if the priors already tell of it."""

    @classmethod
    def of(cls, responses: Responses, scales: Sequence[CalibrationInputs]) -> Self:
        """The prior of a person's first response on each scale counts.

        Where a person has none, they get the average of their other scales, or else the mean and spread of everyone's.
        """
        given = np.full((len(responses.persons), len(scales), 2), np.nan)
        attempts = np.ones(len(responses.persons), np.int64)
        priors = usable_priors(responses)
        if responses.attempt is not None:
            attempts[responses.person] = responses.attempt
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
        previous = np.full(len(attempts), -1)
        if not np.ptp(means):  # a person's attempts follow one another, under one id
            ids = np.array(responses.persons)
            previous[1:] = np.where(ids[1:] == ids[:-1], np.arange(len(ids) - 1), -1)
        else:
            attempts = attempts.clip(max=2)
        return cls(on_scale, given[:, :, 0].round(9), given[:, :, 1].round(9), attempts, previous)
