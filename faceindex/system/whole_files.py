"""Writing a local file so that it appears whole or not at all, whatever stops the job."""

import contextlib
import os
import stat
import uuid
from collections.abc import Iterator
from typing import IO

OWNER_ONLY = 0o600
_READ_AND_WRITE = 0o666
_DESCRIPTORS = "/proc/self/fd"


@contextlib.contextmanager
def whole_file(path: str, like: str | None = None) -> Iterator[IO[bytes]]:
    """Give a file that takes the name `path` if the block ends well. A link there is replaced.

    It keeps the old file's permissions. A new one has those of `like`, or is for its owner alone.
    """
    folder = os.path.dirname(path)
    os.makedirs(folder, exist_ok=True)
    model = path if os.path.exists(path) else like
    scratch = f"{folder}/.faceindex-{uuid.uuid4().hex}.part"
    nameless = _open_nameless(folder)
    try:
        with nameless or open(scratch, "xb", opener=private) as file:
            yield file
            file.flush()
            if model:  # A power cut must not leave an empty file where readers found a whole one.
                os.fsync(file.fileno())
            if nameless:
                os.link(f"{_DESCRIPTORS}/{file.fileno()}", scratch, follow_symlinks=True)
        if model:
            _copy_access(model, scratch)
        os.replace(scratch, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(scratch)


def private(path: str, flags: int) -> int:
    """An opener for `open`, by which a new file is for its owner alone."""
    return os.open(path, flags, OWNER_ONLY)


def _open_nameless(folder: str) -> IO[bytes] | None:
    """Open a file of which a killed process leaves nothing, where the system and the disk have such."""
    if not hasattr(os, "O_TMPFILE") or not os.path.isdir(_DESCRIPTORS):
        return None
    try:
        return open(private(folder, os.O_TMPFILE | os.O_WRONLY), "wb")
    except OSError:
        return None


def _copy_access(model: str, path: str) -> None:
    """Let the same users read a file as can read the model, as far as the disk and our rights allow."""
    with contextlib.suppress(OSError):
        status = os.stat(model)
        os.chmod(path, stat.S_IMODE(status.st_mode) & _READ_AND_WRITE | OWNER_ONLY)
        if os.name == "posix":
            os.chown(path, -1, status.st_gid)
            os.chown(path, status.st_uid, -1)
