"""Psychometrics: items, their response models and files, ability estimation, calibration, fairness and drift."""
