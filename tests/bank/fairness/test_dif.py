"""DIF in files: against difR, against formulas written out here, and against the truth of simulations."""

import numpy as np
import polars as pl
import pytest
from two_groups import LIMIT, adaptive, dense, persons, slopes_and_difficulties, timed

from tempocat import Item, dif
from tempocat.bank.fairness.mantel import item_dif
from tempocat.errors import DataError

FOCAL = {"group": "group", "focal": "b"}


def test_verbal_aggression_as_in_difr(shared):
    folder = shared / "data/verbal_aggression"
    table = dif(folder / "responses.csv", folder / "persons.csv", group="gender", focal=1, purify=False).table()
    expected = pl.read_csv(shared / "reference/dif_verbal_mh.csv")
    assert table.columns[:6] == [*expected.columns, "category"]
    assert table["item"].equals(expected["item"])
    assert table[:, 1:5].to_numpy() == pytest.approx(expected[:, 1:].to_numpy(), abs=1e-4)


def test_promis_anxiety_overlaps_with_lordif(shared):
    folder = shared / "data/promis_anxiety"
    table = dif(folder / "responses.csv", folder / "persons.csv", group="gender", focal=1, lowest=1).table()
    flagged = {int(item[1:]) for item in table.filter(pl.col("p_value") < 0.05)["item"]}
    lordif = {6, 7, 9, 10, 19, 20, 21, 29}
    assert 2 * len(flagged & lordif) > len(flagged | lordif)


def test_one_stratum_gives_the_textbook_figures():
    found = item_dif(np.array([[[20, 80], [50, 50]]]))
    assert found.odds_ratio == pytest.approx(4)
    assert found.delta_se == pytest.approx(2.35 * np.sqrt(1 / 20 + 1 / 80 + 2 / 50))  # Woolf's
    assert found.category == "C"
    counts = np.array([[10, 20, 30], [25, 20, 15]])
    group, score = (np.repeat(index.ravel(), counts.ravel()) for index in np.indices(counts.shape))
    assert item_dif(counts[None]).chi_square == pytest.approx(119 * np.corrcoef(group, score)[0, 1] ** 2)
    assert item_dif(np.array([[[0, 30], [0, 30]], [[5, 5], [0, 0]]])).category is None
    assert item_dif(np.array([[[0, 30], [20, 10]]]))[2:5] == (np.inf, -np.inf, "C")


@pytest.mark.parametrize("steps", [(0,), (-0.8, 0, 0.8)])
def test_shifted_items_are_found_among_groups_of_unequal_ability(steps):
    generator = np.random.default_rng(1)
    a, b = slopes_and_difficulties(20, generator)
    a[:3], b[:3] = 1.4, 0
    table = dif(dense(a, b, 0.8 * (np.arange(20) < 3), 3000, generator, steps), persons(3000), **FOCAL).table()
    assert table["category"].to_list()[:3] == ["C"] * 3
    assert table["favours"].to_list()[:3] == ["reference"] * 3
    assert "C" not in table["category"][3:]


def test_purification_clears_the_items_that_only_seem_to_favour_the_focal_group():
    scores = dense(np.full(12, 1.5), np.zeros(12), 1.0 * (np.arange(12) < 4), 4000, np.random.default_rng(2))
    plain, purified = (dif(scores, persons(4000), purify=purify, **FOCAL).table() for purify in (False, True))
    assert plain["delta"][4:].mean() > 1
    assert abs(purified["delta"][4:].mean()) < 0.15
    assert purified["delta"][:4].mean() == pytest.approx(-2.35 * 1.5, abs=0.3)
    assert purified["anchor"].to_list() == [False] * 4 + [True] * 8


@pytest.mark.parametrize("with_bank", [True, False])
def test_a_short_adaptive_test_makes_no_false_dif(with_bank):
    generator = np.random.default_rng(3)
    a, b = slopes_and_difficulties(40, generator)
    a[0], b[0] = 2.0, -0.3
    scores = adaptive(a, b, 0.8 * (np.arange(40) == 0), 6000, 8, generator)
    bank = [Item(str(n + 1), a[n], b[n]) for n in range(40)] if with_bank else None
    study = dif(scores, persons(6000), bank=bank, **FOCAL)
    assert study.table().filter(category="C")["item"].to_list() == ["1"]
    sound = dif(adaptive(a, b, 0 * a, 6000, 8, generator), persons(6000), bank=bank, **FOCAL).table()
    assert abs(sound.filter(pl.col("focal_responses") > 300)["delta"].mean()) < 0.2
    assert study.ability_gap == pytest.approx(-0.7, abs=0.1)


def test_items_without_parameters_show_no_false_dif_beside_five_scored_items():
    a, b = np.full(25, 1.3), np.tile(np.linspace(-1, 1, 5), 5)
    bank = [Item(str(n + 1), a[n], b[n]) if n < 5 else Item(str(n + 1)) for n in range(25)]
    table = dif(dense(a, b, 0 * a, 8000, np.random.default_rng(4)), persons(8000), bank=bank, **FOCAL).table()
    assert abs(table["delta"][5:].mean()) < 0.15


def test_a_slower_group_and_what_the_clock_costs_it(tmp_path):
    generator = np.random.default_rng(5)
    a, b = slopes_and_difficulties(20, generator)
    log, lost = timed(a, b, 2000, 1.4, generator)
    bank = [Item(str(n + 1), a[n], b[n], LIMIT) for n in range(20)]
    study = dif(log, bank=bank, **FOCAL)
    assert study.groups["clock_cost"].to_list() == pytest.approx(lost, abs=0.03)
    assert study.groups["clock_cost"][1] > 2 * study.groups["clock_cost"][0]
    assert study.times.pi == pytest.approx(0.68, abs=0.03)  # Φ(log 1.4 / (0.5 √2))
    assert study.times.p_value < 1e-6
    assert "C" not in study.table()["category"]
    assert dif(log, time_limit=LIMIT, **FOCAL).groups["clock_cost"].to_list() == pytest.approx(lost, abs=0.08)
    study.write_report(tmp_path / "dif.html")
    assert (
        f"focal group&#39;s mean ability by {study.groups['clock_cost'][1]:.2f}" in (tmp_path / "dif.html").read_text()
    )


@pytest.mark.parametrize(
    ("people", "options", "message"),
    [
        ({"id": ["p", "q"], "sex": ["f", "m"]}, {"focal": "x"}, "nobody's sex is 'x'; the values are f, m"),
        ({"id": ["p", "q"], "sex": ["f", "f"]}, {"focal": "F"}, "nobody to compare"),
        ({"id": ["P1", "P2"], "sex": ["f", "m"]}, {"focal": "f"}, "ids are the same"),
        ({"id": ["p", "p"], "sex": ["f", "m"]}, {"focal": "f"}, "row 2.*not the only group"),
        ({"id": ["p", "q"], "age": [1, 2]}, {"focal": "f"}, "no 'sex' column.*--group"),
        (None, {"focal": "f"}, "no 'sex' column.*--persons"),
    ],
)
def test_groups_that_cannot_be_compared_are_refused(people, options, message):
    with pytest.raises(DataError, match=message):
        dif({"id": ["p", "q"], "Q1": [1, 0], "Q2": [0, 1]}, people, group="sex", **options)


def test_a_code_for_missing_is_not_taken_for_a_score():
    with pytest.raises(DataError, match="--missing 9"):
        dif({"id": ["p", "q"], "sex": ["f", "m"], "Q1": [1, 9], "Q2": [0, 1]}, group="sex", focal="f")


def test_reversed_items_and_scales_are_matched_as_the_bank_says():
    """The focal group is weaker on one scale only, which a match on all items would take for DIF."""
    generator = np.random.default_rng(6)
    a, b, steps = np.full(6, 1.5), np.linspace(-1, 1, 6), (-0.8, 0, 0.8)
    shifts = 0.8 * (np.arange(6) == 2)
    scores = np.hstack([dense(a, b, shifts, 2000, generator, steps), dense(a, b, 0 * a, 2000, generator, steps, gap=0)])
    scores[:, 2] = 3 - scores[:, 2]
    bank = {"item": range(1, 13), "scale": ["x"] * 6 + ["y"] * 6, "reversed": np.arange(12) == 2}
    table = dif(scores, persons(2000), bank=bank, **FOCAL).table()
    assert table.filter(pl.col("category") != "A").select("item", "favours").rows() == [("3", "reference")]


def test_the_command_writes_the_table_and_the_report(cli, tmp_path):
    log, _ = timed(np.ones(5), np.zeros(5), 200, 1.4, np.random.default_rng(7))
    log.write_csv(path := tmp_path / "log.csv")
    done = cli("dif", path, "--group", "group", "--focal", "b", "--no-purify", "--report", tmp_path / "dif.html")
    assert done.stdout == dif(log, purify=False, **FOCAL).table().write_csv()
    assert "times as long" in (tmp_path / "dif.html").read_text()


def test_an_item_whose_score_fixes_the_stratum_of_nearly_everyone_is_not_judged():
    counts = np.array([[[200, 0, 0], [200, 0, 0]], [[0, 5, 4], [0, 6, 3]], [[0, 0, 200], [0, 0, 200]]])
    assert item_dif(counts).category is None


@pytest.mark.parametrize(("shift", "category"), [(0.6, "C"), (0, "A")])
def test_a_graded_item_that_is_most_of_its_own_match_is_not_cleared_by_its_effect_size(shift, category):
    a, b, steps = np.array([3.0, 1.5, 1.5]), np.zeros(3), (-1.5, -0.5, 0.5, 1.5)
    scores = dense(a, b, np.array([shift, 0, 0]), 4000, np.random.default_rng(8), steps)
    bank = [Item(str(n + 1), a[n], steps=steps, model="grm") for n in range(3)]
    found = dif(scores, persons(4000), bank=bank, **FOCAL).table().row(0, named=True)
    assert abs(found["effect_size"]) < 0.17 and found["category"] == category


@pytest.mark.parametrize(("skips", "category"), [("wrong", "C"), ("missing", "A")])
def test_a_question_that_one_group_declines_follows_the_config(skips, category, tmp_path):
    scores = dense(np.full(8, 1.5), np.zeros(8), np.zeros(8), 2000, np.random.default_rng(9), gap=0)
    scores[1::4, 0] = np.nan
    person, item = np.indices(scores.shape).reshape(2, -1) + 1
    log = pl.DataFrame({"person": person, "item": item, "correct": scores.ravel()}).fill_nan(None)
    pl.DataFrame({"item": range(1, 9), "discrimination": 1.5, "difficulty": 0.0}).write_csv(tmp_path / "items.csv")
    config = {"name": "survey", "bank": str(tmp_path / "items.csv"), "score": {"skips": skips}}
    assert dif(log, persons(2000), bank=config, **FOCAL).table()["category"][0] == category


@pytest.mark.parametrize("calibrated", [True, False])
def test_a_weighted_items_options_count_by_their_credit(calibrated):
    generator = np.random.default_rng(4)
    a, b = slopes_and_difficulties(12, generator)
    right = dense(a, b, 1.0 * (np.arange(12) < 1), 2000, generator)
    right[::7, 5] = np.nan
    keys = np.arange(12) % 4
    options = np.where(right == 1, keys, (keys + generator.integers(1, 4, right.shape)) % 4) + 0 * right
    items = [
        Item(str(n + 1), *(a[n], b[n]) * calibrated, time_limit=30.0, credits=np.where(np.arange(4) == key, 1, -1 / 3))
        for n, key in enumerate(keys)
    ]
    table = dif(options, persons(2000), bank=items, **FOCAL).table()
    assert table.filter(category="C")["item"].to_list() == ["1"] and table["favours"][0] == "reference"
    plain = dif(right, persons(2000), **FOCAL).table()
    assert table["delta"].to_list() == pytest.approx(plain["delta"].to_list(), abs=0.25)


def test_a_fixed_weight_on_time_counts_in_what_the_clock_costs(tmp_path):
    generator = np.random.default_rng(5)
    a, b = slopes_and_difficulties(10, generator)
    responses, _ = timed(a, b, 300, 1.4, generator)
    pl.DataFrame({"item": range(1, 11), "a": a, "b": b, "time_limit": LIMIT}).write_csv(tmp_path / "items.csv")
    for weight in ("learn", "fixed"):
        (config := tmp_path / "exam.toml").write_text(f'bank = "items.csv"\ntime.weight = "{weight}"')
        costs = dif(responses, bank=config, **FOCAL).groups.row(1, named=True)
        assert abs(costs["speed_cost"]) > 0.005
        assert costs["clock_cost"] == pytest.approx(costs["timeout_cost"] + costs["speed_cost"] * (weight == "fixed"))
