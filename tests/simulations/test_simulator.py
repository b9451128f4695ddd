"""The realistic stream: drop-outs, overlapping sessions and people who break the model."""

import numpy as np
import pytest
from exams import bank, blanked, exam, opened
from scipy import stats

from tempocat.bank.models import parameters
from tempocat.engine.cat.state import EXPIRED, UNANSWERED, SessionBatch
from tempocat.engine.session.events import session_id, session_key
from tempocat.simulations.examinees import BEHAVIOURS, answer, examinees
from tempocat.simulations.simulator import Simulator

KNOWN, NEW = bank(80), bank(6, seed=1, prefix="new")


def crowd(count, **fields):
    generator = np.random.default_rng(3)
    rows = examinees(generator.normal(size=count), generator)
    for name, value in fields.items():
        rows[name] = value
    return rows


def replies(behaviour, items=KNOWN[:1], count=3000, **fields):
    """Each examinee's answer and seconds on each item."""
    rows, truth = crowd(count, behaviour=BEHAVIOURS.index(behaviour), **fields), parameters(items)
    drawn = np.array([[answer(row, item, number)[:2] for number, item in enumerate(truth)] for row in rows])
    return drawn[..., 0].squeeze(), drawn[..., 1].squeeze()


def test_the_cautious_give_the_same_answers_with_half_the_time_left():
    (right, seconds), (careful, slow) = replies("model"), replies("cautious")
    assert (right == careful).all()
    assert 30 - slow == pytest.approx((30 - seconds) / 2)


def test_guessers_are_quick_and_right_by_luck():
    right, seconds = replies("guessing", ability=3.0)
    assert right.mean() == pytest.approx(0.25, abs=0.03) and seconds.max() < 2.5


def test_stallers_wait_only_on_what_they_would_miss():
    (knew, seconds), (right, stalled) = replies("model"), replies("stalling")
    assert (stalled == seconds)[knew == 1].all() and right[knew == 1].all()
    assert (stalled[knew == 0] > 27.5).all() and right[knew == 0].mean() == pytest.approx(0.25, abs=0.04)


def test_lognormal_times_are_lognormal_whatever_the_ability():
    _, seconds = replies("lognormal")
    assert stats.kstest(np.log(seconds), stats.norm(np.log(10), 0.5).cdf).pvalue > 0.01
    assert abs(np.corrcoef(seconds, crowd(3000)["ability"])[0, 1]) < 0.06


def test_everyone_in_on_a_leak_knows_the_same_items():
    right, _ = replies("leaked", bank(300), 12, ability=-30.0, leak=5, leak_share=0.2)
    assert (right == right[0]).all() and right[0].mean() == pytest.approx(0.2, abs=0.06)


@pytest.mark.parametrize("settings", [{}, {"score": {"estimator": "wle"}}])
def test_a_dropout_is_a_session_that_expires_live(settings):
    settings = settings | {"stop": {"max_items": 6}}
    rows, now = crowd(7, leaves_at=range(7), key=[session_key(session_id(str(n), 1)) for n in range(7)]), [0.0]
    log = SessionBatch.joined(list(Simulator(exam(KNOWN, **settings), KNOWN).run(rows)))
    with opened(KNOWN, clock=lambda: now[0], **settings) as manager:
        for person, (row, session) in enumerate(zip(rows, log.sessions, strict=True)):
            step = manager.start(str(person))
            while step.item and step.answered + 1 != row["leaves_at"]:
                number = int(step.item.id[1:])
                step = manager.respond(step.session, step.item.id, *answer(row, parameters(KNOWN)[number], number)[:2])
            now[0] += 1e6
            result = manager.result(step.session)
            assert result.ability == session["ability"]
            assert (result.stop_reason == "expired") == (session["stop"] == EXPIRED) == (person > 0)
            assert result.score == (None if person else session["estimate"])
    assert (log.steps["answer"] == UNANSWERED).sum() == 6


def test_a_session_counts_in_calibration_only_once_it_has_closed():
    def responses_used(gap, **fields):
        simulator = Simulator(exam(KNOWN + blanked(NEW), pretest={"per_session": 2}), KNOWN + NEW)
        list(simulator.run(crowd(40, arrival=gap * np.arange(1, 41), **fields)))
        before = simulator.statistics.tallies["used"].sum(), simulator.statistics.finished
        simulator.drain()
        assert simulator.statistics.finished == 40 and not simulator.statistics.pretests.trials["in_flight"].any()
        return before

    assert responses_used(0.1) == (0, 0)  # all forty are still at it
    assert responses_used(3600.0) == (78, 39)
    assert responses_used(3600.0, leaves_at=20) == (0, 15)  # a day passes before a silent session expires


def test_publishing_finished_items_together_changes_no_routing(monkeypatch):
    new, rows = bank(40, seed=2, prefix="new"), crowd(1200)
    pretest = {"promote": "manual", "at_a_time": 5, "cutoff": 0.2}

    def run():
        simulator = Simulator(exam(KNOWN + blanked(new), stop={"max_items": 8}, pretest=pretest), KNOWN + new)
        list(simulator.run(rows))
        return simulator, simulator.statistics.tallies[len(KNOWN) :]

    monkeypatch.setattr("tempocat.simulations.simulator._MOST_UNPUBLISHED", 0.0)
    at_once, tallies = run()
    monkeypatch.setattr("tempocat.simulations.simulator._MOST_UNPUBLISHED", 6 / len(KNOWN))
    together, later = run()
    assert len(together.version_history.versions) < len(at_once.version_history.versions)
    assert later["used"].all() and later["used"].mean() == pytest.approx(tallies["used"].mean(), rel=0.1)
    first = np.where(tallies["left"] < 0, np.inf, tallies["left"]).argmin()  # an unfinished item has −1
    assert together.finished_after[len(KNOWN) + first] == tallies["left"][first] < later["left"][first]


@pytest.mark.parametrize("scored_enemies", [1, 3])
def test_no_simulated_test_has_a_pretest_item_and_its_enemy(scored_enemies):
    """The enemies are the steepest items, which most tests want. They are free again for the next examinee."""
    scored, new = bank(80), bank(4, 1, prefix="new")
    steepest = [item.id for item in sorted(scored, key=lambda item: -item.discrimination)]
    groups = [{item.id, *steepest[number::4][:scored_enemies]} for number, item in enumerate(new)]
    content = {"enemies": [sorted(group) for group in groups]}
    test = exam([*scored, *blanked(new)], stop={"max_items": 10}, pretest={"per_session": 2}, content=content)
    simulator = Simulator(test, [*scored, *new])
    batch = SessionBatch.joined(list(simulator.run(crowd(120))))
    ids = np.array([item.id for item in simulator.version_history.pool.revisions])[batch.steps["revision"]]
    tests = [set(ids[batch.owners == number]) for number in range(120)]
    assert all(len(group & given) <= 1 for group in groups for given in tests)
    assert set().union(*tests[-8:]) & {item.id for item in new}
    assert sum(bool(given & set(steepest[:4])) for given in tests) > 60
