import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from tempocat import ConfigError, Item, configs
from tempocat.engine.cat.draws import ANSWER, uniform
from tempocat.simulations.papers import buyske_designs as designs
from tempocat.simulations.papers import reproduce

SHIPPED = Path(configs.__file__).with_name("buyske.toml").read_text("utf-8")


def shrunk(folder, items, examinees):
    text = SHIPPED.replace("10_000", str(items)).replace("1_500", str(items)).replace("1_000", str(examinees))
    (folder / "buyske.toml").write_text(text, "utf-8")
    return folder / "buyske.toml"


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return reproduce(shrunk(tmp_path_factory.mktemp("buyske"), 300, 300), workers=1)


def test_table_1_is_the_papers_but_for_its_first_constant(small):
    table = small.tables["table-1"]
    assert table["constant"][0] == pytest.approx(1 / (2 * (np.pi**2 / 6 - 1)))
    assert table["constant"][1:].to_list() == pytest.approx([1.27, 2.26, 3.26, 4.25], abs=0.0051)
    assert table["design_point"].to_list() == pytest.approx([0.80, 0.78, 0.75, 0.73, 0.72], abs=0.0051)
    assert designs.d_optimal_point() == pytest.approx(expit(1.5434), abs=1e-4)  # where x·tanh(x/2) = 1


def test_the_optimal_designs_need_the_published_numbers_of_responses(small):
    needed = dict(small.tables["table-2"].select("design", "responses").iter_rows())
    published = {"Standard": 400, "Proposed": 263, "D-optimal": 291, "Proposed with jitter": 276}
    assert {design: needed[design] for design in published} == pytest.approx(published, rel=0.04)
    assert needed["Proposed, under SRT"] <= 190
    assert small.tables["table-2"]["log_criterion"].to_list() == pytest.approx([-3.4] * 7, abs=0.35)
    assert "“Standard with stopping” does not" in small.report.lead


def test_abilities_from_calibrated_items_are_as_good_as_published(small):
    table = small.tables["table-3"].filter(population="N(0, 1)")
    assert table["rmse"].to_list() == pytest.approx([0.24, 0.26, 0.25, 0.25, 0.25], abs=0.04)
    assert table["bias"].abs().max() < 0.06


def test_the_estimate_is_a_logistic_regression_with_a_vague_prior():
    a, b, seed, count = 1.7, 0.4, 5, 400
    design = designs.PretestDesign(0.0, 0.0, count, 0.065, 2.26, count)
    found = designs.calibrate([Item("item", a, b)], np.array([seed]), design)[0]
    unused = designs.parameters([Item("unused")])[0]
    abilities = np.array([designs._ability(unused, design, seed, turn) for turn in range(count)])
    signs = np.where([uniform(seed, ANSWER, turn) for turn in range(count)] < expit(a * (abilities - b)), 1, -1)
    best = minimize(lambda p: p @ p / 8 - log_expit(signs * np.exp(p[0]) * (abilities - p[1])).sum(), [0, 0]).x
    assert found == pytest.approx([np.exp(best[0]), best[1], count], abs=0.005)


def test_the_command_writes_everything_and_workers_change_nothing(cli, tmp_path):
    config = shrunk(tmp_path, 30, 20)
    assert cli("pilot", config, "--out", tmp_path / "out", "--workers", 2).returncode == 0
    assert (tmp_path / "out/report.html").read_text("utf-8").count("<svg") == 4
    assert pl.read_csv(tmp_path / "out/items.csv").height == 7 * 30
    assert json.loads((tmp_path / "out/summary.json").read_text("utf-8")) == reproduce(config, workers=1).summary


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [('"buyske"', '"buyskee"', "experiment"), ("1_500", "15_000", "bank_items"), ("step = 2", "step = 0", "step")],
)
def test_a_bad_config_names_its_key(tmp_path, old, new, named):
    (tmp_path / "bad.toml").write_text(SHIPPED.replace(old, new), "utf-8")
    with pytest.raises(ConfigError, match=named):
        reproduce(tmp_path / "bad.toml")
