"""What has changed in a source: its listing against the index, joined by id on the workers."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faceindex.errors import InputError
from faceindex.execution.tables import PLACE, join
from faceindex.paths import unsigned
from faceindex.settings import Alignment
from faceindex.sources import Opened, check_kind
from faceindex.sources.entries import ENTRY_KEY, ID_KEY, SOURCE_KEY, among, repeated_id
from faceindex.stages.draft import Draft
from faceindex.stages.listing import Listed, list_on_workers
from faceindex.stages.lookup import sorted_places
from faceindex.store.catalog import united_columns
from faceindex.store.objects import digest
from faceindex.store.snapshot import Snapshot, SourceRecord

MAX_ROWS = 2_000_000_000  # Places are int32.
_NONE = np.empty(0, np.int32)


class Differences(NamedTuple):
    """Places, in the listing or in the index."""

    fresh: np.ndarray  # Entries that the index does not have just so.
    repeated: np.ndarray  # Some entries whose ids have equal keys.
    unlisted: np.ndarray = _NONE  # The source's rows that are not among the entries,
    absent: np.ndarray = _NONE  # and those of them that no filter left out.
    rivals: np.ndarray = _NONE  # Other sources' rows that have an entry's id,
    rival_entries: np.ndarray = _NONE  # and for each that entry
    rival_sources: np.ndarray = np.empty(0, np.uint64)  # and its source's key.


@dataclass(frozen=True)
class Survey:
    source: Opened
    record: SourceRecord
    listed: Listed
    differences: Differences

    @property
    def url(self) -> str:
        return unsigned(self.source.url)


def _differ(
    entries: pa.Table, held: pa.Table | None, unselected: pa.Table | None, key: int, peers: list[int]
) -> Differences:
    places, ids = entries[PLACE].to_numpy(), entries[ID_KEY].to_numpy()
    ordered = np.sort(ids)
    repeated = places[np.isin(ids, ordered[1:][ordered[1:] == ordered[:-1]][:4])][:100]
    if held is None:
        return Differences(places, repeated)
    rows, sources = held[PLACE].to_numpy(), held[SOURCE_KEY].to_numpy()
    match = pc.index_in(held[ID_KEY], entries[ID_KEY]).fill_null(-1).to_numpy()
    own, listed = sources == key, match >= 0
    comparable = listed & np.isin(sources, np.array([key, *peers], np.uint64))
    fresh = np.ones(len(entries), bool)
    fresh[match[comparable]] = (
        entries[ENTRY_KEY].to_numpy()[match[comparable]] != held[ENTRY_KEY].to_numpy()[comparable]
    )
    absent = own & ~listed & (~among(held[ID_KEY], unselected[ID_KEY]) if unselected else True)
    rivals = listed & ~own
    return Differences(
        places[fresh],
        repeated,
        rows[own & ~listed],
        rows[absent],
        rows[rivals],
        places[match[rivals]],
        sources[rivals],
    )


def _repeated(entries: pa.Table) -> list[str]:
    return entries["id"].to_pylist()


def compare(draft: Draft, source: Opened, record: SourceRecord, listed: Listed) -> Survey:
    catalog, keys, url = draft.catalog, listed.keys(), unsigned(source.url)
    segments = sorted({*catalog.sharing(keys, [ID_KEY]), *catalog.with_sources([record.key])})
    held = catalog.tables([ID_KEY, ENTRY_KEY, SOURCE_KEY], segments)
    draft.runner.expect(len(held))
    # Manifests in one folder mean the same by a relative path, so one may list another's row.
    beside = (
        s.key for u, s in draft.snapshot.sources.items() if u.rpartition("/")[0] == url.rpartition("/")[0]
    )
    tasks = join(
        _differ, ID_KEY, [keys, held, listed.unselected()], record.key, list(beside) * source.is_file
    )
    with draft.runner.step("Comparing"):
        columns = list(zip(*draft.runner.compute(tasks), strict=True))
    differences = Differences(*map(sorted_places, columns[:4]), *map(np.concatenate, columns[4:]))
    ids = [
        name for part in draft.runner.compute(listed.at(differences.repeated).map(_repeated)) for name in part
    ]
    if twice := [name for name, count in Counter(ids).items() if count > 1]:
        raise repeated_id(twice[0], url)
    return Survey(source, record, listed, differences)


def new_key(snapshot: Snapshot, url: str) -> int:
    """From its first address, so that it is the same when an interrupted job is run again."""
    key, taken = int(digest(url.encode(errors="surrogateescape"))[:13], 16), snapshot.urls
    while key in taken:  # By a source that has since moved away from there.
        key += 1
    return key


def survey(draft: Draft, source: Opened, former: SourceRecord, alignment: Alignment, readmit: bool) -> Survey:
    snapshot, selection = draft.snapshot, source.selection
    listed = list_on_workers(draft.runner, source, alignment, snapshot.erased, readmit)
    if snapshot.images + len(listed) > MAX_ROWS:
        raise InputError(f"an index has a limit of {MAX_ROWS:,} faces")
    if snapshot.segments or snapshot.fit:
        check_kind(snapshot.vector_length, listed.notes.vector_length, unsigned(source.url))
    columns = [segment.columns for segment in snapshot.segments] + [o.columns for o in listed.outlines]
    united_columns(columns)  # Refuses a clash of types before anything is read.
    record = replace(
        former,
        key=former.key or new_key(snapshot, unsigned(source.url)),
        subject_pattern=selection.subject_pattern,
        id_prefix=selection.id_prefix,
        synthetic=listed.notes.synthetic,
    )
    return compare(draft, source, record, listed)
