"""Folders, manifests and Zarr groups, as one table of entries."""
