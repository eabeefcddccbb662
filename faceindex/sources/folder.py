"""List a folder of photos."""

import re
from contextlib import suppress
from typing import Any

from faceindex.errors import InputError
from faceindex.faces.decode import SIGNATURE_BYTES, image_format
from faceindex.paths import is_remote
from faceindex.settings import Selection
from faceindex.sources import files
from faceindex.sources.entries import Listing, entry_table, match_subjects, select, sort_entries, unselected
from faceindex.sources.photos import Photos
from faceindex.sources.source import Source

_IMAGE_NAME = re.compile(
    r"\.(jpe?g|jpe|jfif|a?png|p[abfgnp]m|gif|bmp|dib|webp|tiff?|jp[2fx]|j2k|avif"
    r"|hei[cf]|hif|jxl|psd|exr|hdr|tga|pcx|dcm)$",
    re.IGNORECASE,
)
# What systems and NAS boxes keep beside people's files: bins, snapshots, thumbnails.
_SYSTEM_NAME = re.compile(
    r"\..*|__macosx|thumbs\.db|desktop\.ini|system volume information|lost\+found|temporary items"
    r"|[#@$~_](recycled?|recycle\.bin|recently-snapshot|snapshots?|sharebin|sharesnap|trash)|recycle[dr]"
    r"|(network )?(recycle bin|trash folder)( \d+)?|trashbox|@(eadir|__thumb|tmp|transcode|syno.*|gmt-.*)",
    re.IGNORECASE | re.DOTALL,
)
_INDEX_FILE = re.compile(r"(.*/|)(?:manifests/\d{6,}\.json$|work/\d{6,}-)")
_FILES_TO_SNIFF = 200


class Folder(Photos, Source):
    noun = "a folder"

    def recognises(self, url: str, head: bytes | None) -> bool:
        return head is None

    def list(self, url: str, selection: Selection) -> Listing:
        return _list_folder(url, selection)

    def is_gone(self, url: str, selection: Selection, row: dict[str, Any]) -> bool:
        inside = row["_location"].startswith(
            f"{url}/"
        )  # If not, the library has moved since the row was read.
        name = row["_location"][len(url) + 1 :] if inside else row["id"].removeprefix(selection.id_prefix)
        binned = not all(map(_is_visible, name.split("/")))
        return binned or is_remote(url) or files.known_gone(f"{url}/{name}", url, row["_stamp"])


def _list_folder(url: str, selection: Selection) -> Listing:
    warnings: list[str] = []
    found = files.walk(url, _is_visible, warnings)
    names = sorted(name for name in _outside_indexes(found, url) if _is_visible(name.rpartition("/")[2]))
    skipped = len(found) - len(names)
    _check_for_images(names, url)
    if not selection.subject_pattern:
        _check_for_wrapper(names, url, warnings)
    kept = select(names, selection, url, warnings)
    names, others = [names[i] for i in kept], list(map(files.printable, unselected(names, kept, selection)))
    paths = [files.printable(name) for name in names]
    if selection.subject_pattern:
        subjects = match_subjects(paths, selection.subject_pattern, warnings)
    else:
        subjects = [path.partition("/")[0] if "/" in path else None for path in paths]
    entries = entry_table(
        id=[selection.id_prefix + path for path in paths],
        subject=subjects,
        _location=[f"{url}/{path}" for path in paths],
        _stamp=[found[name].stamp for name in names],
        _bytes=[found[name].size for name in names],
        _optional=[not _IMAGE_NAME.search(name) for name in names],
        _problem=[files.name_problem(name) for name in names],
    )
    synthetic = ".synthetic" in found
    return Listing(
        url, sort_entries(entries), skipped, synthetic=synthetic, warnings=tuple(warnings), unselected=others
    )


def _is_visible(name: str) -> bool:
    return not _SYSTEM_NAME.fullmatch(name)


def _outside_indexes(found: dict[str, files.Status], url: str) -> list[str]:
    # A subject may be called "work", with photos named by date.
    suspects = (name for name in found if "manifests/" in name or "work/" in name)
    matches = (_INDEX_FILE.match(name) for name in suspects if not _IMAGE_NAME.search(name))
    indexes = tuple({match[1] for match in matches if match and (match[1] or "manifests/" in match[0])})
    if "" in indexes:
        raise InputError(f"{url} is an index, not a source of images")
    return [name for name in found if not name.startswith(indexes)]


def _check_for_images(names: list[str], url: str) -> None:
    if not names:
        raise InputError(f"{url} holds no images: it is empty, or has only hidden files")
    if len(names) > _FILES_TO_SNIFF or any(_IMAGE_NAME.search(name) for name in names):
        return
    for name in names:
        with suppress(InputError):
            if image_format(files.read(f"{url}/{name}", SIGNATURE_BYTES)):
                return
    raise InputError(f"{url} holds no images, only other files such as {names[0]!r}")


def _check_for_wrapper(names: list[str], url: str, warnings: list[str]) -> None:
    """Refuse one subfolder of subfolders: those may be people, or one person's albums."""
    images = [name for name in names if _IMAGE_NAME.search(name)] or names
    nested = [name for name in images if "/" in name]
    # The names are sorted, so the first and the last share a folder only if all do.
    if not nested or (top := nested[0].partition("/")[0]) != nested[-1].partition("/")[0]:
        return
    deeper = sum(name.count("/") > 1 for name in nested)
    if 2 * deeper > len(nested):
        raise InputError(
            f"everything in {url} is inside the wrapper folder {top!r}: give {url}/{top} as the source, "
            "or --subject-pattern '^([^/]+)/' if it is all one subject"
        )
    if len(nested) > 1:
        warnings.append(f"{url} has one subfolder, so its images are all of one subject, {top!r}")
