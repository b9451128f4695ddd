import json
import secrets
import time
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from exams import bank, blanked, exam, opened, reply

import tempocat
from tempocat import DataError, Item, StoreError
from tempocat.engine.operations import Log
from tempocat.simulations.posthoc import turns

ITEMS = bank(12)
STEEP = [Item(name, slope, 0.0) for name, slope in zip("abcd", (1.3, 1.2, 1.1, 1.0), strict=True)]


def log_of(items, people, seed=0):
    generator = np.random.default_rng([seed, 1])
    rows = [
        (f"p{person}", item.id, *reply(item, ability, generator))
        for person, ability in enumerate(generator.normal(size=people))
        for item in items
    ]
    return pl.DataFrame(rows, ["person", "item", "correct", "seconds"], orient="row")


def test_each_person_gets_the_test_that_the_live_manager_gives():
    log, rules = log_of(ITEMS, 8), {"stop": {"max_items": 5}, "score": {"slope": 10, "intercept": 50}}
    replies, expected = {row[:2]: row[2:] for row in log.rows()}, []
    with opened(ITEMS, **rules) as manager:
        for person in log["person"].unique(maintain_order=True):
            step = manager.start(person)
            while step.item:
                step = manager.respond(step.session, step.item.id, *replies[person, step.item.id])
            result = manager.result(step.session)
            expected.append((person, result.ability, result.standard_error, result.score, result.validity, 5))
    assert tempocat.replay(exam(ITEMS, **rules), log).scores.rows() == expected


def test_limits_timeouts_and_missing_times_count_as_in_batch_scoring():
    row = pl.int_range(pl.len())
    log = log_of(ITEMS, 6).with_columns(
        time_limit=pl.when(row % 3 == 0).then(45.0).when(row % 3 == 1).then(20.0),
        timeout=row % 11 == 0,
        seconds=pl.when(row % 7 != 0).then("seconds"),
    )
    replayed, scored = tempocat.replay(exam(ITEMS), log).scores, tempocat.score(ITEMS, log)
    np.testing.assert_allclose(replayed["ability"], scored["ability"], atol=1e-5)
    assert (replayed["ability"] - tempocat.score(ITEMS, log.drop("time_limit"))["ability"]).abs().min() > 1e-3


def test_sessions_overlap_as_in_the_log(sqlite_path):
    """One after another, the second would be steered by a snapshot that has the first one's result."""
    log = log_of(ITEMS, 3).with_columns(at=pl.int_range(pl.len()) % 12).reverse()
    replayed = tempocat.replay(exam(ITEMS), log, sqlite_path, order="at")
    assert replayed.scores["person"].to_list() == ["p2", "p1", "p0"]
    with Log.open(exam(ITEMS), sqlite_path) as stored:
        assert len({history.servings[0].snapshot for history in stored.histories()}) == 1


def test_the_report_counts_wanted_items_that_had_no_response(tmp_path):
    answered = {"all": "abcd", "no a": "bcd", "only b": "b"}
    log = pl.DataFrame(
        [(person, item, 1) for person, items in answered.items() for item in items],
        ["person", "item", "correct"],
        orient="row",
    )
    replayed = tempocat.replay(exam(STEEP, stop={"max_items": 2}), log)
    assert replayed.scores["items"].to_list() == [2, 2, 1]
    assert replayed.gaps.rows() == [("a", 4, 3, 1, 0)]
    replayed.write(tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert [summary[key] for key in ("choices", "unlogged", "sessions_with_gaps", "used_responses")] == [6, 4, 2, 5]
    assert "no logged response in 4 of 6 choices" in (tmp_path / "report.html").read_text("utf-8")


def test_pretest_items_are_calibrated_and_promoted_the_same_way_every_time():
    new = [Item(f"new{n}", 1.2, difficulty, 30.0) for n, difficulty in enumerate((-0.5, 0.0, 0.5))]
    log = log_of([*ITEMS, *new], 300).filter(pl.int_range(pl.len()) % 7 > 0)
    log = log[np.argsort(np.arange(len(log)) + np.random.default_rng(0).uniform(0, 100, len(log)))]
    test = exam([*ITEMS, *blanked(new)], stop={"max_items": 6}, pretest={"per_session": 2, "cutoff": 0.5})
    first, second = tempocat.replay(test, log), tempocat.replay(test, log)
    assert first.scores.equals(second.scores) and first.items.equals(second.items)
    learnt = first.items.tail(3)
    assert (learnt["status"] == "production").all() and first.summary["rerouted"] > 0
    assert (
        (learnt["difficulty"] - pl.Series([item.difficulty for item in new])).abs() < 3 * learnt["difficulty_se"]
    ).all()


def test_a_live_store_and_a_second_replay_are_refused(shared_address):
    tempocat.replay(exam(ITEMS), log_of(ITEMS, 2), shared_address)
    with pytest.raises(StoreError, match="already has person 'p0'"):
        tempocat.replay(exam(ITEMS), log_of(ITEMS, 2, seed=1), shared_address)
    with opened(ITEMS, shared_address, name="real") as manager:
        manager.start("someone")
    with pytest.raises(StoreError, match="live test 'real'"):
        tempocat.replay(exam(ITEMS, name="other"), log_of(ITEMS, 2), shared_address)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"repeats": "all"}, "cannot keep all repeats"),
        ({"criterion_column": "x"}, "give that too"),
        ({"criterion": {"person": ["p0"], "x": [1], "y": [2]}}, "--criterion-column"),
        ({"criterion": {"person": ["p0", "p0"], "x": [1, 2]}}, "row 2, column 'person': 'p0' has a row already"),
        ({"criterion": {"person": list("abcde"), "x": range(5)}}, "a value for 0 of the log's people"),
        ({"criterion": {"person": ["p0"], "x": ["high"]}}, "is not a number"),
    ],
)
def test_bad_options_are_refused_before_anything_is_stored(tmp_path, options, message):
    with pytest.raises(DataError, match=message):
        tempocat.replay(exam(ITEMS), log_of(ITEMS, 5), tmp_path / "store.sqlite", **options)
    assert not list(tmp_path.iterdir())


def test_an_item_that_the_bank_lacks_is_refused():
    with pytest.raises(DataError, match="'i11', which the bank does not have"):
        tempocat.replay(exam(ITEMS[:-1]), log_of(ITEMS, 2))


def test_the_report_leads_with_the_replay_and_counts_what_it_says(tmp_path):
    replayed = tempocat.replay(exam(ITEMS[:4]), log_of(ITEMS[:4], 60))
    replayed.write(tmp_path)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.index("60 sessions used 240 of the 240 responses") < page.index("The test has a mean standard error")
    assert "4 items are each scored in 100" in page
    _, bands = np.unique((2 * replayed.scores["ability"].to_numpy()).round(), return_counts=True)
    assert f"leaves out {bands[bands < 10].sum()} examinees" in page


@pytest.mark.parametrize("spread", [0, 12, 400])
@pytest.mark.parametrize(
    "rules",
    [
        {"exposure": {"max_rate": 0.8}, "pretest": {"per_session": 2, "cutoff": 1.5}},
        {
            "content": {"enemies": [["new0", ITEMS[3].id]]},
            "selection": {"randomesque": 2},
            "time": {"timeouts": "zero"},
        },
        {"score": {"skips": "missing"}},
    ],
)
def test_a_replay_gives_and_stores_what_the_live_manager_does(tmp_path, monkeypatch, rules, spread):
    """The log has gaps, skips and missing times. Its people come one by one, in short runs of turns, or all mixed."""
    new = [Item(f"new{n}", 1.2, difficulty, 30.0) for n, difficulty in enumerate((-0.5, 0.0, 0.5))]
    row = pl.int_range(pl.len())
    log = log_of([*ITEMS, *new], 70).filter(row % 7 > 0)
    log = log.with_columns(seconds=pl.when(row % 11 == 0).then(0.0).when(row % 13 == 0).then(31.0).otherwise("seconds"))
    log = log[np.argsort(np.arange(len(log)) + np.random.default_rng(0).uniform(0, spread, len(log)))]
    test = exam([*ITEMS, *blanked(new)], stop={"max_items": 8}, **rules)
    now = time.time()
    monkeypatch.setattr(turns, "time", SimpleNamespace(time=lambda: now))
    monkeypatch.setattr(secrets, "token_bytes", bytes)  # a version's nonce
    kept, filled = tmp_path / "kept.sqlite", tmp_path / "filled.sqlite"
    storeless = tempocat.replay(test, log, kept)
    monkeypatch.setattr(turns, "_holds_earlier_replay", lambda *_: True)
    live = tempocat.replay(test, log, filled)
    assert storeless.scores.equals(live.scores) and storeless.items.equals(live.items)
    assert storeless.gaps.equals(live.gaps) and storeless.findings == live.findings
    with Log.open(test, kept) as ours, Log.open(test, filled) as theirs:
        assert ours.store.dump() == theirs.store.dump()
    assert tempocat.replay(test, kept).scores["ability"].sort().equals(live.scores["ability"].sort())


def test_a_second_log_goes_on_with_the_test_in_its_store(sqlite_path):
    log = log_of(ITEMS, 4)
    for half in log[:24], log[24:]:
        tempocat.replay(exam(ITEMS), half, sqlite_path)
    with Log.open(exam(ITEMS), sqlite_path) as stored:
        assert sorted(result.person for result in stored.results()) == ["p0", "p1", "p2", "p3"]
