"""Every function against Gauss-Legendre integration of the density as the paper writes it."""

import numpy as np
import polars as pl
import pytest
from scipy import special, stats

from tempocat.bank import srt
from tempocat.bank.items import Item
from tempocat.errors import DataError

PLAIN = Item("plain", 1.7, 0.3, 20.0)
RULES = [
    PLAIN,
    Item("reading time", 1.7, 0.3, 20.0, non_decision_time=4.0),
    Item("cisrt", 1.2, -0.5, 10.0, credits=(0, 1)),
    Item("punishing", 0.8, 0.3, 10.0, credits=(-3, 1), non_decision_time=1.0),
    Item("options", 1.1, 0.3, 30.0, credits=(-1, 2, 0.5, -0.25)),
]
OWN_SLOPE = Item("own slope", 1.2, 0.3, 30.0, time_slope=0.3, time_intercept=0.8)
POINTS, WEIGHTS = np.polynomial.legendre.leggauss(60)


def integral(function, low, high):
    return (high - low) / 2 * WEIGHTS @ function(low + (high - low) * (POINTS + 1) / 2)


class Paper:
    def __init__(self, item, ability):
        self.item, self.ability, self.answers = item, ability, range(item.categories)
        self.start, self.end, self.credits = item.non_decision_time, item.time_limit, item.credits or (-1, 1)
        self.total = sum(integral(lambda t, k=k: self.unnormalised(k, t), self.start, self.end) for k in self.answers)

    def score(self, answer, t):
        return self.credits[answer] * (self.end - t) / (self.end - self.start)

    def unnormalised(self, answer, t):
        x = self.item.discrimination * (self.ability - self.item.difficulty)
        if self.item.time_slope is None:
            return np.exp(self.score(answer, t) * x)  # eq. 10 and 52
        pseudo_time = t if answer else self.end - t  # eq. 27
        y = self.item.time_slope * self.ability + self.item.time_intercept
        return np.exp(answer * x + (1 - pseudo_time / self.end) * y)

    def density(self, answer, t):
        return self.unnormalised(answer, t) / self.total

    def mean(self, value, answers=None, start=None, end=None):
        bounds = (self.start if start is None else start, self.end if end is None else end)
        return sum(integral(lambda t, k=k: value(k, t) * self.density(k, t), *bounds) for k in answers or self.answers)

    def chance(self, *answers, **bounds):
        return self.mean(lambda k, t: 1.0, answers, **bounds)

    def score_cdf(self, score):
        total = 0.0
        for answer, credit in enumerate(self.credits):
            at = self.end - np.clip(score / (credit or 1), 0, 1) * (self.end - self.start)
            bounds = {"start": at} if credit > 0 else {"end": at}
            total += self.chance(answer, **bounds) if credit else self.chance(answer) * (score >= 0)
        return total


@pytest.fixture(params=[*RULES, OWN_SLOPE], ids=lambda item: item.id)
def item(request):
    return request.param


@pytest.fixture(params=[-3.0, 0.3, 0.32, 2.0])
def ability(request):
    return request.param


def test_answers_and_times(item, ability):
    paper, t = Paper(item, ability), 6.5
    at_t = sum(paper.density(answer, t) for answer in paper.answers)
    assert srt.time_density(item, ability, t) == pytest.approx(at_t)
    assert srt.time_cdf(item, ability, t) == pytest.approx(paper.chance(end=t))
    assert srt.expected_time(item, ability) == pytest.approx(paper.mean(lambda k, t: t))
    for answer in paper.answers:
        chance, density = paper.chance(answer), paper.density(answer, t)
        assert srt.joint_density(item, ability, answer, t) == pytest.approx(density)
        assert srt.response_function(item, ability, answer) == pytest.approx(chance)
        assert srt.conditional_accuracy(item, ability, t, answer) == pytest.approx(density / at_t)
        assert srt.time_density(item, ability, t, answer) == pytest.approx(density / chance)
        assert srt.time_cdf(item, ability, t, answer) == pytest.approx(paper.chance(answer, end=t) / chance)
        assert srt.expected_time(item, ability, answer) == pytest.approx(paper.mean(lambda k, t: t, [answer]) / chance)


def test_scores(item, ability):
    paper = Paper(item, ability)
    mean = paper.mean(paper.score)
    assert srt.item_score(item, [0, 1], 6.5) == pytest.approx([paper.score(0, 6.5), paper.score(1, 6.5)])
    assert srt.expected_score(item, ability) == pytest.approx(mean)
    assert srt.score_variance(item, ability) == pytest.approx(paper.mean(lambda k, t: (paper.score(k, t) - mean) ** 2))
    for score in (-4, -0.6, -0.1, 0.3, 0.9, 3):
        assert srt.score_cdf(item, ability, score) == pytest.approx(paper.score_cdf(score))
        slope = (paper.score_cdf(score + 1e-5) - paper.score_cdf(score - 1e-5)) / 2e-5
        assert srt.score_density(item, ability, score) == pytest.approx(slope, abs=1e-8)
    assert srt.score_cdf(item, ability, 0) == pytest.approx(paper.score_cdf(0))


def test_information(item, ability):
    paper, above, below = (Paper(item, ability + shift) for shift in (0, 1e-5, -1e-5))
    total = paper.mean(lambda k, t: (np.log(above.density(k, t) / below.density(k, t)) / 2e-5) ** 2)
    accuracy = sum(((above.chance(k) - below.chance(k)) / 2e-5) ** 2 / paper.chance(k) for k in paper.answers)
    assert srt.information(item, ability) == pytest.approx((accuracy, total - accuracy))


def test_the_sampler(item):
    paper, drawn = Paper(item, 1.0), srt.sample(item, np.ones(20_000), seed=0)
    expected = [20_000 * paper.chance(answer) for answer in paper.answers]
    assert stats.chisquare(np.bincount(drawn.answer), expected).pvalue > 1e-3
    for answer in paper.answers:
        times = drawn.seconds[drawn.answer == answer]
        assert stats.kstest(times, lambda t, k=answer: srt.time_cdf(item, 1.0, t, k)).pvalue > 1e-3


def test_the_reference_moments(shared):
    reference, item = pl.read_csv(shared / "reference/srt_moments.csv"), Item("unit", 1.0, 0.0, 1.0)
    x, best = reference["x"].to_numpy(), np.sign(reference["x"].to_numpy())
    found = {
        "log_normaliser": best * x - np.log(srt.score_density(item, x, best)),
        "p_correct": srt.response_function(item, x),
        "mean_score": srt.expected_score(item, x),
        "score_variance": srt.score_variance(item, x),
        "mean_time": srt.expected_time(item, x),
    }
    for name, values in found.items():
        np.testing.assert_allclose(values, reference[name], rtol=1e-9, atol=1e-300, err_msg=name)
    np.testing.assert_allclose(sum(srt.information(item, x)), reference["score_variance"], rtol=1e-9)


def test_the_trade_off_is_equations_12_and_17():
    abilities, limits = np.array([[-2.0], [0.5], [1.0]]), np.arange(1.0, 11.0)
    seconds, accuracy = srt.trade_off(Item("paper", 5.0, 0.0, 5.0), abilities, limits)
    assert accuracy == pytest.approx(special.expit(limits * abilities))
    assert accuracy == pytest.approx(abilities * seconds / 2 + 0.5)


def test_a_new_limit_scales_the_slope_by_the_time_left_to_decide():
    assert srt.with_time_limit(RULES[1], 36).discrimination == pytest.approx(3.4)


def test_positive_credits_give_a_lower_asymptote():
    item = Item("eq. 54", 1.0, 0.0, 10.0, credits=(1, 4, 2))
    assert srt.response_function(item, -500.0) == pytest.approx((1 / 4) / (1 + 1 / 4 + 1 / 2))


def test_times_that_cannot_occur():
    item, times = RULES[1], [3.0, 21.0]
    assert srt.time_density(item, 0.0, times).tolist() == [0, 0]
    assert srt.time_cdf(item, 0.0, times) == pytest.approx([0, 1])
    assert np.isnan(srt.conditional_accuracy(item, 0.0, times)).all()


def test_arguments_broadcast():
    table = srt.joint_density(PLAIN, np.zeros((4, 1, 1)), [[0], [1]], [1.0, 2.0, 3.0])
    assert table.shape == (4, 2, 3)
    assert table[3, 1, 2] == srt.joint_density(PLAIN, 0, True, 3)


def test_bad_arguments_are_refused():
    with pytest.raises(DataError, match="scored on time"):
        srt.expected_time(Item("untimed", 1.0, 0.0), 0.0)
    with pytest.raises(DataError, match="from 0 to 1"):
        srt.response_function(PLAIN, 0.0, 2)
    with pytest.raises(DataError, match="finite"):
        srt.sample(PLAIN, np.nan)
