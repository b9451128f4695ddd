"""The probabilistic index, its regression models, and IRAP scoring."""

from tempocat.latency.index import Comparison, compare
from tempocat.latency.irap import IrapStudy, score_irap
from tempocat.latency.models import IndexModel, fit_model

__all__ = ["Comparison", "IndexModel", "IrapStudy", "compare", "fit_model", "score_irap"]
