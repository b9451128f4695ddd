"""The vectorised kernels of a batch calibration, each against the plain way to the same numbers."""

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components
from scipy.special import logsumexp, softmax

from tempocat import Item
from tempocat.bank.calibration.batch.filtering import Quadrature, answer_forecasts
from tempocat.bank.calibration.batch.mml.design import coefficients_of
from tempocat.bank.calibration.batch.mml.likelihood import Likelihood
from tempocat.bank.calibration.batch.mml.score_products import Scores, subtract_products
from tempocat.bank.calibration.batch.sample import ResponseSample
from tempocat.bank.calibration.batch.screening.disengaged import _AS_IN_A_LIVE_TEST
from tempocat.bank.calibration.engagement import earnest_forecasts, odds_against_forecasts
from tempocat.bank.items import Model
from tempocat.bank.models import log_likelihood, parameters, probability, scored_on_time, time_density
from tempocat.compiled import kernel
from tempocat.compiled.lanes import WIDTH, exponential, load, store

EVERY_MODEL = [
    Item("2pl", 1.3, 0.2),
    Item("4pl", 2.0, -0.5, guessing=0.2, upper=0.95),
    Item("steep", 9.0, 2.5),
    Item("srt", 1.1, 0.4, 30.0),
    Item("own times", 0.8, -1.0, 30.0, time_slope=0.3, time_intercept=0.5),
    Item("no tilt", 0.8, -1.0, 30.0, time_slope=0.0, time_intercept=0.0),
    Item("weighted", 0.9, 0.1, 30.0, credits=(-1.0, 0.0, 2.0)),
    Item("grm", 1.5, model=Model.GRM, steps=(-1.0, 0.0, 1.0)),
    Item("gpcm", 0.7, model=Model.GPCM, steps=(0.5, -0.5)),
]
ROWS = parameters(EVERY_MODEL)


def sample_of(forms, item_count=None):
    """A person for each list of items, who answers at random. Some timed items' responses lack a time."""
    generator = np.random.default_rng(5)
    item = np.concatenate(forms).astype(np.int32)
    rows = ROWS[item % len(ROWS)]
    category = generator.integers(rows["categories"]).astype(np.int8)
    residual = np.where(scored_on_time(rows) & (generator.random(len(item)) < 0.9), generator.random(len(item)), np.nan)
    starts = np.cumsum([0, *map(len, forms)])
    return ResponseSample(item_count or len(ROWS), starts, item, category, residual, np.zeros(len(item), bool))


def forms_of(design, persons):
    generator = np.random.default_rng(6)
    draw = {
        "fixed": lambda: np.arange(len(ROWS)),
        "shuffled": lambda: generator.permutation(len(ROWS)),
        "ragged with repeats": lambda: generator.integers(len(ROWS), size=generator.integers(1, 25)),
    }[design]
    return [draw() for _ in range(persons)]


@kernel
def exponentiate(values):
    for start in range(0, len(values), WIDTH):
        store(values, start, exponential(load(values, start)))


def test_the_exponential_of_lanes():
    x = np.append(np.linspace(-700, 700, 9996), [0.0, -np.inf, 1e9, np.nan])
    found = x.copy()
    exponentiate(found)
    np.testing.assert_allclose(found, np.exp(x.clip(-700, 700)), rtol=2e-13)


@pytest.mark.parametrize("nodes", [48, 72])
@pytest.mark.parametrize("design", ["fixed", "shuffled", "ragged with repeats"])
def test_the_e_step_is_the_sum_over_each_persons_responses(design, nodes):
    sample = sample_of(forms_of(design, 150))
    likelihood = Likelihood(sample, EVERY_MODEL)
    found = likelihood.evaluate(coefficients_of(ROWS, 0.0, 1.0), nodes)
    z = found.curves.nodes
    responses = zip(ROWS[sample.item], sample.category.tolist(), sample.residual, strict=True)
    curves = np.array([[log_likelihood(*response, ability) for ability in z] for response in responses])
    joint = np.add.reduceat(curves, sample.starts[:-1]) + found.curves.log_prior
    posteriors = softmax(joint, axis=1)
    counts = np.zeros_like(found.expected.counts)
    np.add.at(counts, likelihood.index.cell, posteriors[sample.by_response(np.arange(sample.persons))])
    assert found.log_likelihood == pytest.approx(logsumexp(joint, axis=1).sum(), abs=1e-7)
    np.testing.assert_allclose(found.expected.counts, counts, atol=1e-8)
    np.testing.assert_allclose(found.expected.mean, posteriors @ z, atol=1e-9)
    np.testing.assert_allclose(likelihood.posterior_table(found.curves), posteriors, atol=1e-10)


@pytest.mark.parametrize("nodes", [24, 61])
def test_a_grid_that_the_kernels_would_overrun_is_refused(nodes):
    with pytest.raises(ValueError, match="multiple of 8"):
        Likelihood(sample_of(forms_of("fixed", 5)), EVERY_MODEL).curves(coefficients_of(ROWS, 0.0, 1.0), nodes)


def test_a_sum_by_item_that_would_overrun_its_values_is_refused():
    with pytest.raises(ValueError, match="45 responses"):
        sample_of(forms_of("fixed", 5)).by_item(np.ones(5))


@pytest.mark.parametrize("timed", [False, True])
def test_forecasts_are_those_of_filtering_one_person_at_a_time(timed):
    sample = sample_of(forms_of("ragged with repeats", 150))
    points, weights, _ = quadrature = Quadrature.of(7, 0.0)
    expected = []
    for response, (item, answer) in enumerate(zip(ROWS[sample.item], sample.category.tolist(), strict=True)):
        if response in sample.starts:
            mean, sd = 0.3, 1.2
        abilities = mean + sd * points
        mass = weights * [probability(item, answer, ability) for ability in abilities]
        expected.append(mass.sum())
        if timed and not np.isnan(residual := sample.residual[response]):
            mass *= [time_density(item, answer, residual, ability) for ability in abilities]
        mean = np.average(abilities, weights=mass)
        sd = np.sqrt(max(np.average((abilities - mean) ** 2, weights=mass), 0.1 * sd**2))
    np.testing.assert_allclose(answer_forecasts(sample, ROWS, 0.3, 1.2, quadrature, timed), expected, rtol=1e-7)


def test_an_item_without_parameters_spoils_the_forecasts_of_its_own_persons_and_no_others():
    rows = ROWS.copy()
    rows["discrimination"][0] = np.nan
    sample = sample_of([[0, 0]] * 64 + [[7, 1]] * 64)  # the second group takes over the lanes of the first
    forecasts = answer_forecasts(sample, rows, 0.0, 1.0, Quadrature.of(7, 1e-300), timed=False)
    assert np.isnan(forecasts[:128]).all() and np.isfinite(forecasts[128:]).all()


def test_a_batch_and_a_live_test_give_the_same_odds_of_disengagement():
    sample = sample_of(forms_of("ragged with repeats", 150))
    responses = sample.item.astype(np.int64), sample.category.astype(np.int64), sample.starts
    in_order = earnest_forecasts(ROWS, *responses, np.full(150, 0.3), np.full(150, 1.2))
    live = odds_against_forecasts(ROWS, *responses, in_order)
    forecasts = answer_forecasts(sample, ROWS, 0.3, 1.2, _AS_IN_A_LIVE_TEST, timed=False)
    np.testing.assert_allclose(odds_against_forecasts(ROWS, *responses, forecasts), live, rtol=1e-9)


@pytest.mark.parametrize("size", [12, 200])
@pytest.mark.parametrize("ascending", [False, True])
def test_score_products_of_dense_and_sparse_scores(size, ascending):
    generator = np.random.default_rng(7)
    places = [
        np.sort(generator.choice(size, 10, replace=False)) if ascending else generator.integers(size, size=10)
        for _ in range(40)
    ]
    scores = Scores(generator.normal(size=(40, 2, 10)), np.array(places, np.uint32), generator.integers(6, 11, 40))
    expected, found = np.zeros((2, size, size))
    for parts, place, length in zip(*scores, strict=True):
        vectors = parts[:, :length] @ np.eye(size)[place[:length]]
        expected -= vectors.T @ vectors
    subtract_products(scores, 0, found)
    np.testing.assert_allclose(found, np.tril(expected), atol=1e-12)


def test_linked_groups_are_the_components_of_the_graph_of_shared_examinees():
    pairs = np.random.default_rng(8).integers(300, size=(220, 2))
    graph = np.zeros((300, 300))
    graph[pairs[:, 0], pairs[:, 1]] = 1
    labels = sample_of(list(pairs), 300).linked_groups()
    np.testing.assert_array_equal(np.unique(labels, return_inverse=True)[1], connected_components(graph)[1])
