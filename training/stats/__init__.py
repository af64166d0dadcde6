"""Metrics, the bootstrap and logistic regression, on plain arrays."""
