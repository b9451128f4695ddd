"""Scoring a file of responses by the rules of a live test."""
