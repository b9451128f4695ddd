"""Marginal maximum likelihood on a whole set of responses. Begin at `calibrate`."""
