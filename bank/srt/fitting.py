"""The paper's two analyses: a fit with the time limit as the discrimination, and a test of that assumption."""

from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np
import polars as pl

from tempocat.bank.files import ResponseFormat, ResponseSource, read_responses
from tempocat.bank.items import Item
from tempocat.bank.responses import Responses, Timeouts
from tempocat.bank.srt.em import maximise
from tempocat.compiled import Floats
from tempocat.errors import DataError

# What a time limit changes, the paper's name for that hypothesis, and whether that includes each of the two.
_HYPOTHESES = (
    ("discrimination", "H0", True, False),
    ("both", "H1", True, True),
    ("difficulty", "H2", False, True),
    ("neither", None, False, False),
)


@dataclass(frozen=True, slots=True)
class Fit:
    """A bank and its population, on the scale where difficulties average 0 and the longest limit discriminates by 1."""

    items: list[Item]
    """Each item, with the longest time limit under which it was given."""
    mean: float
    variance: float
    log_likelihoods: Floats
    """One for each accepted step, with scores from −1 to 1. They never fall; the last is that of these estimates."""
    passes: int
    """The number of passes over the data."""
    converged: bool


def fit(
    source: ResponseSource,
    *,
    timeouts: Timeouts = "wrong",
    non_decision_time: float = 0.0,
    accelerate: bool = True,
    tolerance: float = 1e-7,
    iterations: int = 2000,
    **options: Unpack[ResponseFormat],
) -> Fit:
    """Estimate the difficulties and the population's mean and variance by the minorization EM (section 3).

    Every response needs a time limit. Without `accelerate` each step is the paper's own; with it, every third is an
    extrapolation, kept only if it raises the likelihood. Raises `DataError` for an item whose difficulty is infinite.
    """
    responses = _read(source, non_decision_time, options)
    longest = float(responses.time_limit.max())
    weight = responses.time_limit / longest
    found = maximise(
        responses, responses.item, weight, timeouts, accelerate=accelerate, tolerance=tolerance, iterations=iterations
    )
    limits = np.zeros(len(responses.items))
    np.maximum.at(limits, responses.item, responses.time_limit)
    items = [
        Item(name, limit / longest, difficulty, limit + non_decision_time, non_decision_time=non_decision_time)
        for name, difficulty, limit in zip(responses.items, found.difficulty.tolist(), limits.tolist(), strict=True)
    ]
    return Fit(items, found.mean, found.variance, found.log_likelihoods, found.passes, found.converged)


def compare_time_limits(
    source: ResponseSource,
    *,
    timeouts: Timeouts = "wrong",
    non_decision_time: float = 0.0,
    **options: Unpack[ResponseFormat],
) -> pl.DataFrame:
    """Whether a time limit `changes` discrimination, difficulty, both or neither (section 5.2), lowest AIC first.

    Some items must have been given under more than one limit, to people from one population.
    """
    responses = _read(source, non_decision_time, options)
    _, condition = np.unique(np.column_stack([responses.item, responses.time_limit]), axis=0, return_inverse=True)
    if condition.max() < len(responses.items):
        raise DataError("no item was given under two time limits, so there is nothing to compare")
    rows = []
    for changes, name, discrimination, difficulty in _HYPOTHESES:
        weight = responses.time_limit / responses.time_limit.max() if discrimination else np.ones(len(responses))
        found = maximise(responses, condition if difficulty else responses.item, weight, timeouts, tolerance=1e-5)
        # The mean and the variance count for one parameter, since the origin is arbitrary.
        log_likelihood = float(found.log_likelihoods[-1])
        parameters = len(found.difficulty) + 1
        rows.append((changes, name, log_likelihood, parameters, 2 * (parameters - log_likelihood), found.converged))
    columns = ["changes", "hypothesis", "log_likelihood", "parameters", "aic", "converged"]
    return pl.DataFrame(rows, schema=columns, orient="row").sort("aic")


def _read(source: ResponseSource, non_decision_time: float, options: ResponseFormat) -> Responses:
    """The responses on a clock that starts when the non-decision time is over (section 2.2)."""
    responses = read_responses(source, **options)
    if (unlimited := np.isinf(responses.time_limit)).any():
        item = responses.items[responses.item[unlimited.argmax()]]
        raise DataError(f"a response to item {item!r} has no time limit; add a time_limit column, or pass time_limit")
    if not 0 <= non_decision_time < responses.time_limit.min():
        raise DataError(f"non_decision_time is {non_decision_time}; it must lie between 0 and the shortest time limit")
    return replace(
        responses, seconds=responses.seconds - non_decision_time, time_limit=responses.time_limit - non_decision_time
    )
