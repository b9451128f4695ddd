import numpy as np
import polars as pl
import pytest
from all_pairs import outcomes
from scipy.special import ndtr

import tempocat
from tempocat.bank.monitoring.norms import Norms


def speeds(times):
    persons, items = np.divmod(np.arange(times.size), times.shape[1])
    norms = Norms()
    norms.add(items, times.ravel())
    return norms, norms.speeds(persons, items, times.ravel(), len(times))


def test_the_index_is_the_share_of_others_who_were_slower_on_the_same_item():
    times = 2.0 ** np.random.default_rng(0).integers(0, 6, (12, 7))
    norms, found = speeds(times)
    for person, own in enumerate(times):
        others = np.delete(times, person, axis=0)
        exact = np.mean([outcomes([time], column).mean() for time, column in zip(own, others.T, strict=True)])
        assert found["speed"][person] == pytest.approx(exact)
        assert norms.speed(np.arange(7), own, True).index == pytest.approx(exact)
    newcomer = norms.speed(np.array([0, 500]), np.array([0.1, 9.0]), False)
    assert (newcomer.index, newcomer.items) == (1.0, 1) and newcomer.ci_low < 0.5


def test_too_few_others_give_no_index():
    norms, found = speeds(np.ones((5, 3)))
    assert np.isnan(found["speed"]).all()
    assert norms.speed(np.arange(3), np.ones(3), True) is None
    assert Norms().speed(np.arange(3), np.ones(3), False) is None


@pytest.mark.parametrize("length", [5, 30])
def test_the_interval_covers(length):
    generator = np.random.default_rng(1)
    paces = generator.normal(0, 0.3, 3000)
    _, found = speeds(np.exp(3 + paces[:, None] + generator.normal(0, 0.5, (3000, length))))
    truth = ndtr(-paces / np.sqrt(0.3**2 + 2 * 0.5**2))
    assert 0.935 < np.mean((found["ci_low"] < truth) & (truth < found["ci_high"])) < 0.99


def test_real_responses_do_not_flood_the_watch_and_flagged_people_are_faster(shared):
    folder = shared / "data/credential"
    table = pl.read_csv(folder / "wide_original.csv").sample(fraction=1, shuffle=True, seed=0)
    findings = tempocat.monitor(tempocat.calibrate(table, "1pl").items, table)
    assert findings.watched == 200 and len(findings.alarms) <= 2
    people = findings.speeds.join(pl.read_csv(folder / "persons.csv").cast({"person": pl.String}), on="person")
    flagged, others = (people.filter(flagged=flag)["speed"].to_numpy() for flag in (1, 0))
    assert len(flagged) == 46 and outcomes(others, flagged).mean() == pytest.approx(0.69, abs=0.02)
