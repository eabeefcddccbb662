"""A cluster that we did not start: `connection.py` joins it and checks its workers,
and `vacancy.py` waits when it has none."""
