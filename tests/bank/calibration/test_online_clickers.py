"""A live test allows for as many random clickers as its sessions leave possible."""

import numpy as np
import pytest
from scipy.stats import norm

from tempocat.bank.calibration.online.clickers import CLICKER_SHARE, SHARE_COUNT, cautious_odds
from tempocat.engine.cat.state import SESSION

ERROR = 0.6  # of an earnest examinee's measurement
CLICKS = norm(-1.8, 0.7)  # what a clicker's looks like


@pytest.mark.parametrize(("share", "least", "most"), [(0.0, 0.01, 0.25), (0.3, 0.43, 1.3)])
def test_the_odds_are_even_at_first_and_then_follow_the_true_share(share, least, most):
    """The earnest are N(0.3, 0.9²), which is not the prior."""
    generator, shares = np.random.default_rng(0), np.zeros(SHARE_COUNT, CLICKER_SHARE)
    earnest = norm(0.3, np.hypot(0.9, ERROR))
    measured = np.where(generator.random(3000) < share, CLICKS.rvs(3000, generator), earnest.rvs(3000, generator))
    sessions = np.zeros(len(measured), SESSION)
    sessions["prior_sd"], sessions["standard_error"] = 1.0, ERROR / np.hypot(1, ERROR)
    sessions["ability"] = measured / (1 + ERROR**2)
    clicking = CLICKS.logpdf(measured) - norm.logpdf(measured, 0, ERROR)
    odds = [cautious_odds(shares, sessions[n : n + 1], clicking[n]) for n in range(len(sessions))]
    prior_odds = odds / (CLICKS.pdf(measured) / earnest.pdf(measured))
    assert odds[0] == pytest.approx(CLICKS.pdf(measured[0]) / norm.pdf(measured[0], 0, np.hypot(1, ERROR)))
    assert least < np.median(prior_odds[-1000:]) < most
