"""Walk a bucket that lists in no order, a folder at a time. Its parts come in the order of a disk's."""

from collections import deque
from functools import partial
from itertools import islice
from typing import NamedTuple

from faceindex.sources.status import Status, list_children
from faceindex.system.paths import REQUESTS
from faceindex.system.threads import map_on_threads

# A path from the top of the source, and the file's status. A folder has none, and a slash at its end.
type _Key = tuple[str, Status | None]


class Keys(NamedTuple):
    """Some files and folders of a bucket, sorted."""

    keys: list[_Key]


def walk_keys(url: str, span: Keys, most: float) -> tuple[dict[str, Status], list[Keys], int]:
    """Find about `most` files. Return them, the spans that are left, and roughly how many those hold."""
    found: dict[str, Status] = {}
    waiting = deque(span.keys)
    listed_ahead: dict[str, list[_Key]] = {}
    folders_opened = 0
    while waiting and len(found) < most:
        path, status = waiting.popleft()
        if status:
            found[path] = status
            continue
        if path not in listed_ahead:
            # The next folders are listed at the same time, which hides the bucket's delay.
            next_folders = (name for name, is_file in islice(waiting, REQUESTS - 1) if not is_file)
            folders = [path, *(name for name in next_folders if name not in listed_ahead)]
            listings = map_on_threads(partial(_keys_in, url), folders, REQUESTS)
            listed_ahead.update(zip(folders, listings, strict=True))
        waiting.extendleft(reversed(listed_ahead.pop(path)))
        folders_opened += 1
    files_a_folder = max(len(found) / folders_opened, 1) if folders_opened else most
    rest, expected = _spans(waiting, files_a_folder, most)
    return found, rest, expected


def _keys_in(url: str, folder: str) -> list[_Key]:
    children = list_children(f"{url}/{folder}".removesuffix("/"))
    names = sorted(children, key=lambda name: name.removesuffix("/"))
    return [(folder + name, children[name]) for name in names]


def _spans(keys: deque[_Key], files_a_folder: float, most: float) -> tuple[list[Keys], int]:
    """Cut keys into spans of about `most` files, and return how many files they are all taken to hold."""
    spans: list[Keys] = []
    expected = 0.0
    for path, status in keys:
        if expected >= most * len(spans):
            spans.append(Keys([]))
        spans[-1].keys.append((path, status))
        expected += 1 if status else files_a_folder
    return spans, int(expected)
