"""In a file, leaving a test early or leaving items out wins no pass."""

from dataclasses import replace

import exams
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import tempocat
from tempocat import DataError, Item
from tempocat.bank.files import read_responses

LENGTH = 60
DIFFICULTIES = np.linspace(-1.5, 1.5, LENGTH)[np.arange(LENGTH) * 7 % LENGTH]


@pytest.fixture(params=[1, 2], ids=["one scale", "two scales"])
def config(request, tmp_path):
    """A fixed form, whose last item is field-tested."""
    items = {"item": [f"q{number}" for number in range(LENGTH)], "discrimination": 1.0, "difficulty": DIFFICULTIES}
    items["status"] = ["production"] * (LENGTH - 1) + ["calibrated"]
    items |= {"scale": ["a", "b"] * (LENGTH // 2)} if request.param == 2 else {}
    pl.DataFrame(items).write_csv(tmp_path / "bank.csv")
    scales = "[scales]\ncorrelations = 0.8\n" * (request.param == 2)
    (tmp_path / "exam.toml").write_text(f'bank = "bank.csv"\n[stop]\nmax_items = 70\ncut_scores = [0.0]\n{scales}')
    return tmp_path / "exam.toml"


def answers(ability, people=4000):
    return 1.0 * (np.random.default_rng(0).logistic(size=(people, LENGTH)) < ability - DIFFICULTIES)


@pytest.mark.parametrize("reached", [5, 12, 30, 55])
def test_leaving_early_raises_no_chance_of_passing(config, reached, caplog):
    scores = answers(-0.5)
    whole = tempocat.score(config, scores)
    assert "whole test" not in caplog.text and "cut_short" not in whole["validity"]
    scores[1:, reached:] = np.nan
    left = tempocat.score(config, scores)
    assert left["passed"].fill_null(0).mean() < whole["passed"].mean() + 0.02
    assert "fewer than the 59 answers of a whole test" in caplog.text


def test_someone_clearly_above_the_cut_passes_without_finishing(config):
    scores = answers(2.0, 200)
    scores[1:, 40:] = np.nan
    assert tempocat.score(config, scores)["passed"].mean() > 0.95


@pytest.mark.parametrize("as_table", [False, True])
def test_blanks_can_count_as_wrong(config, as_table):
    scores = answers(0.0, 50)
    scores[-1] = np.nan
    blanked = np.where((scores == 0) & (np.arange(LENGTH) % 2 == 1), np.nan, scores)
    if as_table:
        blanked = pl.DataFrame(blanked, [f"q{number}" for number in range(LENGTH)], nan_to_null=True)
    found, expected = tempocat.score(config, blanked, blanks="wrong"), tempocat.score(config, scores)
    assert found["score"].to_list() == pytest.approx(expected["score"].to_list())
    assert found["score"][-1] is None


@pytest.mark.parametrize(
    "columns",
    [
        {"status": ["scored"] * 18 + ["pretest"] * 2},
        {"discrimination": [1.0] * 18 + [None] * 2, "difficulty": [0.0] * 18 + [None] * 2},
        {"discrimination": 1.0, "difficulty": 0.0, "status": ["production"] * 18 + ["calibrated"] * 2},
    ],
)
def test_blanks_of_field_test_items_stay_not_given(columns, caplog):
    scores = answers(np.random.default_rng(1).normal(size=(500, 1)), 500)[:, :20]
    scores[::2, -2] = scores[:, -1] = scores[:10, 0] = np.nan
    bank = pl.DataFrame({"item": [f"q{number}" for number in range(20)]} | columns)
    table = tempocat.calibrate(scores, "2pl", bank=bank, blanks="wrong").table()
    assert table["responses"][:19].to_list() == [500] * 18 + [250]
    assert "blank" not in caplog.text and "--missing" not in caplog.text


def test_a_scored_item_that_half_left_blank_is_named(config, caplog):
    scores = answers(0.0, 100)
    scores[::2, 7] = np.nan
    tempocat.score(config, scores, blanks="wrong")
    assert "'q7' for 50% of people" in caplog.text


def test_blanks_are_never_asked_for_in_vain(config):
    with pytest.raises(DataError, match="give one"):
        tempocat.score(config, answers(0.0, 5), blanks="wrong", missing=["NA"])
    with pytest.raises(DataError, match="read already"):
        tempocat.score(config, read_responses(answers(0.0, 5)), blanks="wrong")


def test_a_long_table_has_no_blanks_to_fill(config):
    with pytest.raises(DataError, match="a row for each response"):
        tempocat.score(config, pl.DataFrame({"person": ["a"], "item": ["q1"], "correct": [1]}), blanks="wrong")


def test_a_result_does_not_depend_on_who_else_is_in_the_file(config):
    scores = answers(0.4, 40)
    scores[1:, 12:] = np.nan
    together = tempocat.score(config, scores).drop("person")
    assert "cut_short" in together["validity"]
    assert_frame_equal(tempocat.score(config, scores[1:]).drop("person"), together[1:])


@pytest.mark.parametrize("scales", [1, 2])
@pytest.mark.parametrize("stop", [{"min_items": 8}, {"min_items": 8, "standard_error": 0.4}, {"min_items": 25}])
def test_the_plain_answers_of_an_adaptive_test_give_its_results(scales, stop):
    generator = np.random.default_rng(scales)
    items = exams.bank(120, limit=None)
    settings = {"stop": {"max_items": 25, "cut_scores": [0.0]} | stop}
    if scales == 2:
        items = [replace(item, attributes={"scale": "ab"[number % 2]}) for number, item in enumerate(items)]
        settings["scales"] = {"correlations": 0.7}
    with exams.opened(items, **settings) as exam:
        live = [exams.take(exam, f"p{n}", generator.normal(), exams.by_id(items), generator) for n in range(80)]
    rows = [(result.person, each.item, int(each.correct)) for result in live for each in result.responses]
    log = pl.DataFrame(rows, ["person", "item", "correct"], orient="row")
    found = tempocat.score(exams.exam(items, **settings), log)
    assert found["score"].to_list() == pytest.approx([result.score for result in live], abs=1e-6)
    assert set(found["validity"]) == {"valid"}

    common = log["item"].mode().min()
    without = [replace(item, status="rejected") if item.id == common else item for item in items]
    assert set(tempocat.score(exams.exam(without, **settings), log)["validity"]) == {"valid"}
    miskeyed = [replace(item, discrimination=-1.0) if item.id == common else item for item in without]
    assert tempocat.score(exams.exam(miskeyed, **settings), log)["score"].null_count() == 0


def test_a_field_test_item_keeps_no_exhausted_scale_waiting():
    generator = np.random.default_rng(1)
    items = exams.bank(64, limit=None)
    items = [replace(item, attributes={"scale": "ab"[number >= 4]}) for number, item in enumerate(items)]
    stop = {"max_items": 40, "cut_scores": [0.0], "standard_error": 0.35}
    with exams.opened(items, stop=stop) as exam:
        live = [exams.take(exam, f"p{n}", generator.normal(), exams.by_id(items), generator) for n in range(60)]
    rows = [(result.person, each.item, int(each.correct)) for result in live for each in result.responses]
    log = pl.DataFrame([*rows, ("p0", "new", 1)], ["person", "item", "correct"], orient="row")
    new = replace(items[0], id="new", status="calibrated")
    found = tempocat.score(exams.exam([*items, new], stop=stop), log)
    assert found["score"].to_list() == pytest.approx([result.score for result in live], abs=1e-6)


@pytest.mark.parametrize("status", ["rejected", "pretest"])
def test_blanks_of_an_item_that_is_no_longer_scored_cut_nobody_short(config, status):
    scores = pl.DataFrame(answers(0.0, 200)[:, :40], [f"q{number}" for number in range(40)])
    blanked = scores.select(pl.all().replace(0, None))
    config.write_text(config.read_text().replace("max_items = 70", "max_items = 40\nmin_items = 40"))
    bank = config.with_name("bank.csv")
    bank.write_text(bank.read_text().replace("production", status, 1))
    found = tempocat.score(config, blanked, blanks="wrong")
    assert set(found["validity"]) == {"valid"}
    assert_frame_equal(found, tempocat.score(config, scores, blanks="wrong"))


def test_dif_takes_a_field_test_items_blanks_as_not_given():
    scores = answers(np.random.default_rng(1).normal(size=(600, 1)), 600)[:, :12]
    scores[:200, -1] = np.nan
    listed = {"item": [f"q{number}" for number in range(12)], "status": ["scored"] * 11 + ["pretest"]}
    persons = {"person": range(1, 601), "site": ["a"] * 300 + ["b"] * 300}
    table = tempocat.dif(scores, persons, group="site", focal="a", bank=listed, blanks="wrong").table()
    assert table["focal_responses"].to_list() == [300] * 11 + [100]


def test_sessions_without_a_score_are_warned_of_and_reported(config, caplog, cli, tmp_path):
    scores = answers(0.0, 100)
    scores[:30, 2:] = np.nan
    pl.DataFrame(scores, [f"q{number}" for number in range(LENGTH)], nan_to_null=True).write_csv(tmp_path / "wide.csv")
    assert tempocat.score(config, scores)["score"].null_count() == 30
    assert "30 people have fewer" in caplog.text
    assert cli("report", config, "--responses", tmp_path / "wide.csv", "--out", tmp_path / "board.html").returncode == 0
    assert "30 of 100 sessions were cut short" in (tmp_path / "board.html").read_text("utf-8")


def test_an_item_that_is_thrown_out_cuts_nobody_short(config):
    scores = answers(0.0, 200)
    scores[:, 40:] = np.nan
    config.write_text(config.read_text().replace("max_items = 70", "max_items = 40\nmin_items = 40"))
    bank = config.with_name("bank.csv")
    bank.write_text(bank.read_text().replace("production", "rejected", 1))
    assert set(tempocat.score(config, scores)["validity"]) == {"valid"}


def form(scales, rejected=0, **changes):
    return [
        replace(item, status="rejected", **changes) if number < rejected else item
        for number in range(40)
        for item in [Item(f"q{number}", 1.0, DIFFICULTIES[number], attributes={"scale": "ab"[number % scales]})]
    ]


FORM = {"min_items": 40, "max_items": 40, "cut_scores": [0.0]}


@pytest.mark.parametrize("scales", [1, 2])
@pytest.mark.parametrize("slope", [1.0, -1.0])
def test_rejected_items_shorten_no_whole_form_and_complete_no_short_one(scales, slope):
    scores = answers(-0.3, 100)[:, :40]
    exam = exams.exam(form(scales, 5, discrimination=slope), stop=FORM)
    assert set(tempocat.score(exam, scores)["validity"]) == {"valid"}
    scores[:, 35:] = np.nan
    assert tempocat.score(exam, scores)["score"].null_count() == 100


def test_a_rejected_item_needs_no_scale():
    exam = exams.exam(form(2, 1, attributes={}), stop=FORM)
    assert set(tempocat.score(exam, answers(0.0, 20)[:, :40])["validity"]) == {"valid"}


def test_a_minimum_that_nobody_could_reach_is_refused():
    with pytest.raises(tempocat.ConfigError, match="min_items is 40, but the bank scores only 39"):
        tempocat.score(exams.exam(form(1)[1:], stop=FORM), answers(0.0, 20)[:, :39])


def test_blanks_that_may_be_misses_or_items_not_given_are_refused():
    scores = answers(np.random.default_rng(1).normal(size=(500, 1)), 500)[:, :12]
    scores[::5, -1] = np.nan
    with pytest.raises(DataError, match="'new' is blank for 20%"):
        tempocat.calibrate(scores, "2pl", bank=[*form(1)[:11], Item("new", attributes={"scale": "a"})], blanks="wrong")


@pytest.mark.parametrize("as_table", [False, True])
@pytest.mark.parametrize("longest", [30, 70])
def test_leaving_misses_blank_wins_no_pass_unasked(config, as_table, longest):
    config.write_text(config.read_text().replace("max_items = 70", f"max_items = {longest}"))
    scores = answers(0.2, 20)
    scores[3, scores[3] == 0] = np.nan
    source = pl.DataFrame(scores, [f"q{number}" for number in range(LENGTH)], nan_to_null=True) if as_table else scores
    with pytest.raises(DataError, match="person '4' has blanks or codes between"):
        tempocat.score(config, source)
    wrong, missing = (tempocat.score(config, source, blanks=blanks)["score"][3] for blanks in ("wrong", "missing"))
    assert wrong < missing


def test_a_form_stays_whole_without_its_rejected_items_column():
    scores = answers(0.0, 50)[:, :40]
    scores[:, 0] = np.nan
    assert set(tempocat.score(exams.exam(form(1, 1), stop=FORM), scores)["validity"]) == {"valid"}


def test_blanks_are_asked_about_though_nobody_is_complete_and_not_once_explained():
    exam, scores = exams.exam(form(1), stop={"max_items": 30, "cut_scores": [0.0]}), answers(0.0, 20)[:, :40]
    np.fill_diagonal(scores, np.nan)
    with pytest.raises(DataError, match="--blanks missing"):
        tempocat.score(exam, scores)
    read = read_responses(scores, matrix_items=[item.id for item in exam.items], blanks="missing")
    assert set(tempocat.score(exam, read)["validity"]) == {"valid"}


def adaptive_log(stop, scales=1, people=150):
    """The bank, the settings, and the plain answers of a live test that classifies."""
    generator = np.random.default_rng(3)
    items = [replace(item, attributes={"scale": "ab"[n % scales]}) for n, item in enumerate(exams.bank(80, limit=None))]
    settings = {"stop": {"max_items": 20, "cut_scores": [0.0]} | stop}
    with exams.opened(items, **settings) as exam:
        live = [exams.take(exam, f"p{n}", generator.normal(), exams.by_id(items), generator) for n in range(people)]
    rows = [(result.person, each.item, int(each.correct)) for result in live for each in result.responses]
    return items, settings, pl.DataFrame(rows, ["person", "item", "correct"], orient="row")


@pytest.mark.parametrize("change", ["recalibrated", "set back"])
@pytest.mark.parametrize(
    ("stop", "scales"), [({"min_items": 5}, 1), ({"min_items": 6}, 2), ({"standard_error": 0.4}, 1)]
)
def test_a_log_whose_bank_has_changed_cuts_nobody_short_unasked(stop, scales, change):
    items, settings, log = adaptive_log(stop, scales)
    generator, common = np.random.default_rng(4), log["item"].mode().min()
    if change == "set back":
        items = [Item(item.id, attributes=item.attributes) if item.id == common else item for item in items]
    else:
        slopes = [item.discrimination * generator.lognormal(-0.08, 0.15) for item in items]
        items = [replace(item, discrimination=slope) for item, slope in zip(items, slopes, strict=True)]
    exam = exams.exam(items, **settings)
    with pytest.raises(DataError, match=r"just short of a stopping rule.*--endings rule"):
        tempocat.score(exam, log)
    found = tempocat.score(exam, log, endings="rule")
    assert set(found["validity"]) == {"valid"}
    assert found["score"].to_list() == pytest.approx(found["ability"].to_list()) or scales > 1
    assert not tempocat.score(exam, log, endings="clock").equals(found)


@pytest.mark.parametrize("stop", [{"min_items": 5}, {"standard_error": 0.4}])
def test_those_who_leave_an_adaptive_test_get_no_log_refused(stop):
    items, settings, log = adaptive_log(stop)
    generator, exam = np.random.default_rng(5), exams.exam(items, **settings)
    for leaving in (0.05, 0.3, 1.0):
        last = {f"p{n}": generator.integers(1, 20) if generator.random() < leaving else 20 for n in range(150)}
        left = log.filter(pl.int_range(pl.len()).over("person") < pl.col("person").replace_strict(last))
        assert_frame_equal(tempocat.score(exam, left), tempocat.score(exam, left, endings="clock"))


def test_rejected_items_that_someone_never_met_do_not_make_up_their_minimum():
    items = exams.bank(60, limit=None)
    items[50:] = [replace(item, status="rejected") for item in items[50:]]
    rules = exams.exam(items, stop={"max_items": 30, "min_items": 10, "cut_scores": [0.0]})
    answer = pl.DataFrame({"person": "ann", "item": ["i0"], "correct": [1]})
    scores = tempocat.score(rules, answer, endings="rule")
    assert scores.select("score", "validity").row(0) == (None, "cut_short")
