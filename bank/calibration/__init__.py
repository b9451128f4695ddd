"""Batch calibration, as docs/calibration.md describes it. `live` has what a running test uses."""

from tempocat.bank.calibration.batch.calibrate import MODELS, Calibration, calibrate

__all__ = ["MODELS", "Calibration", "calibrate"]
