"""Calibrating pretest items response by response, while a test runs."""
