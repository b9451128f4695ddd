"""Both reports, on a live test whose examinees and truth are made here."""

import html
import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import paces
import polars as pl
import pytest
from exams import bank, exam, opened
from polars.testing import assert_frame_equal
from scipy.special import expit

from tempocat import DataError, Item, Operations, UnknownSessionError, report

HOSTILE = "<script>alert(1)</script>"
ITEMS = [
    replace(item, attributes={"area": ("algebra", HOSTILE)[n % 2], "prompt": f"Secret {n}?"})
    for n, item in enumerate(bank(40, limit=None, prefix="quest"))
]
MISKEYED = max(ITEMS, key=lambda item: item.discrimination - 2 * abs(item.difficulty)).id
RULES = {
    "stop": {"max_items": 16, "min_items": 16, "cut_scores": [-0.4]},
    "score": {"slope": 100, "intercept": 540, "decimals": 0, "subscores": "area"},
    "content": {"count": [{"name": "algebra", "where": {"area": "algebra"}, "exactly": 7}]},
    "monitor": {"enabled": False},
}


def sit(manager, person, ability, generator, **conditions):
    """B is the right option, and the key too, except on the miskeyed item, whose key is C."""
    step = manager.start(person, **conditions)
    while step.item:
        item = ITEMS[int(step.item.id[5:])]
        knows = generator.random() < expit(item.discrimination * (ability - item.difficulty))
        choice = "B" if knows else "ACD"[generator.integers(3)]
        step = manager.respond(step.session, item.id, choice == "BC"[item.id == MISKEYED], choice=choice)
    return manager.result(step.session)


def words(page):
    return html.unescape(re.sub(r"<[^>]+>", " ", re.sub(r"<style.*?</style>", "", page.html(), flags=re.DOTALL)))


@pytest.fixture(scope="module")
def given(tmp_path_factory):
    folder, generator = tmp_path_factory.mktemp("given"), np.random.default_rng(0)
    languages = np.array(["rare"] * 2 + ["home", "other"] * 299)
    abilities = generator.normal(0.4, 0.9, 600) - 0.8 * (languages == "other")
    with opened(ITEMS, folder / "exam.sqlite", **RULES) as manager:
        results = [
            sit(manager, f"p{number}", abilities[number], generator, groups={"language": str(language)})
            for number, language in enumerate(languages)
        ]
        manager.start("open")
        ended = manager.end(manager.start("ended").session)
        Operations(manager).export_responses(folder / "responses.csv")
        Operations(manager).export_results(folder / "results.csv")
        Operations(manager).archive(folder / "archive.sqlite")
    source = {"config": exam(ITEMS, **RULES), "store": folder / "exam.sqlite"}
    found = {"results": results, "abilities": abilities, "languages": languages, "ended": ended}
    return SimpleNamespace(folder=folder, source=source, board=report(**source), **found)


def test_the_boards_figures_agree_with_the_results_and_the_truth(given):
    figures, scores = given.board.figures, np.array([result.score for result in given.results])
    assert (figures["examinees"], figures["pass_rate"]) == (600, np.mean(scores >= 500))
    assert (figures["mean"], figures["sd"]) == pytest.approx((scores.mean(), scores.std(ddof=1)))
    assert figures["reliability"] == pytest.approx(np.corrcoef(scores, given.abilities)[0, 1] ** 2, abs=0.04)
    assert figures["accuracy"] == pytest.approx(np.mean((scores >= 500) == (given.abilities >= -0.4)), abs=0.04)
    assert re.search(r"Not finished: no score\s+1\s.*Still open\s+1\s", words(given.board), re.DOTALL)


def test_pass_rates_are_by_group_and_a_tiny_group_has_none(given):
    rows = {row["group"]: row for row in given.board.tables["groups"].iter_rows(named=True)}
    passed = np.array([result.passed for result in given.results])
    for group in ("home", "other"):
        assert (
            rows[group]["low"]
            < rows[group]["pass_rate"]
            == passed[given.languages == group].mean()
            < rows[group]["high"]
        )
    assert (rows["rare"]["examinees"], rows["rare"]["pass_rate"], rows["rare"]["mean"]) == (2, None, None)
    assert "Where language is other" in words(given.board)


def test_exposure_and_the_blueprint_are_as_delivered(given):
    served = [response.item for result in given.results for response in result.responses]
    assert given.board.tables["items"]["exposure"].to_list() == pytest.approx(
        [served.count(item.id) / 600 for item in ITEMS]
    )
    assert re.search(r"600 of 600 whole tests kept.*algebra\s+exactly 7 where.*7 to 7", words(given.board), re.DOTALL)
    stricter = RULES | {"content": {"count": [{"name": "algebra", "where": {"area": "algebra"}, "min": 8}]}}
    plain = pl.read_csv(given.folder / "responses.csv").select("person", "item", "correct")
    assert "600 of 600 tests broke a content rule" in words(report(exam(ITEMS, **stricter), responses=plain))


def test_the_distractors_give_the_miskeyed_item_away(given):
    options = given.board.tables["options"]
    assert options.filter("attracts_abler").select("item", "option").rows() == [(MISKEYED, "B")]
    assert f"Check the keys of {MISKEYED} (abler examinees pick option B)." in words(given.board)
    picked = [each.choice for result in given.results for each in result.responses if each.item == MISKEYED]
    expected = [(option, option == "C", picked.count(option)) for option in "ABCD"]
    assert options.filter(item=MISKEYED).select("option", "right", "responses").rows() == expected


def test_the_export_gives_the_report_that_the_store_does(given):
    files = {"responses": given.folder / "responses.csv", "persons": given.folder / "results.csv"}
    found = report(exam(ITEMS, **RULES), **files, group="language")
    assert found.figures == pytest.approx(given.board.figures)
    for name, table in given.board.tables.items():
        assert_frame_equal(
            found.tables[name], table, abs_tol=0.2 if name in ("errors", "decisions") else 1e-6, rel_tol=0.02
        )


def test_on_a_fixed_form_point_biserials_are_the_classical_ones():
    generator, items = (
        np.random.default_rng(1),
        [Item(f"q{n}", 1.2, b) for n, b in enumerate(np.linspace(-1.5, 1.5, 20))],
    )
    right = generator.random((800, 20)) < expit(1.2 * (generator.normal(size=(800, 1)) - np.linspace(-1.5, 1.5, 20)))
    table = report(exam(items), responses=right.astype(float)).tables["items"]
    classical = [np.corrcoef(right[:, n], right.sum(axis=1) - right[:, n])[0, 1] for n in range(20)]
    assert table["point_biserial"].to_list() == pytest.approx(classical, abs=0.015)
    assert table["mean_score"].to_list() == pytest.approx(right.mean(axis=0))


def test_options_come_from_a_file_that_is_scored_by_its_key():
    rows = [(str(n), item, "B", "ABBC"[(n + k) % 4]) for n in range(40) for k, item in enumerate(("quest0", "quest1"))]
    table = pl.DataFrame(rows, ["person", "item", "key", "picked"], orient="row")
    options = report(exam(ITEMS[:2], stop={"max_items": 2}), responses=table, key="key", correct="picked").tables[
        "options"
    ]
    assert options.filter(item="quest1").select("option", "right", "share").rows() == [
        ("A", False, 0.25),
        ("B", True, 0.5),
        ("C", False, 0.25),
    ]


@pytest.mark.parametrize("passed", [True, False])
def test_an_examinees_report_has_their_result_and_no_item(given, passed):
    result = next(result for result in given.results if result.passed == passed)
    page = report(session=result.session, out=given.folder / "one.html", **given.source)
    text, (low, high) = words(page), (round(result.score + z * result.score_error) for z in (-1.96, 1.96))
    assert f"{'You passed' if passed else 'You did not pass'}. Your score is {result.score:.0f}, and the pass" in text
    assert f"{low} to {high}" in text
    assert re.search(rf"algebra\s+7\s+{result.subscores['algebra'].score:.0f}\s", text)
    assert not re.search(r"quest\d|Secret", page.html())
    assert (given.folder / "one.html").stat().st_mode & 0o777 == 0o600
    assert report(session=result.person, **given.source).html() == page.html()
    from_file = report(exam(ITEMS, **RULES), result.person, responses=given.folder / "responses.csv")
    assert (from_file.lead, from_file.key_figures) == (page.lead, page.key_figures)


def test_users_text_stays_text(given):
    for page in (given.board, report(session="p5", **given.source)):
        assert HOSTILE in words(page) and "<script" not in page.html()


def test_sessions_and_tests_without_scores_say_so(given):
    assert "has not been finished" in report(session=given.ended.session, **given.source).lead
    with opened(ITEMS) as manager:
        assert "nothing to sum up" in words(report(manager))
        for person in ("kim", "sam"):
            sit(manager, person, 0.0, np.random.default_rng(0))
        assert report(manager).figures["examinees"] == 2 and "rough" in words(report(manager))


def test_mistakes_are_named(given):
    with pytest.raises(UnknownSessionError, match="'nobody'"):
        report(session="nobody", **given.source)
    with pytest.raises(DataError, match=r"'sex'\. Sessions have language"):
        report(group="sex", **given.source)
    with pytest.raises(DataError, match="Check the ids"):
        report(persons=pl.DataFrame({"person": ["x"], "sex": ["f"]}), group="sex", **given.source)


@pytest.mark.parametrize("stakes", ["high", "low"])
def test_only_a_high_stakes_score_is_said_to_ignore_rapid_times(stakes):
    items = paces.timed_bank(40)
    with opened(items, stop={"max_items": 12}, time={"stakes": stakes}) as manager:
        [result] = paces.sit(manager, "p", paces.people(items, 1), clicks_from=6)
        text = words(report(manager, result.session))
    assert ("not on how long they took" in text, "too fast" in text) == (stakes == "high", stakes == "low")


def test_a_learner_sees_their_progress():
    generator = np.random.default_rng(0)
    with opened(ITEMS, stop={"max_items": 10}, learners={"track": True}) as manager:
        results = [sit(manager, "kim", ability, generator, attempt="next") for ability in (-2.0, 0.0, 2.0)]
        assert "Your score has risen" in words(report(manager, "kim"))
        assert "Your progress" not in words(report(manager, results[0].session))


@pytest.mark.parametrize("rules", [{}, {"stop": {"max_items": 12, "cut_scores": [0.0]}}])
def test_several_scales_are_the_profile(rules, tmp_path):
    items = [replace(item, attributes={"scale": ("verbal", "number")[n % 2]}) for n, item in enumerate(ITEMS)]
    generator = np.random.default_rng(0)
    with opened(items, **rules) as manager:
        results = [sit(manager, str(number), generator.normal(), generator) for number in range(30)]
        board, text = report(manager), words(report(manager, "0"))
        Operations(manager).export_responses(tmp_path / "responses.csv")
    verbal = results[0].scales["verbal"]
    assert re.search(rf"verbal\s+{verbal.items}\s+{verbal.score:.2f}".replace("-", "−"), text)
    means = [np.mean([result.scales[name].score for result in results]) for name in ("number", "verbal")]
    for found in (board, report(exam(items, **rules), responses=tmp_path / "responses.csv")):
        assert found.tables["scales"]["mean"].to_list() == pytest.approx(means) and "Scales" in words(found)


@pytest.mark.parametrize("decide", [None, "each", ["verbal"], "mean"])
def test_the_board_is_told_of_the_scales_and_of_their_mean_only_if_it_decides(decide):
    items = [replace(item, attributes={"scale": ("verbal", "number")[n % 2]}) for n, item in enumerate(ITEMS)]
    rules = {"stop": {"max_items": 12, "cut_scores": [0.0]}, "scales": {"decide": decide}} if decide else {}
    generator = np.random.default_rng(0)
    with opened(items, **rules) as manager:
        for number in range(20):
            manager.start(str(number), groups={"site": "ab"[number % 2]})
        results = [sit(manager, str(number), generator.normal(), generator) for number in range(20)]
        board = report(manager)
    text, is_profile = words(board), decide != "mean"
    assert ("Mean score" not in board.key_figures) == ("Score distribution" not in text) == is_profile
    if is_profile:
        reliabilities = board.tables["scales"]["reliability"]
        assert board.key_figures["Lowest reliability"] == f"{reliabilities.min():.2f}"
        for name, reliability in zip(board.tables["scales"]["scale"], reliabilities, strict=True):
            assert f"{reliability:.2f} for {name}" in board.lead and f"Reliability is {reliability:.2f}: that" in text
        means = [
            np.mean([each.scales[name].score for each in results[::2]]) for name in board.tables["scales"]["scale"]
        ]
        assert re.search(r"site\s+a\s+10\s+{:.2f}\s+{:.2f}".format(*means).replace("-", "−"), text)


def test_nobody_passes_a_questionnaire_and_its_categories_are_its_options():
    items = [Item(f"q{n}", 1.5, steps=(-1.0, 0.0, 1.0), model="grm", reversed=n == 0) for n in range(6)]
    answers = (
        np.random.default_rng(0).logistic(size=(60, 6, 1)) + np.linspace(-3, 3, 60)[:, None, None] > [-1.5, 0, 1.5]
    ).sum(2)
    answers[:, 0] = 3 - answers[:, 0]
    test = exam(items, stop={"max_items": 6, "cut_scores": [1.0]}, score={"skips": "missing"})
    board = report(test, responses=answers.astype(float))
    assert board.tables["items"]["point_biserial"].min() > 0.4
    assert board.tables["options"].filter(item="q0")["responses"].to_list() == np.bincount(answers[:, 0]).tolist()
    assert "pass" not in words(report(test, "60", responses=answers.astype(float))).lower()


def test_a_declined_question_is_an_omission_and_a_profile_has_no_overall_score():
    ratings = {"steps": (-1.0, 0.0, 1.0), "model": "grm"}
    items = [Item(f"q{n}", 1.5, **ratings, attributes={"scale": ("calm", "energy")[n % 2]}) for n in range(6)]
    rules = {"stop": {"max_items": 6}, "score": {"skips": "missing", "estimator": "wle"}}
    rows = [(str(n), item.id, None if n < 3 and item.id == "q0" else n % 4) for n in range(12) for item in items]
    rows += [("calm only", item.id, 2 if item.scale == "calm" else None) for item in items]
    answers = {(person, item): answer for person, item, answer in rows}
    log = pl.DataFrame(rows, ["person", "item", "correct"], orient="row")
    with opened(items, **rules) as manager:
        for person in log["person"].unique(maintain_order=True):
            step = manager.start(person)
            while step.item:
                step = manager.respond(step.session, step.item.id, answers[person, step.item.id])
        for source in ({"config": manager}, {"config": exam(items, **rules), "responses": log}):
            board = report(**source)
            assert board.tables["items"]["omitted"].to_list() == [0.25, 0, 0, 0, 0, 0]
            assert "wrong option" not in words(board)
            text = words(report(**source, session="calm only"))
            assert "Your scores are: calm" in text and "for a score on energy" in text
            assert "Your score is" not in words(report(**source, session="5"))


@pytest.mark.parametrize("length", [3, 5])
def test_on_a_short_likert_scale_point_biserials_are_the_classical_ones(length):
    generator, steps = np.random.default_rng(2), np.linspace(-0.8, 0.8, length)[:, None] + np.arange(-1.5, 2)
    items = [Item(f"q{n}", 1.7, model="grm", steps=own) for n, own in enumerate(steps)]
    ticked = (generator.random((1500, length, 1)) < expit(1.7 * (generator.normal(size=(1500, 1, 1)) - steps))).sum(2)
    table = report(exam(items), responses=ticked.astype(float)).tables["items"]
    classical = [np.corrcoef(own, ticked.sum(axis=1) - own)[0, 1] for own in ticked.T]
    assert table["point_biserial"].to_list() == pytest.approx(classical, abs=0.01)


def test_a_weighted_items_marks_are_its_credits():
    generator, difficulties = np.random.default_rng(3), np.linspace(-1, 1, 8)
    right = generator.random((400, 8)) < expit(1.5 * (generator.normal(size=(400, 1)) - difficulties))
    items = [Item(f"q{n}", 1.5, b, 30.0, credits=(1, -1, -1)) for n, b in enumerate(difficulties)]
    options = np.where(right, 0, generator.integers(1, 3, right.shape))
    table = report(exam(items), responses=options.astype(float)).tables["items"]
    assert table["mean_score"].to_list() == pytest.approx(right.mean(axis=0))
    assert table["point_biserial"].min() > 0.3
