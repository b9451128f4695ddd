"""Under default settings, a calibrated bank claims no more than its data show."""

import numpy as np
import polars as pl
import pytest
from cohorts import cohort, estimated

from tempocat import Item, calibrate, score
from tempocat.bank.calibration.batch.calibration import Calibration
from tempocat.bank.calibration.batch.families import Family, Solver


def ids(found: Calibration, status: str) -> list[str]:
    return [item.id for item in found.items if item.status == status]


def with_skips(made, skipped):
    answers = pl.Series(np.where(skipped, np.nan, made.correct).ravel(), nan_to_null=True)
    return made.frame().drop("seconds", "time_limit").with_columns(correct=answers)


@pytest.mark.parametrize("timed", [False, True])
def test_guessing_is_found_and_low_scorers_intervals_cover(timed):
    made = cohort(3000, 30, guessing=0.25, weight=0.0)
    found = calibrate(made.frame() if timed else made.correct)
    assert found.model == "3pl"
    assert estimated(found.items, "guessing").mean() == pytest.approx(0.25, abs=0.03)
    scores = score(found.items, made.frame() if timed else made.correct)
    ability, error = scores["ability"].to_numpy(), scores["standard_error"].to_numpy()
    low = ability < np.quantile(ability, 0.2)
    assert np.mean(abs(ability - made.ability)[low] < 1.96 * error[low]) > 0.92


def test_guessing_is_found_in_a_sparse_bank():
    found = calibrate(cohort(1500, 200, 15, guessing=0.25).frame().drop("seconds"))
    assert found.model == "3pl"


def test_without_guessing_the_3pl_is_not_even_fitted(monkeypatch):
    fitted, solve = [], Solver.solve
    monkeypatch.setattr(Solver, "solve", lambda self, family: fitted.append(family) or solve(self, family))
    assert {calibrate(cohort(1000, 20, seed=seed).correct).model for seed in range(5)} == {"2pl"}
    assert Family.THREE_PL not in fitted


def test_new_items_take_the_guessing_of_their_anchors():
    made = cohort(400, 20, guessing=0.25)
    pairs = zip(made.discrimination[:18].tolist(), made.difficulty.tolist(), strict=False)
    found = calibrate(made.correct, anchors=[Item(str(n), a, b, guessing=0.25) for n, (a, b) in enumerate(pairs, 1)])
    assert found.model == "3pl"
    assert (
        abs(estimated(found.items[18:], "guessing") - 0.25) < 3 * found.table()["guessing_se"].to_numpy()[18:]
    ).all()


@pytest.mark.parametrize(
    ("items", "copies", "agreement"), [(10, 1, 1.0), (40, 1, 1.0), (10, 2, 1.0), (10, 1, 0.85), (20, 1, 0.9)]
)
def test_a_question_entered_again_is_named_and_counts_once(items, copies, agreement, caplog):
    made, generator = cohort(1000, items), np.random.default_rng(1)
    again = np.where(generator.random(1000) < agreement, made.correct[:, 3], generator.random(1000) < 0.5)
    found = calibrate(np.column_stack([made.correct, *[again] * copies]))
    added = [str(items + 1 + copy) for copy in range(copies)]
    assert ids(found, "rejected") == added
    assert {name for pair in found.dependent_pairs for name in pair[:2]} == {"4", *added}
    assert "locally dependent on 4" in found.items[items].note
    assert f"4 and {items + 1}" in caplog.text
    assert found.table()["responses"].to_list() == [1000] * (items + copies)
    np.testing.assert_allclose(estimated(found.items[:items]), estimated(calibrate(made.correct).items), atol=0.03)


@pytest.mark.parametrize("persons", [50, 100])
def test_a_small_sample_keeps_one_of_two_copies_and_finds_no_others(persons):
    named = set()
    for seed in range(10):
        answers = cohort(persons, 30, seed=seed).correct
        found = calibrate(np.column_stack([answers, answers[:, 3]]), "2pl")
        assert not {"4", "31"} <= set(ids(found, "production")) and "4" not in ids(found, "rejected")
        named |= {pair[:2] for pair in found.dependent_pairs if pair[2] > 0.75}
    assert named == {("4", "31")}


@pytest.mark.parametrize(("items", "copies", "agreement"), [(12, 1, 1.0), (20, 2, 1.0), (6, 3, 1.0), (12, 1, 0.8)])
def test_copies_do_not_capture_a_fit_with_guessing(items, copies, agreement):
    for seed in range(3):
        made, generator = cohort(1000, items, guessing=0.25, seed=seed), np.random.default_rng(seed + 10)
        first = made.correct[:, 0]
        again = np.where(generator.random(1000) < agreement, first, generator.permutation(first))
        found = calibrate(np.column_stack([made.correct, *[again] * copies]))
        added = [str(items + 1 + copy) for copy in range(copies)]
        assert [pair[:2] for pair in found.dependent_pairs] == [("1", name) for name in added]
        assert {item.status for item in found.items[items:]} == {"rejected"}
        scores = [score(bank.items[:items], made.correct)["score"] for bank in (found, calibrate(made.correct))]
        errors = [np.std(each.to_numpy() - made.ability) for each in scores]
        assert errors[0] < 1.03 * errors[1]


def test_a_hard_item_whose_slope_guessing_hides_is_not_called_miskeyed():
    generator = np.random.default_rng(0)
    for seed in range(8):
        bank = np.append(0.7, generator.uniform(0.8, 1.8, 11)), np.append(2.3, generator.normal(size=11))
        assert "miskeyed" not in calibrate(cohort(1000, 12, bank=bank, guessing=0.25, seed=seed).correct).items[0].note


def test_real_puzzles_with_sixty_answers_each_mostly_reach_production_and_none_is_rejected(shared):
    found = calibrate(shared / "data/mars_calibration/responses.csv")
    assert found.model == "3pl" and not ids(found, "rejected")
    assert len(ids(found, "production")) > 0.8 * len(found.items)


def test_flat_items_stay_out_of_production_on_very_thin_data_with_guessing():
    generator, promoted = np.random.default_rng(0), 0
    for _ in range(25):
        bank = np.append(np.full(16, 0.01), generator.uniform(0.5, 2.5, 84)), generator.normal(size=100)
        made = cohort(350, 100, 10, bank=bank, guessing=0.25, seed=generator.integers(2**32))
        promoted += sum(item.status == "production" for item in calibrate(made.matrix(made.correct), "2pl").items[:16])
    assert promoted <= 4  # of 400


def test_a_few_flat_items_do_not_hide_among_sound_ones():
    generator, promoted = np.random.default_rng(0), 0
    for seed in range(150):
        slopes = np.append(np.full(2, 0.01), generator.uniform(0.5, 2.5, 18))
        found = calibrate(cohort(50, 20, bank=(slopes, generator.normal(size=20)), seed=seed).correct, "2pl")
        promoted += sum(item.status == "production" for item in found.items[:2])
    assert promoted <= 7  # of 300; at 1%, more has a chance of 1 in 90


@pytest.mark.parametrize("persons", [100, 300])
def test_about_one_flat_item_in_a_hundred_reaches_production(persons):
    generator, promoted = np.random.default_rng(0), []
    for seed in range(20):
        slopes = np.append(np.full(10, 0.01), generator.uniform(0.7, 2, 30))
        found = calibrate(cohort(persons, 40, bank=(slopes, generator.normal(size=40)), seed=seed).correct, "2pl")
        promoted.append([item.status == "production" for item in found.items])
    assert np.sum(promoted, axis=0)[:10].sum() <= 5  # of 200; at 1%, more has a chance of 1 in 60
    assert np.mean(promoted, axis=0)[10:].mean() > 0.85


@pytest.mark.parametrize("behaviour", ["clicks", "tosses a coin", "quits", "skips"])
def test_persons_who_are_not_answering_promote_no_flat_item_and_bend_no_sound_one(behaviour, caplog):
    made, generator = cohort(1500, 40), np.random.default_rng(1)
    made.correct[:, 7::8] = generator.random((1500, 5)) < 0.85
    clean = calibrate(with_skips(made, np.zeros_like(made.correct)))
    skipped = np.zeros_like(made.correct)
    if behaviour == "quits":
        made.correct[:150] *= np.arange(40) < generator.integers(5, 35, (150, 1))
    elif behaviour == "skips":
        skipped[:150] = generator.random((150, 40)) < 0.4
    else:
        made.correct[:75] = generator.random((75, 40)) < (0.25 if behaviour == "clicks" else 0.5)
    found = calibrate(with_skips(made, skipped))
    assert caplog.text.count("persons are left out") == 1
    assert "left out" in found.reason and "left out" not in clean.reason
    assert ids(found, "production") == ids(clean, "production") == [str(n) for n in range(40) if n % 8 != 7]
    slopes = [[item.discrimination for item in each.items if item.status == "production"] for each in (found, clean)]
    assert np.mean(slopes[0]) == pytest.approx(np.mean(slopes[1]), rel=0.05)


def test_persons_who_skip_only_what_they_do_not_know_stay_in():
    made = cohort(1500, 40)
    found = calibrate(with_skips(made, ~made.correct & (np.arange(1500) < 300)[:, None]))
    np.testing.assert_allclose(estimated(found.items), estimated(calibrate(made.correct).items))


def test_a_milder_dependence_is_named_and_both_items_stay():
    made, generator = cohort(2000, 30, bank=(np.full(30, 1.2), np.zeros(30))), np.random.default_rng(1)
    made.correct[:, 7] = np.where(generator.random(2000) < 0.35, made.correct[:, 2], made.correct[:, 7])
    found = calibrate(made.correct)
    assert [pair[:2] for pair in found.dependent_pairs] == [("3", "8")]
    assert len(ids(found, "production")) == 30
    assert "locally dependent on 8" in found.items[2].note


@pytest.mark.parametrize("items", [8, 25])
def test_steep_items_that_are_independent_stay_in_production(items):
    slopes = np.append([4.0, 4.0], np.ones(items - 2))
    made = cohort(2000, items, bank=(slopes, np.append([0, 0], np.linspace(-1, 1, items - 2))))
    found = calibrate(made.correct)
    assert (len(ids(found, "production")), found.dependent_pairs) == (items, [])


def test_a_column_that_follows_from_the_others_is_not_scored():
    made = cohort(2000, 15)
    found = calibrate(np.column_stack([made.correct, made.correct.sum(axis=1) > 7]))
    assert found.items[-1].status != "production"


def test_five_answers_an_item_decide_nothing(tmp_path):
    found = calibrate(cohort(100, 300, 15).frame().drop("seconds"))
    assert {item.status for item in found.items} == {"pretest"}
    found.write_report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert all(f"<tr><td>{item.id}</td><td>pretest</td>" in page for item in found.items)
    assert "no reliability to give" in page


def test_noise_puts_next_to_nothing_into_production():
    generator = np.random.default_rng(0)
    assert sum(len(ids(calibrate(generator.random((300, 20)) < 0.5), "production")) for _ in range(5)) <= 5


def test_a_real_item_without_a_usable_difficulty_is_left_for_pretesting(shared):
    found = calibrate(shared / "data/chess/responses.csv")
    # The slopes of the other two are within 2.5 standard errors of 0.
    assert (ids(found, "pretest"), ids(found, "rejected")) == (["Y15", "Y27", "Y36"], [])


def test_slopes_from_112_responses_are_unbiased_and_their_intervals_cover():
    errors, widths = [], []
    for seed in range(100, 108):
        made = cohort(1500, 200, 15, seed=seed)
        items = calibrate(made.frame(), "2pl").items
        assert sum(item.status == "production" for item in items) >= 180
        errors.append(estimated(items)[0] - made.truth(items)[0])
        widths.append(1.96 * estimated(items, "discrimination_se")[0])
    assert abs(np.mean(errors)) < 0.03
    assert np.mean(np.abs(errors) < widths) >= 0.93


def test_a_few_times_that_say_nothing_do_not_pass_for_srt():
    for seed in range(5):
        made = cohort(25, 6, seed=seed, weight=0.0)
        assert calibrate(made.frame()).model != "srt"


def test_rasch_is_the_1pl(cli, tmp_path):
    cohort(200, 6).frame().write_csv(tmp_path / "responses.csv")
    rasch, one_pl = (cli("calibrate", tmp_path / "responses.csv", "--model", name) for name in ("Rasch", "1pl"))
    assert (rasch.returncode, rasch.stdout) == (0, one_pl.stdout)
