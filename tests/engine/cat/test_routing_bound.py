"""The bound by which routing passes over candidates never hides the best one."""

import numpy as np
import pytest
from scipy.special import expit, logit

from tempocat.engine.cat.routing import _BEYOND, _distance_bound, _least_distance


@pytest.mark.parametrize("design_point", [0.5, 0.6, 0.75, 0.9, 0.99])
def test_the_least_distance_is_a_lower_bound_that_is_tight_near_the_design_point(design_point):
    logits = np.append(np.linspace(0, 12, 601), 1e6)
    bound = _distance_bound(design_point)
    gaps = expit(logits) - design_point
    slack = np.maximum(-gaps, _BEYOND * gaps) - [_least_distance(each, bound) for each in logits]
    assert slack.min() > -1e-12
    assert slack[np.abs(logits - logit(design_point)) <= 0.4].max() < 0.02
