"""Calibration of log-normal response times, from a file or from a live test's log."""
