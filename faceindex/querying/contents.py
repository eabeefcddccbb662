"""One generation of an index in memory, and the decisions on probes against it."""

import logging
import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faceindex.judging.judge import Enrolment, Judge, Traits
from faceindex.judging.naming import SHORTLIST, Choice, LabelledFaces
from faceindex.model import Encoded, Model
from faceindex.names import canonical_names
from faceindex.querying.judged_model import judged_model
from faceindex.querying.rows import Rows
from faceindex.querying.sorted_rows import SortedRows
from faceindex.report.exports import as_records, beside
from faceindex.results import Match
from faceindex.search.conditions import conditions, meeting
from faceindex.search.gallery import Found
from faceindex.search.searcher import Earlier, Searcher
from faceindex.search.shortfall import count_meeting, why_none_meet
from faceindex.settings.groups import Decision
from faceindex.settings.options import QueryOptions
from faceindex.store.catalog import condition_columns, for_conditions
from faceindex.store.objects import Store
from faceindex.store.snapshot import FORMAT, Snapshot
from faceindex.store.summary import searchable


class Verdict(NamedTuple):
    decision: Literal["known", "unknown", "uncalibrated"]
    subject: str | None
    reason: str | None  # Why it is not known.
    distance: float | None  # To the labelled face on which the decision rests.
    threshold: float | None  # For that face and this probe.
    fpir: float | None  # The share of strangers who would come this near.
    nearest: Match | None  # That face.
    matches: list[Match]


class _Faces:
    """The faces that probes are searched among: all of the index's, or those that meet `--where`."""

    def __init__(self, rows: Rows, earlier: Earlier | None = None) -> None:
        self.searcher = Searcher(rows.names, rows.codes, rows.is_accepted, earlier)
        self.quality = rows.quality
        self.is_accepted = rows.is_accepted
        self._labelled: dict[bool, LabelledFaces] = {}

    def labelled(self, judge: Judge) -> LabelledFaces:
        """Return the labelled ones. They are sorted by subject once, at the first decision."""
        rule = judge.by_distance_alone
        if rule not in self._labelled:
            self._labelled[rule] = LabelledFaces(judge, self.searcher.codes, self._subjects, self.quality)
        return self._labelled[rule]

    @cached_property
    def enrolment(self) -> Enrolment:
        return Enrolment(self.searcher.labelled_count, int(self._subjects.max(initial=-1)) + 1)

    @cached_property
    def _subjects(self) -> np.ndarray:
        """A number for each row's subject, or −1. Spellings that are one name share a number."""
        subjects = self.searcher.names["subject"]
        if self.is_accepted.any():
            subjects = pc.if_else(self.is_accepted, None, subjects)
        spellings = pc.dictionary_encode(subjects.combine_chunks())
        names = pc.dictionary_encode(canonical_names(spellings.dictionary))
        return names.indices.take(spellings.indices).fill_null(-1).to_numpy()


@dataclass(frozen=True)
class Contents:
    """One generation of an index, in memory."""

    store: Store
    snapshot: Snapshot
    model: Model
    held: SortedRows
    _everyone: _Faces
    _filtered: dict[tuple[str, ...], _Faces] = field(default_factory=dict)

    @classmethod
    def read(cls, store: Store, snapshot: Snapshot) -> Contents:
        model = judged_model(store, snapshot)
        held = SortedRows.read(store, snapshot, model.code_length)
        return cls(store, snapshot, model, held, _Faces(held.rows))

    def updated(self, snapshot: Snapshot) -> Contents:
        """Return another generation of the index. Only the objects that this one lacks are read."""
        if snapshot.format != FORMAT or self.snapshot.format != FORMAT:
            return self.read(self.store, snapshot)  # What was measured on opening may differ.
        is_same_model = searchable(self.store, snapshot).model == searchable(self.store, self.snapshot).model
        model = self.model if is_same_model else judged_model(self.store, snapshot)
        held = self.held.updated(self.store, snapshot, model.code_length)
        earlier = None if held.moves is None else Earlier(self.searcher, held.moves)
        return Contents(self.store, snapshot, model, held, _Faces(held.rows, earlier))

    @property
    def searcher(self) -> Searcher:
        return self._everyone.searcher

    @cached_property
    def pair_model(self) -> Model:
        """The model, with a judge that has a threshold for pairs."""
        if self.model.judge.calibration.sifted:
            return self.model
        return judged_model(self.store, self.snapshot, for_pairs=True)

    def matches(self, codes: np.ndarray, options: QueryOptions) -> pa.Table:
        searcher = self._faces(options).searcher
        nearest = searcher.nearest(codes, options.search.k)
        return beside(*searcher.tables(nearest.faces))

    def decide(self, probes: Encoded, options: QueryOptions, tries: int = 1) -> list[Verdict]:
        """Decide who each probe is. `tries` says how many searches the share of strangers is split over."""
        faces = self._faces(options)
        searcher = faces.searcher
        asked = options.decision.over(self.snapshot.decision)
        decision = replace(asked, fpir=asked.fpir / tries)
        judge = self.model.judge.under(decision)
        threshold = judge.to_name(decision, faces.enrolment)

        nearest = searcher.nearest(probes.codes, options.search.k)
        matches = _records(searcher, nearest.faces)
        if threshold is None or not searcher.labelled_count:
            nearest_labelled = _records(searcher, nearest.labelled)
            return [_undecided(threshold, *each) for each in zip(nearest_labelled, matches, strict=True)]

        choice = _choose(faces.labelled(judge), searcher, probes, nearest.labelled, threshold)
        theirs = judge.of_index(faces.quality[choice.rows])
        reaches = judge.reach(threshold, probes.traits, theirs)
        rates = _rates(self.model.judge, faces.enrolment, decision.fpir, choice, probes.traits, theirs)
        deciding_faces = _records(searcher, Found(choice.squared[:, None], choice.rows[:, None]))

        verdicts = []
        for probe, (face,) in enumerate(deciding_faces):
            squared = choice.squared[probe]
            reason = _reason(probes.face_like[probe], choice.named[probe], squared, reaches[probe], threshold)
            verdict = Verdict(
                decision="unknown" if reason else "known",
                subject=None if reason else face["subject"],
                reason=reason,
                distance=face["distance"],
                threshold=math.sqrt(reaches[probe]),
                fpir=None if rates is None else min(float(rates[probe]) * tries, 1.0),
                nearest=face,
                matches=matches[probe],
            )
            verdicts.append(verdict)
        return verdicts

    def _faces(self, options: QueryOptions) -> _Faces:
        """Return the faces that meet `--where`. The last such choice is kept."""
        where = options.filter.where
        if not where:
            return self._everyone
        faces = self._filtered.get(where)
        if faces is None:
            names = for_conditions(self._everyone.searcher.names)
            wanted = conditions(where, condition_columns(self.snapshot, names.column_names[2:]))
            meets = meeting(names, wanted)
            if not meets.any():
                logging.getLogger("faceindex").warning(why_none_meet(wanted, count_meeting(names, wanted)))
            faces = _Faces(self.held.rows.take(np.flatnonzero(meets)))
            self._filtered.clear()
            self._filtered[where] = faces
        return faces


def _choose(
    labelled: LabelledFaces, searcher: Searcher, probes: Encoded, nearest: Found, threshold: float
) -> Choice:
    """Choose each probe's deciding face. Most are settled by their nearest, and need no second search."""
    choice = labelled.choose(probes.traits, nearest.squared, nearest.rows, threshold)
    unsettled = np.flatnonzero(~choice.settled & (choice.squared <= threshold))
    if len(unsettled):
        shortlists = searcher.nearest_labelled(probes.codes[unsettled], SHORTLIST)
        better = labelled.choose(
            probes.traits.take(unsettled), shortlists.squared, shortlists.rows, threshold
        )
        for column, values in zip(choice, better, strict=True):
            column[unsettled] = values
    return choice


def _rates(
    judge: Judge, enrolment: Enrolment, asked: float, choice: Choice, probes: Traits, faces: Traits
) -> np.ndarray | None:
    def threshold_at(fpir: float) -> float | None:
        return judge.to_name(Decision(fpir), enrolment)

    return judge.rates(choice.squared, probes, faces, threshold_at, asked)


def _records(searcher: Searcher, found: Found) -> list[list[Match]]:
    """Return each probe's matches."""
    table = beside(*searcher.tables(found)).drop_columns(["query", "rank"])
    records = cast(list[Match], as_records(table))
    probes, each = found.rows.shape
    return [records[probe * each : (probe + 1) * each] for probe in range(probes)]


def _undecided(threshold: float | None, labelled: list[Match], matches: list[Match]) -> Verdict:
    """Return the verdict where there is no threshold, or no labelled face."""
    if threshold is not None:
        reason = "there is no labelled face to match"
        return Verdict("unknown", None, reason, None, math.sqrt(threshold), None, None, matches)
    face = labelled[0] if labelled else None
    distance = face["distance"] if face else None
    reason = "the index has too few subjects for a threshold"
    return Verdict("uncalibrated", None, reason, distance, None, None, face, matches)


def _reason(face_like: bool, named: bool, squared: float, reach: float, threshold: float) -> str | None:
    if not face_like:
        return "the image is not like a face"
    if named:
        return None
    if squared <= reach:
        return "the nearest labelled face is unlike the others under its name"
    if squared <= threshold:
        return "the nearest labelled face is beyond the threshold for such faces"
    return "the nearest labelled face is beyond the threshold"
