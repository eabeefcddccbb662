"""What the commands return. Each is a plain dictionary, and is what `--json` prints.

Rates lie between 0 and 1, and are None where nothing was measured. A distance is the Euclidean distance
between two codes.
"""

from typing import Literal, NotRequired, TypedDict

# The index


class NetworkInfo(TypedDict):
    name: str
    sha256: str


class NetworkInput(TypedDict):
    """The convention that was found for the embedder."""

    range: str  # "0 to 255", "-1 to 1" or "0 to 1".
    channels: str  # "RGB" or "BGR".


class IndexSummary(TypedDict):
    """What an index holds, and the settings that it has stored."""

    index: str
    images: int
    subjects: int
    code_length: int | None
    rejected: int
    rejects: list[str]  # The addresses of their tables.
    synthetic: bool
    encoded: bool
    model: str | None  # An id that changes when the meaning of the codes does.
    preset: str | None
    descriptor: str | None
    method: str | None
    pca_dims: int | None
    whiten_dims: int | None
    trained_images: int | None
    size: list[int] | None
    crop: list[float] | None
    detect: bool
    faces: str
    min_face: int | None
    faceless: int
    detector: NetworkInfo | None
    network: NetworkInfo | None
    network_input: NetworkInput | None
    vector_length: int | None
    fpir: float
    threshold_rule: str
    sources: list[str]
    unfinished: int
    format: int
    generation: int


class Info(IndexSummary):
    kernel: str


class Changes(TypedDict, total=False):
    """What a command that writes did to the index. It has only the keys that apply to that command."""

    changed: bool
    fitted: bool
    # From `build`, `ingest` and `add`.
    added: int
    replaced: int
    pruned: int
    missing: int
    unlistable: int
    folders: str  # "people" or "albums", in the run that decides it.
    lost_labels: int  # User labels whose photos were read again, and whose faces were not found there.
    kept_out: int
    guarded: list[
        str
    ]  # Photos that have lost a face to `remove`, and showed one that the index does not hold.
    skipped: int
    # From `remove`.
    removed: int
    trained_on: bool
    similar: list[str] | None
    model_dropped: bool
    # From `label`.
    labelled: int
    decided: int  # The faces in a table of refusals, or of faces to ignore or reconsider.
    withdrawn: int  # Names that `--accept` had given, and that are taken back.


class Written(Info, Changes):
    """An index after a command has written to it, and what that command did."""


class Verified(TypedDict):
    index: str
    ok: bool
    objects: int
    images: int


# Searches


class Match(TypedDict):
    """A face of the index. Its carried columns are keys too: read them with `get`."""

    id: str
    subject: str | None
    distance: float


class Verdict(TypedDict):
    """Whether a face is someone who is enrolled."""

    decision: Literal["known", "unknown", "uncalibrated"]
    subject: str | None
    reason: str | None  # Why it is not known.
    distance: float | None  # To the nearest labelled face.
    threshold: float | None
    fpir: float | None  # The share of strangers who would come this near.


class Answer(TypedDict):
    """`query`'s answer for one image. One that cannot be read has `error` in place of all the rest."""

    query: str | int
    error: NotRequired[str]
    decision: NotRequired[Literal["known", "unknown", "uncalibrated"]]
    subject: NotRequired[str | None]
    reason: NotRequired[str | None]
    distance: NotRequired[float | None]
    threshold: NotRequired[float | None]
    fpir: NotRequired[float | None]
    matches: NotRequired[list[Match]]


class SceneFace(Verdict):
    box: list[int]  # x, y, width and height.
    score: float
    nearest: Match | None


class SceneAnswer(TypedDict):
    """`scan`'s answer for one scene. One that cannot be read has `error` in place of `faces`."""

    scene: str | int
    error: NotRequired[str]
    faces: NotRequired[list[SceneFace]]
    drawn: NotRequired[str]


class PairAnswer(TypedDict):
    """`match`'s answer."""

    first: str
    second: str
    distance: float
    decision: Literal["same", "different", "uncalibrated"]
    reason: str | None
    threshold: float | None
    fmr: float | None  # The share of pairs of strangers who come this near.


class FoundFace(Match):
    photo: str
    box: list[int] | None
    location: str


class FoundFaces(TypedDict):
    faces: list[FoundFace]


# Curation


class Grouping(TypedDict):
    index: str
    faces: int
    groups: int
    alone: int  # The groups of one face.
    left_out: int  # Poor faces that are in no group.
    largest: list[int]
    suggested: int
    threshold: float | None
    search: Literal["exact", "cells"]
    recall: float  # Of the neighbours that belong together, on a sample.
    searched: int  # The faces that were grouped anew. The others kept their last groups.
    output: str | None
    report: str | None
    reason: str | None  # Why there was no face to group.


class Exported(TypedDict):
    index: str
    dest: str
    form: str  # What `--as` said.
    faces: int  # The named ones that the options chose.
    written: int  # Files.
    unchanged: int  # Files that were already as they should be.
    deleted: int  # Pictures that an earlier export had filed under a name which is no longer theirs.
    overruled: int  # Faces whose sidecar keeps the other name that a person's tag gives them.
    as_faces: int  # Photos that were data in Python, for which the aligned face stands in.
    skipped: int  # Photos that could not be exported.
    problems: list[str]  # Why, for the first few of them.
    reason: str | None  # Why there was no face to export.


class AuditFinding(TypedDict):
    kind: Literal["misfiled", "alias", "mixed", "duplicate"]
    ids: list[str]
    subjects: list[str | None]  # The filed one, and the likely one.
    certainty: float
    parts: NotRequired[list[int]]  # In a mixed folder: how many of the ids, in turn, each person has.


class Audit(TypedDict):
    index: str
    faces: int
    findings: list[AuditFinding]
    search: Literal["exact", "cells"]
    recall: float  # Of the copies or of the impostors that matter, on a sample, whichever is less.
    output: str | None
    report: str | None


# Evaluation


class ClosedSetRates(TypedDict):
    probes: int
    rank1: float | None
    rank1_interval: list[float] | None


class OpenSetRates(TypedDict):
    fpir: float | None
    fnir: float | None


class RatesAtThreshold(OpenSetRates):
    threshold: float | None


class FnirAtFpir(RatesAtThreshold):
    target: float


class FnmrAtFmr(TypedDict):
    target: float
    fmr: float
    fnmr: float
    threshold: float | None


class OpenSetCurve(TypedDict):
    fpir: list[float]
    fnir: list[float]


class DetCurve(TypedDict):
    fmr: list[float]
    fnmr: list[float]


class IdentificationRates(ClosedSetRates):
    non_mated: int
    cmc: list[float]
    map: float | None
    fnir_at_fpir: list[FnirAtFpir]
    open_set: OpenSetCurve


class VerificationRates(TypedDict):
    eer: float | None
    fnmr_at_fmr: list[FnmrAtFmr]
    det: DetCurve


class PairCounts(TypedDict):
    genuine: int
    impostor: int
    sampled: bool


class PairErrorRates(TypedDict):
    fmr: float | None
    fmr_within: float | None
    fnmr: float | None


class GroupSearchRates(ClosedSetRates, OpenSetRates, PairErrorRates):
    value: str | None


class SearchBreakdown(TypedDict):
    column: str
    fpir_target: float
    fmr_target: float
    groups: list[GroupSearchRates]


class GroupPairRates(PairErrorRates):
    value: str | None
    pairs: int
    accuracy: float


class PairBreakdown(TypedDict):
    column: str
    fmr_target: float
    groups: list[GroupPairRates]


class EvaluatedIndex(IndexSummary):
    """What both kinds of evaluation start with."""

    report: str | None
    charts: str | None
    rejected_probes: int


class SearchEvaluation(EvaluatedIndex, IdentificationRates, VerificationRates):
    """`evaluate`'s result."""

    protocol: str
    match: str
    max_rank: int
    unlabelled: int
    distractors: int
    duplicates: int
    pairs: PairCounts
    at_index_threshold: RatesAtThreshold
    by: SearchBreakdown | None


class FoldAccuracy(TypedDict):
    fold: str
    pairs: int
    accuracy: float
    threshold: float | None


class PairEvaluation(EvaluatedIndex, VerificationRates):
    """`evaluate`'s result with `pairs`."""

    protocol: str
    pairs: int
    genuine: int
    impostor: int
    rejected_pairs: int
    accuracy: float
    accuracy_error: float
    folds: list[FoldAccuracy]
    by: PairBreakdown | None


class CurvePoint(TypedDict):
    features: int
    rank1: float


class MethodRates(TypedDict):
    rank1: float
    rank1_interval: list[float]
    code_length: int
    pca_dims: int
    match: str
    curve: list[CurvePoint]
    peak: CurvePoint | None


class MethodDifference(TypedDict):
    method: str
    baseline: str
    difference: float
    interval: list[float]


class Spectra(TypedDict):
    pca: list[float]
    within: dict[str, list[float]]  # By the number of principal components.


class Comparison(TypedDict):
    """`compare`'s result."""

    source: str
    synthetic: bool
    protocol: str
    train_per_subject: int | None
    splits: int
    images: int
    subjects: int
    dropped_subjects: int
    probes: int
    duplicates: int
    rejected: int
    methods: dict[str, MethodRates]
    differences: list[MethodDifference]
    skipped: dict[str, str]  # Why each method that is missing could not run.
    report: str | None
    charts: str | None
    spectra: Spectra


# Whole jobs


class JobResults(TypedDict, total=False):
    """The result of each command that a job file ran."""

    build: Written
    label: Written
    evaluate: SearchEvaluation | PairEvaluation
    audit: Audit
    group: Grouping
    find: FoundFaces
    export: Exported
    compare: Comparison


class DemoResults(TypedDict):
    build: Written
    evaluate: SearchEvaluation
    scan: SceneAnswer
