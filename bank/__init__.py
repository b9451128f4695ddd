"""Psychometrics: items, their response models and files, ability estimation, calibration and drift monitoring."""
