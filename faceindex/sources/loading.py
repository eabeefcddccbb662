"""Read a slice of entries into faces or vectors. This runs on the workers."""

import numpy as np
import pyarrow as pa
import xxhash

from faceindex.faces.align import Numbers
from faceindex.settings import Alignment
from faceindex.sources.entries import DIGEST, REJECT_SCHEMA, Loaded
from faceindex.sources.kinds import kind_of
from faceindex.sources.source import STRAY


def load(entries: pa.Table, alignment: Alignment, *, box: Numbers = None, eyes: Numbers = None) -> Loaded:
    """Load entries of one source. `box` and `eyes` apply to the rows that have neither.

    What is wrong with one image makes it a reject. A fault of the disk or the network is raised.
    """
    reasons = {i: problem for i, problem in enumerate(entries["_problem"].to_pylist()) if problem}
    data = kind_of(entries).read(entries, alignment, (box, eyes), reasons)
    rejected = sorted(i for i, reason in reasons.items() if reason != STRAY)
    rejects = REJECT_SCHEMA.empty_table()
    if rejected:
        columns = entries.select(["id", "subject", "_location"]).take(rejected).columns
        rejects = pa.table([*columns, pa.array([reasons[i] for i in rejected])], schema=REJECT_SCHEMA)
    if reasons:
        kept = np.setdiff1d(np.arange(len(entries)), list(reasons))
        data, entries = data[kept], entries.take(kept)
    data = np.ascontiguousarray(data)
    digests = pa.array([xxhash.xxh3_64_intdigest(row) for row in data], pa.uint64())
    return Loaded(data, entries.append_column(DIGEST, digests), rejects, len(reasons) - len(rejected))
