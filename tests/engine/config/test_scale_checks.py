"""A test whose scores would mean nothing is refused, and one that is accepted gives finite scores."""

import math
import re

import numpy as np
import pytest
from exams import bank, by_id, opened, take
from hypothesis import given
from hypothesis import strategies as st

from tempocat import ConfigError, DataError, Item


def rescaled(items, mean, sd):
    return [Item(item.id, item.discrimination / sd, mean + sd * item.difficulty) for item in items]


@pytest.mark.parametrize(("mean", "sd"), [(49, 2), (50, 10), (-12, 1), (5, 1), (500, 100), (0, 100)])
def test_a_bank_in_other_units_is_refused_with_a_prior_that_recovers_ability(mean, sd):
    items = rescaled(bank(100), mean, sd)
    with pytest.raises(ConfigError, match=r"far outside the prior.*under \[prior\]") as refusal:
        opened(items)
    prior = {name: float(value) for name, value in re.findall(r"(mean|sd) = (\S+)", str(refusal.value))}
    with opened(items, prior=prior) as exam:
        result = take(exam, "ana", mean + sd, by_id(items), np.random.default_rng(0))
    assert result.ability == pytest.approx(mean + sd, abs=3 * result.standard_error)
    assert result.standard_error < 0.3 * sd


@pytest.mark.parametrize("shift", [-3, 3])
def test_a_bank_that_is_only_easy_or_hard_is_accepted(shift):
    with opened([*rescaled(bank(50), shift, 1), Item("odd", 0.1, 40.0)]) as exam:
        assert exam.start("ana").item is not None


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ({"score": {"slope": 1e308}}, "score.slope"),
        ({"score": {"intercept": 1e300}}, "score.intercept"),
        ({"score": {"range": [200, 800]}}, "score.range"),
        ({"score": {"decimals": -2}}, "score.decimals"),
        ({"score": {"bounds": [200, 800]}}, "score.bounds"),
        ({"score": {"bounds": [-1e308, 1e308]}}, "score.bounds"),
        ({"stop": {"cut_scores": [500]}}, "stop.cut_scores"),
    ],
)
def test_settings_that_give_no_usable_score_are_refused(settings, key):
    with pytest.raises(ConfigError, match=key):
        opened(bank(40), **settings)


def test_only_must_name_an_item():
    with opened(bank(40)) as exam:
        with pytest.raises(DataError, match="only names no item"):
            exam.start("ana", only=[])
        assert exam.start("ana").answered == 0


ANY_SIZE = st.builds(
    lambda sign, power: sign * 10.0**power, st.sampled_from([-1, 1]), st.integers(-8, 8) | st.just(300)
)
EXTREME = st.one_of(
    st.fixed_dictionaries({"difficulty": ANY_SIZE}),
    st.fixed_dictionaries({"difficulty": st.just(0.0), "time_slope": ANY_SIZE, "time_intercept": ANY_SIZE}),
    st.fixed_dictionaries({"difficulty": st.just(0.0), "credits": st.tuples(st.just(0.0), ANY_SIZE)}),
    st.fixed_dictionaries({"steps": st.tuples(ANY_SIZE, ANY_SIZE)}),
)


@given(st.sampled_from([1e-9, 1.0, 100.0]), EXTREME, st.integers(0, 1), st.sampled_from(["eap", "wle"]))
def test_an_extreme_item_is_refused_or_gives_a_finite_score(slope, fields, answer, estimator):
    items = [*bank(4), Item("extreme", slope, time_limit=30.0, **fields)]
    try:
        exam = opened(items, score={"estimator": estimator}, time={"weight": "fixed"})
    except ConfigError as error:
        assert "item 'extreme'" in str(error)
        return
    with exam:
        step = exam.start("ana")
        while step.item:
            step = exam.respond(step.session, step.item.id, answer, 11.0)
        result = exam.result(step.session)
    assert math.isfinite(result.score) and math.isfinite(result.standard_error)


def test_a_prior_in_other_units_decides_nothing(caplog):
    with opened(bank(40), stop={"cut_scores": [0.0]}) as exam:
        results = []
        for person, prior in (("ana", (50, 1)), ("ben", None)):
            step = exam.start(person, prior=prior)
            while step.item:
                step = exam.respond(step.session, step.item.id, False, 10.0)
            results.append(exam.result(step.session))
    assert [(result.passed, result.score) for result in results] == [(False, results[1].score)] * 2
    assert "not a score" in caplog.text
