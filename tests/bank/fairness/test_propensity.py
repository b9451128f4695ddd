"""DIF in logs whose items were chosen by more than the answers that people are matched on."""

import numpy as np
import polars as pl
import pytest
from adaptive_logs import Truth, equal_correlations, sit

from tempocat import Item, dif

PEOPLE = 12_000
FOCAL = np.arange(PEOPLE) % 2


def study(seed, scales, length, shift=0.0, prior_by_group=False):
    """The focal group is 0.7 weaker, and finds every eighth item `shift` harder. Gives the rest, then those."""
    generator = np.random.default_rng(seed)
    truth = Truth.of(generator, scales, 25)
    correlations = equal_correlations(scales, 0.8)
    group_means = np.outer(0.35 - 0.7 * FOCAL, np.ones(scales))
    abilities = generator.multivariate_normal(np.zeros(scales), correlations, PEOPLE) + group_means
    shifted = np.arange(len(truth.slope)) % 8 == 0
    covariances = np.tile(correlations, (PEOPLE, 1, 1))
    shifts = shift * np.outer(FOCAL, shifted)
    log = sit(generator, truth, abilities, group_means * prior_by_group, covariances, length, shifts)[0]
    bank = [
        Item(item.id, slope, difficulty, attributes=item.attributes)
        for item, slope, difficulty in zip(truth.blank(), truth.slope, truth.difficulty, strict=True)
    ]
    table = dif(log.with_columns(group=pl.col("person") % 2), group="group", focal=1, bank=bank).table()
    table = table.filter(pl.min_horizontal("focal_responses", "reference_responses") >= 200)
    is_shifted = pl.col("item").cast(pl.Int64) % 8 == 0
    return table.filter(~is_shifted), table.filter(is_shifted)


@pytest.mark.parametrize(("scales", "length", "shift"), [(5, 20, 0.0), (5, 20, 0.8), (1, 8, 0.8)])
def test_sound_items_do_not_lean_against_the_weaker_group(scales, length, shift):
    sound, shifted = study(scales, scales, length, shift)
    assert abs(sound["delta"].median()) < 0.12
    assert (sound["p_value"] < 0.01).mean() < 0.1
    assert (shifted["category"] == "C").mean() == pytest.approx(float(shift > 0), abs=0.15)


def test_priors_that_were_given_by_group_leave_people_to_compare(caplog):
    sound, shifted = study(2, 1, 16, 0.8, prior_by_group=True)
    assert set(sound["category"]) <= {"A", "B"} and set(shifted["category"]) == {"C"}
    assert "priors go with the groups" in caplog.text


def test_omissions_on_a_fixed_form_cost_no_power():
    generator = np.random.default_rng(0)
    truth = Truth.of(generator, 5, 8)
    focal = FOCAL[:1000, None]
    abilities = generator.multivariate_normal(np.zeros(5), equal_correlations(5, 0.6), 1000) - 0.7 * focal
    logits = truth.slope * (abilities[:, truth.scale] - truth.difficulty)
    scores = 1.0 * (generator.logistic(size=logits.shape) < logits)
    bank = [
        Item(item.id, slope, difficulty, attributes=item.attributes)
        for item, slope, difficulty in zip(truth.blank(), truth.slope, truth.difficulty, strict=True)
    ]
    persons = {"person": range(1, 1001), "group": focal[:, 0]}
    omitted = np.where(generator.random(scores.shape) < 0.002, np.nan, scores)
    errors = [
        dif(each, persons, group="group", focal=1, bank=bank).table()["delta_se"].mean() for each in (scores, omitted)
    ]
    assert errors[1] == pytest.approx(errors[0], rel=0.03)
