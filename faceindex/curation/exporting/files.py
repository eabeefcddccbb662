"""Writing a file among the user's own. It appears whole or not at all, whatever stops the job."""

import contextlib
import os
import posixpath
from typing import Literal

from faceindex.errors import InputError
from faceindex.sources.files import lasting_reason
from faceindex.system.paths import filesystem, is_remote, read_bytes
from faceindex.system.whole_files import whole_file


def read_if_there(url: str) -> bytes | None:
    """Return a file, or None if there is none. One that is there and cannot be read raises."""
    try:
        return read_bytes(url)
    except FileNotFoundError:
        return None
    except OSError as error:
        if reason := lasting_reason(error):
            raise InputError(f"cannot read {url}: {reason}") from error
        raise


def modified(url: str) -> float:
    system, path = filesystem(url)
    return system.modified(path).timestamp()


def children(folder: str, kind: Literal["file", "directory"]) -> list[str]:
    """Return the URLs of a folder's files or subfolders. Links are neither."""
    system, path = filesystem(folder)
    try:
        listed = system.ls(path, detail=True)
    except FileNotFoundError, PermissionError:
        return []
    names = (each["name"] for each in listed if each["type"] == kind and not each.get("islink"))
    return sorted(f"{folder}/{posixpath.basename(name.rstrip('/'))}" for name in names)


def delete(url: str) -> None:
    """Delete a file, and on a disk its folder if that leaves it empty."""
    system, path = filesystem(url)
    with contextlib.suppress(FileNotFoundError):
        system.rm_file(path)
    if not is_remote(url):
        with contextlib.suppress(OSError):
            os.rmdir(os.path.dirname(url))


def put(url: str, data: bytes, like: str | None = None) -> None:
    """Write a file. It keeps its permissions. A new one has those of `like`, or is for its owner alone."""
    if is_remote(url):
        system, path = filesystem(url)
        system.pipe_file(path, data)  # An open file would publish what it had when an error came.
        return
    try:
        with whole_file(url, like) as file:  # Whatever a link there leads to is never written.
            file.write(data)
    except OSError as error:
        raise OSError(f"cannot write {url}: {error.strerror or error}") from error
