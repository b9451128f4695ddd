"""Persons who answer at random bend no slope and promote no flat item, though few can be told from weak examinees."""

import numpy as np
import pytest
from cohorts import estimated
from scipy.special import expit

from tempocat import Item, calibrate
from tempocat.bank.calibration.recalibration import cold_start
from tempocat.bank.files import read_responses

FLAT = 5


def answers(generator, persons, sound, clickers, guessing=0.0):
    """A matrix of the `sound` items and then the flat ones, which are easy. The `clickers` are its first rows."""
    logits = generator.uniform(0.8, 2, sound) * (generator.normal(size=(persons, 1)) - generator.normal(size=sound))
    flat = np.tile(generator.uniform(0.6, 0.9, FLAT), (persons, 1))
    chances = np.hstack([guessing + (1 - guessing) * expit(logits), flat])
    chances[: int(clickers * persons)] = 0.25
    return generator.random(chances.shape) < chances


@pytest.mark.parametrize(
    ("persons", "sound", "clickers", "guessing"), [(400, 10, 0.1, 0.0), (600, 20, 0.2, 0.2), (3000, 12, 0.05, 0.0)]
)
def test_flat_items_stay_out_of_production_and_sound_ones_reach_it(persons, sound, clickers, guessing):
    generator = np.random.default_rng(0)
    banks = [calibrate(answers(generator, persons, sound, clickers, guessing)).items for _ in range(20)]
    statuses = np.array([[item.status for item in bank] for bank in banks])
    assert (statuses[:, sound:] == "production").sum() <= 4  # of 100; at 1%, more has a chance of 1 in 290
    assert (statuses[:, :sound] == "production").mean() > 0.93
    assert (statuses[:, :sound] == "rejected").mean() <= 0.02
    held = [item for bank in banks for item in bank if "answer at random" in item.note]
    assert {item.status for item in held} <= {"pretest"}


@pytest.mark.parametrize(
    ("persons", "items", "clickers", "guessing", "luck"),
    [
        (3000, 10, 0.1, 0, 0.25),
        (3000, 10, 0.3, 0, 0.25),
        (1000, 40, 0.3, 0, 0.25),
        (2000, 15, 0.2, 0, 0.5),
        (2000, 30, 0.2, 0.2, 0.25),
        (2000, 15, 0, 0, 0),
        (2000, 15, 0, 0.2, 0),
    ],
)
def test_estimates_are_those_of_the_earnest(persons, items, clickers, guessing, luck):
    generator, errors = np.random.default_rng(1), []
    for _ in range(3):
        a, b = generator.uniform(0.6, 2, items), generator.normal(size=items)
        chances = guessing + (1 - guessing) * expit(a * (generator.normal(size=(persons, 1)) - b))
        chances[: int(clickers * persons)] = luck
        found = calibrate(generator.random(chances.shape) < chances)
        slopes, difficulties = estimated(found.items)
        left_out = found.scales[""].disengaged / persons
        errors.append([slopes.mean() / a.mean() - 1, np.median(difficulties - b), left_out - clickers])
    assert (abs(np.mean(errors, axis=0)) < [0.06, 0.1, 0.03]).all()


def test_they_are_found_beside_partial_credit_items():
    generator = np.random.default_rng(0)
    a = generator.uniform(0.6, 2, 22)
    logits = a * (generator.normal(size=(2000, 1)) - generator.normal(size=22)) - generator.logistic(size=(2000, 22))
    scores = np.hstack([logits[:, :20] > 0, np.digitize(logits[:, 20:], [-1, 1])])
    scores[:400] = np.hstack([generator.random((400, 20)) < 0.25, generator.integers(3, size=(400, 2))])
    assert estimated(calibrate(scores).items)[0].mean() == pytest.approx(a.mean(), rel=0.07)


@pytest.mark.parametrize("guessing", [0.0, 0.25])
def test_weak_examinees_who_guess_hold_no_sound_item_back(guessing):
    generator = np.random.default_rng(0)
    items = [item for _ in range(20) for item in calibrate(answers(generator, 400, 15, 0.0, guessing)).items[:15]]
    assert np.mean(["answer at random" in item.note for item in items]) <= 0.01


def test_an_anchor_keeps_its_status_however_flat_it_is():
    matrix = answers(np.random.default_rng(0), 400, 10, 0.1)
    anchors = [Item(str(number), 1.0, 0.0 if number <= 10 else -1.0) for number in (1, 2, 3, 11)]
    assert calibrate(matrix, anchors=anchors).items[10].status == "production"


@pytest.mark.parametrize("persons", [300, 2500])
def test_a_cold_start_promotes_nothing_where_only_clickers_make_answers_alike(persons):
    generator = np.random.default_rng(0)
    for _ in range(5):
        chances = np.where(generator.random((persons, 1)) < 0.1, 0.25, 0.8)
        served = generator.random((persons, 30)).argsort(axis=1) < 12
        log = read_responses(np.where(served, generator.random((persons, 30)) < chances, np.nan))
        changed = cold_start(log, [Item(name) for name in log.items], needed=100, minimum=25, timeouts_zero=False)
        assert {item.status for item in changed} == {"pretest"}
        assert all("no common ability" in item.note for item in changed)


def test_a_long_lower_tail_is_seldom_taken_for_clickers():
    generator, left_out = np.random.default_rng(100), []
    for _ in range(8):
        ability = (4 - generator.gamma(4, size=(3000, 1))) / 2
        known = expit(generator.uniform(0.8, 2, 20) * (ability - generator.normal(size=20)))
        left_out.append(calibrate(generator.random(known.shape) < 0.2 + 0.8 * known).scales[""].disengaged)
    assert np.count_nonzero(left_out) <= 1
