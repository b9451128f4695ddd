"""Linear and integer programmes on HiGHS.

Every solve has a solver of its own on one thread, so its result depends on nothing but its arguments, and any number
of threads may solve at once.
"""

from dataclasses import dataclass
from math import inf
from time import monotonic
from typing import Any

import highspy
import numpy as np

from tempocat.compiled import Flags, Floats

_OPTIONS: dict[str, bool | int | float] = {
    "output_flag": False,
    "threads": 1,
    "mip_rel_gap": 0.0,
    # On programmes of this size these searches cost several times what they save.
    "mip_detect_symmetry": False,
    "mip_allow_restart": False,
    "mip_heuristic_run_feasibility_jump": False,
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_root_reduced_cost": False,
    "mip_pscost_minreliable": 0,
}


class OutOfTimeError(Exception):
    """The deadline passed. Whatever had been found is dropped, since it could not be found again on a replay."""


@dataclass(frozen=True)
class Programme:
    """Maximise gains·x, for 0 ≤ x ≤ most and lower ≤ matrix·x ≤ upper. A `deadline` is on the `monotonic` clock."""

    matrix: Any
    """A scipy sparse array, stored by column."""
    lower: Floats
    upper: Floats
    gains: Floats
    most: Floats

    def restricted(self, kept: Flags) -> "Programme":
        return Programme(self.matrix[:, kept], self.lower, self.upper, self.gains[kept], self.most[kept])

    def relaxation(self, deadline: float = inf) -> tuple[Floats, Floats] | None:
        """The best fractional x and each column's reduced cost; None if there is none."""
        solver = self._solver(np.zeros(len(self.gains), np.bool_), presolve="off")
        x = _run(solver, deadline)
        return None if x is None else (x, np.array(solver.getSolution().col_dual))

    def search(self, nodes: int, gap: float, start: Floats | None = None, deadline: float = inf) -> Floats | None:
        """The best whole x met in `nodes` nodes, or the first within `gap` of the best. Unbounded columns are real."""
        solver = self._solver(np.isfinite(self.most), mip_max_nodes=nodes, mip_abs_gap=gap)
        if start is not None:
            solver.setSolution(len(start), np.arange(len(start), dtype=np.int32), start)
        return _run(solver, deadline)

    def any_solution(self, deadline: float = inf) -> Floats | None:
        """The first whole x that is met. None proves that there is none."""
        return _run(self._solver(np.isfinite(self.most), mip_max_improving_sols=1), deadline)

    def _solver(self, whole: Flags, **options: bool | float | str) -> Any:
        solver = highspy.Highs()
        for name, value in (_OPTIONS | options).items():
            solver.setOptionValue(name, value)
        matrix, (height, width) = self.matrix, self.matrix.shape
        form = int(highspy.MatrixFormat.kColwise), int(highspy.ObjSense.kMaximize), 0.0
        bounds = np.zeros(width), self.most, self.lower, self.upper
        entries = matrix.indptr, matrix.indices, matrix.data
        solver.passModel(width, height, matrix.nnz, *form, self.gains, *bounds, *entries, whole.astype(np.int32))
        return solver


def _run(solver: Any, deadline: float) -> Floats | None:
    if (seconds := deadline - monotonic()) <= 0:
        raise OutOfTimeError
    solver.setOptionValue("time_limit", seconds)
    solver.run()
    if solver.getModelStatus() == highspy.HighsModelStatus.kTimeLimit or monotonic() > deadline:
        raise OutOfTimeError
    if solver.getInfo().primal_solution_status != int(highspy.SolutionStatus.kSolutionStatusFeasible):
        return None
    return np.array(solver.getSolution().col_value)
