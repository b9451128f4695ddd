"""Several scales in one test, live: against exact integration, the simulator, and a test of each scale alone."""

from dataclasses import replace

import numpy as np
import pytest
from exams import bank, blanked, by_id, exam, opened
from several_scales import CORRELATIONS, NAMES, abilities_of, exact_moments, on_scales, sit, table

from tempocat.bank.models import parameters
from tempocat.engine.cat.state import BANK_EXHAUSTED, STANDARD_ERROR, SessionBatch
from tempocat.engine.cat.validity import VALID
from tempocat.engine.config.schema import SELECTION_RULES
from tempocat.engine.session.events import session_id, session_key
from tempocat.simulations.examinees import answer, examinees, set_abilities
from tempocat.simulations.simulator import Simulator

PLAIN, TIMED = on_scales(bank(90, limit=None)), on_scales(bank(90))
SCALES = {"correlations": table(CORRELATIONS)}


@pytest.mark.parametrize("items", [PLAIN, TIMED], ids=["2pl", "srt"])
@pytest.mark.parametrize("length", [3, 15])
def test_means_and_sds_are_those_of_exact_integration(items, length):
    generator = np.random.default_rng(length)
    with opened(items, scales=SCALES, stop={"max_items": length}) as manager:
        for person, abilities in enumerate(abilities_of(4, generator)):
            result = sit(manager, str(person), abilities, by_id(items), generator)
            mean, covariance = exact_moments(result.responses, by_id(items))
            assert [result.scales[name].ability for name in NAMES] == pytest.approx(mean, abs=0.005)
            errors = [result.scales[name].standard_error for name in NAMES]
            assert errors == pytest.approx(np.sqrt(covariance.diagonal()), abs=0.005)
            assert result.ability == pytest.approx(mean.mean(), abs=0.005)
            assert result.standard_error == pytest.approx(np.sqrt(covariance.sum()) / 3, abs=0.005)


@pytest.mark.parametrize(
    "settings",
    [
        {"stop": {"standard_error": 0.4}},
        {"stop": {"cut_scores": [0.0], "max_items": 20}},
        {"stop": {"max_items": 9}, "score": {"estimator": "map"}, "selection": {"rule": "posterior_information"}},
        {"stop": {"max_items": 9}, "content": {"order": "scale"}},
    ],
)
def test_the_simulator_and_the_live_manager_agree_to_the_bit(settings):
    generator = np.random.default_rng(1)
    people = examinees(np.zeros(4), generator)
    set_abilities(people, abilities_of(4, generator))
    people["key"] = [session_key(session_id(str(person), 1)) for person in range(4)]
    log = SessionBatch.joined(list(Simulator(exam(TIMED, scales=SCALES, **settings), TIMED).run(people)))
    with opened(TIMED, scales=SCALES, **settings) as manager:
        for person, row in enumerate(people):
            step = manager.start(str(person))
            while step.item:
                number = int(step.item.id[1:])
                reply = answer(row, parameters(TIMED)[number], number, number % 3)
                step = manager.respond(step.session, step.item.id, *reply[:2])
            result = manager.result(step.session)
            assert [scale.score for scale in result.scales.values()] == log.scales["estimate"][person].tolist()
            assert result.score == log.sessions["estimate"][person]


def simulated(items, count=600, seed=0, correlations=CORRELATIONS, truth=None, shift=0.0, **settings):
    generator = np.random.default_rng(seed)
    abilities = abilities_of(count, generator, correlations) + shift
    people = examinees(np.zeros(count), generator)
    set_abilities(people, abilities)
    simulator = Simulator(exam(items, **settings), truth or items, watching=True)
    return abilities, SessionBatch.joined(list(simulator.run(people))), simulator


def test_five_scales_that_correlate_need_fewer_items_and_keep_their_coverage():
    items, stop = on_scales(bank(500, limit=None), "abcde"), {"standard_error": 0.35, "max_items": 200}
    matrix = np.where(np.eye(5), 1.0, 0.8)
    _, apart, _ = simulated(items, correlations=matrix, stop=stop)
    abilities, together, _ = simulated(items, correlations=matrix, stop=stop, scales={"correlations": 0.8})
    assert together.sessions["scored"].mean() < 0.7 * apart.sessions["scored"].mean()
    scales = together.scales
    assert 0.93 < (abs(scales["estimate"] - abilities) < 1.96 * scales["estimate_error"]).mean() < 0.97
    assert scales["estimate_error"][together.sessions["stop"] == STANDARD_ERROR].max() <= 0.35


def test_without_correlations_each_scale_is_a_test_of_its_own():
    generator = np.random.default_rng(2)
    with opened(PLAIN, stop={"standard_error": 0.5}) as manager:
        result = sit(manager, "ann", [1.0, -1.0, 0.0], by_id(PLAIN), generator)
    mean, _ = exact_moments(result.responses, by_id(PLAIN), np.eye(3))
    assert [scale.ability for scale in result.scales.values()] == pytest.approx(mean, abs=1e-4)
    assert sum(scale.items for scale in result.scales.values()) == len(result.responses)


def test_nobody_passes_a_scale_on_the_strength_of_the_others():
    generator, stop = np.random.default_rng(3), {"cut_scores": [0.0], "max_items": 12}
    with opened(PLAIN, scales={"correlations": 0.9}, stop=stop) as manager:
        results = [sit(manager, str(n), [2.0, -0.3, 2.0], by_id(PLAIN), generator) for n in range(12)]
    for result in results:
        alone, _ = exact_moments(result.responses, by_id(PLAIN), np.eye(3))
        assert [scale.score for scale in result.scales.values()] == pytest.approx(alone, abs=1e-4)
        assert [scale.level for scale in result.scales.values()] == (alone >= 0).tolist()
        assert result.passed == (alone >= 0).all() and result.score == pytest.approx(alone.min(), abs=1e-4)
    assert any(result.scales["reading"].ability > 0 and not result.passed for result in results)


@pytest.mark.parametrize(("decide", "passed"), [("each", False), ("mean", True), (["maths"], True)])
def test_the_cut_applies_to_what_decide_names(decide, passed):
    with opened(PLAIN, scales={"decide": decide}, stop={"cut_scores": [0.0]}) as manager:
        result = sit(manager, "ann", [3.0, -2.0, 3.0], by_id(PLAIN), np.random.default_rng(0))
    assert (result.passed, result.stop_reason) == (passed, "classified")


@pytest.mark.parametrize("rule", SELECTION_RULES)
def test_every_rule_shares_the_test_among_the_scales(rule):
    _, log, _ = simulated(TIMED, 40, scales=SCALES, selection={"rule": rule}, stop={"max_items": 18})
    assert log.scales["scored"].mean(axis=0) == pytest.approx([6, 6, 6], abs=2)


def test_a_scale_that_has_run_out_does_not_use_up_the_others():
    items = [item for n, item in enumerate(PLAIN) if n % 3 or n == 0]
    _, log, _ = simulated(items, 40, scales={"correlations": 0.3}, stop={"standard_error": 0.5, "max_items": 60})
    assert (log.sessions["stop"] == BANK_EXHAUSTED).all() and log.sessions["scored"].mean() < 15
    assert not np.isnan(log.scales["estimate"]).any()


def test_a_retake_gets_seen_items_of_a_scale_before_needless_ones_of_another():
    items, generator = [item for n, item in enumerate(PLAIN) if n % 3 or n < 24], np.random.default_rng(0)
    with opened(items, stop={"standard_error": 0.55, "max_items": 60}) as manager:
        results = [sit(manager, "ann", [0, 0, 0], by_id(items), generator, attempt=attempt) for attempt in (1, 2, 3)]
    assert all(result.stop_reason == "standard_error" and len(result.responses) < 25 for result in results)


def test_content_rules_and_exposure_control_hold():
    content = {"count": [{"where": {"scale": "science"}, "exactly": 6}]}
    settings = {"scales": SCALES, "stop": {"max_items": 12}, "content": content, "exposure": {"max_rate": 0.3}}
    _, log, _ = simulated(PLAIN, **settings)
    assert (log.scales["scored"][:, 2] == 6).all()
    assert np.bincount(log.steps["revision"]).max() / 600 < 0.32


def test_new_items_are_calibrated_on_their_own_scale_even_where_the_cohort_is_uneven():
    known, new = on_scales(bank(150, limit=None)), on_scales(bank(18, seed=4, limit=None, prefix="new"))
    settings = {"scales": {"correlations": 0.3}, "stop": {"max_items": 24}, "pretest": {"per_session": 6}}
    weak = np.where(np.eye(3), 1.0, 0.3)
    *_, simulator = simulated(known + blanked(new), 3000, 0, weak, known + new, np.array([0.7, -0.7, 0]), **settings)
    found = simulator.version_history.items()[len(known) :]
    pairs = [(item, true) for item, true in zip(found, new, strict=True) if item.status == "production"]
    assert len(pairs) > len(new) / 2  # those far from their scale's examinees wait for review
    assert not simulator.statistics.alarms() and all(item.status != "rejected" for item in found)
    assert np.mean([item.discrimination / true.discrimination for item, true in pairs]) == pytest.approx(1, abs=0.1)
    for name in NAMES:
        gaps = [item.difficulty - true.difficulty for item, true in pairs if true.scale == name]
        assert np.mean(gaps) == pytest.approx(0, abs=0.15)


def test_a_cold_start_calibrates_each_scale():
    truth = on_scales([replace(item, discrimination=1.6) for item in bank(24, limit=None)])
    *_, simulator = simulated(blanked(truth), 500, truth=truth, stop={"max_items": 18}, correlations=np.eye(3))
    slopes = [item.discrimination for item in simulator.version_history.items() if item.status == "production"]
    assert len(slopes) >= 20 and np.median(slopes) == pytest.approx(1.6, abs=0.35)


def test_honest_examinees_with_uneven_abilities_are_not_flagged():
    _, log, _ = simulated(TIMED, correlations=np.eye(3), shift=np.array([1.5, -1.5, 0.0]))
    assert (log.sessions["validity"] != VALID).mean() < 0.02


@pytest.mark.parametrize("length", [3, 9, 21])
def test_means_and_sds_stay_within_a_hundredth_where_answers_can_be_guessed(length):
    items, generator = [replace(item, guessing=0.25) for item in PLAIN], np.random.default_rng(length)
    with opened(items, scales=SCALES, stop={"max_items": length}) as manager:
        for person, abilities in enumerate(abilities_of(20, generator)):
            result = sit(manager, str(person), abilities, by_id(items), generator)
            mean, covariance = exact_moments(result.responses, by_id(items))
            found = np.array([(result.scales[name].ability, result.scales[name].standard_error) for name in NAMES])
            assert found == pytest.approx(np.column_stack([mean, np.sqrt(covariance.diagonal())]), abs=0.01)
