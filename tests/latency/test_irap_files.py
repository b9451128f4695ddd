import polars as pl
import pytest
from made_trials import changed, made_trials
from polars.testing import assert_frame_equal

from tempocat.errors import DataError
from tempocat.latency import score_irap

TRIALS = made_trials(3)
RT, CONSISTENT = pl.col("rt"), pl.col("block_type") == "consistent"


def assert_scores_as(source, expected=TRIALS, **options):
    assert_frame_equal(score_irap(source, **options).scores, score_irap(expected).scores)


def open_source(trials, date="2020_Jan_01"):
    """One person's trials as PsychoPy writes them."""
    columns = {"participant": "person", "trialType": "trial_type", "date": pl.lit(date)}
    for rule, its in {"A": CONSISTENT, "B": ~CONSISTENT}.items():
        columns[f"required_response_{rule}.rt"] = pl.when(its).then("rt")
        columns[f"feedback_response_{rule}.corr"] = pl.when(its).then(1 - pl.col("correct"))
    if (trials["phase"] == "test").any():
        columns["test_blocks.thisRepN"] = pl.when(phase="test").then(pl.col("block_pair") - 1)
    return trials.select(**columns)


def test_the_apps_sample_reads_as_its_tidy_copy(shared):
    folder = shared / "data/irap_pi_app_sample"
    assert_scores_as(folder / "sample dataset.csv", folder / "trials.csv")


def test_open_source_output_matches_its_own_script(shared):
    folder = shared / "data/irap_opensource_format"
    expected = pl.read_csv(folder / "reference_D1.csv").row(0, named=True)
    assert score_irap(folder / "psychopy_output.csv").scores.is_empty()  # a program answered, in 0.1 s
    study = score_irap(folder / "psychopy_output.csv", keep_fast=True)
    names = [*(f"D1_trial_type_{kind}" for kind in range(1, 5)), "D1", "D1_odd", "D1_even"]
    found = [*study.scores["d"], *study.analyses.people.select("d_odd", "d_even").row(-1)]
    assert found == pytest.approx([expected[name] for name in names], abs=0.005)
    assert study.trials.frame["correct"].mean() == expected["percentage_accuracy"]


def test_a_folder_of_open_source_files_lists_who_never_passed_practice(tmp_path):
    for (person,), own in changed(TRIALS, "phase", pl.lit("practice"), person="p1").group_by("person"):
        open_source(own).write_csv(tmp_path / f"{person}.csv")
    (tmp_path / "p0.log").write_text("not a table")
    assert_scores_as(tmp_path, TRIALS.remove(person="p1"), min_accuracy=1)
    assert score_irap(tmp_path).exclusions.rows() == [("p1", None, "no test trials")]
    assert score_irap(tmp_path, consistent="B").scores["d"][0] == pytest.approx(-score_irap(TRIALS).scores["d"][0])


def test_open_source_rows_that_are_not_trials_are_passed_over():
    table = open_source(TRIALS.filter(person="p0"))
    with_instructions = pl.concat([pl.DataFrame({"welcome.rt": [4.2]}), table], how="diagonal")
    assert_scores_as(with_instructions, TRIALS.filter(person="p0"))


def test_two_runs_under_one_id_are_scored_apart():
    own = TRIALS.filter(person="p0")
    scores = score_irap([open_source(own, "May"), open_source(own, "June")]).scores
    assert scores["person"].unique(maintain_order=True).to_list() == ["p0 (May)", "p0 (June)"]
    with pytest.raises(DataError, match="has done this trial or its block before"):
        score_irap([open_source(own), open_source(own)])


@pytest.mark.parametrize(
    ("source", "options"),
    [
        (TRIALS.with_columns((RT * 1000).round()), {}),
        (TRIALS.rename({"person": "Participant", "rt": "Latency (ms)", "trial_type": "TrialType"}), {}),
        (TRIALS.rename({"rt": "Zeit"}), {"columns": {"rt": "Zeit"}}),
        (TRIALS.drop("phase", "trial", "correct"), {}),
        (TRIALS.with_columns(pl.col("phase", "block_type").str.to_uppercase()), {}),
        (TRIALS.with_columns(block_type=pl.when(CONSISTENT).then(pl.lit("A")).otherwise(pl.lit("B"))), {}),
        (TRIALS.with_columns(block_type=2 - CONSISTENT), {"consistent": "1"}),
        (TRIALS.with_columns(block_type=2 - CONSISTENT), {"consistent": 1}),
        (TRIALS.with_columns(consistent=CONSISTENT, practice=False).drop("block_type", "phase"), {}),
        (TRIALS.with_columns(pl.col("trial_type", "block_pair").cast(float).cast(str)), {}),
        (pl.concat([TRIALS, TRIALS.with_columns(phase=pl.lit("Practice 1"), block_pair=None, rt=-1.0)]), {}),
        (TRIALS.partition_by("block_pair"), {}),
        ({column.name: column.to_numpy() for column in TRIALS}, {}),
    ],
)
def test_other_spellings_give_the_same_scores(source, options):
    assert_scores_as(source, **options)


@pytest.mark.parametrize("missing", [None, 0.0])
def test_trials_without_a_latency_are_left_out_and_counted(missing, caplog):
    assert_scores_as(changed(TRIALS, "rt", missing, pl.col("trial") < 4), TRIALS.filter(pl.col("trial") >= 4))
    assert "54 test trials have no latency" in caplog.text


def test_without_trial_types_or_pairs_there_is_a_pooled_overall_score():
    study = score_irap(TRIALS.drop("trial_type", "block_pair"), pool_pairs=True)
    expected = score_irap(TRIALS, pool_pairs=True).scores.filter(trial_type="overall")
    assert_frame_equal(study.scores, expected.with_columns(pairs=pl.lit(1, pl.Int64)))
    assert "Each point is a person." in study.report().html()


def test_practice_alone_scores_nobody():
    study = score_irap(TRIALS.with_columns(phase=pl.lit("practice")), min_accuracy=0.8)
    assert (study.scores.shape, study.exclusions.height) == ((0, 9), 3)
    assert "Nobody could be scored" in study.report().html()


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (TRIALS.drop("rt"), {}, "--column rt=NAME"),
        (TRIALS.drop("block_pair"), {}, "--pool-pairs"),
        (TRIALS.drop("correct"), {"min_accuracy": 0.8}, "needs a 'correct' column"),
        (TRIALS.clear(), {}, "has no trials"),
        (TRIALS.with_columns(block_type=CONSISTENT.cast(int)), {}, "--consistent"),
        (TRIALS, {"consistent": "pro"}, "should hold 'pro'"),
        (TRIALS, {"columns": {"speed": "rt"}}, "the parts are"),
        (changed(TRIALS, "phase", pl.lit("tset"), trial=2), {}, "row 2, column 'phase'"),
        (changed(TRIALS, "trial_type", None, trial=2), {}, "row 2, column 'trial_type'"),
        (changed(TRIALS, "rt", -1, trial=2), {}, "row 2, column 'rt'.*negative"),
        (changed(TRIALS, "rt", 999, trial=2), {}, "code for a missing latency"),
        (changed(TRIALS, "rt", RT * 1000, person="p1"), {}, "another unit"),
        (changed(TRIALS, "rt", RT * 1000, pl.col("person") != "p1"), {}, "another unit"),
        (pl.concat([TRIALS, TRIALS[:1]]), {}, "row 361: 'p0' has done this trial"),
    ],
)
def test_refusals(source, options, message):
    with pytest.raises(DataError, match=message):
        score_irap(source, **options)


def test_a_mistyped_column_of_accuracy_is_refused_though_no_criterion_needs_it():
    with pytest.raises(DataError, match="corect"):
        score_irap(TRIALS, columns={"correct": "corect"})
