"""The board's figures on tracked learners, against the truth and against twins who are equally able throughout."""

from dataclasses import replace

import numpy as np
import pytest
from exams import bank, opened
from scipy.special import expit

from tempocat import report

PAIRS, WEEKS, AREAS = 120, 6, ("x", "y", "z")
SETTINGS = {
    "stop": {"max_items": 9, "min_items": 9, "cut_scores": [0.2]},
    "learners": {"track": True, "return_after": 600},
    "monitor": {"enabled": False},
}


def tracked(attribute, correlation, **settings):
    """The board's report, and for each session its abilities by area and its result. Twins are side by side."""
    generator, now = np.random.default_rng(0), [1.8e9]
    items = [replace(item, attributes={attribute: AREAS[n % 3]}) for n, item in enumerate(bank(120, limit=None))]
    abilities = np.sqrt(correlation) * generator.normal(size=(PAIRS, 1))
    abilities = abilities + np.sqrt(1 - correlation) * generator.normal(size=(PAIRS, 3))
    truth, results = [], []
    with opened(items, seed=1, clock=lambda: now[0], **SETTINGS, **settings) as manager:
        for _ in range(WEEKS):
            for person, own in enumerate(abilities.repeat(2, axis=0)):
                step = manager.start(f"p{person}", "next")
                while step.item:
                    item = items[number := int(step.item.id[1:])]
                    chance = expit(item.discrimination * (own[number % 3] - item.difficulty))
                    step = manager.respond(step.session, item.id, bool(generator.random() < chance))
                truth.append(own)
                results.append(manager.result(step.session))
            manager.tend()
            abilities += generator.normal(0.1, 0.1, (PAIRS, 1))
            now[0] += 7 * 86_400
        return report(manager), np.array(truth), results


def assert_borne_out(decisions, reliability, abilities, scores):
    passed, able = np.array(scores) >= 0.2, abilities >= 0.2
    assert reliability == pytest.approx(np.corrcoef(abilities, scores)[0, 1] ** 2, abs=0.025)
    assert decisions["accuracy"] == pytest.approx(np.mean(passed == able), abs=0.03)
    assert decisions["too_high"] == pytest.approx(np.mean(passed & ~able), abs=0.025)
    assert decisions["consistency"] == pytest.approx(np.mean(passed[::2] == passed[1::2]), abs=0.045)
    assert decisions["consistency"] < decisions["accuracy"]


def test_one_scale_whose_subscores_add_nothing():
    board, truth, results = tracked("area", 1.0, score={"subscores": "area"})
    decisions = board.tables["decisions"].row(0, named=True)
    assert_borne_out(decisions, board.figures["reliability"], truth[:, 0], [each.score for each in results])
    assert not board.tables["subscores"]["adds_value"].any()
    assert board.tables["subscores"]["prmse_subscore"].max() < board.figures["reliability"]


def test_each_of_three_scales():
    board, truth, results = tracked("scale", 0.6, scales={"correlations": 0.6})
    for place, name in enumerate(AREAS):
        decisions, scores = board.tables["decisions"].row(place, named=True), [r.scales[name].score for r in results]
        assert_borne_out(decisions, board.tables["scales"]["reliability"][place], truth[:, place], scores)


def test_the_mean_of_three_scales():
    board, truth, results = tracked("scale", 0.6, scales={"correlations": 0.6, "decide": "mean"})
    decisions = board.tables["decisions"].row(0, named=True)
    assert decisions["accuracy"] == board.figures["accuracy"]
    assert_borne_out(decisions, board.figures["reliability"], truth.mean(axis=1), [each.score for each in results])
