"""`calibrate` learns each item's prior from its features."""

import numpy as np
import polars as pl
import pytest

import tempocat
from tempocat import DataError, Item

GENERATOR = np.random.default_rng(0)
FAMILY, RULES = np.arange(150) % 15, GENERATOR.integers(1, 6, 150)
SLOPES = GENERATOR.uniform(0.7, 2.2, 15)[FAMILY] * np.exp(GENERATOR.normal(0, 0.1, 150))
DIFFICULTIES = GENERATOR.normal(0, 0.6, 15)[FAMILY] + 0.4 * (RULES - 3) + GENERATOR.normal(0, 0.2, 150)
BANK = [Item(f"i{n}", attributes={"family": FAMILY[n], "rules": RULES[n], "noise": n * 7 % 4}) for n in range(150)]
ANSWERED = 120


@pytest.fixture(scope="module")
def responses():
    """About 75 for each of the first items."""
    generator = np.random.default_rng(1)
    person, item = np.nonzero(generator.random((500, ANSWERED)) < 0.15)
    x = SLOPES[item] * (generator.normal(size=500)[person] - DIFFICULTIES[item])
    correct = (generator.logistic(size=len(x)) < x).astype(int)
    return pl.DataFrame({"person": person, "item": [f"i{n}" for n in item], "correct": correct, "family": FAMILY[item]})


def values(found, *names):
    return np.array([[getattr(item, name) for item in found.items] for name in names], float)


def test_features_sharpen_estimates_and_forecast_unanswered_items(responses):
    plain = values(tempocat.calibrate(responses, "2pl", bank=BANK), "discrimination", "difficulty")
    found = tempocat.calibrate(responses, "2pl", bank=BANK, features=["family", "rules", "noise"])
    errors = values(found, "discrimination", "difficulty") - [SLOPES, DIFFICULTIES]
    before = np.nanmean((plain - [SLOPES, DIFFICULTIES]) ** 2, axis=1)
    assert ((errors[:, :ANSWERED] ** 2).mean(axis=1) < 0.75 * before).all()
    assert np.sqrt((errors[1, ANSWERED:] ** 2).mean()) < 0.35
    assert (abs(errors) < 1.96 * values(found, "discrimination_se", "difficulty_se")).mean() > 0.9
    assert {item.status for item in found.items[ANSWERED:]} == {"pretest"}


def test_a_feature_that_says_nothing_changes_no_estimate(responses):
    plain, found = (tempocat.calibrate(responses, "2pl", bank=BANK, features=names) for names in ([], ["noise"]))
    assert found.items[:ANSWERED] == plain.items[:ANSWERED]


def test_a_feature_may_be_a_column_of_the_responses_and_a_common_slope_stays_common(responses):
    found = tempocat.calibrate(responses, "1pl", features=["family"])
    assert all("family" in item.attributes for item in found.items)
    assert np.ptp(values(found, "discrimination")) < 1e-9


def test_anchors_teach_the_features_on_their_own_scale(responses):
    anchors = [Item(f"i{n}", SLOPES[n] / 10, 50 + 10 * DIFFICULTIES[n]) for n in range(90)]
    found = tempocat.calibrate(responses, "2pl", bank=BANK, anchors=anchors, features=["family", "rules"])
    a, b = values(found, "discrimination", "difficulty")[:, 90:]
    assert np.log(10 * a / SLOPES[90:]).std() < 0.15
    assert np.sqrt((((b - 50) / 10 - DIFFICULTIES[90:]) ** 2).mean()) < 0.27


@pytest.mark.parametrize(
    ("options", "cause"), [({"features": ["famly"]}, "famly"), ({"features": ["family"], "priors": False}, "no-priors")]
)
def test_impossible_features_are_refused(responses, options, cause):
    with pytest.raises(DataError, match=cause):
        tempocat.calibrate(responses, "2pl", bank=BANK, **options)


def test_the_features_of_real_puzzles_are_worth_ten_responses(shared, monkeypatch, pytestconfig):
    monkeypatch.syspath_prepend(pytestconfig.rootpath)
    from benchmarks.features import DESIGN, log_losses

    data = shared / "data/mars_calibration"
    assert log_losses(data, (*DESIGN, "template"), 0, range(2))[0] < log_losses(data, (), 10, range(2))[0]


@pytest.mark.parametrize("unknown", ["", "NA", "unsure"])
def test_a_forecast_without_its_numeric_feature_is_as_wide_as_its_error(responses, unknown):
    bank = BANK[:ANSWERED] + [
        Item(item.id, attributes=item.attributes | {"rules": unknown}) for item in BANK[ANSWERED:]
    ]
    found = tempocat.calibrate(responses, "2pl", bank=bank, features=["family", "rules"])
    forecasts, errors = values(found, "difficulty", "difficulty_se")[:, ANSWERED:]
    assert 0.7 < np.sqrt(np.mean(((forecasts - DIFFICULTIES[ANSWERED:]) / errors) ** 2)) < 1.3


def test_an_item_that_defies_its_family_is_not_held_to_it():
    generator, ratios = np.random.default_rng(2), []
    odd = np.flatnonzero(SLOPES[:15] > 1.6)  # one of each steep family
    slopes = SLOPES.copy()
    slopes[odd] = 0.6
    for _ in range(3):
        matrix = generator.logistic(size=(150, 150)) < slopes * (generator.normal(size=(150, 1)) - DIFFICULTIES)
        plain, found = (tempocat.calibrate(matrix, "2pl", bank=BANK, features=names) for names in ([], ["family"]))
        ratios += list(values(found, "discrimination")[0, odd] / values(plain, "discrimination")[0, odd])
    assert np.mean(ratios) < 1.04
