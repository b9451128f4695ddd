"""The ability that is carried between attempts follows growth, on one scale or several, and resists gaming."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

import exams
import learning
import numpy as np
import paces
import pytest
from learning import ITEMS, TRUTH, WEEK, column, opened, weeks

import tempocat
from tempocat import Operations
from tempocat.engine.audit.learners import PastChecks
from tempocat.engine.formats.events import parse_history
from tempocat.engine.session.corrections import figures_as_logged
from tempocat.stores import open_store


def mean_step(growth, weeks):
    return growth.per_week + growth.per_attempt + growth.early_gain * np.exp(-growth.fading * np.arange(weeks)).mean()


def test_growth_is_followed_nearly_as_by_a_filter_that_is_told_it(clock, generator):
    true = learning.abilities(80, 14, generator)
    with opened(clock) as exam:
        results = learning.practise(exam, clock, true, ITEMS, generator)
        growth = exam.version_history.growth[-1][""]
    found, errors = column(results, "ability"), column(results, "standard_error")
    assert (found[-1] - found[0]).mean() == pytest.approx((true[-1] - true[0]).mean(), rel=0.1)
    assert 0.92 <= np.mean(abs(found - true) < 1.96 * errors) <= 0.97
    assert np.sum((found - true) ** 2) < 1.15**2 * np.sum((learning.told_filter(results, ITEMS) - true) ** 2)
    assert mean_step(growth, 13) == pytest.approx(learning.RATE, abs=0.025)


def test_a_learning_curve_that_flattens_is_not_overshot(clock, generator):
    true = generator.normal(size=50) + 2 * (1 - np.exp(-np.arange(10)[:, None] / 3))
    with opened(clock) as exam:
        results = learning.practise(exam, clock, true, ITEMS, generator)
    errors = column(results, "ability") - true
    assert abs(errors[-3:].mean()) < 0.1
    assert np.mean(abs(errors) < 1.96 * column(results, "standard_error")) > 0.9


@pytest.mark.parametrize(("change", "away"), [(1.5, 0), (-1.5, 0), (-1.0, 40), (2.0, 40)])
def test_a_jump_or_a_long_break_is_caught_up_with(change, away, clock, generator):
    errors = []
    with opened(clock) as exam:
        for person in "abcdefghijkl":
            weeks(exam, clock, [1] * 6, generator, person)
            clock.now += away * WEEK
            errors.append(
                [each.ability - 1 - change for each in weeks(exam, clock, [1 + change] * 3, generator, person)]
            )
    assert abs(np.mean(errors, axis=0)[0 if away else 2]) < 0.3


def test_rapid_guesses_and_an_own_prior_are_not_carried(clock, generator):
    with opened(clock) as exam:
        before = weeks(exam, clock, [2] * 4, generator)[-1]
        step = exam.start("ann", "next")
        while step.item:
            step = exam.respond(step.session, step.item.id, step.answered % 4 == 0, 0.4)
        assert exam.result(step.session).validity == "rapid_guessing"
        step = exam.start("ann", "next")
        assert step.ability == pytest.approx(before.ability, abs=0.15)
        exam.end(step.session)
        assert exam.start("ann", "next", prior=(-1, 2)).ability == pytest.approx(-1)


def answer_with(exam, person, seconds, wrong_from=8):
    """One attempt, in which two answers in three are right until `wrong_from`. `seconds` has a time for each."""
    step = exam.start(person, "next")
    while step.item:
        right = step.answered % 3 > 0 and step.answered < wrong_from
        step = exam.respond(step.session, step.item.id, right, seconds[step.answered])
    return exam.result(step.session)


def test_under_high_stakes_rushing_undoes_no_bad_attempt(clock):
    with opened(clock, items=paces.timed_bank(60)) as exam:
        assert answer_with(exam, "rushed", [20] * 3 + [0.4] * 5, wrong_from=3).validity == "rapid_guessing"
        assert answer_with(exam, "patient", [20] * 8, wrong_from=3).validity == "valid"
        assert answer_with(exam, "rushed", [20] * 8).score == answer_with(exam, "patient", [20] * 8).score


def test_under_high_stakes_a_round_of_nothing_but_guesses_is_not_carried(clock):
    with opened(clock, items=paces.timed_bank(60)) as exam:
        before = answer_with(exam, "ann", [20] * 8)
        assert answer_with(exam, "ann", [0.4] * 8, wrong_from=0).validity == "rapid_guessing"
        assert exam.start("ann", "next").ability == pytest.approx(before.accuracy_ability, abs=0.005)


def test_under_high_stakes_a_round_that_began_in_earnest_is_carried(clock):
    with opened(clock, items=paces.timed_bank(60), stop={"max_items": 12}) as exam:
        assert answer_with(exam, "rushed", [20] + [0.4] * 11, wrong_from=0).validity == "rapid_guessing"
        answer_with(exam, "patient", [20] * 12, wrong_from=0)
        assert exam.start("rushed", "next").ability == pytest.approx(exam.start("patient", "next").ability)


def test_under_low_stakes_only_the_earnest_answers_are_carried(clock):
    with opened(clock, items=paces.timed_bank(60, loading=-0.3), time={"stakes": "low"}) as exam:
        tired = answer_with(exam, "ann", [60] * 6 + [0.4] * 2, wrong_from=6)
        assert tired.validity == "rapid_guessing"
        assert abs(tired.ability - tired.accuracy_ability) > 0.02
        assert answer_with(exam, "ann", [0.4] * 8).effort == 0
        assert exam.start("ann", "next").ability == pytest.approx(tired.accuracy_ability, abs=0.005)
        assert [summary.attempt for summary in exam._attempts.load("ann").record.summaries] == [1]


def test_gaming_the_clock_does_not_add_up_over_attempts(clock, generator):
    """Learners of ability 0 give their right answers early and their misses late, though too early for a verdict."""
    scores = []
    with opened(clock) as exam:
        for person, _ in np.ndindex(30, 6):
            step = exam.start(str(person), "next")
            while step.item:
                item = TRUTH[step.item.id]
                right = bool(generator.logistic() < -item.discrimination * item.difficulty)
                share = generator.uniform(0.1, 0.3) if right else generator.uniform(0.55, 0.8)
                step = exam.respond(step.session, item.id, right, share * item.time_limit)
            scores.append(exam.result(step.session).score)
            clock.now += 86_400
    assert np.mean(scores[5::6]) < 0.15


def test_a_prior_in_other_units_gives_the_same_curve(clock):
    wide = [
        replace(item, difficulty=500 + 100 * item.difficulty, discrimination=item.discrimination / 100)
        for item in ITEMS
    ]
    with opened(clock) as plain, opened(clock, items=wide, prior={"mean": 500, "sd": 100}) as scaled:
        one, other = (weeks(exam, clock, [0, 0.5, 1, 1.5], np.random.default_rng(1))[-1] for exam in (plain, scaled))
    assert (other.ability - 500) / 100 == pytest.approx(one.ability, abs=0.002)


def test_each_scale_is_tracked(clock, generator):
    items = [replace(item, attributes={"scale": "xy"[number % 2]}) for number, item in enumerate(ITEMS)]
    true = np.stack([learning.abilities(30, 8, generator, rate) for rate in (0.25, 0.0)], axis=-1)
    found = np.zeros((2, *true.shape))
    with opened(clock, items=items, stop={"max_items": 12}, scales={"correlations": 0.3}) as exam:
        for week, number in np.ndindex(true.shape[:2]):
            clock.now += WEEK / 30
            step = exam.start(f"child{number}", "next")
            while step.item:
                ability = true[week, number, int(step.item.id[1:]) % 2]
                step = exam.respond(step.session, step.item.id, *exams.reply(TRUTH[step.item.id], ability, generator))
            scales = exam.history(f"child{number}")[-1].scales.values()
            found[:, week, number] = [each.ability for each in scales], [each.standard_error for each in scales]
            exam.tend()
        growth = exam.version_history.growth[-1]
    assert [mean_step(growth[name], 7) for name in "xy"] == pytest.approx([0.25, 0], abs=0.05)
    assert 0.9 < np.mean(abs(found[0] - true) < 1.96 * found[1]) < 0.98
    assert found[1, -1].mean() < 0.9 * found[1, 0].mean()


def test_estimates_catch_up_with_a_class_that_changes_pace(clock, generator):
    true = generator.normal(size=80) + 0.3 * np.maximum(np.arange(12) - 7, 0)[:, None]
    with opened(clock) as exam:
        lag = (true - column(learning.practise(exam, clock, true, ITEMS, generator), "ability")).mean(axis=1)
    assert lag[-1] < 0.75 * lag.max()


def on_scales(count):
    return [replace(item, attributes={"scale": f"s{number % count}"}) for number, item in enumerate(ITEMS)]


def practise_scales(exam, clock, true, generator):
    """Results by week and learner, from abilities by week, learner and scale."""
    results = [[] for _ in true]
    for week, number in np.ndindex(true.shape[:2]):
        clock.now += WEEK / true.shape[1]
        step = exam.start(f"child{number}", "next")
        while step.item:
            ability = true[week, number, int(step.item.id[1:]) % true.shape[2]]
            step = exam.respond(step.session, step.item.id, *exams.reply(TRUTH[step.item.id], ability, generator))
        results[week].append(exam.result(step.session))
        if number % 10 == 9:
            exam.tend()
    return results


@pytest.mark.parametrize("shared", [True, False])
def test_the_mean_of_tracked_scales_has_an_honest_error(clock, generator, shared):
    sources = 1 if shared else 6
    steps = generator.normal(0.12, 0.07, (80, sources)) + generator.normal(0, 0.12, (9, 80, sources))
    first = 0.8**0.5 * generator.normal(size=(80, 1)) + 0.2**0.5 * generator.normal(size=(80, 6))
    true = first + steps.cumsum(axis=0) - steps[0]
    with opened(clock, items=on_scales(6), stop={"max_items": 9}, scales={"correlations": 0.8}) as exam:
        results = practise_scales(exam, clock, true, generator)
        learnt = exam.version_history.growth[-1]["s0"].growth_correlation
    assert (learnt > 0.5) == shared
    for name, error in (("ability", "standard_error"), ("score", "score_error")):
        z = (column(results, name) - true.mean(axis=2)) / column(results, error)
        assert 0.8 < np.sqrt(np.mean(z[1:] ** 2)) < 1.12


def test_the_correlation_of_forecasts_replays_and_is_absent_from_format_2(clock, generator, tmp_path):
    config = exams.exam(on_scales(3), **learning.SETTINGS, scales={"correlations": 0.8})
    with opened(clock, tmp_path / "store", config.items, scales={"correlations": 0.8}) as exam:
        results = practise_scales(exam, clock, np.zeros((4, 10, 3)), generator)
        Operations(exam).export_responses(tmp_path / "log.csv")
        versions = exam.version_history
    assert versions.growth[-1]
    for log in ("store", "log.csv"):
        assert "So do the" in " ".join(tempocat.replay(config, tmp_path / log).findings)
    last = results[-1][-1]
    apart = np.sqrt(sum(scale.standard_error**2 for scale in last.scales.values())) / 3
    assert last.standard_error > 1.05 * apart
    scored = tempocat.score(config.items, tmp_path / "log.csv", estimator="map").filter(person=last.person)
    assert scored["standard_error"][-1] == pytest.approx(last.standard_error)
    with closing(open_store(tmp_path / "store", "exam")) as store:
        history = parse_history(last.session, store.load([last.session])[0])
        past = history.opening.past._replace(correlation=0)
        for stored_format, is_sound in ((2, True), (3, False)):
            earlier = history._replace(opening=history.opening._replace(format=stored_format, past=past))
            assert (not list(PastChecks(store, versions).differences(earlier))) == is_sound
            assert figures_as_logged(earlier, history.closing, versions)["standard_error"] == pytest.approx(apart)


def test_the_practice_app_keeps_the_level_of_learners_who_tire(clock, generator):
    config = Path(__file__).parents[3] / "configs" / "practice.toml"
    with tempocat.SessionManager.open(config, "memory", clock=clock, background=False) as exam:
        truth = {item.id: replace(item, discrimination=1.5, difficulty=0.0) for item in exam.items()}
        truth |= {item.id: item for item in exam.items() if item.discrimination}
        for _ in range(5):
            for person in range(12):
                step = exam.start(f"child{person}", "next")
                while step.item:
                    guess = bool(generator.random() < 0.25), generator.uniform(0.3, 0.9)
                    reply = guess if step.answered >= 5 else exams.reply(truth[step.item.id], 0.5, generator)
                    step = exam.respond(step.session, step.item.id, *reply)
            clock.now += WEEK
        assert np.mean([exam.history(f"child{n}")[-1].ability for n in range(12)]) == pytest.approx(0.5, abs=0.35)
