"""The watch against simulations whose truth is known."""

from dataclasses import replace

import cohorts
import numpy as np
import paces
import pytest
from streams import Stage

from tempocat import Item, monitor
from tempocat.engine.cat.state import SessionBatch

both_kinds_of_time = pytest.mark.parametrize("limit", [30.0, None], ids=["srt", "lognormal"])


def busy(stage, rank=5):
    return int(np.argsort(-np.bincount(stage.sessions(100).steps["revision"]), kind="stable")[rank])


@both_kinds_of_time
def test_sound_items_stay_quiet_for_ten_thousand_responses_each(limit):
    stage = Stage(1, limit=limit)
    assert len(stage.watch(stage.sessions(20_000))[0]) <= 1


@both_kinds_of_time
def test_a_leak_is_named_dated_and_sized_within_two_hundred_responses(limit):
    delays, onsets = [], []
    for seed in range(5):
        stage = Stage(seed, limit=limit)
        number = busy(stage)
        [alarm], before = stage.watch(stage.sessions(600), stage.leaked(700, number))
        assert alarm.item == f"i{number}" and "easier" in alarm.change and "may have leaked" in alarm.message
        assert alarm.observed - alarm.expected == pytest.approx(0.3 * (1 - alarm.expected), abs=0.06)
        assert max(0.5, alarm.speed_ci_low) < alarm.speed_index < alarm.speed_ci_high
        delays.append(alarm.raised_response - before[number])
        onsets.append(abs(alarm.began_response - before[number]))
    assert 0 < np.median(delays) <= 200
    assert np.median(onsets) < 40


@both_kinds_of_time
@pytest.mark.parametrize(("shift", "word"), [(-0.5, "easier"), (0.5, "harder")])
@pytest.mark.parametrize("baseline", [0, 800])
def test_a_shift_in_difficulty_is_caught_and_measured(limit, shift, word, baseline):
    stage = Stage(2, limit=limit)
    number = busy(stage)
    [alarm], _ = stage.watch(*[stage.sessions(baseline)] * bool(baseline), stage.shifted(2000, number, shift))
    assert alarm.item == f"i{number}" and word in alarm.change and word in alarm.message
    assert alarm.difficulty_shift == pytest.approx(shift, abs=0.12)
    assert ("misfits" in alarm.message) == (alarm.began_response <= 20) != ("since about" in alarm.message)


@both_kinds_of_time
@pytest.mark.parametrize("crowd", [{"mean": 1.5}, {"mean": -1.0, "sd": 0.5}, {"sd": 1.6, "slower": 0.5}], ids=str)
def test_a_change_in_the_population_is_not_blamed_on_items(limit, crowd):
    stage = Stage(3, size=16, length=6, limit=limit)
    assert stage.watch(stage.sessions(1500), stage.sessions(4000, **crowd))[0] == []


def test_an_item_that_never_matched_the_bank_is_called_a_misfit():
    stage = Stage(2, limit=None)
    [alarm], _ = stage.watch(stage.shifted(600, busy(stage), 1.5))
    assert "misfits: it has been harder than the bank says from the start" in alarm.message


def test_a_change_in_time_alone_has_the_index_that_the_two_laws_imply():
    stage = Stage(4, limit=None)
    number = busy(stage)
    later = stage.sessions(600)
    later.steps["seconds"][later.steps["revision"] == number] *= 1.5
    [alarm], _ = stage.watch(stage.sessions(1000), later)
    assert alarm.change == "slower"
    assert alarm.speed_ci_low < 0.283 < alarm.speed_ci_high  # Φ(−log 1.5 / (0.5·√2))


def test_an_alarm_says_when_its_change_has_passed():
    stage = Stage(4, limit=None)
    number, outage = busy(stage), stage.sessions(80)
    outage.steps["seconds"][outage.steps["revision"] == number] *= 4
    [alarm], _ = stage.watch(stage.sessions(1000), outage, stage.sessions(600))
    assert alarm.change == "slower" and alarm.message.endswith("do not bear the change out.")


def test_without_times_the_scores_are_still_watched():
    stage = Stage(5, limit=None)
    number = busy(stage)
    log = stage.shifted(1500, number, 0.7)
    log.steps["seconds"] = np.nan
    [alarm], _ = stage.watch(log)
    assert (alarm.item, alarm.change, alarm.speed_index) == (f"i{number}", "harder", None)


def test_a_partial_credit_item_is_watched():
    items = [Item(f"i{n}", 1.2, steps=(n / 10 - 1, n / 10), model=("gpcm", "grm")[n % 2]) for n in range(12)]
    stage = Stage(6, length=12, items=items)
    later = stage.sessions(1500, changed={3: replace(items[3], steps=(-1.3, -0.3))})
    [alarm], _ = stage.watch(stage.sessions(1000), later)
    assert alarm.item == "i3" and "full marks" in alarm.message
    assert alarm.difficulty_shift == pytest.approx(-0.6, abs=0.2)


def test_trial_runs_with_dummy_times_do_not_blind_the_watch():
    stage = Stage(7, limit=None)
    number, trial = busy(stage), stage.sessions(40)
    trial.steps["seconds"] = 0.01
    later = stage.sessions(600)
    later.steps["seconds"][later.steps["revision"] == number] /= 2
    alarms, _ = stage.watch(trial, stage.sessions(1500), later)
    assert [(alarm.item, alarm.change) for alarm in alarms] == [(f"i{number}", "faster")]


def test_a_baseline_outlives_its_counters():
    stage = Stage(8, length=1, items=[Item("i0", 0.01, -1000.0)])
    log = SessionBatch.joined([stage.sessions(1000)] * 70)
    log.steps["seconds"] = 5.0
    later = stage.sessions(100)
    later.steps["seconds"] = 2.0
    [alarm], _ = stage.watch(log, later)
    assert (alarm.change, alarm.began_response) == ("faster", 70_001)


def test_a_files_clickers_raise_no_alarm_on_an_srt_bank(caplog):
    made, generator = cohorts.cohort(4000, 30), np.random.default_rng(0)
    clicks = (generator.random(4000) < 0.2) & (np.arange(4000) > 1000)
    made.correct[clicks] = generator.random((clicks.sum(), 30)) < 0.25
    made.seconds[clicks] = generator.uniform(0.3, 1.5, (clicks.sum(), 30))
    parameters = enumerate(zip(made.discrimination, made.difficulty, strict=True))
    assert not monitor([Item(str(n), a, b, cohorts.LIMIT) for n, (a, b) in parameters], made.frame()).alarms
    assert f"{clicks.mean():.0%} of the responses are left out" in caplog.text


def test_a_files_rapid_guesses_do_not_make_the_other_items_look_easy():
    items, generator = paces.timed_bank(30), np.random.default_rng(0)
    group = paces.people(items, 3000)
    group.right[1000:, 15:], group.seconds[1000:, 15:] = generator.random((2000, 15)) < 0.25, 0.5
    assert not monitor(items, group.table(items)).alarms
