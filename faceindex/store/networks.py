"""The networks that an index holds, so that no later job or query downloads anything."""

from dataclasses import replace
from functools import partial
from typing import Any

from faceindex.store.objects import NETWORKS, Staging, Store
from faceindex.weights import Weights


def _read(store: Store, name: str) -> bytes:
    return store.read(name)[0]


def hold(staging: Staging, weights: Weights | None) -> Weights | None:
    """The same weights, read from the index."""
    if weights is None or weights.stored:
        return weights
    name = staging.write(NETWORKS, "onnx", weights.read())
    return replace(weights, stored=name, read=partial(_read, staging.store, name))


def as_json(value: Any) -> dict[str, Any]:
    """For `json.dumps`: a dataclass's fields."""
    return (
        {k: v for k, v in vars(value).items() if k != "read"} if isinstance(value, Weights) else vars(value)
    )


def weights_from_json(values: dict[str, Any] | None, store: Store) -> Weights | None:
    return Weights(**values, read=partial(_read, store, values["stored"])) if values else None
