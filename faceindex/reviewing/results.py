"""What a `Review` gives. Each is a plain dictionary, and is what the server sends as JSON."""

from typing import Literal, NotRequired, TypedDict

type FindingKind = Literal["misfiled", "alias", "mixed", "duplicate"]


class SeenFace(TypedDict):
    """A face as someone saw it. A decision on it is refused if its stamp is no longer the same."""

    id: str
    stamp: int  # Stands for its pixels, its name and the objections to it.


class Face(SeenFace):
    subject: str | None
    photo: str
    accepted: bool  # Whether its name is from `label --accept`.
    ignored: bool
    refused: list[str]  # The people whom it is said not to be.


class FaceList(TypedDict):
    total: int
    faces: list[Face]  # The first of them.


class SeenPerson(TypedDict):
    """A person as someone saw them. A decision on them is refused if their cover no longer has the name."""

    name: str
    cover: str  # The id of a typical face.
    stamp: int  # Stands for all their faces. To erase them, it must be the same too.


class Person(SeenPerson):
    faces: int
    key: str  # Of their cover, for `whose`. Unlike an id, it gives no name away.


class People(TypedDict):
    total: int
    people: list[Person]  # The first of them.


class PersonFaces(FaceList):
    person: Person
    photos: int


class Overview(TypedDict):
    index: str
    generation: int
    faces: int
    people: int
    unnamed: int  # Without the ignored ones.
    ignored: int
    erasures: int  # It grows when `remove` erases someone, whose pictures a client must then drop.
    has_pictures: bool  # An index of vectors has none.
    has_dates: bool
    read_only: bool


class Progress(TypedDict):
    """The state of a result that takes long to compute."""

    working: bool  # Whether a newer one is on its way.
    step: str | None  # What that is doing, and how far it is.
    outdated: bool  # Whether computing it again could show more.


class Group(TypedDict):
    cover: str  # The id of a typical face, by which `group` knows it.
    stamp: int  # Stands for all its faces.
    faces: int
    suggestion: Person | None


class Groups(Progress):
    total: int
    groups: list[Group]  # The largest of them.
    singles: int  # The unnamed faces that are in no group.


class GroupFaces(FaceList):
    suggestion: Person | None


class Finding(TypedDict):
    kind: FindingKind
    filed: Person | None
    likely: Person | None
    parts: list[list[Face]]  # Its faces. A folder of a few people has a part for each.
    examples: dict[str, list[Face]]  # Other faces of the people in question, by name.
    certainty: float


class Findings(Progress):
    total: int
    findings: list[Finding]  # The surest of them.
    kinds: dict[str, int]  # How many there are of each kind, whichever was asked for.


class SearchResult(FaceList):
    photos: int
    # Of the faces in the image that was searched with, the largest first.
    boxes: NotRequired[list[list[int]]]


class BoxedFace(Face):
    box: list[int] | None  # x, y, width and height, in the upright photo.
    key: str  # As a person's.


class PhotoFacts(TypedDict):
    photo: str
    location: str
    taken: str | None
    faces: list[BoxedFace]


class Decided(TypedDict):
    """A decision that is in the index."""

    faces: int  # How many it changed.
    undo: str | None  # What `undo` takes. None if nothing changed.


class Removed(TypedDict):
    faces: int
    similar: list[str]  # The ids of faces that remain, and look like an erased person's.
