"""Log-normal times in a live test: effort, low stakes, learning from the log, duration and review."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from exams import bank, exam, opened
from gaming import LIMIT, knowledge
from gaming import sit as sit_srt
from paces import SPEED_SD, People, errors, people, sit, timed_bank, without_times

from tempocat import Item, Operations, calibrate, replay, review, score, simulate
from tempocat.bank.files import bank_table

ITEMS = timed_bank(120)
GROUP = people(ITEMS, 150)
LOW = {"stakes": "low"}


@pytest.mark.parametrize("click_seconds", [(0.5, 0.5), (1, 3)])
def test_clicking_through_the_last_third_is_noticed_and_only_low_stakes_leave_it_out(click_seconds):
    with opened(without_times(ITEMS)) as plain, opened(ITEMS) as high, opened(ITEMS, time={"stakes": "low"}) as low:
        as_given, flagged, left_out = (sit(each, "p", GROUP, 20, click_seconds) for each in (plain, high, low))
    assert [result.score for result in flagged] == [result.score for result in as_given]
    assert np.mean([result.validity == "rapid_guessing" for result in flagged]) > 0.95
    assert np.median([result.effort for result in flagged]) == pytest.approx(2 / 3, abs=0.04)
    assert not any(response.rapid_guess for result in flagged for response in result.responses[:20])
    assert {result.effort for result in as_given} == {None}
    gaps, covered = errors(left_out, GROUP)
    assert errors(flagged, GROUP)[0].mean() < -0.15
    assert abs(gaps.mean()) < 0.1 and covered.mean() > 0.9


def test_honest_examinees_at_thrice_the_usual_speed_are_not_flagged():
    with opened(ITEMS) as manager:
        results = sit(manager, "p", people(ITEMS, 300, pace=1 / 3))
    assert np.mean([result.validity != "valid" for result in results]) <= 0.01


def test_a_low_stakes_score_that_leaves_out_right_answers_is_flagged():
    group = people(ITEMS, 1)
    fluent = group._replace(right=np.ones_like(group.right), seconds=np.full_like(group.seconds, 0.4))
    with opened(ITEMS) as high, opened(ITEMS, time={"stakes": "low"}) as low:
        [counted], [left_out] = sit(high, "p", fluent), sit(low, "p", fluent)
    assert (counted.validity, left_out.validity, left_out.effort) == ("valid", "rapid_guessing", 0.0)


def on_two_scales(items):
    return [replace(item, attributes={"scale": "ab"[number % 2]}) for number, item in enumerate(items)]


@pytest.mark.parametrize("estimator", ["eap", "wle"])
@pytest.mark.parametrize("decide", [None, "each", "mean"])
@pytest.mark.parametrize("clicks_from", [0, 3])
def test_under_low_stakes_nobody_clicks_their_way_to_a_pass(clicks_from, decide, estimator, tmp_path):
    items, group = on_two_scales(ITEMS) if decide else ITEMS, people(ITEMS, 10)
    settings = {"stop": {"max_items": 20, "cut_scores": [-2.0]}, "time": LOW, "score": {"estimator": estimator}}
    settings |= {"scales": {"decide": decide}} if decide else {}
    with opened(items, **settings) as manager:
        results = sit(manager, "p", group._replace(right=np.ones_like(group.right)), clicks_from)
        Operations(manager).export_responses(path := tmp_path / "responses.csv")
    assert {(each.validity, each.score, each.passed) for each in results} == {("rapid_guessing", None, None)}
    assert not any(scale.score or scale.level for each in results for scale in each.scales.values())
    again = score(exam(items, **settings), path, ignore="trail")
    assert again["score"].count() == again["passed"].count() == 0
    assert len(replay(exam(items, **settings), path).scores) == 10


def test_under_low_stakes_clicking_on_from_a_lucky_start_raises_no_chance_of_passing():
    group = people(ITEMS, 300, ability=-1.5)
    with opened(ITEMS, stop={"max_items": 20, "cut_scores": [-1.0]}, time=LOW) as manager:
        passes = [[bool(each.passed) for each in sit(manager, f"{n}", group, n)] for n in (None, 2, 5, 8, 14)]
    assert np.any(passes, axis=0).mean() - np.mean(passes[0]) <= 0.02


def test_a_scale_that_was_only_clicked_through_passes_nobody():
    items, group = on_two_scales(ITEMS), people(ITEMS, 10, ability=1.0)
    group = group._replace(seconds=np.where(np.arange(len(items)) % 2, 0.3, group.seconds))
    with opened(items, stop={"max_items": 20, "cut_scores": [-2.0]}, time=LOW) as manager:
        results = sit(manager, "p", group)
    assert not any(result.passed or result.scales["b"].level for result in results)


def test_under_low_stakes_a_calibrated_banks_times_sharpen_every_scale():
    truth = timed_bank(60, loading=-0.3)
    halves = [people(truth, 1400, seed) for seed in (1, 2)]
    is_second = np.arange(60) % 2 == 1
    group = People(
        None, *(np.where(is_second, *parts[::-1]) for parts in zip(halves[0][1:], halves[1][1:], strict=True))
    )
    blank = on_two_scales([Item(item.id) for item in truth])
    items = calibrate(group.table(truth)[: 800 * 60], "2pl", bank=blank, stakes="low").items
    errors = {}
    for stakes in ("high", "low"):
        with opened(items, stop={"max_items": 8}, time={"stakes": stakes}) as manager:
            results = sit(manager, "p", People(None, group.right[800:], group.seconds[800:]))
        found = np.array([[(scale.score, scale.score_error) for scale in each.scales.values()] for each in results])
        gaps = found[..., 0] - np.column_stack([half.abilities[800:] for half in halves])
        errors[stakes] = np.sqrt(np.mean(gaps**2, axis=0))
        assert 0.93 < np.mean(abs(gaps) < 1.96 * found[..., 1]) < 0.97
    assert (errors["low"] < 0.97 * errors["high"]).all()


@pytest.mark.parametrize("estimator", ["eap", "map"])
def test_uncorrelated_scales_take_their_times_as_tests_of_their_own_do(estimator):
    items = on_two_scales(timed_bank(12, loading=-0.3))
    table = people(items, 20).table(items)
    together = score(items, table, estimator, stakes="low")
    without = score(items, table, estimator, stakes="low", accuracy_only=True)
    for name, own in (("a", items[::2]), ("b", items[1::2])):
        responses = table.filter(pl.col("item").is_in([item.id for item in own]))
        for found, only in ((together, False), (without, True)):
            alone = score(own, responses, estimator, stakes="low", accuracy_only=only)
            np.testing.assert_allclose(found[f"scale_{name}_score"], alone["score"], atol=1e-4)
    assert (together["score"] - without["score"]).abs().mean() > 0.05


def test_a_break_or_a_time_in_milliseconds_says_nothing_of_ability():
    items = timed_bank(60, loading=-0.3)
    group = people(items, 5)
    on_break = np.arange(60) % 3 == 0
    with opened(items, stop={"max_items": 12}, time={"stakes": "low"}) as manager:
        milliseconds = sit(manager, "ms", group._replace(seconds=1000 * group.seconds))
        breaks, untimed = (
            [result.score for result in sit(manager, f"{time}", group._replace(seconds=seconds))]
            for time in (30_000, 0)
            for seconds in [np.where(on_break, time, group.seconds)]
        )
    assert all(result.score == pytest.approx(result.accuracy_ability) for result in milliseconds)
    assert breaks == pytest.approx(untimed)


@pytest.mark.parametrize("estimator", ["eap", "map", "wle"])
def test_a_low_stakes_test_scores_as_its_export_does_and_replays(estimator, tmp_path):
    items = timed_bank(60, loading=-0.3)
    settings = {"stop": {"max_items": 12}, "time": {"stakes": "low"}, "score": {"estimator": estimator}}
    with opened(items, **settings) as manager:
        results = sit(manager, "honest", people(items, 10)) + sit(manager, "tired", people(items, 10, seed=2), 8)
        Operations(manager).export_responses(path := tmp_path / "responses.csv")
    assert all(abs(result.ability - result.accuracy_ability) > 1e-6 for result in results)
    responses = pl.read_csv(path)
    assert responses["rapid_guess"].sum() == 40
    again = score(exam(items, **settings), responses.select("person", "item", "correct", "seconds"))
    for result in results:
        row = again.filter(person=result.person).row(0, named=True)
        assert (row["score"], row["effort"]) == pytest.approx((result.score, result.effort), abs=1e-4)
        assert row["validity"] == result.validity
    assert len(replay(exam(items, **settings), path).scores) == 20  # it raises on any mismatch


def test_a_test_learns_its_times_and_then_keeps_clickers_out_of_its_pretests(tmp_path):
    items = [*without_times(ITEMS[:100]), *(Item(item.id) for item in ITEMS[100:])]
    with opened(items, tmp_path / "store.sqlite", stop={"max_items": 12}) as manager:
        sit(manager, "honest", people(ITEMS, 60), tend=True)
        learnt = [(item.times, true.times) for item, true in zip(manager.items(), ITEMS[:100], strict=False)]
        assert np.corrcoef([[times.time_intensity for times in pair] for pair in learnt], rowvar=False)[0, 1] > 0.4
        used = sum(item.calibration_responses for item in manager.items())
        clickers = sit(manager, "clicker", people(ITEMS, 50), 0, tend=True)
        assert {(result.validity, result.effort) for result in clickers} == {("rapid_guessing", 0.0)}
        assert sum(item.calibration_responses for item in manager.items()) == used > 0
    ranked = review(exam(items), store=tmp_path / "store.sqlite")
    assert ranked["person"][:50].str.starts_with("clicker").all()


@pytest.mark.parametrize(
    ("stakes", "clickers", "click_seconds"), [("low", 3, (0.5, 2)), ("high", 5, (0.5, 2)), ("low", 3, (1, 3))]
)
def test_many_clickers_in_a_live_log_do_not_set_the_norm(stakes, clickers, click_seconds):
    """An adaptive test leads them to easy items that hardly anyone else meets."""
    truth = timed_bank(300)
    with opened(without_times(truth), time={"stakes": stakes}) as manager:
        for ten in range(6):
            sit(manager, f"honest {ten}", people(truth, 10 - clickers, seed=ten))
            sit(manager, f"clicker {ten}", people(truth, clickers), 0, click_seconds, seed=ten)
            manager.tend()
        learnt = [item.times for item in manager.items()]
        later = sit(manager, "later", people(truth, 20), 0, click_seconds)
    assert learnt[0].speed_sd == pytest.approx(SPEED_SD, abs=0.1)
    assert abs(np.mean([times.time_loading for times in learnt])) < 0.15
    assert {result.validity for result in later} == {"rapid_guessing"}


def test_a_spread_of_speed_that_hides_clickers_is_replaced():
    items = [replace(item, times=replace(item.times, speed_sd=0.9)) for item in ITEMS]
    with opened(items, stop={"max_items": 12}) as manager:
        sit(manager, "p", people(ITEMS, 60), tend=True)
        assert max(item.times.speed_sd for item in manager.items()) == pytest.approx(SPEED_SD, abs=0.1)


def test_times_that_the_log_bears_out_are_kept():
    with opened(ITEMS, stop={"max_items": 12}) as manager:
        sit(manager, "p", people(ITEMS, 110), tend=True)
        assert len(manager.version_history.versions) == 1


def test_information_per_second_prefers_the_quicker_of_two_equal_items():
    slow, quick = (
        replace(ITEMS[0], id=name, times=replace(ITEMS[0].times, time_intensity=log))
        for name, log in (("i0", 4), ("i1", 2))
    )
    with opened([slow, quick], stop={"max_items": 1}, selection={"rule": "information_per_second"}) as manager:
        assert manager.start("p").item.id == "i1"


def test_a_pilot_forecasts_durations_and_pacing_halves_those_who_run_out(tmp_path):
    bank_table(ITEMS).write_csv(truth := tmp_path / "truth.csv")
    bank_table(without_times(ITEMS)).write_csv(plain := tmp_path / "plain.csv")
    with opened(ITEMS, stop={"max_items": 20}) as manager:
        seconds = [sum(each.seconds for each in result.responses) for result in sit(manager, "p", GROUP)]
    forecast = simulate({"name": "t", "bank": str(truth), "stop": {"max_items": 20}}, 2000).summary
    assert forecast["mean_seconds"] == pytest.approx(np.mean(seconds), rel=0.07)
    settings = {"stop": {"max_items": 20, "max_seconds": 1.1 * forecast["mean_seconds"]}, "time": {"weight": "fixed"}}
    blind, paced = (
        simulate({"name": "t", "bank": str(path), **settings}, 2000, truth=truth).summary for path in (plain, truth)
    )
    assert paced["out_of_time"] < blind["out_of_time"] / 2
    assert paced["rmse"] < 1.02 * blind["rmse"]


def test_a_group_that_is_slow_throughout_is_not_called_stalling_and_stallers_are():
    items = bank(200, limit=LIMIT)
    minds = list(knowledge(items, np.random.default_rng(1).normal(size=100)))
    with opened(items, time={"weight": "fixed"}) as manager:
        slow = [sit_srt(manager, f"slow {n}", mind.knows, (mind.seconds + LIMIT) / 2) for n, mind in enumerate(minds)]
        late = [
            sit_srt(manager, f"late {n}", mind.knows, np.where(mind.knows, mind.seconds, 19.5))
            for n, mind in enumerate(minds)
        ]
    assert sum(result.validity == "stalling" for result in slow) <= 2
    assert sum(result.validity == "stalling" for result in late) >= 90
