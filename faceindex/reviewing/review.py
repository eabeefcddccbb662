"""An index, open for review. Every view and every action of `faceindex serve` is a method here."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from faceindex.curation.grouping.link import Keeping
from faceindex.index import Index
from faceindex.reviewing import deciding, pictures, searching
from faceindex.reviewing.findings import OpenFindings, compute_audit
from faceindex.reviewing.following import Follower
from faceindex.reviewing.groups import Unnamed, compute_grouping
from faceindex.reviewing.results import (
    Decided,
    FaceList,
    FindingKind,
    Findings,
    GroupFaces,
    Groups,
    Overview,
    People,
    Person,
    PersonFaces,
    PhotoFacts,
    Removed,
    SearchResult,
)
from faceindex.reviewing.seen import Which, Who
from faceindex.reviewing.surveys import Survey
from faceindex.reviewing.view import View
from faceindex.system.paths import Location
from faceindex.workspace.objections import Objection


class Review:
    """Shows an index's people, groups and findings, and commits decisions on them. Threads may share it.

    A decision takes faces and people as the views gave them, and raises StaleError if they have changed
    since. It also takes plain ids and names. `count` limits a list, whose `total` is that of the whole.
    """

    def __init__(self, url: Location, *, read_only: bool = False, defer_upkeep: bool = False) -> None:
        """With `defer_upkeep`, decisions leave thresholds and key files to `settle`, or the next write."""
        self.read_only = read_only
        self._follower = Follower(url)
        self._decider = deciding.Decider(self._follower, read_only, defer_upkeep)
        keeping = Keeping(writes=not read_only)
        self._grouping = Survey(self._follower.store, partial(compute_grouping, keeping))
        self._audit = Survey(self._follower.store, compute_audit)
        self._last_unnamed: Unnamed | None = None
        self._last_findings: OpenFindings | None = None

    @property
    def index(self) -> Index:
        """The index, for searches. It follows every writer's commits within two seconds."""
        return self._follower.index

    def refresh(self) -> bool:
        """Catch up with other writers now, so that no later call has to."""
        return self._follower.refresh()

    def warm_up(self) -> None:
        """Read and compile now what the first view and the first search would wait for."""
        self.overview()
        self._follower.read(searching.try_out)

    def begin(self, *, audit: bool = True) -> None:
        """Start the first grouping and the first audit in the background, before their views ask."""
        self._grouping.begin()
        if audit:
            self._audit.begin(after=self._grouping)

    def close(self, wait: float = 5) -> None:
        """Give up any grouping or audit that is under way."""
        for patience in (0, wait):  # Both are told to stop before either is waited for.
            self._grouping.stop(patience)
            self._audit.stop(patience)

    # Views

    def overview(self) -> Overview:
        def count(view: View) -> Overview:
            snapshot = view.faces.snapshot
            return Overview(
                index=view.contents.store.url,
                generation=snapshot.generation,
                faces=snapshot.images,
                people=snapshot.subjects,
                unnamed=int(view.faces.is_waiting.sum()),
                ignored=int(view.faces.is_ignored.sum()),
                erasures=len(snapshot.erasures),
                has_pictures=not snapshot.vector_length,
                has_dates=searching.has_dates(view),
                read_only=self.read_only,
            )

        return self._follower.read(count)

    def people(self, matching: str = "", count: int | None = None) -> People:
        """List the people whose names have these words, in any case, those with the most faces first."""
        return self._follower.read(lambda view: view.people(matching, count))

    def person(self, name: str, count: int | None = None) -> PersonFaces:
        """List a person's faces, the least typical first."""

        def faces_of(view: View) -> PersonFaces:
            rows = view.rows_of(name)
            listed = view.faces.listed(view.least_typical_first(rows), count)
            return PersonFaces(
                **listed, person=view.person(rows), photos=len(np.unique(view.faces.layout.photos[rows]))
            )

        return self._follower.read(faces_of)

    def whose(self, key: str) -> Person:
        """Return the person who now has the face with this `key`."""
        return self._follower.read(lambda view: view.whose(key))

    def candidates(self, name: str, count: int | None = None) -> FaceList:
        """List the unnamed faces that may be this person, nearest first."""
        return self._follower.read(lambda view: view.faces.listed(searching.candidates(view, name), count))

    def groups(self, count: int | None = None, *, again: bool = False, wait: float | None = None) -> Groups:
        """List the groups of unnamed faces, the largest first, with their suggested names.

        The first call groups them. So does a later one if faces have been added, or if that is quick, or
        `again`. After `wait` seconds it gives what there is, and says that it is `working`.
        """

        def is_due() -> bool:
            unnamed = self._follower.read(self._unnamed)
            return again or unnamed.is_superseded or (unnamed.is_outdated and self._grouping.is_quick)

        def largest(view: View) -> Groups:
            working = self._grouping.is_working  # Asked first, so that no run ends unseen.
            unnamed = self._unnamed(view)
            return Groups(
                working=working,
                step=self._grouping.step,
                outdated=unnamed.is_outdated,
                total=len(unnamed.ranked),
                groups=unnamed.largest(count),
                singles=unnamed.single_count,
            )

        self._grouping.update(is_due, wait)
        return self._follower.read(largest)

    def group(self, face_id: str) -> GroupFaces:
        """List every face of the group that `groups` put this face in, the least typical first."""
        return self._follower.read(lambda view: self._unnamed(view).group_of(view.faces.row_of(face_id)))

    def singles(self, count: int | None = None) -> FaceList:
        """List the unnamed faces that `groups` put in no group, the best pictures first."""
        return self._follower.read(lambda view: view.faces.listed(self._unnamed(view).singles, count))

    def ignored(self, count: int | None = None) -> FaceList:
        return self._follower.read(
            lambda view: view.faces.listed(np.flatnonzero(view.faces.is_ignored), count)
        )

    def findings(
        self,
        count: int | None = None,
        *,
        kind: FindingKind | None = None,
        again: bool = False,
        wait: float | None = None,
    ) -> Findings:
        """List the audit's findings that are still open, the surest first. It runs as `groups` does.

        While it is `working` for the first time, the duplicates come before the rest.
        """

        def is_due() -> bool:
            findings = self._follower.read(self._findings)
            return again or (findings.is_outdated and self._audit.is_quick)

        def surest(view: View) -> Findings:
            working = self._audit.is_working
            findings = self._findings(view)
            kinds = findings.kinds()
            return Findings(
                working=working,
                step=self._audit.step,
                outdated=findings.is_outdated,
                total=kinds.get(kind, 0) if kind else sum(kinds.values()),
                findings=findings.surest(kind, count),
                kinds=kinds,
            )

        self._audit.update(is_due, wait)
        return self._follower.read(surest)

    def search(
        self,
        image: object = None,
        *,
        face: int = 0,
        names: Sequence[str] = (),
        since: str | None = None,
        until: str | None = None,
        count: int | None = None,
    ) -> SearchResult:
        """List the faces of the person in an image, and of named people, in the photos that have them all.

        `face` chooses among the image's faces, from 0 for the largest. `since` and `until` are years, months
        or days, such as "1995-03", and both count.
        """
        wish = searching.Wish(image, face, [names] if isinstance(names, str) else names, since, until)
        return self._follower.read(lambda view: searching.search(view, wish, count))

    def face_picture(self, face_id: str) -> bytes:
        """Return the aligned face as a JPEG."""
        return self._follower.read(lambda view: pictures.face_picture(view, view.faces.row_of(face_id)))

    def face_pictures(self, face_ids: Sequence[str]) -> dict[str, bytes]:
        """Return many such, by id. An id that the index does not have is left out."""
        return self._follower.read(lambda view: pictures.face_pictures(view, face_ids))

    def photo_picture(self, face_id: str, side: int = 2048) -> pictures.Picture:
        """Return a face's whole photo as a JPEG whose longer side is at most `side`, with its full size."""
        return self._follower.read(
            lambda view: pictures.photo_picture(view, view.faces.row_of(face_id), side)
        )

    def photo(self, face_id: str) -> PhotoFacts:
        """Say where a face's photo is and when it was taken, and list its faces with their boxes."""
        return self._follower.read(lambda view: pictures.photo_facts(view, view.faces.row_of(face_id)))

    def _unnamed(self, view: View) -> Unnamed:
        unnamed = self._last_unnamed
        if unnamed is None or unnamed.view is not view or unnamed.grouping is not self._grouping.result:
            unnamed = self._last_unnamed = Unnamed(view, self._grouping.result)
        return unnamed

    def _findings(self, view: View) -> OpenFindings:
        findings = self._last_findings
        if findings is None or findings.view is not view or findings.audited is not self._audit.result:
            findings = self._last_findings = OpenFindings(view, self._audit.result)
        return findings

    # Decisions. Each is one commit.

    def name(self, faces: Which, person: Who) -> Decided:
        """Give faces a name, new or not. To split a person or a group, name some of their faces."""
        return self._decider.decide(partial(deciding.naming, faces, person))

    def refuse(self, faces: Which, person: Who) -> Decided:
        """Say that faces are not this person. They lose the name, and are never offered it again."""
        return self._decider.decide(partial(deciding.refusing, faces, person))

    def ignore(self, faces: Which) -> Decided:
        """Say that faces are strangers, who lose any name and are no longer grouped, suggested or found."""
        return self._decider.decide(partial(deciding.objecting, faces, Objection.IGNORED))

    def take_out(self, faces: Which) -> Decided:
        """Take faces out of their group, and keep each alone from now on."""
        return self._decider.decide(partial(deciding.objecting, faces, Objection.ALONE))

    def dismiss(self, faces: Which, kind: FindingKind) -> Decided:
        """Say that a finding of this kind is wrong about these faces, so that `audit` leaves it out."""
        return self._decider.decide(partial(deciding.objecting, faces, Objection.against(kind)))

    def reconsider(self, faces: Which) -> Decided:
        """Forget that faces were refused a name, ignored, taken out or dismissed."""
        return self._decider.decide(partial(deciding.reconsidering, faces))

    def rename(self, person: Who, name: str) -> Decided:
        """Give a person a name that nobody has."""
        return self._decider.decide(partial(deciding.renaming, person, name, False))

    def merge(self, person: Who, into: Who) -> Decided:
        """Give all of a person's faces to another."""
        return self._decider.decide(partial(deciding.renaming, person, into, True))

    def undo(self, decision: str) -> Decided:
        """Take back one of this review's last 200 decisions, by its `undo`. That can be undone in turn."""
        return self._decider.undo(decision)

    def remove(self, faces: Which) -> Removed:
        """Erase faces for good, as `remove --id` does."""
        return self._decider.remove(faces)

    def erase(self, person: Who) -> Removed:
        """Erase a person for good, as `remove --subject` does."""
        return self._decider.erase(person)

    def settle(self, idle: float = 0) -> None:
        """Do the upkeep that `defer_upkeep` has put off, if the last decision is so many seconds old."""
        self._decider.settle(idle)
