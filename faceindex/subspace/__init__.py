"""Moments, eigen-solvers, the six projections and quantisation."""
