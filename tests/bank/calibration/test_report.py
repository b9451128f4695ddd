import re

import numpy as np
import polars as pl
import pytest
from cohorts import cohort

from tempocat import calibrate, score
from tempocat.bank.calibration.batch.auto import model_choice
from tempocat.bank.calibration.batch.diagnostics.item_fit import check_fit


def checked(made, model):
    found = calibrate(made.frame(), model)
    return found, check_fit(found.scales[""].inputs.sample, found.items, *found.population)


@pytest.mark.parametrize(("persons", "items", "length"), [(5000, 6, None), (1500, 150, 10)])
def test_a_bank_that_fits_has_no_misfit_however_short_the_test(persons, items, length):
    made = cohort(persons, items, length)
    found, item_fit = checked(made, "srt")
    assert not item_fit.checks["misfits"].any()
    gaps = item_fit.groups.select((pl.col("observed") - pl.col("expected")) / pl.col("error")).to_numpy()
    assert 0.6 < gaps.std() < 1.1
    np.testing.assert_allclose(item_fit.abilities, score(found.items, made.frame())["ability"], atol=1e-3)
    assert item_fit.reliability == pytest.approx(np.corrcoef(item_fit.abilities, made.ability)[0, 1] ** 2, abs=0.03)


def test_each_kind_of_misfit_is_found():
    made = cohort(2000, 20)
    made.correct[:, 0] = abs(made.ability) > 0.7
    made.seconds[:, 1] /= 3
    made.seconds[:, 2] = np.where(made.correct[:, 2], 20, 10)
    found = set(checked(made, "srt")[1].checks.filter("misfits").select("item", "check").iter_rows())
    assert found >= {(0, "accuracy"), (1, "time"), (2, "conditional accuracy")}
    assert {item for item, _ in found} == {0, 1, 2}


@pytest.mark.parametrize("model", ["auto", "1pl"])
def test_the_page_stands_alone_and_lists_a_miskey_first(cli, tmp_path, model):
    made, name = cohort(600, 12), "<img src=x> $5"
    made.correct[:, 9] ^= True
    made.frame().with_columns(pl.col("item").cast(str).replace("9", name)).write_csv(tmp_path / "responses.csv")
    done = cli("calibrate", tmp_path / "responses.csv", "--model", model, "--report", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert done.stdout.startswith("item,discrimination,difficulty")
    assert re.search(r"<tbody>\s*<tr><td>&lt;img src=x&gt; \$5</td>.*likely miskeyed", page)
    assert "<img" not in page
    assert not re.search(r'(src|href)="(?!#|data:)', page)
    assert all(words in page for words in ("Model comparison", "Reliability", "Test information"))
    assert ("Conditional accuracy" in page) == (model == "auto")
    assert "SE of b" in page and "from the 2pl row" not in page


def test_the_page_explains_a_discounted_weight_and_which_way_times_are_off(shared, tmp_path, monkeypatch):
    monkeypatch.setattr(
        model_choice, "try_guessing", lambda *_: None
    )  # these answers show guessing, which would go first
    found = calibrate(shared / "data/mars_calibration/long_original.csv", item="item_id", time_limit=30)
    found.write_report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert 0.05 < found.time_weight < 0.5
    assert f"with time added at a weight of {found.time_weight:.2f}" in page and "The model is" not in page
    assert "from the 2pl row" in page
    assert "timeouts and skips are left out" in page
    assert page.count(">Share of the limit</text>") == page.count(">Time, fastest to slowest fifth</text>") == 384
    assert re.search(r"<td>158</td>.*slower than expected", page)  # its mean time is 22 s, and the bank's 15 s
