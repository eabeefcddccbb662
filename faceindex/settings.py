"""Every setting, declared once. The CLI, job files and Python all take these names."""

import difflib
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields
from typing import Any, Literal, TypeVar, get_type_hints

from faceindex.errors import InputError
from faceindex.weights import Weights

METHODS = ("eigenfaces", "fisherfaces", "prm1", "prm2", "efm1", "efm2")
DESCRIPTORS = ("pixels", "lighting", "gabor", "inner")
SOLVERS = ("auto", "covariance", "svd", "subspace")
MAX_CODE_LENGTH = 1024  # Above it, float32 products of int8 codes stop being exact.
MIN_SIDE, MAX_SIDE = 8, 512
_TABLES = ".parquet", ".pq", ".csv"

Dims = int | Literal["auto"] | None
Options = Mapping[str, Any]  # Settings by name, as a caller gave them.
Group = TypeVar("Group")


def _setting(
    default: Any, parse: Callable[[Any], Any], metavar: str | None, help: str, accepts: Any = None
) -> Any:
    """In Python a setting `accepts` what its parser's argument is annotated with."""
    accepts = accepts or get_type_hints(parse)["value"]
    return field(
        default=default, metadata={"parse": parse, "metavar": metavar, "help": help, "accepts": accepts}
    )


def _choice(default: str | None, choices: tuple[str, ...], help: str) -> Any:
    def parse(value: Any) -> str:
        if value not in choices:
            raise ValueError(f"choose one of {', '.join(choices)}")
        return str(value)

    return _setting(default, parse, "{" + ",".join(choices) + "}", help, Literal[choices])


def _flag(help: str) -> Any:
    def parse(value: bool) -> bool:
        if not isinstance(value, bool):
            raise ValueError("give true or false")
        return value

    return _setting(False, parse, None, help)


def _count(value: int) -> int:
    if not str(value).isdecimal() or int(value) < 1:
        raise ValueError("give a whole number, 1 or more")
    return int(value)


def _seed(value: int) -> int:
    return 0 if str(value) == "0" else _count(value)


def _dims(value: int | Literal["auto"]) -> Dims:
    return "auto" if value == "auto" else _count(value)


def _numbers(value: Any, length: int) -> tuple[float, ...]:
    parts = re.split(r"[,xX×]", value) if isinstance(value, str) else list(value)
    if len(parts) != length or not all(abs(float(part)) < 1e9 for part in parts):
        raise ValueError(f"give {length} numbers")
    return tuple(float(part) for part in parts)


def _size(value: str | Sequence[int]) -> tuple[int, ...]:
    sides = _numbers(value, 2)
    if not all(side.is_integer() and MIN_SIDE <= side <= MAX_SIDE for side in sides):
        raise ValueError(f"width and height are whole numbers, with a limit of {MIN_SIDE} to {MAX_SIDE}")
    return tuple(int(side) for side in sides)


def _box(value: str | Sequence[float]) -> tuple[float, ...] | None:
    if isinstance(value, str) and value == "none":
        return None
    box = _numbers(value, 4)
    if min(box[2:]) <= 0:
        raise ValueError("width and height must be above 0")
    return box


def _rate(value: float) -> float:
    if not 0 < float(value) < 1:
        raise ValueError("give a rate between 0 and 1, such as 0.01")
    return float(value)


def _eyes(value: str | Sequence[float]) -> tuple[float, ...]:
    return _numbers(value, 4)


def _text(value: str) -> str:
    if not isinstance(value, str | os.PathLike):
        raise ValueError("give one piece of text")
    return os.fspath(value)


def _path(value: str | os.PathLike[str]) -> str:
    return os.fspath(value)


def _output(help: str, *extensions: str) -> Any:
    """A file to write. Without an extension it gets the first format."""

    def parse(value: str | os.PathLike[str]) -> str:
        if os.path.splitext(value)[1].lower() not in ("", *extensions):
            raise ValueError(f"name a {' or '.join(extensions)} file")
        return os.fspath(value)

    return _setting(None, parse, f"FILE{extensions[0]}", help)


def _bytes(value: str | int) -> str:
    return str(value)


def _texts(value: str | Sequence[str]) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else tuple(_text(item) for item in value)


def _globs(value: str | Sequence[str]) -> tuple[str, ...]:
    return tuple(filter(None, _texts(value)))  # An empty one clears those that are stored.


def _two_names(value: Sequence[str]) -> tuple[str, ...]:
    if len(names := _texts(value)) != 2 or not names[0].strip():
        raise ValueError("give the old name and the new one")
    return names


def _paths(value: str | os.PathLike[str] | Sequence[str | os.PathLike[str]]) -> tuple[str, ...]:
    return (_path(value),) if isinstance(value, str | os.PathLike) else tuple(map(_path, value))


def _pattern(value: str) -> str | None:
    if value == "":  # Clears a stored one.
        return None
    if not re.compile(value).groups:
        raise ValueError("put the subject in brackets, as in '(.+)_[0-9]+'")
    return str(value)


@dataclass(frozen=True)
class Selection:
    """Which images of a source to take"""

    subject_pattern: str | None = _setting(
        None, _pattern, "REGEX", "take the subject from the relative path (group 1), not from the subfolder"
    )
    include: tuple[str, ...] = _setting((), _texts, "GLOB", "take only the paths that match; may repeat")
    exclude: tuple[str, ...] = _setting((), _texts, "GLOB", "leave out the paths that match; may repeat")
    unlabelled: tuple[str, ...] = _setting(
        (), _globs, "GLOB", "paths whose folder is no person, such as 'unsorted/*'; may repeat"
    )
    id_prefix: str = _setting("", _text, "TEXT", "put this before every id, to keep two sources apart")


@dataclass(frozen=True)
class Alignment:
    """Where the face is in an image"""

    size: tuple[int, int] = _setting((64, 96), _size, "WxH", "size of the aligned faces (64x96)")
    crop: tuple[float, float, float, float] | None = _setting(
        None, _box, "X,Y,W,H", "the face's region in every image; 'none' clears a stored one"
    )
    detect: bool = _flag("find the main face in each photo")
    faces: str = _choice(
        "main", ("main", "all"), "all: a row for each face in a photo; implies --detect (main)"
    )
    # The rest are not settings.
    colour: bool = False  # And aligned as networks expect.
    detector: Weights | None = None  # YuNet's. Without them, OpenCV's cascade detects.
    straighten: bool = field(
        default=True, compare=False
    )  # Whether the cascade allows for tilt, as it did not in format 1.
    # The index's faces came with boxes or eyes, so a whole photo cannot stand for one.
    located: bool = field(default=False, compare=False)

    def shape(self, vector_length: int | None = None) -> tuple[int, ...]:
        """Of one aligned face, or of one vector."""
        return (vector_length,) if vector_length else (*self.size[::-1], *[3] * self.colour)


@dataclass(frozen=True)
class Recipe:
    """How faces become codes"""

    preset: str = _choice(
        "accurate",
        ("accurate", "deep", "paper"),
        "the values for all options not given; deep suits everyday photos (accurate)",
    )
    method: str | None = _choice(None, METHODS, "the projection after PCA (efm1)")
    descriptor: str | None = _choice(None, DESCRIPTORS, "what is measured in each face")
    code_length: int | None = _setting(None, _count, "N", "bytes in a code")
    pca_dims: Dims = _setting(None, _dims, "M|auto", "principal components kept")
    whiten_dims: Dims = _setting(None, _dims, "S|auto", "within-class axes that efm2 keeps")
    solver: str = _choice("auto", SOLVERS, "how PCA is computed (auto: the cheapest)")


@dataclass(frozen=True)
class Networks:
    """Which networks to use. The index keeps a copy"""

    network: str | None = _setting(
        None, _path, "FILE|URL", "an ONNX face embedder; implies --preset deep (SFace, from the hub)"
    )
    detector: str | None = _setting(
        None, _path, "FILE|URL", "a YuNet file, for any preset; implies --detect; 'none' clears it"
    )


@dataclass(frozen=True)
class Decision:
    """When a face counts as known"""

    fpir: float = _setting(0.01, _rate, "RATE", "share of strangers that may get a name (0.01)")
    threshold_rule: str = _choice(
        "calibrated", ("calibrated", "paper"), "paper: the largest training distance (calibrated)"
    )


@dataclass(frozen=True)
class Admitting:
    """What leaves the index, and what comes back"""

    prune: bool = _flag("delete the source's rows whose files are known to be gone")
    readmit: bool = _flag("enrol again what `remove` erased")


@dataclass(frozen=True)
class Erasing:
    """What to erase"""

    subject: tuple[str, ...] = _setting((), _texts, "NAME", "every image of this person; may repeat")
    id: tuple[str, ...] = _setting((), _texts, "ID", "this image; may repeat")
    source: tuple[str, ...] = _setting(
        (), _paths, "SOURCE", "this source's rows, which may come back; may repeat"
    )
    keep_model: bool = _flag("do not refit a model that was trained on the person")


@dataclass(frozen=True)
class Search:
    """How to search"""

    k: int = _setting(10, _count, "K", "matches for each image (10)")
    box: tuple[float, float, float, float] | None = _setting(None, _box, "X,Y,W,H", "the face's region")
    eyes: tuple[float, float, float, float] | None = _setting(
        None, _eyes, "LX,LY,RX,RY", "the eyes, the picture's left one first"
    )
    detect: bool = _flag("find the main face in each photo")
    draw: str | None = _output("write a contact sheet of the matches", ".png")
    output: str | None = _output("write a row for each match, as Parquet or CSV", *_TABLES)


@dataclass(frozen=True)
class Filter:
    """Which faces of the index to use"""

    where: tuple[str, ...] = _setting(
        (), _texts, "CONDITION", "on a carried column, such as 'year>=1995'; may repeat"
    )


@dataclass(frozen=True)
class Finding:
    """Whom to find"""

    subject: str | None = _setting(None, _text, "NAME", "this enrolled person, in place of a photo")
    output: str | None = _output("write a row for each face, as Parquet or CSV", *_TABLES)


@dataclass(frozen=True)
class Reviewing:
    """What to write"""

    output: str | None = _output("write a row for each face, as Parquet or CSV", *_TABLES)
    report: str | None = _output("write a page on which to name the faces", ".html", ".htm")


@dataclass(frozen=True)
class Renaming:
    """In place of a table"""

    rename: tuple[str, str] | None = _setting(
        None, _two_names, "OLD NEW", "rename a person, or merge them into another"
    )


@dataclass(frozen=True)
class Scoring:
    """How retrieval is scored"""

    match: str | None = _choice(
        None, ("nearest", "mean"), "match a subject's nearest image, or its mean (the six methods in compare)"
    )
    report: str | None = _output("write a self-contained report", ".html", ".htm")


@dataclass(frozen=True)
class Protocol:
    """What is evaluated"""

    probes: str | None = _setting(None, _path, "SOURCE", "search these, not every image of the index")
    as_indexed: bool = _flag("score the stored codes without cross-fitting: faster, and optimistic")
    distractors: bool = _flag("take unlabelled faces for strangers, instead of leaving them out")
    max_rank: int = _setting(100, _count, "R", "ranks are exact up to here (100)")
    by: str | None = _setting(None, _text, "COLUMN", "break the rates down by a manifest column")
    output: str | None = _output("write a row for each probe, as Parquet or CSV", *_TABLES)
    scores: str | None = _output("write every pair's score as bob.bio reads it", ".csv")


@dataclass(frozen=True)
class Splitting:
    """How the images are split"""

    train_per_subject: int = _setting(2, _count, "N", "training images of each subject (2)")
    splits: int = _setting(5, _count, "N", "random splits (5)")
    seed: int = _setting(0, _seed, "N", "seed of the splits (0)")


@dataclass(frozen=True)
class Scanning:
    """How scenes are searched"""

    min_face: int | None = _setting(None, _count, "PIXELS", "width of the smallest face to look for")
    rule: str = _choice("gradients", ("gradients", "literal"), "literal: the paper's rule on pixels")
    draw: str | None = _setting(None, _path, "DIR", "write each scene with its boxes and names")
    output: str | None = _output("write a row for each face, as Parquet or CSV", *_TABLES)


@dataclass(frozen=True)
class Cluster:
    """Where the work runs"""

    workers: int | None = _setting(None, _count, "N", "start this many local worker processes")
    memory_limit: str | None = _setting(None, _bytes, "SIZE", "memory of each local worker, such as 3GB")
    scheduler: str | None = _setting(None, _path, "ADDRESS", "submit to this scheduler, or scheduler file")


def _of(group: type, *names: str) -> list[tuple[type, Field[Any]]]:
    """Those settings of a group, or all of them."""
    return [(group, item) for item in fields(group) if item.metadata and (not names or item.name in names)]


_INGEST = _of(Selection) + _of(Alignment) + _of(Admitting)
_FIT = _of(Recipe) + _of(Decision)
_SIX_METHODS = _of(Recipe, "preset", "descriptor", "code_length", "pca_dims", "whiten_dims", "solver")
COMMANDS = {
    "build": _INGEST + _FIT + _of(Networks) + _of(Cluster),
    "ingest": _INGEST + _of(Recipe, "preset") + _of(Networks, "detector") + _of(Cluster),
    "fit": _FIT + _of(Networks, "network") + _of(Cluster),
    "encode": _of(Cluster),
    "add": _of(Selection) + _of(Alignment, "detect") + _of(Admitting) + _of(Cluster),
    "remove": _of(Erasing) + _of(Cluster),
    "query": _of(Search) + _of(Filter) + _of(Selection) + _of(Decision),
    "find": _of(Finding) + _of(Filter) + _of(Search, "box", "eyes", "detect") + _of(Decision),
    "group": _of(Reviewing) + _of(Filter) + _of(Cluster),
    "audit": _of(Reviewing) + _of(Cluster),
    "label": _of(Renaming) + _of(Cluster),
    "evaluate": _of(Protocol)
    + _of(Filter)
    + _of(Scoring)
    + _of(Selection)
    + _of(Alignment, "detect")
    + _of(Cluster),
    "compare": _of(Splitting)
    + _of(Scoring)
    + _of(Selection)
    + _of(Alignment, "size", "crop", "detect")
    + _of(Networks)
    + _SIX_METHODS
    + _of(Cluster),
    "scan": _of(Scanning) + _of(Selection, "include", "exclude") + _of(Decision) + _of(Cluster),
    "info": [],
    "verify": _of(Cluster),
    "run": _of(Cluster),
    "demo": _of(Cluster),
}


def names(command: str) -> list[str]:
    return [setting.name for _, setting in COMMANDS[command]]


def defaults(group: type) -> dict[str, Any]:
    """Options that put a group's stored settings back to their defaults."""
    cleared = {_box: "none", _pattern: ""}  # For these, None would mean that the stored one stays.
    return {s.name: cleared.get(s.metadata["parse"], s.default) for _, s in _of(group)}


def check_names(given: Iterable[str], allowed: list[str]) -> None:
    """Refuse a misspelt setting, and suggest the right one."""
    for name in given:
        if name not in allowed:
            close = difflib.get_close_matches(name.lower(), allowed, n=1)
            hint = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(allowed)}"
            raise InputError(f"unknown setting {name!r}: {hint}")


def pick(group: type[Group], options: Options, stored: Any = None) -> Group:
    """A group's settings: those among `options`, checked, over the `stored` ones, over the defaults."""
    values = dict(vars(stored)) if stored else {}
    for _, setting in _of(group):
        if (value := options.get(setting.name)) is not None:
            try:
                values[setting.name] = setting.metadata["parse"](value)
            except (ValueError, TypeError, re.error) as error:
                raise InputError(f"--{setting.name.replace('_', '-')} {value}: {error}") from None
    return group(**values)
