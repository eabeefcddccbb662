"""Walking a folder a part at a time, so that many workers can share it."""

import os
import stat
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from faceindex.errors import InputError
from faceindex.paths import filesystem, is_remote, is_s3
from faceindex.sources import files
from faceindex.sources.files import MISSING, MOUNTED, Status

Wanted = Callable[[str], bool]
_RANGES = 32  # The most that the rest of an S3 folder is cut into at once.


class Walked(NamedTuple):
    found: dict[str, Status]  # By relative path.
    rest: list[Any]  # Spans that cover what is left, in order.
    expected: int  # Roughly how many files those hold.


@dataclass
class _Stretch:
    """Some children of a folder on a disk."""

    prefix: str
    chain: tuple[str, ...]  # The real paths of the folders from the top down to this one.
    suffix: str  # Of its files' stamps.
    names: list[str]
    done: int = 0  # How many of them have been walked,
    before: int = 0  # and how many files had been found before the first.


def walk(url: str, span: Any, most: float, wanted: Wanted, warnings: list[str]) -> Walked:
    """About `most` files of a span, or of the whole folder, but for subfolders whose name is not `wanted`."""
    if not is_remote(url):
        try:
            return _walk_disk(url, span, most, wanted, warnings)
        except PermissionError as error:
            raise InputError(f"cannot list {error.filename}: permission denied") from error
    if is_s3(url):
        after, until = span or ("", None)
        found, more = files.list_objects(url, after, until, most)
        rest = _ranges(list(found), until) if more else []
    else:
        system, path = filesystem(url)
        listed = system.find(path, detail=True).items()
        found = {key[len(path) + 1 :]: files.remote_status(i) for key, i in listed if i["type"] == "file"}
        rest = []
    kept = {
        name: found[name] for name in found if name[-1:] not in "/" and all(map(wanted, name.split("/")[:-1]))
    }
    return Walked(kept, rest, len(found) * bool(rest))


def _ranges(names: list[str], until: str | None) -> list[tuple[str, str | None]]:
    """Cut what follows these names where names like them would run out. S3 can list from anywhere."""
    last, letters = names[-1], sorted(set("".join(names[:: 1 + len(names) // 1000])))
    same = next((n for n, (a, b) in enumerate(zip(names[0], last, strict=False)) if a != b), len(last) - 1)
    depths = range(same, -1, -1)
    cuts = [last[:depth] + letter for depth in depths for letter in letters if letter > last[depth]]
    cuts = [cut for cut in cuts if until is None or cut < until]
    return list(zip([last, *cuts[:_RANGES]], [*cuts[:_RANGES], until], strict=True))


def _walk_disk(url: str, span: _Stretch | None, most: float, wanted: Wanted, warnings: list[str]) -> Walked:
    top = span or _Stretch("", (os.path.realpath(url),), "", sorted(os.listdir(url)))
    stack, disk, found = (
        [_Stretch(top.prefix, top.chain, top.suffix, top.names)],
        os.stat(url).st_dev,
        dict[str, Status](),
    )
    while stack and len(found) < most:
        folder = stack[-1]
        if folder.done == len(folder.names):
            stack.pop()
            continue
        child, folder.done = folder.names[folder.done], folder.done + 1
        name = folder.prefix + child
        path = f"{url}/{name}"
        try:
            info = os.lstat(path)
            info = os.stat(path) if (is_link := stat.S_ISLNK(info.st_mode)) else info
        except OSError as error:
            if error.errno not in files.LASTING_ERRORS:
                raise
            found[name] = MISSING  # A link to nothing.
            continue
        if stat.S_ISREG(info.st_mode):
            found[name] = files.disk_status(info, folder.suffix)
        elif stat.S_ISDIR(info.st_mode) and wanted(child):
            real = os.path.realpath(path) if is_link else f"{folder.chain[-1]}{os.sep}{child}"
            if is_link and _leads_back(real, folder.chain, wanted):
                warnings.append(f"skipped the symlink {name!r}, which loops back into the source")
            else:
                chain, suffix = (*folder.chain, real), MOUNTED * (info.st_dev != disk)
                stack.append(_Stretch(f"{name}/", chain, suffix, sorted(os.listdir(path)), 0, len(found)))
    return _with_rest(found, stack, most)


def _with_rest(found: dict[str, Status], stack: list[_Stretch], most: float) -> Walked:
    rest, expected = [], 0.0
    for folder in reversed(stack):
        left, each = folder.names[folder.done :], max((len(found) - folder.before) / max(folder.done, 1), 1)
        step, expected = max(int(0.9 * most / each), 1), expected + each * len(left)
        rest += [
            _Stretch(folder.prefix, folder.chain, folder.suffix, left[start : start + step])
            for start in range(0, len(left), step)
        ]
    return Walked(found, rest, int(expected))


def _leads_back(target: str, chain: tuple[str, ...], wanted: Wanted) -> bool:
    """Whether a link's target holds the link, or is walked under its own name anyway."""
    if any(os.path.commonpath([target, folder]) == target for folder in chain):
        return True
    return all(part != ".." and wanted(part) for part in os.path.relpath(target, chain[0]).split(os.sep))
