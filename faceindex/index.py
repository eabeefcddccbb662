"""An index, open for searching. It needs no cluster."""

import math
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faceindex import queries
from faceindex.kernels.choice import chosen_tile
from faceindex.locations import Location, absolute
from faceindex.model import Model
from faceindex.retrieval.gallery import Gallery
from faceindex.settings import Decision, Search, check_names, names, pick
from faceindex.storage.facts import facts, searchable
from faceindex.storage.manifest import Manifest, consistently, latest
from faceindex.storage.models import read_model
from faceindex.storage.objects import Store
from faceindex.storage.tables import code_matrix, read_table


@dataclass(frozen=True)
class Snapshot:
    """One generation of an index, in memory."""

    manifest: Manifest
    model: Model
    names: pa.Table  # id and subject, sorted by id, which is thus the order of ties.
    gallery: Gallery

    @classmethod
    def read(cls, store: Store, manifest: Manifest) -> "Snapshot":
        model = read_model(store, searchable(store, manifest).model)
        codes = np.empty((manifest.images, model.projection.matrix.shape[1]), np.int8)

        def read_part(name: Any, end: int) -> pa.Table:
            part = read_table(store, name, ["id", "subject", "code"])
            codes[end - len(part) : end] = code_matrix(part)
            return part.drop_columns("code")

        ends = np.cumsum([segment.rows for segment in manifest.segments])
        with ThreadPoolExecutor(store.readers) as pool:
            parts = list(pool.map(read_part, (segment.codes for segment in manifest.segments), ends))
        names = pa.concat_tables(
            [pa.schema({"id": pa.string(), "subject": pa.string()}).empty_table(), *parts]
        ).combine_chunks()
        order = pc.sort_indices(names["id"])
        return cls(
            manifest, model, names.take(order), Gallery(codes.take(order.to_numpy().astype(np.intp), axis=0))
        )


class Index:
    """A searchable index. It answers from the generation that it first read: open it again to see changes."""

    def __init__(self, url: Location, changes: Mapping[str, Any] | None = None) -> None:
        self.store = Store(absolute(url))
        self.changes = dict(changes or {})  # What the call that returned this index did to it.

    @classmethod
    def open(cls, url: Location) -> "Index":
        """Read the model and the codes from a folder or an s3:// prefix."""
        index = cls(url)
        index.snapshot  # noqa: B018
        return index

    @cached_property
    def snapshot(self) -> Snapshot:
        return consistently(self.store, lambda manifest: Snapshot.read(self.store, manifest))

    def __len__(self) -> int:
        return len(self.snapshot.gallery)

    def __repr__(self) -> str:
        return f"Index({self.store.url!r})"

    def info(self) -> dict[str, Any]:
        """What `faceindex info --json` prints."""
        manifest = self.snapshot.manifest if "snapshot" in vars(self) else latest(self.store)
        return facts(self.store, manifest) | {"kernel": chosen_tile().name}

    def encode(self, images: Any, **options: Any) -> np.ndarray:
        """int8 codes (n, code length) for whatever `search` takes."""
        empty = np.empty((0, self.snapshot.model.projection.matrix.shape[1]), np.int8)
        batches = self._read(images, options)
        return np.concatenate([empty, *(self.snapshot.model.encode(batch.checked())[0] for batch in batches)])

    def search(self, images: Any, k: int = 10, **options: Any) -> pa.Table:
        """The k nearest images to each path, array or PIL image: query, rank, id, subject, distance.

        `query` is the position in `images`, and `rank` starts at 1. `box`, `eyes` or `detect` say where the
        face is. An image that cannot be read raises InputError.
        """
        return self.search_codes(self.encode(images, **options), k)

    def search_vectors(self, vectors: Any, k: int = 10) -> pa.Table:
        """The same for (q, d) vectors, in an index of vectors."""
        rows = queries.as_vectors(vectors, self.snapshot.manifest.vector_length)
        return self.search_codes(self.snapshot.model.encode(rows)[0], k)

    def search_codes(self, codes: Any, k: int = 10) -> pa.Table:
        """The same for (q, code length) int8 codes."""
        snapshot = self.snapshot
        codes = queries.as_codes(codes, snapshot.model.projection.matrix.shape[1])
        squared, rows = snapshot.gallery.nearest(codes, pick(Search, {"k": k}).k)
        positions, places = np.indices(rows.shape).reshape(2, -1)
        found = snapshot.names.take(rows.ravel())
        columns = [positions, places + 1, found["id"], found["subject"], np.sqrt(squared.ravel())]
        return pa.table(columns, names=["query", "rank", "id", "subject", "distance"])

    def identify(self, images: Any, k: int = 10, **options: Any) -> Iterator[dict[str, Any]]:
        """What `faceindex query --json` prints for each image: its matches, and whether it is known."""
        for answer, _ in self.answers(images, {**options, "k": k}):
            yield answer

    def answers(
        self, images: Any, options: Mapping[str, Any]
    ) -> Iterator[tuple[dict[str, Any], np.ndarray | None]]:
        """The same, each with the face or vector that was searched for."""
        for batch in self._read(images, options):
            codes, face_like = self.snapshot.model.encode(batch.data)
            verdicts = zip(self.judge(codes, face_like, options), batch.data, strict=True)
            for name, error in zip(batch.names, batch.errors, strict=True):
                verdict, face = ({"error": error}, None) if error else next(verdicts)
                yield {"query": name, **verdict}, face

    def judge(
        self, codes: np.ndarray, face_like: np.ndarray, options: Mapping[str, Any]
    ) -> list[dict[str, Any]]:
        """Each code's `decision`, `subject` and `matches`."""
        snapshot = self.snapshot
        threshold = snapshot.model.threshold(pick(Decision, options, snapshot.manifest.decision), len(self))
        found = (
            self.search_codes(codes, pick(Search, options).k)
            .select(["id", "subject", "distance"])
            .to_pylist()
        )
        step = len(found) // max(len(codes), 1)
        verdicts = []
        for place, plausible in enumerate(face_like):
            matches = found[place * step : (place + 1) * step]
            near = matches and threshold is not None and matches[0]["distance"] <= math.sqrt(threshold)
            subject = matches[0]["subject"] if near and plausible else None
            decision = "known" if subject is not None else "uncalibrated" if threshold is None else "unknown"
            verdicts.append({"decision": decision, "subject": subject, "matches": matches})
        return verdicts

    def _read(self, images: Any, options: Mapping[str, Any]) -> Iterable[queries.Batch]:
        check_names(options, [name for name in names("query") if name != "draw"])
        return queries.read(images, self.snapshot.manifest, options)
