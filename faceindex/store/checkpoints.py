"""A finished task's record, by which a rerun skips the task."""

import contextlib
import json
from typing import Any

import pyarrow as pa

from faceindex.errors import DamagedIndexError
from faceindex.sources.entries import CONTENT, DIGEST, REJECT_SCHEMA
from faceindex.store.objects import CATALOGS, REJECTS, WORK, Staging, Store, digest, object_name
from faceindex.store.snapshot import Snapshot
from faceindex.store.tables import read_table

_NAMING = ("id", "subject", CONTENT, DIGEST)


def checkpoint_name(staging: Staging, *inputs: object) -> str:
    """Where a piece of work with these inputs notes its result, for a rerun to find."""
    key = digest(*(part if isinstance(part, bytes) else repr(part).encode() for part in inputs))
    return object_name(WORK, staging.generation, key, "json")


def write_checkpoint(staging: Staging, name: str, result: Any, objects: list[str]) -> None:
    staging.store.put(name, json.dumps({"result": result, "objects": objects}).encode(), staging.generation)


def read_checkpoint(store: Store, name: str) -> Any:
    """The result on a checkpoint, or None unless every object that the work made is whole."""
    try:
        checkpoint = json.loads(store.get(name))
        for made in checkpoint["objects"]:
            store.read(made)
    except (FileNotFoundError, DamagedIndexError, ValueError):
        return None
    return checkpoint["result"]


def read_unfinished(store: Store, snapshot: Snapshot) -> list[pa.Table]:
    """The rows and the rejects that an interrupted job has staged."""
    tables, live = [], set(snapshot.objects())
    for name in {name for folder in (CATALOGS, REJECTS, WORK) for name in store.sizes(folder)} - live:
        with contextlib.suppress(DamagedIndexError, FileNotFoundError, ValueError):
            if name.endswith(".parquet"):
                tables.append(read_table(store, name))
            elif name.endswith(".json"):
                rejects = json.loads(store.get(name))["result"].get("rejects", [])
                tables.append(pa.Table.from_pylist(rejects, REJECT_SCHEMA))
    return [table.select([name for name in _NAMING if name in table.column_names]) for table in tables]
