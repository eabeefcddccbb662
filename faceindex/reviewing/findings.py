"""The audit's findings, laid over a later generation. A face that has been decided on since drops out."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from faceindex.curation.auditing.audit import audit_labels
from faceindex.results import AuditFinding
from faceindex.reviewing.faces import ABSENT, Faces
from faceindex.reviewing.results import Finding
from faceindex.reviewing.view import View, spread_over
from faceindex.schema import DIGEST, ID_KEY, SUBJECT_KEY
from faceindex.settings.groups import InProcess
from faceindex.settings.options import AuditOptions
from faceindex.store.keys import mixed
from faceindex.store.objects import Store
from faceindex.store.snapshot import Snapshot

_EXAMPLES = 5
_EXAMPLE_CHOICES = 64


class Audited(NamedTuple):
    findings: list[AuditFinding]
    # For each face of each finding in turn:
    id_keys: np.ndarray
    states: np.ndarray
    state: int  # Of the whole index.


def compute_audit(store: Store, snapshot: Snapshot) -> Audited:
    findings = audit_labels(store, snapshot, AuditOptions(InProcess()), resumes=False)["findings"]
    faces = Faces(store, snapshot)
    rows = faces.rows_with_ids([*finding["ids"] for finding in findings])
    states = _states(faces)
    return Audited(findings, faces.column(ID_KEY)[rows], states[rows], int(states.sum()))


def _states(faces: Faces) -> np.ndarray:
    """Return a number for each row, of all that the audit knows of it."""
    return mixed(faces.column(DIGEST), faces.column(SUBJECT_KEY))


class _Open(NamedTuple):
    finding: AuditFinding
    parts: list[np.ndarray]  # The rows that it still applies to.


@dataclass(frozen=True)
class OpenFindings:
    """An audit, laid over a view."""

    view: View
    audited: Audited | None

    @property
    def is_outdated(self) -> bool:
        return self.audited is None or self.audited.state != int(self._states.sum())

    def __len__(self) -> int:
        return len(self._open)

    def surest(self, count: int | None) -> list[Finding]:
        return [self._described(*each) for each in self._open[:count]]

    @cached_property
    def _states(self) -> np.ndarray:
        return _states(self.view.faces)

    @cached_property
    def _open(self) -> list[_Open]:
        faces = self.view.faces
        if self.audited is None or not len(faces):
            return []
        rows = faces.rows_with_keys(self.audited.id_keys)
        rows[self._states[rows] != self.audited.states] = ABSENT

        still_open = []
        start = 0
        for finding in self.audited.findings:
            parts = []
            for size in finding.get("parts", [len(finding["ids"])]):
                part = rows[start : start + size]
                parts.append(part[part != ABSENT])
                start += size
            parts = [part for part in parts if len(part)]
            if parts and self._applies(finding, parts):
                still_open.append(_Open(finding, parts))
        return still_open

    def _applies(self, finding: AuditFinding, parts: list[np.ndarray]) -> bool:
        rows = np.concatenate(parts)
        if self.view.faces.objections.dismiss(finding["kind"], rows):
            return False
        if finding["kind"] == "duplicate":
            return len(rows) > 1
        if finding["kind"] == "alias":
            return bool(len(self._likely_rows(finding)))
        return len(parts) > 1 or "parts" not in finding

    def _likely_rows(self, finding: AuditFinding) -> np.ndarray:
        """Return the faces of the person whom the finding's faces are likely to show, if there is one."""
        name = finding["subjects"][1] if finding["kind"] in ("misfiled", "alias") else None
        return self.view.faces.rows_named(name) if name else np.empty(0, int)

    def _described(self, finding: AuditFinding, parts: list[np.ndarray]) -> Finding:
        view = self.view
        filed_rows = np.empty(0, int)
        if finding["kind"] != "duplicate":
            filed_rows = view.rows_with_name_of(parts[0][0])
        likely_rows = self._likely_rows(finding)
        filed, likely = (view.person(rows) if len(rows) else None for rows in (filed_rows, likely_rows))

        examples = {}
        for person, rows in ((filed, filed_rows), (likely, likely_rows)):
            others = spread_over(np.setdiff1d(rows, np.concatenate(parts)), _EXAMPLE_CHOICES)
            if person and len(others):
                examples[person["name"]] = view.faces.records(view.least_typical_first(others)[-_EXAMPLES:])
        return Finding(
            kind=finding["kind"],
            filed=filed,
            likely=likely,
            parts=[view.faces.records(part) for part in parts],
            examples=examples,
            certainty=finding["certainty"],
        )
