"""Telling the kinds of source apart."""

import logging
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from faceindex.errors import InputError
from faceindex.faces.decode import SIGNATURE_BYTES, image_format
from faceindex.paths import Location, absolute, unsigned
from faceindex.settings import Selection
from faceindex.sources import files, folder, manifest, zarr_group
from faceindex.sources.entries import Listing
from faceindex.sources.names import canonical_names
from faceindex.sources.source import Source

KINDS: tuple[Source, ...] = (zarr_group.ZarrGroup(), folder.Folder(), manifest.Manifest())  # Asked in turn.


def is_source(location: Location) -> bool:
    """Whether a location is a source, rather than one image file."""
    url = absolute(location)
    if files.is_folder(url):
        return True
    try:
        named = any(url.lower().endswith(kind.extensions) for kind in KINDS)
        return named and not image_format(files.read(url, SIGNATURE_BYTES))
    except InputError:
        return True  # Listing it will say what is wrong.


def list_source(location: Location, selection: Selection) -> Listing:
    """The entries of a source, in a fixed order. No pixels are read."""
    url = absolute(location)
    head = None if files.is_folder(url) else _head(url)
    if not (kind := next((kind for kind in KINDS if kind.recognises(url, head)), None)):
        what = "one image" if image_format(head or b"") else "an archive or a workbook"
        raise InputError(f"{url} is {what}: a source is {' or '.join(kind.noun for kind in KINDS)}")
    listing = kind.list(url, selection)
    for warning in listing.warnings:
        logging.getLogger("faceindex").warning(unsigned(warning))
    written = listing.entries["subject"]
    entries = listing.entries.set_column(1, "subject", canonical_names(written))
    return replace(
        listing,
        url=unsigned(url),
        entries=entries,
        written=written,
        is_gone=partial(kind.is_gone, url, selection),
    )


def _head(url: str) -> bytes:
    try:
        head = files.read(url, SIGNATURE_BYTES)
    except InputError as error:
        missing = isinstance(error.__cause__, FileNotFoundError)
        raise InputError(f"{url} does not exist" if missing else f"cannot read {url}: {error}") from error
    if not head:
        raise InputError(f"{url} is empty")
    return head


def kind_of(entries: pa.Table) -> Source:
    """The kind that can load these entries of one source."""
    return next(kind for kind in KINDS if kind.listed(entries))


def photo_files(listing: Listing) -> list[dict[str, Any]]:
    if not (kind := kind_of(listing.entries)).of_files:
        raise InputError(f"{listing.url} is {kind.noun}: scenes are image files")
    return listing.entries.select(["id", "_location", "_bytes", "_optional"]).to_pylist()
