"""Files that only save time. One that is missing, damaged or cannot be stored is simply made again."""

import contextlib
import os
import stat
import tempfile
from collections.abc import Callable
from pathlib import Path

from xxhash import xxh3_128_digest, xxh3_128_hexdigest

_SETTING = "FACEINDEX_CACHE"
_SUFFIX = ".cached"
_DIGEST_BYTES = 16  # With which a file starts.
_MOST_BYTES = 512 << 20  # Of all the files. The oldest give way.


def cached(key: object, make: Callable[[], bytes]) -> bytes:
    """Return what `make` gives. The `repr` of the key must stand for all that decides it."""
    folder = _folder()
    if folder is None:
        return make()
    path = folder / (xxh3_128_hexdigest(repr(key).encode()) + _SUFFIX)
    content = _read(path)
    if content is None:
        content = make()
        with contextlib.suppress(OSError):  # Such as a full disk, or a home that cannot be written.
            _write(path, content)
    return content


def _folder() -> Path | None:
    """Return the cache's folder, unless the user wants none or has no home."""
    named = os.environ.get(_SETTING)
    if named is not None:
        return Path(os.path.expanduser(named)) if named else None
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(base, "faceindex") if os.path.isabs(base) else None


def _read(path: Path) -> bytes | None:
    try:
        with path.open("rb") as file:
            if not _is_ours_alone(os.fstat(file.fileno())):
                return None
            digest = file.read(_DIGEST_BYTES)
            content = file.read()
    except OSError:
        return None
    return content if digest == xxh3_128_digest(content) else None


def _is_ours_alone(status: os.stat_result) -> bool:
    """Say whether no other user can have written a file. A folder may be shared, as a home in /tmp is."""
    if os.name != "posix":
        return True
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _write(path: Path, content: bytes) -> None:
    """Publish a file whole, since other processes may be reading or writing it."""
    if len(content) > _MOST_BYTES:
        return
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    _keep_newest(path.parent, _MOST_BYTES - len(content))
    descriptor, draft = tempfile.mkstemp(_SUFFIX, dir=path.parent)
    try:
        with open(descriptor, "wb") as file:
            file.writelines([xxh3_128_digest(content), content])
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)


def _keep_newest(folder: Path, room: int) -> None:
    statuses = {path: path.stat() for path in folder.glob(f"*{_SUFFIX}")}
    for path in sorted(statuses, key=lambda path: -statuses[path].st_mtime_ns):
        room -= statuses[path].st_size
        if room < 0:
            path.unlink(missing_ok=True)
