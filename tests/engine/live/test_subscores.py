"""Subscores of a one-scale test, against numerical integration: live, rescored, exported and from a file."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from exams import bank, by_id, opened, take
from polars.testing import assert_frame_equal
from scipy.special import expit

from tempocat import ConfigError, Operations, score

GRID = np.linspace(-8, 8, 3201)
AREAS = ("algebra", "geometry", "", "algebra")
SCALE = {"subscores": "Area", "slope": 10, "intercept": 50}


def labelled(limit=None, **options):
    return [replace(item, attributes={"area": AREAS[n % 4]}) for n, item in enumerate(bank(60, limit=limit, **options))]


def integrated(items, result, area, prior=(0.0, 1.0), timed=False):
    density = np.exp(-(((GRID - prior[0]) / prior[1]) ** 2) / 2)
    own = [each for each in result.responses if each.scored and items[each.item].attributes["area"] == area]
    for response in own:
        item, sign = items[response.item], 2 * response.answer - 1
        x = item.discrimination * (GRID - item.difficulty)
        density *= np.exp(sign * (1 - response.seconds / 30) * x) * x / np.sinh(x) if timed else expit(sign * x)
    mean = np.average(GRID, weights=density)
    return mean, np.sqrt(np.average((GRID - mean) ** 2, weights=density)), len(own)


def assert_integrates(items, result, **conditions):
    assert list(result.subscores) == ["algebra", "geometry"]
    for area, found in result.subscores.items():
        mean, sd, count = integrated(by_id(items), result, area, **conditions)
        assert (found.ability, found.standard_error, found.items) == pytest.approx((mean, sd, count), abs=1e-5)
        assert (found.score, found.score_error) == pytest.approx((50 + 10 * mean, 10 * sd), abs=1e-4)


@pytest.mark.parametrize("limit", [None, 30.0])
def test_each_rests_on_its_own_items_and_the_sessions_prior(limit):
    items = labelled(limit)
    with opened(items, score=SCALE, stop={"max_items": 20}) as manager:
        assert manager.result(manager.start("open").session).subscores == {}
        result = take(manager, "kim", 0.5, by_id(items), np.random.default_rng(0), prior=(0.3, 0.8))
    assert_integrates(items, result, prior=(0.3, 0.8), timed=bool(limit))


def test_they_use_time_only_where_the_total_does():
    items = labelled(30.0, declared=False)
    with opened(items, score=SCALE, stop={"max_items": 20}) as manager:
        result = take(manager, "kim", 0.5, by_id(items), np.random.default_rng(0))
    found = result.subscores["algebra"]
    assert found.ability == pytest.approx(integrated(by_id(items), result, "algebra", timed=True)[0], abs=1e-5)
    assert found.score == pytest.approx(50 + 10 * integrated(by_id(items), result, "algebra")[0], abs=1e-4)


def test_a_correction_rescores_them_and_the_export_has_them(tmp_path):
    items = labelled()
    with opened(items, score=SCALE, stop={"max_items": 20}) as manager:
        first = take(manager, "kim", 0.0, by_id(items), np.random.default_rng(0))
        algebra = next(each.item for each in first.responses if by_id(items)[each.item].attributes["area"] == "algebra")
        Operations(manager).reverse(algebra)
        result = manager.result(first.session)
        step = manager.start("sam")
        manager.respond(step.session, step.item.id, True)
        assert {each.score for each in manager.end(step.session).subscores.values()} <= {None}
        Operations(manager).export_results(tmp_path / "results.csv")
    assert_integrates(items, result)
    assert result.earlier[0].subscores == first.subscores != result.subscores
    row = pl.read_csv(tmp_path / "results.csv").filter(person="kim").row(0, named=True)
    for area, found in result.subscores.items():
        for figure in ("ability", "standard_error", "score", "score_error", "items"):
            assert row[f"subscore_{area}_{figure}"] == pytest.approx(getattr(found, figure))


@pytest.mark.parametrize("estimator", ["eap", "wle"])
def test_a_scored_file_has_the_live_ones(estimator, tmp_path):
    items, generator = labelled(30.0), np.random.default_rng(0)
    with opened(items, score=SCALE | {"estimator": estimator}, stop={"max_items": 5}) as manager:
        for number in range(60):
            take(manager, f"p{number}", generator.normal(), by_id(items), generator)
        Operations(manager).export_results(tmp_path / "results.csv")
        Operations(manager).export_responses(tmp_path / "responses.csv")
    columns = pl.col("person", "^subscore_.*$")
    live = pl.read_csv(tmp_path / "results.csv").select(columns).sort("person")
    assert live.width == 11 and 0 < live["subscore_geometry_score"].null_count() < 60
    assert_frame_equal(score(items, tmp_path / "responses.csv").select(columns).sort("person"), live, abs_tol=1e-4)


def test_an_attribute_that_no_item_has_is_refused():
    with pytest.raises(ConfigError, match=r"no item has a value for 'domain'\. The bank's attributes are area"):
        opened(labelled(), score={"subscores": "domain"})
