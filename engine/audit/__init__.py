"""Checking the engine's own log: every choice, score and promotion is worked out again."""
