import numpy as np
import pytest
from exams import bank, blanked, exam

from tempocat.bank.ability.population import as_the_prior, reweigh
from tempocat.bank.ability.posterior import HERMITE_POINTS, HERMITE_WEIGHTS
from tempocat.engine.cat.state import SESSION
from tempocat.simulations.examinees import examinees
from tempocat.simulations.simulator import Simulator

NOISE = 0.5


def measured(mean, sd, count=6000):
    """Each person has a prior of their own, lies N(mean, sd) prior SDs from it, and is measured with normal noise."""
    generator, sessions = np.random.default_rng(0), np.zeros(count, SESSION)
    sessions["prior_mean"], sessions["prior_sd"] = generator.normal(500, 50, count), generator.uniform(50, 100, count)
    seen = generator.normal(mean, sd, count) + generator.normal(0, NOISE, count)
    sessions["ability"] = sessions["prior_mean"] + sessions["prior_sd"] * seen / (1 + NOISE**2)
    sessions["standard_error"] = sessions["prior_sd"] * NOISE / np.sqrt(1 + NOISE**2)
    sessions["weights"] = HERMITE_WEIGHTS / HERMITE_WEIGHTS.sum()
    return sessions, seen


@pytest.mark.parametrize(("mean", "sd"), [(0, 1), (1, 1), (0, 1.5), (-0.5, 0.6)])
def test_posteriors_become_those_under_the_true_population(mean, sd):
    sessions, seen = measured(mean, sd)
    weights = reweigh(as_the_prior(), sessions, np.ones(len(sessions), bool))
    means = sessions["ability"] + sessions["standard_error"] * (weights @ HERMITE_POINTS)
    exact = mean + (seen - mean) * sd**2 / (sd**2 + NOISE**2)
    errors = ((means - sessions["prior_mean"]) / sessions["prior_sd"] - exact)[2000:]
    assert np.sqrt(np.mean(errors**2)) < 0.04


def test_batches_and_unusable_sessions_change_nothing():
    sessions, _ = measured(1, 1, 100)
    usable = np.arange(100) % 3 > 0
    together, apart = as_the_prior(), as_the_prior()
    whole = reweigh(together, sessions, usable)
    parts = [reweigh(apart, part, np.ones(len(part), bool)) for part in np.array_split(sessions[usable], 7)]
    assert np.array_equal(whole[usable], np.concatenate(parts))
    assert together == apart


def test_one_wild_session_moves_the_population_little():
    sessions, _ = measured(0, 1, 1000)
    sessions["ability"][-1] = 1e9
    population = as_the_prior()
    assert np.isfinite(reweigh(population, sessions, np.ones(1000, bool))).all()
    assert (population["mean"][0], population["variance"][0]) == pytest.approx((0, 1), abs=0.2)


def test_examinees_who_are_abler_than_the_prior_do_not_move_new_items():
    """After four items a posterior still leans on the prior, which would make every new item look easier."""
    known, new, generator = bank(200, limit=None), bank(60, 1, None, "new"), np.random.default_rng(0)
    simulator = Simulator(exam(known + blanked(new), stop={"max_items": 4}, pretest={"promote": "manual"}), known + new)
    list(simulator.run(examinees(generator.normal(1.0, size=6000), generator)))
    pairs = zip(simulator.version_history.items()[len(known) :], new, strict=True)
    errors = [found.difficulty - true.difficulty for found, true in pairs if found.status == "calibrated"]
    assert len(errors) > 30
    assert abs(np.mean(errors)) < 3 * np.std(errors) / np.sqrt(len(errors))
