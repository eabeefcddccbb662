"""Turn a library of face images into a compact, searchable index, and measure how well it retrieves."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from faceindex.errors import ClusterError, ConflictError, DamagedIndexError, FaceIndexError, InputError

if TYPE_CHECKING:
    from faceindex.api import (
        add,
        build,
        compare,
        encode,
        evaluate,
        fit,
        info,
        ingest,
        query,
        remove,
        scan,
        verify,
    )
    from faceindex.coder import FaceCoder
    from faceindex.index import Index
    from faceindex.jobs import demo, run

__version__ = "0.1.0"
__all__ = [
    "ClusterError",
    "ConflictError",
    "DamagedIndexError",
    "FaceCoder",
    "FaceIndexError",
    "Index",
    "InputError",
    "add",
    "build",
    "compare",
    "demo",
    "encode",
    "evaluate",
    "fit",
    "info",
    "ingest",
    "query",
    "remove",
    "run",
    "scan",
    "verify",
]

_MODULES = {"FaceCoder": "coder", "Index": "index", "demo": "jobs", "run": "jobs"}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `--help` and `query` do not wait for Dask or scikit-learn.
    if name not in __all__:
        raise AttributeError(f"module 'faceindex' has no attribute {name!r}")
    return getattr(import_module(f"faceindex.{_MODULES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
