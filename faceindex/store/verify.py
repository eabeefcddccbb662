"""Check an index's files against its snapshot."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

from faceindex.errors import DamagedIndexError
from faceindex.store.objects import CODES, Store
from faceindex.store.snapshot import Snapshot


def verify(store: Store, snapshot: Snapshot) -> dict[str, Any]:
    objects = sorted(set(snapshot.objects()))
    if faults := damage(store, objects) + _glob_faults(store, snapshot):
        raise DamagedIndexError("; ".join(faults))
    return {"index": store.url, "ok": True, "objects": len(objects), "images": snapshot.images}


def damage(store: Store, names: list[str]) -> list[str]:
    """What is wrong with each of these objects that is not whole."""

    def check(name: str) -> str | None:
        try:
            store.read(name)
        except DamagedIndexError as error:
            return str(error)
        return None

    with ThreadPoolExecutor(2) as pool:
        return [problem for problem in pool.map(check, names) if problem]


def _glob_faults(store: Store, snapshot: Snapshot) -> list[str]:
    """Ways in which `codes/*.parquet` is not exactly the live rows."""
    parts = {segment.codes for segment in snapshot.segments if segment.codes}
    present = {name for name in store.sizes(CODES) if name.endswith(".parquet")}
    faults = [f"{store.locate(name)} is not part of the index" for name in sorted(present - parts)]
    waiting = [name for name in sorted(parts - present) if not damage(store, [name])]
    return faults + [
        f"{store.locate(name)} is still staged: `faceindex encode` moves it in" for name in waiting
    ]
