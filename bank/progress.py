"""How a long job tells its caller how far it has come."""

from collections.abc import Callable

Progress = Callable[[int, int], None]
"""Called with how much is done, and the total."""
