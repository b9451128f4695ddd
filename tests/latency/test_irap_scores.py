import all_pairs
import numpy as np
import polars as pl
import pytest
from made_trials import changed, made_trials
from scipy import stats

from tempocat.errors import DataError
from tempocat.latency import compare, score_irap

RT = pl.col("rt")


def sides(trials):
    return [trials.filter(block_type=side)["rt"].to_numpy() for side in ("consistent", "inconsistent")]


def test_pooled_scores_are_the_published_ones(shared):
    folder = shared / "data/irap_shapes_colours"
    published = pl.read_csv(folder / "reference_hussey.csv").rows_by_key("person", named=True, unique=True)
    scores = score_irap(folder / "trials.csv", pool_pairs=True).scores
    assert scores.height == 53 * 5
    for person, kind, pi, d in scores.select("person", "trial_type", "pi", "d").iter_rows():
        key = kind if kind == "overall" else f"tt{kind}"
        assert (pi, d) == pytest.approx((published[person][f"PI_{key}"], published[person][f"D_{key}"]), abs=1e-9)


def test_d_is_the_irap_programs_own(shared):
    folder = shared / "data/irap_shapes_colours"
    program = pl.read_csv(folder / "reference_program_D.csv", schema_overrides={"trial_type": pl.String})
    both = score_irap(folder / "trials.csv").scores.join(program, on=["person", "trial_type"])
    assert both.height == 212
    assert both["d"].to_list() == pytest.approx(both["D_mean"], abs=1e-6)


@pytest.mark.parametrize("method", ["sandwich", "small-sample"])
def test_ragged_shuffled_blocks_with_slow_trials_score_as_the_paper_defines(method):
    trials = changed(made_trials(), "rt", RT + 10, trial=3).sample(fraction=0.7, shuffle=True, seed=1)
    for score in score_irap(trials, method=method).scores.iter_rows(named=True):
        own = trials.filter(person=score["person"])
        own = own if score["trial_type"] == "overall" else own.filter(trial_type=int(score["trial_type"]))
        pairs = own.partition_by("block_pair")
        outcomes = np.concatenate([all_pairs.outcomes(*sides(pair)).ravel() for pair in pairs])
        within_limit = [sides(pair.filter(RT <= 10)) for pair in pairs]
        each_d = [(b.mean() - a.mean()) / np.r_[a, b].std(ddof=1) for a, b in within_limit if len(a) and len(b)]
        assert (score["pi"], score["d"]) == pytest.approx((outcomes.mean(), np.mean(each_d)))
        alone = compare(*sides(own), within=sides(own.with_columns(rt="block_pair")), method=method)
        assert (score["ci_low"], score["p_value"]) == pytest.approx((alone.ci_low, alone.p_value))


def test_equal_latencies_have_an_index_but_no_d():
    study = score_irap(made_trials(3).with_columns(rt=1.1))
    assert study.scores.select("pi", "p_value", "d").unique().rows() == [(0.5, 1, None)]
    assert "nan" not in study.report().html().split("</style>", 1)[1].lower()


def test_exactly_a_tenth_under_300_ms_excludes_and_300_ms_is_not_under():
    trials = changed(made_trials(3), "rt", 0.299, pl.col("trial") <= 2, pl.col("person") != "p2")
    trials = changed(trials, "rt", 0.3, person="p1", block_pair=1, block_type="consistent", trial=1)
    practice = made_trials(3).with_columns(phase=pl.lit("practice"), rt=0.1)
    study = score_irap(pl.concat([practice, trials]))
    assert study.exclusions.rows() == [("p0", None, "12 of 120 test latencies (10.0%) are under 300 ms")]
    assert set(study.scores["person"]) == {"p1", "p2"}
    assert score_irap(trials, keep_fast=True).exclusions.is_empty()


def test_criteria_judge_the_person_each_block_or_each_pair():
    trials = changed(made_trials(3), "correct", 0, pl.col("trial") <= 5, person="p0", block_pair=2)
    trials = changed(trials, "correct", 0, pl.col("trial") <= 4, person="p1")
    trials = changed(trials, "rt", 2.5, person="p2")
    criteria = {"min_accuracy": 0.8, "max_latency": 2}
    assert score_irap(trials, **criteria).exclusions.rows() == [("p2", None, "median latency 2.500 s is over 2 s")]
    by_block = score_irap(trials, **criteria, criteria_by="block")
    assert set(by_block.scores["person"]) == {"p1"}
    assert by_block.exclusions["reason"][0] == "accuracy 75.0% is under 80% in the consistent block of pair 2"
    by_pair = score_irap(trials, **criteria, criteria_by="pair")
    expected = score_irap(trials.filter(pl.col("block_pair") != 2, person="p0")).scores
    assert by_pair.scores.filter(person="p0").equals(expected)
    assert by_pair.exclusions.row(-1) == ("p2", None, "no block pair is left")


def test_whoever_cannot_be_scored_is_listed():
    trials = changed(made_trials(), "phase", pl.lit("practice"), person="p0")
    trials = trials.remove(person="p1", block_pair=3, block_type="inconsistent")
    trials = trials.remove(person="p2", block_type="consistent").remove(
        person="p3", trial_type=2, block_type="consistent"
    )
    study = score_irap(trials)
    assert study.exclusions.rows()[:2] == [("p0", None, "no test trials"), ("p1", "3", "no inconsistent test trials")]
    assert set(study.scores["person"]) == {"p1", "p3"}
    assert study.scores.filter(person="p3", trial_type="2").row(0)[2:] == (*[None] * 5, 0, 0)
    assert score_irap(trials, pool_pairs=True).exclusions["person"].to_list() == ["p0", "p2"]
    assert "no test trials" in study.report().html()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"min_accuracy": 80}, "such as 0.8"), ({"max_latency": 2000}, "in seconds"), ({"criteria_by": "x"}, "pair")],
)
def test_criteria_in_the_wrong_unit_are_refused(options, message):
    with pytest.raises(DataError, match=message):
        score_irap(made_trials(1), **options)


@pytest.fixture(scope="module")
def sample():
    trials = made_trials(20).sample(fraction=1, shuffle=True, seed=0)
    return trials, score_irap(trials, pool_pairs=True).analyses


def type_one(trials):
    return score_irap(trials, pool_pairs=True).scores.filter(trial_type="1").sort("person")


def test_reliability_is_alpha_of_the_odd_and_even_trials(sample):
    trials, analyses = sample
    odd, even = (type_one(trials.filter(pl.col("trial") % 2 == rest)) for rest in (1, 0))
    for score in ("pi", "d"):
        covariance = np.cov(odd[score], even[score])
        assert analyses.reliability[f"{score}_alpha"][0] == pytest.approx(4 * covariance[0, 1] / covariance.sum())


@pytest.mark.parametrize(("score", "no_effect"), [("pi", 0.5), ("d", 0.0)])
def test_the_samples_mean_has_students_interval_and_test(sample, score, no_effect):
    trials, analyses = sample
    expected = stats.ttest_1samp(type_one(trials)[score], no_effect)
    found = analyses.means.select(f"{score}_low", f"{score}_high", f"{score}_p_value").row(0)
    assert found == pytest.approx((*expected.confidence_interval(), expected.pvalue))


def test_the_point_biserial_is_the_correlation_with_the_kind_of_block(sample):
    trials, analyses = sample
    own = trials.filter(person="p3", trial_type=1)
    expected = stats.pointbiserialr((own["block_type"] == "inconsistent").to_numpy(), own["rt"]).statistic
    assert analyses.people.filter(person="p3", trial_type="1")["point_biserial"].item() == pytest.approx(expected)


def test_outliers_and_speed_are_analysed_as_in_the_paper(sample):
    trials, analyses = sample
    parts = trials.filter(trial_type=1).partition_by("person", "block_type")
    kept = pl.concat(part.filter(np.abs(stats.zscore(part["rt"].to_numpy(), ddof=1)) < 2.5) for part in parts)
    full, trimmed, outliers = type_one(trials), type_one(kept), analyses.outliers.row(0, named=True)
    assert outliers["d_r"] == pytest.approx(stats.pearsonr(full["d"], trimmed["d"]).statistic)
    assert outliers["pi_max_change"] == pytest.approx((full["pi"] - trimmed["pi"]).abs().max())
    assert outliers["gap_low"] < outliers["pi_r"] - outliers["d_r"] < outliers["gap_high"]
    assert analyses.shapes["outlying_trials"][0] == pytest.approx(1 - kept.height / 600)

    people = [own for _, own in trials.sort("person").group_by("person", maintain_order=True)]
    speed, both = [own["rt"].mean() for own in people], [sides(own.filter(trial_type=1)) for own in people]
    sizes = [abs(b.mean() - a.mean()) for a, b in both]
    assert analyses.speed["difference"][0] == pytest.approx(stats.pearsonr(sizes, speed).statistic)
    assert analyses.speed["pi"][0] == pytest.approx(stats.pearsonr(full["pi"], speed).statistic)
    ratios = np.array([max(a.var() / b.var(), b.var() / a.var()) for a, b in both])
    assert analyses.shapes["unequal_variances"][0] == pytest.approx(np.mean(ratios > stats.f.ppf(0.975, 14, 14)))
    assert analyses.shapes["skewed_consistent"][0] == pytest.approx(np.mean([stats.skew(a) > 1 for a, _ in both]))
