"""Checking that the faces and people in a decision are still as its maker saw them.

A plain id or name stands for whoever has it now, and is not checked.
"""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from faceindex.errors import AbsentError, InputError, StaleError, abridged
from faceindex.names import canonical
from faceindex.report.numbers import counted
from faceindex.reviewing.faces import Faces
from faceindex.reviewing.layout import ABSENT
from faceindex.reviewing.results import SeenFace, SeenPerson

type Which = str | Sequence[str | SeenFace]
type Who = str | SeenPerson


def stale(what: str) -> StaleError:
    return StaleError(f"{what} changed meanwhile, so nothing was done: look again")


def rows_as_seen(faces: Faces, which: Which) -> np.ndarray:
    """Return the sorted rows of some faces."""
    items = [which] if isinstance(which, str) else list(which)
    rows = faces.rows_with_ids([item if isinstance(item, str) else item["id"] for item in items])
    for item, row in zip(items, rows.tolist(), strict=True):
        if isinstance(item, str) and row == ABSENT:
            raise AbsentError(f"the index has no id {abridged(item)!r}")
    is_present = rows != ABSENT
    stamps = zip(compress(items, is_present), faces.stamps(rows[is_present]).tolist(), strict=True)
    changed = len(rows) - sum(isinstance(item, str) or item["stamp"] == stamp for item, stamp in stamps)
    if changed:
        raise stale(counted(changed, "face"))
    return np.unique(rows)


def name_as_seen(faces: Faces, who: Who) -> str:
    """Return a person's canonical name. They may have gained or lost faces since."""
    name = canonical(who if isinstance(who, str) else who["name"])
    if not name:
        raise InputError("give a name")
    if not isinstance(who, str) and faces.rows_with_ids([who["cover"]])[0] not in faces.rows_named(name):
        raise stale(abridged(name))
    return name


def name_with_faces_as_seen(faces: Faces, who: Who) -> str:
    """Return the name of a person who has just the faces that they had."""
    name = name_as_seen(faces, who)
    if not isinstance(who, str) and faces.stamp_of(faces.rows_named(name)) != who["stamp"]:
        raise stale(f"the faces of {abridged(name)}")
    return name
