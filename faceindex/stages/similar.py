"""The faces that an erasure leaves, and that may be the same person."""

import logging
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faceindex.execution.runner import shared, task
from faceindex.kernels.keepers import split_keys
from faceindex.search.gallery import Gallery
from faceindex.sources.names import canonical
from faceindex.stages.draft import Draft
from faceindex.store.codes import read_codes
from faceindex.store.model import read_model
from faceindex.store.objects import Store

_SIMILAR_FPIR = 0.1  # Generous, since a person is to look through the list.


def mentions(paths: pa.ChunkedArray, names: tuple[str, ...]) -> np.ndarray:
    """Whether each path spells out one of the names. A number is no name: it is in too many paths."""
    words = [re.findall(r"[^\W_]+", canonical(name)) for name in names if re.search(r"[^\W\d_]", name)]
    if not words:
        return np.zeros(len(paths), bool)
    gap = r"[^\pL\pN]"
    pattern = f"(^|{gap})({'|'.join(f'{gap}*'.join(name) for name in words)})($|{gap})"
    return pc.match_substring_regex(pc.utf8_normalize(paths, "NFC"), pattern, ignore_case=True).to_numpy()


def _nearest(store: Store, part: str, erased: np.ndarray) -> np.ndarray:
    return split_keys(Gallery(erased).keys(read_codes(store, part), 1)[:, 0])[0]


def similar_faces(draft: Draft, erased: np.ndarray, left: np.ndarray, names: tuple[str, ...]) -> list[str]:
    """The ids that remain and may be the same person: by their paths, then by their codes, nearest first."""
    snapshot, store, catalog = draft.snapshot, draft.staging.store, draft.catalog
    folders = pa.array([re.split(r"[/\\]", segment.source)[-1] for segment in snapshot.segments], pa.string())
    by_path = mentions(catalog["id"], names) | draft.for_rows(mentions(pa.chunked_array([folders]), names))
    if count := (by_path & left).sum():
        logging.getLogger("faceindex").warning(f"{count:,} faces that remain have the name in their paths")
    distances = np.where(by_path, -1.0, np.inf)
    if snapshot.fit and snapshot.encoded and erased.any():
        model, parts = read_model(store, snapshot.fit), [str(segment.codes) for segment in snapshot.segments]
        masks = zip(parts, draft.by_segment(erased), strict=True)
        codes = shared(np.concatenate([read_codes(store, part)[mask] for part, mask in masks if mask.any()]))
        nearest = np.concatenate(
            draft.runner.compute([task(_nearest, store, p, codes) for p in parts], "Comparing")
        )
        labelled = len(catalog) - catalog["subject"].null_count
        reach = model.tail.threshold(_SIMILAR_FPIR, labelled) if model.tail else (2 * model.radius) ** 2
        distances = np.minimum(distances, np.where(nearest <= reach, nearest, np.inf))
    rows = np.flatnonzero(np.isfinite(distances) & left)
    return catalog["id"].take(rows[np.argsort(distances[rows], kind="stable")]).to_pylist()
