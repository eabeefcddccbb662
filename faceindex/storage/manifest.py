"""The numbered manifests, which alone say what an index holds."""

import json
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any, TypeVar

from faceindex.errors import DamagedIndexError, InputError
from faceindex.settings import Decision, Framing, Recipe
from faceindex.storage.objects import MANIFESTS, WORK, Store, digest

FORMAT = 1
# A superseded manifest is emptied, not deleted: its name must stay taken, or a slow writer could reuse it.
SUPERSEDED = b'{"superseded": true}\n'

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
class Source:
    subject_pattern: str | None = None
    id_prefix: str = ""
    detect: bool = False  # Even if the index's framing does not.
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
    roster: str


@dataclass(frozen=True)
class Manifest:
    generation: int = 0
    framing: Framing = field(default_factory=Framing)
    vector_length: int | None = None
    decision: Decision = field(default_factory=Decision)
    sources: dict[str, Source] = field(default_factory=dict)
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
        return names + ([self.fit.model, self.fit.roster] if self.fit else [])

    def to_bytes(self) -> bytes:
        body = asdict(self)
        return json.dumps({"format": FORMAT, "digest": _digest(body), "index": body}, indent=1).encode()


def manifest_name(generation: int) -> str:
    return f"{MANIFESTS}/{generation:06}.json"


def generations(store: Store) -> dict[int, int]:
    """The size of each manifest, by its number."""
    matches = {
        re.fullmatch(rf"{MANIFESTS}/(\d{{6,}})\.json", n): size for n, size in store.sizes(MANIFESTS).items()
    }
    return {int(match[1]): size for match, size in matches.items() if match}


def find_latest(store: Store) -> Manifest | None:
    seen = None
    while (generation := max(generations(store), default=None)) != seen and generation is not None:
        data = store.get(manifest_name(generation))
        if data != SUPERSEDED:
            return _parse(data, store.locate(manifest_name(generation)))
        seen = generation
    if seen is not None:
        raise DamagedIndexError(f"{store.locate(manifest_name(seen + 1))} is missing")
    return None


def latest(store: Store) -> Manifest:
    if manifest := find_latest(store):
        return manifest
    reason = "its first build has not finished" if store.sizes(WORK) else "it has no manifest"
    raise InputError(f"{store.url} is not an index: {reason}")


def consistently(store: Store, read: Callable[[Manifest], Result]) -> Result:
    """Run `read` on the latest manifest, and again if a commit took its objects away meanwhile."""
    manifest = latest(store)
    while True:
        try:
            return read(manifest)
        except DamagedIndexError:
            stale, manifest = manifest, latest(store)
            if manifest.generation == stale.generation:
                raise


def _digest(body: Any) -> str:
    return digest(json.dumps(body, sort_keys=True).encode())


def _parse(data: bytes, url: str) -> Manifest:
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
    body = document["index"]
    fit = body["fit"]
    return restore(
        Manifest,
        body,
        framing=restore(Framing, body["framing"]),
        decision=Decision(**body["decision"]),
        sources={location: Source(**source) for location, source in body["sources"].items()},
        segments=tuple(Segment(**segment) for segment in body["segments"]),
        fit=fit and restore(Fit, fit, recipe=Recipe(**fit["recipe"])),
    )


def restore(kind: type[Result], values: dict[str, Any], **nested: Any) -> Result:
    """A dataclass from its JSON, in which tuples became lists."""
    return kind(**{name: tuple(v) if isinstance(v, list) else v for name, v in values.items()} | nested)
