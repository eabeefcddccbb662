"""The table of entries that every kind of source is listed into, and the rules they all share."""

import fnmatch
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from faceindex.errors import InputError
from faceindex.paths import unsigned
from faceindex.settings import Selection

ENTRY_SCHEMA = pa.schema(
    [
        ("id", pa.string()),
        ("subject", pa.string()),
        ("_location", pa.string()),  # The absolute file, or the Zarr group.
        ("_row", pa.int64()),  # The row in a Zarr group.
        ("_stamp", pa.string()),  # Changes when the content may have changed.
        ("_bytes", pa.int64()),
        ("_box", pa.list_(pa.float64())),
        ("_eyes", pa.list_(pa.float64())),
        ("_optional", pa.bool_()),  # True: skipped, not rejected, if it is no image at all.
        ("_problem", pa.string()),  # A reason to reject it that the listing already knows.
    ]
)
DIGEST, CONTENT = (
    "_digest",
    "_content",
)  # Of the aligned pixels; of the file's bytes and the face's place in it.
REJECT_SCHEMA = pa.schema([(name, pa.string()) for name in ("id", "subject", "location", "reason")])


@dataclass(frozen=True)
class Listing:
    """What a source holds. `entries` has the columns of ENTRY_SCHEMA, then a manifest's other ones."""

    url: str
    entries: pa.Table
    skipped: int = 0
    vector_length: int | None = None
    synthetic: bool = False
    warnings: tuple[str, ...] = ()
    unselected: Sequence[str] = ()  # The ids that `--include` and `--exclude` left out.
    written: pa.ChunkedArray | None = None  # Each entry's subject, as the source spells it.
    is_gone: Callable[[dict[str, Any]], bool] = lambda row: (
        False
    )  # For a row of the index that is not listed.


@dataclass(frozen=True)
class Loaded:
    """A slice of entries, read. Row i of `entries` describes `data[i]`, a face or a vector."""

    data: np.ndarray
    entries: pa.Table
    rejects: pa.Table
    skipped: int = 0
    doubtful: bool = False  # Whether a file that the listing saw was then out of reach.


def entry_table(**columns: Any) -> pa.Table:
    """A table of ENTRY_SCHEMA, null in the columns not given."""
    length = len(columns["id"])
    arrays = [
        pa.nulls(length, field.type)
        if (values := columns.get(field.name)) is None
        else pa.array(values, field.type)
        for field in ENTRY_SCHEMA
    ]
    return pa.Table.from_arrays(arrays, schema=ENTRY_SCHEMA)


def check_kind(held: int | None, given: int | None, what: str) -> None:
    """Refuse images for an index of vectors, and the reverse. Each is a length of vector, or None."""
    if given != held:
        theirs, ours = (f"vectors of length {n}" if n else "images" for n in (given, held))
        raise InputError(f"{what} is for an index of {theirs}, but this one holds {ours}")


def digests(rows: np.ndarray) -> np.ndarray:
    return np.fromiter(map(xxhash.xxh3_64_intdigest, np.ascontiguousarray(rows)), np.uint64, len(rows))


def among(values: pa.ChunkedArray, choices: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return pc.is_in(values, choices).to_numpy(zero_copy_only=False)


def without_signatures(table: pa.Table) -> pa.Table:
    """Fit to be stored: no text in it is a signed URL."""
    for place, column in enumerate(table.columns):
        plain = column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
        if plain.type in (pa.string(), pa.large_string()) and pc.any(pc.match_substring(plain, "?")).as_py():
            texts = pa.array([text and unsigned(text) for text in plain.to_pylist()], plain.type)
            table = table.set_column(place, table.field(place), texts.cast(column.type))
    return table


def as_texts(values: pa.Array | pa.ChunkedArray, what: str) -> list[str]:
    """Values of any plain type as trimmed text. Null and NaN are empty."""
    if pa.types.is_floating(values.type):
        # pandas turns whole numbers into floats when one is missing.
        numbers = (math.nan if number is None else number for number in values.to_pylist())
        return ["" if math.isnan(n) else str(int(n)) if n.is_integer() else repr(n) for n in numbers]
    try:
        return [(text or "").strip() for text in values.cast(pa.large_string()).to_pylist()]
    except pa.ArrowException:
        raise InputError(f"{what} holds {values.type}, not text or numbers") from None


def sort_entries(entries: pa.Table) -> pa.Table:
    """Put each subject's images together, and the unlabelled ones last."""
    return entries.sort_by([("subject", "ascending"), ("id", "ascending")])


def select(names: Sequence[str], selection: Selection, url: str, warnings: list[str]) -> Sequence[int]:
    """The positions of the names that `--include` and `--exclude` keep."""
    kept: Sequence[int] = range(len(names))
    for option, globs in (("include", selection.include), ("exclude", selection.exclude)):
        if not globs:
            continue
        matchers = [_matcher(glob) for glob in globs]
        for glob, matches in zip(globs, matchers, strict=True):
            if not any(map(matches, names)):
                warnings.append(f"--{option} {glob} matches nothing: paths look like {names[0]!r}")
        matches = _matcher(*globs)
        kept = [i for i in kept if bool(matches(names[i])) == (option == "include")]
        if not kept:
            raise InputError(f"--{option} leaves no image of {url}: paths look like {names[0]!r}")
    return kept


def unselected(ids: Sequence[str], kept: Sequence[int], selection: Selection) -> list[str]:
    return [selection.id_prefix + ids[i] for i in np.setdiff1d(np.arange(len(ids)), kept, True).tolist()]


def _matcher(*globs: str) -> Callable[[str], Any]:
    # `*` crosses folders already, and `**/` may also stand for no folder.
    forms = {form for glob in globs for form in (glob, glob.replace("**/", ""))}
    return re.compile("|".join(fnmatch.translate(form.removeprefix("./")) for form in forms)).match


def match_subjects(names: Sequence[str], pattern: str, warnings: list[str]) -> list[str | None]:
    """Group 1 of `--subject-pattern` in each name. A name that does not match is unlabelled."""
    subjects = [(match[1] or None) if match else None for match in map(re.compile(pattern).search, names)]
    if missed := subjects.count(None):
        example = names[subjects.index(None)]
        if missed == len(names):
            raise InputError(f"--subject-pattern {pattern} matches no path: they look like {example!r}")
        warnings.append(f"--subject-pattern leaves {missed:,} without a subject, such as {example!r}")
    return subjects


def check_unique(ids: Sequence[str], rows: Sequence[int], url: str) -> None:
    if len(set(ids)) == len(ids):
        return
    first: dict[str, int] = {}
    for name, row in zip(ids, rows, strict=True):
        if first.setdefault(name, row) != row:
            raise InputError(f"{url}: row {row} repeats the id {name!r} of row {first[name]}")
