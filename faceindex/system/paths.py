"""Local paths and URLs, taken literally: `*`, `[1]`, `#` and `%` are ordinary characters."""

import contextlib
import errno
import io
import os
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO

lazy import fsspec
lazy from fsspec import AbstractFileSystem
lazy from fsspec.config import conf
lazy from fsspec.implementations.local import make_path_posix

from faceindex.errors import InputError
from faceindex.system.whole_files import private, whole_file

Location = str | os.PathLike[str]
IN_MEMORY = "python://"  # Stands for the address of data that was given in Python.
REQUESTS = 48  # In flight at once, for each caller. S3 takes 30 ms for one, and its client 1 ms.
_FULL_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_STREAMS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/")


# Parameters of a URL's query that grant access, and those that S3, Google and Azure put beside them.
_SECRET = re.compile(
    r"sig|jwt|key|.*(signature|token|secret|password|credential|hmac|auth(?!or(?!iz))|(access|api).?(key|id)).*",
    re.IGNORECASE,
)
_BESIDE_SECRET = re.compile(
    r"x-(amz|goog|oss)-.*|expires|policy|key(-pair-id|name)|s([eiprstv]|pr|ip|rt|dd|k(oid|tid|[etsv]))",
    re.IGNORECASE,
)


def unsigned(text: str) -> str:
    """Take the signatures out of a URL, or of a message that holds some. They are secret, and they change."""
    if "?" not in text:
        return text
    return re.sub(r"(https?://[^?\n]*)\?([^\s'\"#]*)", _without_secrets, text)


def _without_secrets(url: re.Match[str]) -> str:
    address, query = url.groups()
    names = {parameter: parameter.partition("=")[0] for parameter in query.split("&")}
    if not any(_SECRET.fullmatch(name) for name in names.values()):
        return url[0]
    kept = [
        parameter
        for parameter, name in names.items()
        if not (_SECRET.fullmatch(name) or _BESIDE_SECRET.fullmatch(name))
    ]
    return f"{address}?{'&'.join(kept)}" if kept else address


def is_remote(location: str) -> bool:
    return "://" in location and re.match(r"[a-zA-Z][a-zA-Z0-9+]+://", location) is not None


def is_s3(location: str) -> bool:
    return location.startswith(("s3://", "s3a://"))


def absolute(location: Location) -> str:
    """Return the form of a location that means the same on the client and on every worker."""
    text = os.fspath(location).removeprefix("file://")
    if not is_remote(text):
        return _local(text)
    if re.match(r"[^/]+//[^/]*@", text):
        # Locations are stored in the index and printed, so they must hold no secret.
        raise InputError("a URL may not hold credentials: use the usual AWS settings instead")
    return text.rstrip("/")


def _local(path: str) -> str:
    """Make a path absolute, with forward slashes on any system, as fsspec gives paths back."""
    # Only fsspec knows the `/C:/x` of a file URL, and only `abspath` takes out `..`.
    return make_path_posix(os.path.abspath(make_path_posix(path)))


def resolve(folder: str, path: str) -> str:
    """Return the location of a path that a file in this absolute folder names."""
    if is_remote(path):  # file:// too.
        return absolute(path)
    if os.path.isabs(path):
        return path if os.sep == "/" else _local(path)
    if "://" not in folder:
        return f"{folder.rstrip('/')}/{path}"  # The system follows `..`, which may cross a symlink.
    scheme, _, rest = folder.partition("://")
    return f"{scheme}://{posixpath.normpath(f'{rest}/{path}')}"


def filesystem(location: str) -> tuple[AbstractFileSystem, str]:
    """Return the file system of an absolute location, and the path within it."""
    if not is_remote(location):
        return fsspec.filesystem("file"), location
    protocol, path = location.split("://", 1)
    try:
        options = _s3_options() if is_s3(location) else {}
        # A cached listing would hide what other writers do.
        system = fsspec.filesystem(protocol, use_listings_cache=False, **options)
    except (ValueError, ImportError) as error:
        raise InputError(f"cannot open {location}: {error}") from error
    if protocol in ("http", "https"):
        return system, location
    return system, path


def _s3_options() -> dict[str, object]:
    users_config = conf.get("s3", {}).get("config_kwargs", {})
    return {
        # Given more than one stream, s3fs asks for a file's size first, and that refusal does not say why.
        "max_concurrency": 1,
        # Without a larger pool, only 10 requests are under way in a whole process.
        "config_kwargs": {"max_pool_connections": 4 * REQUESTS} | users_config,
    }


def read_bytes(location: str, size: int = 0) -> bytes:
    """Read a whole file. Its likely `size` saves most system calls, at each of which threads change turns."""
    if is_remote(location):
        system, path = filesystem(location)
        return system.cat_file(path)
    descriptor = os.open(location, os.O_RDONLY | getattr(os, "O_BINARY", 0))
    try:
        head = os.read(descriptor, size + 1) if size else b""  # The extra byte shows a file that has grown.
        if size and len(head) == size:
            return head
        return head + io.FileIO(descriptor, closefd=False).readall()
    except OSError as error:
        error.filename = location
        raise
    finally:
        os.close(descriptor)


def check_outputs(*locations: str | None) -> None:
    """Refuse a local file that cannot be written, before the work rather than after it."""
    for location in filter(None, locations):
        url = absolute(location)
        if not is_remote(url):
            _check_writable(Path(url))


def _check_writable(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    nearest = next(each for each in (path, *path.parents) if each.exists())
    blocked_by_file = nearest != path and not nearest.is_dir()
    if blocked_by_file or not os.access(nearest, os.W_OK):
        raise InputError(f"cannot write {path}: {nearest} is not writable")


@contextlib.contextmanager
def open_output(location: Location) -> Iterator[IO[bytes]]:
    """Open one of the user's output files, making its folder. A new one is for its owner alone.

    What was there stays, unless the block ends well.
    """
    url = absolute(location)
    try:
        with _remote_output(url) if is_remote(url) else _local_output(url) as file:
            yield file
    except OSError as error:
        if error.errno in _FULL_DISK:
            error.filename = url  # A failed write names no file.
        raise


def _local_output(path: str) -> contextlib.AbstractContextManager[IO[bytes]]:
    target = os.path.realpath(path)  # The user's link stays, and leads to the new file.
    if path.startswith(_STREAMS) or (os.path.exists(target) and not _is_replaceable(target)):
        return open(path, "wb", opener=private)
    return whole_file(target)


def _is_replaceable(path: str) -> bool:
    """Say whether another file can take this one's name, as none can a pipe's or a mounted file's."""
    return os.path.isfile(path) and not os.path.ismount(path) and os.access(os.path.dirname(path), os.W_OK)


@contextlib.contextmanager
def _remote_output(url: str) -> Iterator[IO[bytes]]:
    system, path = filesystem(url)
    file = system.open(path, "wb")
    try:
        yield file
    except BaseException:
        with contextlib.suppress(Exception):  # The first error is the cause.
            file.closed = True  # To close it would publish what it has.
            file.discard()
        raise
    file.close()


def write_bytes(location: Location, data: bytes) -> None:
    with open_output(location) as file:
        file.write(data)
