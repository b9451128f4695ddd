"""Calibration where items were chosen by more than the answers on their own scale: by other scales, or by a prior."""
