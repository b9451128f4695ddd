"""Clicking through a stretch of an SRT test is noticed, and only low stakes leave the guesses out of the score."""

from dataclasses import replace

import gaming
import numpy as np
import pytest
from exams import bank, by_id, exam, opened
from learning import likelihood

from tempocat import Item, Operations, replay, review, score
from tempocat.bank.ability.guessing_runs import find_run
from tempocat.bank.ability.posterior import RESPONSE
from tempocat.bank.item_times import ItemTimes
from tempocat.bank.models import parameters

ITEMS = [
    replace(item, attributes={"part": "ab"[number % 2]}) for number, item in enumerate(bank(300, limit=gaming.LIMIT))
]
ABILITIES = np.random.default_rng(1).normal(size=300)
MINDS = list(gaming.knowledge(ITEMS, ABILITIES))


def give_up(manager, person, mind, pause_at=None, guesses=10, hurried=0):
    """The last of 30 answers are guesses, in 0.4 to 1 s, and so are the first `hurried`."""
    step = manager.start(person)
    while step.item:
        place = int(step.item.id[1:])
        reply = mind.knows[place], mind.seconds[place]
        if not hurried <= step.answered < 30 - guesses and step.answered != pause_at:
            reply = mind.lucky[place], 0.4 + 0.6 * mind.chance[place]
        step = manager.respond(step.session, step.item.id, bool(reply[0]), float(reply[1]))
    return manager.result(step.session)


@pytest.mark.parametrize(("stakes", "pause_at"), [("high", None), ("low", None), ("high", 27)])
def test_clicking_through_the_last_third_is_noticed(stakes, pause_at):
    with opened(ITEMS, time={"stakes": stakes}) as manager:
        results = [give_up(manager, f"p{number}", mind, pause_at) for number, mind in enumerate(MINDS[:100])]
    assert np.mean([result.validity == "rapid_guessing" for result in results]) >= 0.9
    assert np.median([result.effort for result in results]) == pytest.approx(2 / 3, abs=0.04)


@pytest.mark.parametrize("pace", [1, 1 / 2])
def test_honest_examinees_are_not_flagged(pace):
    with opened(ITEMS) as manager:
        results = [gaming.sit(manager, f"p{n}", mind.knows, pace * mind.seconds) for n, mind in enumerate(MINDS)]
    assert np.mean([result.validity == "rapid_guessing" for result in results]) <= 0.01


def test_a_pace_that_is_quick_throughout_is_no_guessing_run():
    items, rows, runs = parameters(ITEMS[:30]), np.zeros(30, RESPONSE), []
    for mind in MINDS:
        rows["item"], rows["answer"], rows["seconds"] = np.arange(30), mind.knows[:30], mind.seconds[:30] / 3
        runs.append(find_run(items, rows, 0.0, 1.0).window > 0)
    assert np.mean(runs) <= 0.01


@pytest.mark.parametrize("estimator", ["eap", "wle"])
def test_the_guesses_count_as_given_in_the_score_the_subscores_and_the_export(estimator, tmp_path):
    settings = {"score": {"estimator": estimator, "subscores": "part"}}
    with opened(ITEMS, **settings) as manager:
        results = [give_up(manager, f"p{number}", mind) for number, mind in enumerate(MINDS[:12])]
        Operations(manager).export_responses(path := tmp_path / "responses.csv")
    again = score(exam(ITEMS, **settings), path, estimator, ignore="trail")
    lowered = [result for result in results if result.ability < result.accuracy_ability]
    assert len(lowered) > 6
    for result in lowered:
        row = again.filter(person=result.person).row(0, named=True)
        assert result.validity == row["validity"] == "rapid_guessing"
        assert [row["score"], row["ability"]] == pytest.approx([result.score] * 2, abs=1e-3)
        assert result.subscores["a"].score == pytest.approx(row["subscore_a_score"], abs=1e-3)
        if estimator == "eap":
            assert result.subscores["a"].score == pytest.approx(result.subscores["a"].ability)
    assert len(replay(exam(ITEMS, **settings), path).scores) == 12


def test_the_guesses_count_as_given_on_several_scales():
    items = [replace(item, attributes={"scale": item.attributes["part"]}) for item in ITEMS]
    with opened(items) as manager:
        results = [give_up(manager, f"p{number}", mind) for number, mind in enumerate(MINDS[:12])]
    assert {result.validity for result in results} == {"rapid_guessing"}
    assert all(scale.score <= scale.ability + 1e-9 for result in results for scale in result.scales.values())


@pytest.mark.parametrize("guesses", [10, 20])
def test_low_stakes_score_the_answers_before_the_run(guesses):
    with opened(ITEMS, time={"stakes": "low"}) as manager:
        results = [give_up(manager, f"p{number}", mind, guesses=guesses) for number, mind in enumerate(MINDS[:200])]
    errors = np.array([result.score for result in results]) - ABILITIES[:200]
    assert abs(errors.mean()) < 0.1
    assert np.mean(np.abs(errors) < 1.96 * np.array([result.score_error for result in results])) >= 0.9
    grid, truth = np.linspace(-5, 5, 1001), by_id(ITEMS)
    for result in results[:20]:
        weights = np.exp(-(grid**2) / 2)
        for response in result.responses:
            weights *= 1 if response.rapid_guess else likelihood(truth[response.item], response, grid)
        assert result.ability == pytest.approx(weights @ grid / weights.sum(), abs=1e-4)


@pytest.mark.parametrize("several", [False, True])
@pytest.mark.parametrize("estimator", ["eap", "wle"])
def test_files_and_replays_leave_the_same_guesses_out(estimator, several, tmp_path):
    items = [replace(item, attributes={"scale": item.attributes["part"]}) for item in ITEMS] if several else ITEMS
    settings = {
        "time": {"stakes": "low"},
        "score": {"estimator": estimator} | ({} if several else {"subscores": "part"}),
    }
    with opened(items, **settings) as manager:
        results = [give_up(manager, f"p{number}", mind, guesses=15) for number, mind in enumerate(MINDS[:12])]
        Operations(manager).export_responses(path := tmp_path / "responses.csv")
    again = score(exam(items, **settings), path, ignore="trail")
    for result in results:
        row = again.filter(person=result.person).row(0, named=True)
        assert result.validity == row["validity"] == "rapid_guessing"
        assert [row["score"], row["ability"]] == pytest.approx([result.score, result.ability], abs=1e-3)
        for name, subscore in result.subscores.items():
            assert subscore.score == pytest.approx(row[f"subscore_{name}_score"], abs=1e-3)
    assert abs(np.mean([result.ability for result in results] - ABILITIES[:12])) < 0.25
    assert len(replay(exam(items, **settings), path).scores) == 12


def test_a_run_in_the_middle_is_left_out_too():
    results = []
    with opened(ITEMS, time={"stakes": "low"}) as manager:
        for number, mind in enumerate(MINDS[:60]):
            step = manager.start(f"p{number}")
            while step.item:
                place = int(step.item.id[1:])
                guess = mind.lucky[place], 0.4 + mind.chance[place]
                right, seconds = guess if 10 <= step.answered < 20 else (mind.knows[place], mind.seconds[place])
                step = manager.respond(step.session, step.item.id, bool(right), float(seconds))
            results.append(manager.result(step.session))
    marked = np.mean([[response.rapid_guess for response in result.responses] for result in results], axis=0)
    assert marked[10:20].min() > 0.85 and max(*marked[:8], *marked[22:]) < 0.1
    assert abs(np.mean([result.score for result in results] - ABILITIES[:60])) < 0.1


@pytest.mark.parametrize("named", [True, False])
def test_clicking_throughout_gets_no_low_stakes_score_where_time_counts(named):
    items = ITEMS if named else [Item(item.id, item.discrimination, item.difficulty, gaming.LIMIT) for item in ITEMS]
    with opened(items, time={"stakes": "low", "weight": "learn"}) as manager:
        results = [give_up(manager, f"p{number}", mind, guesses=30) for number, mind in enumerate(MINDS[:10])]
    assert {(result.validity, result.effort, result.score is None) for result in results} == {
        ("rapid_guessing", 0.0, named)
    }


@pytest.mark.parametrize("stakes", ["high", "low"])
def test_a_file_gives_the_live_effort_and_review_its_reason(stakes, tmp_path):
    with opened(ITEMS, time={"stakes": stakes}) as manager:
        results = [give_up(manager, f"p{n}", mind, guesses=10 * (n % 4)) for n, mind in enumerate(MINDS[:24])]
        Operations(manager).export_responses(path := tmp_path / "responses.csv")
    efforts = {result.person: result.effort for result in results}
    scored, reviewed = score(ITEMS, path, stakes=stakes, ignore="trail"), review(ITEMS, path, top=24)
    for table in (scored, reviewed):
        assert dict(table.select("person", "effort").iter_rows()) == pytest.approx(efforts)
    assert reviewed["reasons"].str.contains("rapid guesses").sum() == 18


def test_a_low_stakes_test_does_not_stop_on_the_precision_of_guesses():
    stop = {"min_items": 8, "max_items": 30, "standard_error": 0.4}
    with opened(ITEMS, time={"stakes": "low"}, stop=stop) as manager:
        results = [give_up(manager, f"p{number}", mind, guesses=24) for number, mind in enumerate(MINDS[:40])]
    assert np.mean([result.validity == "rapid_guessing" for result in results]) >= 0.9


def test_a_crowd_that_gives_up_does_not_refute_the_weight_on_time():
    with opened(ITEMS, time={"weight": "learn"}) as manager:
        for number, mind in enumerate(MINDS[:110]):
            give_up(manager, f"p{number}", mind, guesses=20 * (number % 5 < 2))
            manager.tend()
        assert all(item.time_slope is None for item in manager.items())


@pytest.mark.parametrize("guesses", [10, 15, 18])
def test_giving_up_does_not_undo_a_learners_attempt(guesses):
    [weak] = gaming.knowledge(ITEMS, [-1.5])
    with opened(ITEMS, learners={"track": True}) as manager:
        assert give_up(manager, "p", weak, guesses=guesses).validity == "rapid_guessing"
        assert manager.start("p", attempt=2).ability < -0.7


def test_quick_first_answers_and_a_guessing_run_are_not_guesses_throughout():
    kept = []
    with opened(ITEMS, learners={"track": True}) as manager:
        for number, mind in enumerate(gaming.knowledge(ITEMS, [-1.5] * 20)):
            give_up(manager, str(number), mind, hurried=6)
            kept.append(manager.start(str(number), attempt=2).ability < -0.7)
        give_up(manager, "clicker", mind, guesses=30)
        assert manager.start("clicker", attempt=2).ability == pytest.approx(0.0, abs=0.01)
    assert np.mean(kept) >= 0.5


def test_quick_misses_throughout_a_weak_scale_are_no_run():
    items = [replace(item, attributes={"scale": "ab"[number >= 15]}) for number, item in enumerate(ITEMS[:30])]
    minds = list(gaming.knowledge(items, np.tile(np.repeat([0.0, -3.0], 15), (400, 1))))
    right, seconds = (np.array([mind[field] for mind in minds]) for field in (0, 1))
    assert (score(items, right, seconds=seconds)["validity"] == "rapid_guessing").mean() <= 0.02


def test_the_marked_guesses_are_those_left_out_where_some_items_have_their_own_times():
    times = ItemTimes(time_intensity=2.3, time_spread=0.6, rapid_seconds=2.0)
    items = [replace(item, times=times) if number % 3 == 0 else item for number, item in enumerate(ITEMS)]
    grid, truth = np.linspace(-5, 5, 1001), by_id(ITEMS)
    with opened(items, time={"stakes": "low"}) as manager:
        for number, mind in enumerate(MINDS[:20]):
            result, weights = give_up(manager, f"p{number}", mind, guesses=12), np.exp(-(grid**2) / 2)
            for response in result.responses:
                weights *= 1 if response.rapid_guess else likelihood(truth[response.item], response, grid)
            assert result.ability == pytest.approx(weights @ grid / weights.sum(), abs=1e-4)


def test_effort_counts_only_the_run_of_someone_with_an_uneven_profile():
    items = [replace(item, attributes={"scale": "ab"[number >= 15]}) for number, item in enumerate(ITEMS[:30])]
    minds = list(gaming.knowledge(items, np.tile(np.repeat([-2.0, 2.0], 15), (100, 1))))
    right, seconds = (np.array([mind[field] for mind in minds]) for field in (0, 1))
    right[:, -4:], seconds[:, -4:] = np.array([mind.lucky[-4:] for mind in minds]), 0.7
    flagged = score(items, right, seconds=seconds, stakes="low").filter(validity="rapid_guessing")
    assert len(flagged) > 60 and flagged["effort"].is_between(0.71, 27 / 30).mean() > 0.9
