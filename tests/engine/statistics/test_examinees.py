"""Items are calibrated on posteriors that hold for the real examinees, however the priors misfit them."""

import numpy as np
import pytest
from misfit_priors import SLOPE, new_slopes
from scipy.special import expit, softmax

from tempocat.bank.ability.posterior import HERMITE_POINTS, HERMITE_WEIGHTS
from tempocat.bank.calibration.online.examinees import posteriors_under, unseen_population
from tempocat.engine.cat.state import SESSION

GRID = np.linspace(-8, 8, 321)


def scored(abilities, means, sds, generator):
    """Sessions of eight 2PL items around their prior means, and the log likelihood of each on the `GRID`."""
    sessions = np.zeros(len(abilities), SESSION)
    sessions["prior_mean"], sessions["prior_sd"] = means, sds
    means, sds = sessions["prior_mean"][:, None], sessions["prior_sd"][:, None]
    difficulties = means + np.linspace(-1, 1, 8)
    signs = np.where(generator.logistic(size=difficulties.shape) < SLOPE * (abilities[:, None] - difficulties), 1, -1)

    def likelihood(at):
        return sum(np.log(expit(SLOPE * signs[:, [n]] * (at - difficulties[:, [n]]))) for n in range(8))

    on_grid = likelihood(GRID)
    shares = softmax(on_grid - ((GRID - means) / sds) ** 2 / 2, axis=1)
    sessions["ability"] = shares @ GRID
    sessions["standard_error"] = np.sqrt(shares @ GRID**2 - sessions["ability"] ** 2)
    nodes = sessions["ability"][:, None] + sessions["standard_error"][:, None] * HERMITE_POINTS
    densities = likelihood(nodes) - ((nodes - means) / sds) ** 2 / 2
    sessions["weights"] = softmax(densities + HERMITE_POINTS**2 / 2 + np.log(HERMITE_WEIGHTS), axis=1)
    return sessions, on_grid


def under(sessions, usual=None, own=None):
    usual, own = (unseen_population() if each is None else each for each in (usual, own))
    return posteriors_under(usual, own, sessions, np.ones(len(sessions), bool), 0.0, 1.0)


def assert_as_under(true_means, true_sds, sessions, likelihood, among):
    """Against the exact posteriors. A new item's slope is off by as much as the means' spread is."""
    found = under(sessions)[among]
    nodes = found["mean"][:, None] + found["sd"][:, None] * HERMITE_POINTS
    means = (nodes * found["weights"]).sum(axis=1)
    variances = (nodes**2 * found["weights"]).sum(axis=1) - means**2
    shares = softmax(likelihood - ((GRID - np.c_[true_means]) / np.c_[true_sds]) ** 2 / 2, axis=1)[among]
    exact = shares @ GRID
    assert np.polyfit(means, exact, 1)[0] == pytest.approx(1, abs=0.1)
    assert means.mean() == pytest.approx(exact.mean(), abs=0.03)
    assert variances.mean() == pytest.approx((shares @ GRID**2 - exact**2).mean(), rel=0.15)


@pytest.mark.parametrize(("mean", "sd"), [(0, 1), (0, 0.4), (0.8, 0.5), (1.5, 1), (0, 1.6)])
def test_a_population_is_soon_learnt_whatever_its_spread(mean, sd):
    generator = np.random.default_rng(0)
    sessions, likelihood = scored(generator.normal(mean, sd, 5000), 0.0, 1.0, generator)
    assert_as_under(mean, sd, sessions, likelihood, np.arange(5000) >= 300)


def test_forecasts_that_lie_too_far_apart_are_drawn_in_and_newcomers_are_kept_apart():
    generator, count = np.random.default_rng(0), 8000
    new = generator.random(count) < 0.3
    means = np.where(new, 0.0, generator.normal(0.5, 0.6, count))
    true_means, true_sds = np.where(new, -0.3, 0.5 + 0.7 * (means - 0.5)), np.where(new, 0.6, 0.35)
    sessions, likelihood = scored(generator.normal(true_means, true_sds), means, np.where(new, 1.0, 0.35), generator)
    for kind in (new, ~new):
        assert_as_under(true_means, true_sds, sessions, likelihood, kind & (np.arange(count) >= 500))


def test_batches_change_nothing_and_a_wild_session_little():
    generator = np.random.default_rng(0)
    sessions, _ = scored(generator.normal(size=1000), 0.0, 1.0, generator)
    together, apart = unseen_population(), unseen_population()
    parts = [under(part, apart) for part in np.array_split(sessions, 7)]
    assert np.array_equal(under(sessions, together), np.concatenate(parts))
    sessions["ability"][-1], sessions["weights"][-1] = 1e6, (0, 0, 1, 0, 0)
    assert np.isfinite(under(sessions[-1:], apart)["weights"]).all()
    assert apart["mean"] == pytest.approx(together["mean"], abs=0.03)
    assert apart["variance"] == pytest.approx(together["variance"], rel=0.15)  # what one at four SDs adds


def test_tracked_learners_who_are_much_alike_give_new_items_their_true_slopes():
    slopes, _ = new_slopes([0.4] * 16, people=200, track=True, seed=0)
    assert slopes.mean() == pytest.approx(SLOPE, rel=0.12)
