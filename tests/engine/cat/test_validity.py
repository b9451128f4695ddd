from math import nan

import cheating
import exact
import numpy as np
import pytest

from tempocat.bank import models
from tempocat.bank.ability import posterior
from tempocat.bank.calibration.batch.calibrate import calibrate
from tempocat.bank.items import Item
from tempocat.bank.models import SKIP
from tempocat.engine.cat.validity import VALID, VALIDITIES, Validity, judge

GRID_ERROR = 1e-4  # between the product's posterior mean and the test's own


def verdict(items, answers, seconds):
    table, rows = models.parameters(items), np.zeros(len(items), posterior.RESPONSE)
    rows["item"], rows["answer"], rows["seconds"] = np.arange(len(items)), answers, seconds
    for row in rows:
        row["category"], row["residual"] = models.evidence(table[row["item"]], row["answer"], row["seconds"], False)
    with_time = posterior.moments(table, rows, 0.0, 1.0)[0]
    untimed = rows.copy()
    untimed["residual"] = nan
    return VALIDITIES[judge(table, rows, with_time, posterior.moments(table, untimed, 0.0, 1.0)[0])]


def form(limit=30.0, **fields):
    return [Item(str(n), 1.2, b, limit, **fields) for n, b in enumerate(np.linspace(-1, 1, 20))]


@pytest.mark.parametrize("length", [5, 15, 40])
def test_under_one_percent_of_honest_examinees_are_flagged(length):
    abilities = np.random.default_rng(1).normal(0, 1.5, 2500)
    assert np.mean(cheating.take(cheating.honest, abilities, length).verdicts() != VALID) < 0.01


@pytest.mark.parametrize("cheat", cheating.CHEATS)
@pytest.mark.parametrize("length", [20, 40])
def test_no_cheat_beats_accuracy_alone(cheat, length):
    sessions = cheating.take(cheat, np.repeat([-2.5, -1.5, -0.5, 0.5], 50), length)
    assert sessions.gains().max() < GRID_ERROR
    assert np.mean(sessions.verdicts() != VALID) > 0.97


@pytest.mark.parametrize("length", [5, 10])
def test_on_a_short_test_no_timeout_pays_and_late_misses_gain_nothing_on_average(length):
    abilities = np.random.default_rng(1).normal(size=1000)
    expiring, late = (
        cheating.take(cheat, abilities, length) for cheat in (cheating.lets_misses_expire, cheating.stalls_on_misses)
    )
    assert expiring.gains()[expiring.with_a_miss()].max() < GRID_ERROR
    assert late.gains().mean() < 0.03


def test_stalling_would_pay_without_the_verdict():
    sessions = cheating.take(cheating.stalls_on_misses, np.full(50, -1.5), 30)
    assert np.mean(sessions.with_time - sessions.accuracy_alone) > 0.1


@pytest.mark.parametrize("item", [item for item in exact.EVERY_MODEL if item.scored_on_time], ids=lambda item: item.id)
def test_every_timed_model_passes_honest_examinees_and_catches_cheats(item):
    rng, row, items = np.random.default_rng(2), models.parameters([item])[0], [item] * 20
    drawn = [[models.draw(row, ability, *rng.random(2)) for _ in items] for ability in rng.normal(size=300)]
    assert sum(verdict(items, *zip(*session, strict=True)) != Validity.VALID for session in drawn) <= 3
    assert verdict(items, [0, 1] * 10, 0.5) == Validity.RAPID_GUESSING
    assert verdict(items, [0, 1] * 10, item.time_limit - 0.5) == Validity.STALLING


@pytest.mark.parametrize(
    ("items", "answers", "seconds", "expected"),
    [
        (form(), 1, 30.0, "no_answers"),
        (form(None), SKIP, nan, "no_answers"),
        ([], [], [], "no_answers"),
        (form(None), [1] + [SKIP] * 19, nan, "few_answers"),
        (form(), 0, 0.5, "rapid_guessing"),
        (form(), 1, 0.5, "rapid_guessing"),
        (form(5.0), [0, 1] * 10, 1.0, "rapid_guessing"),
        (form(120.0), [0, 1] * 10, 8.0, "rapid_guessing"),
        (form(), [SKIP, 1] * 10, np.linspace(2, 28, 20), "stalling"),
        (form(), 1, 3.0, "valid"),
        (form(), [0, 1] * 10, 7.4, "valid"),
        (form(), [0, 1] * 10, nan, "valid"),
        (form(), [0, 1] * 10, 0.0, "valid"),
        (form(), [0, 1] * 9 + [SKIP] * 2, np.linspace(2, 28, 20), "valid"),
        (form(guessing=0.2), [0, 1] * 10, 0.5, "valid"),
    ],
)
def test_verdicts(items, answers, seconds, expected):
    assert verdict(items, answers, seconds) == expected


def test_few_chess_players_are_flagged_on_their_calibrated_bank(shared):
    path = shared / "data/chess/responses.csv"
    assert np.mean(cheating.recorded(calibrate(path).items, path).verdicts() != VALID) < 0.05
