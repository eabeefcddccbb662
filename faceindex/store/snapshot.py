"""The numbered snapshots, which alone say what an index holds."""

import json
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any, TypeVar

from faceindex.errors import DamagedIndexError, InputError
from faceindex.settings import Alignment, Decision, Recipe
from faceindex.store.objects import SNAPSHOTS, WORK, Store, digest

FORMAT = 1
# A superseded snapshot is emptied, not deleted: its name must stay taken, or a slow writer could reuse it.
SUPERSEDED = b'{"superseded": true}\n'

_STORED_NAMES = {"alignment": "framing", "training_set": "roster"}  # As format 1 spells them.

Result = TypeVar("Result")


@dataclass(frozen=True)
class Segment:
    """Rows of one source. The strings after `aspect` name objects."""

    rows: int
    source: str
    aspect: float | None  # Width over height of its faces before they were stretched, if known.
    images: str  # Or vectors.
    catalog: str
    descriptors: str | None = None
    codes: str | None = None

    def objects(self) -> list[str]:
        return [name for name in (self.images, self.catalog, self.descriptors, self.codes) if name]


@dataclass(frozen=True)
class SourceRecord:
    """How a source was last read."""

    subject_pattern: str | None = None
    id_prefix: str = ""
    detect: bool = False  # Even if the index's alignment does not.
    synthetic: bool = False
    rejected: int = 0
    rejects: str | None = None


@dataclass(frozen=True)
class Fit:
    recipe: Recipe
    descriptor: str | None  # None for vectors.
    design: dict[str, Any]
    images: int
    model: str
    training_set: str

    @property
    def outdated(self) -> bool:
        """Whether release 0.1.0 made it, whose default recipe had no spare axes."""
        return "least_axes" not in self.design


@dataclass(frozen=True)
class Snapshot:
    generation: int = 0
    alignment: Alignment = field(default_factory=Alignment)
    vector_length: int | None = None
    decision: Decision = field(default_factory=Decision)
    sources: dict[str, SourceRecord] = field(default_factory=dict)
    segments: tuple[Segment, ...] = ()
    subjects: int = 0
    fit: Fit | None = None
    encoded: bool = False
    columns: str = ""  # The carried columns that every part has.
    erased: tuple[int, ...] = ()  # Fingerprints of the subjects and ids that `remove` keeps out.

    @property
    def images(self) -> int:
        return sum(segment.rows for segment in self.segments)

    def objects(self) -> list[str]:
        names = [name for segment in self.segments for name in segment.objects()]
        names += [source.rejects for source in self.sources.values() if source.rejects]
        return names + ([self.fit.model, self.fit.training_set] if self.fit else [])

    def to_bytes(self) -> bytes:
        body = _renamed(asdict(self), _STORED_NAMES)
        return json.dumps({"format": FORMAT, "digest": _digest(body), "index": body}, indent=1).encode()


def snapshot_name(generation: int) -> str:
    return f"{SNAPSHOTS}/{generation:06}.json"


def generations(store: Store) -> dict[int, int]:
    """The size of each snapshot, by its number."""
    matches = {
        re.fullmatch(rf"{SNAPSHOTS}/(\d{{6,}})\.json", n): size for n, size in store.sizes(SNAPSHOTS).items()
    }
    return {int(match[1]): size for match, size in matches.items() if match}


def find_latest(store: Store) -> Snapshot | None:
    seen = None
    while (generation := max(generations(store), default=None)) != seen and generation is not None:
        data = store.get(snapshot_name(generation))
        if data != SUPERSEDED:
            return _parse(data, store.locate(snapshot_name(generation)))
        seen = generation
    if seen is not None:
        raise DamagedIndexError(f"{store.locate(snapshot_name(seen + 1))} is missing")
    return None


def latest(store: Store) -> Snapshot:
    if snapshot := find_latest(store):
        return snapshot
    reason = "its first build has not finished" if store.sizes(WORK) else "it has no snapshot"
    raise InputError(f"{store.url} is not an index: {reason}")


def consistently(store: Store, read: Callable[[Snapshot], Result]) -> Result:
    """Run `read` on the latest snapshot, and again if a commit took its objects away meanwhile."""
    snapshot = latest(store)
    while True:
        try:
            return read(snapshot)
        except DamagedIndexError:
            stale, snapshot = snapshot, latest(store)
            if snapshot.generation == stale.generation:
                raise


def _renamed(body: dict[str, Any], names: dict[str, str]) -> dict[str, Any]:
    body = {names.get(name, name): value for name, value in body.items()}
    return body | {"fit": _renamed(body["fit"], names)} if body.get("fit") else body


def _digest(body: Any) -> str:
    return digest(json.dumps(body, sort_keys=True).encode())


def _parse(data: bytes, url: str) -> Snapshot:
    try:
        document = json.loads(data)
        newer = document["format"] > FORMAT
        intact = newer or document["digest"] == _digest(document["index"])
    except (ValueError, KeyError, TypeError):
        newer = intact = False
    if newer:
        raise InputError(f"{url} has the newer format {document['format']}: upgrade faceindex to open it")
    if not intact:
        raise DamagedIndexError(f"{url} is damaged: it does not match its digest")
    body = _renamed(document["index"], {stored: name for name, stored in _STORED_NAMES.items()})
    fit = body["fit"]
    return restore(
        Snapshot,
        body,
        alignment=restore(Alignment, body["alignment"]),
        decision=Decision(**body["decision"]),
        sources={location: SourceRecord(**source) for location, source in body["sources"].items()},
        segments=tuple(Segment(**segment) for segment in body["segments"]),
        fit=fit and restore(Fit, fit, recipe=Recipe(**fit["recipe"])),
    )


def restore(kind: type[Result], values: dict[str, Any], **nested: Any) -> Result:
    """A dataclass from its JSON, in which tuples became lists."""
    return kind(**{name: tuple(v) if isinstance(v, list) else v for name, v in values.items()} | nested)
