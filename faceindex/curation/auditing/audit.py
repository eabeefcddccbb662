"""`audit`: gather the findings, name their faces and subjects, and write the table and the page."""

import contextlib
from collections.abc import Iterator
from itertools import batched, zip_longest

import numpy as np
import pyarrow as pa

from faceindex.curation.auditing.duplicates import find_copies
from faceindex.curation.auditing.findings import NOBODY, Finding, Searched
from faceindex.curation.auditing.labels import label_findings
from faceindex.curation.graph.neighbours import Search
from faceindex.curation.graph.steps import NOT_KEPT, Steps, resumable
from faceindex.curation.grouping.link import LONG_JOB_FACES
from faceindex.curation.library import Library
from faceindex.curation.review import audit_page
from faceindex.execution.rows import rows_where
from faceindex.fitting.identities import first_rows
from faceindex.querying.judged_model import judged_model
from faceindex.report.exports import write_output_in_parts
from faceindex.results import Audit, AuditFinding
from faceindex.settings.options import AuditOptions
from faceindex.store.objects import Store
from faceindex.store.snapshot import Snapshot
from faceindex.system.paths import check_outputs, write_bytes
from faceindex.workspace.catalog import Catalog, on_workers

_TABLE_ROWS = 65_536  # That are made at a time.
_TABLE_SCHEMA = pa.schema(
    [
        ("finding", pa.int64()),
        ("kind", pa.string()),
        ("id", pa.string()),
        ("filed", pa.string()),
        ("likely", pa.string()),
        ("certainty", pa.float64()),
        ("part", pa.int64()),
    ]
)


def audit_labels(store: Store, snapshot: Snapshot, options: AuditOptions) -> Audit:
    model = judged_model(store, snapshot)
    asked = options.reviewing
    check_outputs(asked.output, asked.report)
    job = resumable(store, snapshot.generation, "audit", options.neighbours)
    is_long = snapshot.images >= LONG_JOB_FACES
    with on_workers(store, snapshot, options.cluster) as catalog:
        library = Library(catalog, model)
        with job if is_long else contextlib.nullcontext(NOT_KEPT) as steps:
            findings, search, recall = _search(library, options.neighbours.search, steps)
        listed = _with_names(library, findings)
        if asked.output:
            write_output_in_parts(asked.output, _table_parts(listed))
        if asked.report:
            page = audit_page(catalog, findings, listed, library.identities.subjects)
            write_bytes(asked.report, page.encode())
    return Audit(
        index=store.url,
        faces=snapshot.images,
        findings=listed,
        search=search,
        recall=round(recall, 4),
        output=asked.output,
        report=asked.report,
    )


def _search(library: Library, asked: str, steps: Steps) -> Searched:
    """Return the findings that nobody has dismissed, the surest first, and the lesser of two recalls."""
    if not library.catalog.snapshot.images:
        return Searched([], "exact", 1.0)
    copies = find_copies(library, asked, steps.of("copies"))
    labels = label_findings(library, asked, steps)
    findings = copies.findings + labels.findings
    findings = [each for each in findings if not library.objections.dismiss(each.kind, each.rows)]
    findings.sort(key=lambda finding: (-finding.certainty, finding.rows[0]))
    search: Search = "exact" if copies.search == labels.search == "exact" else "cells"
    return Searched(findings, search, min(copies.recall, labels.recall))


def _with_names(library: Library, findings: list[Finding]) -> list[AuditFinding]:
    if not findings:
        return []
    name_of = _names(library, {*finding.subjects for finding in findings} - {NOBODY})
    ids = _texts_at(library.catalog, np.concatenate([finding.rows for finding in findings]), "id")
    listed = []
    start = 0
    for finding in findings:
        named = AuditFinding(
            kind=finding.kind,
            ids=ids[start : start + len(finding.rows)],
            subjects=[name_of.get(subject) for subject in finding.subjects],
            certainty=round(finding.certainty, 1),
        )
        if finding.parts:
            named["parts"] = list(finding.parts)
        listed.append(named)
        start += len(finding.rows)
    return listed


def _names(library: Library, wanted: set[int]) -> dict[int, str]:
    if not wanted:
        return {}
    subjects = library.identities.subjects
    labelled = rows_where(subjects >= 0)
    rows = labelled[first_rows(subjects[labelled])[list(wanted)]]
    return dict(zip(wanted, _texts_at(library.catalog, rows, "subject"), strict=True))


def _texts_at(catalog: Catalog, rows: np.ndarray, column: str) -> list[str]:
    """Return a column's value in each of these rows, of which there may be very many."""
    distinct, order = np.unique(rows, return_inverse=True)
    parts = catalog.runner.run(catalog.tables_at(distinct, [column]).map(_large_texts, column))
    return pa.concat_arrays(parts).take(order).to_pylist()


def _large_texts(table: pa.Table, column: str) -> pa.Array:
    return table[column].cast(pa.large_string()).combine_chunks()


def _table_parts(findings: list[AuditFinding]) -> Iterator[pa.Table]:
    """Give a row for each face of each finding, a few at a time."""
    yield _TABLE_SCHEMA.empty_table()
    for rows in batched(_table_rows(findings), _TABLE_ROWS, strict=False):
        yield pa.table(list(map(list, zip(*rows, strict=True))), schema=_TABLE_SCHEMA)


def _table_rows(findings: list[AuditFinding]) -> Iterator[tuple[object, ...]]:
    for number, finding in enumerate(findings, start=1):
        subjects = [] if finding["kind"] == "duplicate" else finding["subjects"]
        filed, likely, *_ = *subjects, None, None
        parts = (part for part, size in enumerate(finding.get("parts", ()), start=1) for _ in range(size))
        for face, part in zip_longest(finding["ids"], parts):
            yield number, finding["kind"], face, filed, likely, finding["certainty"], part
