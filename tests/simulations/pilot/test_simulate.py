import io
import json
from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from exams import bank, blanked, opened
from several_scales import on_scales

from tempocat import ConfigError, StoreError, replay, simulate
from tempocat.bank.files import bank_table
from tempocat.engine.cat.state import SCORED, SessionBatch
from tempocat.simulations.pilot.study import read_study
from tempocat.simulations.simulator import Simulator

CONFIGS = Path(__file__).parents[3] / "configs"
KNOWN, NEW = bank(120), bank(4, seed=1, prefix="new")


@pytest.fixture
def config(tmp_path):
    bank_table(KNOWN + blanked(NEW)).write_csv(tmp_path / "items.csv")
    (path := tmp_path / "exam.toml").write_text(
        'bank = "items.csv"\n[stop]\nmax_items = 12\ncut_scores = [0.3]\nmin_items = 12'
    )
    return path


def study(test=None, bank=None, **more):
    return {"test": {"stop": {"max_items": 10}} | (test or {}), "bank": {"items": 100} | (bank or {})} | more


def test_the_summary_is_what_the_tables_say(cli, config):
    out = config.parent / "out"
    assert cli("simulate", config, "--examinees", 1500, "--out", out).returncode == 0
    people, items = pl.read_csv(out / "examinees.csv"), pl.read_csv(out / "items.csv")
    summary, error = json.loads((out / "summary.json").read_text()), people["ability"] - people["true_ability"]
    assert len(people) == 1500 and (people["items"] == 12).all() and summary["simulation_seconds"] > 0
    assert summary["rmse"] == pytest.approx((error**2).mean() ** 0.5)
    assert summary["rmse"] == pytest.approx((people["standard_error"] ** 2).mean() ** 0.5, rel=0.06)
    assert summary["coverage"] == pytest.approx(0.95, abs=0.02)
    assert summary["reliability"] == pytest.approx(summary["correlation"] ** 2, abs=0.02)  # equal for posterior means
    agree = (people["score"] >= 0.3) == (people["true_ability"] >= 0.3)
    assert summary["classification_accuracy"] == pytest.approx(agree.mean())
    assert items["exposure_rate"].sum() == pytest.approx(12)
    assert items["pretest_responses"].sum() == people["pretest_items"].sum() == summary["responses_needed"]
    assert people["pretest_items"].to_numpy().nonzero()[0].max() < summary["examinees_needed"] < 1500
    assert f"RMSE of {summary['rmse']:.3f}" in (out / "report.html").read_text("utf-8")
    assert pl.read_csv(out / "by_ability.csv")["examinees"].sum() == 1500


def test_without_a_folder_the_examinees_go_to_standard_output(cli, config):
    table = pl.read_csv(io.StringIO(cli("simulate", config, "--examinees", 5).stdout))
    assert table["ability"].to_list() == simulate(config, 9).examinees["ability"].to_list()[:5]
    assert table["ability"].to_list() != simulate(config, 5, seed=7).examinees["ability"].to_list()


def test_results_never_replace_a_users_bank(cli, config):
    before = (config.parent / "items.csv").read_bytes()
    for command in ("simulate", "pilot"):
        assert "items.csv is not from an earlier run" in cli(command, config, "--out", config.parent).stderr
    assert (config.parent / "items.csv").read_bytes() == before


def test_pretest_items_are_calibrated_towards_a_file_of_true_parameters(config):
    bank_table(NEW).drop("time_limit", "model").write_csv(truth := config.parent / "truth.csv")
    items = simulate(config, 900, truth=truth).items.filter("pretested")
    for name in ("discrimination", "difficulty"):
        assert items[f"true_{name}"].to_list() == [getattr(item, name) for item in NEW]
        assert ((items[name] - items[f"true_{name}"]).abs() < 3.5 * items[f"{name}_se"]).all()
    bank_table(bank(3, prefix="other")).write_csv(truth)
    with pytest.raises(ConfigError, match="do the ids match"):
        simulate(config, truth=truth)


def test_a_store_gives_the_same_scores_through_the_live_manager(tmp_path):
    plain, store = study(bank={"time_limit": 20}), tmp_path / "store.sqlite"
    assert simulate(plain, 20, store=store).examinees.equals(simulate(plain, 20).examinees)
    with pytest.raises(StoreError, match="earlier run"):
        simulate(plain, 20, store=store)
    with opened(KNOWN, tmp_path / "live.sqlite") as manager:
        manager.start("someone")
    with pytest.raises(StoreError, match="live test"):
        simulate(plain, 20, store=tmp_path / "live.sqlite")


def test_overlap_is_the_mean_over_all_pairs():
    settings = study({"selection": {"randomesque": 3}}, examinees=30)
    arm = read_study(settings).arms[0]
    log = SessionBatch.joined(list(Simulator(*arm.exam_and_truth(0)).run(next(arm.examinees(0)))))
    tests = [set(log.steps["revision"][(log.owners == n) & (log.steps["role"] == SCORED)]) for n in range(30)]
    shared = np.mean([len(first & second) / 10 for first, second in combinations(tests, 2)])
    assert simulate(settings).summary["overlap"] == pytest.approx(shared)


TOPICS = {"attributes": {"topic": {"a": 1, "b": 1}, "form": {"x": 1, "y": 1}}}
CROSSED = {"shares": {"topic": {"a": 0.3, "b": 0.7}, "form": {"x": 0.5, "y": 0.5}}}


@pytest.mark.parametrize(
    ("test", "items"),
    [
        ({}, {"model": "gpcm"}),
        ({}, {"model": "grm", "categories": 5, "pretest": 2}),
        ({"score": {"estimator": "map"}}, {"guessing": 0.2, "time_limit": 20}),
        ({"exposure": {"max_rate": 0.25}}, {"time_limit": 20, "use_time": False, "pretest": 3}),
        ({"prior": {"mean": 500, "sd": 100}}, {"time_limit": {"values": [20, 40]}, "pretest": 3}),
        ({"content": {"shares": {"topic": {"a": 0.3, "b": 0.7}}}}, TOPICS),
    ],
)
def test_intervals_cover_under_every_model_and_rule(test, items):
    summary = simulate(study(test, items), 800).summary
    assert summary["coverage"] == pytest.approx(0.95, abs=0.025)
    assert summary["max_exposure"] <= test.get("exposure", {"max_rate": 1})["max_rate"] + 0.01
    assert summary.get("violations") == (0 if "content" in test else None)


def test_shadow_tests_are_audited_and_dropouts_are_not():
    summary = simulate(study({"content": CROSSED}, TOPICS, population={"dropout": 0.4}), 15).summary
    assert summary["violations"] == 0 and 0 < summary["tests_audited"] == round(15 * summary["completed"]) < 15


def test_a_test_cut_short_by_time_is_reported_as_breaking_its_rules():
    test = {"stop": {"max_items": 10, "max_seconds": 100}, "content": {"count": [{"per": "topic", "min": 4}]}}
    outcome = simulate(study(test, TOPICS), 40)
    assert outcome.summary["violations"] == 1 and "break a content rule" in outcome.answer


def test_a_cold_start_says_when_the_bank_was_calibrated():
    outcome = simulate(study({"pretest": {"cold_start_responses": 60}}, {"items": 0, "pretest": 20}), 400)
    provisional = (outcome.examinees["validity"] == "provisional").sum()
    assert 100 < provisional == outcome.items["finished_after"].min() < 400


@pytest.mark.parametrize("settings", [{"examinees": 1}, {"examinees": 2, "population": {"dropout": 0.9999}}])
def test_the_smallest_runs_have_a_report(settings, tmp_path):
    simulate(study({"name": "<b>"}, {"pretest": 1}, **settings)).write(tmp_path)
    assert "NaN" not in (tmp_path / "summary.json").read_text()
    assert "<h1>&lt;b&gt;</h1>" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("name", ["practice", "certification", "launch"])
def test_the_shipped_configs_run(name):
    summary = simulate(CONFIGS / f"{name}.toml", 100).summary
    assert summary["correlation"] > 0.85 and summary["pretest_items"] and not summary.get("violations")


def test_a_folder_that_is_used_again_keeps_no_table_of_scales(config, tmp_path):
    bank_table(on_scales(KNOWN)).write_csv(tmp_path / "scales.csv")
    (several := tmp_path / "scales.toml").write_text('bank = "scales.csv"')
    simulate(several, examinees=20).write(tmp_path / "out")
    assert (tmp_path / "out/by_scale.csv").exists()
    simulate(config, examinees=20).write(tmp_path / "out")
    assert not (tmp_path / "out/by_scale.csv").exists()


def test_nor_does_it_keep_a_replays_tables_though_it_spares_a_users_own(config, tmp_path):
    replay(config, np.ones((3, len(KNOWN + NEW)))).write(out := tmp_path / "out")
    assert (out / "scores.csv").exists()
    simulate(config, examinees=20).write(out)
    assert not (out / "scores.csv").exists()
    (out / "scores.csv").write_text("mine")
    simulate(config, examinees=20).write(out)
    assert (out / "scores.csv").exists()
