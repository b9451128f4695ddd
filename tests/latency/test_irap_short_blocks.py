"""Blocks that were cut short, and trials whose file needs an option."""

import polars as pl
import pytest

from tempocat.errors import DataError
from tempocat.latency import score_irap

HEADER = ["person", "block_pair", "block_type", "rt"]


def trials(last_block, people=("ann", "bo")):
    """Three pairs of equal blocks, so D is 0. The first person's last block stops early, on its slowest trials."""
    rows = [
        (person, pair, side, 1700 - 20 * trial)
        for person in people
        for pair in (1, 2, 3)
        for side in ("consistent", "inconsistent")
        for trial in range(last_block if (person, pair, side) == (people[0], 3, "inconsistent") else 24)
    ]
    return pl.DataFrame(rows, HEADER, orient="row")


@pytest.mark.parametrize("people", [("ann",), ("ann", "bo")])
@pytest.mark.parametrize("done", [1, 6, 17])
def test_a_block_that_was_cut_short_is_left_out_and_listed(done, people):
    study = score_irap(trials(done, people))
    assert study.scores.select("pi", "d", "pairs", "trials").row(0) == pytest.approx((0.5, 0, 2, 96))
    assert study.exclusions.rows() == [("ann", "3", f"the inconsistent block was cut short: {done} of 24 trials")]
    assert score_irap(trials(done, people), keep_short=True).scores["d"][0] > 0.1


def test_a_block_that_lost_a_trial_or_two_is_kept():
    assert score_irap(trials(22)).scores.select("pairs", "trials").rows() == [(3, 142), (3, 144)]


def test_the_report_counts_the_pairs_left_out():
    figures = score_irap(trials(1)).report().key_figures
    assert (figures["People excluded"], figures["Block pairs left out"]) == (0, 1)


def test_one_id_in_two_unicode_forms_is_one_person():
    first, second = trials(24, ("Zo\u00eb",)), trials(24, ("Zoe\u0308",))
    study = score_irap([first.filter(block_pair=1), second.filter(block_pair=2)])
    assert study.scores.select("person", "pairs").rows() == [("Zo\u00eb", 2)]


def test_a_column_that_means_something_else_stops_nothing():
    other = trials(24).with_columns(acc=3, phase=pl.lit("follow-up"))
    with pytest.raises(DataError, match=r"neither 'test' nor 'practice'.*--ignore"):
        score_irap(other)
    assert score_irap(other, ignore="phase").scores["pi"].to_list() == [0.5, 0.5]
    with pytest.raises(DataError, match=r"neither 1 nor 0.*--column correct=NAME"):
        score_irap(other, ignore="phase", min_accuracy=0.8)


def test_practice_under_another_name_is_not_scored():
    staged = trials(24).with_columns(stage=pl.Series(["practice"] * 48 + ["test"] * 240))
    with pytest.raises(DataError, match="phase=stage"):
        score_irap(staged)
    assert score_irap(staged, columns={"phase": "stage"}).scores["pairs"].to_list() == [2, 3]


def test_trials_without_a_header(tmp_path):
    trials(24).write_csv(tmp_path / "trials.csv", include_header=False)
    columns = {part: str(number) for number, part in enumerate(HEADER, 1)}
    assert score_irap(tmp_path / "trials.csv", header=False, columns=columns).scores["trials"].to_list() == [144, 144]


@pytest.mark.parametrize("unrun", [None, 0])
def test_rows_for_trials_that_were_never_run_do_not_hide_a_short_block(unrun):
    rest = pl.DataFrame([("ann", 3, "inconsistent", unrun)] * 23, trials(1).schema, orient="row")
    study = score_irap(pl.concat([trials(1), rest]))
    assert study.scores.select("d", "pairs").row(0) == pytest.approx((0, 2))
    assert study.exclusions["reason"].to_list() == ["the inconsistent block was cut short: 1 of 24 trials"]
