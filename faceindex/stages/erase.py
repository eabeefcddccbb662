"""Take people, images or sources out of an index."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from faceindex.errors import InputError, TooFewImagesError
from faceindex.paths import absolute, unsigned
from faceindex.settings import Erasing
from faceindex.stages.draft import Draft
from faceindex.stages.fit import fit
from faceindex.stages.similar import mentions, similar_faces
from faceindex.store.catalog import CATALOG_SCHEMA
from faceindex.store.checkpoints import read_unfinished
from faceindex.store.erased import content_marks, is_marked, name_marks
from faceindex.store.tables import join, read_table


def erase(draft: Draft, erasing: Erasing) -> None:
    """A subject goes with every copy of its photos, under any name, and the model is fitted without it."""
    snapshot, store, catalog = draft.snapshot, draft.staging.store, draft.catalog
    rejects = {url: read_table(store, s.rejects) for url, s in snapshot.sources.items() if s.rejects}
    unfinished = join([CATALOG_SCHEMA.empty_table(), *read_unfinished(store, snapshot)])
    training = snapshot.fit and read_table(store, snapshot.fit.training_set)
    tables = [catalog, unfinished, *rejects.values()]
    subjects, ids = (
        _marks(getattr(erasing, column), column, tables, training, snapshot.erased)
        for column in ("subject", "id")
    )

    def of_subjects(table: pa.Table) -> np.ndarray:
        return is_marked(name_marks(table["subject"], "subject"), subjects)

    def named(table: pa.Table) -> np.ndarray:
        return of_subjects(table) | (is_marked(name_marks(table["id"], "id"), ids) if len(ids) else False)

    photos = np.concatenate([content_marks(t.filter(of_subjects(t))).ravel() for t in (catalog, unfinished)])
    contents = content_marks(catalog)
    erased = named(catalog) | is_marked(contents, photos)
    # Of two copies, `--id` takes only the one that it names, so the other's content stays welcome.
    photos = np.union1d(photos, np.setdiff1d(contents[erased], contents[~erased]))
    marks = [np.array(snapshot.erased, np.int64), subjects, ids, photos]
    sources = _sources(draft, erasing)
    dropped = erased | draft.for_rows(np.array([s.source in sources for s in snapshot.segments], bool))

    saw_person = saw_any = False
    if training:
        seen = np.column_stack([training["subject"], training["id"], content_marks(training)])
        # An earlier `--keep-model` may have left copies in the model, and only their marks here.
        earlier = np.array(snapshot.erased if np.isin(subjects, snapshot.erased).any() else (), np.int64)
        saw_any = any(is_marked(seen, np.concatenate([subjects, ids, earlier, contents[dropped].ravel()])))
        saw_person = any(is_marked(seen, np.concatenate([subjects, photos, earlier])))
    similar = similar_faces(draft, erased, ~dropped, erasing.subject)

    draft.drop(dropped)
    for url, table in rejects.items():
        mentioned = mentions(table["id"], erasing.subject)
        marks.append(
            name_marks(table["id"].filter(mentioned & table["subject"].is_null().to_numpy()), "id").ravel()
        )
        draft.set_rejects(url, table.filter(~named(table) & ~mentioned))
    draft.change(sources={url: s for url, s in draft.snapshot.sources.items() if url not in sources})
    draft.forget_emptied(snapshot)
    draft.change(erased=tuple(np.setdiff1d(np.concatenate(marks), 0).tolist()))
    draft.changes |= {"removed": int(dropped.sum()), "trained_on": saw_any, "similar": similar}
    if saw_person and erasing.subject and not erasing.keep_model:
        _refit(draft)


def _marks(
    names: tuple[str, ...],
    column: str,
    tables: list[pa.Table],
    training: pa.Table | None,
    erased: tuple[int, ...],
) -> np.ndarray:
    """The marks of these names, in every spelling that the index has. One that it never held is refused."""
    if not names:
        return np.empty(0, np.int64)
    asked = name_marks(pa.array(names, pa.string()), column)
    held = np.concatenate([name_marks(table[column], column) for table in tables])
    known = np.concatenate(
        [held.ravel(), np.array(erased, np.int64), training[column] if training else held[:0, 0]]
    )
    if not (found := is_marked(asked, known)).all():
        raise InputError(f"the index has no {column} {names[found.argmin()]!r}")
    return np.setdiff1d(np.union1d(asked, held[is_marked(held, asked)]), 0)


def _sources(draft: Draft, erasing: Erasing) -> list[str]:
    held = {unsigned(url): url for url in draft.snapshot.sources}
    asked = [unsigned(absolute(location)) for location in erasing.source]
    if unknown := [url for url in asked if url not in held]:
        raise InputError(f"the index has no source {unknown[0]}: `faceindex info --json` lists them")
    return [held[url] for url in asked]


def _refit(draft: Draft) -> None:
    assert draft.snapshot.fit
    try:
        fit(draft, draft.snapshot.fit.recipe, force=True, strict=False)
    except TooFewImagesError:
        bare = tuple(replace(segment, codes=None, descriptors=None) for segment in draft.snapshot.segments)
        draft.change(fit=None, encoded=False, segments=bare)
        draft.changes["model_dropped"] = True
