"""Tell the kinds of source apart, and list one."""

import logging
import os
from collections.abc import Iterable

from faceindex.errors import InputError
from faceindex.imaging.decode import SIGNATURE_BYTES, image_format
from faceindex.locations import Location, absolute
from faceindex.settings import Selection
from faceindex.sources import files
from faceindex.sources.entries import Listing, entry_table
from faceindex.sources.folders import list_folder
from faceindex.sources.groups import METADATA_FILES, list_group
from faceindex.sources.manifests import list_manifest

_MANIFEST_EXTENSIONS = (".csv", ".tsv", ".txt", ".parquet", ".pq", ".xlsx")
_ARCHIVES = (b"PK\x03\x04", b"\x1f\x8b")
_KINDS = "a source is a folder, a CSV or Parquet manifest, or a Zarr group"


def is_source(location: Location) -> bool:
    """Whether a location is a folder, a manifest or a Zarr group, rather than one image file."""
    url = absolute(location)
    if files.is_folder(url):
        return True
    try:
        return url.lower().endswith(_MANIFEST_EXTENSIONS) and not image_format(
            files.read(url, SIGNATURE_BYTES)
        )
    except InputError:
        return True  # Listing it will say what is wrong.


def list_source(location: Location, selection: Selection) -> Listing:
    """The entries of a source, in a fixed order. No pixels are read."""
    listing = _list(absolute(location), selection)
    for warning in listing.warnings:
        logging.getLogger("faceindex").warning(warning)
    return listing


def _list(url: str, selection: Selection) -> Listing:
    if files.is_folder(url):
        found = files.statuses([f"{url}/{name}" for name in METADATA_FILES])
        is_zarr = any(status != files.MISSING for status in found)
        return list_group(url, selection) if is_zarr else list_folder(url, selection)
    try:
        head = files.read(url, SIGNATURE_BYTES)
    except InputError as error:
        missing = isinstance(error.__cause__, FileNotFoundError)
        raise InputError(f"{url} does not exist" if missing else f"cannot read {url}: {error}") from error
    if not head:
        raise InputError(f"{url} is empty")
    if image_format(head):
        raise InputError(f"{url} is one image: {_KINDS}")
    if head.startswith(_ARCHIVES):
        raise InputError(f"{url} is an archive or a workbook: {_KINDS}")
    return list_manifest(url, files.read(url), selection)


def list_files(locations: Iterable[Location]) -> Listing:
    """Entries for image files, in the order given. Each id is the path as given."""
    given = [os.fspath(location) for location in locations]
    urls = [absolute(location) for location in given]
    found = files.statuses(urls)
    entries = entry_table(
        id=[files.printable(location) for location in given],
        _location=[files.printable(url) for url in urls],
        _stamp=[status.stamp for status in found],
        _bytes=[status.size for status in found],
        _problem=[files.name_problem(url) for url in urls],
    )
    return Listing("", entries)
