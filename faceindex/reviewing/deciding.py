"""Committing a reviewer's decisions. Each is checked and planned on the very snapshot that it will follow."""

import secrets
import threading
import time
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from faceindex.editing.label.apply import apply_labelling
from faceindex.editing.label.objections import (
    new_names_of,
    plan_objection,
    plan_reconsidering,
    plan_refusals,
)
from faceindex.editing.label.plan import Labelling, Rename, plan_labels, plan_rename
from faceindex.errors import AbsentError, InputError, StaleError, abridged
from faceindex.results import Changes
from faceindex.reviewing.faces import Faces
from faceindex.reviewing.following import Follower
from faceindex.reviewing.results import Decided, Removed
from faceindex.reviewing.seen import Which, Who, name_as_seen, name_with_faces_as_seen, rows_as_seen
from faceindex.reviewing.undoing import Undo
from faceindex.schema import PHOTO_SUBJECT_KEY
from faceindex.settings.groups import Erasing, InProcess
from faceindex.settings.options import RemoveOptions
from faceindex.store.snapshot import Snapshot
from faceindex.workspace.draft import Draft
from faceindex.workspace.objections import Objection
from faceindex.workspace.refusals import renamed_refusals
from faceindex.writing.commands import remove_faces
from faceindex.writing.commit import write

type Plan = Callable[[Faces], list[Labelling]]

_MOST_UNDOS = 200
_MOST_UNDO_ROWS = 1_000_000


# The plans


def naming(which: Which, who: Who, faces: Faces) -> list[Labelling]:
    chosen = faces.take(rows_as_seen(faces, which))
    return [plan_labels(_with_name(chosen, name_as_seen(faces, who)), chosen, faces.snapshot)]


def refusing(which: Which, who: Who, faces: Faces) -> list[Labelling]:
    chosen = faces.take(rows_as_seen(faces, which))
    return plan_refusals(_with_name(chosen, name_as_seen(faces, who)), chosen, faces.snapshot)


def objecting(which: Which, objection: Objection, faces: Faces) -> list[Labelling]:
    return plan_objection(objection, faces.take(rows_as_seen(faces, which)), faces.snapshot)


def reconsidering(which: Which, faces: Faces) -> list[Labelling]:
    return plan_reconsidering(faces.take(rows_as_seen(faces, which)))


def renaming(who: Who, to: Who, may_merge: bool, faces: Faces) -> list[Labelling]:
    new_name = name_as_seen(faces, to)
    rename = Rename(name_as_seen(faces, who), new_name)
    is_taken = bool(len(faces.rows_named(new_name)))
    if is_taken and not may_merge and new_name != rename.old:
        raise StaleError(
            f"someone is called {abridged(new_name)} already: merge the two, if they are one person"
        )
    if may_merge and not is_taken:
        raise AbsentError(f"the index has no subject {abridged(new_name)!r}")
    in_their_photos = np.flatnonzero(faces.column(PHOTO_SUBJECT_KEY) == rename.old_key)
    filed = faces.take(np.union1d(faces.rows_named(rename.old), in_their_photos))
    refusers = faces.take(np.unique(faces.objections.refusers))
    refusals = Labelling(renamed_refusals(refusers, new_names_of(rename)), labelled=0)
    return [plan_rename(rename, filed, faces.snapshot), refusals]


def _with_name(faces: pa.Table, name: str) -> pa.Table:
    return pa.table({"id": faces["id"], "subject": pa.repeat(name, len(faces))})


class Decider:
    """Commits one decision at a time, and remembers how to undo the last ones."""

    def __init__(self, follower: Follower, read_only: bool, defers_upkeep: bool) -> None:
        self._follower = follower
        self._read_only = read_only
        self._defers_upkeep = defers_upkeep
        self._turn = threading.Lock()
        self._undos: dict[str, Undo] = {}  # The oldest first.
        # How many faces each decision has labelled, until its upkeep is done.
        self._unsettled: list[int] = []
        self._decided_at = 0.0

    def decide(self, plan: Plan) -> Decided:
        undos: list[Undo] = []  # One for each attempt.

        def stages(draft: Draft) -> None:
            before = self._follower.faces_at(draft.snapshot)
            labellings = plan(before)
            for labelling in labellings:
                apply_labelling(draft, labelling)
            after = before.relabelled(labellings, draft.snapshot)
            self._follower.expect(after)
            draft.change(subjects=after.count_subjects())
            draft.has_counted_subjects = True
            draft.defers_upkeep = self._defers_upkeep
            undos.append(Undo.of(labellings, before, after))

        changes = self._commit(lambda: write(self._follower.store, InProcess(), stages))
        undo = undos[-1]
        if not changes["changed"] or not len(undo.before):
            return Decided(faces=0, undo=None)
        if self._defers_upkeep:
            self._unsettled.append(changes["labelled"])
        return Decided(faces=len(undo.before), undo=self._remember(undo))

    def undo(self, key: str) -> Decided:
        undo = self._undos.get(key)
        if undo is None:
            raise AbsentError("that decision can no longer be undone")
        return self.decide(undo.plan)

    def remove(self, which: Which) -> Removed:
        def check(snapshot: Snapshot) -> None:
            rows_as_seen(self._follower.faces_at(snapshot), which)

        items = [which] if isinstance(which, str) else which
        return self._erase(
            Erasing(id=tuple(item if isinstance(item, str) else item["id"] for item in items)), check
        )

    def erase(self, who: Who) -> Removed:
        def check(snapshot: Snapshot) -> None:
            name_with_faces_as_seen(self._follower.faces_at(snapshot), who)

        return self._erase(Erasing(subject=(who if isinstance(who, str) else who["name"],)), check)

    def settle(self, idle: float) -> None:
        """Do the upkeep that decisions have put off. If another decision comes first, it waits again."""
        pending = list(self._unsettled)
        if not pending or time.monotonic() - self._decided_at < idle:
            return
        attempts = 0

        def stages(draft: Draft) -> None:
            nonlocal attempts
            attempts += 1
            draft.defers_upkeep = attempts > 1  # Once overtaken, it gives way and commits nothing.
            draft.labelled_read = sum(pending)

        write(self._follower.store, InProcess(), stages)
        if attempts == 1:
            del self._unsettled[: len(pending)]

    def _erase(self, erasing: Erasing, check: Callable[[Snapshot], None]) -> Removed:
        changes = self._commit(
            lambda: remove_faces(self._follower.store, RemoveOptions(erasing=erasing), check)
        )
        return Removed(faces=changes["removed"], similar=changes.get("similar") or [])

    def _commit(self, commit: Callable[[], Changes]) -> Changes:
        if self._read_only:
            raise InputError("this review is read-only")
        with self._turn:
            try:
                return commit()
            finally:  # Whoever was refused will look again, and must see what has changed.
                self._follower.note_commit()
                self._decided_at = time.monotonic()

    def _remember(self, undo: Undo) -> str:
        key = secrets.token_hex(8)
        with self._turn:
            rows = sum(len(each.before) for each in self._undos.values())
            while len(self._undos) >= _MOST_UNDOS or rows > _MOST_UNDO_ROWS:
                rows -= len(self._undos.pop(next(iter(self._undos))).before)
            self._undos[key] = undo
        return key
