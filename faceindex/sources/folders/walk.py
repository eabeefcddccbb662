"""Walk a folder a part at a time, so that many workers can share it."""

import contextlib
import os
import stat
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import NamedTuple

from faceindex.errors import InputError
from faceindex.schema import MOUNTED
from faceindex.sources.files import LASTING_ERRORS
from faceindex.sources.folders.unordered import Keys, walk_keys
from faceindex.sources.status import (
    MISSING,
    Status,
    UnorderedError,
    disk_status,
    list_in_any_order,
    list_in_order,
    remote_status,
)
from faceindex.system.paths import absolute, filesystem, is_remote, is_s3

type NameTest = Callable[[str], bool]

_MOST_CUTS = 32  # Of the rest of an S3 folder, at once.
_SPAN_FILL = 0.9  # A span on a disk is planned a little short, since one that runs over takes another round.


class KeyRange(NamedTuple):
    """Some objects of a folder on S3."""

    after: str = ""
    until: str | None = None


class Children(NamedTuple):
    """Some children of a folder on a disk."""

    prefix: str  # The folder's path from the top of the source, with a slash at its end.
    real_paths: tuple[str, ...]  # Of the folders from the top down to this one.
    stamp_suffix: str
    names: list[str]


type FolderSpan = KeyRange | Keys | Children


@dataclass
class Walked:
    """What a walk found. Its paths are relative to the folder."""

    found: dict[str, Status] = field(default_factory=dict)
    rest: Sequence[FolderSpan] = ()  # Spans that cover what is left, in order.
    expected: int = 0  # Roughly how many files those hold.
    excluded: list[str] = field(default_factory=list)  # Subfolders that were not opened.
    unlistable: dict[str, str] = field(default_factory=dict)  # Those that could not be, with the reason.
    loops: list[str] = field(default_factory=list)  # Links that lead back into the folder.


def walk(
    url: str, span: FolderSpan | None, most: float, is_wanted: NameTest, is_excluded: NameTest
) -> Walked:
    """Find about `most` files of a span, or of the whole folder.

    Subfolders whose name is not wanted are left out. On a disk, one whose path is excluded is not opened.
    """
    if not is_remote(url):
        assert not isinstance(span, KeyRange | Keys)
        try:
            return _DiskWalk(url, span, is_wanted, is_excluded).run(most)
        except PermissionError as error:
            raise InputError(f"cannot list {url}: permission denied") from error
    assert not isinstance(span, Children)
    walked = _walk_s3(url, span, most) if is_s3(url) else _walk_remote(url)
    walked.found = {
        path: status
        for path, status in walked.found.items()
        if path and not path.endswith("/") and all(map(is_wanted, path.split("/")[:-1]))
    }
    return walked


def _walk_remote(url: str) -> Walked:
    system, top = filesystem(url)
    infos = system.find(top, detail=True)
    return Walked(
        {path[len(top) + 1 :]: remote_status(info) for path, info in infos.items() if info["type"] == "file"}
    )


def _walk_s3(url: str, span: KeyRange | Keys | None, most: float) -> Walked:
    if isinstance(span, KeyRange):
        return _walk_range(url, span, most)
    if isinstance(span, Keys):
        return Walked(*walk_keys(url, span, most))
    with contextlib.suppress(UnorderedError):
        return _walk_range(url, KeyRange(), most)
    found, has_more = list_in_any_order(url, most)
    return (
        Walked(*walk_keys(url, Keys([("", None)]), most)) if has_more else Walked(dict(sorted(found.items())))
    )


def _walk_range(url: str, span: KeyRange, most: float) -> Walked:
    found, has_more = list_in_order(url, span.after, span.until, most)
    if not has_more:
        return Walked(found)
    return Walked(found, _ranges_after(list(found), span.until), expected=len(found))


def _ranges_after(names: list[str], until: str | None) -> list[KeyRange]:
    """Cut what follows these names where names like them would run out. S3 can list from anywhere."""
    last = names[-1]
    sample = names[:: 1 + len(names) // 1000]
    letters = sorted(set("".join(sample)))
    letter_pairs = enumerate(zip(names[0], last, strict=False))
    first_difference = next((depth for depth, (one, other) in letter_pairs if one != other), len(last) - 1)
    cuts = [
        last[:depth] + letter
        for depth in range(first_difference, -1, -1)
        for letter in letters
        if letter > last[depth]
    ]
    cuts = [cut for cut in cuts if until is None or cut < until][:_MOST_CUTS]
    return list(map(KeyRange, [last, *cuts], [*cuts, until], strict=True))


@dataclass
class _OpenFolder:
    children: Children
    found_before: int = 0  # The files that had been found when it was opened.
    visited: int = 0  # Of its children.


class _DiskWalk:
    """A depth-first walk, which can stop anywhere and say what is left."""

    def __init__(self, url: str, span: Children | None, is_wanted: NameTest, is_excluded: NameTest) -> None:
        self._url = url
        self._is_wanted = is_wanted
        self._is_excluded = is_excluded
        self._stack = [_OpenFolder(span or Children("", (_real_path(url),), "", _child_names(url)))]
        self._disk = os.stat(url).st_dev
        self._walked = Walked()

    def run(self, most: float) -> Walked:
        stack = self._stack
        found = self._walked.found
        while stack and len(found) < most:
            folder = stack[-1]
            if folder.visited == len(folder.children.names):
                stack.pop()
            else:
                folder.visited += 1
                self._visit(folder.children, folder.children.names[folder.visited - 1])
        self._plan_rest(most)
        return self._walked

    def _visit(self, siblings: Children, name: str) -> None:
        path = siblings.prefix + name
        location = f"{self._url}/{path}"
        try:
            info = os.lstat(location)
            is_link = stat.S_ISLNK(info.st_mode)
            if is_link:
                info = os.stat(location)
        except OSError as error:
            if error.errno in LASTING_ERRORS:
                self._walked.found[path] = MISSING  # A link to nothing.
            elif self._is_excluded(path):
                self._walked.excluded.append(path)
            elif self._is_wanted(name):  # Such as a link into a locked folder, or a stale mount.
                self._walked.unlistable[path] = _reason(error)
            return
        if stat.S_ISREG(info.st_mode):
            self._walked.found[path] = disk_status(info, siblings.stamp_suffix)
        elif stat.S_ISDIR(info.st_mode) and self._is_wanted(name):
            self._enter(siblings, name, is_link, info.st_dev)

    def _enter(self, siblings: Children, name: str, is_link: bool, disk: int) -> None:
        path = siblings.prefix + name
        location = f"{self._url}/{path}"
        if self._is_excluded(path):
            self._walked.excluded.append(path)
            return
        real_path = _real_path(location) if is_link else f"{siblings.real_paths[-1]}/{name}"
        if is_link and self._leads_back(real_path, siblings.real_paths):
            self._walked.loops.append(path)
            return
        try:
            names = _child_names(location)
        except OSError as error:
            self._walked.unlistable[path] = _reason(error)
            return
        stamp_suffix = "" if disk == self._disk else MOUNTED
        children = Children(f"{path}/", (*siblings.real_paths, real_path), stamp_suffix, names)
        self._stack.append(_OpenFolder(children, found_before=len(self._walked.found)))

    def _leads_back(self, target: str, ancestors: tuple[str, ...]) -> bool:
        """Say whether a link's target holds the link, or is walked under its own name anyway."""
        if any(PurePosixPath(folder).is_relative_to(target) for folder in ancestors):
            return True
        top = ancestors[0]
        if not PurePosixPath(target).is_relative_to(top):
            return False
        return all(map(self._is_wanted, PurePosixPath(target).relative_to(top).parts))

    def _plan_rest(self, most: float) -> None:
        """Cut the children not yet visited into spans, taking them to be as large as their siblings."""
        rest = []
        expected = 0.0
        for folder in reversed(self._stack):
            left = folder.children.names[folder.visited :]
            found_inside = len(self._walked.found) - folder.found_before
            files_a_child = max(found_inside / max(folder.visited, 1), 1)
            children_a_span = max(int(_SPAN_FILL * most / files_a_child), 1)
            expected += files_a_child * len(left)
            for start in range(0, len(left), children_a_span):
                rest.append(folder.children._replace(names=left[start : start + children_a_span]))
        self._walked.rest = rest
        self._walked.expected = int(expected)


def _child_names(folder: str) -> list[str]:
    # The dot fails in a folder whose names may be read, and whose files may not.
    return sorted(os.listdir(f"{folder}/."))


def _reason(error: OSError) -> str:
    return str(error.strerror).lower()


def _real_path(path: str) -> str:
    return absolute(os.path.realpath(path))
