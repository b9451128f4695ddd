"""Differential item functioning (DIF): whether items, or the clock, treat equally able groups differently.

docs/fairness.md describes the methods. `tempocat.dif` reads a file or a live test's log, and calls `study.study_dif`.
"""
