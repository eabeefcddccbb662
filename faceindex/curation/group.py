"""`group`: sort the unlabelled faces into people."""

import math

import numpy as np

from faceindex.curation.grouping.link import Keeping, link_faces
from faceindex.curation.grouping.listing import table_parts, typical_first
from faceindex.curation.groups import NO_GROUP, Groups
from faceindex.curation.library import Library
from faceindex.curation.review import group_page
from faceindex.curation.suggestions import suggest_names
from faceindex.execution.rows import rows_where
from faceindex.querying.judged_model import judged_model
from faceindex.report.exports import write_output_in_parts
from faceindex.results import Grouping
from faceindex.settings.groups import Reviewing
from faceindex.settings.options import GroupOptions
from faceindex.store.objects import Store
from faceindex.store.snapshot import Snapshot
from faceindex.system.paths import check_outputs, write_bytes
from faceindex.workspace.catalog import on_workers
from faceindex.workspace.objections import Objection

_LARGEST_SHOWN = 10


def group_faces(store: Store, snapshot: Snapshot, options: GroupOptions) -> Grouping:
    model = judged_model(store, snapshot)
    asked = options.reviewing
    check_outputs(asked.output, asked.report)
    with on_workers(store, snapshot, options.cluster) as catalog:
        library = Library(catalog, model)
        is_unlabelled = groupable(library)
        where = options.filter.where
        rows = rows_where(is_unlabelled & catalog.meets_conditions(where))
        reason = None if len(rows) else _why_none(library, is_unlabelled, options)
        # The index keeps the groups of all its faces, so a choice of them neither uses nor replaces those.
        keeping = Keeping(reuses=not where and not options.regrouping.afresh, keeps=not where)
        search = options.neighbours.search
        linked = link_faces(library, rows, search, keeping)
        suggested = suggest_names(library, rows, linked.numbers, search)
        groups = Groups(rows, linked.numbers, suggested)
        if asked.output or asked.report:
            _write(library, groups, asked)

    sizes = groups.sizes[1:]
    threshold = library.strangers.squared(model.judge.same_person(len(rows)))
    return Grouping(
        index=store.url,
        faces=len(rows),
        groups=len(sizes),
        alone=int((sizes == 1).sum()),
        left_out=int(groups.sizes[NO_GROUP]),
        largest=sizes[:_LARGEST_SHOWN].tolist(),
        suggested=int((groups.suggested >= 0).sum()),
        threshold=math.sqrt(threshold) if len(rows) else None,
        search=linked.search,
        recall=round(linked.recall, 4),
        searched=linked.searched,
        output=asked.output,
        report=asked.report,
        reason=reason,
    )


def groupable(library: Library) -> np.ndarray:
    """Say for each row whether it has no name, and is not ignored."""
    is_groupable = ~library.catalog.is_accepted() & ~library.objections.have(Objection.IGNORED)
    if library.catalog.snapshot.labelled:
        is_groupable &= library.identities.subjects < 0
    return is_groupable


def _why_none(library: Library, is_unlabelled: np.ndarray, options: GroupOptions) -> str:
    if is_unlabelled.any():
        return library.catalog.why_none_meet(options.filter.where, is_unlabelled, "unlabelled face")
    return "every face has a name or is ignored; `build --unlabelled GLOB` says which folders are nobody"


def _write(library: Library, groups: Groups, asked: Reviewing) -> None:
    with library.runner.step("Listing the groups"):
        order = typical_first(library, groups)
        if asked.output:
            write_output_in_parts(asked.output, table_parts(library.catalog, groups, order))
        if asked.report:
            write_bytes(asked.report, group_page(library.catalog, groups, order).encode())
