"""What all sessions add up to: exposure counts, pretest estimates, drift and recalibration. Pure."""
