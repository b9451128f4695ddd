from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tempocat import ConfigError, Item, configs
from tempocat.engine.config.schema import Config
from tempocat.engine.config.toml import read_toml
from tempocat.simulations.examinees import examinees
from tempocat.simulations.papers.buyske_designs import draw_items
from tempocat.simulations.papers.renewal import Settings, lineage, measure_drift

SHIPPED = Path(configs.__file__).with_name("renewal.toml")


def settings(**changes):
    return Settings(**read_toml(SHIPPED) | changes)


def test_a_known_change_of_scale_is_measured():
    generator = np.random.default_rng(0)
    truth = draw_items(300, generator, False)
    moved = [Item(item.id, item.discrimination / 1.1, 1.1 * item.difficulty + 0.2) for item in truth]
    rules = Config(name="long", stop={"max_items": 100})
    drift = measure_drift(rules, moved, truth, examinees(generator.normal(size=500), generator))
    assert (drift["mean_drift"], drift["spread_drift"]) == pytest.approx((0.2, 0.1), abs=0.015)


def test_examinees_abler_than_the_prior_do_not_pull_the_scale():
    cases = {"able": {"model": "srt", "population_step": 1.0}}
    short = settings(generations=1, items=150, length=6, panel=1000, cases=cases)
    first = pl.concat(lineage(short, "able", replication) for replication in range(1, 7))
    assert abs(first["difficulty_bias"].mean()) < 0.015
    assert abs(first["mean_drift"].mean()) < 0.05  # calibrating on the prior's own posteriors gives about −0.1


def test_the_command_follows_every_case_through_its_generations(cli, tmp_path):
    text = SHIPPED.read_text("utf-8").replace("items = 200", "items = 12").replace("length = 30", "length = 5")
    text = (
        text.replace("anchors = 40", "anchors = 4")
        .replace("= 4 ", "= 2 ")
        .replace("generations = 10", "generations = 2")
    )
    (tmp_path / "small.toml").write_text(text.replace("per_session = 5", "cutoff = 0.3"), "utf-8")
    assert cli("pilot", tmp_path / "small.toml", "--out", tmp_path / "out", "--workers", 1).returncode == 0
    generations, drift = (pl.read_csv(tmp_path / f"out/{name}.csv") for name in ("generations", "drift"))
    assert generations.height == 4 * 2 * 2
    assert drift["mean_drift"][0] == pytest.approx(generations.filter(case="SRT", generation=2)["mean_drift"].mean())


def test_a_generation_that_fails_is_an_error_and_not_a_drift():
    with pytest.raises(ConfigError, match="generation 1 has 0 calibrated items"):
        lineage(settings(items=40, pretest={"max_responses": 5}), "2PL", 1)
