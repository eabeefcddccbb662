"""Sorting a library into people: grouping, auditing and finding faces, from exact neighbours."""
