"""Priors for new items, from their attributes and from their authors' starting values.

Log slope and difficulty are each regressed on the features over the calibrated items, allowing for those items' own
errors. A feature's distinct values get random effects, as families do, and a numeric feature gets a linear term too.
Each term's variance is estimated by marginal likelihood, and a term with too little evidence is dropped. If none is
left, every item gets the bank's prior.

Arrays with a last axis of 2 hold log slope and difficulty.
"""

from collections.abc import Iterator, Mapping, Sequence
from math import exp, isfinite, log, nan
from typing import NamedTuple

import numpy as np

from tempocat.bank.calibration.mixed_model import Normals, fit_mixed_model
from tempocat.bank.items import Item, Status
from tempocat.compiled import Floats, Ints, kernel
from tempocat.tables.names import column_named, id_key, value_named

_FEWEST_ITEMS = 10
_FURTHEST = 4.0  # SDs of a numeric feature, past which its line is not followed
_LEAST_SD = np.array([0.05, 0.1])  # of log a, and of b in prior SDs: no family is taken to be more alike than this
_AUTHOR_SD = np.array([0.4, 0.5])  # likewise: how far off starting values are taken to be, until that is learnt
_AUTHOR_WORTH = 5.0  # items that this guess counts for


class CalibratedItems(NamedTuple):
    """The items to learn from."""

    rows: Ints
    """In the `FeatureTable`."""
    estimates: Normals
    """(items, 2). A variance is 0 for an exact value, and infinite for one that says nothing."""
    starts: Floats
    """(items, 2): the starting values that each had, or NaN."""
    may_be_shrunk: Floats
    """(2,): the typical variance of those estimates that may already rest on such a prior, and so look too alike."""


class FeatureTable:
    """The features of a growing list of items, one row for each."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = tuple(names)
        self.levels = np.zeros((0, len(names)), np.int64)
        """(rows, features): each value's number among the feature's. Every blank has a number of its own."""
        self.numbers = np.zeros((0, len(names)))
        """The same values as numbers: NaN for a blank, and infinite for text."""
        self._known_levels: list[dict[object, int]] = [{} for _ in names]

    def extend(self, items: Sequence[Mapping[str, str]]) -> None:
        """Add a row for each of these items' attributes."""
        levels = np.zeros((len(items), len(self.names)), np.int64)
        numbers = np.zeros(levels.shape)
        for feature, (name, known) in enumerate(zip(self.names, self._known_levels, strict=True)):
            for row, attributes in enumerate(items):
                text = id_key(value_named(attributes, name)).casefold()
                number = numbers[row, feature] = _number(text)
                value = number if isfinite(number) else text if number > 0 else object()
                levels[row, feature] = known.setdefault(value, len(known))
        self.levels = np.vstack([self.levels, levels])
        self.numbers = np.vstack([self.numbers, numbers])

    def terms(self, calibrated: Ints) -> tuple[Ints, Floats]:
        """(terms, rows): the level of each term that each row has, and what multiplies that level's effect.

        The first term is the intercept. Which others there are depends on the `calibrated` rows alone.
        A row that has no number for a numeric feature has a multiplier of NaN.
        """
        same = np.zeros(len(self.levels), np.int64)
        ones = np.ones(len(self.levels))
        lines = []
        groupings = []
        for levels, numbers in zip(self.levels.T, self.numbers.T, strict=True):
            distinct = np.count_nonzero(np.bincount(levels[calibrated]))
            if 1 < distinct <= len(calibrated) - 3:
                groupings.append((distinct, levels))
            given = numbers[calibrated][~np.isnan(numbers[calibrated])]
            if distinct > 2 and len(given) and np.isfinite(given).all() and 0 < (sd := given.std()) < np.inf:
                z = np.where(np.isfinite(numbers), (numbers - given.mean()) / sd, nan)
                lines.append((same, z.clip(-_FURTHEST, _FURTHEST)))
        # Coarse terms come first, so that a family's effect is only what its other features leave unexplained.
        terms = [(same, ones), *lines, *((levels, ones) for _, levels in sorted(groupings, key=lambda pair: pair[0]))]
        return np.array([levels for levels, _ in terms]), np.array([multipliers for _, multipliers in terms])


def feature_errors(names: Sequence[str], items: Sequence[Item]) -> Iterator[str]:
    """A sentence for each feature that is no attribute of any of the items."""
    attributes = {name for item in items for name in item.attributes} if names else set()
    for name in names:
        if column_named(attributes, name) is None:
            choice = f"The bank's are {', '.join(sorted(attributes)):.200}" if attributes else "The bank has none"
            yield f"the feature {name!r} is no attribute of any item. {choice}"


def starting_values(item: Item) -> tuple[float, float]:
    """The log slope and difficulty that a pretest item's row gives, or NaN."""
    return _point(item) if item.status is Status.PRETEST else (nan, nan)


def given_values(items: Sequence[Item]) -> Normals:
    """(items, 2): their log slopes and difficulties, or NaN, with the variances that their standard errors give."""
    errors = [((item.discrimination_se or 0) / (item.discrimination or 1), item.difficulty_se or 0) for item in items]
    return Normals(np.reshape([_point(item) for item in items], (-1, 2)), np.square(errors).reshape(-1, 2))


@kernel
def tempered_precisions(
    narrow: Floats, bank: Floats, gaps: Floats, own: Floats, odds: Floats, tempered: Floats
) -> None:
    """Fill `tempered` with the precisions of one item's prior, loosened as far as its responses contradict it.

    The features' prior has the precisions `narrow`, which are 0 where it is to be left alone. The responses lie `gaps`
    from its means, with precisions of their `own`. It is taken as a mixture: most items follow their features, and a
    few, at these `odds`, lie as far from them as any two items of the `bank` lie apart. The result is the normal prior
    that gives the same posterior mean. An item whose difficulty defies its features is doubted on its slope too.
    """
    follows = 1.0
    for column in (1, 0):
        if narrow[column]:
            # Each prior's weight in its posterior mean. Times `own`, that is the precision of its forecast.
            if_follows = narrow[column] / (narrow[column] + own[column])
            if_defies = bank[column] / (bank[column] + 2 * own[column])
            log_ratio = (gaps[column] ** 2 * own[column] * (if_follows - if_defies) + log(if_defies / if_follows)) / 2
            follows = min(follows, 1.0 / (1.0 + odds[column] * exp(min(log_ratio, 50.0))))
            weight = follows * if_follows + (1.0 - follows) * if_defies
            tempered[column] = own[column] * weight / (1.0 - weight)


def feature_priors(table: FeatureTable, known: CalibratedItems, starts: Floats, bank: Normals, sd: float) -> Normals:
    """(rows, 2): a prior for each row of the `table`, were it a new item with the `starts` given for that row.

    `bank` is the prior without features, and no variance is larger than its. `sd` is that of the prior on ability.
    """
    units = np.array([1.0, sd])
    least = (_LEAST_SD * units) ** 2
    priors = Normals(np.tile(bank.mean, (len(starts), 1)), np.tile(bank.variance, (len(starts), 1)))
    held_out = Normals(priors.mean[known.rows], priors.variance[known.rows])
    if table.names and len(known.rows) >= _FEWEST_ITEMS:
        _regress_on_features(table, known, bank, np.maximum(least, known.may_be_shrunk / 2), priors, held_out)
    if not np.isnan(starts).all():
        for column, author_sd in enumerate(_AUTHOR_SD * units):
            _regress_on_starts(known, held_out, starts[:, column], priors, column, author_sd)
    return Normals(priors.mean, priors.variance.clip(least, np.maximum(bank.variance, least)))


def _regress_on_features(
    table: FeatureTable, known: CalibratedItems, bank: Normals, least: Floats, priors: Normals, held_out: Normals
) -> None:
    """Overwrite the `priors` of all rows, and the forecasts of the `known` ones from the others, if features help."""
    levels, multipliers = table.terms(known.rows)
    fits = {}
    for column, (values, noise) in enumerate(zip(*map(np.transpose, known.estimates), strict=True)):
        used = np.flatnonzero(np.isfinite(noise))
        # A slope that most items share was set by their model, and says little about a new item's own.
        if len(used) >= _FEWEST_ITEMS and np.mean(values[used] == np.median(values[used])) < 0.5:
            observed = Normals(values[used], noise[used])
            rows = known.rows[used]
            fits[column] = (
                used,
                fit_mixed_model(levels, multipliers, rows, observed, bank.variance[column], least[column]),
            )
    if not any(fit.terms for _, fit in fits.values()):
        return
    for column, (used, fit) in fits.items():
        priors.mean[:, column] = fit.mean
        priors.variance[:, column] = fit.residual_variance + fit.mean_variance
        rows = known.rows[used]
        values, noise = known.estimates.mean[used, column], known.estimates.variance[used, column]
        kept = 1.0 - np.minimum(fit.mean_variance[rows] / (fit.residual_variance + noise), 0.9)  # one less the leverage
        held_out.mean[used, column] = values - (values - fit.mean[rows]) / kept
        held_out.variance[used, column] = fit.residual_variance + fit.mean_variance[rows] / kept


def _regress_on_starts(
    known: CalibratedItems, held_out: Normals, starts: Floats, priors: Normals, column: int, author_sd: float
) -> None:
    """Move one column of the `priors` by what starting values have added to the other features so far."""

    def regressors(starts: Floats, mean: Floats, variance: Floats) -> Floats:
        """A constant, and the shift that would be right if starting values were off by `author_sd`."""
        return np.column_stack([np.ones(len(mean)), (starts - mean) * variance / (variance + author_sd**2)])

    used = ~np.isnan(known.starts[:, column]) & np.isfinite(known.estimates.variance[:, column])
    mean, variance = held_out.mean[used, column], held_out.variance[used, column]
    design = regressors(known.starts[used, column], mean, variance)
    surprises = known.estimates.mean[used, column] - mean
    expected = np.array([0.0, 1.0])
    precision = np.diag([author_sd**-2, 0.6**-2])
    share = 1.0  # of the variance that starting values leave
    for _ in range(8):
        weights = 1 / (share * variance + known.estimates.variance[used, column])
        covariance = np.linalg.inv(precision + design.T * weights @ design)
        coefficients = covariance @ (precision @ expected + design.T * weights @ surprises)
        excess = weights * (surprises - design @ coefficients) ** 2 - 1
        signal = share * variance * weights
        score = signal @ excess + _AUTHOR_WORTH * (1 / share - 1)
        share *= np.clip(1 + score / (signal @ signal + _AUTHOR_WORTH), 0.3, 3.0)
    given = ~np.isnan(starts)
    design = regressors(starts[given], priors.mean[given, column], priors.variance[given, column])
    priors.mean[given, column] += design @ coefficients
    priors.variance[given, column] = share * priors.variance[given, column] + (design @ covariance * design).sum(axis=1)


def _point(item: Item) -> tuple[float, float]:
    if item.discrimination is None or item.discrimination <= 0 or item.difficulty is None:
        return nan, nan
    return log(item.discrimination), item.difficulty


def _number(text: str) -> float:
    """NaN for a blank, and infinite for text."""
    if text in ("", "na"):
        return nan
    try:
        return number if isfinite(number := float(text)) else np.inf
    except ValueError:
        return np.inf
