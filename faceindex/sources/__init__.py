"""Where images come from: a folder, a manifest or a Zarr group, on a disk or on S3.

The client lists a source into a table of entries, and workers load slices of that table.
"""

from faceindex.sources.entries import ENTRY_SCHEMA, REJECT_SCHEMA, Listing, Loaded
from faceindex.sources.listing import is_source, list_files, list_source
from faceindex.sources.loading import load, read_image

__all__ = [
    "ENTRY_SCHEMA",
    "REJECT_SCHEMA",
    "Listing",
    "Loaded",
    "is_source",
    "list_files",
    "list_source",
    "load",
    "read_image",
]
