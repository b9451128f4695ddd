"""The probabilistic index of two groups: the chance that a value of the second exceeds one of the first."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from tempocat.compiled import Flags, Floats, Ints, Records
from tempocat.errors import DataError
from tempocat.latency.tally import TALLY, infer, tally

Method = Literal["sandwich", "small-sample"]

_NORMAL = NormalDist()


@dataclass(frozen=True, slots=True)
class Comparison:
    """`pi` is P(first < second) plus half the chance of a tie, and `p_value` tests, two-sided, that it is ½."""

    pi: float
    standard_error: float
    """Of `pi`. NaN when `pi` is 0 or 1; the interval is always there."""
    ci_low: float
    ci_high: float
    p_value: float
    pairs: int
    method: Method
    """The one that was used."""


def compare(
    first: ArrayLike,
    second: ArrayLike,
    *,
    within: tuple[ArrayLike, ArrayLike] | None = None,
    method: Method = "sandwich",
    level: float = 0.95,
) -> Comparison:
    """Compare two independent samples in O(n log n). NaN and None are left out.

    `within` holds a block label for each value of `first`, and one for each of `second`. Only values of one block
    are then paired, and every pair counts alike.

    "sandwich" is the Wald interval of R's pim, which is too short for groups under about 20. Where its error is zero
    (complete separation, all values tied, a group of one) "small-sample" is used instead.

    Raises `DataError` if there is no pair to compare.
    """
    samples = _sample("first", first), _sample("second", second)
    values = np.concatenate(samples)
    order = values.argsort()
    if len(order) and np.isnan(values[order[-1]]):
        order = order[: np.count_nonzero(values == values)]
    if within is None:
        block = np.zeros(len(order), np.int64)
        blocks = 1
    else:
        block, blocks = _blocks(within, samples)
        order = order[block[order] >= 0]
        block = block[order]
    owner = np.zeros(blocks, np.int64)
    results = compare_sorted(values[order], order >= len(samples[0]), block, owner, 1, method, level)
    pairs, pi, error, low, high, p_value, small_sample, *_ = results.item()
    if not pairs:
        raise DataError(
            "nothing to compare: " + ("a group has no values" if within is None else "no block has both groups")
        )
    return Comparison(pi, error, low, high, p_value, int(pairs), "small-sample" if small_sample else "sandwich")


def compare_sorted(
    values: Floats, second: Flags, block: Ints, owner: Ints, count: int, method: Method, level: float = 0.95
) -> Records:
    """Make `count` comparisons at once, and return a `TALLY` record for each.

    The arrays are those that `tally` describes. A comparison without a pair of values is NaN.
    """
    z = critical_value(method, level)
    results = np.zeros(count, TALLY)
    tally(values, second, block, owner, results)
    infer(results, method == "small-sample", z)
    return results


def critical_value(method: Method, level: float) -> float:
    """How many standard errors a two-sided interval spans each way. Raises `DataError` if it cannot be made."""
    if method != "sandwich" and method != "small-sample":
        raise DataError(f"the method is {' or '.join(map(repr, get_args(Method)))}, not {method!r}")
    if not 0 < level < 1:
        raise DataError(f"the level of an interval lies between 0 and 1, such as 0.95, not {level}")
    return -_NORMAL.inv_cdf((1 - level) / 2)


def _sample(name: str, given: ArrayLike) -> Floats:
    try:
        if isinstance(given, np.ma.MaskedArray):
            given = np.ma.filled(given.astype(float), np.nan)
        values = np.asarray(given, dtype=float)
    except (TypeError, ValueError) as error:
        raise DataError(f"the {name} group must be a sequence of numbers: {error}") from None
    if values.ndim != 1:
        raise DataError(f"the {name} group must be one sequence of numbers, not an array of shape {values.shape}")
    return values


def _blocks(within: tuple[ArrayLike, ArrayLike], samples: tuple[Floats, Floats]) -> tuple[Ints, int]:
    """Each value's block from 0, or −1 where its label is missing, and the number of blocks."""
    parts = [np.asarray(part) for part in within]
    if [part.shape for part in parts] != [sample.shape for sample in samples]:
        raise DataError("`within` must be two sequences: a label for each value of the first group, and of the second")
    if all(part.dtype.kind in "biuf" for part in parts):
        labels = np.concatenate(parts)
        if labels.dtype.kind == "i" and len(labels) and labels.min() >= 0 and (top := labels.max()) < len(labels):
            return labels.astype(np.int64, copy=False), int(top) + 1
        distinct, block = np.unique(labels, return_inverse=True)
        return np.where(labels == labels, block, -1), len(distinct)
    codes: dict[object, int] = {}
    block = np.array([codes.setdefault(label, len(codes)) for part in parts for label in part.tolist()], np.int64)
    # pandas' NA is neither equal nor unequal to itself, and NaN is unequal.
    known = np.array([label is not None and (label == label) is True for label in codes], bool)
    return np.where(known[block], block, -1), len(codes)
