"""Replacing some columns of a Parquet file, and copying the bytes of the others, which PyArrow cannot do.
`columns.py` does it, and `thrift.py` reads and writes the file's footer."""
