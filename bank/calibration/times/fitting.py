"""The fit of log-normal times: a mixed regression of log seconds on what the answers say of ability.

Each item has up to four terms: an intensity, a loading, and how each differs between wrong and right answers. Every
term is shrunk towards a line in the item's difficulty, by as much as the bank's own scatter about that line warrants.
So an item with few times, or none, still gets a forecast, and its spread includes the forecast's error.

The regressor is the posterior mean of ability from the answers alone. That makes the loadings unbiased (regression
calibration), and keeps them from following a trait that only the times share.
"""

from enum import StrEnum
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import erfcx

from tempocat.bank.ability.pace import right_rows
from tempocat.bank.ability.patterns import ResponsePatterns
from tempocat.bank.models import SKIP
from tempocat.bank.models.lognormal import TIMES
from tempocat.compiled import Flags, Floats, Ints, Records, kernel

LEAST_SPREAD = 0.05
_ROUNDS = 12
_SPREAD_WEIGHT = 20.0  # responses that the bank's usual spread counts for in an item's
_FIRST_SCATTER = (0.25, 0.01, 0.01, 0.005)  # the variance of each term about its line, to start from
_LINE_PRECISION = (1e-6, 4.0)  # of a weak prior on each line's level and slope
_INTENSITY, _LOADING, _BY_ANSWER, _LOADING_BY_ANSWER = range(4)


class Variant(StrEnum):
    """Which loadings on ability the times have."""

    NONE = "no loadings"
    COMMON = "one loading for all items"
    BY_ITEM = "a loading for each item"
    BY_ANSWER = "a loading for each item and answer"


_TERM_COUNTS = {Variant.NONE: 1, Variant.COMMON: 2, Variant.BY_ITEM: 2, Variant.BY_ANSWER: 4}


class TimeSample(NamedTuple):
    """The times that are fitted, with an entry for each in every array."""

    person: Ints
    item: Ints
    right: Flags
    log_seconds: Floats
    """Of a timeout, the log of the limit."""
    timeout: Flags

    @classmethod
    def of(cls, patterns: ResponsePatterns, kept: Flags) -> Self:
        """Those of the `kept` responses that have a time. A skip has none."""
        items, rows, _ = patterns
        limits = items["time_limit"][rows["item"]]
        timeout = rows["seconds"] >= limits
        kept = kept & (rows["seconds"] > 0) & (timeout | (rows["answer"] != SKIP))
        right = right_rows(items, rows) & ~timeout
        log_seconds = np.log(np.minimum(rows["seconds"], limits)[kept])
        return cls(patterns.owners[kept], rows["item"][kept].astype(np.int64), right[kept], log_seconds, timeout[kept])

    def only(self, chosen: Flags) -> Self:
        columns: list[Any] = list(self)
        return type(self)(*(column[chosen] for column in columns))


def fit_times(
    sample: TimeSample, difficulties: Floats, variant: Variant = Variant.NONE, abilities: Floats | None = None
) -> Records:
    """A `TIMES` row for each of the `difficulties`, without a `rapid_seconds` or a `time_disturbance`.

    A variant with loadings needs `abilities`: a row a person, of the posterior mean and SD from the answers alone.
    """
    if abilities is None:
        abilities = np.zeros((int(sample.person.max()) + 1, 2))
    regression = _Regression(sample, difficulties, variant, abilities)
    for _ in range(_ROUNDS):
        regression.fit_items()
        regression.fit_persons()
        regression.fit_spreads()
    return regression.rows()


def _standardised(values: Floats) -> Floats:
    return np.asarray((values - values.mean()) / (values.std() or 1.0))


class _Regression:
    """The state of the fit. Its three steps are taken in turn, each given the results of the others."""

    def __init__(self, sample: TimeSample, difficulties: Floats, variant: Variant, abilities: Floats) -> None:
        self._sample = sample
        self._item_count = len(difficulties)
        self._answered = np.bincount(sample.person, minlength=len(abilities)) > 0
        means, sds = abilities[self._answered].T
        self._centre = float(means.mean())
        self._unit = float(np.sqrt(means.var() + (sds**2).mean())) or 1.0
        self._ability_error = float((sds**2).mean()) / self._unit**2
        """The variance of ability that the answers leave, in the units of the regressor."""
        ability, count = (abilities[:, 0] - self._centre) / self._unit, _TERM_COUNTS[variant]
        self._person_terms = np.column_stack([np.ones(len(ability)), ability])[self._answered, :count]
        own, wrong = ability[sample.person], 0.5 - sample.right
        self._columns = np.array([np.ones(len(own)), own, wrong, own * wrong][:count])
        """(terms, times)"""
        self._gram = np.array([[self._by_item(a * b) for a in self._columns] for b in self._columns]).T
        self._counts = self._gram[:, _INTENSITY, _INTENSITY]
        self._lines = np.zeros((self._item_count, count, 2 * count))
        """How each item's terms follow from the lines' levels and slopes."""
        for term in range(count):
            self._lines[:, term, 2 * term] = 1.0
            self._lines[:, term, 2 * term + 1] = _standardised(difficulties)
        self._scatter = np.array(_FIRST_SCATTER[:count])
        if variant is Variant.COMMON:
            self._scatter[_LOADING] = self._lines[:, _LOADING, 2 * _LOADING + 1] = 0.0

        self._log_seconds = sample.log_seconds.copy()
        """With each timeout at its expected value."""
        self._late = np.flatnonzero(sample.timeout)
        self._residuals = np.empty(len(own))
        self._slowness = np.zeros(len(abilities))
        self._slowness_variance = 0.1
        self._variances = np.full(self._item_count, max(float(sample.log_seconds.var()), LEAST_SPREAD**2))

    def _by_item(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self._sample.item, values, self._item_count))

    def fit_items(self) -> None:
        """The lines by generalised least squares, each item's posterior about them, and the scatter (MacKay, 1992)."""
        sums = np.zeros((self._item_count, len(self._columns)))
        _add_item_sums(self._sample, self._log_seconds, self._slowness, self._columns, sums)
        sums /= self._variances[:, None]
        gram, lines, scatter = self._gram / self._variances[:, None, None], self._lines, self._scatter
        shrinking = np.linalg.inv(np.eye(len(scatter)) + gram * scatter)
        weights, shifts = shrinking @ gram, np.einsum("iab,ib->ia", shrinking, sums)
        precision = np.einsum("iap,iaq->pq", lines, weights @ lines) + np.diag(_LINE_PRECISION * len(scatter))
        on_line = lines @ np.linalg.solve(precision, np.einsum("iap,ia->p", lines, shifts))
        deviations = scatter * (shifts - np.einsum("iab,ib->ia", weights, on_line))
        self._terms = on_line + deviations
        self._term_errors = np.diag(scatter) - scatter[:, None] * weights * scatter
        # One more item, with the scatter to start from, keeps a small bank's scatter off zero.
        determined = scatter * np.einsum("iaa->a", weights) + 1.0
        self._scatter = (scatter > 0) * ((deviations**2).sum(axis=0) + _FIRST_SCATTER[: len(scatter)]) / determined

    def fit_persons(self) -> None:
        answered = self._answered
        weights, sums = np.zeros((2, len(answered)))
        _fill_gaps(self._sample, self._log_seconds, self._terms, self._columns, self._residuals)
        _add_person_sums(self._sample, self._residuals, 1.0 / self._variances, weights, sums)
        self._slowness_errors = 1.0 / (weights + 1.0 / self._slowness_variance)
        slowness = self._slowness_errors * sums
        self._slowness_variance = float((slowness**2 + self._slowness_errors)[answered].mean())
        self._residuals -= slowness.take(self._sample.person)
        # What the items' terms can explain is left to them. That is so at the solution, and it speeds the way there.
        slowness[answered] -= self._person_terms @ np.linalg.lstsq(self._person_terms, slowness[answered])[0]
        self._slowness = np.asarray(slowness, np.float64)

    def fit_spreads(self) -> None:
        """With the expectation step for timeouts, which lie in a normal's upper tail."""
        sample, late = self._sample, self._late
        expected = self._log_seconds[late] - self._residuals[late]
        sd = np.sqrt(self._variances[sample.item[late]])
        gap = (sample.log_seconds[late] - expected) / sd
        hazard = np.sqrt(2 / np.pi) / erfcx(gap / np.sqrt(2))
        self._log_seconds[late] = expected + sd * hazard
        sums = np.einsum("iab,iab->i", self._gram, self._term_errors)
        np.add.at(sums, sample.item[late], sd**2 * (1.0 + gap * hazard))
        _add_squares(sample, self._residuals, self._slowness_errors, sums)
        variances = (sums + _SPREAD_WEIGHT * sums.sum() / len(sample.item)) / (self._counts + _SPREAD_WEIGHT)
        self._variances = np.maximum(variances, LEAST_SPREAD**2)

    def rows(self) -> Records:
        """On the scale of the abilities. The variance that is due to their errors is taken out of speed and spread."""
        terms = np.zeros((4, self._item_count))
        terms[: self._terms.shape[1]] = self._terms.T
        usual_loading = np.average(terms[_LOADING], weights=self._counts)
        speed_variance = self._slowness_variance - usual_loading**2 * self._ability_error
        variances = self._variances - (terms[_LOADING] - usual_loading) ** 2 * self._ability_error
        variances = np.maximum(variances, self._variances / 2) + np.einsum("iaa->i", self._term_errors[:, :2, :2])
        rows = np.zeros(self._item_count, TIMES)
        rows["speed_sd"] = np.sqrt(max(speed_variance, self._slowness_variance / 4))
        rows["time_spread"] = np.sqrt(variances)
        rows["time_loading"] = (terms[_LOADING] - terms[_LOADING_BY_ANSWER] / 2) / self._unit
        rows["wrong_loading"] = terms[_LOADING_BY_ANSWER] / self._unit
        rows["time_intensity"] = terms[_INTENSITY] - terms[_BY_ANSWER] / 2 - rows["time_loading"] * self._centre
        rows["wrong_intensity"] = terms[_BY_ANSWER] - rows["wrong_loading"] * self._centre
        return rows


@kernel
def _add_item_sums(sample: TimeSample, log_seconds: Floats, slowness: Floats, columns: Floats, sums: Floats) -> None:
    """Add to `sums`, by item and term, the log seconds less the person's slowness, times the term's column."""
    for term, column in enumerate(columns):
        for time in range(len(column)):
            sums[sample.item[time], term] += (log_seconds[time] - slowness[sample.person[time]]) * column[time]


@kernel
def _fill_gaps(sample: TimeSample, log_seconds: Floats, terms: Floats, columns: Floats, gaps: Floats) -> None:
    """The log seconds less what their items' terms explain."""
    for time in range(len(gaps)):
        gaps[time] = log_seconds[time]
    for term, column in enumerate(columns):
        for time in range(len(gaps)):
            gaps[time] -= terms[sample.item[time], term] * column[time]


@kernel
def _add_person_sums(sample: TimeSample, gaps: Floats, precisions: Floats, weights: Floats, sums: Floats) -> None:
    """Add to each person's `weights` their items' `precisions`, and to their `sums` the `gaps` so weighted."""
    weight = total = 0.0
    for time, person in enumerate(sample.person):
        weight += precisions[sample.item[time]]
        total += precisions[sample.item[time]] * gaps[time]
        if time + 1 == len(gaps) or sample.person[time + 1] != person:  # a person's times lie together
            weights[person] += weight
            sums[person] += total
            weight = total = 0.0


@kernel
def _add_squares(sample: TimeSample, residuals: Floats, slowness_errors: Floats, sums: Floats) -> None:
    """Add to each item's `sums` the expected squares of its residuals, except those of timeouts."""
    for time, item in enumerate(sample.item):
        if not sample.timeout[time]:
            sums[item] += residuals[time] * residuals[time] + slowness_errors[sample.person[time]]
