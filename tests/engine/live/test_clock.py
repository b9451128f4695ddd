"""No use of the clock improves a result: neither running it out, nor stalling."""

from pathlib import Path

import gaming
import numpy as np
import polars as pl
import pytest
from exams import bank, exam, opened

from tempocat import Operations, SessionManager, score
from tempocat.engine.cat.state import STOP_REASONS
from tempocat.engine.cat.validity import VALIDITIES
from tempocat.simulations.examinees import examinees
from tempocat.simulations.simulator import Simulator

TIMED, UNTIMED = bank(300, limit=gaming.LIMIT), bank(300, limit=None)
QUIET = {"time": {"weight": "fixed"}, "monitor": {"enabled": False}}
PASS_MARK = {"score": {"slope": 100, "intercept": 500, "decimals": 0}}


def answered(manager, answers, person="kim", **conditions):
    """`answers` gives `correct` and `seconds` for each position."""
    step = manager.start(person, **conditions)
    while step.item:
        step = manager.respond(step.session, step.item.id, *answers(step.answered))
    return manager.result(step.session)


def assert_cut_short(result, reason):
    assert (result.validity, result.stop_reason) == ("cut_short", reason)
    assert (result.score, result.score_error, result.passed) == (None, None, None)


def test_one_slow_right_answer_is_no_certificate():
    with SessionManager.open(Path(__file__).parents[3] / "configs/certification.toml", "memory") as manager:
        assert_cut_short(answered(manager, lambda _: (True, 5400.0)), "max_seconds")
        slow = answered(manager, lambda position: (position % 5 > 0, 5400.0 if position == 33 else 60.0), "sam")
    assert (slow.validity, slow.passed) == ("valid", True)


@pytest.mark.parametrize(("cut", "fewest"), [(0.0, 16), (0.0, 6), (-1.5, None)])
def test_not_even_the_best_moment_to_run_out_the_clock_helps_a_weak_candidate(cut, fewest):
    stop = {"max_items": 16, "min_items": fewest, "cut_scores": [cut], "max_seconds": 1000}
    with opened(UNTIMED, stop=stop, **QUIET) as manager:
        passes = gaming.passes_by_quitting(manager, "p", UNTIMED, gaming.knowledge(UNTIMED, [cut - 0.5] * 100))
    assert passes.any(axis=1).mean() - passes[:, 0].mean() <= 0.02


@pytest.mark.parametrize("estimator", ["eap", "wle"])
def test_out_of_time_past_the_minimum_only_a_clear_pass_stands(estimator):
    stop = {"max_items": 30, "min_items": 10, "cut_scores": [0.0], "max_seconds": 100}
    scale, found = PASS_MARK["score"] | {"estimator": estimator}, set()
    with opened(UNTIMED, stop=stop, score=scale) as manager:
        for number, mind in enumerate(gaming.knowledge(UNTIMED, np.linspace(-1, 1.5, 40))):
            result = gaming.sit(manager, str(number), mind.knows, np.full(300, 10.0))
            found.add((result.validity, result.passed))
            assert result.passed == (result.score >= 500)
            if estimator == "eap":
                assert result.passed == (result.ability >= 1.645 * result.standard_error)
    assert found == {("valid", True), ("valid", False), ("cut_short", False)}


def test_an_exhausted_bank_and_withdrawals_give_no_pass_before_the_minimum():
    with opened(UNTIMED[:12], stop={"max_items": 12, "min_items": 10, "cut_scores": [0.0]}) as manager:
        assert_cut_short(answered(manager, lambda _: (True,), only=["i1", "i2", "i3"]), "bank_exhausted")
        manager.start("sam")
        manager.withdraw(*(item.id for item in UNTIMED[:5]), force=True)
        assert_cut_short(answered(manager, lambda _: (True,), "sam"), "bank_exhausted")


def test_a_blueprint_that_the_clock_leaves_unmet_gives_no_pass():
    stop = {"max_items": 20, "min_items": 3, "cut_scores": [-1.0], "max_seconds": 100}
    with opened(UNTIMED, stop=stop, content={"include": [f"i{n}" for n in range(10)]}) as manager:
        assert_cut_short(answered(manager, lambda _: (True, 20.0)), "max_seconds")


def test_rescoring_neither_lifts_a_short_test_nor_shortens_a_whole_one():
    with opened(UNTIMED, stop={"min_items": 10, "cut_scores": [-1.0], "max_seconds": 100}) as manager:
        short, whole = (answered(manager, lambda _, t=t: (True, t), str(t)) for t in (20.0, 10.0))
        Operations(manager).drop(short.responses[0].item, reason="flawed")
        assert_cut_short(manager.result(short.session), "max_seconds")
        again = manager.result(whole.session)
    assert again.earlier and (again.validity, again.passed) == ("valid", True)


def test_a_simulation_cuts_tests_short_as_well():
    rows = examinees(np.full(20, 2.0), np.random.default_rng(0))
    stop = {"min_items": 20, "cut_scores": [0.0], "max_seconds": 30}
    for sessions, *_ in Simulator(exam(TIMED, stop=stop), TIMED).run(rows):
        outcomes = {(STOP_REASONS[row["stop"]], VALIDITIES[row["validity"]]) for row in sessions}
        assert outcomes == {("max_seconds", "cut_short")} and np.isnan(sessions["estimate"]).all()


@pytest.mark.parametrize(
    ("cheat", "abilities"),
    [
        ("Guesses the rest at 19.5 s", (-2.5, -1.5, 0, 1.5, 2.5)),
        ("Guesses the rest at 15 to 19 s", (-1.5, 1)),
        ("Guesses the rest at 8 to 14 s", (-2.5,)),
        ("Knows within 8 s, guesses at 8 to 14 s", (-1, 1, 2)),
        ("Knows in 1 to 3 s, guesses at 6 to 18 s", (1, 2.5)),
        ("Guesses the rest, with an abler person's times", (-2, 0)),
        ("Guesses all at any moment", (0,)),
        ("Lets misses expire", (-1.5, 1)),
        ("Guesses all at 19.5 s", (0,)),
        ("Guesses all at once", (0,)),
    ],
)
def test_no_cheat_gains_on_the_same_examinee_untimed(cheat, abilities):
    with opened(TIMED, **QUIET) as manager:
        for ability in abilities:
            minds = gaming.knowledge(TIMED, [ability] * 40)
            assert gaming.gain(manager, str(ability), gaming.CHEATS[cheat], minds) < 0.15


@pytest.mark.parametrize(
    ("cheat", "ability"),
    [
        ("Guesses all at 8 to 12 s", 1),
        ("Guesses all at any moment", 0),
        ("Knows in 2 to 5 s, guesses at 10 to 16 s", 1),
        ("Knows in 2 to 5 s, guesses at 10 to 16 s", 3),
        ("Knows in 1 to 3 s, guesses at 6 to 18 s", 3),
        ("Guesses the rest, with an abler person's times", -2),
    ],
)
def test_no_cheat_gains_much_on_ten_items(cheat, ability):
    with opened(TIMED, stop={"max_items": 10}, **QUIET) as manager:
        assert gaming.gain(manager, "p", gaming.CHEATS[cheat], gaming.knowledge(TIMED, [ability] * 400)) < 0.15


@pytest.mark.parametrize("estimator", ["eap", "wle"])
def test_times_that_the_model_does_not_explain_add_the_least_rise_to_any_estimator(estimator, tmp_path):
    mind = next(gaming.knowledge(TIMED, [1.0]))
    answers = gaming.CHEATS["Knows in 2 to 5 s, guesses at 10 to 16 s"](mind)
    with opened(TIMED, score={"estimator": estimator}, **QUIET) as manager:
        result = gaming.sit(manager, "kim", *answers)
    rows = pl.DataFrame([{"person": "kim", "item": each.item, "correct": each.answer} for each in result.responses])
    timed = rows.with_columns(seconds=pl.Series([each.seconds for each in result.responses]))
    assert result.validity == "valid" and result.ability > result.accuracy_ability + 0.1
    assert result.score == pytest.approx(score(TIMED, rows, estimator)["score"][0] + 0.03, abs=1e-5)
    assert result.score == pytest.approx(score(TIMED, timed, estimator)["score"][0], abs=1e-5)


@pytest.mark.parametrize("estimator", ["eap", "map"])
def test_running_out_the_clock_at_the_minimum_lifts_no_weak_score(estimator):
    stop, gains = {"max_items": 25, "min_items": 5, "max_seconds": 1000}, []
    with opened(UNTIMED, stop=stop, score={"estimator": estimator}, **QUIET) as manager:
        for number, mind in enumerate(gaming.knowledge(UNTIMED, [-2.0] * 200)):
            whole = gaming.sit(manager, str(number), mind.knows, np.ones(300))
            short = gaming.sit(manager, f"{number} quits", mind.knows, np.full(300, 200.0))
            gains.append(short.score - whole.score)
    assert abs(np.mean(gains)) < 0.1


@pytest.mark.parametrize("rule", ["posterior_information", "success_rate", "stratified"])
def test_stalling_steers_no_other_rule(rule):
    with opened(TIMED, selection={"rule": rule}, **QUIET) as manager:
        minds = gaming.knowledge(TIMED, [-1.5] * 40)
        assert gaming.gain(manager, "p", gaming.CHEATS["Guesses the rest at 19.5 s"], minds) < 0.15


def test_a_stallers_test_stops_on_the_error_that_is_reported():
    cheat = gaming.CHEATS["Guesses the rest at 19.5 s"]
    with opened(TIMED, stop={"standard_error": 0.3, "max_items": 60}, **QUIET) as manager:
        minds = enumerate(gaming.knowledge(TIMED, np.linspace(-1.5, 1, 20)))
        results = [gaming.sit(manager, str(number), *cheat(mind)) for number, mind in minds]
    assert sum(result.validity == "stalling" for result in results) >= 15
    assert all(result.stop_reason == "standard_error" and result.score_error <= 0.3 for result in results)


def test_the_guards_cost_honest_examinees_under_three_percent():
    with opened(TIMED, stop={"max_items": 15}, **QUIET) as manager:
        assert gaming.rmse_ratio(manager, TIMED, 8000) < 1.03  # its standard error is 0.004
