"""What is reported: when time counts, a score's error, and a score that agrees with its decision."""

from dataclasses import replace

import gaming
import numpy as np
import polars as pl
import pytest
from exams import bank, blanked, exam, opened

from tempocat import ConfigError, Item, Operations, replay
from tempocat.bank.files import read_bank
from tempocat.engine.cat.reporting import reported
from tempocat.engine.config.schema import Score
from tempocat.simulations.examinees import examinees
from tempocat.simulations.simulator import Simulator

ASSUMED = bank(100, limit=gaming.LIMIT, declared=False)
DECLARED = bank(100, limit=gaming.LIMIT)
SHORT = {"stop": {"max_items": 15}}


def quick(manager, person="kim"):
    return gaming.sit(manager, person, np.arange(100) % 3 > 0, np.where(np.arange(100) % 3 > 0, 3.0, 9.0))


def uses_time(result):
    assert result.ability != result.accuracy_ability and result.validity == "valid"
    if (result.score, result.score_error) != (result.ability, result.standard_error):
        assert result.score_error == result.accuracy_standard_error
        is_bounded = result.accuracy_ability + 0.03 - 1e-9 < result.score < result.ability
        assert is_bounded or result.score == result.accuracy_ability
    return result.score != result.accuracy_ability


@pytest.mark.parametrize(
    ("items", "settings", "counts"),
    [
        (ASSUMED, {}, False),
        (ASSUMED, {"time": {"weight": "fixed"}}, True),
        (DECLARED, {}, True),
        ([replace(item, model="srt") for item in ASSUMED], {}, True),
        ([replace(item, note="kept") for item in ASSUMED], {}, False),
        ([replace(item, time_slope=0.5, time_intercept=0.0) for item in ASSUMED], {}, True),
        (DECLARED[:1] + ASSUMED[1:], {}, False),
    ],
)
def test_time_counts_from_the_start_only_where_the_bank_or_config_says_so(items, settings, counts):
    with opened(items, **SHORT, **settings) as manager:
        assert uses_time(quick(manager)) == counts


def test_naming_the_model_in_the_file_holds_for_new_sessions_and_the_old_file_undoes_nothing(tmp_path):
    found = []
    for number, items in enumerate([ASSUMED, ASSUMED, DECLARED, ASSUMED]):
        with opened(items, tmp_path / "store.db", **SHORT) as manager:
            found.append(uses_time(quick(manager, str(number))))
            Operations(manager).export_bank(tmp_path / "bank.csv")
            assert not uses_time(quick(manager, "0"))
        with opened(read_bank(tmp_path / "bank.csv"), **SHORT) as copy:
            assert uses_time(quick(copy)) == found[-1]
    assert found == [False, False, True, True]


@pytest.mark.parametrize("median", [4.0, 10.0])
def test_intervals_cover_from_the_first_session_when_times_say_nothing(median):
    with opened(ASSUMED, **SHORT) as manager:
        results, abilities = gaming.study(manager, ASSUMED, 400, median)
    covered = gaming.covers(results, abilities)
    assert covered.mean() > 0.92 and covered[:100].mean() > 0.88
    assert not any("Time counts" in version.reason for version in manager.version_history.versions)


def test_time_counts_once_the_log_bears_it_out_and_replay_agrees(tmp_path):
    with opened(ASSUMED, **SHORT) as manager:
        results, _ = gaming.study(manager, ASSUMED, 220)
        Operations(manager).export_responses(tmp_path / "log.csv")
    valid = [result for result in results if result.validity == "valid"]
    before, after = ([uses_time(result) for result in valid if result.version == version] for version in (0, 1))
    assert len(before) >= 45 and not any(before)
    assert len(after) > 100 and after.count(False) <= 0.01 * len(after)  # one who is merely slow is scored on accuracy
    scores = replay(exam(ASSUMED, **SHORT), tmp_path / "log.csv").scores
    assert sorted(scores["score"]) == sorted(result.score for result in results)


def test_a_simulation_waits_for_the_log_too():
    generator = np.random.default_rng(0)
    batches = Simulator(exam(ASSUMED), ASSUMED).run(examinees(generator.normal(size=300), generator))
    sessions = np.concatenate([batch.sessions for batch in batches])
    assert (sessions["estimate"] == sessions["accuracy_ability"])[:50].all()
    assert (sessions["estimate"] != sessions["accuracy_ability"])[200:].mean() > 0.95


@pytest.mark.parametrize("stop", [{"standard_error": 0.3}, {"cut_scores": [0.0]}])
def test_a_test_stops_on_the_posterior_that_is_reported(stop):
    with opened(ASSUMED, stop=stop) as manager:
        early = [result for result in gaming.study(manager, ASSUMED, 30)[0] if result.stop_reason != "max_items"]
    assert len(early) > 15
    for result in early:
        bound = stop.get("standard_error") or abs(result.score) / 1.6448
        assert result.score_error == result.accuracy_standard_error <= bound


def test_the_error_of_another_estimator_is_its_own():
    items = [Item(str(n), 1.0, 0.0) for n in range(4)]
    with opened(items, score={"estimator": "ml", "slope": 10}) as manager:
        step = manager.start("kim")
        while step.item:
            step = manager.respond(step.session, step.item.id, step.answered % 2)
        assert manager.result(step.session).score_error == pytest.approx(10 / np.sqrt(4 * 0.25))


@pytest.mark.parametrize(("cuts", "marks"), [([-0.4], [500]), ([-0.396, 0.31], [500.4, 571]), ([-0.35], [505])])
@pytest.mark.parametrize("decimals", [-1, 0, 1])
def test_rounding_takes_no_score_across_a_mark(cuts, marks, decimals):
    estimates = np.random.default_rng(0).uniform(-1, 1, 20_000)
    scores = reported(Score(slope=100, intercept=540, range=(450, 620), decimals=decimals), estimates, cuts)
    for cut, mark in zip(cuts, marks, strict=True):
        assert np.array_equal(scores >= mark, estimates >= cut)
    assert abs(scores - (540 + 100 * estimates).clip(450, 620)).max() < 10.0**-decimals
    assert np.array_equal(scores, scores.round(decimals))


def test_the_export_has_the_error_and_a_decision_that_agrees_with_the_score(tmp_path):
    scale = {"slope": 2, "intercept": 10, "decimals": 0}
    with opened(DECLARED, stop={"max_items": 10, "cut_scores": [0.0]}, score=scale) as manager:
        results = {result.person: result for result in gaming.study(manager, DECLARED, 40)[0]}
        Operations(manager).export_results(tmp_path / "results.csv")
    assert any(-0.25 < result.ability < 0 for result in results.values())
    for row in pl.read_csv(tmp_path / "results.csv").iter_rows(named=True):
        assert row["passed"] == (row["score"] >= 10) == results[row["person"]].passed
        error = results[row["person"]].score_error
        assert row["score_error"] == error and error / 2 in (row["standard_error"], row["accuracy_standard_error"])


def test_a_range_that_hides_the_pass_mark_is_refused():
    with pytest.raises(ConfigError, match="a cut falls at the score 0"):
        opened(DECLARED, stop={"cut_scores": [0.0]}, score={"range": [0, 3]})


def test_nobody_passes_on_items_without_parameters():
    with opened(blanked(ASSUMED), stop={"max_items": 10, "cut_scores": [0.0]}) as manager:
        result = quick(manager)
    assert (result.validity, result.passed) == ("provisional", None)
