"""The weighted rules and the non-decision time, through calibration, live sessions and simulation."""

import exact
import numpy as np
import pytest

from tempocat import SessionManager
from tempocat.bank import srt
from tempocat.bank.calibration.batch.calibrate import calibrate
from tempocat.bank.files import bank_table
from tempocat.bank.items import Item
from tempocat.engine.cat.validity import VALID
from tempocat.engine.config.schema import Config, Exam
from tempocat.simulations.examinees import examinees
from tempocat.simulations.simulator import Simulator
from tempocat.tables import write_table

RULES = {"cisrt": ((0, 1), 0), "punishing": ((-3, 1), 2), "options": ((-1, 2, 0.5, 0), 0), "reading time": ((), 3)}


@pytest.fixture(params=RULES)
def bank(request):
    credits, delay = RULES[request.param]
    difficulties = np.linspace(-1, 1, 12).tolist()
    return [Item(str(n), 1.3, b, 20.0, credits=credits, non_decision_time=delay) for n, b in enumerate(difficulties)]


def test_calibration_recovers_the_bank(bank):
    rng, credits = np.random.default_rng(0), bank[0].credits
    abilities = rng.normal(size=2000)
    answers, seconds = np.transpose([srt.sample(item, abilities, rng) for item in bank], (1, 2, 0))
    rule = {"credits": credits, "non_decision_time": bank[0].non_decision_time or None}
    found = calibrate(answers, "wsrt" if credits else "srt", seconds=seconds, time_limit=20, **rule).items
    assert np.mean([item.discrimination for item in found]) == pytest.approx(1.3, rel=0.06)
    for item, true in zip(found, bank, strict=True):
        assert abs(item.difficulty - true.difficulty) < 4 * item.difficulty_se < 0.5


def test_a_live_session_has_the_exact_posterior(bank, tmp_path):
    write_table(bank_table(bank), tmp_path / "items.csv")
    config = {"name": "rules", "bank": str(tmp_path / "items.csv"), "stop": {"max_items": len(bank)}}
    rng, responses = np.random.default_rng(1), exact.rows([0] * len(bank), np.nan)
    with SessionManager.open(config, store="memory") as exam:
        step = exam.start("examinee")
        while step.item is not None:
            number = int(step.item.id)
            answer, seconds = srt.sample(bank[number], 0.5, rng)
            responses["category"][number] = answer
            responses["residual"][number] = (20 - seconds) / (20 - bank[number].non_decision_time)
            step = exam.respond(step.session, step.item.id, int(answer), float(seconds))
    assert (step.ability, step.standard_error) == pytest.approx(exact.posterior(bank, responses), abs=1e-4)


def test_simulated_errors_are_as_large_as_the_posterior_says(bank):
    rng = np.random.default_rng(2)
    abilities = rng.normal(size=3000)
    exam = Exam(Config(name="rules", stop={"max_items": 8}, time={"weight": "fixed"}), bank)
    sessions = np.concatenate([batch.sessions for batch in Simulator(exam, bank).run(examinees(abilities, rng))])
    errors = (sessions["ability"] - abilities) / sessions["standard_error"]
    assert (errors.mean(), errors.std()) == pytest.approx((0, 1), abs=0.06)
    assert np.mean(sessions["validity"] != VALID) < 0.01
