"""A kernel that others call is compiled as a part of them."""

import numpy as np
import pytest
from numba.core import event

from tempocat.compiled import compiled, kernel


@kernel
def scaled(value, factor=10):
    if factor == 0:
        raise ValueError("no factor")
    return value * factor


def test_a_callee_gets_no_machine_code_of_its_own():
    @compiled
    def caller(values):
        return np.array([scaled(values[0], 2), scaled(values[1], factor=3), scaled(values[2])])

    with event.install_recorder("numba:compile") as compiles:
        assert caller(np.ones(3)).tolist() == [2, 3, 10]
    assert scaled not in [each.data["dispatcher"] for _, each in compiles.buffer]
    assert scaled(1.5, 4) == 6


def test_an_error_in_a_callee_reaches_python():
    @kernel
    def caller(factor):
        return scaled(1.0, factor)

    with pytest.raises(ValueError, match="no factor"):
        caller(0)
