import io

import polars as pl
import pytest
from made_trials import changed, made_trials
from polars.testing import assert_frame_equal

from tempocat.latency import score_irap
from tempocat.latency.irap.report import irap_report


@pytest.fixture
def trials(tmp_path):
    frame = changed(changed(made_trials(5), "rt", 0.2, person="p4"), "person", pl.lit("<b>Ann"), person="p0")
    frame.write_csv(tmp_path / "trials.csv")
    return tmp_path / "trials.csv"


@pytest.mark.parametrize("pooled", [False, True])
def test_scores_go_to_standard_output_and_exclusions_to_standard_error(cli, trials, pooled):
    result = cli("irap", trials, *["--pool-pairs"] * pooled)
    assert result.stdout.startswith("person,trial_type,pi,ci_low,ci_high,p_value,d,pairs,trials\n")
    assert_frame_equal(pl.read_csv(io.StringIO(result.stdout)), score_irap(trials, pool_pairs=pooled).scores)
    assert "Excluded 'p4': 120 of 120 test latencies (100.0%) are under 300 ms" in result.stderr
    assert "Scored 4 of 5 people" in result.stderr


def test_the_report_has_every_analysis_and_shows_ids_as_text(cli, trials, tmp_path):
    page, listed = tmp_path / "report.html", tmp_path / "excluded.csv"
    assert cli("irap", trials, "--report", page, "--exclusions", listed).returncode == 0
    html = page.read_text(encoding="utf-8")
    for expected in ("Reliability", "Point-biserial", "to outliers", "to general speed", "120 of 120", "&lt;b&gt;Ann"):
        assert expected in html
    assert html.count("<svg") == 5
    assert pl.read_csv(listed)["person"].to_list() == ["p4"]


def test_a_malformed_column_option_is_one_message(cli, trials):
    result = cli("irap", trials, "--column", "rt")
    assert (result.returncode, result.stdout) == (1, "")
    assert "rt=Time" in result.stderr


@pytest.mark.parametrize("slow", [False, True], ids=["types only on odd or even trials", "all too slow for D"])
def test_no_plot_is_empty(slow):
    trials = made_trials(5).with_columns(trial_type=pl.col("trial") % 4 + 1, rt=pl.col("rt") + 11 * slow)
    blocks = [block for section in irap_report(score_irap(trials)).sections for block in section.blocks]
    panels = [axes for block in blocks for axes in getattr(block, "axes", ()) if axes.get_visible()]
    assert all(len(axes.lines[0].get_xdata()) for axes in panels)
    assert len(panels) == (5 if slow else 10)
