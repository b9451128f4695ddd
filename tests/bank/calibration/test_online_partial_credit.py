"""The online estimate of a partial-credit item, against a maximum found by scipy."""

import numpy as np
import pytest
from likert import chances
from scipy.optimize import minimize

from tempocat import Item
from tempocat.bank.calibration.online.item_prior import ItemPrior
from tempocat.bank.calibration.online.pretests import Pretests
from tempocat.bank.calibration.online.state import OBSERVATION, criterion
from tempocat.bank.calibration.online.verdicts import StoppingRule
from tempocat.bank.pool import Pool

NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(5)
SPREAD = 2.26


def pretested(model, means, sd, categories):
    """The estimated item and its criterion, after a pretest that takes every one of these responses."""
    pool, pretests, first = Pool(0.0, 1.0), Pretests(), np.zeros(1, np.int64)
    pool.apply([Item("new", model=model, categories=4)])
    prior, rule = ItemPrior.of(pool.tables.items, first[:0], 0.0, 1.0), StoppingRule(1e-6, SPREAD, len(means), 0.0)
    pretests.align(pool, 1, first, prior, rule)
    pretests.admit(pool, first, 1, prior, rule)
    seen = np.zeros(len(means), OBSERVATION)
    seen["mean"], seen["sd"], seen["weights"], seen["category"], seen["residual"] = (
        means,
        sd,
        WEIGHTS,
        categories,
        np.nan,
    )
    pretests.observe(pool, first.repeat(len(means)), seen, rule, 0.0, 1.0)
    return pretests.estimated(0, pool.revisions[0], rule), criterion(pretests.estimates[0], pretests.items[0], SPREAD)


@pytest.mark.parametrize("model", ["grm", "gpcm"])
def test_estimates_and_errors_are_those_of_the_marginal_likelihood(model):
    generator, truth = np.random.default_rng(0), [1.4, -0.8, 0.3, 1.1]
    means = generator.normal(size=1500)
    drawn = chances(model, truth[0], truth[1:], generator.normal(means, 0.4))
    categories = (generator.random((len(means), 1)) > drawn.cumsum(axis=1)).sum(axis=1)

    def loss(values):
        table = chances(model, values[0], values[1:], means[:, None] + 0.4 * NODES)
        return -np.log(table[np.arange(len(means)), :, categories] @ WEIGHTS).sum()

    best, moves = minimize(loss, truth, method="Nelder-Mead").x, 1e-3 * np.eye(4)
    hessian = [
        [loss(best + i + j) - loss(best + i - j) - loss(best - i + j) + loss(best - i - j) for i in moves]
        for j in moves
    ]
    variances = np.linalg.inv(np.array(hessian) / 4e-6).diagonal()
    item, reached = pretested(model, means, 0.4, categories)
    assert [item.discrimination, *item.steps] == pytest.approx(best, abs=0.01)
    assert item.discrimination_se == pytest.approx(np.sqrt(variances[0]), rel=0.05)
    assert reached == pytest.approx(
        variances[0] / best[0] ** 2 + SPREAD * best[0] ** 2 * variances[1:].mean(), rel=0.07
    )


@pytest.mark.parametrize("model", ["grm", "gpcm"])
@pytest.mark.parametrize("used", [(0, 3), (1, 2), (2, 2)])
def test_unused_categories_leave_a_valid_item(model, used):
    generator = np.random.default_rng(1)
    means = generator.normal(size=200)
    item, _ = pretested(model, means, 0.3, np.where(means + generator.logistic(size=200) > 0, used[1], used[0]))
    found = chances(model, item.discrimination, item.steps, means).mean(axis=0)
    assert found[list(set(used))].sum() > 0.93
