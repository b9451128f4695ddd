"""Probabilistic index models: regression on the chance that one response exceeds another."""

from tempocat.latency.models.model import IndexModel, Link, fit_model
from tempocat.latency.models.terms import PairTerm

__all__ = ["IndexModel", "Link", "PairTerm", "fit_model"]
