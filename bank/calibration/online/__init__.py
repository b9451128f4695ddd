"""Online calibration: estimating pretest items while a test runs, and deciding when each is finished."""
