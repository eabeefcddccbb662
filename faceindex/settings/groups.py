"""Every setting, declared once, in groups that belong together. A group's docstring heads it in `--help`."""

from dataclasses import dataclass, field

lazy from distributed import Client

from faceindex.settings.declaration import choice, choices, flag, option, output_file
from faceindex.settings.parsers import (
    Dims,
    parse_box,
    parse_count,
    parse_dims,
    parse_encoding,
    parse_eyes,
    parse_few,
    parse_globs,
    parse_memory,
    parse_min_face,
    parse_path,
    parse_paths,
    parse_pattern,
    parse_port,
    parse_rate,
    parse_seed,
    parse_size,
    parse_source,
    parse_text,
    parse_texts,
    parse_two_names,
)
from faceindex.settings.weights import Weights

METHODS = ("eigenfaces", "fisherfaces", "prm1", "prm2", "efm1", "efm2")
DESCRIPTORS = ("pixels", "lighting", "gabor", "inner")
SOLVERS = ("auto", "covariance", "svd", "subspace")
MAX_CODE_LENGTH = 1024  # Above it, float32 products of int8 codes stop being exact.
_TABLES = ".parquet", ".pq", ".csv"


@dataclass(frozen=True)
class Selection:
    """Which images of a source to take"""

    subject_pattern: str | None = option(
        None,
        parse_pattern,
        "REGEX",
        "take the subject from the relative path (group 1), not from the subfolder",
    )
    subject_column: str = option("", parse_text, "NAME", "the column or array that names the people")
    column: str = option("", parse_text, "NAME", "the column or array that holds the images or vectors")
    include: tuple[str, ...] = option((), parse_texts, "GLOB", "take only the paths that match; may repeat")
    exclude: tuple[str, ...] = option((), parse_texts, "GLOB", "leave out the paths that match; may repeat")
    unlabelled: tuple[str, ...] = option(
        (), parse_globs, "GLOB", "paths whose folder is no person, such as 'unsorted/*'; may repeat"
    )
    id_prefix: str = option("", parse_text, "TEXT", "put this before every id, to keep two sources apart")
    folders: str = choice(
        "", ("people", "albums"), "what a folder's name is (the names and the faces decide)"
    )
    encoding: str = option("", parse_encoding, "NAME", "of the names in a zip that does not say, as cp932")
    # Not a setting. Whether every image is a photo, whatever lies around it. A source once read so stays so.
    plain_files: bool = False


@dataclass(frozen=True)
class Alignment:
    """Where the face is in an image"""

    size: tuple[int, int] = option((64, 96), parse_size, "WxH", "size of the aligned faces (64x96)")
    crop: tuple[float, float, float, float] | None = option(
        None, parse_box, "X,Y,W,H", "the face's region in every image; 'none' clears a stored one"
    )
    detect: bool = flag("find the main face in each photo")
    faces: str = choice(
        "main", ("main", "all"), "all: a row for each face in a photo; implies --detect (main)"
    )
    min_face: int | None = option(
        None, parse_min_face, "PIXELS", "the smallest face that --faces all looks for (auto)"
    )
    # The rest are not settings.
    deep: bool = False  # Whether the preset is deep: its faces are in colour, and aligned as networks expect.
    detector: Weights | None = None  # YuNet's. Without them, OpenCV's cascade detects.
    # Whether the cascade allows for tilt. An index whose faces were cut out without that goes on so.
    straighten: bool = field(default=True, compare=False)
    # Whether the index's faces came with boxes or eyes, so that a whole photo cannot stand for one.
    located: bool = field(default=False, compare=False)

    # Whether `--faces all` looks for faces of any size by default. An index that was built so goes on so.
    any_size: bool = field(default=False, compare=False)

    @property
    def smallest_face(self) -> int | None:
        """The width of the smallest face to look for, or None if each photo decides."""
        return self.min_face or (1 if self.any_size else None)

    def shape(self, vector_length: int | None = None) -> tuple[int, ...]:
        """Return the shape of one aligned face, or of one vector."""
        if vector_length:
            return (vector_length,)
        width, height = self.size
        return (height, width, 3) if self.deep else (height, width)


@dataclass(frozen=True)
class Recipe:
    """How faces become codes"""

    preset: str = choice(
        "accurate",
        ("accurate", "deep", "paper"),
        "the values for all options not given; deep suits everyday photos (accurate)",
    )
    method: str | None = choice(None, METHODS, "the projection after PCA (efm1)")
    descriptor: str | None = choice(None, DESCRIPTORS, "what is measured in each face")
    code_length: int | None = option(None, parse_count, "N", "bytes in a code")
    pca_dims: Dims = option(None, parse_dims, "M|auto|max", "principal components kept")
    whiten_dims: Dims = option(None, parse_dims, "S|auto|max", "within-class axes that efm2 keeps")
    solver: str = choice("auto", SOLVERS, "how PCA is computed (auto: the cheapest)")


@dataclass(frozen=True)
class Networks:
    """Which networks to use. The index keeps a copy"""

    network: str | None = option(
        None, parse_path, "FILE|URL", "an ONNX face embedder; implies --preset deep (SFace, from the hub)"
    )
    detector: str | None = option(
        None, parse_path, "FILE|URL", "a YuNet file, for any preset; implies --detect; 'none' clears it"
    )


@dataclass(frozen=True)
class Decision:
    """When a face counts as known"""

    fpir: float = option(0.01, parse_rate, "RATE", "share of strangers that may get a name (0.01)")
    threshold_rule: str = choice(
        "calibrated", ("calibrated", "paper"), "paper: the largest training distance (calibrated)"
    )


@dataclass(frozen=True)
class Verification:
    """When two faces count as one person"""

    fmr: float = option(0.001, parse_rate, "RATE", "share of pairs of strangers that may pass as one (0.001)")


@dataclass(frozen=True)
class Admitting:
    """What leaves the index, and what comes back"""

    prune: bool = flag("delete the source's rows whose files are known to be gone")
    readmit: bool = flag("enrol again what `remove` erased")


@dataclass(frozen=True)
class Erasing:
    """What to erase"""

    subject: tuple[str, ...] = option((), parse_texts, "NAME", "every image of this person; may repeat")
    id: tuple[str, ...] = option((), parse_texts, "ID", "this image; may repeat")
    ids: object = option(None, parse_source, "TABLE", "the images in the id column of this CSV or Parquet")
    source: tuple[str, ...] = option(
        (), parse_paths, "SOURCE", "this source's rows, which may come back; may repeat"
    )
    keep_model: bool = flag("do not refit a model that was trained on the person")


@dataclass(frozen=True)
class Search:
    """How to search"""

    k: int = option(10, parse_count, "K", "matches for each image (10)")
    box: tuple[float, float, float, float] | None = option(None, parse_box, "X,Y,W,H", "the face's region")
    eyes: tuple[float, float, float, float] | None = option(
        None, parse_eyes, "LX,LY,RX,RY", "the eyes, the picture's left one first"
    )
    detect: bool = flag("find the main face in each photo")
    draw: str | None = output_file("write a contact sheet of the matches", ".png")
    output: str | None = output_file("write a row for each match, as Parquet or CSV", *_TABLES)


@dataclass(frozen=True)
class Filter:
    """Which faces of the index to use"""

    where: tuple[str, ...] = option(
        (), parse_texts, "CONDITION", "on a carried column, such as 'year>=1995'; may repeat"
    )


@dataclass(frozen=True)
class Wanted:
    """Whom to find"""

    subject: tuple[str, ...] = option(
        (), parse_texts, "NAME", "this enrolled person, in place of a photo; repeat it for photos of them all"
    )
    output: str | None = output_file("write a row for each face, as Parquet or CSV", *_TABLES)


@dataclass(frozen=True)
class Exporting:
    """What to export"""

    as_: str | None = choice(
        None, ("xmp", "photos", "faces"), "a sidecar for each photo, or a folder of pictures for each person"
    )
    subject: tuple[str, ...] = option((), parse_texts, "NAME", "only this person; may repeat")


@dataclass(frozen=True)
class Reviewing:
    """What to write"""

    output: str | None = output_file("write a row for each face, as Parquet or CSV", *_TABLES)
    report: str | None = output_file("write a read-only page of the faces, to pass on", ".html", ".htm")


@dataclass(frozen=True)
class Neighbours:
    """How neighbours are found"""

    search: str = choice("auto", ("auto", "exact", "cells"), "exactly, or in cells, as suits many faces")


@dataclass(frozen=True)
class Regrouping:
    """On a large index"""

    afresh: bool = flag("search every face, and not only those that came since the last grouping")


@dataclass(frozen=True)
class Renaming:
    """In place of a table"""

    rename: tuple[str, str] | None = option(
        None, parse_two_names, "OLD NEW", "rename a person, or merge them into another"
    )
    accept: bool = flag("name the unlabelled faces that the judge is sure of")
    undo_accept: bool = flag("take back every name that --accept gave")


@dataclass(frozen=True)
class Objecting:
    """What the table says, if it gives no names"""

    refuse: bool = flag("each id is not its subject, and is never offered that name")
    ignore: bool = flag("its ids are strangers, who are never grouped, found or named by --accept")
    reconsider: bool = flag("forget that its ids were refused a name, or ignored")


@dataclass(frozen=True)
class Serving:
    """Who may use it"""

    port: int = option(8642, parse_port, "N", "0 takes any that is free (8642)")
    host: str = option("127.0.0.1", parse_text, "HOST", "beyond loopback, it needs --tls-cert (127.0.0.1)")
    read_only: bool = flag("search and look, and decide nothing")
    tls_cert: str | None = option(
        None, parse_path, "FILE", "a PEM certificate for the names that clients use"
    )
    tls_key: str | None = option(None, parse_path, "FILE", "its key, unless that is in the same file")


@dataclass(frozen=True)
class Scoring:
    """How retrieval is scored"""

    match: str | None = choice(
        None, ("nearest", "mean"), "match a subject's nearest image, or its mean (the six methods in compare)"
    )
    report: str | None = output_file("write a self-contained report", ".html", ".htm")
    charts: str | None = option(None, parse_path, "DIR", "write each chart as SVG, and its numbers as CSV")


@dataclass(frozen=True)
class Protocol:
    """What is evaluated"""

    probes: object = option(None, parse_source, "SOURCE", "search these, not every image of the index")
    pairs: str | None = option(
        None, parse_path, "FILE", "score these pairs instead: LFW's pairs.txt, or a table of two ids"
    )
    as_indexed: bool = flag("score the stored codes without cross-fitting: faster, and optimistic")
    distractors: bool = flag("take unlabelled faces for strangers, instead of leaving them out")
    max_rank: int = option(100, parse_count, "R", "ranks are exact up to here (100)")
    by: str | None = option(None, parse_text, "COLUMN", "break the rates down by a manifest column")
    output: str | None = output_file("write a row for each probe or pair, as Parquet or CSV", *_TABLES)
    scores: str | None = output_file("write every pair's score as bob.bio reads it", ".csv")


@dataclass(frozen=True)
class Splitting:
    """How the images are split"""

    protocol: str | None = choice(
        None, ("random", "halves", "leave-one-out"), "which of a subject's images train (random)"
    )
    train_per_subject: int = option(2, parse_count, "N", "training images of each subject (2)")
    splits: int = option(5, parse_few, "N", "random splits (5)")
    seed: int = option(0, parse_seed, "N", "seed of the splits (0)")


@dataclass(frozen=True)
class Contenders:
    """Which methods to compare"""

    methods: tuple[str, ...] = choices((*METHODS, "accurate", "deep"), "only this one; may repeat")
    fisher_dims: Dims = option(None, parse_dims, "M|auto|max", "principal components that Fisherfaces keeps")


@dataclass(frozen=True)
class Scanning:
    """How scenes are searched"""

    min_face: int | None = option(None, parse_count, "PIXELS", "width of the smallest face to look for")
    rule: str = choice("gradients", ("gradients", "literal"), "literal: the paper's rule on pixels")
    draw: str | None = option(None, parse_path, "DIR", "write each scene with its boxes and names")
    output: str | None = output_file("write a row for each face, as Parquet or CSV", *_TABLES)


# A dataclass evaluates its annotations, and an alias keeps that from importing Dask.
type OptionalClient = Client | None


@dataclass(frozen=True)
class Cluster:
    """Where the work runs"""

    workers: int | None = option(None, parse_few, "N", "start this many local worker processes")
    memory_limit: str | None = option(None, parse_memory, "SIZE", "memory of each local worker, such as 3GB")
    scheduler: str | None = option(None, parse_path, "ADDRESS", "submit to this scheduler, or scheduler file")
    client: OptionalClient = field(default=None, compare=False)  # Not a setting: only Python can give one.


class InProcess(Cluster):
    """Keeps a job silent and on our threads, for a server that cannot wait for workers to start."""
