"""How well a calibrated bank describes its own responses.

Each person gets one plausible value: a draw from their posterior. Under the model, that and their responses are
distributed just as the true ability and the responses are. So observed and expected values can be compared as if
abilities were known, however short or adaptive the test. Point estimates would make every item look too steep.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import exp, isnan, nan

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import chdtrc

from tempocat.bank.calibration.batch.inputs import is_usable
from tempocat.bank.calibration.batch.mml.design import coefficients_of
from tempocat.bank.calibration.batch.mml.likelihood import Likelihood
from tempocat.bank.calibration.batch.sample import ResponseSample
from tempocat.bank.items import Item
from tempocat.bank.models import (
    best_category,
    expected_seconds,
    information,
    is_partial_credit,
    log_likelihood,
    parameters,
    probability,
    scored_on_time,
)
from tempocat.compiled import Flags, Floats, Records, kernel

GROUPS = 5
CHECKS = {"accuracy": 0.05, "mean score": 0.05, "time": 0.10, "conditional accuracy": 0.10}
"""Each check, and the root mean square gap between observed and expected that is too small to matter."""

ENOUGH_RESPONSES = 3000  # of one item
_FALSE_ALARMS = 0.05  # the chance that a check lists any item of a bank that fits
_RESPONSE = np.dtype([(name, float) for name in ("right", "chance", "time", "expected_time", "chance_at_time")])


@dataclass(frozen=True, slots=True, eq=False)
class ItemFit:
    """Observed against expected values for each item, and each person's score."""

    groups: pl.DataFrame
    """For each `item` (a position), `check` and `group`: the `observed` and `expected` means, and their `error`."""
    categories: pl.DataFrame
    """The same for the share of each category of the partial-credit items. `check` is the category's number."""
    checks: pl.DataFrame
    """For each `item` and `check`: `observed`, `expected`, the `gap` over its groups, whether it `misfits`, and
    whether the observed values clearly `fall` from group to group."""
    abilities: Floats
    standard_errors: Floats
    """The posterior mean and SD of each person who answered a scored item, from the scored items alone."""

    @property
    def reliability(self) -> float:
        """The share of the variance of ability that the posterior means carry; NaN if nobody can be scored."""
        if not len(self.abilities):
            return nan
        return float(self.abilities.var() / (self.abilities.var() + np.mean(self.standard_errors**2)))


def check_fit(sample: ResponseSample, items: Sequence[Item], mean: float, sd: float) -> ItemFit:
    """Accuracy, mean score and time are compared in groups by ability, and conditional accuracy in groups by time."""
    rows = parameters(items)
    likelihood = Likelihood(sample, items)
    generator = np.random.default_rng(0)
    coefficients = coefficients_of(rows, mean, sd)
    curves = likelihood.curves(coefficients, 2 * likelihood.nodes_needed(coefficients))
    people = likelihood.posteriors(curves, generator.random(sample.persons))

    kept = generator.random(len(sample)) * sample.counts[sample.item] < ENOUGH_RESPONSES
    item = sample.item[kept]
    ability = sample.by_response(mean + sd * people.draw)[kept]
    values = np.full(len(item), nan, _RESPONSE)
    _expect(rows, item, sample.category[kept], sample.residual[kept], ability, values)
    responses = pl.DataFrame(values).with_columns(item=item, ability=ability)
    partial = is_partial_credit(rows)[item]
    scores, categories = _partial_credit_groups(rows, item[partial], sample.category[kept][partial], ability[partial])
    timed = responses.filter(pl.col("time").is_not_nan())
    groups = pl.concat(
        [
            _grouped(responses.filter(~partial), "accuracy", "ability", "right", "chance"),
            scores,
            _grouped(timed, "time", "ability", "time", "expected_time"),
            _grouped(timed, "conditional accuracy", "time", "right", "chance_at_time"),
        ]
    )
    if not (scored := _scored(items)).all():
        people = Likelihood(sample.where(scored[sample.item]), items).posteriors(curves)
    return ItemFit(
        groups, categories, _judged(groups, len(items)), mean + sd * people.mean, sd * np.sqrt(people.variance)
    )


def form_information(sample: ResponseSample, items: Sequence[Item], abilities: Floats, timed: bool) -> Floats:
    """At each ability, the information of the scored items that the average person answered."""
    total = np.zeros(len(abilities))
    _add_information(parameters(items), _scored(items) * sample.counts / sample.persons, abilities, timed, total)
    return total


def _scored(items: Sequence[Item]) -> Flags:
    return np.array([is_usable(item) for item in items])


def _partial_credit_groups(
    rows: Records, item: NDArray[np.int32], category: NDArray[np.int8], ability: Floats
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """For these responses, the groups of the mean score as a share of the highest, and those of each category."""
    chances = np.zeros((len(item), rows["categories"].max()))
    _fill_chances(rows, item, ability, chances)
    numbers = np.arange(chances.shape[1])
    highest = rows["categories"][item] - 1
    mean = chances @ numbers / highest
    responses = pl.DataFrame({"item": item, "ability": ability})
    scores = responses.with_columns(
        score=category / highest, mean=mean, variance=chances @ numbers**2 / highest**2 - mean**2
    )
    shares = []
    for number in numbers:
        chosen = responses.with_columns(chosen=1.0 * (category == number), chance=chances[:, number])
        shares.append(_grouped(chosen.filter(number <= highest), str(number), "ability", "chosen", "chance"))
    return _grouped(scores, "mean score", "ability", "score", "mean"), pl.concat(shares)


def _grouped(responses: pl.DataFrame, check: str, by: str, observed: str, expected: str) -> pl.DataFrame:
    group = ((pl.col(by).rank("ordinal") - 1) * GROUPS // pl.len()).over("item")
    # The larger of two variances keeps one surprise in a small group from passing for misfit.
    binomial = (pl.col(expected) * (1 - pl.col(expected))).mean()
    modelled = {"time": pl.lit(0.02), "mean score": pl.mean("variance")}.get(check, binomial)
    variance = pl.max_horizontal(modelled, ((pl.col(observed) - pl.col(expected)) ** 2).mean(), 1e-9)
    return (
        responses.group_by("item", group=group)
        .agg(pl.len(), observed=pl.mean(observed), expected=pl.mean(expected), error=(variance / pl.len()).sqrt())
        .with_columns(check=pl.lit(check))
        .sort("item", "group")
    )


def _judged(groups: pl.DataFrame, items: int) -> pl.DataFrame:
    """An item misfits if its gap is both beyond chance and large enough to matter."""
    gap = pl.col("observed") - pl.col("expected")
    share = pl.col("len") / pl.sum("len")
    contrast = pl.col("group") - pl.mean("group")
    checks = groups.group_by("item", "check", maintain_order=True).agg(
        (pl.col("observed", "expected") * share).sum(),
        gap=(gap**2 * share).sum().sqrt(),
        chi_square=((gap / pl.col("error")) ** 2).sum(),
        fall=(contrast * pl.col("observed")).sum() < -3 * ((contrast * pl.col("error")) ** 2).sum().sqrt(),
    )
    unlikely = chdtrc(GROUPS, checks["chi_square"].to_numpy()) < _FALSE_ALARMS / items
    return checks.with_columns(misfits=(pl.col("gap") > pl.col("check").replace_strict(CHECKS)) & pl.Series(unlikely))


@kernel
def _expect(
    items: Records, item: NDArray[np.int32], category: NDArray[np.int8], residual: Floats, ability: Floats, out: Records
) -> None:
    """Fill `out` with each response's observed and expected values.

    *Right* is the best of an item's categories, and a time is a share of the limit.
    """
    for response, found in enumerate(out):
        row = items[item[response]]
        theta = ability[response]
        best = best_category(row)
        found.right = category[response] == best
        found.chance = probability(row, best, theta)
        if scored_on_time(row) and not isnan(residual[response]):
            found.time = 1 - residual[response] * (1 - row.non_decision_time / row.time_limit)
            found.expected_time = expected_seconds(row, theta) / row.time_limit
            odds = 0.0
            own = log_likelihood(row, best, residual[response], theta)
            for other in range(row.categories):
                odds += exp(log_likelihood(row, other, residual[response], theta) - own)
            found.chance_at_time = 1 / odds


@kernel
def _fill_chances(items: Records, item: NDArray[np.int32], ability: Floats, out: Floats) -> None:
    for response in range(len(out)):
        row = items[item[response]]
        for category in range(row.categories):
            out[response, category] = probability(row, category, ability[response])


@kernel
def _add_information(items: Records, shares: Floats, abilities: Floats, timed: bool, total: Floats) -> None:
    for index, item in enumerate(items):
        for point, ability in enumerate(abilities):
            total[point] += shares[index] * information(item, ability, timed)
