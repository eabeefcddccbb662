"""The index on disk or S3: the only code that knows its paths."""
