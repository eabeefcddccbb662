"""One row a photo: knowing a library that has moved, and a photo that comes again under another name."""

import os
from collections import defaultdict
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
            former = url if gone else former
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

    for column in ("_stamp", DIGEST):
        suspects = np.flatnonzero(among(_key(held, column), _key(read, column)) & ~doomed & ~listed)
        if not len(suspects):
            continue
        alike, old_rows = defaultdict(list), held.take(suspects)
        arrivals = read.filter(among(_key(read, column), _key(old_rows, column)))
        for key, new in zip(_key(arrivals, column).to_pylist(), _rows(arrivals), strict=True):
            alike[key].append(new)
        for place, key, old in zip(
            suspects, _key(old_rows, column).to_pylist(), _rows(old_rows), strict=True
        ):
            doomed[place] = _comes_again(old, alike[key], homes[place], url)
    return doomed


def _comes_again(old: Row, arrivals: list[Row], home: str, url: str) -> bool:
    """One photo can show several people, each with a box. A copy is a photo of its own while both exist."""
    file, moved = _file(old), False
    for new in arrivals:
        named_alike = old["subject"] == new["subject"]
        if file == _file(new) and (named_alike or (old["_box"], old["_eyes"]) == (new["_box"], new["_eyes"])):
            return True
        moved |= _same_content(old, new) and (named_alike or home == url)
    return moved and files.known_gone(old["_location"], home, old["_stamp"])


def _key(table: pa.Table, column: str) -> pa.ChunkedArray:
    """Equal for rows that may be one photo. Rows of one array share their stamps."""
    if column == DIGEST:
        return table[DIGEST]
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
