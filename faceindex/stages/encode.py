"""From stored features to Parquet codes."""

from dataclasses import replace

import pyarrow as pa

from faceindex.errors import InputError
from faceindex.execution.runner import shared, task
from faceindex.faces.descriptors import descriptor_named
from faceindex.model import Model
from faceindex.stages.describe import describe
from faceindex.stages.draft import Draft
from faceindex.store.catalog import carried_schema
from faceindex.store.codes import write_codes
from faceindex.store.faces import read_features
from faceindex.store.model import read_model
from faceindex.store.objects import Staging
from faceindex.store.snapshot import Segment
from faceindex.store.tables import read_table
from faceindex.store.verify import damage


def _encode(staging: Staging, segment: Segment, model: Model, carried: pa.Schema) -> Segment:
    codes = model.encode_features(read_features(staging.store, segment, model.descriptor))
    catalog = read_table(staging.store, segment.catalog)
    return replace(segment, codes=write_codes(staging, catalog, codes, carried))


def forget_damaged(draft: Draft) -> None:
    """Let go of descriptors and codes that are not whole, so that `encode` makes them again."""
    segments = draft.snapshot.segments
    tasks = [
        task(damage, draft.staging.store, [name for name in (s.descriptors, s.codes) if name])
        for s in segments
    ]
    faults = draft.runner.compute(tasks, "Checking")
    draft.change(
        segments=tuple(
            replace(s, descriptors=None, codes=None) if fault else s
            for s, fault in zip(segments, faults, strict=True)
        )
    )


def encode(draft: Draft) -> None:
    """Write the parts that segments lack, or all of them if the carried columns have changed."""
    record = draft.snapshot.fit
    if record is None:
        raise InputError(f"{draft.staging.store.url} has no model yet: run `faceindex fit`")
    describe(draft, descriptor_named(record.descriptor))
    carried = carried_schema(draft.catalog)
    columns = ", ".join(f"{column.name}: {column.type}" for column in carried)
    outdated = columns != draft.snapshot.columns
    if stale := [i for i, segment in enumerate(draft.snapshot.segments) if outdated or not segment.codes]:
        model = shared(read_model(draft.staging.store, record))
        draft.remake("Encoding", _encode, dict.fromkeys(stale, (model, carried)), (record.model, columns))
    draft.change(encoded=True, columns=columns)
