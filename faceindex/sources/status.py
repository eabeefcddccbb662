"""Find the size and the version of files, with as few requests as a server allows."""

import math
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from faceindex.sources.files import is_web, lasting_reason
from faceindex.system.paths import REQUESTS, filesystem, is_remote, is_s3
from faceindex.system.threads import map_on_threads

_KEYS_A_FILE = 200  # Listing more of a folder than this costs more than asking for each file.
_FEW_FILES = 8  # Up to this many in a remote folder, asking for each beats listing the folder.
_PAGE_KEYS = 1000  # The most that S3 lists at once.
_VERSION_FIELDS = ("ETag", "etag", "mtime", "Last-Modified")


class Status(NamedTuple):
    """The stamps of Zarr rows are digests of its repr, so the names here are part of the stored format."""

    stamp: str  # Changes when the file may have changed.
    size: int


MISSING = Status("missing", 0)


class UnorderedError(OSError):
    """A bucket does not list in order from a given name, as S3's directory buckets do not."""


def disk_status(info: os.stat_result, suffix: str = "") -> Status:
    return Status(f"{info.st_size}-{info.st_mtime_ns}-{info.st_ctime_ns}{suffix}", info.st_size)


def remote_status(info: Mapping[str, int | str | None]) -> Status:
    """Make a status of what fsspec says about a file."""
    size = int(info.get("size") or 0)
    version = next((info[name] for name in _VERSION_FIELDS if info.get(name)), "")
    return Status(f"{size}-{version}", size)


def status_of(url: str) -> Status:
    """Return a file's status, or MISSING."""
    try:
        if not is_remote(url):
            return disk_status(os.stat(url))
        system, path = filesystem(url)
        return remote_status(system.info(path))
    except Exception as error:
        if lasting_reason(error) is None:
            raise
        return MISSING


def statuses_of(urls: Sequence[str]) -> list[Status]:
    """Return each file's status, or MISSING. A remote folder that holds many of them is listed."""
    remote_by_folder = defaultdict(list)
    for url in urls:
        if is_remote(url):
            remote_by_folder[url.rpartition("/")[0]].append(url)
    crowded = [
        held for folder, held in remote_by_folder.items() if len(held) > _FEW_FILES and not is_web(folder)
    ]
    found: dict[str, Status] = {}
    for listed in map_on_threads(_list_siblings, crowded, REQUESTS):
        found |= listed
    unlisted = [url for held in remote_by_folder.values() for url in held if url not in found]
    found.update(zip(unlisted, map_on_threads(status_of, unlisted, REQUESTS), strict=True))
    return [found.get(url) or status_of(url) for url in urls]


def _list_siblings(urls: list[str]) -> dict[str, Status]:
    """Return the statuses of files in one remote folder, or of as many as a listing reaches cheaply."""
    folder = urls[0].rpartition("/")[0]
    names = [url[len(folder) + 1 :] for url in urls]
    last_reached = max(names)
    system, path = filesystem(folder)
    try:
        if is_s3(folder):
            listed, last_reached = _list_around(folder, names)
        else:
            infos = system.ls(path, detail=True)
            listed = {info["name"].rpartition("/")[2]: remote_status(info) for info in infos}
    except FileNotFoundError:
        listed = {}
    except PermissionError:
        return {}  # A policy may allow reading and not listing.
    known = (name for name in names if name in listed or name <= last_reached)
    return {f"{folder}/{name}": listed.get(name, MISSING) for name in known}


def _list_around(folder: str, names: list[str]) -> tuple[dict[str, Status], str]:
    """List an S3 folder about these names. Also return the name up to which no file can have been missed."""
    most = _KEYS_A_FILE * len(names)
    just_before = min(names)[:-1]
    try:
        listed, has_more = list_in_order(folder, just_before, max(names), most, flat=True)
    except UnorderedError:
        listed, has_more = list_in_any_order(folder, most, flat=True)
        return listed, "" if has_more else max(names)
    return listed, max(listed, default="") if has_more else max(names)


def list_in_order(
    folder: str, after: str, until: str | None, most: float, flat: bool = False
) -> tuple[dict[str, Status], bool]:
    """List about `most` objects below an S3 folder whose names lie in a range, and say if it has more.

    With `flat`, subfolders are not entered. Raises UnorderedError for a bucket that cannot do this.
    """
    found: dict[str, Status] = {}
    last = after
    try:
        for page in _pages(folder, most, flat, after):
            if any(earlier >= later for earlier, later in pairwise([last, *page.files])):
                raise UnorderedError(f"{folder} does not list its objects in order")
            last = max(page.files, default=last)
            if until is not None and last > until:
                return found | {name: status for name, status in page.files.items() if name <= until}, False
            found |= page.files
    except FileNotFoundError, PermissionError, UnorderedError:
        raise
    except OSError as error:  # Servers word the refusal of `StartAfter` differently.
        raise UnorderedError(*error.args) from error
    return found, page.has_more


def list_in_any_order(folder: str, most: float, flat: bool = False) -> tuple[dict[str, Status], bool]:
    """List about `most` objects below an S3 folder, and say if it has more."""
    found: dict[str, Status] = {}
    for page in _pages(folder, most, flat):
        found |= page.files
    return found, page.has_more


def list_children(folder: str) -> dict[str, Status | None]:
    """List an S3 folder's own objects, and its subfolders. Those end in a slash, and have no status."""
    children: dict[str, Status | None] = {}
    for page in _pages(folder, math.inf, flat=True):
        children |= page.files
        children |= dict.fromkeys(page.subfolders)
    return children


class _Page(NamedTuple):
    files: dict[str, Status]  # In the server's order.
    subfolders: list[str]
    has_more: bool


def _pages(folder: str, most: float, flat: bool, after: str | None = None) -> Iterator[_Page]:
    """Give a listing's pages, at least one, until they have held `most` names."""
    system, path = filesystem(folder)
    bucket, _, prefix = f"{path}/".partition("/")
    request = {"Bucket": bucket, "Prefix": prefix, "MaxKeys": int(min(most, _PAGE_KEYS))}
    if after is not None:
        request["StartAfter"] = prefix + after
    if flat:
        request["Delimiter"] = "/"
    seen = 0
    while True:
        answer = system.call_s3("list_objects_v2", **request)
        files = {
            item["Key"][len(prefix) :]: remote_status({"size": item["Size"], "ETag": item.get("ETag")})
            for item in answer.get("Contents", ())
        }
        subfolders = [item["Prefix"][len(prefix) :] for item in answer.get("CommonPrefixes", ())]
        has_more = bool(answer.get("IsTruncated"))
        yield _Page(files, subfolders, has_more)
        seen += len(files) + len(subfolders)
        if not has_more or seen >= most:
            return
        request["ContinuationToken"] = answer["NextContinuationToken"]
