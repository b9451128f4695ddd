"""Ability estimation: one examinee's posterior and point estimates, many at once, and the population's spread."""
