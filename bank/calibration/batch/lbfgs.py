"""Limited-memory BFGS that starts each direction from the EM step.

EM crawls along the few directions in which items and abilities can move together. The secant pairs learn those within a
few steps. SciPy's L-BFGS-B takes no preconditioner.
"""

from collections import deque
from collections.abc import Callable
from typing import Protocol, TypeVar

from tempocat.compiled import Floats

_MOST_STEPS = 300
_MOST_HALVINGS = 20
_ROUNDING = 1e-13  # of a log-likelihood, relative to its size


class Point(Protocol):
    vector: Floats
    value: float
    gradient: Floats

    def solve(self, gradient: Floats) -> Floats:
        """The step that EM would take for this gradient."""

    def safe_share(self, step: Floats) -> float:
        """How much of a step to try first."""


_Point = TypeVar("_Point", bound=Point)


class LBFGS:
    """Remembers the curvature it has met, so that a second climb of a similar objective is short."""

    def __init__(self) -> None:
        self._secants: deque[tuple[Floats, Floats]] = deque(maxlen=20)

    def climb(self, objective: Callable[[Floats], _Point], start: Floats, tolerance: float) -> tuple[_Point, bool]:
        """The highest point found, and whether the next step promised to gain less than `tolerance`."""
        point = objective(start)
        for _ in range(_MOST_STEPS):
            step = self._direction(point)
            if step @ point.gradient < tolerance:
                return point, True
            higher = _line_search(objective, point, step * point.safe_share(step))
            if higher is None:
                if not self._secants:
                    break
                self._secants.clear()
                continue
            moved, turned = higher.vector - point.vector, point.gradient - higher.gradient
            if moved @ turned > 0:
                self._secants.append((moved, turned))
            point = higher
        return point, False

    def _direction(self, point: Point) -> Floats:
        """The two-loop recursion (Nocedal and Wright, algorithm 7.4)."""
        rest, shares = point.gradient, []
        for moved, turned in reversed(self._secants):
            shares.append(moved @ rest / (moved @ turned))
            rest = rest - shares[-1] * turned
        step = point.solve(rest)
        for moved, turned in self._secants:
            step = step + (shares.pop() - turned @ step / (moved @ turned)) * moved
        return step


def _line_search(objective: Callable[[Floats], _Point], point: _Point, step: Floats) -> _Point | None:
    for _ in range(_MOST_HALVINGS):
        trial = objective(point.vector + step)
        if trial.value >= point.value + 1e-4 * step @ point.gradient - _ROUNDING * abs(point.value):
            return trial
        step = step / 2
    return None
