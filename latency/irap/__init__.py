"""Scoring the Implicit Relational Assessment Procedure (IRAP)."""

from tempocat.latency.irap.analyses import Analyses
from tempocat.latency.irap.study import IrapStudy, score_irap

__all__ = ["Analyses", "IrapStudy", "score_irap"]
