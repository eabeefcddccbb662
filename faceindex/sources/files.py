"""Walk, stamp and read files, on a disk or behind a URL."""

import errno
import os
import stat
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from faceindex.errors import InputError
from faceindex.paths import REQUESTS, filesystem, is_remote, read_bytes, unsigned

_FEW_FILES = 8  # Up to this many in a remote folder, asking for each beats listing the folder.
_LASTING_ERRORS = {errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.ELOOP, errno.ENAMETOOLONG}
# Most are TIFF files whose first image is a thumbnail, which would decode without an error.
_RAW_EXTENSIONS = {".arw", ".cr2", ".cr3", ".dng", ".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".srw"}

Item = TypeVar("Item")
Result = TypeVar("Result")


class Status(NamedTuple):
    stamp: str
    size: int


MISSING = Status("missing", 0)
MOUNTED = "-mounted"  # Ends the stamp of a file that lies on another disk than its source's folder.
# Reasons that one file can have, but that every file gets when a disk is unmounted or keys stop working.
ABSENT, DENIED = "the file is missing", "permission denied"
REFUSED = {status: f"the server answers HTTP {status}" for status in (401, 403, 410)}
UNREACHABLE = (ABSENT, DENIED, *REFUSED.values())


def concurrently(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`map` for calls that wait on the network. The first error cancels the calls not yet begun."""
    with ThreadPoolExecutor(REQUESTS) as pool:
        return list(pool.map(function, items))


def is_folder(url: str) -> bool:
    if not is_remote(url):
        return os.path.isdir(url)
    system, path = filesystem(url)
    return not _is_web(url) and system.isdir(path)


def walk(url: str, wanted: Callable[[str], bool], warnings: list[str]) -> dict[str, Status]:
    """Every file below a folder, by relative path, but for those in subfolders whose name is not `wanted`."""
    if not is_remote(url):
        try:
            return dict(_walk_disk(url, "", (os.path.realpath(url),), os.stat(url).st_dev, wanted, warnings))
        except PermissionError as error:
            raise InputError(f"cannot list {error.filename}: permission denied") from error
    system, path = filesystem(url)
    found = {}
    for key, info in system.find(path, detail=True).items():
        name = key[len(path) + 1 :]
        *folders, last = name.split("/")
        if last and info["type"] == "file" and all(map(wanted, folders)):
            found[name] = _remote_status(info)
    return found


def _walk_disk(
    folder: str,
    prefix: str,
    chain: tuple[str, ...],
    disk: int,
    wanted: Callable[[str], bool],
    warnings: list[str],
) -> Iterator[tuple[str, Status]]:
    """`chain` holds the real paths of the folders from the top down to this one, and `disk` is the top's."""
    suffix = "" if os.stat(folder).st_dev == disk else MOUNTED
    for child in list(os.scandir(folder)):
        name = prefix + child.name
        try:
            info = None if child.is_dir() else child.stat()  # The listing itself says what is a folder.
        except OSError as error:
            if error.errno not in _LASTING_ERRORS:
                raise
            yield name, MISSING  # A link to nothing.
            continue
        if info:
            if stat.S_ISREG(info.st_mode):
                yield name, _disk_status(info, suffix)
        elif wanted(child.name):
            real = os.path.realpath(child) if child.is_symlink() else f"{chain[-1]}{os.sep}{child.name}"
            if child.is_symlink() and _leads_back(real, chain, wanted):
                warnings.append(f"skipped the symlink {name!r}, which loops back into the source")
            else:
                yield from _walk_disk(child.path, name + "/", (*chain, real), disk, wanted, warnings)


def _leads_back(target: str, chain: tuple[str, ...], wanted: Callable[[str], bool]) -> bool:
    """Whether a link's target holds the link, or is walked under its own name anyway."""
    if any(os.path.commonpath([target, folder]) == target for folder in chain):
        return True
    return all(part != ".." and wanted(part) for part in os.path.relpath(target, chain[0]).split(os.sep))


def known_gone(url: str, source: str, stamp: str = "") -> bool:
    """Whether a source's file or folder is no more, as against out of reach on an unmounted disk."""
    try:
        if is_remote(url):
            system, path = filesystem(url)
            return not _is_web(url) and not system.exists(path)
        with suppress(FileNotFoundError, NotADirectoryError):
            os.lstat(url)
            return False
        nearest = next(folder for folder in Path(url).parents if os.path.lexists(folder))
        if nearest.is_symlink() and not os.listdir(nearest):
            return False
        was_mounted = stamp.endswith(MOUNTED) and nearest.is_relative_to(source)
        return not was_mounted or nearest.stat().st_dev != os.stat(source).st_dev
    except OSError:  # Such as a link to nothing, or a folder that may not be read.
        return False


def check_access(readable: str, unreachable: Sequence[str]) -> None:
    """Raise if files were unreachable for a cause that was not their own."""

    def opens(url: str) -> bool:
        with suppress(InputError):
            return read(url) is not None
        return False

    if not opens(readable) or any(map(opens, unreachable)):
        lost = f"access to the source was lost during the job, as at {unreachable[0]}"
        raise OSError(unsigned(f"{lost}: check the keys or the disk, and run it again"))


def statuses(urls: Sequence[str]) -> list[Status]:
    """The status of each file, or MISSING."""
    found: dict[str, Status] = {}
    folders = defaultdict(list)
    for url in urls:
        if is_remote(url):
            folders[url.rpartition("/")[0]].append(url)
    crowded = [folder for folder, held in folders.items() if len(held) > _FEW_FILES and not _is_web(folder)]
    for folder, listed in zip(crowded, concurrently(_list_remote, crowded), strict=True):
        if listed is not None:
            found |= {url: listed.get(url.rpartition("/")[2], MISSING) for url in folders.pop(folder)}
    rest = [url for held in folders.values() for url in held]
    found |= zip(rest, concurrently(_status, rest), strict=True)
    return [found.get(url) or _status(url) for url in urls]


def _list_remote(folder: str) -> dict[str, Status] | None:
    system, path = filesystem(folder)
    try:
        return {
            info["name"].rpartition("/")[2]: _remote_status(info) for info in system.ls(path, detail=True)
        }
    except FileNotFoundError:
        return {}
    except PermissionError:
        return None  # A policy may allow reading and not listing.


def _status(url: str) -> Status:
    try:
        if not is_remote(url):
            return _disk_status(os.stat(url))
        system, path = filesystem(url)
        return _remote_status(system.info(path))
    except Exception as error:
        if _reason(error) is None:
            raise
        return MISSING


def _disk_status(info: os.stat_result, suffix: str = "") -> Status:
    return Status(f"{info.st_size}-{info.st_mtime_ns}-{info.st_ctime_ns}{suffix}", info.st_size)


def _remote_status(info: dict[str, Any]) -> Status:
    size = info.get("size") or 0
    version = next((info[key] for key in ("ETag", "etag", "mtime", "Last-Modified") if info.get(key)), "")
    return Status(f"{size}-{version}", size)


def read(url: str, limit: int | None = None, size: int = 0) -> bytes:
    """A file's bytes, or its first `limit`. InputError says that a retry would fail too."""
    try:
        if limit is None:
            return read_bytes(url, size)
        if not is_remote(url):
            with open(url, "rb", buffering=0) as file:
                return file.read(limit)
        system, path = filesystem(url)
        with system.open(path, "rb", cache_type="none") as file:
            return file.read(limit)
    except Exception as error:
        if (reason := _reason(error)) is None:
            raise OSError(unsigned(f"cannot read {url}: {error}")) from error
        raise InputError(reason) from error


def _reason(error: Exception) -> str | None:
    """Why this one file cannot be read, or None if the fault may pass."""
    if isinstance(error, FileNotFoundError):
        return ABSENT
    if isinstance(error, PermissionError):
        # S3 also answers 403 to expired or wrong keys, which say nothing about the file.
        code = getattr(error.__cause__, "response", {}).get("Error", {}).get("Code")
        if code == "InvalidObjectState":
            return "the object is archived: restore it"
        return DENIED if code in (None, "AccessDenied", "403") else None
    if isinstance(error, OSError) and error.errno in _LASTING_ERRORS:
        return os.strerror(error.errno).lower()
    return REFUSED.get(getattr(error, "status", 0))


def _is_web(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def printable(name: str) -> str:
    """A file's name with any bytes that are not UTF-8 escaped, since Arrow cannot hold them."""
    return name if name.isascii() else name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def name_problem(name: str) -> str | None:
    """Why a file is rejected for its name alone."""
    if printable(name) != name:
        return "the file's name is not UTF-8: rename it"
    if name[-4:].lower() in _RAW_EXTENSIONS:
        return "camera RAW images cannot be read: convert to JPEG or PNG"
    return None
