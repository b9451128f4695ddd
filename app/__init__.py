"""tempocat: live adaptive testing on accuracy and time."""

from tempocat.errors import TempocatError

__all__ = ["TempocatError"]
