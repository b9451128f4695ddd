import math

import all_pairs
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from tempocat.errors import DataError
from tempocat.latency import compare
from tempocat.latency.index import compare_sorted

METHODS = ["sandwich", "small-sample"]
tied_samples = st.lists(st.integers(0, 6), min_size=1, max_size=12)


def test_the_papers_two_examples():
    assert compare([500, 600, 700], [550, 650, 750]).pi == pytest.approx(6 / 9)
    assert compare([1000, 1001, 2004, 1003, 1004], [2000, 2001, 2002, 2003, 1004]).pi == pytest.approx(0.78)


@pytest.mark.parametrize("method", METHODS)
@given(first=tied_samples, second=tied_samples)
def test_any_two_samples_get_the_mean_outcome_inside_an_interval_that_agrees_with_the_test(first, second, method):
    found, swapped = compare(first, second, method=method), compare(second, first, method=method)
    assert found.pi == pytest.approx(all_pairs.outcomes(first, second).mean())
    assert 0 <= found.ci_low <= found.pi <= found.ci_high <= 1
    assert found.ci_low < found.ci_high
    assert (found.p_value < 0.05) == (not found.ci_low <= 0.5 <= found.ci_high)
    assert (1 - swapped.ci_high, swapped.p_value) == pytest.approx((found.ci_low, found.p_value), abs=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_the_sandwich_in_unbalanced_tied_blocks_is_that_of_all_pairs(seed):
    rng = np.random.default_rng(seed)
    values, second, block = rng.integers(0, 8, 40), rng.random(40) < 0.3, rng.geometric(0.4, 40)
    (logit,), (error,) = all_pairs.model(values, second[:, None] * 1.0, block)
    found = compare(values[~second], values[second], within=(block[~second], block[second]))
    assert found.pi == pytest.approx(special.expit(logit))
    assert found.ci_high == pytest.approx(special.expit(logit + stats.norm.ppf(0.975) * error))
    assert found.p_value == pytest.approx(2 * stats.norm.sf(abs(logit / error)))


@pytest.mark.parametrize(("m", "n"), [(1, 1), (2, 2), (3, 3), (5, 5), (1, 20), (4, 30), (200, 200)])
def test_separation_gets_wilcoxons_p_value_and_a_one_sided_interval(m, n):
    first, second = np.arange(m), m + np.arange(n)
    found = compare(first, second)
    assert (found.pi, found.ci_high, found.method) == (1, 1, "small-sample")
    assert found.p_value == pytest.approx(stats.mannwhitneyu(first, second, method="asymptotic").pvalue)
    assert found.p_value > 0.7 * min(2 / math.comb(m + n, m), 1)


def test_all_ties_are_no_evidence_and_the_interval_narrows_with_their_number():
    few, many = compare([7] * 4, [7] * 4), compare([7] * 400, [7] * 400)
    assert (few.pi, few.p_value, many.p_value) == (0.5, 1, 1)
    assert few.ci_low < 0.25
    # By the rule of three, 3 in 400 could differ unseen, and each would move the index by a half.
    assert 0.48 < many.ci_low < 0.5 - 1.5 / 400


@pytest.mark.parametrize("size", [10, 100_000])
def test_a_group_of_one_has_a_wide_interval(size):
    found = compare([0.3], np.random.default_rng(0).random(size))
    assert found.method == "small-sample"
    assert found.ci_high - found.ci_low > 0.6


@pytest.mark.parametrize("spread", [1, 3])
@pytest.mark.parametrize("truth", [0.5, 0.7, 0.9])
def test_small_sample_intervals_cover_at_iraps_sizes(truth, spread):
    count = 4000
    values = np.random.default_rng(1).normal(size=(3 * count, 12))
    values[:, 6:] = spread * values[:, 6:] + special.ndtri(truth) * np.hypot(1, spread)
    blocks = np.arange(3 * count)
    second = (values.argsort() >= 6).ravel()
    found = compare_sorted(np.sort(values).ravel(), second, blocks.repeat(12), blocks // 3, count, "small-sample")
    assert 0.94 < np.mean((found["ci_low"] <= truth) & (truth <= found["ci_high"])) < 0.98


@pytest.mark.parametrize("kind", [list, np.array, pl.Series])
@pytest.mark.parametrize("names", [(0, 1), (-5, 10**9), (0.5, 2.5), ("b", "a")])
def test_blocks_take_any_labels_and_missing_values_are_left_out(kind, names):
    a, b = names
    within = kind([a, a, b, b, None]), kind([a, b, b])
    found = compare(kind([1.0, 3.0, 10.0, None, 0.0]), kind([2.0, 11.0, math.nan]), within=within)
    assert (found.pi, found.pairs) == (pytest.approx(2 / 3), 3)


def test_masked_values_are_missing_and_infinite_ones_are_largest():
    assert compare(np.ma.array([1, 9], mask=[0, 1]), [0, math.inf, math.inf]).pi == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (([], [1]), {}, "no values"),
        (([math.nan], [1]), {}, "no values"),
        (([], []), {"within": ([], [])}, "no block"),
        (([1], [2]), {"within": (["a"], ["b"])}, "no block"),
        (([1], [2]), {"within": [1, 1]}, "two sequences"),
        ((["slow"], [2]), {}, "numbers"),
        (([[1]], [2]), {}, "shape"),
        (([1], [2]), {"level": 95}, "between 0 and 1"),
        (([1], [2]), {"method": "exact"}, "small-sample"),
    ],
)
def test_refusals(arguments, options, message):
    with pytest.raises(DataError, match=message):
        compare(*arguments, **options)
