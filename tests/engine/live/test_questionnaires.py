"""Declined questions, reversed items and follow-ups, under the shipped questionnaire config."""

import tomllib
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from ratings import chances

from tempocat import (
    ConfigError,
    DataError,
    Item,
    Operations,
    SessionManager,
    calibrate,
    replay,
    review,
    score,
    simulate,
)
from tempocat.engine.config.schema import Exam, read_exam
from tempocat.engine.content.rules import Content

CONFIG = Path(__file__).parents[3] / "configs/questionnaire.toml"
SHIPPED = read_exam(CONFIG)
EXAM = Exam(SHIPPED.config.model_copy(update={"content": Content()}), SHIPPED.items)
"""Without the content rule, which the smaller banks here could not meet."""
ITEMS = {item.id: item for item in EXAM.items}


def changed(section, **values):
    config = EXAM.config
    return Exam(config.model_copy(update={section: getattr(config, section).model_copy(update=values)}), EXAM.items)


def sit(manager, answer, person="ada", attempt=1):
    """`answer` takes an item and its position, and gives the option that is ticked, or None."""
    step = manager.start(person, attempt)
    while step.item:
        step = manager.respond(step.session, step.item.id, answer(ITEMS[step.item.id], step.answered))
    return manager.result(step.session)


def t_score(answers):
    """By numerical integration, from pairs of an item and its category."""
    grid = np.linspace(-8, 8, 1601)
    weights = np.exp(-(grid**2) / 2)
    for item, category in answers:
        weights *= chances("grm", item.discrimination, item.steps, grid)[:, category]
    return 50 + 10 * grid @ weights / weights.sum()


def often_tired(item, position):
    return None if position in (1, 3) else 1 if item.reversed else 3


def test_a_declined_question_is_missing_and_another_takes_its_place():
    with SessionManager.open(changed("stop", min_items=12), "memory") as manager:
        result = sit(manager, often_tired)
    scored = [ITEMS[response.item] for response in result.responses if response.scored]
    assert [number for number, response in enumerate(result.responses) if response.declined] == [1, 3]
    assert len(scored) == 12 and len({response.item for response in result.responses}) == len(result.responses)
    assert result.score == pytest.approx(t_score((item, 3) for item in scored), abs=0.06)


def test_by_default_a_skip_is_the_lowest_category_even_of_a_reversed_item():
    def answer(item, _):
        return None if item.id == "tired-02" else 1 if item.reversed else 3

    exam = Exam(changed("score", skips="wrong").config, EXAM.items[:5])
    with SessionManager.open(exam, "memory") as manager:
        result = sit(manager, answer, "ada")
    given = [(ITEMS[response.item], 0 if response.answer is None else 3) for response in result.responses]
    assert all(response.scored and not response.declined for response in result.responses)
    assert {0, 3} == {category for _, category in given}
    assert result.score == pytest.approx(t_score(given), abs=0.06)


@pytest.mark.parametrize(("min_items", "validity"), [(4, "cut_short"), (None, "no_answers")])
def test_someone_who_declines_everything_is_not_asked_the_whole_bank_and_gets_no_score(min_items, validity):
    with SessionManager.open(changed("stop", min_items=min_items), "memory") as manager:
        result = sit(manager, lambda *_: None)
    assert (len(result.responses), result.score, result.validity) == (12, None, validity)
    assert result.stop_reason == "declined"


def test_a_bank_that_runs_out_before_the_cap_on_declines_is_exhausted():
    with SessionManager.open(Exam(EXAM.config, EXAM.items[:5]), "memory") as manager:
        assert sit(manager, lambda *_: None).stop_reason == "bank_exhausted"


def test_a_new_question_must_say_how_many_answers_it_has():
    with SessionManager.open(EXAM, "memory") as manager:
        with pytest.raises(ConfigError, match=r"'blank' would be right-or-wrong.*grm and 5"):
            manager.add([Item("blank")])
        manager.add([Item("yes-no", model="grm", categories=2)])
        assert "yes-no" in [item.id for item in manager.items()]


@pytest.mark.parametrize(
    ("estimator", "min_items", "borrowed", "validity"),
    [("eap", 1, False, "valid"), ("eap", 0, True, "valid"), ("wle", 1, False, "cut_short")],
)
def test_a_scale_whose_questions_are_all_declined_has_no_score(estimator, min_items, borrowed, validity):
    items = [replace(item, attributes={"scale": "ab"[n % 2]}) for n, item in enumerate(EXAM.items[:10])]
    scales = EXAM.config.scales.model_copy(update={"correlations": 0.6, "min_items": min_items})
    exam = Exam(changed("score", estimator=estimator).config.model_copy(update={"scales": scales}), items)
    answered = {item.id: 2 for item in items[::2]}
    with SessionManager.open(exam, "memory") as manager:
        result = sit(manager, lambda item, _: answered.get(item.id))
    assert result.validity == validity and result.scales["a"].score is not None
    assert (result.scales["b"].score is not None) == borrowed
    [row] = score(exam, {"person": ["ada"] * 5, "item": list(answered), "correct": [2] * 5}, lowest=0).to_dicts()
    assert (row["scale_b_score"], row["validity"]) == (result.scales["b"].score, validity)


def test_a_declined_new_question_teaches_its_calibration_nothing():
    options = cycle([1, 2, 2])  # one option throughout would calibrate nothing
    with SessionManager.open(EXAM, "memory") as manager:
        for person in range(5):
            sit(manager, lambda item, _: next(options) if item.steps or item.id == "tired-21" else None, str(person))
        manager.tend()
        counts = {item.id: item.calibration_responses for item in manager.items()}
    assert (counts["tired-21"], counts["tired-22"]) == (5, 0)


@pytest.mark.parametrize(("return_after", "repeats"), [(0, True), (None, False)])
def test_a_follow_up_may_repeat_items(return_after, repeats):
    with SessionManager.open(changed("learners", return_after=return_after), "memory") as manager:
        first, second = (sit(manager, lambda *_: 2, attempt=attempt) for attempt in (1, 2))
    asked = [{response.item for response in each.responses if response.scored} for each in (first, second)]
    assert asked[0] == asked[1] if repeats else asked[0].isdisjoint(asked[1])


def test_the_export_replays_scores_and_calibrates_without_the_declined(cli, tmp_path):
    generator = np.random.default_rng(0)
    store, log = tmp_path / "store.sqlite", tmp_path / "log.csv"
    with SessionManager.open(CONFIG, store) as manager:
        results = [sit(manager, lambda *_: generator.choice([None, 0, 1, 2, 3, 4]), str(n)) for n in range(30)]
    assert cli("export", "responses", CONFIG, "--store", store, "--out", log).returncode == 0
    declined = pl.read_csv(log)["declined"]
    assert declined.sum() == sum(response.declined for each in results for response in each.responses) > 0
    replayed = cli("replay", CONFIG, log)
    assert replayed.returncode == 0, replayed.stderr
    scores = dict(score(CONFIG, log).select("person", "score").iter_rows())
    assert scores == {each.person: each.score for each in results}
    assert calibrate(log, bank=EXAM.items).table()["responses"].sum() == (declined == 0).sum()


def test_a_files_blank_answers_follow_the_config():
    answers = pl.DataFrame({"person": "ada", "item": list(ITEMS)[:6], "correct": [3, 0, None, 2, None, 3]})
    expected = t_score(zip([EXAM.items[n] for n in (0, 1, 3, 5)], [3, 4, 2, 3], strict=True))
    assert score(CONFIG, answers)["score"][0] == pytest.approx(expected, abs=0.06)


def test_simulated_respondents_answer_reversed_items_the_other_way_round(tmp_path):
    pl.read_csv(CONFIG.with_name("questionnaire-items.csv")).drop("reversed").write_csv(tmp_path / "plain.csv")
    unscreened = {"pretest": {"per_session": 0}, "content": {}}  # both would tell the banks apart
    settings = tomllib.loads(CONFIG.read_text()) | unscreened
    banks = CONFIG.with_name("questionnaire-items.csv"), tmp_path / "plain.csv"
    first, second = (simulate(settings | {"bank": str(bank)}, examinees=200) for bank in banks)
    assert first.examinees.equals(second.examinees)


@pytest.mark.parametrize("stakes", ["high", "low"])
def test_reversing_items_and_their_answers_changes_no_timed_score(stakes):
    times = {"time_intensity": 1.5, "time_spread": 0.4, "time_loading": -0.3, "wrong_intensity": 0.7}
    plain = [replace(item, reversed=False, times=times) for item in EXAM.items[:6]]
    worded = [replace(item, reversed=True) for item in plain]
    config = changed("time", stakes=stakes).config
    scores = []
    for items, option in ((plain, 4), (worded, 0)):
        with SessionManager.open(Exam(config, items), "memory") as manager:
            step = manager.start("ada")
            while step.item:
                step = manager.respond(step.session, step.item.id, option, 5.0)
        in_file = score(Exam(config, items), np.full((1, 6), option), seconds=np.full((1, 6), 5.0), lowest=0)
        scores.append((step.ability, in_file["ability"][0]))
    assert scores[0] == scores[1]


def test_rescoring_after_skips_have_become_missing_leaves_them_out(sqlite_path):
    with SessionManager.open(changed("score", skips="wrong"), sqlite_path) as manager:
        before = sit(manager, often_tired)
    with SessionManager.open(EXAM, sqlite_path) as manager:
        [change] = Operations(manager).rescore(everyone=True)
        assert Operations(manager).rescore(everyone=True) == []
    given = [(ITEMS[each.item], 3) for each in before.responses if each.scored and each.answer is not None]
    assert change.score == pytest.approx(t_score(given), abs=0.06)
    assert change.score > before.score + 1
    assert "replays exactly" in replay(EXAM, sqlite_path).findings[0]


def test_a_review_of_a_file_leaves_declined_questions_out():
    scored = [item for item in EXAM.items if item.steps]
    generator = np.random.default_rng(0)
    rows = [
        (f"p{person}", item.id, None if generator.random() < 0.3 else 1 if item.reversed else 3)
        for person in range(30)
        for item in scored
    ]
    answers = pl.DataFrame(rows, ["person", "item", "correct"], orient="row").with_columns(
        timeout=pl.col("correct").is_null().cast(pl.Int8)
    )
    fits = [
        review(test, table, lowest=0).sort("person")["person_fit"].to_list()
        for test, table in [(EXAM, answers), (EXAM, answers.drop_nulls()), (changed("score", skips="wrong"), answers)]
    ]
    assert fits[0] == pytest.approx(fits[1]) and fits[0] != pytest.approx(fits[2])


def test_a_blank_rating_is_not_taken_for_the_lowest_unasked():
    items = [item for item in EXAM.items if item.steps and not item.reversed][:4]
    answers = pl.DataFrame({"person": "ada", "item": [item.id for item in items], "score": [3, None, 4, 3]})
    with pytest.raises(DataError, match=f"'ada' has no answer to the rating '{items[1].id}'.*--missing NA"):
        score(items, answers, lowest=0)
    declined, lowest = (
        score(items, answers, lowest=0, missing=["NA"]),
        score(changed("score", skips="wrong"), answers, lowest=0),
    )
    assert declined["ability"][0] == pytest.approx(score(EXAM, answers, lowest=0)["ability"][0])
    assert lowest["ability"][0] < declined["ability"][0]


@pytest.mark.parametrize("option", [0, 4])
def test_the_shipped_questionnaire_asks_a_reversed_question_and_so_tells_a_straight_line(option):
    with SessionManager.open(SHIPPED, "memory") as manager:
        assert sit(manager, lambda *_: option).validity == "straight_lining"
