"""The command line, job files and the demo."""
