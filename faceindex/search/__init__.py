"""Exact search among codes, and the threshold that judges a distance."""
