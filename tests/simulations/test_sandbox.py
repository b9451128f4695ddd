"""Generated examinees in the live manager: kept from real ones, and treated exactly as the simulator treats them."""

from dataclasses import replace

import numpy as np
import pytest
from exams import bank, blanked, exam, opened

from tempocat import StoreError
from tempocat.bank.models import parameters
from tempocat.engine.session.events import session_id, session_key
from tempocat.simulations.examinees import examinees
from tempocat.simulations.sandbox import sandbox, take_test
from tempocat.simulations.simulator import Simulator

KNOWN = [replace(item, attributes={"topic": "ab"[n % 2]}) for n, item in enumerate(bank(80) + bank(20, 1, None, "u"))]
NEW = bank(6, 2, prefix="new")


@pytest.mark.parametrize(
    "settings",
    [
        {"pretest": {"per_session": 2, "at_a_time": 3, "cutoff": 0.4}},
        {"pretest": {"routing": "gain", "cutoff": 0.4}, "exposure": {"max_rate": 0.3}, "selection": {"randomesque": 3}},
    ],
)
def test_the_simulator_and_the_manager_choose_the_same_items_and_scores(settings):
    test = exam(KNOWN + blanked(NEW), seed=5, stop={"max_items": 12, "standard_error": 0.3}, **settings)
    generator = np.random.default_rng(0)
    people = examinees(generator.normal(size=260), generator)
    people["key"] = [session_key(session_id(str(person), 1)) for person in range(len(people))]
    simulator = Simulator(test, KNOWN + NEW, batch=1)
    with sandbox(test, background=False) as manager:
        for person, examinee in enumerate(people):
            (finished,) = simulator.run(people[person : person + 1])
            result = take_test(manager, str(person), examinee, parameters(KNOWN + NEW))
            manager.tend()
            served = [simulator.version_history.pool.revisions[revision].id for revision in finished.steps["revision"]]
            assert served == [response.item for response in result.responses]
            assert finished.sessions[["ability", "standard_error"]].item() == (result.ability, result.standard_error)
        assert simulator.version_history.items() == manager.version_history.items()
        assert sum(item.status == "production" for item in manager.items()[-len(NEW) :]) >= 3


@pytest.mark.parametrize("name", ["exam", "another"])
def test_a_store_with_a_live_test_is_refused_untouched(shared_address, name):
    with opened(KNOWN, shared_address, name=name) as live:
        before = live._store.dump()
        with pytest.raises(StoreError, match=f"live test '{name}'"), sandbox(exam(KNOWN), shared_address):
            pass
        assert live._store.dump() == before


def test_a_store_may_be_rehearsed_in_again_until_a_real_examinee_uses_it(shared_address):
    for person in "ab":
        with sandbox(exam(KNOWN), shared_address) as manager:
            manager.start(person)
    with opened(KNOWN, shared_address) as live:
        live.start("real")
    with pytest.raises(StoreError, match="live test"), sandbox(exam(KNOWN), shared_address):
        pass
