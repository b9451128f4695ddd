import numpy as np
import polars as pl
import pytest
from scipy import optimize, special

from tempocat.bank import srt
from tempocat.errors import DataError


def responses(rng, logits, limits):
    """A persons × items table drawn by inverting eq. 31."""
    score = np.log1p(rng.random(logits.shape) * np.expm1(2 * logits)) / logits - 1
    person, item = np.indices(logits.shape)
    columns = {"person": person, "item": item, "correct": score > 0, "seconds": limits * (1 - abs(score))}
    columns["time_limit"] = np.broadcast_to(limits, logits.shape)
    return pl.DataFrame({name: column.ravel() for name, column in columns.items()})


def one_limit(persons, difficulty, mean=0.4, sd=1.5):
    rng = np.random.default_rng(0)
    return responses(rng, rng.normal(mean, sd, (persons, 1)) - difficulty, 20.0)


@pytest.mark.parametrize("timeouts", ["wrong", "zero"])
@pytest.mark.parametrize("accelerate", [False, True])
def test_the_likelihood_never_falls_on_chess(shared, accelerate, timeouts):
    fit = srt.fit(shared / "data/chess/responses.csv", accelerate=accelerate, timeouts=timeouts)
    assert fit.converged
    assert np.diff(fit.log_likelihoods).min() > -1e-9


def test_chess_matches_the_reference_fit(shared):
    fit = srt.fit(shared / "data/chess/responses.csv", timeouts="zero")
    reference = pl.read_csv(shared / "reference/chess_mml.csv")
    assert fit.log_likelihoods[-1] == pytest.approx(-4069.774, abs=1e-3)
    assert fit.variance**0.5 == pytest.approx(reference["common_discrimination"][0], abs=1e-4)
    intercepts = [fit.mean - item.difficulty for item in fit.items]
    assert intercepts == pytest.approx(reference["common_intercept"].to_list(), abs=1e-3)


def test_acceleration_reaches_the_same_optimum_in_fewer_passes():
    table = one_limit(300, np.linspace(-3, 3, 25))
    plain, quick = srt.fit(table, accelerate=False), srt.fit(table)
    assert np.diff(plain.log_likelihoods).min() > -1e-9
    assert quick.log_likelihoods[-1] == pytest.approx(plain.log_likelihoods[-1], abs=1e-7)
    assert [item.difficulty for item in quick.items] == pytest.approx([i.difficulty for i in plain.items], abs=1e-5)
    assert quick.passes < plain.passes


def test_the_optimum_is_that_of_a_general_optimiser_with_timeouts_and_two_limits():
    rng = np.random.default_rng(1)
    limits = rng.choice([10.0, 20.0], (80, 3))
    table = responses(rng, limits / 20 * (rng.normal(0.5, 2, (80, 1)) - [-1, 0, 1]), limits)
    expired = rng.random((80, 3)) < 0.1
    table = table.with_columns(timeout=expired.ravel())
    score = (
        ((2 * table["correct"].cast(int) - 1) * (1 - table["seconds"] / table["time_limit"])).to_numpy().reshape(80, 3)
    )
    z, weights = np.polynomial.hermite_e.hermegauss(80)

    def deviance(p):
        x = limits / 20 * (p[2] + p[3] * z[:, None, None] - [p[0], p[1], -p[0] - p[1]])
        density = np.where(expired, special.expit(-x), np.exp(score * x) * x / (2 * np.sinh(x)))
        return -np.log(weights @ density.prod(axis=2) / weights.sum()).sum()

    best, fit = optimize.minimize(deviance, [-1, 0.1, 0.5, 2]), srt.fit(table)
    assert fit.log_likelihoods[-1] == pytest.approx(-best.fun, abs=1e-6)
    found = [fit.items[0].difficulty, fit.items[1].difficulty, fit.mean, fit.variance**0.5]
    assert found == pytest.approx(best.x, abs=1e-3)


def test_the_population_is_recovered_behind_a_non_decision_time():
    difficulty = np.linspace(-2, 2, 10)
    table = one_limit(3000, difficulty).with_columns(pl.col("seconds", "time_limit") + 3)
    fit = srt.fit(table, non_decision_time=3)
    assert (fit.mean, fit.variance**0.5) == pytest.approx((0.4, 1.5), abs=0.08)
    assert [item.difficulty for item in fit.items] == pytest.approx(difficulty, abs=0.12)
    assert (fit.items[0].time_limit, fit.items[0].non_decision_time) == (23, 3)


def test_running_out_of_iterations_is_reported():
    assert not srt.fit(one_limit(50, np.arange(4.0)), iterations=3).converged


@pytest.mark.parametrize("truth", ["discrimination", "both", "difficulty", "neither"])
def test_aic_finds_what_the_limit_changed(truth):
    rng = np.random.default_rng(2)
    limits = rng.choice([20.0, 40.0], (400, 30))
    weight = limits / 40 if truth in ("discrimination", "both") else 1.0
    harder = (limits == 20) * rng.normal(0.5, 0.5, 30) * (truth in ("difficulty", "both"))
    logits = weight * (rng.normal(0, 2, (400, 1)) - rng.normal(0, 1.5, 30) - harder)
    table = srt.compare_time_limits(responses(rng, logits, limits))
    assert table["changes"][0] == truth
    assert table["converged"].all()
    # The paper's Table 1 counts 101, 201 and 201 parameters for 100 items.
    assert table.drop_nulls().sort("hypothesis")["parameters"].to_list() == [31, 61, 61]


def test_data_that_cannot_be_fitted_are_refused():
    table = one_limit(30, np.arange(3.0))
    with pytest.raises(DataError, match="no time limit"):
        srt.fit(table.drop("time_limit"))
    with pytest.raises(DataError, match="two time limits"):
        srt.compare_time_limits(table)
    with pytest.raises(DataError, match="item '2' has no finite difficulty"):
        srt.fit(table.with_columns(timeout=pl.col("item") == 2))
    with pytest.raises(DataError, match="non_decision_time is 20"):
        srt.fit(table, non_decision_time=20)
    with pytest.raises(DataError, match="timeouts is 'skip'"):
        srt.fit(table, timeouts="skip")
