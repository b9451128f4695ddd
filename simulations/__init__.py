"""Examinee streams, replay, pilot studies and their reports."""
