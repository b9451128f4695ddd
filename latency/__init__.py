"""The probabilistic index, its regression models, and IRAP scoring."""
