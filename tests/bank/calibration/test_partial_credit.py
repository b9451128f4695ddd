"""Calibration of graded and partial-credit items, against R's mirt, numerical derivatives and a simulation's truth."""

import numpy as np
import polars as pl
import pytest
from ratings import chances, rating_bank, ratings

from tempocat import DataError, Item, calibrate, dif, score
from tempocat.bank.files import read_bank

MODELS = ["grm", "gpcm"]


def made(model, categories, persons=1000, seed=0, mean=0.0, sd=1.0):
    generator = np.random.default_rng(seed)
    bank = rating_bank(generator, categories)
    return bank, ratings(model, bank, generator.normal(mean, sd, persons), generator)


def flat(items):
    return np.concatenate([[item.discrimination, *(item.steps or [item.difficulty])] for item in items])


def errors(found):
    listed = [cell and list(map(float, cell.strip("[]").split())) for cell in found.table()["steps_se"]]
    pairs = zip(found.items, listed, strict=True)
    return np.concatenate([[item.discrimination_se or np.nan, *(own or [item.difficulty_se])] for item, own in pairs])


def standardised(found, bank):
    return (flat(found.items) - np.concatenate([[a, *steps] for a, steps in bank])) / errors(found)


@pytest.mark.parametrize("model", MODELS)
def test_promis_anxiety_matches_mirt(shared, model):
    expected = pl.read_csv(shared / "reference/promis_anxiety_mml.csv").filter(model=model)
    found = calibrate(shared / "data/promis_anxiety/responses.csv", model, priors=False, lowest=1)
    assert [item.id for item in found.items] == expected["item"].to_list()
    np.testing.assert_allclose(flat(found.items), expected[:, 2:7].to_numpy().ravel(), atol=0.001)
    assert found.log_likelihood == pytest.approx(expected["log_likelihood"][0], abs=0.01)
    assert {(item.model, item.status) for item in found.items} == {(model, "production")}


@pytest.mark.parametrize("model", MODELS)
def test_standard_errors_are_those_of_the_numerical_hessian(model):
    _, answers = made(model, [2, 3, 4, 3], 600)
    found = calibrate(answers, model, priors=False)
    patterns, counts = np.unique(answers.astype(int), axis=0, return_counts=True)
    nodes, weights = np.polynomial.hermite_e.hermegauss(41)

    def log_likelihood(point):
        items = zip(np.split(point, [2, 5, 9]), patterns.T, strict=True)
        return counts @ np.log(weights @ np.prod([chances(model, p[0], p[1:], nodes)[:, own] for p, own in items], 0))

    best, steps = flat(found.items), 1e-3 * np.eye(12)
    corners = [(1, 1), (1, -1), (-1, 1), (-1, -1)]
    hessian = [
        [sum(s * t * log_likelihood(best + s * one + t * other) for s, t in corners) / 4e-6 for one in steps]
        for other in steps
    ]
    np.testing.assert_allclose(errors(found), np.sqrt(np.linalg.inv(-np.array(hessian)).diagonal()), rtol=0.03)


@pytest.mark.parametrize("model", MODELS)
def test_intervals_cover_in_a_mixed_sparse_bank(model):
    scores = []
    for seed in range(8):
        bank, answers = made(model, [2, 3, 5, 7] * 4, 800, seed)
        answers[np.random.default_rng(seed).random(answers.shape) < 0.4] = np.nan
        listed = [Item(str(number), categories=len(steps) + 1) for number, (_, steps) in enumerate(bank)]
        scores += list(standardised(calibrate(answers, model, bank=listed), bank))
    assert np.mean(np.abs(scores) < 1.96) == pytest.approx(0.95, abs=0.03)


@pytest.mark.parametrize("model", MODELS)
def test_auto_finds_each_items_categories_and_the_model(model):
    bank, answers = made(model, [2, 3, 4, 5, 6] * 2, 4000)
    found = calibrate(answers)
    assert found.model == model
    assert [item.categories for item in found.items] == [2, 3, 4, 5, 6] * 2
    assert [item.model for item in found.items[:2]] == ["logistic", model]
    assert abs(standardised(found, bank)).max() < 3.5


def test_the_partial_credit_model_has_one_slope():
    generator = np.random.default_rng(0)
    bank = [(1.3, steps) for _, steps in rating_bank(generator, [2, 3, 4, 5] * 2)]
    found = calibrate(ratings("gpcm", bank, generator.normal(size=1000), generator), "pcm")
    assert found.model == "pcm"
    assert len({item.discrimination for item in found.items}) == 1
    assert abs(standardised(found, bank)).max() < 3.5


def test_guessing_is_estimated_beside_partial_credit():
    generator = np.random.default_rng(0)
    bank = rating_bank(generator, [2] * 15 + [4] * 5)
    answers = ratings("gpcm", bank, generator.normal(size=3000), generator)
    answers[:, :15] = np.maximum(answers[:, :15], generator.random((3000, 15)) < 0.25)
    found = calibrate(answers)
    assert found.model == "3pl+gpcm"
    assert np.mean([item.guessing for item in found.items[:15]]) == pytest.approx(0.25, abs=0.04)
    np.testing.assert_allclose([item.steps for item in found.items[15:]], [steps for _, steps in bank[15:]], atol=0.25)


@pytest.mark.parametrize("model", MODELS)
def test_anchors_put_new_items_on_their_scale(model):
    bank, answers = made(model, [5] * 10, 1500, mean=0.6, sd=1.3)
    anchors = [Item(str(n), a, steps=steps, model=model) for n, (a, steps) in enumerate(bank[:5], 1)]
    found = calibrate(answers, model, anchors=anchors)
    assert found.items[:5] == anchors
    assert found.population == pytest.approx((0.6, 1.3), abs=0.1)
    listed = np.array([cell.strip("[]").split() for cell in found.table()["steps_se"][5:]], float)
    assert (abs([item.steps for item in found.items[5:]] - np.array([s for _, s in bank[5:]])) < 3.5 * listed).all()


def test_a_reversed_item_gives_the_estimates_and_scores_of_its_turned_answers(tmp_path):
    _, answers = made("grm", [5, 5, 2, 4, 5, 5], 500)
    worded = answers.copy()
    worded[:, 1:3] = [4, 1] - worded[:, 1:3]
    plain = calibrate(answers, "grm")
    found = calibrate(worded, "grm", bank=[Item(str(n), reversed=n in (2, 3)) for n in range(1, 7)])
    np.testing.assert_allclose(flat(found.items), flat(plain.items), atol=1e-6)
    found.table().write_csv(tmp_path / "bank.csv")
    assert read_bank(tmp_path / "bank.csv") == found.items
    np.testing.assert_allclose(
        score(tmp_path / "bank.csv", worded)["ability"], score(plain.items, answers)["ability"], atol=1e-6
    )


@pytest.mark.parametrize("model", MODELS)
def test_an_item_that_should_have_been_reversed_is_rejected_and_the_report_says_why(model, tmp_path):
    _, answers = made(model, [5] * 6, 500)
    answers[:, 2] = 4 - answers[:, 2]
    found = calibrate(answers, model)
    assert [item.id for item in found.items if item.status != "production"] == ["3"]
    found.write_report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "Of 6 items, 1 needs a look" in page and "worded the other way round" in page
    assert page.count("Category 4") == 6


@pytest.mark.parametrize("priors", [True, False])
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("unused", "instead"), [(0, 1), (2, 1), (4, 3)])
def test_an_unused_category_keeps_its_place_and_is_all_but_ruled_out(model, priors, unused, instead):
    _, answers = made(model, [5] * 8, 600)
    answers[answers[:, 0] == unused, 0] = instead
    found = calibrate(answers, model, priors=priors, categories=5)
    item = found.items[0]
    assert (found.converged, item.status, len(item.steps)) == (True, "production", 4)
    assert f"nobody chose option {unused + 1} of 5" in item.note
    nodes, weights = np.polynomial.hermite_e.hermegauss(41)
    shares = weights @ chances(model, item.discrimination, item.steps, nodes) / weights.sum()
    np.testing.assert_allclose(shares, np.bincount(answers[:, 0].astype(int), minlength=5) / 600, atol=0.02)
    assert 0 < shares[unused] < 0.01


def test_an_item_too_severe_for_its_top_answer_keeps_the_others_scale():
    generator = np.random.default_rng(0)
    bank = [(2.0, np.array([1.0, 1.5, 2.0, 9.0])), *rating_bank(generator, [5] * 6)]
    found = calibrate(ratings("grm", bank, generator.normal(size=500), generator), "grm")
    assert [item.categories for item in found.items] == [5] * 7


@pytest.mark.parametrize("priors", [True, False])
@pytest.mark.parametrize("model", [*MODELS, "pcm"])
def test_an_item_with_one_answer_is_left_for_pretesting(model, priors, tmp_path):
    _, answers = made("grm", [5] * 6, 300)
    answers[:, 0] = 0
    found = calibrate(answers, model, priors=priors)
    assert [(item.status, item.categories) for item in found.items] == [("pretest", 5)] + [("production", 5)] * 5
    found.write_report(tmp_path / "report.html")


def test_scores_that_may_be_codes_are_refused():
    _, answers = made("grm", [5] * 6, 300)
    with pytest.raises(DataError, match="--lowest 1"):
        calibrate(answers + 1, "grm")
    answers[::20, 2] = 9
    with pytest.raises(DataError, match=r"9 is not a score.*--missing"):
        calibrate(answers, "grm")
    _, answers = made("grm", [2] * 6, 300)
    answers[::20, 2:4] = 2
    with pytest.raises(DataError, match=r"third score.*--missing"):
        calibrate(answers)


@pytest.mark.parametrize("options", ["Never|Rarely|Sometimes|Often|Always", "5"])
def test_a_score_beyond_the_listed_options_is_refused(options):
    generator = np.random.default_rng(0)
    ratings = (generator.normal(3, 1, (400, 1)) + generator.normal(size=(400, 6))).round().clip(1, 5)
    ratings[generator.random(ratings.shape) < 0.05] = 6
    bank = [Item(f"q{number}", attributes={"options": options}) for number in range(6)]
    with pytest.raises(DataError, match=r"'q0' has 5 options, and its scores make 6 categories.*--missing"):
        calibrate(ratings, bank=bank, lowest=1)
    persons = {"person": range(1, 401), "sex": ["f", "m"] * 200}
    with pytest.raises(DataError, match="'q0' has 5 options"):
        dif(ratings, persons, group="sex", focal="f", bank=bank, lowest=1)
    assert {item.categories for item in calibrate(ratings, bank=bank, lowest=1, missing=[6]).items} == {5}
