"""One option throughout, on items keyed in both directions, is flagged wherever verdicts go. Honest people are not."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from exams import by_id, exam, opened
from hosting import hosted
from questionnaires import answers, questions

from tempocat import Item, Operations, audit, monitor, replay, report, review, score

ITEMS = questions(12)
ON_SCALES = questions(12, scales=3)


def sit(manager, person, options):
    """`options` has the one that is ticked on each item, by its place."""
    step = manager.start(person)
    while step.item:
        step = manager.respond(step.session, step.item.id, int(options[int(step.item.id[1:])]))
    return manager.result(step.session)


def flagged(items, ticked):
    return (score(items, ticked, lowest=0)["validity"] == "straight_lining").to_numpy()


@pytest.mark.parametrize("items", [ITEMS, ON_SCALES], ids=["one scale", "three scales"])
def test_the_verdict_goes_everywhere_and_the_score_stays(items, tmp_path):
    ticked = np.vstack([np.repeat(np.arange(5), 12).reshape(5, 12), answers(items, np.linspace(-2, 2, 25))])
    expected = ["straight_lining"] * 5 + ["valid"] * 25
    settings = {"stop": {"max_items": 12}}
    test, store, export = exam(items, **settings), str(tmp_path / "store.sqlite"), tmp_path / "responses.csv"
    with opened(items, store, **settings) as manager:
        results = [sit(manager, f"{number + 1}", row) for number, row in enumerate(ticked)]
        Operations(manager).export_responses(export)
        Operations(manager).export_results(tmp_path / "results.csv")
        assert "5 of 30 sessions had one option throughout" in str(report(manager).sections[0])
    assert [result.validity for result in results] == expected
    assert all(result.score == pytest.approx(result.ability) for result in results)
    for table in score(test, ticked), score(items, export), replay(test, export).scores, replay(test, ticked).scores:
        table = table.sort(pl.col("person").cast(int))
        assert table["validity"].to_list() == expected
        assert table["score"].to_list() == pytest.approx([result.score for result in results], abs=1e-3)
    assert sorted(pl.read_csv(tmp_path / "results.csv")["validity"]) == expected
    assert "One option was chosen throughout" in str(audit(test, "1", store))
    for ranked in review(test, store=store), review(items, ticked):
        assert sorted(ranked[:5]["person"]) == list("12345")
        assert ranked["reasons"].str.contains("one option throughout").to_list() == [True] * 5 + [False] * 25


def test_the_service_gives_the_verdict():
    with hosted(ITEMS, stop={"max_items": 12}) as service:
        session = sit(service.manager, "kim", [4] * 12).session
        assert service.delivery.get(f"/sessions/{session}/result").json()["validity"] == "straight_lining"


@pytest.mark.parametrize("length", [2, 4, 8, 12])
@pytest.mark.parametrize("middle", [0.5, 1.2], ids=["usual", "a wide middle option"])
def test_honest_respondents_are_not_flagged_at_any_ability(length, middle):
    items = questions(length, middle=middle)
    for ability in (-2, -1, 0, 2):
        assert flagged(items, answers(items, np.full(3000, ability))).mean() < 0.01


def test_one_end_is_honest_where_no_scale_is_keyed_both_ways():
    never = np.zeros((1, 12))
    assert not flagged([replace(item, reversed=False) for item in ITEMS], never).any()
    opposite = [replace(item, attributes={"scale": "well" if item.reversed else "ill"}) for item in ITEMS]
    assert not flagged(opposite, never).any()
    assert "throughout" not in review(opposite, never, lowest=0)["reasons"][0]


def test_yes_to_everything_is_flagged_and_a_skip_hides_nothing():
    yes_no = [Item(f"q{n}", 1.5, n / 10 - 0.5, reversed=n % 2 == 1) for n in range(10)]
    assert flagged(yes_no, np.ones((1, 10))).all()
    with_skip = pl.DataFrame({"person": "kim", "item": list(by_id(ITEMS)), "score": [None] + [3] * 11})
    assert flagged(exam(ITEMS, score={"skips": "wrong"}), with_skip).all()


def test_a_wave_of_straight_liners_raises_no_drift_alarm():
    honest = answers(ITEMS, np.random.default_rng(1).normal(size=400))
    assert not monitor(ITEMS, np.vstack([honest, np.full((300, 12), 4)])).alarms
