"""Reading a source on the workers."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dask.delayed import Delayed

from faceindex.errors import InputError
from faceindex.execution.rows import Rows
from faceindex.execution.runner import Runner, task
from faceindex.faces.descriptors import Descriptor
from faceindex.settings import Alignment
from faceindex.sources import Listing, Loaded, files, kind_of, load
from faceindex.sources.entries import among

_REJECTS_SHOWN = 5


def load_tasks(entries: pa.Table, alignment: Alignment) -> list[Delayed]:
    # `take` copies: a slice would travel with the whole table's buffers.
    return [task(load, entries.take(rows), alignment) for rows in _batches(entries, alignment)]


def _batches(entries: pa.Table, alignment: Alignment) -> Iterator[np.ndarray]:
    shares = kind_of(entries).shares(entries, alignment)
    batches = (shares.cumsum() - shares).astype(int)
    yield from np.split(np.arange(len(entries)), np.flatnonzero(np.diff(batches)) + 1)


def must_see(listing: Listing) -> list[str]:
    """Places that a worker must see to read the source: the first and last files that the client saw."""
    entries = listing.entries
    seen = entries["_location"].filter(entries["_bytes"].fill_null(0).to_numpy() > 0)
    return list({seen[0].as_py(), seen[-1].as_py()}) if len(seen) else []


def check_access(runner: Runner, entries: pa.Table, rejects: pa.Table) -> None:
    """Fail a job whose keys or disk gave out midway, which would otherwise pass for a run of bad files."""
    unreachable = rejects.filter(among(rejects["reason"], pa.array(files.UNREACHABLE)))
    if not len(unreachable):
        return
    seen = entries["_bytes"].fill_null(0).to_numpy() > 0
    denied = unreachable["id"].filter(pc.not_equal(unreachable["reason"], files.ABSENT))
    suspects = (among(entries["id"], unreachable["id"]) & seen) | among(entries["id"], denied)
    good = seen & ~among(entries["id"], rejects["id"]) & ~entries["_optional"].fill_null(False).to_numpy()
    if suspects.any() and good.any():
        tried = entries["_location"].take(np.flatnonzero(suspects)[[0, -1]]).to_pylist()
        runner.result(task(files.check_access, entries["_location"][int(good.argmax())].as_py(), tried))


def check_rejects(rejects: pa.Table, usable: int, url: str) -> None:
    """Stop a job in which most files fail: a setting is then more likely wrong than the files."""
    if len(rejects) > usable:
        first = rejects.slice(0, 1).to_pylist()[0]
        raise InputError(
            f"{len(rejects):,} of {len(rejects) + usable:,} images in {url} cannot be used, "
            f"such as {first['id']}: {first['reason']}"
        )
    if not usable:
        raise InputError(f"{url} holds no usable image")
    for reject in rejects.slice(0, _REJECTS_SHOWN).to_pylist():
        logging.getLogger("faceindex").warning(f"rejected {reject['id']!r}: {reject['reason']}")


@dataclass(frozen=True)
class LoadedSource:
    """A source that stays in the workers' memory, for a job that stores nothing."""

    catalog: pa.Table
    rejects: pa.Table
    data: list[Delayed]  # Faces or vectors, in blocks that are not empty.
    sizes: list[int]

    def features(self, runner: Runner, descriptor: Descriptor, width: int) -> Rows:
        blocks = [task(descriptor.describe, block) for block in self.data]
        rows = Rows(blocks, self.sizes, width, descriptor.of_images).coalesced()
        return Rows(runner.persist(rows.blocks), rows.sizes, width, rows.is_bytes)

    def pick(self, runner: Runner, rows: np.ndarray) -> np.ndarray:
        """A few faces, for the client to show."""
        return runner.result(Rows(self.data, self.sizes, 0, True).regroup([rows]).blocks[0])


def _tables(loaded: Loaded) -> tuple[pa.Table, pa.Table]:
    return loaded.entries, loaded.rejects


def load_source(runner: Runner, listing: Listing, alignment: Alignment) -> LoadedSource:
    batches = runner.persist(load_tasks(listing.entries, alignment))
    catalogs, rejects = zip(
        *runner.compute([task(_tables, batch) for batch in batches], "Reading"), strict=True
    )
    check_access(runner, listing.entries, pa.concat_tables(rejects))
    check_rejects(pa.concat_tables(rejects), sum(map(len, catalogs)), listing.url)
    filled = [
        (batch.data, len(catalog)) for batch, catalog in zip(batches, catalogs, strict=True) if len(catalog)
    ]
    return LoadedSource(
        pa.concat_tables(catalogs), pa.concat_tables(rejects), *map(list, zip(*filled, strict=True))
    )
