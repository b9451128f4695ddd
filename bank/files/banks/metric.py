"""The scale of a bank's parameters: the constant D, and the latent mean and variance of the fit that gave them."""

import logging
from math import sqrt
from typing import NamedTuple

import numpy as np

from tempocat.bank.files.banks.columns import BankColumns, Numbers
from tempocat.bank.files.formats import BankFormat
from tempocat.errors import DataError

log = logging.getLogger(__name__)

_NORMAL_METRIC = (1.7, 1.702)


class Metric(NamedTuple):
    """An ability θ of the file is (θ − mean) / sd in the bank that is read."""

    scaling: float
    mean: float = 0.0
    sd: float = 1.0

    @property
    def slope(self) -> float:
        """What discriminations are multiplied by."""
        return self.scaling * self.sd

    def ability(self, values: Numbers) -> Numbers:
        return (values - self.mean) / self.sd


def read_metric(bank: BankColumns, options: BankFormat) -> Metric:
    """The file's scale. Raises `DataError` if the file states a scale that no option accounts for."""
    scaling = _scaling(bank, options.get("scaling"))
    mean, variance = _latent(bank)
    if (mean, variance) == (0, 1) or options.get("latent") == "keep":
        return Metric(scaling)
    if options.get("latent") is None:
        raise DataError(
            f"{bank.table.name} comes from a fit whose abilities have mean {mean:g} and variance {variance:g}, and "
            "the default prior has 0 and 1. To keep the fit's scale, give --latent keep with "
            f"--prior-mean {mean:g} --prior-sd {sqrt(variance):.4g} (in a config, under [prior]). "
            "To bring the items to the prior's scale, give --latent standardise"
        )
    return Metric(scaling, mean, sqrt(variance))


def _scaling(bank: BankColumns, given: float | None) -> float:
    table = bank.table
    for name in "d", "scaling", "scaling_constant", "scaling_factor", "d_constant":
        stated = _constant(bank, column := table.find(name))
        is_intercept = name == "d" and not (table.find("b") or table.find("difficulty"))
        if stated in _NORMAL_METRIC and not is_intercept:
            if given is None:
                raise DataError(
                    f"{table.name}: column {column!r} looks like the scaling constant. Give --scaling {stated:g}, "
                    "or --scaling 1 if the discriminations include it already"
                )
            bank.take(name)
    if given is None and table.find("naep_id"):
        log.warning("%s: NAEP's discriminations are on the normal metric, which needs --scaling 1.7", table.name)
    return given or 1.0


def _latent(bank: BankColumns) -> tuple[float, float]:
    """The latent mean and variance that the file states, or 0 and 1.

    Saved whole, R's `coef(model, simplify = TRUE)` ends with `means` and the variance, named after the factor.
    """
    table = bank.table
    means = table.find("means", "means.F1", "MEAN_1", "latent_mean")
    variances = table.find("cov", "cov.F1", "COV_11", "latent_variance", "latent_covariance")
    variances = variances or table.find("var", "variance", "sigma2")
    if means and not variances:
        variances = next(iter(table.columns[table.columns.index(means) + 1 :]), None)
    elif not variances and table.find("a1"):
        variances = table.find("F1")
    mean, variance = _constant(bank, means), _constant(bank, variances)
    if variance is None or variance <= 0:
        return 0.0, 1.0
    bank.used |= {variances or "", means if means and mean is not None else ""}
    return mean or 0.0, variance


def _constant(bank: BankColumns, column: str | None) -> float | None:
    """The number that a column holds in every row, if it does."""
    try:
        values = np.unique(bank.table.numbers(column, required=True)) if column else np.empty(0)
    except DataError:
        return None
    return float(values[0]) if len(values) == 1 else None
