import json
from importlib import import_module
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats

from tempocat import ConfigError, pilot
from tempocat.engine.config.toml import read_toml
from tempocat.simulations.pilot import runs
from tempocat.simulations.pilot.study import read_study

STUDY = {
    "test": {"stop": {"max_items": 12}},
    "bank": {"items": 60, "time_limit": 30},
    "examinees": 200,
    "replications": 4,
    "workers": 1,
    "arms": {"long": {}, "short": {"stop": {"max_items": 6}}, "same": {"test.stop.max_items": 12}},
    "goals": {"rmse": {"max": 0.3}},
}
STREAM = """
examinees = 150
replications = 2
test = { stop.max_items = 8, pretest.cutoff = 0.3, exposure.max_rate = 0.5, selection.rule = "my_pilot_rule:choose" }
bank = { items = 40, pretest = 3, time_limit = 30 }
population = { per_day = 100, dropout = 0.1, stalling = 0.1 }
grid = { selection.rule = ["information"], pretest.routing = ["random", "gain"] }
"""


@pytest.fixture(scope="module")
def found():
    return pilot(STUDY)


def crowd(count=20_000, replication=0, **population):
    arm = read_study(STUDY | {"examinees": count, "population": population}).arms[0]
    return np.concatenate(list(arm.examinees(replication)))


def test_arms_share_their_examinees_and_replications_do_not(found):
    abilities = found.examinees.pivot("arm", index=["replication", "person"], values="true_ability")
    assert abilities["long"].equals(abilities["short"]) and abilities["long"].n_unique() == 800
    assert not found.differences.filter(arm="same").select("difference", "ci_low", "ci_high").to_numpy().any()


def test_a_difference_has_the_paired_t_interval(found):
    rmse = found.examinees.group_by("arm", "replication").agg(
        rmse=((pl.col("ability") - pl.col("true_ability")) ** 2).mean().sqrt()
    )
    short, long = (rmse.filter(arm=arm).sort("replication")["rmse"].to_numpy() for arm in ("short", "long"))
    expected = (short - long).mean(), *stats.ttest_rel(short, long).confidence_interval()
    assert found.differences.filter(arm="short", measure="rmse").row(0)[3:] == pytest.approx(expected)


def test_one_replication_has_intervals_as_wide_as_theory_says():
    one = pilot(STUDY | {"arms": {}, "replications": 1, "examinees": 4000})
    _, _, rmse, *_ = one.measures.filter(measure="rmse").row(0)
    _, _, _, low, high = one.measures.filter(measure="bias").row(0)
    assert high - low == pytest.approx(2 * 2.09 * rmse / 4000**0.5, rel=0.4)


def test_times_are_compared_by_the_mann_whitney_probability(found):
    def seconds(arm, replication):
        return found.examinees.filter(arm=arm, replication=replication)["seconds"]

    indices = [stats.mannwhitneyu(seconds("short", n), seconds("long", n)).statistic / 200**2 for n in range(1, 5)]
    assert found.times.filter(arm="short", time="test")["pi"].item() == pytest.approx(np.mean(indices))
    assert found.times.filter(arm="same")["pi"].to_list() == [0.5, 0.5]


def test_bands_of_ability_pool_the_replications(found):
    middle = found.examinees.filter(pl.col("true_ability").abs() < 0.25, arm="long")
    band = found.by_ability.filter(arm="long", ability=0.0).row(0, named=True)
    assert band["examinees"] == len(middle)
    assert band["rmse"] == pytest.approx(((middle["ability"] - middle["true_ability"]) ** 2).mean() ** 0.5)


def test_the_answer_names_the_arms_that_meet_the_goals(found):
    assert found.goals["verdict"].to_list() == ["met", "missed", "met"]
    assert found.answer.startswith("“long” and “same” meet every goal.")
    assert pilot(STUDY | {"goals": {"rmse": {"max": 0.1}}}).answer.startswith("No arm meets every goal. “long” comes")
    assert pilot(STUDY | {"goals": {}}).answer.startswith("“short” raises the RMSE from 0.2")


def test_a_run_can_end_when_its_pretest_items_have():
    sized = STUDY | {"arms": {}, "bank": {"items": 60, "pretest": 3}, "population": {"per_day": 100}, "replications": 1}
    whole = pilot(sized | {"examinees": 2000}).replications.row(0, named=True)
    ended = pilot(sized | {"examinees": 2000, "until_calibrated": True})
    assert len(ended.examinees) == whole["examinees_needed"] < 2000
    assert whole["days_needed"] == ended.examinees["day"].max()
    too_few = pilot(sized | {"examinees": 50, "goals": {"days_needed": {"max": 9}}})
    assert too_few.goals.row(0)[2:4] == ("missed", None)


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.fixture
def stream(tmp_path):
    (tmp_path / "study.toml").write_text(STREAM)
    return tmp_path / "study.toml"


def test_an_interrupted_study_resumes_to_the_same_files(cli, stream, monkeypatch):
    made, run = [], runs.run

    def third_is_interrupted(arm, replication, progress):
        made.append((arm.name, replication))
        if len(made) == 3:
            raise KeyboardInterrupt
        return run(arm, replication, progress)

    whole = stream.parent / "whole"
    assert cli("pilot", stream, "--out", whole, "--workers", 1).returncode == 0
    monkeypatch.setattr(runs, "run", third_is_interrupted)
    with pytest.raises(KeyboardInterrupt):
        pilot(stream, out := stream.parent / "out", workers=1)
    next((out / "runs").glob("*.items.parquet")).write_bytes(b"damaged")
    pilot(stream, out, workers=1)
    assert len(made) == 3 + 3 and files(out) == files(whole)
    assert json.loads((out / "config.json").read_text())["arms"].keys() == {name for name, _ in made}
    monkeypatch.setattr("tempocat.simulations.pilot.findings.Findings.write", lambda *_: None)
    pilot(stream, out, workers=1, replications=3)
    assert len(made) == 6 + 2
    pilot(stream, out, workers=1, seed=9)
    assert len(made) == 8 + 4


@pytest.mark.parametrize("where", [{"workers": 2}, {"workers": 2, "dask": "local"}], ids=["joblib", "dask"])
def test_workers_change_no_number(stream, where):
    (stream.parent / "my_pilot_rule.py").write_text("def choose(situation):\n    return -situation.information\n")
    stream.write_text(STREAM.replace('selection.rule = ["information"], ', "").replace("150", "30"))
    alone, shared = pilot(stream, workers=1), pilot(stream, **where)
    assert alone.examinees.equals(shared.examinees) and alone.summary == shared.summary


def test_arrivals_are_poisson_within_opening_hours():
    days = crowd(per_day=200, hours_a_day=6)["arrival"] / 86_400
    counts = np.bincount(days.astype(int))[:-1]
    assert (np.diff(days) > 0).all() and (days % 1 < 0.25).all()
    assert counts.mean() == pytest.approx(200, rel=0.03) and counts.var() == pytest.approx(200, rel=0.4)


def test_the_population_is_as_described_and_keeps_its_ranks():
    plain, mixed = crowd(), crowd(ability={"uniform": [1, 2]}, dropout=0.1, cautious=0.2, leaked=0.05)
    assert stats.kstest(plain["ability"], "norm").pvalue > 0.01
    assert mixed["ability"] == pytest.approx(1 + stats.norm.cdf(plain["ability"]))
    assert np.bincount(mixed["behaviour"]) / 20_000 == pytest.approx([0.75, 0.2, 0, 0, 0, 0.05], abs=0.01)
    assert (mixed["leaves_at"] > 0).mean() == pytest.approx(0.1, abs=0.01)
    moved = crowd(shift=0.5, shift_between=[0.5, 0.5])["ability"] - plain["ability"]
    assert moved == pytest.approx(np.repeat([0, 0.5], 10_000))
    assert (crowd(5000) == plain[:5000]).all()


def test_true_parameters_depart_from_the_bank_as_asked():
    truth = {"discrimination_error": 0.2, "difficulty_error": 0.3, "miskeyed": 0.25, "time_weight": 0.5}
    bank = {"items": 600, "pretest": 400, "time_limit": 30}
    exam, true = read_study(STUDY | {"arms": {}, "bank": bank, "truth": truth}).arms[0].exam_and_truth(0)
    pairs = list(zip(exam.items[:600], true, strict=False))
    assert np.std([np.log(real.discrimination / said.discrimination) for said, real in pairs]) == pytest.approx(
        0.2, rel=0.1
    )
    assert np.std([real.difficulty - said.difficulty for said, real in pairs]) == pytest.approx(0.3, rel=0.1)
    assert np.mean([item.discrimination < 0 for item in true[600:]]) == pytest.approx(0.25, abs=0.06)
    assert all(item.time_slope == 0.5 * item.discrimination for item in true)


def test_an_arm_may_bring_its_own_test_bank_or_distribution():
    configs = Path(__file__).parents[3] / "configs"
    arms = {
        "bank": {"bank": str(configs / "certification-items.csv")},
        "test": {"test": str(configs / "practice.toml"), "stop": {"max_items": 9}, "bank": {"file": ""}},
        "crowd": {"population.ability.uniform": [0, 1]},
    }
    base = {"test": {"bank": str(configs / "practice-items.csv")}, "population": {"ability": {"normal": [0, 1]}}}
    bank, test, crowd = read_study(base | {"arms": arms}).arms
    assert len(bank.exam.items) == 440 and crowd.scenario.population.ability.uniform == (0, 1)
    assert (test.exam.config.name, test.exam.config.stop.max_items, test.exam.config.stop.min_items) == (
        "practice",
        9,
        8,
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"replication": 3}, "replication: unknown key .did you mean replications"),
        ({"arms": {"b": {"stop": {"max_item": 3}}}}, "arm 'b': stop.max_item: unknown key"),
        ({"arms": {"b": {"exposure": {"max_rate": 0.05}}}}, "arm 'b': .*exposure"),
        ({"grid": {"pretest.per_session": 3}}, "should be a list"),
        ({"grid": {"pretest.per_session": [3, 3]}}, "twice"),
        ({"grid": {"stop.max_items": [3, 4]}}, "both the grid and arm 'short'"),
        ({"grid": {"test.seed": list(range(2000))}}, "24,000 runs, and the limit is 10,000"),
        ({"examinees": 10**9}, "examinees: Input should be less than or equal to 10000000"),
        ({"goals": {"rsme": {"max": 1}}}, "did you mean rmse"),
        ({"population": {"guessing": 0.6, "stalling": 0.6}}, "add up to 1.2"),
        ({"population": {"ability": [0, 1]}}, "such as {normal"),
        ({"bank": {"items": 50, "discrimination": -1}}, "discrimination should lie above 0"),
        ({"bank": {"items": 50, "time_limit": 0}}, "time_limit is 0"),
        ({"bank": {}}, "name the file of items"),
        ({"test": "absent.toml"}, "absent.toml: No such file"),
    ],
)
def test_a_faulty_study_is_refused_before_anything_is_written(change, message, tmp_path):
    with pytest.raises(ConfigError, match=message):
        pilot(STUDY | change, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("path", sorted((Path(__file__).parents[3] / "configs").glob("*.toml")), ids=lambda p: p.name)
def test_every_shipped_config_loads(path):
    values = read_toml(path)
    if name := values.get("experiment"):
        assert import_module(f"tempocat.simulations.papers.{name}").Settings(**values).experiment == path.stem
    else:
        assert read_study(path).arms


def test_the_report_says_what_generated_items_are_like():
    study = {"test": {"prior": {"sd": 2}, "stop": {"max_items": 3}}, "bank": {"items": 10}, "examinees": 20}
    page = pilot(study, workers=1).report().html()
    assert "discriminations from uniform(0.25, 1.25), and difficulties from normal(0, 2)" in page
