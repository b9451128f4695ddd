"""Batch calibration leaves out those who tick ratings at random, and refuses a code that passes for an option."""

import numpy as np
import pytest

from tempocat import DataError, calibrate

PERSONS, SOUND = 1000, 14


def ratings(generator, abilities):
    """Answers from 0 to 4, mostly low as on a symptom scale, and the true slopes. Two flat items follow the others."""
    slopes = generator.uniform(2.0, 3.5, SOUND)
    steps = np.array([0.0, 0.8, 1.6, 2.4]) + generator.normal(0.0, 0.3, (SOUND, 1))
    noise = generator.logistic(size=(PERSONS, SOUND, 1))
    sound = (noise < slopes[:, None] * (abilities[:, None, None] - steps)).sum(axis=2)
    return np.column_stack([sound, generator.choice(5, (PERSONS, 2), p=[0.55, 0.22, 0.14, 0.06, 0.03])]), slopes


def left_out(found):
    (fit,) = found.scales.values()
    return np.array(fit.left_out)


@pytest.mark.parametrize("tickers", [100, 200])
def test_tickers_are_left_out_and_flat_items_stay_out_of_production(tickers):
    generator = np.random.default_rng(1)
    answers, slopes = ratings(generator, generator.normal(size=PERSONS))
    answers[:tickers] = generator.integers(0, 5, (tickers, SOUND + 2))
    found = calibrate(answers)
    assert (left_out(found) < tickers).sum() > 0.9 * tickers
    assert (left_out(found) >= tickers).sum() < 0.1 * tickers
    assert np.mean([item.discrimination for item in found.items[:SOUND]] / slopes) == pytest.approx(1.0, abs=0.08)
    assert all(item.status != "production" for item in found.items[SOUND:])
    assert not len(left_out(calibrate(answers, "grm")))


@pytest.mark.parametrize("skewed", [False, True])
def test_an_honest_sample_stays_whole(skewed):
    generator = np.random.default_rng(2)
    abilities = generator.exponential(size=PERSONS) - 1.0 if skewed else generator.normal(size=PERSONS)
    assert not len(left_out(calibrate(ratings(generator, abilities)[0])))


def test_those_who_favour_both_extremes_stay():
    generator = np.random.default_rng(3)
    answers, _ = ratings(generator, generator.normal(1.0, 1.0, PERSONS))
    answers[:150] = 4 * (answers[:150] >= 2)
    assert not len(left_out(calibrate(answers)))


@pytest.mark.parametrize(("code", "lowest", "remedy"), [(6, 1, "--missing 6"), (0, 0, "--missing 0 --lowest 1")])
def test_a_code_among_the_ratings_is_refused(code, lowest, remedy):
    generator = np.random.default_rng(4)
    answers, _ = ratings(generator, generator.normal(size=PERSONS))
    answers = np.where(generator.random(answers.shape) < 0.03, code, answers + 1)
    with pytest.raises(DataError, match=f"Give {remedy}. If it is a real option, give --mismatch ignore"):
        calibrate(answers, lowest=lowest)
    assert calibrate(answers, lowest=1, missing=[code]).items[0].categories == 5
    assert calibrate(answers, lowest=lowest, mismatch="ignore").items[0].categories == 6
    assert calibrate(answers, lowest=lowest, categories=6).items[0].categories == 6
