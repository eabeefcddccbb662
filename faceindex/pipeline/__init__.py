"""The Dask stages: the only code that builds graphs or starts a cluster."""
