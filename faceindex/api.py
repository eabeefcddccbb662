"""The commands as functions. Each takes the command's options by keyword.

Those that compute also take `client`, a `distributed.Client` to run on.
"""

from collections.abc import Iterator
from typing import Any

from faceindex.errors import DamagedIndexError
from faceindex.index import Index
from faceindex.locations import Location, absolute
from faceindex.settings import COMMANDS, check_names, names, pick
from faceindex.storage.manifest import Manifest, consistently
from faceindex.storage.objects import Store
from faceindex.storage.verify import damage, glob_faults

Summary = dict[str, Any]


def checked(command: str, options: dict[str, Any]) -> dict[str, Any]:
    """Refuse a wrong name or value before any work starts."""
    check_names(options, [*names(command), "client"])
    for group in {group for group, _ in COMMANDS[command]}:
        pick(group, options)
    return options


def build(source: Location, url: Location, **options: Any) -> Index:
    """Ingest, fit and encode, in one commit. On an existing index, pick up what has changed."""
    from faceindex.pipeline import updates

    return Index(url, updates.build(absolute(source), Store(absolute(url)), checked("build", options)))


def ingest(source: Location, url: Location, **options: Any) -> Index:
    """Read a source's faces into the index, without fitting."""
    from faceindex.pipeline import updates

    return Index(
        url, updates.build(absolute(source), Store(absolute(url)), checked("ingest", options), fit=False)
    )


def fit(url: Location, **options: Any) -> Index:
    """Fit the model on every image. If the index has codes, new ones are published with it."""
    from faceindex.pipeline import updates

    return Index(url, updates.fit(Store(absolute(url)), checked("fit", options)))


def encode(url: Location, **options: Any) -> Index:
    """Write the codes that are missing."""
    from faceindex.pipeline import updates

    return Index(url, updates.encode(Store(absolute(url)), checked("encode", options)))


def add(source: Location, url: Location, **options: Any) -> Index:
    """Enrol a source's new and changed images with the model as it is."""
    from faceindex.pipeline import updates

    return Index(url, updates.add(absolute(source), Store(absolute(url)), checked("add", options)))


def remove(url: Location, **options: Any) -> Index:
    """Erase each `subject` and `id`. The result's `changes["trained_on"]` says whether to `fit` again."""
    from faceindex.pipeline import updates

    return Index(url, updates.remove(Store(absolute(url)), checked("remove", options)))


def query(url: Location, images: Any, **options: Any) -> Iterator[Summary]:
    """Open the index and answer for each image in turn. To search many times, keep an `Index`."""
    from faceindex import looking

    return looking.query(Index.open(url), images, checked("query", options))


def scan(url: Location | Index, scenes: Any, **options: Any) -> list[Summary]:
    """Find and name the faces in each scene: files, folders of them, or arrays."""
    from faceindex import looking

    return looking.scan(url if isinstance(url, Index) else Index(url), scenes, checked("scan", options))


def evaluate(url: Location, **options: Any) -> Summary:
    """Measure retrieval: of `probes`, or of every image against all the others."""
    from faceindex.pipeline import assessment

    store, options = Store(absolute(url)), checked("evaluate", options)
    return consistently(store, lambda manifest: assessment.evaluate(store, manifest, options))


def compare(source: Location, **options: Any) -> Summary:
    """The paper's six methods and the default, on the same splits of a labelled source."""
    from faceindex.pipeline import comparison

    return comparison.compare(absolute(source), checked("compare", options))


def info(url: Location) -> Summary:
    return Index(url).info()


def verify(url: Location) -> Summary:
    """Check every object against its digest, and raise DamagedIndexError to name those that fail."""
    store = Store(absolute(url))

    def check(manifest: Manifest) -> Summary:
        objects = sorted(set(manifest.objects()))
        if faults := damage(store, objects) + glob_faults(store, manifest):
            raise DamagedIndexError("; ".join(faults))
        return {"index": store.url, "ok": True, "objects": len(objects), "images": manifest.images}

    return consistently(store, check)
