"""Distances, ranks, metrics and thresholds."""
