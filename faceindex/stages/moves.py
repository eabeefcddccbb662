"""One row a photo: knowing a library that has moved, and a photo that comes again under another name."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faceindex.errors import InputError
from faceindex.execution.runner import task
from faceindex.paths import is_remote, unsigned
from faceindex.sources import Listing, files, load
from faceindex.sources.entries import CONTENT, DIGEST, among
from faceindex.sources.names import canonical_names
from faceindex.stages.draft import Draft

Row = dict[str, Any]
_SAMPLE = 32  # Photos read to tell whether two sources are one library.
_COLUMNS = ["id", "subject", "_location", "_row", "_stamp", "_box", "_eyes", DIGEST, CONTENT]


def find_former(draft: Draft, listing: Listing, prefix: str, any_prefix: bool) -> str | None:
    """The source that this library was before it moved, if that is gone and most of a sample is the same.

    Another source that has these ids must be a copy of this library, or this one is refused.
    """
    catalog, sources, former = draft.catalog, draft.snapshot.sources, None
    clashing = set(draft.homes[among(catalog["id"], listing.entries["id"])]) - {listing.url}
    prefixed = {url for url, source in sources.items() if any_prefix and source.id_prefix != prefix}
    for url in sorted(clashing | (prefixed - {listing.url})):
        gone = files.known_gone(url, url)
        if url not in clashing and not gone:
            continue
        held = catalog.filter(draft.homes == url)
        own = (0, 0) if url in clashing else (len(sources[url].id_prefix), len(prefix))
        places = pc.index_in(
            *(pc.utf8_slice_codeunits(t["id"], n) for t, n in zip((held, listing.entries), own, strict=True))
        )
        held, entries = held.filter(places.is_valid()), listing.entries.take(places.drop_null())
        if _mostly_same(draft, url, held, entries):
            # A part is only a copy. The rest may lie on a disk that is not mounted, and must not be pruned.
            former = url if gone and 2 * len(held) > (draft.homes == url).sum() else former
        elif url in clashing:
            raise _clash(held["id"][0].as_py(), url)
    return former


def _mostly_same(draft: Draft, url: str, held: pa.Table, entries: pa.Table) -> bool:
    if not len(held):
        return False
    sample = np.unique(np.linspace(0, len(held) - 1, _SAMPLE).astype(int))
    held, entries = held.take(sample), entries.take(sample)
    read = draft.runner.result(task(load, entries, draft.alignment_of(url))).entries
    digests = {row["id"]: row for row in _rows(read)}
    pairs = zip(_rows(held), _rows(entries), strict=True)
    same = sum(
        _file(old) == _file(new) or _same_content(old, digests.get(new["id"], {})) for old, new in pairs
    )
    return 2 * same > len(sample)


def adopt(draft: Draft, former: str, url: str) -> None:
    """Give a source's rows to its new address."""
    snapshot = draft.snapshot
    segments = tuple(replace(s, source=url) if s.source == former else s for s in snapshot.segments)
    others = {name: source for name, source in snapshot.sources.items() if name != former}
    draft.change(segments=segments, sources={url: snapshot.sources[former]} | others)


def superseded(draft: Draft, url: str, read: pa.Table, listed: np.ndarray) -> np.ndarray:
    """The index's rows whose photos were just read. `listed` are those that the source still holds."""
    held, homes = draft.catalog, draft.homes
    if not len(held) or not len(read):
        return np.zeros(len(held), bool)
    doomed = among(held["id"], read["id"])
    rivals = np.flatnonzero(doomed & (homes != url))
    arrivals = read.take(pc.index_in(held["id"].take(rivals), read["id"]))
    for place, old, new in zip(rivals, _rows(held.take(rivals)), _rows(arrivals), strict=True):
        if not _same_content(old, new) and _file(old) != _file(new):
            raise _clash(old["id"], homes[place])

    for column in ("_stamp", DIGEST, CONTENT):
        keys = _key(held, column), _key(read, column)
        if len(suspects := np.flatnonzero(among(*keys) & ~doomed & ~listed)):
            alike = among(keys[1], keys[0].take(suspects))
            news = zip(keys[1].filter(alike).to_pylist(), _rows(read.filter(alike)), strict=True)
            came = {(key, *sign) for key, new in news for sign in (*_faces(new), ("subject", new["subject"]))}
            olds = zip(suspects, keys[0].take(suspects).to_pylist(), _rows(held.take(suspects)), strict=True)
            for place, key, old in olds:
                # A copy is a photo of its own while both exist.
                copied = column != "_stamp" and (
                    homes[place] == url or (key, "subject", old["subject"]) in came
                )
                doomed[place] = any((key, *face) in came for face in _faces(old)) or (
                    copied and files.known_gone(old["_location"], homes[place], old["_stamp"])
                )
    return doomed


def _faces(row: Row) -> list[tuple[Any, ...]]:
    """One file can show several people. Two of its rows are one face if they share a subject or a place."""
    file = _file(row)
    place = file, "place", repr((row["_box"], row["_eyes"]))
    return [place, (file, "subject", row["subject"])] if row["subject"] else [place]


def _key(table: pa.Table, column: str) -> pa.ChunkedArray:
    """Equal for rows that may be one photo. Rows of one array share their stamps."""
    if column != "_stamp":
        return table[column]
    text = pc.replace_substring(table[column], files.MOUNTED, "")
    return pc.binary_join_element_wise(text, table["_row"].cast(pa.string()).fill_null(""), ":")


def _rows(table: pa.Table) -> list[Row]:
    table = table.select([name for name in _COLUMNS if name in table.column_names])
    return table.set_column(1, "subject", canonical_names(table["subject"])).to_pylist()


def _file(row: Row) -> tuple[str, int | None]:
    location = row["_location"]
    return unsigned(location) if is_remote(location) else os.path.realpath(location), row["_row"]


def _same_content(old: Row, new: Row) -> bool:
    return any(old[name] is not None and old[name] == new.get(name) for name in (DIGEST, CONTENT))


def _clash(name: str, home: str) -> InputError:
    return InputError(
        f"the id {name!r} already belongs to another photo, of the source {home}: give this source an "
        "--id-prefix, or, if it replaces that one, run `faceindex remove --source` first"
    )
