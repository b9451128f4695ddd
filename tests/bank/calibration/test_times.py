"""Log-normal times: their equations, their fit, and rapid guesses in a file."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from exams import bank
from gaming import knowledge
from paces import SPEED_SD, SPREAD, People, people, timed_bank, without_times
from scipy.special import expit
from scipy.stats import multivariate_normal, norm

from tempocat import DataError, Item, calibrate, monitor, review, score
from tempocat.bank.files import bank_table, read_bank

GRID = np.linspace(-6, 6, 601)


def column(items, name):
    return np.array([getattr(item.times, name) for item in items])


def slopes(items):
    return np.array([item.discrimination for item in items])


def with_clickers(group, count, start):
    """The first `count` people guess among four options in half a second, from item `start` on."""
    right, seconds = group.right.copy(), group.seconds.copy()
    right[:count, start:] = np.random.default_rng(3).random(right[:count, start:].shape) < 0.25
    seconds[:count, start:] = 0.5
    return People(group.abilities, right, seconds)


def moments(log_density):
    weights = np.exp(log_density - log_density.max())
    mean = weights @ GRID / weights.sum()
    return mean, np.sqrt(weights @ (GRID - mean) ** 2 / weights.sum())


def log_posterior(items, right):
    chances = expit(slopes(items) * (GRID[:, None] - [item.difficulty for item in items]))
    return np.log(np.where(right, chances, 1 - chances)).sum(axis=1) - GRID**2 / 2


def test_a_low_stakes_score_is_the_posterior_with_speed_integrated_out():
    items = [
        replace(item, times=replace(item.times, wrong_intensity=0.2, wrong_loading=0.1))
        for item in timed_bank(6, loading=-0.3)
    ]
    group = people(items, 3)
    scores = score(items, group.table(items), stakes="low")
    for right, seconds, found in zip(group.right, group.seconds, scores.iter_rows(named=True), strict=True):
        means = column(items, "time_intensity") + 0.2 * ~right
        loadings = column(items, "time_loading") + 0.1 * ~right
        times = multivariate_normal(means, SPREAD**2 * np.eye(6) + SPEED_SD**2)
        expected = moments(log_posterior(items, right) + times.logpdf(np.log(seconds) - GRID[:, None] * loadings))
        assert (found["score"], found["score_error"]) == pytest.approx(expected, abs=1e-5)


def test_a_timeout_is_censored():
    times = {"time_intensity": 2.5, "time_spread": 0.4, "speed_sd": 0.3, "time_loading": -0.4}
    items = [Item("a", 1.0, 0.0, 20.0, model="logistic", times=times)]
    table = pl.DataFrame({"person": ["p"], "item": ["a"], "correct": [0], "seconds": [20.0]})
    expected = moments(log_posterior(items, False) + norm.logsf(np.log(20), 2.5 - 0.4 * GRID, 0.5))
    assert score(items, table, stakes="low").select("ability", "standard_error").row(0) == pytest.approx(
        expected, abs=0.02
    )


def test_under_high_stakes_no_time_moves_a_score():
    items = timed_bank(15, loading=-0.3)
    table = with_clickers(people(items, 60), 10, 10).table(items)
    timed, plain = score(items, table), score(without_times(items), table)
    assert timed["score"].to_list() == plain["score"].to_list()
    assert (timed["effort"][:10] < 0.9).all() and (timed["effort"][10:] == 1).all()


def test_calibration_recovers_the_times_through_timeouts():
    truth = timed_bank(20, loading=-0.2)
    group = people(truth, 2000)
    limited = group._replace(seconds=group.seconds.clip(max=50))  # a twelfth run out, and are then wrong
    items = calibrate(limited.table(truth), "2pl", time_limit=50).items
    assert column(items, "time_intensity") == pytest.approx(column(truth, "time_intensity"), abs=0.06)
    assert not column(items, "time_loading").any()

    items = calibrate(group.table(truth), "2pl", stakes="low").items
    assert column(items, "time_loading") == pytest.approx(column(truth, "time_loading"), abs=0.05)
    assert column(items, "time_spread") == pytest.approx(SPREAD, abs=0.03)
    assert column(items, "speed_sd") == pytest.approx(SPEED_SD, abs=0.03)
    assert read_bank(bank_table(items)) == items

    others, short = people(truth[:8], 3000, seed=5), items[:8]
    errors = {}
    for stakes in ("high", "low"):
        found = score(short, others.table(short), stakes=stakes)
        errors[stakes] = found["score"].to_numpy() - others.abilities
        assert 0.93 < np.mean(abs(errors[stakes]) < 1.96 * found["score_error"].to_numpy()) < 0.97
    assert errors["low"].std() < 0.95 * errors["high"].std()


def test_times_that_say_nothing_cost_nothing():
    truth = timed_bank(12)
    items, others = calibrate(people(truth, 300).table(truth), "2pl", stakes="low").items, people(truth, 2000, seed=5)
    high, low = (score(items, others.table(items), stakes=stakes)["score"] for stakes in ("high", "low"))
    assert np.corrcoef(low, others.abilities)[0, 1] > np.corrcoef(high, others.abilities)[0, 1] - 0.003


def test_rapid_guesses_stay_out_of_calibration_and_monitoring():
    truth = timed_bank(15)
    group = people(truth, 1500)
    table = with_clickers(group, 300, 10).table(truth)
    found, kept = calibrate(table, "2pl"), calibrate(table, "2pl", keep_rapid_guesses=True)
    clean = slopes(calibrate(group.table(truth), "2pl").items)[10:].mean()
    assert slopes(found.items)[10:].mean() == pytest.approx(clean, rel=0.05)
    assert slopes(kept.items)[10:].mean() < 0.85 * clean
    assert found.table()["rapid_guesses"].to_list() == pytest.approx([0] * 10 + [300] * 5, abs=3)
    clickers_last = table.sort(-pl.col("person").str.slice(1).cast(int), maintain_order=True)
    assert monitor(without_times(truth), clickers_last).alarms
    assert not monitor(truth, clickers_last).alarms


@pytest.mark.parametrize("options", [{"time_limit": 20}, {"time_limit": 20, "model": "2pl"}, {}])
def test_no_fast_answer_is_left_out_of_srt_data(options):
    truth, abilities = bank(15, limit=20.0), np.random.default_rng(1).normal(size=1000)
    minds = list(knowledge(truth, abilities))
    group = People(abilities, np.array([mind.knows for mind in minds]), np.array([mind.seconds for mind in minds]))
    table = group.table(truth)
    kept = calibrate(table, keep_rapid_guesses=True, **options)
    assert slopes(calibrate(table, **options).items).tolist() == slopes(kept.items).tolist()


def test_review_ranks_each_kind_of_misconduct_with_its_reason():
    items = timed_bank(60)
    abilities, right, seconds = with_clickers(people(items, 300), 1, 40)
    seconds[1] *= 0.32 * np.exp(column(items, "time_intensity").mean() - np.log(seconds[1]).mean())
    right[2, :15], seconds[2, :15] = True, seconds[2, :15] / 8
    right[3] = [item.difficulty > 0 for item in items]
    found = review(items, People(abilities, right, seconds).table(items))
    reasons = dict(found[:4].select("person", "reasons").iter_rows())
    assert "20 of 60 answers were rapid guesses" in reasons["p0"]
    assert "of the usual time" in reasons["p1"]
    assert "unexpectedly fast" in reasons["p2"]
    assert "missed easy items" in reasons["p3"]
    assert (found["reasons"] != "").sum() <= 8


def test_the_command_reviews_responses_alone_and_without_times(cli, tmp_path):
    items = timed_bank(12)
    table = with_clickers(people(items, 200), 1, 6).table(items)
    table.write_csv(path := tmp_path / "responses.csv")
    assert "1,p0," in cli("review", path, "--top", 3).stdout
    assert review(items, table.drop("seconds"))["effort"].null_count() == 200


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ({"time_intensity": 2}, "need both"),
        ({"time_intensity": 2, "time_spread": 0}, "at least 0.01"),
        ({"time_intensity": 2000, "time_spread": 1}, "log seconds"),
        ({"time_intensity": 2, "time_spread": 1, "sped_sd": 1}, "no 'sped_sd'"),
    ],
)
def test_impossible_times_are_refused(times, message):
    with pytest.raises(DataError, match=message):
        Item("a", 1.0, 0.0, times=times)


def test_on_mars_most_who_are_flagged_were_excluded_by_its_authors(shared):
    found = calibrate(shared / "data/mars_calibration/responses.csv", "2pl")
    efforts = score(found.items, shared / "data/mars_calibration/responses.csv").with_columns(
        pl.col("person").cast(int)
    )
    flagged = efforts.join(pl.read_csv(shared / "data/mars_calibration/persons.csv"), on="person").filter(
        validity="rapid_guessing"
    )
    assert len(flagged) > 50 and flagged["excluded_by_authors"].mean() > 0.6
