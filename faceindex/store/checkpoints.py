"""A finished task's record, by which a rerun skips the task."""

import json
from typing import Any

from faceindex.errors import DamagedIndexError
from faceindex.store.objects import WORK, Staging, Store, digest, object_name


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
