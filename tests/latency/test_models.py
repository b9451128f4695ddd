import math

import all_pairs
import numpy as np
import polars as pl
import pytest
from scipy import special, stats

from tempocat.errors import DataError
from tempocat.latency import fit_model

LINKS = ["logit", "probit"]


def sample(size=36, seed=0):
    rng = np.random.default_rng(seed)
    group, x, site = np.arange(size) % 2, rng.normal(size=size), rng.choice(["north", "east", "West"], size)
    y = 0.5 * group + x + (site == "north") + rng.normal(size=size)
    return {"y": y, "group": group, "x": x, "site": site, "block": rng.geometric(0.5, size)}


def first_row(data, **options):
    return fit_model(data, "y", "group", **options).table.row(0, named=True)


def test_it_matches_r_wherever_r_is_right(shared):
    data = pl.read_csv(shared / "reference/pim_data.csv", null_values="NA", infer_schema_length=None)
    results = pl.read_csv(shared / "reference/pim_results.csv", null_values="NA")
    results = results.filter(~pl.col("dataset").is_in(["separation", "all_tied"]))
    assert results.height == 14
    for case in results.iter_rows(named=True):
        model = fit_model(
            data.filter(dataset=case["dataset"]),
            "rt",
            "group",
            within="block" if case["compare"] == "within_block" else (),
            covariates=case["formula"].split(" + ")[1:],
            link=case["link"],
        )
        expected = [case[name] for name in ("coef", "se", "pi", "pi_lo", "pi_hi", "p")]
        assert model.table.filter(term=case["term"]).row(0)[1:] == pytest.approx(expected, abs=1e-6), case


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("blocked", [False, True])
@pytest.mark.parametrize("tied", [False, True])
def test_factors_numbers_ties_and_blocks_match_all_pairs(link, blocked, tied):
    data = sample()
    if tied:
        data |= {"y": data["y"].round(), "x": data["x"].round()}
    design = np.column_stack([data["group"], data["x"], data["site"] == "north", data["site"] == "West"])
    coefficients, errors = all_pairs.model(data["y"], design, data["block"] if blocked else None, link)
    table = fit_model(data, "y", "group", covariates=["x", "site"], within=["block"] * blocked, link=link).table
    assert table["term"].to_list() == ["group", "x", "site[north]", "site[West]"]
    assert table["coefficient"].to_numpy() == pytest.approx(coefficients, abs=1e-7)
    assert table["standard_error"].to_numpy() == pytest.approx(errors, abs=1e-7)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_a_covariates_unit_and_origin_change_only_its_coefficient(link, unit):
    data = sample()
    plain = fit_model(data, "y", "group", covariates="x", link=link).table
    moved = fit_model(data | {"x": (data["x"] + 1e5) * unit}, "y", "group", covariates="x", link=link).table
    assert (moved["coefficient"] * pl.Series([1, unit], strict=False)).to_list() == pytest.approx(plain["coefficient"])
    assert moved["p_value"].to_list() == pytest.approx(plain["p_value"])


@pytest.mark.parametrize("link", LINKS)
def test_a_wild_covariate_that_the_model_explains_is_not_taken_for_separation(link):
    data = sample()
    expected = first_row({name: column[1:] for name, column in data.items()}, covariates="x", link=link)
    data["x"][0], data["y"][0] = 1e6, 1e6
    assert first_row(data, covariates="x", link=link) == pytest.approx(expected)


@pytest.mark.parametrize("link", LINKS)
def test_separated_groups_leave_the_covariate_to_the_pairs_within_them(link, caplog):
    data = sample(16)
    data["y"] += 100 * data["group"]
    group, x = fit_model(data, "y", "group", covariates="x", link=link).table.iter_rows(named=True)
    assert (group["coefficient"], group["standard_error"], group["pi"], group["ci_high"]) == (math.inf, None, 1, 1)
    assert 0.5 < group["ci_low"] < 0.9
    assert 2 / math.comb(16, 8) < group["p_value"] < 0.01
    (within,), _ = all_pairs.model(data["y"], data["x"][:, None], data["group"], link)
    assert x["coefficient"] == pytest.approx(within, abs=1e-5)
    assert "separated" in caplog.text


def test_a_covariate_that_orders_every_row_leaves_nothing_known_of_the_group():
    data = sample(14)
    group, x = fit_model(data | {"y": -data["x"]}, "y", "group", covariates="x").table.iter_rows(named=True)
    assert (group["pi"], group["ci_low"], group["ci_high"], group["p_value"]) == (None, 0, 1, 1)
    assert (x["pi"], x["ci_low"]) == (0, 0)


@pytest.mark.parametrize("covariates", [[], ["x"]])
def test_all_ties_are_no_evidence(covariates):
    row = first_row(sample(10) | {"y": np.ones(10)}, covariates=covariates)
    assert (row["pi"], row["p_value"]) == (0.5, 1)
    assert row["ci_low"] == pytest.approx(1 - row["ci_high"])
    assert row["ci_low"] < 0.3


def test_one_row_cannot_make_a_level_significant():
    data = sample(16) | {"group": np.r_[0, np.arange(15) % 2 + 1]}
    data["y"][0] = np.sort(data["y"])[3]
    assert fit_model(data, "y", "group").table["p_value"].min() > 2 / 16  # the least exact p for one row in 16


def test_small_sample_intervals_cover_with_a_covariate():
    rng, group, covered = np.random.default_rng(2), np.arange(14) % 2, 0
    for _ in range(60):
        x = rng.normal(size=14) + group / 2
        data = {"y": group + x + rng.gumbel(size=14), "group": group, "x": x}  # two Gumbels differ by a logistic
        row = first_row(data, covariates="x", method="small-sample")
        covered += row["ci_low"] <= special.expit(1) <= row["ci_high"]
    assert covered >= stats.binom.ppf(0.01, 60, 0.95)


def test_factors_alone_scale_to_rows_whose_pairs_could_never_be_formed():
    rng = np.random.default_rng(3)
    group, site = rng.integers(0, 2, (2, 200_000))
    data = {"y": 0.4 * group - site + rng.gumbel(size=len(site)), "group": group, "site": site}
    table = fit_model(data, "y", "group", factors="site").table
    assert table["coefficient"].to_list() == pytest.approx([0.4, -1], abs=0.02)
    with pytest.raises(DataError, match="limit"):
        fit_model(data | {"x": rng.random(len(site))}, "y", "group", covariates="x")


@pytest.mark.parametrize(("low", "high"), [("2", "10"), ("-1", "0.5"), ("control", "Drug"), ("dose", "none")])
def test_the_level_that_sorts_last_is_second(low, high):
    model = fit_model({"y": [5, 1, 2, 3, 6], "group": [high, low, high, low, high]}, "y", "group")
    assert (model.terms[0].levels, model.table["pi"][0]) == ((low, high), pytest.approx(5 / 6))


def test_incomplete_rows_are_left_out_and_counted(caplog):
    frame = pl.DataFrame(sample()).cast(pl.String)
    holed = frame.clone()
    for row, (name, word) in enumerate({"y": "NA", "group": None, "x": "", "site": "NA", "block": "nan"}.items()):
        holed[row, name] = word
    options = {"covariates": ["x", "site"], "within": "block"}
    assert first_row(holed, **options) == first_row(frame[5:], **options)
    assert "5 of 36" in caplog.text


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"group": [1] * 36}, {}, "in every complete row"),
        ({"y": [None] * 36}, {}, "no rows that do not lack 'y'"),
        ({"x": [0.0, 2.0] * 18}, {"covariates": "x"}, "'x' follows from"),
        ({"block": [0, 1] * 18}, {"within": "block"}, "never varies"),
        ({"x": [*map(str, range(35)), "old"]}, {"covariates": "x"}, "row 36, column 'x': 'old' is not a number"),
        ({"group": ["a", "b", "A"] * 12}, {}, "both 'a' and 'A'"),
        ({}, {"covariates": "y"}, "given twice"),
        ({}, {"covariates": "age"}, "no 'age' column"),
        ({}, {"link": "identity"}, "probit"),
    ],
)
def test_refusals(change, options, message):
    with pytest.raises(DataError, match=message):
        first_row(sample() | change, **options)


def test_a_covariate_with_negatives_in_brackets_is_not_taken_for_labels():
    table = {"rt": range(12), "group": [0, 1] * 6, "x": ["(1.5)", "(0.5)", "2"] * 4}
    with pytest.raises(DataError, match=r"'\(1.5\)' is not a number"):
        fit_model(table, "rt", "group", covariates="x")
