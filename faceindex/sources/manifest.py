"""List the images that a CSV or Parquet manifest names."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from faceindex.errors import InputError
from faceindex.faces.decode import image_format
from faceindex.paths import absolute, is_remote, unsigned
from faceindex.settings import Selection
from faceindex.sources import files
from faceindex.sources.entries import (
    CONTENT,
    DIGEST,
    ENTRY_SCHEMA,
    Listing,
    as_texts,
    check_unique,
    entry_table,
    match_subjects,
    select,
    sort_entries,
    unselected,
    without_signatures,
)
from faceindex.sources.photos import Photos
from faceindex.sources.source import Source
from faceindex.sources.spreadsheet import decimal_mark, parse_number, read_csv

BOX = ("x", "y", "width", "height")
EYES = ("left_eye_x", "left_eye_y", "right_eye_x", "right_eye_y")
_ARCHIVES = (b"PK\x03\x04", b"\x1f\x8b")
_KNOWN = {"path", "subject", "id", "split", *BOX, *EYES}
_RESERVED = {"code", CONTENT, DIGEST, *ENTRY_SCHEMA.names} - _KNOWN
# CelebA's names, each of which counts only where the whole set is there.
_ALIASES = (
    (("x_1", "y_1", "width", "height"), BOX),
    (("lefteye_x", "lefteye_y", "righteye_x", "righteye_y"), EYES),
)
_COORDINATE = re.compile(
    r"(?:(?:face|b?box|bb|rect|roi|crop)_?)?(?:[xy]_?(?:[0-2]|min|max|left|right|top|bottom|cent[er]+)?|left|top|right|bottom)"
    r"|(?:l|r|left|right)_?eye_?[xy]|eye_?(?:l|r|left|right)_?[xy]|(?:min|max|c|cent[er]+)_?[xy]"
)
_BOX_COLUMN = re.compile(r"(?:face_?)?(?:b?box|bounding_?box|rect)")
_NO_NUMBER = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}


@dataclass
class _Sheet:
    """A manifest's columns. Those that are not taken out are carried through."""

    url: str
    columns: dict[str, pa.ChunkedArray]
    rows: Sequence[int]  # As the user counts them.
    separator: str = ","

    def take_text(self, name: str) -> list[str]:
        if name not in self.columns:
            return [""] * len(self.rows)
        return as_texts(self.columns.pop(name), f"{self.url}: column {name!r}")

    def take_numbers(self, names: tuple[str, ...]) -> list[list[float] | None]:
        """Four numbers for each row, or None where all are empty."""
        columns = [self.take_text(name) for name in names]
        mark = decimal_mark([cell for column in columns for cell in column], self.separator)
        return [
            None
            if all(cell.lower() in _NO_NUMBER for cell in cells)
            else [self._number(cell, mark, row, name) for cell, name in zip(cells, names, strict=True)]
            for row, *cells in zip(self.rows, *columns, strict=True)
        ]

    def _number(self, cell: str, mark: str | None, row: int, name: str) -> float:
        try:
            return float(cell) if cell.isdecimal() else parse_number(cell, mark)
        except ValueError as error:
            raise InputError(f"{self.url}: row {row}, column {name!r}: {cell!r} {error}") from None


class Manifest(Photos, Source):
    noun = "a CSV or Parquet manifest"
    extensions = (".csv", ".tsv", ".txt", ".parquet", ".pq", ".xlsx")

    def recognises(self, url: str, head: bytes | None) -> bool:
        return head is not None and not image_format(head) and not head.startswith(_ARCHIVES)

    def list(self, url: str, selection: Selection) -> Listing:
        return _list_manifest(unsigned(url), files.read(url), selection)


def _list_manifest(url: str, data: bytes, selection: Selection) -> Listing:
    warnings: list[str] = []
    sheet = _read_sheet(url, data)
    if "subject" not in sheet.columns and not selection.subject_pattern:
        warnings.append(f"{url} has no 'subject' column, so its images are unlabelled")
    paths = [path.replace("\\", "/") for path in sheet.take_text("path")]
    for row, path in zip(sheet.rows, paths, strict=True):
        if not path or "\0" in path:
            raise InputError(f"{url}: row {row} has no path")
    ids = [unsigned(name or path) for name, path in zip(sheet.take_text("id"), paths, strict=True)]
    subjects = [subject or None for subject in sheet.take_text("subject")]
    boxes, eyes = (_coordinates(sheet, names) for names in (BOX, EYES))
    if boxes is None and eyes is None:
        _check_for_other_coordinates(sheet)
    kept = select(list(map(unsigned, paths)), selection, url, warnings)
    check_unique([ids[i] for i in kept], [sheet.rows[i] for i in kept], url)
    paths, subjects = [paths[i] for i in kept], [subjects[i] for i in kept]
    if selection.subject_pattern:
        subjects = match_subjects(list(map(unsigned, paths)), selection.subject_pattern, warnings)
    folder = url.rpartition("/")[0]
    locations = [_resolve(path, folder) for path in paths]
    found = files.statuses(locations)
    entries = entry_table(
        id=[selection.id_prefix + ids[i] for i in kept],
        subject=subjects,
        _location=locations,
        _stamp=[status.stamp for status in found],
        _bytes=[status.size for status in found],
        _box=boxes and [boxes[i] for i in kept],
        _eyes=eyes and [eyes[i] for i in kept],
    )
    positions = pa.array(kept, pa.int64())
    carried = without_signatures(pa.table(sheet.columns))
    for name in carried.column_names:
        entries = entries.append_column(name, carried[name].take(positions))
    return Listing(
        url, sort_entries(entries), warnings=tuple(warnings), unselected=unselected(ids, kept, selection)
    )


def _read_sheet(url: str, data: bytes) -> _Sheet:
    if data.startswith(b"PAR1"):
        table = _read_parquet(url, data)
        header, columns = table.column_names, table.columns
        sheet = _Sheet(url, {}, range(1, len(table) + 1))
    else:
        header, cells, lines, separator = read_csv(data, url)
        columns = [pa.chunked_array([[cell or None for cell in column]], pa.string()) for column in cells]
        sheet = _Sheet(url, {}, lines, separator)
    seen = set()
    for written, column in zip(header, columns, strict=True):
        name = _plain(written)
        if not name or name.startswith("__index_level_"):
            continue  # A spreadsheet's margin, or a data frame's index.
        if name in _RESERVED:
            raise InputError(
                f"{url}: the column {written!r} collides with the index's own {name!r}: rename it"
            )
        if name in seen:
            raise InputError(f"{url}: the column {written!r} appears twice")
        seen.add(name)
        sheet.columns[name if name in _KNOWN else written.strip()] = column
    if "path" not in sheet.columns:
        raise InputError(f"{url} has no 'path' column, only {', '.join(map(repr, header))}")
    if not sheet.rows:
        raise InputError(f"{url} names no images: it has a header and no rows")
    return sheet


def _read_parquet(url: str, data: bytes) -> pa.Table:
    import pyarrow.parquet as pq

    try:
        table = pq.ParquetFile(pa.BufferReader(data)).read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{url} is a truncated or damaged Parquet file") from error
    # Arrow cannot reorder a column of views.
    plain = {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}
    return table.cast(pa.schema((field.name, plain.get(field.type, field.type)) for field in table.schema))


def _plain(header: str) -> str:
    return re.sub(r"[\s-]+", "_", header.strip().lower())


def _check_for_other_coordinates(sheet: _Sheet) -> None:
    """Refuse columns that seem to say where the face is. Carried along, they would be ignored in silence."""
    found = [name for name in sheet.columns if _COORDINATE.fullmatch(_plain(name))]
    found = found if found[1:] else [name for name in sheet.columns if _BOX_COLUMN.fullmatch(_plain(name))]
    if found:
        raise InputError(
            f"{sheet.url}: {', '.join(map(repr, found))} may say where the face is, in a form that is not "
            f"read: give {', '.join(BOX)}, or {', '.join(EYES)}, or rename them ('old_{found[0]}')"
        )


def _coordinates(sheet: _Sheet, names: tuple[str, ...]) -> list[list[float] | None] | None:
    written = {_plain(name): name for name in sheet.columns}
    for aliases, meant in _ALIASES:
        if meant == names and names[0] not in written and written.keys() >= set(aliases):
            return sheet.take_numbers(tuple(written[name] for name in aliases))
    absent = [name for name in names if name not in sheet.columns]
    if not absent:
        return sheet.take_numbers(names)
    # A width and a height alone are the image's, and are carried through.
    if len(absent) < len(names) and absent != ["x", "y"]:
        needed = ", ".join(names)
        raise InputError(f"{sheet.url} has no column {absent[0]!r}: give all of {needed}, or none")
    return None


def _resolve(path: str, folder: str) -> str:
    if is_remote(path):  # file:// too.
        return absolute(path)
    if path.startswith("/"):
        return path
    if "://" not in folder:
        return f"{folder}/{path}"  # The system follows `..`, which may cross a symlink.
    scheme, _, rest = folder.partition("://")
    return f"{scheme}://{posixpath.normpath(f'{rest}/{path}')}"
