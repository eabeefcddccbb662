"""What the review page shows of `group`'s groups and `audit`'s findings."""

from typing import NamedTuple

import numpy as np

from faceindex.curation.auditing.findings import NOBODY, Finding, rows_by_subject
from faceindex.curation.groups import NO_GROUP, Groups, split_by
from faceindex.execution.graphs import task
from faceindex.report.review import Card, review_page, thumbnail
from faceindex.results import AuditFinding
from faceindex.store.faces import read_faces
from faceindex.store.objects import Store
from faceindex.store.snapshot import Segment
from faceindex.workspace.catalog import Catalog

MOST_CARDS = 2000  # On a page.
MOST_FACES = 16_000
_FACES_A_CARD = 60
_EXAMPLES = 3
_FACES_A_TASK = 512


class _PlannedCard(NamedTuple):
    """A card in row numbers."""

    title: str
    rows: np.ndarray
    examples: list[np.ndarray]  # For each subject to compare them with, a few of its rows.


def group_page(catalog: Catalog, groups: Groups, typical_first: np.ndarray) -> str:
    """Return the page of groups. A face on its own is shown only if it has a suggestion."""
    sizes = groups.sizes
    worth_showing = (sizes > 1) | (groups.suggested >= 0)
    worth_showing[NO_GROUP] = False
    shown = np.flatnonzero(worth_showing)[:MOST_CARDS]
    faces = typical_first[np.isin(groups.numbers[typical_first], shown)]
    names = catalog.values_at([row for row in groups.suggested[shown] if row >= 0], "subject")

    planned = []
    for (number,), members in split_by(faces, groups.numbers):
        example = groups.suggested[number]
        examples = [np.array([example])] if example >= 0 else []
        title = f"Group {number}, perhaps {names[example]}" if examples else f"Group {number}"
        planned.append(_PlannedCard(title, groups.rows[members], examples))

    unshown_sizes = np.delete(sizes, [NO_GROUP, *shown])
    left_out = {
        "{:,} faces that are in no group": np.count_nonzero(unshown_sizes == 1),
        "{:,} faces that are too poor to group": sizes[NO_GROUP],
        "the {:,} smallest groups": np.count_nonzero(unshown_sizes > 1),
    }
    phrases = [phrase.format(count) for phrase, count in left_out.items() if count]
    return review_page("Groups", catalog.store.url, _cards(catalog, planned), phrases)


def audit_page(
    catalog: Catalog, findings: list[Finding], listed: list[AuditFinding], subjects: np.ndarray
) -> str:
    """Return the page of findings. `listed` has the same ones with their names."""
    shown = findings[:MOST_CARDS]
    compared = [*_subjects_to_compare(finding) for finding in shown]
    rows_of = rows_by_subject(subjects, compared)

    planned = []
    for finding, named in zip(shown, listed, strict=False):
        enough = len(finding.rows) + _EXAMPLES
        others = (
            np.setdiff1d(rows_of[each][:enough], finding.rows) for each in _subjects_to_compare(finding)
        )
        examples = [rows[:_EXAMPLES] for rows in others if len(rows)]
        planned.append(_PlannedCard(_title(named), finding.rows, examples))

    unshown = len(findings) - len(shown)
    phrases = [f"the {unshown:,} least sure findings"] if unshown else []
    return review_page("Audit", catalog.store.url, _cards(catalog, planned), phrases)


def _subjects_to_compare(finding: Finding) -> list[int]:
    if finding.kind not in ("misfiled", "alias"):
        return []
    return [subject for subject in finding.subjects if subject != NOBODY]


def _title(finding: AuditFinding) -> str:
    match finding["kind"], finding["subjects"]:
        case "misfiled", [filed, None]:
            return f"Filed under {filed}, but unlike the rest"
        case "misfiled", [filed, likely]:
            return f"Filed under {filed}, but likely {likely}"
        case "alias", [lesser, greater]:
            return f"{lesser} and {greater} may be one person"
        case "mixed", [filed]:
            people = len(finding.get("parts", ())) or "many"
            return f"{filed} holds {people} people"
    names = " and ".join(filter(None, finding["subjects"]))
    return f"Copies of one photo, under {names}" if names else "Copies of one photo"


def _cards(catalog: Catalog, planned: list[_PlannedCard]) -> list[Card]:
    example_rows = [*card.examples for card in planned]
    shown_rows = _rows_to_show([card.rows for card in planned], reserved=sum(map(len, example_rows)))
    ids = catalog.values_at([*rows.tolist() for rows in shown_rows], "id")
    names = catalog.values_at([rows[0] for rows in example_rows], "subject")
    pictures = _pictures(catalog, [*shown_rows, *example_rows])

    cards = []
    for card, shown in zip(planned, shown_rows, strict=True):
        examples = []
        if pictures:
            examples = [(names[rows[0]], [pictures[row] for row in rows.tolist()]) for rows in card.examples]
        faces = [(ids[row], pictures.get(row)) for row in shown.tolist()]
        cards.append(Card(card.title, len(card.rows), faces, examples))
    return cards


def _rows_to_show(cards: list[np.ndarray], reserved: int) -> list[np.ndarray]:
    """Return as many of each card's rows as fit: the first and the last, where any stranger will be."""
    sizes = np.array([len(rows) for rows in cards])
    most = _FACES_A_CARD
    while most > 2 and np.minimum(sizes, most).sum() > MOST_FACES - reserved:
        most -= 1
    first = most // 2
    last = most - first
    return [rows if len(rows) <= most else np.concatenate([rows[:first], rows[-last:]]) for rows in cards]


def _pictures(catalog: Catalog, rows: list[np.ndarray]) -> dict[int, str]:
    """Return a thumbnail for each of these rows. Vectors have none."""
    wanted = np.unique(np.concatenate([np.empty(0, int), *rows]))
    if catalog.snapshot.vector_length or not len(wanted):
        return {}
    batches = np.split(wanted, range(_FACES_A_TASK, len(wanted), _FACES_A_TASK))
    tasks = (task(_thumbnails, catalog.store, *catalog.narrowed(batch)) for batch in batches)
    thumbnails = [*batch for batch in catalog.runner.stream(tasks, "Drawing", list(map(len, batches)))]
    return dict(zip(wanted.tolist(), thumbnails, strict=True))


def _thumbnails(store: Store, segments: tuple[Segment, ...], rows: np.ndarray) -> list[str]:
    return [thumbnail(face) for face in read_faces(store, segments, rows)]
