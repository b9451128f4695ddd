"""Cut scores, the limit on total time, and the reporting scale."""

from statistics import NormalDist

import numpy as np
import pytest
import sittings
from exams import bank, by_id, exam, opened, reply, take

from tempocat import Item

ITEMS = bank(200)


def answered(manager, *answers, **conditions):
    step = manager.start("kim", **conditions)
    while step.item:
        step = manager.respond(step.session, step.item.id, *answers[step.answered % len(answers)])
    return manager.result(step.session)


@pytest.mark.parametrize("cuts", [[0.3], [1.0, -1.0]])
def test_a_test_stops_at_the_first_step_that_is_sure_of_every_cut(cuts):
    generator, truth, reasons = np.random.default_rng(0), by_id(ITEMS), set()
    with opened(ITEMS, stop={"cut_scores": cuts, "confidence": 0.9, "min_items": 3, "max_items": 12}) as manager:
        for ability in np.linspace(-2, 2, 21):
            step = manager.start(str(ability), untimed=True)
            while step.item:
                step = manager.respond(step.session, step.item.id, *reply(truth[step.item.id], ability, generator))
                sure = all(abs(NormalDist(step.ability, step.standard_error).cdf(cut) - 0.5) >= 0.4 for cut in cuts)
                assert (step.item is None) == ((sure and step.answered >= 3) or step.answered == 12)
            result = manager.result(step.session)
            assert (result.level, result.passed) == (
                sum(result.score >= cut for cut in cuts),
                result.score >= min(cuts),
            )
            reasons.add(result.stop_reason)
    assert reasons == {"classified", "max_items"}


def test_a_timed_test_is_classified_only_when_the_reported_score_is_sure():
    stop, generator = (
        {"cut_scores": [0.3], "confidence": 0.9, "min_items": 3, "max_items": 12},
        np.random.default_rng(0),
    )
    with opened(ITEMS, stop=stop) as manager:
        results = [take(manager, str(ability), ability, by_id(ITEMS), generator) for ability in np.linspace(-1, 1, 80)]
    classified = [result for result in results if result.stop_reason == "classified"]
    assert {result.score == result.ability for result in classified} == {True, False}
    assert all(abs(result.score - 0.3) >= NormalDist().inv_cdf(0.9) * result.score_error for result in classified)


def test_classifications_are_right_as_often_as_the_confidence_says():
    sitting = sittings.simulated(exam(ITEMS, stop={"cut_scores": [0.0]}), sittings.people(2000))
    right = (sitting.abilities > 0) == (sitting.true_abilities > 0)
    assert right[np.array(sitting.stops) == "classified"].mean() >= 0.95
    assert np.mean([len(test) for test in sitting.tests]) < 15


@pytest.mark.parametrize(
    ("seconds", "conditions", "length", "reason"),
    [
        (12.0, {}, 9, "max_seconds"),
        (500.0, {}, 4, "max_seconds"),  # an item costs at most its limit
        (18.0, {"extra_time": 1.5}, 9, "max_seconds"),
        (500.0, {"untimed": True}, 30, "max_items"),
    ],
)
def test_no_item_is_served_once_the_total_time_is_spent(seconds, conditions, length, reason):
    with opened(ITEMS, stop={"max_seconds": 100, "min_items": 20}) as manager:
        result = answered(manager, (True, seconds), (False, seconds), **conditions)
    assert (len(result.responses), result.stop_reason) == (length, reason)


def test_without_reported_times_the_total_runs_on_the_servers_clock():
    now = [0.0]
    with opened(bank(50, limit=None), clock=lambda: now[0], stop={"max_seconds": 100}) as manager:
        step = manager.start("kim")
        while step.item:
            now[0] += 40
            step = manager.respond(step.session, step.item.id, True)
    assert step.answered == 3


def test_the_reporting_scale_moves_the_score_and_nothing_else():
    scale = {"slope": 100, "intercept": 500, "range": [350, 700], "decimals": -1}
    with opened(ITEMS) as plain, opened(ITEMS, score=scale) as scaled:
        for ability in -3, 0.4, 3:
            one, other = (
                take(m, str(ability), ability, by_id(ITEMS), np.random.default_rng(1)) for m in (plain, scaled)
            )
            assert (one.ability, one.standard_error) == (other.ability, other.standard_error)
            assert other.score == {-3: 350, 3: 700}.get(ability, round(500 + 100 * one.score, -1))


def test_a_flagged_session_is_scaled_and_classified_on_accuracy_alone():
    with opened(ITEMS, score={"slope": 10, "intercept": 50}) as manager:
        result = answered(manager, (True, 0.5), (False, 0.5))
    assert result.validity == "rapid_guessing"
    assert result.score == pytest.approx(50 + 10 * result.accuracy_ability)


@pytest.mark.parametrize("estimator", ["eap", "map", "ml", "wle"])
@pytest.mark.parametrize("correct", [True, False])
def test_estimator_bounds_are_respected(estimator, correct):
    with opened(bank(200, limit=None), score={"estimator": estimator, "bounds": [-1.5, 2]}) as manager:
        score = answered(manager, (correct,)).score
    assert 1.7 < score <= 2 if correct else -1.5 <= score < -1.2


def test_a_pass_rests_on_the_estimate_that_is_reported():
    """Two right answers put the posterior mean under the cut, and maximum likelihood at its bound, above it."""
    items = [Item("a", 1.0, 0.0), Item("b", 1.0, 0.0)]
    with opened(items, stop={"cut_scores": [2.0]}, score={"estimator": "ml", "bounds": [-3, 3]}) as manager:
        result = answered(manager, (True, None))
    assert result.ability < 2.0
    assert (result.score, result.level, result.passed) == (3.0, 1, True)
