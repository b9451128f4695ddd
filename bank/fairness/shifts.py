"""DIF by the item model, for adaptive tests that began from a prior for each group.

The group has then chosen a person's items, so equally able people reach an item by different ways, and no strata make
them comparable. A likelihood does not depend on how items were chosen. So each group gets a normal population, and each
item a shift of its difficulty in each group. The difference of the shifts is the item's DIF.
"""

from collections.abc import Sequence
from math import sqrt

import numpy as np
from scipy.sparse import csr_array

from tempocat.bank.fairness.mantel import ItemDif, modelled_dif
from tempocat.bank.fairness.matching import Curves
from tempocat.bank.fairness.sample import FOCAL, REFERENCE, GroupedResponses
from tempocat.compiled import Flags, Floats, Ints

_SHIFTS = np.arange(-25, 26)  # in nodes
_ROUNDS = 3
_EM_STEPS = 8  # in each round
_FEWEST_RESPONSES = 20  # in each group


def tested_by_model(
    sample: GroupedResponses, curves: Curves, anchors: Flags, by_strata: Sequence[ItemDif]
) -> list[ItemDif]:
    """Each item's DIF, with the `anchors` unshifted. An item that the model cannot judge keeps that `by_strata`."""
    modelled = sample.has_parameters & ~np.array([item.has_credits for item in sample.items])
    rows = np.flatnonzero(modelled[sample.item] & ~sample.timeout)
    by_group = [rows[sample.group[rows] == group] for group in (REFERENCE, FOCAL)]
    fewest = np.min([np.bincount(sample.item[own], minlength=len(modelled)) for own in by_group], axis=0)
    found, judged = list(by_strata), fewest >= _FEWEST_RESPONSES
    if judged.any():
        groups = [_Group(sample, curves, own, judged & ~anchors) for own in by_group]
        for item in np.flatnonzero(judged).tolist():
            found[item] = _compared(groups, item, curves.chances[item, : sample.categories[item]])
    return found


class _Population:
    """A normal distribution of abilities on every scale, fitted by EM.

    Each profile's likelihood reaches its person's other scales as a normal message (expectation propagation).
    """

    def __init__(self, grid: Floats, persons: Ints, scales: Ints) -> None:
        """`persons` and `scales` number those of each profile, from 0 without gaps."""
        self._grid, self._places = grid, (persons, scales)
        self._mean = np.full(scales.max() + 1, grid.mean())
        self._covariance = np.eye(len(self._mean)) * (np.ptp(grid) / 10) ** 2
        self._precisions, self._shifts = np.zeros((2, persons.max() + 1, len(self._mean)))

    def posteriors(self, likelihood: Floats) -> Floats:
        """Take the fit some steps further, and give each profile's posterior. Both are profiles × nodes."""
        grid, places = self._grid, self._places
        least_variance = (grid[1] - grid[0]) ** 2
        means, covariances = self._joint_posteriors()
        for _ in range(_EM_STEPS):
            variances = covariances.diagonal(axis1=1, axis2=2)[places]
            precision = 1 / variances - self._precisions[places]  # of all but the profile's own answers
            shift = means[places] / variances - self._shifts[places]
            logs = -precision[:, None] * (grid - (shift / precision)[:, None]) ** 2 / 2
            posteriors = likelihood * np.exp(np.maximum(logs, -200.0))
            posteriors /= posteriors.sum(axis=1, keepdims=True)
            mean = posteriors @ grid
            variance = np.maximum(posteriors @ grid**2 - mean**2, least_variance / 4)
            self._precisions[places] = np.maximum(1 / variance - precision, 0.0)
            self._shifts[places] = mean * (precision + self._precisions[places]) - shift
            means, covariances = self._joint_posteriors()
            self._mean = means.mean(axis=0)
            self._covariance = np.cov(means.T, bias=True) + covariances.mean(axis=0)
            means, covariances = self._joint_posteriors()
        return np.asarray(posteriors)

    def _joint_posteriors(self) -> tuple[Floats, Floats]:
        """Each person's means and covariances."""
        prior = np.linalg.inv(self._covariance)
        covariances = np.linalg.inv(prior + self._precisions[:, :, None] * np.eye(len(prior)))
        return np.einsum("pst,pt->ps", covariances, prior @ self._mean + self._shifts), covariances


class _Group:
    """One group's posteriors. Every answer is in them, since every answer chose later items."""

    def __init__(self, sample: GroupedResponses, curves: Curves, rows: Ints, free: Flags) -> None:
        """`rows` are the group's responses. The `free` items count with their shifts, and others as in the bank."""
        self._sample, self._in_bank = sample, curves.chances
        self._fitted = curves.chances.copy()
        self._group = sample.group[rows[0]]
        self._profiles, firsts, owners = np.unique(sample.profile[rows], return_index=True, return_inverse=True)
        persons = np.unique(sample.responses.person[rows[firsts]], return_inverse=True)[1]
        scales = np.unique(sample.profile_scale[self._profiles], return_inverse=True)[1]
        population = _Population(curves.grid, persons, scales)
        items, width, nodes = curves.chances.shape
        places = owners, sample.item[rows] * width + sample.category[rows]
        given = csr_array((np.ones(len(rows)), places), (len(self._profiles), items * width))
        for round_number in range(_ROUNDS):
            shifts = {item: self.shift(item)[0] for item in np.flatnonzero(free).tolist() if round_number}
            for item, shift in shifts.items():
                self._fitted[item] = _shifted(self._in_bank[item], shift)
            logs = given @ np.log(self._fitted.reshape(-1, nodes))
            self._posteriors = population.posteriors(np.exp(logs - logs.max(axis=1, keepdims=True)))

    def shift(self, item: int) -> tuple[float, float, Floats]:
        """The item's shift in nodes, its variance, and how many of those who had the item lie at each node."""
        rows = self._sample.answered_by_item[item]
        rows = rows[self._sample.group[rows] == self._group]
        categories = self._sample.category[rows]
        posteriors = self._posteriors[np.searchsorted(self._profiles, self._sample.profile[rows])]
        without_item = posteriors / self._fitted[item, categories]
        logs = np.zeros(len(_SHIFTS))
        for category in np.unique(categories):
            curves = self._in_bank[item, category][_nodes_at(len(posteriors.T), _SHIFTS)]
            logs += np.log(without_item[categories == category] @ curves.T).sum(axis=0)
        top = int(np.clip(logs.argmax(), 1, len(logs) - 2))
        before, highest, after = logs[top - 1 : top + 2]
        curvature = max(2 * highest - before - after, 1e-9)
        shift = _SHIFTS[top] + np.clip((after - before) / (2 * curvature), -1, 1)
        return float(shift), float(1 / curvature), posteriors.sum(axis=0)


def _compared(groups: Sequence[_Group], item: int, chances: Floats) -> ItemDif:
    shifts, variances, people = zip(*(group.shift(item) for group in groups), strict=True)
    expected = np.stack([_shifted(chances, shift).T * np.sum(people, axis=0)[:, None] for shift in shifts], axis=1)
    return modelled_dif(expected + 1e-12, (shifts[FOCAL] - shifts[REFERENCE]) / sqrt(sum(variances)))


def _nodes_at(count: int, shifts: Ints) -> Ints:
    """For each shift, the nodes whose chances a harder item has at each node."""
    return np.asarray((np.arange(count) - shifts[:, None]).clip(0, count - 1))


def _shifted(chances: Floats, shift: float) -> Floats:
    """Categories × nodes, of an item that is so many nodes harder."""
    nodes = np.arange(chances.shape[1])
    return np.array([np.interp(nodes - shift, nodes, curve) for curve in chances])
