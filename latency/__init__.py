"""The probabilistic index, its regression models, and IRAP scoring."""

from tempocat.latency.index import Comparison, compare

__all__ = ["Comparison", "compare"]
