"""A probabilistic index model of a table (Thas, De Neve, Clement and Ottoy, 2012)."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal

import numpy as np
import polars as pl

from tempocat.compiled import Floats
from tempocat.errors import DataError
from tempocat.latency.index import Method, compare, critical_value
from tempocat.latency.models.fitting import IndexEstimate, fit, wald
from tempocat.latency.models.pairs import Pairs
from tempocat.latency.models.terms import PairDesign, PairTerm, read_design
from tempocat.tables import Source, read_table

log = logging.getLogger(__name__)

Link = Literal["logit", "probit"]

MOST_MEETINGS = 1e10
"""Of rows with cells in one pass: 100,000 rows in one block with a continuous covariate."""
_SMALL_GROUP = 20


@dataclass(frozen=True)
class IndexModel:
    """A fitted model. `table` has a row for each of `terms`, the group's first."""

    table: pl.DataFrame
    """`term, coefficient, standard_error, pi, ci_low, ci_high, p_value`. The interval is that of `pi`."""
    terms: list[PairTerm]
    rows: int
    """How many were complete."""


def fit_model(
    source: Source,
    response: str,
    group: str,
    *,
    within: str | Sequence[str] = (),
    covariates: str | Sequence[str] = (),
    factors: str | Sequence[str] = (),
    link: Link = "logit",
    method: Method = "sandwich",
    level: float = 0.95,
    sheet: str | None = None,
) -> IndexModel:
    """Model the chance that one row has a larger response than another, from the differences between the two.

    `source` is a file, a data frame or a dict of arrays. Only rows that agree in every `within` column are paired.
    A covariate is a factor if it holds text; `factors` adds covariates that are factors even if they hold numbers.
    A term's `pi` is the chance that a row of its level, or with one unit more, exceeds an otherwise equal row.

    Raises `DataError` for a term that cannot be estimated, and for a model past `MOST_MEETINGS`.
    """
    z = critical_value(method, level)
    if link not in ("logit", "probit"):
        raise DataError(f"the link is 'logit' or 'probit', not {link!r}")
    lists = ([names] if isinstance(names, str) else names or () for names in (within, covariates, factors))
    design = read_design(read_table(source, sheet), response, group, *lists)
    if len(design.terms) == 1:
        estimates = [_two_groups(design, link, method, level)]
    else:
        estimates = _regression(design, link, method, z)
    if method == "sandwich":
        _explain(design, estimates)
    table = pl.DataFrame(
        {
            "term": term.name,
            "coefficient": estimate.coefficient,
            "standard_error": estimate.standard_error,
            "pi": _chance(estimate.coefficient, link),
            "ci_low": _chance(estimate.low, link),
            "ci_high": _chance(estimate.high, link),
            "p_value": estimate.p_value,
        }
        for term, estimate in zip(design.terms, estimates, strict=True)
    )
    return IndexModel(table.fill_nan(None), design.terms, len(design.response))


def _two_groups(design: PairDesign, link: Link, method: Method, level: float) -> IndexEstimate:
    """Fit a model whose only term has two groups. Its fitted chance is the index itself, whatever the link."""
    second = design.matrix[:, 0] == 1
    blocks = design.block[~second], design.block[second]
    found = compare(design.response[~second], design.response[second], within=blocks, method=method, level=level)
    coefficient = _linked(found.pi, link)
    slope = found.pi * (1 - found.pi) if link == "logit" else NormalDist().pdf(coefficient)
    error = found.standard_error / slope if slope else math.nan
    if found.method == "sandwich":
        return wald(coefficient, error, critical_value(method, level))
    limits = _linked(found.ci_low, link), _linked(found.ci_high, link)
    return IndexEstimate(coefficient, error, *limits, found.p_value, small_sample=True)


def _regression(design: PairDesign, link: Link, method: Method, z: float) -> list[IndexEstimate]:
    matrix, spreads = _standardised(design)
    pairs = Pairs(design.response, matrix, design.block, probit=link == "probit")
    if pairs.meetings > MOST_MEETINGS:
        raise DataError(
            f"the model needs {pairs.meetings:.1e} comparisons a pass, and the limit is {MOST_MEETINGS:.0e}. "
            "Round the continuous covariates, which lets rows be counted together, or compare within blocks"
        )
    if pairs.meetings > MOST_MEETINGS / 10:
        log.warning("The model needs %.1e comparisons a pass, which may take minutes", pairs.meetings)
    is_level = np.array([term.levels is not None for term in design.terms])
    # One row has no spread for the sandwich to measure.
    small_sample = np.array([method == "small-sample" or term.fewest_rows == 1 for term in design.terms])
    return [
        IndexEstimate(e.coefficient / s, e.standard_error / s, e.low / s, e.high / s, e.p_value, e.small_sample)
        for e, s in zip(fit(pairs, is_level, small_sample, z), spreads.tolist(), strict=True)
    ]


def _standardised(design: PairDesign) -> tuple[Floats, Floats]:
    """Centre each term on its block's median and divide by a robust spread, so that outliers do not set the scale."""
    frame = pl.DataFrame(design.matrix, orient="row")
    medians = pl.exclude("block").quantile(0.5, "lower").over("block")
    centred = design.matrix - frame.with_columns(block=design.block).select(medians).to_numpy()
    spreads = np.array([np.median(np.abs(column[column != 0])) for column in centred.T])
    return centred / spreads, spreads


def _explain(design: PairDesign, estimates: Sequence[IndexEstimate]) -> None:
    """Tell the user which terms did not get a sandwich interval, and which got one that is not to be trusted."""
    replaced = [term.name for term, estimate in zip(design.terms, estimates, strict=True) if estimate.small_sample]
    if replaced:
        separated = not all(math.isfinite(estimate.coefficient) for estimate in estimates)
        cause = "The responses are completely separated" if separated else "Ties or a lone row leave no spread"
        log.warning("%s, so the interval and test of %s are the small-sample ones", cause, ", ".join(replaced))
        return
    if (smallest := min(term.fewest_rows for term in design.terms)) < _SMALL_GROUP:
        log.warning("With a group of %d the sandwich interval may be too short; see --method small-sample", smallest)


def _linked(chance: float, link: Link) -> float:
    if not 0 < chance < 1:
        return math.copysign(math.inf, chance - 0.5)
    return math.log(chance / (1 - chance)) if link == "logit" else NormalDist().inv_cdf(chance)


def _chance(linked: float, link: Link) -> float:
    return (1 + math.tanh(linked / 2)) / 2 if link == "logit" else math.erfc(-linked / math.sqrt(2)) / 2
