"""Limited-memory BFGS that starts each direction from the EM step.

EM is slow along the few directions in which items and abilities can move together. The secant pairs learn those within
a few steps. SciPy's L-BFGS-B takes no preconditioner.
"""

from collections import deque
from collections.abc import Callable
from typing import Protocol, TypeVar

from tempocat.compiled import Floats

_MOST_STEPS = 300
_MOST_HALVINGS = 20
_ROUNDING = 1e-13  # of a log-likelihood, relative to its size


class Iterate(Protocol):
    """The objective and its gradient at one parameter vector."""

    vector: Floats
    value: float
    gradient: Floats

    def solve(self, gradient: Floats) -> Floats:
        """The step that EM would take for this gradient."""

    def safe_share(self, step: Floats) -> float:
        """How much of a step to try first."""


_Iterate = TypeVar("_Iterate", bound=Iterate)


class LBFGS:
    """Keeps its secant pairs between calls, so that maximising a similar objective again takes few steps."""

    def __init__(self) -> None:
        self._secants: deque[tuple[Floats, Floats]] = deque(maxlen=20)

    def maximise(
        self, objective: Callable[[Floats], _Iterate], start: Floats, tolerance: float
    ) -> tuple[_Iterate, bool]:
        """The highest point found, and whether the next step promised to gain less than `tolerance`."""
        point = objective(start)
        for _ in range(_MOST_STEPS):
            step = self._direction(point)
            if step @ point.gradient < tolerance:
                return point, True
            higher, halvings = _line_search(objective, point, step * point.safe_share(step))
            if halvings and self._secants:
                # They misled: the curvature has changed since, as it does by powers of ten while guessing falls to 0.
                self._secants.clear()
            elif halvings == _MOST_HALVINGS:
                break
            else:
                displacement, gradient_change = higher.vector - point.vector, point.gradient - higher.gradient
                if displacement @ gradient_change > 0:
                    self._secants.append((displacement, gradient_change))
            point = higher
        return point, False

    def _direction(self, point: Iterate) -> Floats:
        """The two-loop recursion (Nocedal and Wright, algorithm 7.4)."""
        rest = point.gradient
        shares = []
        for displacement, gradient_change in reversed(self._secants):
            shares.append(displacement @ rest / (displacement @ gradient_change))
            rest = rest - shares[-1] * gradient_change
        step = point.solve(rest)
        for displacement, gradient_change in self._secants:
            step = step + (shares.pop() - gradient_change @ step / (displacement @ gradient_change)) * displacement
        return step


def _line_search(objective: Callable[[Floats], _Iterate], point: _Iterate, step: Floats) -> tuple[_Iterate, int]:
    """Halve the step until it gains enough (Armijo's condition). Returns where it ends, and the number of halvings.

    If no step gains, those are `point` itself and `_MOST_HALVINGS`.
    """
    for halvings in range(_MOST_HALVINGS):
        trial = objective(point.vector + step)
        if trial.value >= point.value + 1e-4 * step @ point.gradient - _ROUNDING * abs(point.value):
            return trial, halvings
        step = step / 2
    return point, _MOST_HALVINGS
