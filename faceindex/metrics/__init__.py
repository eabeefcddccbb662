"""Ranks, error rates and splits, on arrays."""
