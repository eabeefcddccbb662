"""A snapshot: the record that alone says what an index holds.

These fields are the stored format. Give a new field a default, so that the snapshots which lack it still
open. To rename one, keep its stored name in `commits/snapshot_file.py`.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, TypedDict

lazy import pyarrow as pa

from faceindex.settings.groups import Alignment, Decision, Recipe, Selection
from faceindex.settings.weights import Weights
from faceindex.store.arrays import Array
from faceindex.store.migrations import older_releases
from faceindex.store.objects import SNAPSHOTS, Store
lazy from faceindex.store.tables import read_table

FORMAT = 3  # `migrations/formats.py` says how to raise it.


@dataclass(frozen=True)
class Segment:
    """Some rows of the index, as objects that never change."""

    rows: int
    labelled: int
    sources: tuple[tuple[int, int], ...]  # Each source's key, and how many of the rows came from it.
    aspect: float | None  # Width over height of the faces before they were stretched, if known.
    columns: str  # The schema of the carried columns, as `catalog.columns_of` gives it.
    catalog: str
    images: Array  # Or vectors.
    descriptors: Array | None = None
    codes: str | None = None
    trained: bool = False  # Whether the model was fitted when all these rows were there.
    user_labels: int = 0  # How many rows carry one of the `DECISIONS`, such as a subject from `label`.
    accepted: int = 0  # How many have a name from `label --accept`,
    dated: int = 0  # and how many have a date.
    key_file: Array | None = None  # Where the short keys of these rows can be looked up.
    slot: int = 0  # The segment's number in that key file.

    def objects(self) -> list[str]:
        """Return the names of the objects that this segment needs."""
        arrays = (self.images, self.descriptors, self.key_file)
        names = [self.catalog, *(array.name for array in arrays if array)]
        if self.codes:
            names.append(self.codes)
        return names

    def read_catalog(self, store: Store, columns: Sequence[str] | None = None) -> pa.Table:
        """Read the segment's catalog: all its columns, or those of `columns` that it has."""
        return read_table(store, self.catalog, columns)


@dataclass(frozen=True)
class SourceRecord:
    """How a source was last read."""

    key: int = 0  # The source's identity, which stays when it moves.
    subject_pattern: str | None = None
    subject_column: str = ""
    column: str = ""
    id_prefix: str = ""
    unlabelled: tuple[str, ...] = ()
    folders: str = ""  # "people" or "albums", once that is decided.
    encoding: str = ""
    plain_files: bool = False
    # The short key of a subject as the source spells it, and that person's name now.
    # The name is "" if the person has none.
    renames: tuple[tuple[int, str], ...] = ()
    detect: bool = False  # Whether its faces are detected, even if the index's alignment says not.
    has_subject_column: bool = False  # If so, its subjects beat its photos' tags.
    lacks_tags: bool = False  # Whether its photos' dates and tags have yet to be read.
    synthetic: bool = False
    rejected: int = 0
    rejects: str | None = None  # The table of the rejected entries.
    faceless: int = 0  # How many photos had no face under `--faces all`.
    faceless_keys: str | None = None  # The table of their keys, which saves reading them again.


class Naming(TypedDict):
    """The options that a source keeps from one job to the next."""

    subject_pattern: str | None
    subject_column: str
    column: str
    id_prefix: str
    unlabelled: tuple[str, ...]
    folders: str
    encoding: str
    plain_files: bool


def naming(of: Selection | SourceRecord) -> Naming:
    """Return the options that say how a source's rows are named, as keyword arguments."""
    return Naming(
        subject_pattern=of.subject_pattern,
        subject_column=of.subject_column,
        column=of.column,
        id_prefix=of.id_prefix,
        unlabelled=of.unlabelled,
        folders=of.folders,
        encoding=of.encoding,
        plain_files=of.plain_files,
    )


@dataclass(frozen=True)
class Fit:
    """The index's model, and what it was fitted from."""

    recipe: Recipe
    descriptor: str | None  # None for vectors.
    design: dict[str, Any]  # The fields of the `Design` that the recipe came to.
    images: int
    model: str
    training_set: tuple[Array, ...]  # Key files of the ids, subjects and pixels that the model saw.
    training_digest: int | None = None
    network: Weights | None = None
    paired: bool = False  # Whether the calibration measured pairs of strangers too.
    model_id: str = ""  # Stands for what the codes mean. Older releases stored none.

    def recipe_for_refits(self, code_length: int) -> Recipe:
        """Return the recipe that gives this model again. `code_length` is the model's."""
        return older_releases.recipe_for_refits(self.recipe, self.design, code_length)

    def objects(self) -> list[str]:
        """Return the names of the objects that this fit needs."""
        names = [self.model, *(key_file.name for key_file in self.training_set)]
        if self.network:
            names.append(self.network.stored)
        return names


class ErasedPhoto(NamedTuple):
    """A photo that has lost a face to `remove`, as short keys."""

    paths: tuple[int, ...] = ()  # Its ids: where it was, and where it has since been seen.
    entries: tuple[int, ...] = ()  # The entry at each, which need not be read again until it changes.
    faces: tuple[int, ...] = ()  # The pixels and bytes that are kept out everywhere.
    copies: tuple[int, ...] = ()  # Those that are kept out of this photo alone, since another keeps them.


@dataclass(frozen=True)
class Erasure:
    """What `remove` has erased of one person, or by ids. All but the sources' keys are short keys."""

    names: tuple[int, ...] = ()  # The person's, in each spelling.
    former_names: tuple[int, ...] = ()  # Those that `label --rename` had changed.
    ids: tuple[int, ...] = ()  # Those that were erased, and those of rejects whose paths spell the name.
    sources: tuple[int, ...] = ()
    photos: tuple[ErasedPhoto, ...] = ()


@dataclass(frozen=True)
class Snapshot:
    """One generation of an index."""

    generation: int = 0
    format: int = FORMAT
    alignment: Alignment = field(default_factory=Alignment)
    vector_length: int | None = None
    decision: Decision = field(default_factory=Decision)
    sources: dict[str, SourceRecord] = field(default_factory=dict)  # By URL.
    segments: tuple[Segment, ...] = ()
    subjects: int = 0
    fit: Fit | None = None
    encoded: bool = False
    columns: str = ""  # The names and types of the columns that all parts of the codes share.
    erasures: tuple[Erasure, ...] = ()
    erased: tuple[int, ...] = ()  # Short keys of erased subjects, ids and faces that belong to no erasure.
    unfinished: tuple[str, ...] = ()  # Jobs that have yet to commit, and whose objects are spared.

    @property
    def images(self) -> int:
        return sum(segment.rows for segment in self.segments)

    @property
    def labelled(self) -> int:
        return sum(segment.labelled for segment in self.segments)

    @property
    def starts(self) -> list[int]:
        """The row number at which each segment starts, and then the number of rows."""
        return list(accumulate((segment.rows for segment in self.segments), initial=0))

    @property
    def spans(self) -> list[tuple[Segment, slice]]:
        """Each segment, with its row numbers."""
        rows = [slice(start, stop) for start, stop in pairwise(self.starts)]
        return list(zip(self.segments, rows, strict=True))

    @property
    def model_id(self) -> str:
        """The fit's, or "" without one."""
        return self.fit.model_id if self.fit else ""

    @property
    def urls(self) -> dict[int, str]:
        """Each source's URL, by its key."""
        return {source.key: url for url, source in self.sources.items()}

    def rows_by_source(self) -> Counter[int]:
        """Return how many rows each source has, by its key."""
        counts = Counter[int]()
        for segment in self.segments:
            for key, rows in segment.sources:
                counts[key] += rows
        return counts

    def segment_columns(self, store: Store) -> list[str]:
        """Return the `columns` of each segment."""
        return [segment.columns for segment in self.segments]

    def objects(self) -> set[str]:
        """Return the names of all live objects."""
        names = {name for segment in self.segments for name in segment.objects()}
        for source in self.sources.values():
            names.update(name for name in (source.rejects, source.faceless_keys) if name)
        if self.alignment.detector:
            names.add(self.alignment.detector.stored)
        if self.fit:
            names.update(self.fit.objects())
        return names


def snapshot_name(generation: int) -> str:
    return f"{SNAPSHOTS}/{generation:06}.json"
