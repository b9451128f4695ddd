"""A host that uses HiGHS too keeps its own number of threads."""

from concurrent.futures import ThreadPoolExecutor

import highspy
import numpy as np
import pytest
from scipy.sparse import csc_array

from tempocat.engine.content.solver import Programme


def ours():
    two_of_three = Programme(
        csc_array(np.ones((1, 3))), np.zeros(1), np.full(1, 2.0), np.array([3.0, 1, 2]), np.ones(3)
    )
    assert two_of_three.search(100, 0.0).tolist() == [1, 0, 1]


def hosts_solve(threads):
    solver = highspy.Highs()
    solver.setOptionValue("output_flag", False)
    solver.setOptionValue("threads", threads)
    solver.addVar(0, 1)
    return solver.run() == highspy.HighsStatus.kOk


@pytest.mark.parametrize("threads", [1, 3])
def test_solves_of_ours_and_of_the_host_take_turns_on_one_thread(threads):
    def take_turns():
        for _ in range(2):
            ours()
            assert hosts_solve(threads)
        ours()
        return hosts_solve(2)  # HiGHS refuses another count for as long as the host's scheduler stands

    with ThreadPoolExecutor(1) as fresh:
        assert fresh.submit(take_turns).result() == (threads == 1)
