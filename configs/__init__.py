"""Commented example configs, shipped with the package."""
