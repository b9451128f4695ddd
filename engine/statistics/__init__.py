"""What all sessions add up to: exposure counts, pretest estimates, drift, DIF, growth and recalibration. Pure."""
