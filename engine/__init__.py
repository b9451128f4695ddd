"""Tests and their sessions, from the adaptive core to the live manager. docs/architecture.md has the layers."""
