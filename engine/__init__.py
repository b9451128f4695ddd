"""Examinees: posterior, selection, pretest routing, stopping, and the session manager."""
