"""Each rule's choices in live sessions, against values worked out from the models' definitions."""

import sys
from dataclasses import replace

import exact
import numpy as np
import pytest
import sittings
from exams import bank, by_id, exam, opened, reply
from scipy.special import softmax

from tempocat import ConfigError, Item, SessionManager

GRID = np.linspace(-7, 7, 701)
SCORES = np.linspace(-0.9995, 0.9995, 2000)


def information(item, ability):
    if item.scored_on_time:
        x = item.discrimination * (ability - item.difficulty)
        return item.discrimination**2 * (1 / x**2 - 1 / np.sinh(x) ** 2)
    slopes = (exact.chances(item, ability + 1e-5) - exact.chances(item, ability - 1e-5)) / 2e-5
    return (slopes**2 / np.maximum(exact.chances(item, ability), 1e-12)).sum(axis=0)


def mean_seconds(item, ability):
    return item.time_limit * softmax(SCORES * item.discrimination * (ability - item.difficulty)) @ (1 - abs(SCORES))


def partial_credit(count, model):
    generator = np.random.default_rng(3)
    steps = [np.sort(generator.normal(generator.normal(), 0.8, 2 + n % 3)) for n in range(count)]
    return [Item(f"{model}{n}", generator.uniform(0.6, 1.6), steps=tuple(steps[n]), model=model) for n in range(count)]


def choices(items, person="kim", ability=0.7, length=8, **selection):
    """For each step: the item served, those that were left, the ability, and the posterior from accuracy on `GRID`."""
    generator, left, log_posterior = np.random.default_rng(1), by_id(items), -(GRID**2) / 2
    with opened(items, stop={"max_items": length}, selection=selection) as manager:
        step = manager.start(person)
        while step.item:
            yield left[step.item.id], list(left.values()), step.ability, softmax(log_posterior)
            item = left.pop(step.item.id)
            category = generator.choice(item.categories, p=exact.chances(item, ability))
            category, seconds = reply(item, ability, generator) if item.time_limit else (category, None)
            log_posterior += exact.log_density(item, int(category), np.nan, GRID)
            step = manager.respond(step.session, item.id, category, seconds)


@pytest.mark.parametrize("model", ["gpcm", "grm"])
def test_partial_credit_items_are_chosen_and_scored_by_their_model(model):
    for served, left, ability, posterior in choices(partial_credit(30, model) + bank(10, limit=None)):
        assert served == max(left, key=lambda item: information(item, ability))
        assert ability == pytest.approx(posterior @ GRID, abs=1e-6)


@pytest.mark.parametrize("model", ["gpcm", "grm"])
def test_simulated_partial_credit_errors_are_the_size_that_the_model_implies(model):
    items = partial_credit(10, model)
    sitting = sittings.simulated(exam(items, stop={"max_items": 10}), sittings.people(3000))
    expected = np.sqrt(np.mean(1 / (1 + sum(information(item, sitting.true_abilities) for item in items))))
    assert sitting.rmse == pytest.approx(expected, rel=0.05)
    assert np.polyfit(sitting.abilities, sitting.true_abilities, 1) == pytest.approx([1, 0], abs=0.03)


def test_posterior_information():
    steps = list(choices(bank(60, limit=None), rule="posterior_information"))
    for served, left, _, posterior in steps:
        assert served == max(left, key=lambda item: posterior @ information(item, GRID))


def test_information_per_second():
    items = [replace(item, time_limit=10.0 + 20 * (n % 4)) for n, item in enumerate(bank(60))]
    for served, left, ability, _ in choices(items, rule="information_per_second"):
        assert served == max(left, key=lambda item: information(item, ability) / mean_seconds(item, ability))


def test_information_per_second_measures_better_in_a_fixed_time():
    items = [replace(item, time_limit=10.0 + 20 * (n % 4)) for n, item in enumerate(bank(200))]
    stop, people = {"max_items": 100, "max_seconds": 150}, sittings.people(300)
    rules = "information", "information_per_second"
    plain, thrifty = (sittings.simulated(exam(items, stop=stop, selection={"rule": rule}), people) for rule in rules)
    assert thrifty.rmse < 0.8 * plain.rmse


@pytest.mark.parametrize("target", [0.6, 0.75])
def test_success_rate(target):
    items = bank(300, limit=None)
    for served, _, _, posterior in choices(items, rule="success_rate", success_rate=target):
        assert posterior @ exact.chances(served, GRID)[1] == pytest.approx(target, abs=0.015)
    sitting = sittings.simulated(
        exam(items, selection={"rule": "success_rate", "success_rate": target}), sittings.people(300)
    )
    each, truth = zip(sitting.tests, sitting.true_abilities, strict=True), by_id(items)
    chances = [exact.chances(truth[id], ability)[1] for test, ability in each for id in test]
    assert np.mean(chances) == pytest.approx(target, abs=0.03)


def test_randomesque_draws_evenly_from_the_best_few_and_differs_by_examinee():
    items = bank(40, limit=None)
    for person in "abc":
        for served, left, ability, _ in choices(items, person, randomesque=2):
            assert served in sorted(left, key=lambda item: information(item, ability))[-2:]
    sitting = sittings.simulated(
        exam(items, seed=1, stop={"max_items": 1}, selection={"randomesque": 3}), sittings.people(900)
    )
    assert np.unique(sitting.tests, return_counts=True)[1] == pytest.approx([300] * 3, abs=50)


def test_stratified_selection_rises_in_discrimination_and_follows_the_answers():
    items, tests = bank(80, limit=None), []
    strata = np.split(np.array(sorted(items, key=lambda item: item.discrimination)), 4)
    for truth in -9, 9:
        steps = list(choices(items, ability=truth, rule="stratified"))
        for position, (served, left, ability, _) in enumerate(steps):
            offered = [item for item in strata[position // 2] if item in left]
            assert served == min(offered, key=lambda item: abs(item.difficulty - ability))
        tests.append({served.id for served, *_ in steps})
    assert len(tests[0] & tests[1]) == 1


@pytest.fixture
def plugged(tmp_path, monkeypatch):
    """Writes a config whose rule returns an expression. Item n has the difficulty n/10, and topics alternate."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "house_rule", raising=False)

    def write(expression, more=""):
        rows = [f"{n},1,{n / 10},{'ab'[n % 2]}" for n in range(20)]
        (tmp_path / "items.csv").write_text("\n".join(["item,discrimination,difficulty,topic", *rows]))
        (tmp_path / "house_rule.py").write_text(f"def value(situation):\n    return {expression}\n")
        keys = f'bank = "items.csv"\nstop.max_items = 4\nselection.rule = "house_rule:value"\n{more}'
        (tmp_path / "exam.toml").write_text(keys)
        return tmp_path / "exam.toml"

    yield write
    sys.modules.pop("house_rule", None)


@pytest.mark.parametrize("run", [sittings.simulated, sittings.live])
@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ("", "19 18 17 16"),
        ("content.shares.topic = { a = 75, b = 25 }", "19 18 16 14"),
        ("content.all_or_none = ['19', '0']\ncontent.exclude = ['0']", "18 17 16 15"),
    ],
)
def test_a_plugged_in_rule_chooses_within_the_content_rules(plugged, run, more, expected):
    path = plugged("[item.difficulty for item in situation.items]", more)
    assert run(path, sittings.people(2)).tests == [expected.split()] * 2


def test_a_plugged_in_rule_sees_the_answers(plugged):
    staircase = "[-abs(int(item.id) - 10 - sum(4 * a - 3 for a in situation.answers)) for item in situation.items]"
    with SessionManager.open(plugged(staircase), "memory") as manager:
        step, served = manager.start("kim"), []
        for correct in True, False, True, True:
            served.append(step.item.id)
            step = manager.respond(step.session, step.item.id, correct)
    assert served == ["10", "11", "8", "9"]


@pytest.mark.parametrize(
    ("expression", "cause"), [("1 +", "cannot load"), ("1 / 0", "ZeroDivisionError"), ("[1]", "a number for each item")]
)
def test_a_broken_rule_is_refused_before_anyone_starts(plugged, cli, expression, cause):
    path = plugged(expression)
    assert cause in cli("check", path).stderr
    with pytest.raises(ConfigError, match=cause):
        SessionManager.open(path, "memory")
