"""Searching a view: by a photo, by names and by date, and for the unnamed faces that may be someone's."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faceindex.errors import InputError
from faceindex.judging.judge import Judge
from faceindex.judging.person import Person, squared_to_nearest
from faceindex.model import Encoded
from faceindex.names import canonical
from faceindex.querying.query import answer_queries
from faceindex.querying.scanner import Scanner
from faceindex.report.shown import as_bgr, png
from faceindex.reviewing.results import SearchResult
from faceindex.reviewing.view import View, spread_over
from faceindex.search import inputs
from faceindex.search.conditions import conditions, meeting
from faceindex.settings.groups import Scanning, Search
from faceindex.settings.options import QueryOptions
from faceindex.store.faces import read_faces

DATE_COLUMN = "taken"
_MOST_EXAMPLES = 1024  # Of a person's own faces, that the unnamed ones are compared with.
_FIRST_NEIGHBOURS = 64
_DEEPENING = 8  # How many times as many are found next, if all were near.
_MOST_NEIGHBOURS = 1 << 20  # Of all the codes together. To find more costs as much as to try every face.


class Wish(NamedTuple):
    """What is searched for. A photo must meet all that is given."""

    image: object
    face: int  # Which of the image's faces, from 0 for the largest.
    names: Sequence[str]
    since: str | None
    until: str | None


def search(view: View, wish: Wish, count: int | None) -> SearchResult:
    """List the faces that were asked for: the nearest first if there is an image, and else the latest."""
    people = [view.rows_of(name) for name in wish.names]
    boxes = None
    if wish.image is not None:
        probe, boxes = _probe(view, wish.image, wish.face)
        people.insert(0, _faces_like(view, probe))

    photos = view.faces.layout.photos
    if people:
        rows = pc.unique(np.concatenate(people)).to_numpy()
        for theirs in people:
            rows = rows[np.isin(photos[rows], photos[theirs])]
    else:
        rows = np.flatnonzero(~view.faces.is_ignored)
    rows = _in_period(view, rows, wish.since, wish.until)
    if wish.image is None:
        rows = _latest_first(view, rows)

    result = SearchResult(**view.faces.listed(rows, count), photos=len(np.unique(photos[rows])))
    if boxes is not None:
        result["boxes"] = boxes
    return result


def candidates(view: View, name: str) -> np.ndarray:
    """Return the unnamed faces that `find` takes for a person, nearest first."""
    own = view.rows_of(name)
    examples = spread_over(own[~view.faces.is_accepted[own]], _MOST_EXAMPLES)
    if not len(examples):
        return examples

    def squared_to_other_names(codes: np.ndarray) -> np.ndarray:
        has_other_name = view.faces.is_named.copy()
        has_other_name[own] = False
        return squared_to_nearest(codes, view.codes(np.flatnonzero(has_other_name)))

    judge, threshold = _judge(view)
    codes = view.codes(examples)
    person = Person.named(judge, codes, view.quality(examples), threshold, squared_to_other_names)
    is_ruled_out = view.faces.objections.rule_out(canonical(name))
    near = _rows_near(view, codes, threshold)
    return _nearest_first(view, person, near[~view.faces.is_named[near] & ~is_ruled_out[near]])


def try_out(view: View) -> None:
    """Search for a stored face, so that the networks and the kernels are ready."""
    snapshot = view.faces.snapshot
    if snapshot.images and not snapshot.vector_length:
        (face,) = read_faces(view.contents.store, snapshot.segments, np.zeros(1, int))
        list(answer_queries(view.contents, png(as_bgr(face)), QueryOptions()))


def has_dates(view: View) -> bool:
    names = view.contents.held.rows.names
    return DATE_COLUMN in names.column_names and names[DATE_COLUMN].null_count < len(names)


def _judge(view: View) -> tuple[Judge, float]:
    decision = view.faces.snapshot.decision
    judge = view.contents.model.judge.under(decision)
    return judge, judge.to_find(decision)


def _probe(view: View, image: object, face: int) -> tuple[Encoded, list[list[int]]]:
    """Encode one face of an image, and return the boxes of all. Without a detector it has only one."""
    model = view.contents.model
    alignment = view.faces.snapshot.alignment
    if not alignment.detector:
        (batch,) = inputs.read([image], alignment, view.faces.snapshot.vector_length, Search())
        if batch.errors[0]:
            raise InputError(batch.errors[0])
        probe = model.encode(batch.data)
        if not probe.face_like.all():
            raise InputError("the image is not like a face")
        return probe, []

    scanner = Scanner(model, alignment, Scanning())
    scene = scanner.scan(inputs.as_photo(image, scanner.for_all_faces))
    found = sorted(scene.faces, key=lambda each: -each.box[2])
    if not 0 <= face < len(found):
        raise InputError(f"the image has no face {face}" if found else "no face was found in the image")
    probe = Encoded(*(values[found[face].crop_rows] for values in scene.crops))
    return probe, [[round(value) for value in each.box] for each in found]


def _faces_like(view: View, probe: Encoded) -> np.ndarray:
    judge, threshold = _judge(view)
    person = Person(judge, probe.codes, probe.traits, threshold)
    rows = _nearest_first(view, person, _rows_near(view, probe.codes, threshold))
    is_named = view.faces.is_named[rows]
    nearest_name = view.faces.names.take(rows[is_named][:1]).to_pylist()
    is_ruled_out = view.faces.objections.rule_out(nearest_name[0] if nearest_name else None)
    return rows[is_named | ~is_ruled_out[rows]]


def _rows_near(view: View, codes: np.ndarray, squared: float) -> np.ndarray:
    """Return sorted rows, among which is every one within this squared distance of any of the codes."""
    found = [np.empty(0, int)]
    k = _FIRST_NEIGHBOURS
    while len(codes):
        if k >= len(view.faces) or k * len(codes) > _MOST_NEIGHBOURS:
            return np.arange(len(view.faces))
        nearest = view.contents.searcher.nearest(codes, k).faces
        found.append(nearest.rows[nearest.squared <= squared])
        codes = codes[nearest.squared[:, -1] <= squared]  # These may have more.
        k *= _DEEPENING
    return np.unique(view.contents.held.row_numbers[np.concatenate(found)])


def _nearest_first(view: View, person: Person, rows: np.ndarray) -> np.ndarray:
    """Return those of the rows that show the person."""
    if not len(rows):
        return rows
    squared = person.distances(view.codes(rows), lambda: view.quality(rows))
    theirs = np.flatnonzero(np.isfinite(squared))
    return rows[theirs[np.argsort(squared[theirs], kind="stable")]]


def _in_period(view: View, rows: np.ndarray, since: str | None, until: str | None) -> np.ndarray:
    where = [f"{DATE_COLUMN}{sign}{date}" for sign, date in ((">=", since), ("<=", until)) if date]
    if not where:
        return rows
    if not has_dates(view):
        raise InputError("no photo of the index has a date")
    dates = view.values(DATE_COLUMN, rows)
    return rows[meeting(pa.table({DATE_COLUMN: dates}), conditions(where, [DATE_COLUMN]))]


def _latest_first(view: View, rows: np.ndarray) -> np.ndarray:
    dates = view.values(DATE_COLUMN, rows) if has_dates(view) else None
    if dates is None or not pa.types.is_temporal(dates.type):
        return rows
    return rows[pc.array_sort_indices(dates, "descending").to_numpy()]
