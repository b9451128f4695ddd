"""A bank's unit is held by a steady population, and is left to its links by one that changes."""

from dataclasses import replace
from itertools import count

import numpy as np
import pytest
from exams import bank, blanked, by_id, exam, take

import tempocat
from tempocat import Item
from tempocat.bank.ability.population import as_the_prior
from tempocat.bank.files import bank_table
from tempocat.bank.pool import Pool
from tempocat.engine.statistics.linking import Linking
from tempocat.engine.statistics.tallies import TALLY
from tempocat.simulations.examinees import examinees
from tempocat.simulations.simulator import Simulator

SIZE, SLOPE_ERROR, HANDED_ON = 40, 0.125, 0.009  # the last is the SD of the error in one generation's unit


def renewed(seed, first_sd=1.0, widening=0.0, holding=True):
    """The log of the stretch after ten generations, and what the links alone would have left."""
    generator, pool, names = np.random.default_rng(seed), Pool(0.0, 1.0), count()
    linking, abilities, tallies = Linking(pool, 1), as_the_prior(), np.zeros(11 * SIZE, TALLY)
    pool.apply([Item(str(next(names)), 1.0, 0.0) for _ in range(SIZE)])
    stretch = unheld = 0.0
    for generation in range(10):
        in_use = np.arange(SIZE) + generation * SIZE
        for _ in range(18):
            true = generator.normal(0, first_sd * (1 + widening) ** generation, 500)
            abilities["variance"] = np.var(true * np.exp(stretch))
            tallies["responses"][in_use] += 100
            linking.update(abilities, in_use, tallies, holding)
        new = [Item(str(next(names)), 1.0, 0.0, discrimination_se=SLOPE_ERROR) for _ in range(SIZE)]
        new = [linking.linked(item, abilities, 0.0, 1.0) for item in new]
        pool.apply(new)
        linking.align(len(tallies), in_use + SIZE)
        error = generator.normal(0, HANDED_ON)
        stretch += error - np.log(new[0].discrimination)
        unheld += error
    return stretch, unheld


@pytest.mark.parametrize("sd", [1.0, 1.3])
def test_a_steady_population_holds_the_unit_whether_or_not_the_prior_fits_it(sd):
    held, unheld = np.array([renewed(seed, sd) for seed in range(30)]).T
    assert np.sqrt(np.mean(held**2)) < 0.6 * np.sqrt(np.mean(unheld**2))
    assert abs(held).max() < 0.05


@pytest.mark.parametrize("widening", [0.03, -0.03])
def test_a_population_that_spreads_or_narrows_leaves_the_unit_to_the_links(widening):
    held, unheld = np.array([renewed(seed, widening=widening) for seed in range(10)]).T
    assert held == pytest.approx(unheld, abs=0.002)


@pytest.mark.parametrize("widening", [0.005, 0.01])
def test_a_slow_change_moves_the_unit_no_further_than_its_links_might_have(widening):
    held, unheld = np.array([renewed(seed, widening=widening) for seed in range(10)]).T
    assert abs(held - unheld).max() < 1.5 * HANDED_ON * np.sqrt(10)


def test_it_can_be_switched_off():
    held, unheld = renewed(0, holding=False)
    assert held == unheld


def test_a_rescaled_item_forecasts_the_same_answers_and_times():
    item = Item("q", 1.5, 0.4, 30.0, time_slope=0.6, time_intercept=0.2).rescaled(2.0, 3.0)
    ability = 2.0 + 3.0 * 1.1
    assert item.discrimination * (ability - item.difficulty) == pytest.approx(1.5 * (1.1 - 0.4))
    assert item.time_slope * ability + item.time_intercept == pytest.approx(0.6 * 1.1 + 0.2)


def test_a_live_test_undoes_its_banks_stretch_across_a_restart_and_replays_exactly(tmp_path):
    """The bank's unit is 10% off, which its standard errors allow. Both tests get the same answers."""
    true, new = bank(12, limit=None), bank(3, 1, None, "new")
    known = [replace(item.rescaled(0.0, 1.1), discrimination_se=0.5 * item.discrimination) for item in true]
    bank_table(known + blanked(new)).write_csv(tmp_path / "items.csv")
    slopes = {}
    for hold in ("true", "false"):
        config, store, generator = tmp_path / f"{hold}.toml", tmp_path / f"{hold}.sqlite", np.random.default_rng(0)
        pretest = f"[pretest]\nper_session = 1\nhold_spread = {hold}\n"
        config.write_text(f'name = "exam"\nbank = "items.csv"\n[stop]\nmax_items = 8\n{pretest}')
        for people in (range(600), range(600, 1600)):
            with tempocat.SessionManager.open(config, store, background=False) as manager:
                for person in people:
                    take(manager, str(person), generator.normal(), by_id(true + new), generator)
                    if person % 25 == 24:
                        manager.tend()
                items = manager.items()[len(known) :]
        slopes[hold] = np.array([item.discrimination for item in items])
    assert {item.status for item in items} == {"production"}
    assert 1.02 < (slopes["true"] / slopes["false"]).mean() < 1.15
    replayed = tempocat.replay(tmp_path / "true.toml", tmp_path / "true.sqlite")  # it raises an error at any difference
    assert "taken as logged" not in " ".join(replayed.findings)


@pytest.mark.parametrize(("unit", "least", "most"), [(1.0, 0.98, 1.02), (1.1, 1.02, 1.15)])
def test_a_stretch_is_found_on_correlated_scales_too(unit, least, most):
    """As on one scale, only in part, since the population might be wider than the prior."""
    true = [replace(item, attributes={"scale": "ab"[n % 2]}) for n, item in enumerate(bank(140, limit=None))]
    known = [replace(item.rescaled(0.0, unit), discrimination_se=0.5 * item.discrimination) for item in true[:40]]
    settings = {"stop": {"max_items": 20}, "scales": {"correlations": 0.6}, "pretest": {"per_session": 1}}
    generator = np.random.default_rng(0)
    abilities = generator.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 3000)
    people = examinees(abilities[:, 0], generator)
    people["offsets"][:, 1] = abilities[:, 1] - abilities[:, 0]
    simulator = Simulator(exam(known + blanked(true[40:]), **settings), true)
    list(simulator.run(people))
    assert all(least < found < most for found in np.exp(simulator.statistics.linking.excess))
