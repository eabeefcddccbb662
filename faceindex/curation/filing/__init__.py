"""Codes that the workers hold subject by subject, and searches of them that need not measure every pair.
`shelf.py` holds them, and `impostors.py` searches: exactly, or among the `looks.py` that are near."""
