"""Partial-credit items are pretested like any other: in a stream, in live sessions, from a cold start and in pilots."""

from dataclasses import replace

import numpy as np
import pytest
from exams import by_id, exam, opened
from likert import rate, rating_items

import tempocat
from tempocat import Item
from tempocat.bank.files import bank_table
from tempocat.simulations.examinees import examinees
from tempocat.simulations.simulator import Simulator

KNOWN = rating_items(40, "grm")


def stream(new, model, **pretest):
    """The `new` items as their pretests leave them, and the responses that each took."""
    generator = np.random.default_rng(0)
    blank = [Item(item.id, model=model, categories=4) for item in new]
    test = exam(KNOWN + blank, stop={"max_items": 8}, pretest={"promote": "manual"} | pretest)
    simulator, tested = Simulator(test, KNOWN + new), 0
    while (simulator.statistics.tallies["left"][len(KNOWN) :] < 0).any():
        tested += sum(len(b.sessions) for b in simulator.run(examinees(generator.normal(size=400), generator, tested)))
    responses = simulator.statistics.tallies["pretest_responses"]
    return simulator.version_history.items()[len(KNOWN) :], responses[len(KNOWN) :]


@pytest.mark.parametrize("model", ["gpcm", "pcm"])
def test_a_stream_recovers_slopes_and_steps(model):
    new = rating_items(15, model, 1, "new")
    items, _ = stream(new, model)
    pairs = [(item, true) for item, true in zip(items, new, strict=True) if item.note.startswith("calibrated")]
    assert len(pairs) >= 12
    assert {item.model for item in items} == {"gpcm"}
    ratios = [item.discrimination / true.discrimination for item, true in pairs]
    assert np.mean(ratios) == pytest.approx(1, abs=0.07 * (model != "pcm"))
    assert np.sqrt(np.mean([np.subtract(item.steps, true.steps) ** 2 for item, true in pairs])) < 0.25


def test_routing_saves_responses_and_keeps_the_slopes_unbiased():
    new = rating_items(70, "grm", 2, "new")
    items, routed = stream(new, "grm")
    assert routed.mean() < 0.78 * stream(new, "grm", routing="random")[1].mean()
    ratios = [item.discrimination / true.discrimination for item, true in zip(items, new, strict=True)]
    assert np.mean(ratios) == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("model", ["grm", "gpcm", "pcm"])
def test_flat_and_reversed_items_are_rejected(model):
    kind = "grm" if model == "grm" else "gpcm"
    flat = Item("flat", 0.001, steps=(-1000.0, 0.0, 1000.0), model=kind)
    backwards = Item("backwards", 1.5, steps=(-1.0, 0.0, 1.0), model=kind, reversed=True)
    items, _ = stream([flat, backwards], model)
    assert [item.status for item in items] == ["rejected", "rejected"]
    assert "reversed" in items[1].note


def test_a_live_pretest_survives_a_restart_and_replays_exactly(tmp_path):
    new, generator = Item("new", 2.0, steps=(-0.7, 0.1, 0.9), model="grm"), np.random.default_rng(3)
    bank_table([*KNOWN, Item("new", model="grm", categories=4)]).write_csv(tmp_path / "items.csv")
    config, store = tmp_path / "exam.toml", tmp_path / "exam.sqlite"
    config.write_text('bank = "items.csv"\n[stop]\nmax_items = 4\n[pretest]\ncutoff = 0.2\n')
    for people in (range(40), range(40, 200)):
        with tempocat.SessionManager.open(config, store, background=False) as manager:
            rate(manager, by_id([*KNOWN, new]), people, generator)
            [item] = manager.items("new")
    assert (item.status, item.model) == ("production", "grm")
    assert item.steps == pytest.approx(new.steps, abs=0.45)
    replayed = tempocat.replay(config, store)  # it raises an error at any difference
    assert replayed.summary["pretest_choices"] > 50
    assert "taken as logged" not in " ".join(replayed.findings)


def test_an_item_whose_categories_change_starts_again(sqlite_path):
    new, generator = Item("new", 2.0, steps=(-0.7, 0.1, 0.9), model="grm"), np.random.default_rng(4)
    blank = Item("new", model="grm", categories=4)
    with opened([*KNOWN, blank], sqlite_path, stop={"max_items": 3}) as manager:
        rate(manager, by_id([*KNOWN, new]), range(20), generator)
    with opened([*KNOWN, replace(blank, categories=3)], sqlite_path, stop={"max_items": 3}) as manager:
        rate(manager, by_id([*KNOWN, replace(new, steps=(-0.5, 0.5))]), range(20, 30), generator)
        [item] = manager.items("new")
    assert (len(item.steps), item.calibration_responses) == (2, 10)


@pytest.mark.parametrize("model", ["grm", "pcm"])
def test_a_cold_start_calibrates_them_on_the_priors_scale(model):
    truth, generator = rating_items(10, model, 5), np.random.default_rng(5)
    blank = [Item(item.id, model=model, categories=4) for item in truth]
    with opened(blank, stop={"max_items": 8}, prior={"mean": 50, "sd": 10}) as manager:
        rate(manager, by_id(truth), range(170), generator)
        pairs = [pair for pair in zip(manager.items(), truth, strict=True) if pair[0].status == "production"]
    assert len(pairs) >= 8
    assert np.median([abs((np.array(item.steps) - 50) / 10 - true.steps) for item, true in pairs]) < 0.3
    assert np.mean([10 * item.discrimination / true.discrimination for item, true in pairs]) == pytest.approx(
        1, abs=0.25
    )


def test_a_pilot_draws_the_truth_of_blank_rows(tmp_path):
    bank_table(KNOWN + [Item(f"new{n}", model="grm", categories=5) for n in range(8)]).write_csv(tmp_path / "items.csv")
    (tmp_path / "exam.toml").write_text('bank = "items.csv"\n[stop]\nmax_items = 8\n')
    items = tempocat.simulate(tmp_path / "exam.toml", 1200).items.tail(8)
    assert items.filter(status="production").height >= 6
    assert (items["difficulty"] - items["true_difficulty"]).abs().median() < 0.15
