import learning
import numpy as np
import pytest


@pytest.fixture
def clock():
    return learning.Clock()


@pytest.fixture
def generator():
    return np.random.default_rng(0)
