"""Pilot studies: generated examinees take a test in one arm or several, and a report says whether it works."""
