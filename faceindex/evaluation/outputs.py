"""An evaluation probe by probe: as a table, and as the report's worst misses."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from faceindex.evaluation.all_probes import Evaluation, Results
from faceindex.report import basis
from faceindex.report.shown import Miss, Shown
from faceindex.stages.read import LoadedSource
from faceindex.store.catalog import carried_schema
from faceindex.store.faces import read_faces, sample_rows
from faceindex.store.objects import Store
from faceindex.store.snapshot import Snapshot

_MISSES = 12


def probe_table(evaluation: Evaluation, results: Results) -> pa.Table:
    outcome, gallery = results.outcome, evaluation.catalog

    def distance(squared: np.ndarray) -> pa.Array:
        return pa.array(np.sqrt(squared), mask=np.isinf(squared))

    def of(rows: np.ndarray, column: str) -> pa.ChunkedArray:
        return gallery[column].take(pa.array(rows, mask=rows < 0))

    probes = evaluation.probe_catalog.take(outcome.probes)
    measured = {
        "id": probes["id"],
        "subject": probes["subject"],
        "rank": pa.array(outcome.ranks, mask=outcome.ranks == 0),
        "average_precision": pa.array(outcome.precisions, mask=outcome.ranks == 0),
        "mate_id": of(outcome.mates, "id"),
        "mate_distance": distance(outcome.mate_distances),
        "impostor_id": of(outcome.impostors, "id"),
        "impostor_subject": of(outcome.impostors, "subject"),
        "impostor_distance": distance(outcome.impostor_distances),
        "non_mated_distance": distance(results.stranger_distances),
    }
    carried = {
        f"probe_{name}" if name in measured else name: probes[name] for name in carried_schema(probes).names
    }
    return pa.table(measured | carried)


def report_page(
    report: dict[str, Any],
    evaluation: Evaluation,
    results: Results,
    store: Store,
    snapshot: Snapshot,
    loaded: LoadedSource | None,
) -> str:
    from faceindex.report.pages import evaluation_page

    outcome, segments, images = results.outcome, snapshot.segments, not snapshot.vector_length
    missed = np.flatnonzero(outcome.ranks > 1)
    margins = outcome.mate_distances[missed] - outcome.impostor_distances[missed]
    worst = missed[np.lexsort((-margins, -outcome.ranks[missed]))[:_MISSES]]

    def shown(rows: np.ndarray, squared: np.ndarray | None) -> list[Shown]:
        catalog = evaluation.probe_catalog if squared is None else evaluation.catalog
        items = [Shown(**row) for row in catalog.select(["id", "subject"]).take(rows).to_pylist()]
        if squared is not None:
            items = [
                replace(item, distance=math.sqrt(d)) for item, d in zip(items, squared[worst], strict=True)
            ]
        if not images or not items:
            return items
        faces = (
            loaded.pick(evaluation.runner, rows)
            if loaded and squared is None
            else read_faces(store, segments, rows)
        )
        return [replace(item, face=face) for item, face in zip(items, faces, strict=True)]

    columns = (
        outcome.ranks[worst].tolist(),
        shown(outcome.probes[worst], None),
        shown(outcome.impostors[worst], outcome.impostor_distances),
        shown(outcome.mates[worst], outcome.mate_distances),
    )
    pictures = None
    if evaluation.model.descriptor.pictorial:
        pictures = basis.model_basis(evaluation.model.projection, snapshot.alignment.size)
    elif images:
        pictures = basis.sample_basis(read_faces(store, segments, sample_rows(segments, basis.SAMPLE)))
    return evaluation_page(report, pictures, list(map(Miss, *columns)))
