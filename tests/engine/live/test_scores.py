"""What the manager scores and selects, against brute force and against catR."""

import exact
import numpy as np
import polars as pl
import pytest
from exams import bank, by_id, opened, reply, take

from tempocat import Item


def answered(manager, answer, person="p", **conditions):
    """Take a test with `answer(item id) -> (correct, seconds)`."""
    step = manager.start(person, **conditions)
    while step.item:
        step = manager.respond(step.session, step.item.id, *answer(step.item.id))
    return manager.result(step.session)


def exact_posterior(items, result, mean=0.0, sd=1.0):
    given = [by_id(items)[response.item] for response in result.responses]
    residuals = [
        1 - response.seconds / item.time_limit
        if item.scored_on_time and response.seconds and not response.timeout and response.answer is not None
        else np.nan
        for item, response in zip(given, result.responses, strict=True)
    ]
    categories = [int(bool(response.correct)) for response in result.responses]
    return exact.posterior(given, exact.rows(categories, residuals), mean, sd)


def srt_information(item, ability):
    x = item.discrimination * (ability - item.difficulty)
    return item.discrimination**2 * (1 / x**2 - 1 / np.sinh(x) ** 2)


def test_a_mixed_bank_with_skips_timeouts_and_missing_times():
    items = [
        *bank(8),
        *bank(4, 1, None, "untimed"),
        Item("3pl", 1.6, 0.1, 30.0, guessing=0.2),
        Item("4pl", 2.0, -0.3, guessing=0.1, upper=0.9),
    ]
    answers = [(True, 4.0), (False, 11.0), (None, 3.0), (True, 30.0), (True, None), (False, 0), (True, 29.0)] * 2
    result = answered(opened(items), dict(zip(by_id(items), answers, strict=True)).get)
    assert (result.ability, result.standard_error) == pytest.approx(exact_posterior(items, result), abs=1e-5)
    assert (result.stop_reason, len(result.responses)) == ("bank_exhausted", 14)


@pytest.mark.parametrize("pattern", ["model", "right", "wrong"])
@pytest.mark.parametrize(("mean", "sd"), [(0.0, 1.0), (500.0, 100.0)])
def test_two_hundred_steep_items(pattern, mean, sd):
    generator = np.random.default_rng(1)
    items = [Item(str(n), 3 / sd, mean + sd * generator.normal(), 30.0) for n in range(200)]
    manager = opened(items, stop={"max_items": 200}, prior={"mean": mean, "sd": sd})
    answer = {
        "model": lambda item: reply(items[int(item)], mean + 0.7 * sd, generator),
        "right": lambda item: (True, 6.0),
        "wrong": lambda item: (False, 6.0),
    }[pattern]
    result = answered(manager, answer)
    expected = exact_posterior(items, result, mean, sd)
    assert (result.ability, result.standard_error) == pytest.approx(expected, abs=1e-4)


def test_catr(shared):
    rows = pl.read_csv(shared / "reference/catr_bank.csv").rows()
    items = [Item(str(n), a, b, None, c, d) for n, _, a, b, c, d in rows]
    manager = opened(items, stop={"max_items": len(items)})
    for row in pl.read_csv(shared / "reference/catr_patterns.csv", infer_schema=False).iter_rows(named=True):
        pattern = dict(zip(row["items"].split(), map(int, row["responses"].split()), strict=True))
        result = answered(manager, lambda item, pattern=pattern: (pattern[item], None), row["pattern"], only=pattern)
        expected = float(row["eap"]), float(row["eap_se"])
        assert (result.ability, result.standard_error) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("ability", [-7.5, -2.0, 0.3, 3.0])
def test_each_item_is_the_most_informative_left_while_misses_are_quick(ability):
    items, generator = bank(400), np.random.default_rng(2)
    manager, left = opened(items, stop={"max_items": 60}), by_id(items)
    step = manager.start("p")
    while step.item:
        assert step.item.id == max(left.values(), key=lambda item: srt_information(item, step.ability)).id
        correct, seconds = reply(left.pop(step.item.id), ability, generator)
        step = manager.respond(step.session, step.item.id, correct, seconds if correct else min(seconds, 6.0))
    assert manager.result(step.session).stop_reason == "max_items"


def test_two_items_with_the_same_parameters_are_each_given_once():
    result = answered(opened([Item("a", 1.0, 0.0), Item("b", 1.0, 0.0)]), lambda item: (True, None))
    assert [response.item for response in result.responses] == ["a", "b"]


def test_ability_falls_on_wrong_answers_to_very_hard_items():
    manager = opened([Item(str(n), 1.0, 2.0 + n / 5, 30.0) for n in range(10)])
    step, abilities = manager.start("p"), [0.0]
    while step.item:
        step = manager.respond(step.session, step.item.id, False, None)
        abilities.append(step.ability)
    assert np.all(np.diff(abilities) < 0)


def test_a_standard_error_stops_the_test_but_not_before_its_minimum_length():
    items, generator = bank(300), np.random.default_rng(3)
    loose = opened(items, stop={"standard_error": 0.9, "min_items": 7})
    result = take(loose, "p", 0.0, by_id(items), generator)
    assert (result.stop_reason, len(result.responses)) == ("standard_error", 7)
    manager = opened(items, stop={"standard_error": 0.25})
    step = manager.start("p")
    while step.item:
        assert step.standard_error > 0.25
        step = manager.respond(step.session, step.item.id, *reply(by_id(items)[step.item.id], 0.0, generator))
    assert step.standard_error <= 0.25


def test_each_examinee_has_their_own_prior():
    items, manager = bank(5), opened(bank(5))
    for person, prior in {"low": (-2.0, 0.5), "high": (9.0, 3.0)}.items():
        result = answered(manager, lambda item: (True, 20.0), person, prior=prior)
        assert (result.ability, result.standard_error) == pytest.approx(
            exact_posterior(items, result, *prior), abs=1e-5
        )


@pytest.mark.parametrize("seconds", [0, None])
def test_no_time_is_accuracy_alone_and_never_the_best_score(seconds):
    untimed = answered(opened(bank(10, limit=None)), lambda item: (True, None))
    result = answered(opened(bank(10)), lambda item: (True, seconds))
    assert result.ability == pytest.approx(untimed.ability)
    assert result.ability < answered(opened(bank(10)), lambda item: (True, 0.01)).ability


def test_a_timeout_is_wrong_even_if_correct_or_zero_under_the_papers_rule():
    items = [Item(str(n), 1.0, 0.0, 30.0) for n in range(10)]
    late, wrong = (answered(opened(items), answer) for answer in (lambda _: (True, 30.0), lambda _: (False, None)))
    assert late.ability == wrong.ability < -1
    assert (late.score, late.validity) == (None, "no_answers")
    assert answered(opened(items, time={"timeouts": "zero"}), lambda _: (True, 31.0)).ability == pytest.approx(0)


def test_one_answer_and_the_rest_skipped_says_so():
    answers = iter([(True, 5.0), *[(None, None)] * 9])
    assert answered(opened(bank(10)), lambda item: next(answers)).validity == "few_answers"
