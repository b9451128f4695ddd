"""The bank versions that a live test's own log calls for: another weight on time, and a cold start's calibration."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from cohorts import answers, cohort, estimated, rmse
from exams import bank, blanked, by_id, exam, opened

from tempocat import Item, score
from tempocat.bank.calibration.recalibration import cold_start
from tempocat.bank.files import read_bank, read_responses
from tempocat.simulations.examinees import examinees
from tempocat.simulations.simulator import Simulator

ITEMS = bank(60)
SHORT = {"stop": {"max_items": 15}}


def weighted(items, weight, shift=0.0):
    slopes = [weight * item.discrimination for item in items]
    return [
        replace(i, time_slope=s, time_intercept=shift - s * i.difficulty) for i, s in zip(items, slopes, strict=True)
    ]


def weight_in(items):
    slope, time_slope = estimated(items, "discrimination", "time_slope")
    return np.mean(time_slope / slope)


def sit(manager, truth, count, weight=1.0, seed=0):
    """So many sessions, with maintenance after every tenth. Returns the results and the true abilities."""
    generator, truth, results = np.random.default_rng(seed), by_id(truth), []
    abilities = generator.normal(size=count)
    for number, ability in enumerate(abilities):
        step = manager.start(f"{seed}-{number}")
        while step.item:
            item = truth[step.item.id]
            correct, seconds = answers(item.discrimination * (ability - item.difficulty), generator, weight)
            step = manager.respond(step.session, item.id, bool(correct), float(seconds))
        results.append(manager.result(step.session))
        if number % 10 == 9:
            manager.tend()
    return results, abilities


def simulated(items, truth, count, seed=0):
    """The bank versions of a longer run."""
    generator, simulator = np.random.default_rng(seed), Simulator(exam(items), truth)
    list(simulator.run(examinees(generator.normal(size=count), generator)))
    return simulator.version_history.versions


def test_a_log_that_contradicts_time_publishes_a_version_on_the_same_scale(tmp_path):
    with opened(ITEMS, tmp_path / "store.db", **SHORT) as manager:
        (first, *_), _ = sit(manager, ITEMS, 200, weight=0)
        assert "The weight on time goes from 1.00" in manager.version_history.versions[1].reason
        assert manager.result(first.session) == first
    with opened(ITEMS, tmp_path / "store.db", **SHORT) as manager:
        items = manager.items()
        (result, *_), _ = sit(manager, ITEMS, 1, weight=0, seed=1)
    assert weight_in(items) < 0.15
    np.testing.assert_array_equal(estimated(items), estimated(ITEMS))
    given = pl.DataFrame(
        [{"person": 1, "item": r.item, "correct": r.answer, "rt": r.seconds} for r in result.responses]
    )
    assert result.ability == pytest.approx(score(items, given)["ability"][0], abs=1e-4)


@pytest.mark.parametrize(("weight", "setting"), [(1, "learn"), (0, "fixed")])
def test_a_true_or_fixed_bank_is_left_alone(weight, setting):
    with opened(ITEMS, time={"weight": setting}, **SHORT) as manager:
        sit(manager, ITEMS, 200, weight)
        assert len(manager.version_history.versions) == 1


@pytest.mark.parametrize("seed", range(3))
def test_errors_of_estimation_are_not_taken_for_another_weight(seed):
    generator, truth = np.random.default_rng(seed), bank(200, seed)
    errors = zip(truth, generator.lognormal(0, 0.1, 200), generator.normal(0, 0.1, 200), strict=True)
    items = [replace(i, discrimination=i.discrimination * a, difficulty=i.difficulty + b) for i, a, b in errors]
    assert len(simulated(items, truth, 6400, seed)) == 1


@pytest.mark.parametrize(("start", "weight", "shift"), [(None, 0.5, 0), (0, 1, 0), (None, 1, 1)])
def test_the_weight_and_the_level_of_times_converge_on_the_truth(start, weight, shift):
    truth = weighted(bank(150), weight, shift)
    items = simulated(bank(150) if start is None else weighted(bank(150), start), truth, 3200)[-1].items
    assert weight_in(items) == pytest.approx(weight, abs=0.1)
    assert np.mean(estimated(items, "time_intercept") - estimated(truth, "time_intercept")) == pytest.approx(0, abs=0.2)


def test_chess_players_discredit_a_plain_srt_bank(shared):
    rows = pl.read_csv(shared / "data/chess/responses.csv")
    given = {(person, item): answer for person, item, *answer in rows.select("person", "item", "correct", "rt").rows()}
    with opened(read_bank(shared / "reference/chess_bank.csv"), stop={"max_items": 20}) as manager:
        for person in rows["person"].unique(maintain_order=True):
            step = manager.start(str(person))
            while step.item:
                step = manager.respond(step.session, step.item.id, *given[person, step.item.id])
            manager.tend()
        assert weight_in(manager.items()) < 0.7


def test_pretest_items_are_calibrated_under_the_learnt_weight():
    new = [replace(item, discrimination=1.5, difficulty=item.difficulty / 2) for item in bank(4, 1, prefix="new")]
    with opened(ITEMS + blanked(new), pretest={"per_session": 4}, **SHORT) as manager:
        sit(manager, ITEMS + new, 450, weight=0)
        promoted = manager.items()[60:]
    assert {item.status for item in promoted} == {"production"}
    assert weight_in(promoted) < 0.15
    assert (
        abs((estimated(promoted) - estimated(new)) / estimated(promoted, "discrimination_se", "difficulty_se")).max()
        < 3
    )


@pytest.mark.parametrize(("limit", "weight"), [(30.0, 1), (30.0, 0), (None, 0)])
def test_a_cold_start_serves_forms_then_calibrates_and_adapts(limit, weight):
    truth = bank(36, limit=limit)
    with opened(blanked(truth), stop={"max_items": 12}) as manager:
        results, abilities = sit(manager, truth, 450, weight)
        items = [item for item in manager.items() if item.status == "production"]
        doubtful = [item for item in manager.items() if item.status == "pretest"]
        sit(manager, truth, 450, weight, seed=1)
        assert sum(item.status == "production" for item in manager.items()) >= 32  # the doubtful ones only wait
    early = [result for result in results if result.validity == "provisional"]
    assert 300 <= len(early) <= 380
    assert early == results[: len(early)]
    assert len({frozenset(response.item for response in result.responses) for result in early}) > 0.99 * len(early)
    assert len(items) + len(doubtful) == 36
    assert len(doubtful) <= 9  # on 100 responses, a slope under 0.9 is often not yet surely positive
    errors = rmse(estimated(items), estimated([by_id(truth)[item.id] for item in items]))
    assert (errors < [0.45, 0.35]).all()
    assert limit is None or (items[0].time_slope is None if weight else weight_in(items) < 0.15)
    later, abilities = results[len(early) :], abilities[len(early) :]
    hardness = [np.mean([by_id(truth)[r.item].difficulty for r in result.responses if r.scored]) for result in later]
    assert np.corrcoef(hardness, abilities)[0, 1] > 0.8
    assert rmse([result.ability for result in later], abilities) < 0.45


def test_a_cold_start_leaves_out_clickers_without_advice_that_it_cannot_take(caplog):
    made = cohort(1500, 40)
    made.correct[:75] = np.random.default_rng(1).random((75, 40)) < 0.25
    log = read_responses(made.frame().drop("seconds", "time_limit"))
    items = cold_start(log, [Item(name) for name in log.items], needed=100, minimum=5, timeouts_zero=False)
    assert np.mean(estimated(items)[0] / made.truth(items)[0]) == pytest.approx(1.0, abs=0.05)
    assert not caplog.text


def test_a_cold_start_gives_the_same_items_on_any_scale():
    log = read_responses(cohort(400, 10, weight=0.4).frame())
    blank = [Item(name, time_limit=30.0) for name in log.items]

    def lines(mean, sd):
        items = cold_start(log, blank, needed=100, minimum=5, timeouts_zero=False, mean=mean, sd=sd)
        names = "discrimination", "difficulty", "time_slope", "time_intercept", "discrimination_se", "difficulty_se"
        a, b, slope, intercept, a_error, b_error = estimated(items, *names)
        abilities = mean + sd * np.array([[-1.0], [2.0]])
        return np.vstack([a * (abilities - b), slope * abilities + intercept, a_error / a, a * b_error])

    assert lines(500.0, 100.0) == pytest.approx(lines(0.0, 1.0))
