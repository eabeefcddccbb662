"""Reading a source on the workers."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from dask.delayed import Delayed

from faceindex.errors import InputError
from faceindex.model import features
from faceindex.pipeline.rows import Rows
from faceindex.pipeline.runner import Runner, task
from faceindex.settings import Framing
from faceindex.sources import Listing, Loaded, load
from faceindex.sources.entries import in_zarr

_FILES, _FILE_BYTES, _ROW_BYTES = 1024, 16 << 20, 32 << 20  # The most that one task reads.
_REJECTS_SHOWN = 5


def load_tasks(entries: pa.Table, framing: Framing) -> list[Delayed]:
    # `take` copies: a slice would travel with the whole table's buffers.
    return [task(load, entries.take(rows), framing) for rows in _batches(entries, framing)]


def _batches(entries: pa.Table, framing: Framing) -> Iterator[np.ndarray]:
    sizes = entries["_bytes"].fill_null(0).to_numpy()
    if not in_zarr(entries):
        files = _FILES // 64 if framing.detect else min(_FILES, len(entries) // 8 + 32)
        shares = np.maximum(sizes / _FILE_BYTES, 1 / files)
    else:
        shares = sizes / _ROW_BYTES
    batches = (shares.cumsum() - shares).astype(int)
    yield from np.split(np.arange(len(entries)), np.flatnonzero(np.diff(batches)) + 1)


def landmarks(listing: Listing) -> list[str]:
    """Places that a worker must see to read the source: the first and last files that the client saw."""
    entries = listing.entries
    seen = entries["_location"].filter(entries["_bytes"].fill_null(0).to_numpy() > 0)
    return list({seen[0].as_py(), seen[-1].as_py()}) if len(seen) else []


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
class Held:
    """A source that stays in the workers' memory, for a job that stores nothing."""

    catalog: pa.Table
    rejects: pa.Table
    data: list[Delayed]  # Faces or vectors, in blocks that are not empty.
    sizes: list[int]

    def features(self, runner: Runner, descriptor: str | None, width: int) -> Rows:
        blocks = [task(features, descriptor, block) for block in self.data]
        rows = Rows(blocks, self.sizes, width, is_bytes=descriptor is not None).coalesced()
        return Rows(runner.persist(rows.blocks), rows.sizes, width, rows.is_bytes)

    def pick(self, runner: Runner, rows: np.ndarray) -> np.ndarray:
        """A few faces, for the client to show."""
        return runner.result(Rows(self.data, self.sizes, 0, True).regroup([rows]).blocks[0])


def _tables(loaded: Loaded) -> tuple[pa.Table, pa.Table]:
    return loaded.entries, loaded.rejects


def hold(runner: Runner, listing: Listing, framing: Framing) -> Held:
    batches = runner.persist(load_tasks(listing.entries, framing))
    catalogs, rejects = zip(
        *runner.compute([task(_tables, batch) for batch in batches], "Reading"), strict=True
    )
    check_rejects(pa.concat_tables(rejects), sum(map(len, catalogs)), listing.url)
    filled = [
        (batch.data, len(catalog)) for batch, catalog in zip(batches, catalogs, strict=True) if len(catalog)
    ]
    return Held(pa.concat_tables(catalogs), pa.concat_tables(rejects), *map(list, zip(*filled, strict=True)))
