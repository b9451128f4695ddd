"""Estimating items' parameters, as docs/calibration.md describes it.

`batch` fits a whole set of responses, `online` updates pretest items response by response, and `recalibration` runs
batch fits on a live test's log.
"""
