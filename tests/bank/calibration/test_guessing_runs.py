"""People who click through part or all of an SRT form do not bias its calibration."""

import numpy as np
import polars as pl
import pytest

from tempocat import calibrate

PERSONS, LENGTH = 2000, 24
GENERATOR = np.random.default_rng(0)
SLOPES = GENERATOR.uniform(0.8, 2.2, LENGTH)


def form(difficulties, tired):
    """The last `tired` people guess the last third, and a sixth as many others guess throughout."""
    generator = np.random.default_rng(1)
    x = SLOPES * (generator.normal(size=(PERSONS, 1)) - difficulties)
    earned = np.log1p(generator.random(x.shape) * np.expm1(2 * x)) / x - 1
    right, seconds = earned > 0, 20 * (1 - abs(earned))
    right[PERSONS - tired :, 16:] = generator.random((tired, 8)) < 0.25
    seconds[PERSONS - tired :, 16:] = generator.uniform(0.4, 1.5, (tired, 8))
    right[: tired // 6] = generator.random((tired // 6, LENGTH)) < 0.25
    seconds[: tired // 6] = generator.uniform(0.4, 1.5, (tired // 6, LENGTH))
    person, item = np.indices(x.shape).reshape(2, -1)
    return pl.DataFrame(
        {"person": person, "item": item, "correct": right.ravel(), "seconds": seconds.ravel(), "time_limit": 20.0}
    )


@pytest.mark.parametrize("model", ["auto", "srt"])
@pytest.mark.parametrize(
    ("difficulties", "tired"),
    [
        (GENERATOR.normal(size=LENGTH), 600),
        (GENERATOR.normal(size=LENGTH), 100),
        (np.linspace(-2.5, 2.5, LENGTH), 0),  # honest misses of the hardest items come quickly too
    ],
)
def test_the_last_items_are_not_biased(difficulties, tired, model):
    items = calibrate(form(difficulties, tired), model=model).items
    assert {(item.model, item.time_slope, item.times) for item in items} == {("srt", None, None)}
    slopes, found = np.array([(item.discrimination, item.difficulty) for item in items]).T
    assert abs((found - difficulties)[16:].mean() - (found - difficulties)[:16].mean()) < 0.08
    assert abs(np.log(slopes / SLOPES)[16:].mean()) < 0.06
