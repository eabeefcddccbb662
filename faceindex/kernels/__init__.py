"""Exact int8 arithmetic on vector instructions, under both fitting and search."""
