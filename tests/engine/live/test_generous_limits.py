"""A time limit alone makes items SRT. Once a log has refuted that, examinees are judged by the items' own times."""

import numpy as np
import polars as pl
import pytest
from exams import bank, blanked, exam, opened

from tempocat import Operations, calibrate, score


def sit(manager, items, person, generator, usual, clicks_from=np.inf, click=0.4):
    """With log-normal times around `usual` seconds, which say nothing of ability."""
    ability, pace, step = generator.normal(), generator.lognormal(0, 0.3), manager.start(str(person))
    while step.item:
        item = next(each for each in items if each.id == step.item.id)
        correct = generator.logistic() < item.discrimination * (ability - item.difficulty)
        seconds = usual * pace * generator.lognormal(0, 0.45)
        if step.answered >= clicks_from:
            correct, seconds = generator.random() < 0.25, click
        step = manager.respond(step.session, item.id, bool(correct), seconds)
    return manager.result(step.session)


def share(results, verdict):
    return np.mean([result.validity == verdict for result in results])


@pytest.mark.parametrize(("limit", "usual"), [(60.0, 6.0), (120.0, 5.0)])
def test_honest_examinees_who_need_little_of_the_limit_are_valid_and_calibrate(limit, usual):
    generator = np.random.default_rng(0)
    known, new = bank(60, limit=limit, declared=False), bank(3, 1, limit, "new")
    with opened(known + blanked(new), stop={"max_items": 18}) as manager:
        first = [sit(manager, known + new, person, generator, usual) for person in range(60)]
        manager.tend()
        honest = [sit(manager, known + new, person, generator, usual) for person in range(60, 210)]
        clickers = [sit(manager, known + new, person, generator, usual, 12) for person in range(210, 240)]
        assert manager.items("new0")[0].calibration_responses > 120
    assert share(first, "valid") >= 0.9
    assert share(honest, "valid") >= 0.99
    assert share(clickers, "rapid_guessing") >= 0.9


def test_where_time_has_no_weight_the_slow_do_not_stall_and_steady_clickers_are_noticed():
    generator, items = np.random.default_rng(1), bank(60, declared=False)
    with opened(items, stop={"max_items": 20}) as manager:
        for person in range(220):
            sit(manager, items, person, generator, 12.0)
            manager.tend()
        assert manager.item("i0").time_slope == 0
        assert share([sit(manager, items, person, generator, 26.0) for person in range(220, 320)], "stalling") == 0
        steady = [sit(manager, items, person, generator, 12.0, 0, click=2.5) for person in range(320, 340)]
    assert share(steady, "rapid_guessing") >= 0.9


def test_a_file_is_judged_by_the_times_that_it_was_calibrated_with():
    generator = np.random.default_rng(2)
    right = 1.0 * (
        generator.logistic(size=(400, 20)) < 1.4 * (generator.normal(size=(400, 1)) - np.linspace(-2, 2, 20))
    )
    seconds = 5 * generator.lognormal(0, 0.3, (400, 1)) * generator.lognormal(0, 0.45, right.shape)
    items = calibrate(right, seconds=seconds, time_limit=120).items
    assert (score(items, right, seconds=seconds)["validity"] == "valid").mean() >= 0.99


def test_a_low_stakes_export_scores_as_it_did_before_times_were_learnt(tmp_path):
    generator, items = np.random.default_rng(3), bank(30, limit=None)
    settings = {"stop": {"max_items": 10}, "time": {"stakes": "low"}}
    with opened(items, **settings) as manager:
        official = []
        for person in range(90):
            official.append(sit(manager, items, person, generator, 15.0, np.inf if person % 10 else 7))
            manager.tend()
        Operations(manager).export_responses(export := tmp_path / "responses.csv")
        learnt = manager.version_history.items()
    assert (official[0].validity, official[80].validity) == ("valid", "rapid_guessing")
    again = score(exam(learnt, **settings), export).sort(pl.col("person").cast(int))
    assert again["score"].to_list() == pytest.approx([result.score for result in official])
    harder = [item.rescaled(0.5, 1.0) for item in learnt]
    assert not np.isclose(score(harder, export).sort(pl.col("person").cast(int))["score"], again["score"]).any()
