# Written by `make stub`, from faceindex/settings. Do not edit.
# mypy: disable-error-code="override"
import os
from collections.abc import Iterator, Sequence
from typing import Any, Literal, overload

import numpy
import pyarrow

import faceindex.index
import faceindex.results
import faceindex.server.serving
from faceindex.errors import ClusterError as ClusterError
from faceindex.errors import ConflictError as ConflictError
from faceindex.errors import DamagedIndexError as DamagedIndexError
from faceindex.estimator import FaceCoder as FaceCoder
from faceindex.errors import FaceIndexError as FaceIndexError
from faceindex.errors import InputError as InputError
from faceindex.reviewing.review import Review as Review
from faceindex.errors import StaleError as StaleError

__version__: str

class Index(faceindex.index.Index):
    def encode(
        self,
        images: object,
        *,
        box: str | Sequence[float] | None = None,
        eyes: str | Sequence[float] | None = None,
        detect: bool | None = None,
        where: str | Sequence[str] | None = None,
        subject_pattern: str | None = None,
        subject_column: str | None = None,
        column: str | None = None,
        include: str | Sequence[str] | None = None,
        exclude: str | Sequence[str] | None = None,
        unlabelled: str | Sequence[str] | None = None,
        id_prefix: str | None = None,
        folders: Literal['people', 'albums'] | None = None,
        encoding: str | None = None,
        fpir: float | None = None,
        threshold_rule: Literal['calibrated', 'paper'] | None = None,
    ) -> numpy.ndarray:
        """Return int8 codes (n, code length) for whatever `search` takes.

        Args:
            box: the face's region
            eyes: the eyes, the picture's left one first
            detect: find the main face in each photo
            where: on a carried column, such as 'year>=1995'; may repeat
            subject_pattern: take the subject from the relative path (group 1), not from the subfolder
            subject_column: the column or array that names the people
            column: the column or array that holds the images or vectors
            include: take only the paths that match; may repeat
            exclude: leave out the paths that match; may repeat
            unlabelled: paths whose folder is no person, such as 'unsorted/*'; may repeat
            id_prefix: put this before every id, to keep two sources apart
            folders: what a folder's name is (the names and the faces decide)
            encoding: of the names in a zip that does not say, as cp932
            fpir: share of strangers that may get a name (0.01)
            threshold_rule: paper: the largest training distance (calibrated)
        """

    def search(
        self,
        images: object,
        k: int = 10,
        *,
        box: str | Sequence[float] | None = None,
        eyes: str | Sequence[float] | None = None,
        detect: bool | None = None,
        where: str | Sequence[str] | None = None,
        subject_pattern: str | None = None,
        subject_column: str | None = None,
        column: str | None = None,
        include: str | Sequence[str] | None = None,
        exclude: str | Sequence[str] | None = None,
        unlabelled: str | Sequence[str] | None = None,
        id_prefix: str | None = None,
        folders: Literal['people', 'albums'] | None = None,
        encoding: str | None = None,
        fpir: float | None = None,
        threshold_rule: Literal['calibrated', 'paper'] | None = None,
    ) -> pyarrow.Table:
        """Find the k nearest images to each path, array or PIL image.

        The table has `query`, `rank`, `id`, `subject`, `distance` and the carried columns. `query` is the
        position in `images`, and `rank` starts at 1. An image that cannot be read raises InputError.

        Args:
            box: the face's region
            eyes: the eyes, the picture's left one first
            detect: find the main face in each photo
            where: on a carried column, such as 'year>=1995'; may repeat
            subject_pattern: take the subject from the relative path (group 1), not from the subfolder
            subject_column: the column or array that names the people
            column: the column or array that holds the images or vectors
            include: take only the paths that match; may repeat
            exclude: leave out the paths that match; may repeat
            unlabelled: paths whose folder is no person, such as 'unsorted/*'; may repeat
            id_prefix: put this before every id, to keep two sources apart
            folders: what a folder's name is (the names and the faces decide)
            encoding: of the names in a zip that does not say, as cp932
            fpir: share of strangers that may get a name (0.01)
            threshold_rule: paper: the largest training distance (calibrated)
        """

    def search_vectors(
        self,
        vectors: object,
        k: int = 10,
        *,
        where: str | Sequence[str] | None = None,
    ) -> pyarrow.Table:
        """Search as `search` does for (q, d) vectors, in an index of vectors.

        Args:
            where: on a carried column, such as 'year>=1995'; may repeat
        """

    def search_codes(
        self,
        codes: object,
        k: int = 10,
        *,
        where: str | Sequence[str] | None = None,
    ) -> pyarrow.Table:
        """Search as `search` does for (q, code length) int8 codes.

        Args:
            where: on a carried column, such as 'year>=1995'; may repeat
        """

    def identify(
        self,
        images: object,
        k: int = 10,
        *,
        box: str | Sequence[float] | None = None,
        eyes: str | Sequence[float] | None = None,
        detect: bool | None = None,
        where: str | Sequence[str] | None = None,
        subject_pattern: str | None = None,
        subject_column: str | None = None,
        column: str | None = None,
        include: str | Sequence[str] | None = None,
        exclude: str | Sequence[str] | None = None,
        unlabelled: str | Sequence[str] | None = None,
        id_prefix: str | None = None,
        folders: Literal['people', 'albums'] | None = None,
        encoding: str | None = None,
        fpir: float | None = None,
        threshold_rule: Literal['calibrated', 'paper'] | None = None,
    ) -> Iterator[faceindex.results.Answer]:
        """Give what `faceindex query --json` prints for each image: its matches, and whether it is known.

        Args:
            box: the face's region
            eyes: the eyes, the picture's left one first
            detect: find the main face in each photo
            where: on a carried column, such as 'year>=1995'; may repeat
            subject_pattern: take the subject from the relative path (group 1), not from the subfolder
            subject_column: the column or array that names the people
            column: the column or array that holds the images or vectors
            include: take only the paths that match; may repeat
            exclude: leave out the paths that match; may repeat
            unlabelled: paths whose folder is no person, such as 'unsorted/*'; may repeat
            id_prefix: put this before every id, to keep two sources apart
            folders: what a folder's name is (the names and the faces decide)
            encoding: of the names in a zip that does not say, as cp932
            fpir: share of strangers that may get a name (0.01)
            threshold_rule: paper: the largest training distance (calibrated)
        """

    def match(
        self,
        first: object,
        second: object,
        *,
        fmr: float | None = None,
        box: str | Sequence[float] | None = None,
        eyes: str | Sequence[float] | None = None,
        detect: bool | None = None,
    ) -> faceindex.results.PairAnswer:
        """Return what `faceindex match --json` prints: whether two images or vectors show one person.

        Args:
            fmr: share of pairs of strangers that may pass as one (0.001)
            box: the face's region
            eyes: the eyes, the picture's left one first
            detect: find the main face in each photo
        """

def add(
    source: object,
    url: str | os.PathLike[str],
    *,
    subject_pattern: str | None = None,
    subject_column: str | None = None,
    column: str | None = None,
    include: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] | None = None,
    unlabelled: str | Sequence[str] | None = None,
    id_prefix: str | None = None,
    folders: Literal['people', 'albums'] | None = None,
    encoding: str | None = None,
    detect: bool | None = None,
    prune: bool | None = None,
    readmit: bool | None = None,
    workers: int | None = None,
    memory_limit: str | int | None = None,
    scheduler: str | os.PathLike[str] | None = None,
    client: Any = None,
) -> Index:
    """Enrol a source's new and changed images with the model as it is.

    Args:
        subject_pattern: take the subject from the relative path (group 1), not from the subfolder
        subject_column: the column or array that names the people
        column: the column or array that holds the images or vectors
        include: take only the paths that match; may repeat
        exclude: leave out the paths that match; may repeat
        unlabelled: paths whose folder is no person, such as 'unsorted/*'; may repeat
        id_prefix: put this before every id, to keep two sources apart
        folders: what a folder's name is (the names and the faces decide)
        encoding: of the names in a zip that does not say, as cp932
        detect: find the main face in each photo
        prune: delete the source's rows whose files are known to be gone
        readmit: enrol again what `remove` erased
        workers: start this many local worker processes
        memory_limit: memory of each local worker, such as 3GB
        scheduler: submit to this scheduler, or scheduler file
        client: a `distributed.Client` to run on
    """

def audit(
    url: str | os.PathLike[str],
    *,
    output: str | os.PathLike[str] | None = None,
    report: str | os.PathLike[str] | None = None,
    search: Literal['auto', 'exact', 'cells'] | None = None,
    workers: int | None = None,
    memory_limit: str | int | None = None,
    scheduler: str | os.PathLike[str] | None = None,
    client: Any = None,
) -> faceindex.results.Audit:
    """List misfiled faces, aliases, folders of many people and duplicates, the surest first.

    Args:
        output: write a row for each face, as Parquet or CSV
        report: write a read-only page of the faces, to pass on
        search: exactly, or in cells, as suits many faces
        workers: start this many local worker processes
        memory_limit: memory of each local worker, such as 3GB
        scheduler: submit to this scheduler, or scheduler file
        client: a `distributed.Client` to run on
    """

def build(
    source: object,
    url: str | os.PathLike[str],
    *,
    subject_pattern: str | None = None,
    subject_column: str | None = None,
    column: str | None = None,
    include: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] | None = None,
    unlabelled: str | Sequence[str] | None = None,
    id_prefix: str | None = None,
    folders: Literal['people', 'albums'] | None = None,
    encoding: str | None = None,
    size: str | Sequence[int] | None = None,
    crop: str | Sequence[float] | None = None,
    detect: bool | None = None,
    faces: Literal['main', 'all'] | None = None,
    min_face: int | Literal['auto'] | None = None,
    prune: bool | None = None,
    readmit: bool | None = None,
    preset: Literal['accurate', 'deep', 'paper'] | None = None,
    method: Literal['eigenfaces', 'fisherfaces', 'prm1', 'prm2', 'efm1', 'efm2'] | None = None,
    descriptor: Literal['pixels', 'lighting', 'gabor', 'inner'] | None = None,
    code_length: int | None = None,
    pca_dims: int | Literal['auto', 'max'] | None = None,
    whiten_dims: int | Literal['auto', 'max'] | None = None,
    solver: Literal['auto', 'covariance', 'svd', 'subspace'] | None = None,
    fpir: float | None = None,
    threshold_rule: Literal['calibrated', 'paper'] | None = None,
    network: str | os.PathLike[str] | None = None,
    detector: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    memory_limit: str | int | None = None,
    scheduler: str | os.PathLike[str] | None = None,
    client: Any = None,
) -> Index:
    """Ingest, fit and encode, in one commit. On an existing index, pick up what has changed.

    The source is a path or a URL, an array, a dictionary of arrays, or a data frame.

    Args:
        subject_pattern: take the subject from the relative path (group 1), not from the subfolder
        subject_column: the column or array that names the people
        column: the column or array that holds the images or vectors
        include: take only the paths that match; may repeat
        exclude: leave out the paths that match; may repeat
        unlabelled: paths whose folder is no person, such as 'unsorted/*'; may repeat
        id_prefix: put this before every id, to keep two sources apart
        folders: what a folder's name is (the names and the faces decide)
        encoding: of the names in a zip that does not say, as cp932
        size: size of the aligned faces (64x96)
        crop: the face's region in every image; 'none' clears a stored one
        detect: find the main face in each photo
        faces: all: a row for each face in a photo; implies --detect (main)
        min_face: the smallest face that --faces all looks for (auto)
        prune: delete the source's rows whose files are known to be gone
        readmit: enrol again what `remove` erased
        preset: the values for all options not given; deep suits everyday photos (accurate)
        method: the projection after PCA (efm1)
        descriptor: what is measured in each face
        code_length: bytes in a code
        pca_dims: principal components kept
        whiten_dims: within-class axes that efm2 keeps
        solver: how PCA is computed (auto: the cheapest)
        fpir: share of strangers that may get a name (0.01)
        threshold_rule: paper: the largest training distance (calibrated)
        network: an ONNX face embedder; implies --preset deep (SFace, from the hub)
        detector: a YuNet file, for any preset; implies --detect; 'none' clears it
        workers: start this many local worker processes
        memory_limit: memory of each local worker, such as 3GB
        scheduler: submit to this scheduler, or scheduler file
        client: a `distributed.Client` to run on
    """

def compare(
    source: object,
    *,
    protocol: Literal['random', 'halves', 'leave-one-out'] | None = None,
    train_per_subject: int | None = None,
    splits: int | None = None,
    seed: int | None = None,
    methods: str | Sequence[str] | None = None,
    fisher_dims: int | Literal['auto', 'max'] | None = None,
    match: Literal['nearest', 'mean'] | None = None,
    report: str | os.PathLike[str] | None = None,
    charts: str | os.PathLike[str] | None = None,
    subject_pattern: str | None = None,
    subject_column: str | None = None,
    column: str | None = None,
    include: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] | None = None,
    unlabelled: str | Sequence[str] | None = None,
    id_prefix: str | None = None,
    folders: Literal['people', 'albums'] | None = None,
    encoding: str | None = None,
    size: str | Sequence[int] | None = None,
    crop: str | Sequence[float] | None = None,
    detect: bool | None = None,
    network: str | os.PathLike[str] | None = None,
    detector: str | os.PathLike[str] | None = None,
    preset: Literal['accurate', 'deep', 'paper'] | None = None,
    descriptor: Literal['pixels', 'lighting', 'gabor', 'inner'] | None = None,
    code_length: int | None = None,
    pca_dims: int | Literal['auto', 'max'] | None = None,
    whiten_dims: int | Literal['auto', 'max'] | None = None,
    solver: Literal['auto', 'covariance', 'svd', 'subspace'] | None = None,
    workers: int | None = None,
    memory_limit: str | int | None = None,
    scheduler: str | os.PathLike[str] | None = None,
    client: Any = None,
) -> faceindex.results.Comparison:
    """Run the paper's six methods and the default on the same splits of a labelled source.

    Args:
        protocol: which of a subject's images train (random)
        train_per_subject: training images of each subject (2)
        splits: random splits (5)
        seed: seed of the splits (0)
        methods: only this one; may repeat
        fisher_dims: principal components that Fisherfaces keeps
        match: match a subject's nearest image, or its mean (the six methods in compare)
        report: write a self-contained report
        charts: write each chart as SVG, and its numbers as CSV
        subject_pattern: take the subject from the relative path (group 1), not from the subfolder
        subject_column: the column or array that names the people
        column: the column or array that holds the images or vectors
        include: take only the paths that match; may repeat
        exclude: leave out the paths that match; may repeat
        unlabelled: paths whose folder is no person, such as 'unsorted/*'; may repeat
        id_prefix: put this before every id, to keep two sources apart
        folders: what a folder's name is (the names and the faces decide)
        encoding: of the names in a zip that does not say, as cp932
        size: size of the aligned faces (64x96)
        crop: the face's region in every image; 'none' clears a stored one
        detect: find the main face in each photo
        network: an ONNX face embedder; implies --preset deep (SFace, from the hub)
        detector: a YuNet file, for any preset; implies --detect; 'none' clears it
        preset: the values for all options not given; deep suits everyday photos (accurate)
        descriptor: what is measured in each face
        code_length: bytes in a code
        pca_dims: principal components kept
        whiten_dims: within-class axes that efm2 keeps
        solver: how PCA is computed (auto: the cheapest)
        workers: start this many local worker processes
        memory_limit: memory of each local worker, such as 3GB
        scheduler: submit to this scheduler, or scheduler file
        client: a `distributed.Client` to run on
    """

def demo(
    url: str | os.PathLike[str] = 'demo-index',
    *,
    workers: int | None = None,
    memory_limit: str | int | None = None,
    scheduler: str | os.PathLike[str] | None = None,
    client: Any = None,
) -> faceindex.results.DemoResults:
    """The whole job on synthetic faces. The faces, the report and a scene are written beside the index.

    Args:
        workers: start this many local worker processes
        memory_limit: memory of each local worker, such as 3GB
        scheduler: submit to this scheduler, or scheduler file
        client: a `distributed.Client` to run on
    """

def encode(
    url: str | os.PathLike[str],
    *,
    workers: int | None = None,
    memory_limit: str | int | None = None,
    scheduler: str | os.PathLike[str] | None = None,
    client: Any = None,
) -> Index:
    """Write the codes that are missing.

    Args:
        workers: start this many local worker processes
        memory_limit: memory of each local worker, such as 3GB
        scheduler: submit to this scheduler, or scheduler file
        client: a `distributed.Client` to run on
    """

@overload
def evaluate(
    url: str | os.PathLike[str],
    *,
    probes: object | None = None,
    pairs: None = None,
    as_indexed: bool | None = None,
    distractors: bool | None = None,
    max_rank: int | None = None,
    by: str | None = None,
    output: str | os.PathLike[str] | None = None,
    scores: str | os.PathLike[str] | None = None,
    where: str | Sequence[str] | None = None,
    fmr: float | None = None,
    match: Literal['nearest', 'mean'] | None = None,
    report: str | os.PathLike[str] | None = None,
    charts: str | os.PathLike[str] | None = None,
    subject_pattern: str | None = None,
    subject_column: str | None = None,
    column: str | None = None,
    include: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] | None = None,
    unlabelled: str | Sequence[str] | None = None,
    id_prefix: str | None = None,
    folders: Literal['people', 'albums'] | None = None,
    encoding: str | None = None,
    detect: bool | None = None,
    workers: int | None = None,
    memory_limit: str | int | None = None,
    scheduler: str | os.PathLike[str] | None = None,
    client: Any = None,
) -> faceindex.results.SearchEvaluation:
    """Measure retrieval: of `probes`, or of every image against all the others. Or score listed `pairs`.

    Args:
        probes: search these, not every image of the index
        pairs: score these pairs instead: LFW's pairs.txt, or a table of two ids
        as_indexed: score the stored codes without cross-fitting: faster, and optimistic
        distractors: take unlabelled faces for strangers, instead of leaving them out
        max_rank: ranks are exact up to here (100)
        by: break the rates down by a manifest column
        output: write a row for each probe or pair, as Parquet or CSV
        scores: write every pair's score as bob.bio reads it
        where: on a carried column, such as 'year>=1995'; may repeat
        fmr: share of pairs of strangers that may pass as one (0.001)
        match: match a subject's nearest image, or its mean (the six methods in compare)
        report: write a self-contained report
        charts: write each chart as SVG, and its numbers as CSV
        subject_pattern: take the subject from the relative path (group 1), not from the subfolder
        subject_column: the column or array that names the people
        column: the column or array that holds the images or vectors
        include: take only the paths that match; may repeat
        exclude: leave out the paths that match; may repeat
        unlabelled: paths whose folder is no person, such as 'unsorted/*'; may repeat
        id_prefix: put this before every id, to keep two sources apart
        folders: what a folder's name is (the names and the faces decide)
        encoding: of the names in a zip that does not say, as cp932
        detect: find the main face in each photo
        workers: start this many local worker processes
        memory_limit: memory of each local worker, such as 3GB
        scheduler: submit to this scheduler, or scheduler file
        client: a `distributed.Client` to run on
    """

@overload
def evaluate(
    url: str | os.PathLike[str],
    *,
    probes: object | None = None,
    pairs: str | os.PathLike[str],
    as_indexed: bool | None = None,
    distractors: bool | None = None,
    max_rank: int | None = None,
    by: str | None = None,
    output: str | os.PathLike[str] | None = None,
    scores: str | os.PathLike[str] | None = None,
    where: str | Sequence[str] | None = None,
    fmr: float | None = None,
    match: Literal['nearest', 'mean'] | None = None,
    report: str | os.PathLike[str] | None = None,
    charts: str | os.PathLike[str] | None = None,
    subject_pattern: str | None = None,
    subject_column: str | None = None,
    column: str | None = None,
    include: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] | None = None,
    unlabelled: str | Sequence[str] | None = None,
    id_prefix: str | None = None,
    folders: Literal['people', 'albums'] | None = None,
    encoding: str | None = None,
    detect: bool | None = None,
    workers: int | None = None,
    memory_limit: str | int | None = None,
    scheduler: str | os.PathLike[str] | None = None,
    client: Any = None,
) -> faceindex.results.PairEvaluation:
    ...

def export(
    url: str | os.PathLike[str],
    dest: str | os.PathLike[str],
    *,
    as_: Literal['xmp', 'photos', 'faces'] | None = None,
    subject: str | Sequence[str] | None = None,
    where: str | Sequence[str] | None = None,
    workers: int | None = None,
    memory_limit: str | int | None = None,
    scheduler: str | os.PathLike[str] | None = None,
    client: Any = None,
) -> faceindex.results.Exported:
    """Write the names as sidecars, or a folder of photos or faces for each person, as `as_` says.

    Args:
        as_: a sidecar for each photo, or a folder of pictures for each person
        subject: only this person; may repeat
        where: on a carried column, such as 'year>=1995'; may repeat
        workers: start this many local worker processes
        memory_limit: memory of each local worker, such as 3GB
        scheduler: submit to this scheduler, or scheduler file
        client: a `distributed.Client` to run on
    """

def find(
    url: str | os.PathLike[str],
    images: object = None,
    *,
    subject: str | Sequence[str] | None = None,
    output: str | os.PathLike[str] | None = None,
    where: str | Sequence[str] | None = None,
    box: str | Sequence[float] | None = None,
    eyes: str | Sequence[float] | None = None,
    detect: bool | None = None,
    fpir: float | None = None,
    threshold_rule: Literal['calibrated', 'paper'] | None = None,
) -> list[faceindex.results.FoundFace]:
    """List every face of a person, nearest first: of the one in some images, or of a `subject`.

    Args:
        subject: this enrolled person, in place of a photo; repeat it for photos of them all
        output: write a row for each face, as Parquet or CSV
        where: on a carried column, such as 'year>=1995'; may repeat
        box: the face's region
        eyes: the eyes, the picture's left one first
        detect: find the main face in each photo
        fpir: share of strangers that may get a name (0.01)
        threshold_rule: paper: the largest training distance (calibrated)
    """

def fit(
    url: str | os.PathLike[str],
    *,
    preset: Literal['accurate', 'deep', 'paper'] | None = None,
    method: Literal['eigenfaces', 'fisherfaces', 'prm1', 'prm2', 'efm1', 'efm2'] | None = None,
    descriptor: Literal['pixels', 'lighting', 'gabor', 'inner'] | None = None,
    code_length: int | None = None,
    pca_dims: int | Literal['auto', 'max'] | None = None,
    whiten_dims: int | Literal['auto', 'max'] | None = None,
    solver: Literal['auto', 'covariance', 'svd', 'subspace'] | None = None,
    fpir: float | None = None,
    threshold_rule: Literal['calibrated', 'paper'] | None = None,
    network: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    memory_limit: str | int | None = None,
    scheduler: str | os.PathLike[str] | None = None,
    client: Any = None,
) -> Index:
    """Fit the model on every image. If the index has codes, new ones are published with it.

    Args:
        preset: the values for all options not given; deep suits everyday photos (accurate)
        method: the projection after PCA (efm1)
        descriptor: what is measured in each face
        code_length: bytes in a code
        pca_dims: principal components kept
        whiten_dims: within-class axes that efm2 keeps
        solver: how PCA is computed (auto: the cheapest)
        fpir: share of strangers that may get a name (0.01)
        threshold_rule: paper: the largest training distance (calibrated)
        network: an ONNX face embedder; implies --preset deep (SFace, from the hub)
        workers: start this many local worker processes
        memory_limit: memory of each local worker, such as 3GB
        scheduler: submit to this scheduler, or scheduler file
        client: a `distributed.Client` to run on
    """

def group(
    url: str | os.PathLike[str],
    *,
    output: str | os.PathLike[str] | None = None,
    report: str | os.PathLike[str] | None = None,
    where: str | Sequence[str] | None = None,
    search: Literal['auto', 'exact', 'cells'] | None = None,
    afresh: bool | None = None,
    workers: int | None = None,
    memory_limit: str | int | None = None,
    scheduler: str | os.PathLike[str] | None = None,
    client: Any = None,
) -> faceindex.results.Grouping:
    """Sort the unlabelled faces into people. `output` gets each face's group, and any suggested name.

    Args:
        output: write a row for each face, as Parquet or CSV
        report: write a read-only page of the faces, to pass on
        where: on a carried column, such as 'year>=1995'; may repeat
        search: exactly, or in cells, as suits many faces
        afresh: search every face, and not only those that came since the last grouping
        workers: start this many local worker processes
        memory_limit: memory of each local worker, such as 3GB
        scheduler: submit to this scheduler, or scheduler file
        client: a `distributed.Client` to run on
    """

def info(
    url: str | os.PathLike[str],
) -> faceindex.results.Info:
    """Say what the index holds, its settings, and the kernel that runs here.
    """

def ingest(
    source: object,
    url: str | os.PathLike[str],
    *,
    subject_pattern: str | None = None,
    subject_column: str | None = None,
    column: str | None = None,
    include: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] | None = None,
    unlabelled: str | Sequence[str] | None = None,
    id_prefix: str | None = None,
    folders: Literal['people', 'albums'] | None = None,
    encoding: str | None = None,
    size: str | Sequence[int] | None = None,
    crop: str | Sequence[float] | None = None,
    detect: bool | None = None,
    faces: Literal['main', 'all'] | None = None,
    min_face: int | Literal['auto'] | None = None,
    prune: bool | None = None,
    readmit: bool | None = None,
    preset: Literal['accurate', 'deep', 'paper'] | None = None,
    detector: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    memory_limit: str | int | None = None,
    scheduler: str | os.PathLike[str] | None = None,
    client: Any = None,
) -> Index:
    """Read a source's faces into the index, without fitting.

    Args:
        subject_pattern: take the subject from the relative path (group 1), not from the subfolder
        subject_column: the column or array that names the people
        column: the column or array that holds the images or vectors
        include: take only the paths that match; may repeat
        exclude: leave out the paths that match; may repeat
        unlabelled: paths whose folder is no person, such as 'unsorted/*'; may repeat
        id_prefix: put this before every id, to keep two sources apart
        folders: what a folder's name is (the names and the faces decide)
        encoding: of the names in a zip that does not say, as cp932
        size: size of the aligned faces (64x96)
        crop: the face's region in every image; 'none' clears a stored one
        detect: find the main face in each photo
        faces: all: a row for each face in a photo; implies --detect (main)
        min_face: the smallest face that --faces all looks for (auto)
        prune: delete the source's rows whose files are known to be gone
        readmit: enrol again what `remove` erased
        preset: the values for all options not given; deep suits everyday photos (accurate)
        detector: a YuNet file, for any preset; implies --detect; 'none' clears it
        workers: start this many local worker processes
        memory_limit: memory of each local worker, such as 3GB
        scheduler: submit to this scheduler, or scheduler file
        client: a `distributed.Client` to run on
    """

def label(
    url: str | os.PathLike[str],
    table: object = None,
    *,
    rename: Sequence[str] | None = None,
    accept: bool | None = None,
    undo_accept: bool | None = None,
    refuse: bool | None = None,
    ignore: bool | None = None,
    reconsider: bool | None = None,
    workers: int | None = None,
    memory_limit: str | int | None = None,
    scheduler: str | os.PathLike[str] | None = None,
    client: Any = None,
) -> Index:
    """Apply a table of `id` and `subject`, as a file, a PyArrow table or a DataFrame; or `rename`.

    Args:
        rename: rename a person, or merge them into another
        accept: name the unlabelled faces that the judge is sure of
        undo_accept: take back every name that --accept gave
        refuse: each id is not its subject, and is never offered that name
        ignore: its ids are strangers, who are never grouped, found or named by --accept
        reconsider: forget that its ids were refused a name, or ignored
        workers: start this many local worker processes
        memory_limit: memory of each local worker, such as 3GB
        scheduler: submit to this scheduler, or scheduler file
        client: a `distributed.Client` to run on
    """

def match(
    url: str | os.PathLike[str],
    first: object,
    second: object,
    *,
    fmr: float | None = None,
    box: str | Sequence[float] | None = None,
    eyes: str | Sequence[float] | None = None,
    detect: bool | None = None,
) -> faceindex.results.PairAnswer:
    """Say whether two images, or two vectors, show one person. To ask many times, keep an `Index`.

    Args:
        fmr: share of pairs of strangers that may pass as one (0.001)
        box: the face's region
        eyes: the eyes, the picture's left one first
        detect: find the main face in each photo
    """

def query(
    url: str | os.PathLike[str],
    images: object,
    *,
    k: int | None = None,
    box: str | Sequence[float] | None = None,
    eyes: str | Sequence[float] | None = None,
    detect: bool | None = None,
    draw: str | os.PathLike[str] | None = None,
    output: str | os.PathLike[str] | None = None,
    where: str | Sequence[str] | None = None,
    subject_pattern: str | None = None,
    subject_column: str | None = None,
    column: str | None = None,
    include: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] | None = None,
    unlabelled: str | Sequence[str] | None = None,
    id_prefix: str | None = None,
    folders: Literal['people', 'albums'] | None = None,
    encoding: str | None = None,
    fpir: float | None = None,
    threshold_rule: Literal['calibrated', 'paper'] | None = None,
) -> Iterator[faceindex.results.Answer]:
    """Open the index and answer for each image in turn. To search many times, keep an `Index`.

    Args:
        k: matches for each image (10)
        box: the face's region
        eyes: the eyes, the picture's left one first
        detect: find the main face in each photo
        draw: write a contact sheet of the matches
        output: write a row for each match, as Parquet or CSV
        where: on a carried column, such as 'year>=1995'; may repeat
        subject_pattern: take the subject from the relative path (group 1), not from the subfolder
        subject_column: the column or array that names the people
        column: the column or array that holds the images or vectors
        include: take only the paths that match; may repeat
        exclude: leave out the paths that match; may repeat
        unlabelled: paths whose folder is no person, such as 'unsorted/*'; may repeat
        id_prefix: put this before every id, to keep two sources apart
        folders: what a folder's name is (the names and the faces decide)
        encoding: of the names in a zip that does not say, as cp932
        fpir: share of strangers that may get a name (0.01)
        threshold_rule: paper: the largest training distance (calibrated)
    """

def remove(
    url: str | os.PathLike[str],
    *,
    subject: str | Sequence[str] | None = None,
    id: str | Sequence[str] | None = None,
    ids: object | None = None,
    source: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None = None,
    keep_model: bool | None = None,
    workers: int | None = None,
    memory_limit: str | int | None = None,
    scheduler: str | os.PathLike[str] | None = None,
    client: Any = None,
) -> Index:
    """Erase people, images or sources. The result's `changes["similar"]` lists faces to look at.

    Args:
        subject: every image of this person; may repeat
        id: this image; may repeat
        ids: the images in the id column of this CSV or Parquet
        source: this source's rows, which may come back; may repeat
        keep_model: do not refit a model that was trained on the person
        workers: start this many local worker processes
        memory_limit: memory of each local worker, such as 3GB
        scheduler: submit to this scheduler, or scheduler file
        client: a `distributed.Client` to run on
    """

def run(
    job: str | os.PathLike[str],
    *,
    workers: int | None = None,
    memory_limit: str | int | None = None,
    scheduler: str | os.PathLike[str] | None = None,
    client: Any = None,
) -> faceindex.results.JobResults:
    """Build, evaluate and report, or compare, as the file says.

    Args:
        workers: start this many local worker processes
        memory_limit: memory of each local worker, such as 3GB
        scheduler: submit to this scheduler, or scheduler file
        client: a `distributed.Client` to run on
    """

def scan(
    url: str | os.PathLike[str] | Index,
    scenes: object,
    *,
    min_face: int | None = None,
    rule: Literal['gradients', 'literal'] | None = None,
    draw: str | os.PathLike[str] | None = None,
    output: str | os.PathLike[str] | None = None,
    column: str | None = None,
    include: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] | None = None,
    encoding: str | None = None,
    fpir: float | None = None,
    threshold_rule: Literal['calibrated', 'paper'] | None = None,
    workers: int | None = None,
    memory_limit: str | int | None = None,
    scheduler: str | os.PathLike[str] | None = None,
    client: Any = None,
) -> list[faceindex.results.SceneAnswer]:
    """Find and name the faces in each scene: files, folders of them, or arrays.

    Args:
        min_face: width of the smallest face to look for
        rule: literal: the paper's rule on pixels
        draw: write each scene with its boxes and names
        output: write a row for each face, as Parquet or CSV
        column: the column or array that holds the images or vectors
        include: take only the paths that match; may repeat
        exclude: leave out the paths that match; may repeat
        encoding: of the names in a zip that does not say, as cp932
        fpir: share of strangers that may get a name (0.01)
        threshold_rule: paper: the largest training distance (calibrated)
        workers: start this many local worker processes
        memory_limit: memory of each local worker, such as 3GB
        scheduler: submit to this scheduler, or scheduler file
        client: a `distributed.Client` to run on
    """

def serve(
    url: str | os.PathLike[str],
    *,
    port: int | None = None,
    host: str | None = None,
    read_only: bool | None = None,
    tls_cert: str | os.PathLike[str] | None = None,
    tls_key: str | os.PathLike[str] | None = None,
) -> faceindex.server.serving.Server:
    """Start serving an index to a browser and to programs, and return once it answers.

    Args:
        port: 0 takes any that is free (8642)
        host: beyond loopback, it needs --tls-cert (127.0.0.1)
        read_only: search and look, and decide nothing
        tls_cert: a PEM certificate for the names that clients use
        tls_key: its key, unless that is in the same file
    """

def verify(
    url: str | os.PathLike[str],
    *,
    workers: int | None = None,
    memory_limit: str | int | None = None,
    scheduler: str | os.PathLike[str] | None = None,
    client: Any = None,
) -> faceindex.results.Verified:
    """Check every object against its digest, and raise DamagedIndexError to name those that fail.

    Args:
        workers: start this many local worker processes
        memory_limit: memory of each local worker, such as 3GB
        scheduler: submit to this scheduler, or scheduler file
        client: a `distributed.Client` to run on
    """
