"""`query`: from photos to their matches and names."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faceindex.errors import InputError
from faceindex.machine import usable_cores
from faceindex.model import Encoded, Model
from faceindex.paths import write_bytes
from faceindex.search import inputs
from faceindex.search.searcher import Searcher, Verdict
from faceindex.settings import Decision, Options, Search, pick
from faceindex.sources import check_kind
from faceindex.store.catalog import read_columns
from faceindex.store.codes import read_gallery
from faceindex.store.faces import read_faces
from faceindex.store.model import read_model
from faceindex.store.objects import Store
from faceindex.store.snapshot import Snapshot
from faceindex.store.summary import searchable

Answer = dict[str, Any]
MAX_DRAWN = 2000  # Faces on a contact sheet.


@dataclass(frozen=True)
class Contents:
    """One generation of an index, in memory."""

    store: Store
    snapshot: Snapshot
    model: Model
    searcher: Searcher

    @classmethod
    def read(cls, store: Store, snapshot: Snapshot) -> "Contents":
        model = read_model(store, searchable(store, snapshot))
        return cls(store, snapshot, model, Searcher(*read_gallery(store, snapshot, model.code_length)))

    def decide(
        self, encoded: Encoded, options: Options, tries: Sequence[float] | None = None
    ) -> list[Verdict]:
        """`tries` says, for each code, how many searches the share of strangers must be split over."""
        decision, tries = pick(Decision, options, self.snapshot.decision), tries or [1] * len(encoded.codes)
        thresholds = {
            count: self.model.threshold(replace(decision, fpir=decision.fpir / count), self.searcher.labelled)
            for count in set(tries)
        }
        return self.searcher.decide(*encoded, [thresholds[count] for count in tries], pick(Search, options).k)


def _batches(index: Contents, images: Any, options: Options) -> Iterator[inputs.Batch]:
    return inputs.read(images, index.snapshot.alignment, index.snapshot.vector_length, options)


def _encoded(model: Model, faces: np.ndarray) -> Encoded:
    if not model.descriptor.slow or len(faces) < 2:
        return model.encode(faces)
    with ThreadPoolExecutor(usable_cores()) as pool:
        parts = pool.map(model.encode, np.array_split(faces, min(usable_cores(), len(faces))))
        return Encoded(*map(np.concatenate, zip(*parts, strict=True)))


def encode(index: Contents, images: Any, options: Options) -> np.ndarray:
    codes = (_encoded(index.model, batch.checked()).codes for batch in _batches(index, images, options))
    return np.concatenate([np.empty((0, index.model.code_length), np.int8), *codes])


def query(index: Contents, images: Any, options: Options) -> Iterator[Answer]:
    sheet, drawn = pick(Search, options).draw, []
    for batch in _batches(index, images, options):
        decided = zip(index.decide(_encoded(index.model, batch.data), options), batch.data, strict=True)
        for name, error in zip(batch.names, batch.errors, strict=True):
            if error:
                yield {"query": name, "error": error}
                continue
            (decision, subject, _, matches), face = next(decided)
            answer: Answer = {"query": name, "decision": decision, "subject": subject, "matches": matches}
            if sheet:
                drawn.append((answer, face))
                if len(drawn) * (1 + len(answer["matches"])) > MAX_DRAWN:
                    raise InputError(
                        f"--draw has a limit of {MAX_DRAWN:,} faces: give fewer queries, or lower -k"
                    )
            yield answer
    if sheet and drawn:
        write_bytes(sheet, _contact_sheet(index, drawn))


def _contact_sheet(index: Contents, drawn: list[tuple[Answer, np.ndarray]]) -> bytes:
    from faceindex.report.pictures import contact_sheet
    from faceindex.report.shown import Shown

    store, snapshot = index.store, index.snapshot
    check_kind(snapshot.vector_length, None, "--draw")
    ids = sorted({match["id"] for answer, _ in drawn for match in answer["matches"]})
    rows = pc.index_in(
        pa.array(ids, pa.large_string()), read_columns(store, snapshot, ["id"])["id"]
    ).to_numpy()
    faces = dict(zip(ids, read_faces(store, snapshot.segments, rows), strict=True)) if ids else {}
    return contact_sheet(
        [
            (
                Shown(str(answer["query"]), answer["subject"] or answer["decision"], face),
                [Shown(face=faces[match["id"]], **match) for match in answer["matches"]],
            )
            for answer, face in drawn
        ]
    )
