"""What a worker says of itself: which faceindex it has, and whether it sees the job's files."""

import functools
from collections.abc import Sequence
from pathlib import Path

import xxhash

from faceindex import version
from faceindex.paths import filesystem


@functools.cache
def _source_digest() -> str:
    files = sorted(Path(version.__file__).parent.rglob("*.py"))
    return xxhash.xxh3_64_hexdigest(b"".join(file.read_bytes() for file in files))[:8]


def installed_version() -> str:
    """With a digest of the source, since a checkout can change without its version."""
    return f"{version.__version__} ({_source_digest()})"


def find_fault(wanted: str, paths: Sequence[str]) -> str | None:
    if (found := installed_version()) != wanted:
        return f"has faceindex {found}, not {wanted}"
    for location in paths:
        system, path = filesystem(location)
        if not system.exists(path):
            return f"cannot reach {location}"
    return None
