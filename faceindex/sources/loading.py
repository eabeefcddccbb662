"""Read a slice of entries into faces or vectors. This runs on the workers."""

import numpy as np
import pyarrow as pa

from faceindex.faces.align import Numbers
from faceindex.settings import Alignment
from faceindex.sources.entries import CONTENT, DIGEST, REJECT_SCHEMA, Loaded, digests, without_signatures
from faceindex.sources.files import UNREACHABLE
from faceindex.sources.kinds import kind_of
from faceindex.sources.source import STRAY


def load(entries: pa.Table, alignment: Alignment, *, box: Numbers = None, eyes: Numbers = None) -> Loaded:
    """Load entries of one source. `box` and `eyes` apply to the rows that have neither.

    What is wrong with one image makes it a reject. A fault of the disk or the network is raised.
    """
    problems = entries["_problem"]
    reasons = dict(
        zip(np.flatnonzero(problems.is_valid()).tolist(), problems.drop_null().to_pylist(), strict=True)
    )
    data, contents = kind_of(entries).read(entries, alignment, (box, eyes), reasons)
    rejected = sorted(i for i, reason in reasons.items() if reason != STRAY)
    rejects = REJECT_SCHEMA.empty_table()
    if rejected:
        columns = entries.select(["id", "subject", "_location"]).take(rejected).columns
        rejects = without_signatures(
            pa.table([*columns, pa.array([reasons[i] for i in rejected])], schema=REJECT_SCHEMA)
        )
    doubtful = any(reasons[i] in UNREACHABLE and entries["_bytes"][i].as_py() for i in rejected)
    entries = entries.append_column(CONTENT, pa.array(contents))
    if reasons:
        kept = np.setdiff1d(np.arange(len(entries)), list(reasons))
        data, entries = data[kept], entries.take(kept)
    data = np.ascontiguousarray(data)
    entries = entries.append_column(DIGEST, pa.array(digests(data)))
    return Loaded(data, entries, rejects, len(reasons) - len(rejected), doubtful)
