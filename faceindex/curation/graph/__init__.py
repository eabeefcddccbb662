"""The graph of nearest neighbours that `group` and `audit` go by. Start at `neighbours.py`.
It is exact where that is affordable, and is otherwise found in cells."""
