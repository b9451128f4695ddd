"""Several scales in one test, live: against exact integration, the simulator, and a test of each scale alone."""

import numpy as np
import pytest
from exams import bank, by_id, exam, opened
from several_scales import CORRELATIONS, NAMES, abilities_of, exact_moments, on_scales, sit, table

from tempocat.bank.models import parameters
from tempocat.engine.cat.state import SessionBatch
from tempocat.engine.session.events import session_id, session_key
from tempocat.simulations.examinees import answer, examinees, set_abilities
from tempocat.simulations.simulator import Simulator

PLAIN, TIMED = on_scales(bank(90, limit=None)), on_scales(bank(90))
SCALES = {"correlations": table(CORRELATIONS)}


@pytest.mark.parametrize("items", [PLAIN, TIMED], ids=["2pl", "srt"])
@pytest.mark.parametrize("length", [3, 15])
def test_means_and_sds_are_those_of_exact_integration(items, length):
    generator = np.random.default_rng(length)
    with opened(items, scales=SCALES, stop={"max_items": length}) as manager:
        for person, abilities in enumerate(abilities_of(4, generator)):
            result = sit(manager, str(person), abilities, by_id(items), generator)
            mean, covariance = exact_moments(result.responses, by_id(items))
            assert [result.scales[name].ability for name in NAMES] == pytest.approx(mean, abs=0.005)
            errors = [result.scales[name].standard_error for name in NAMES]
            assert errors == pytest.approx(np.sqrt(covariance.diagonal()), abs=0.005)
            assert result.ability == pytest.approx(mean.mean(), abs=0.005)
            assert result.standard_error == pytest.approx(np.sqrt(covariance.sum()) / 3, abs=0.005)


@pytest.mark.parametrize(
    "settings",
    [
        {"stop": {"standard_error": 0.4}},
        {"stop": {"cut_scores": [0.0], "max_items": 20}},
        {"stop": {"max_items": 9}, "score": {"estimator": "map"}, "selection": {"rule": "posterior_information"}},
        {"stop": {"max_items": 9}, "content": {"order": "scale"}},
    ],
)
def test_the_simulator_and_the_live_manager_agree_to_the_bit(settings):
    generator = np.random.default_rng(1)
    people = examinees(np.zeros(4), generator)
    set_abilities(people, abilities_of(4, generator))
    people["key"] = [session_key(session_id(str(person), 1)) for person in range(4)]
    log = SessionBatch.joined(list(Simulator(exam(TIMED, scales=SCALES, **settings), TIMED).run(people)))
    with opened(TIMED, scales=SCALES, **settings) as manager:
        for person, row in enumerate(people):
            step = manager.start(str(person))
            while step.item:
                number = int(step.item.id[1:])
                reply = answer(row, parameters(TIMED)[number], number, number % 3)
                step = manager.respond(step.session, step.item.id, *reply[:2])
            result = manager.result(step.session)
            assert [scale.score for scale in result.scales.values()] == log.scales["estimate"][person].tolist()
            assert result.score == log.sessions["estimate"][person]
