"""The numerical method, for any model: the marginal likelihood, its maximum, and standard errors."""
