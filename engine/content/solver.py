"""Linear and integer programmes on HiGHS.

Every solve has a solver of its own on one thread, so its result depends on nothing but its arguments, and any number
of threads may solve at once.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from math import inf
from time import monotonic
from typing import Any

import highspy
import numpy as np

from tempocat.compiled import Flags, Floats, Ints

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

    def without_idle_rows(self) -> "Programme":
        """The same programme, less the rows that no x could break."""
        rows = self.matrix.indices
        extremes = self.matrix.data * np.repeat(self.most, np.diff(self.matrix.indptr))
        least, most = (np.bincount(rows, side(extremes, 0), len(self.lower)) for side in (np.minimum, np.maximum))
        kept = (least < self.lower) | (most > self.upper)
        return Programme(self.matrix[kept], self.lower[kept], self.upper[kept], self.gains, self.most)

    def search(self, nodes: int, gap: float, start: Floats | None = None, deadline: float = inf) -> Floats | None:
        """The best integer x in `nodes` nodes, or the first within `gap` of the best. Unbounded columns are real."""
        solver = _load(self, np.isfinite(self.most), mip_max_nodes=nodes, mip_abs_gap=gap)
        if start is not None:
            solver.setSolution(len(start), np.arange(len(start), dtype=np.int32), start)
        return self._integer_solution(solver, deadline)

    def any_solution(self, deadline: float = inf) -> Floats | None:
        """The first integer x that is met. None proves that there is none."""
        return self._integer_solution(_load(self, np.isfinite(self.most), mip_max_improving_sols=1), deadline)

    def _integer_solution(self, solver: Any, deadline: float) -> Floats | None:
        if (seconds := deadline - monotonic()) <= 0:
            raise OutOfTimeError
        solver.setOptionValue("time_limit", seconds)
        _run(solver)
        if solver.getModelStatus() == highspy.HighsModelStatus.kTimeLimit or monotonic() > deadline:
            raise OutOfTimeError
        if solver.getInfo().primal_solution_status != int(highspy.SolutionStatus.kSolutionStatusFeasible):
            return None
        x = np.array(solver.getSolution().col_value)
        return np.where(np.isfinite(self.most), x.round(), x)


class Relaxation:
    """A programme whose x may be fractional. Each solve starts from the one before."""

    x: Floats
    reduced_costs: Floats

    def __init__(self, programme: Programme) -> None:
        self._solver = _load(programme, np.zeros(len(programme.gains), np.bool_), presolve="off")

    def solve(self) -> bool:
        """Set `x` to the best, with each column's reduced cost. False if there is none."""
        _run(self._solver)
        if self._solver.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            return False
        solution = self._solver.getSolution()
        self.x, self.reduced_costs = np.array(solution.col_value), np.array(solution.col_dual)
        return True

    def solve_with(self, column: int, value: float) -> bool:
        """Solve again, with a column held at `value` from now on."""
        self._solver.changeColBounds(column, value, value)
        return self.solve()

    def solve_without(self, columns: Ints) -> bool:
        """Solve again, with these columns held at 0 from now on. If that leaves no solution, they are let go again."""
        count = len(columns)
        numbers = columns.astype(np.int32)
        zeros = np.zeros(len(columns))
        _, _, _, lower, upper, _ = self._solver.getCols(count, numbers)
        self._solver.changeColsBounds(count, numbers, zeros, zeros)
        if not (solved := self.solve()):
            self._solver.changeColsBounds(count, numbers, lower, upper)
        return solved


def _load(programme: Programme, integer: Flags, **options: bool | float | str) -> Any:
    solver = highspy.Highs()
    for name, value in (_OPTIONS | options).items():
        solver.setOptionValue(name, value)
    matrix, (height, width) = programme.matrix, programme.matrix.shape
    form = int(highspy.MatrixFormat.kColwise), int(highspy.ObjSense.kMaximize), 0.0
    bounds = np.zeros(width), programme.most, programme.lower, programme.upper
    entries = matrix.indptr, matrix.indices, matrix.data
    solver.passModel(width, height, matrix.nnz, *form, programme.gains, *bounds, *entries, integer.astype(np.int32))
    return solver


def _run(solver: Any) -> None:
    """HiGHS keeps a scheduler for each calling thread, and fails any solve that asks for another number of threads.

    So ours is removed after the solve. Where the host has another, that stays, and the solve goes to a new thread.
    """
    if solver.run() == highspy.HighsStatus.kError:
        with ThreadPoolExecutor(1) as aside:
            aside.submit(solver.run).result()
    else:
        highspy.Highs.resetGlobalScheduler(True)
