"""DIF in logs whose items were chosen by more than the answers that people are matched on."""

import numpy as np
import polars as pl
import pytest
from adaptive_logs import Truth, equal_correlations, sit
from questionnaires import answers, questions

from tempocat import Item, dif
from tempocat.bank.fairness.propensity import Propensity

PEOPLE = 12_000
FOCAL = np.arange(PEOPLE) % 2


def study(seed, scales, length, shift=0.0, prior_by_group=False, people=PEOPLE):
    """The focal group is 0.7 weaker, and finds every eighth item `shift` harder. Gives the rest, then those."""
    generator = np.random.default_rng(seed)
    truth = Truth.of(generator, scales, 25)
    correlations = equal_correlations(scales, 0.8)
    group_means = np.outer(0.35 - 0.7 * FOCAL[:people], np.ones(scales))
    abilities = generator.multivariate_normal(np.zeros(scales), correlations, people) + group_means
    shifted = np.arange(len(truth.slope)) % 8 == 0
    covariances = np.tile(correlations, (people, 1, 1))
    shifts = shift * np.outer(FOCAL[:people], shifted)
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


@pytest.mark.parametrize(("scales", "length", "people"), [(1, 8, 4000), (2, 12, 3000)])
def test_priors_that_were_given_by_group_lean_no_sound_item(scales, length, people):
    sound, shifted = study(scales, scales, length, 0.8, prior_by_group=True, people=people)
    assert abs(sound["delta"].median()) < 0.2 and (sound["p_value"] < 0.01).mean() < 0.1
    assert set(sound["category"]) <= {"A", "B"} and set(shifted["category"]) == {"C"}


def test_the_model_and_the_strata_agree_on_ratings(monkeypatch):
    items, focal = questions(10), FOCAL[:3000]
    abilities = np.random.default_rng(0).normal(-0.5 * focal)
    ticked = answers(items, abilities)
    ticked[:, :1] = answers(items[:1], abilities - 0.5 * focal)
    ticked[0, 1] = np.nan
    by_strata = dif(ticked, {"group": focal}, group="group", focal=1, bank=items).table()
    monkeypatch.setattr(Propensity, "chose_by_group", lambda *_: True)
    by_model = dif(ticked, {"group": focal}, group="group", focal=1, bank=items)
    assert by_model.table()["effect_size"].to_list() == pytest.approx(by_strata["effect_size"].to_list(), abs=0.07)
    assert by_model.table()["category"].to_list() == ["C"] + ["A"] * 9
    assert "Wald test" in by_model.report().html()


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
