"""The routes that show a review. Each is the method of `Review` that it calls."""

from base64 import b64encode
from typing import Annotated

from fastapi import APIRouter, Body, Query, Request, Response

from faceindex.reviewing.results import (
    FaceList,
    FindingKind,
    Findings,
    GroupFaces,
    Groups,
    Overview,
    People,
    Person,
    PersonFaces,
    PhotoFacts,
    SearchResult,
)
from faceindex.server.common import IMAGE_BODY, JPEG, TheReview, in_turn

_PATIENCE = 0.1  # Seconds that a request waits for a grouping or an audit. The app then asks again.
_LARGEST_SIDE = 4096
_DATE = r"^[0-9]{4}(-[0-9]{2}){0,2}$"

type Count = Annotated[int, Query(ge=0, le=1_000_000, description="how many to list")]
type FaceId = Annotated[str, Query(description="the id of a face")]
type Again = Annotated[bool, Query(description="compute it anew")]
type Names = Annotated[list[str] | None, Query(description="people who must all be in the photo")]
type Date = Annotated[str | None, Query(pattern=_DATE, description="a year, a month or a day")]

router = APIRouter(prefix="/api", tags=["views"])


@router.get("/overview")
def overview(review: TheReview) -> Overview:
    """Count the people and the unnamed faces. `generation` grows with every commit."""
    return review.overview()


@router.get("/people")
def people(review: TheReview, matching: str = "", count: Count = 100) -> People:
    """List the people whose names have these words."""
    return review.people(matching, count)


@router.get("/person")
def person(review: TheReview, name: str, count: Count = 1000) -> PersonFaces:
    """List a person's faces, the least typical first."""
    return review.person(name, count)


@router.get("/whose")
def whose(review: TheReview, key: Annotated[str, Query(description="a person's or a face's key")]) -> Person:
    """Give the person who now has a face."""
    return review.whose(key)


@router.get("/candidates")
def candidates(review: TheReview, name: str, count: Count = 1000) -> FaceList:
    """List the unnamed faces that may be a person's."""
    return review.candidates(name, count)


@router.get("/groups")
def groups(review: TheReview, count: Count = 40, again: Again = False) -> Groups:
    """List the groups of unnamed faces, the largest first. Ask again while it is `working`."""
    return review.groups(count, again=again, wait=_PATIENCE)


@router.get("/group")
def group(review: TheReview, id: FaceId) -> GroupFaces:
    """List every face of a face's group, the least typical first."""
    return review.group(id)


@router.get("/singles")
def singles(review: TheReview, count: Count = 1000) -> FaceList:
    """List the unnamed faces that are in no group."""
    return review.singles(count)


@router.get("/ignored")
def ignored(review: TheReview, count: Count = 1000) -> FaceList:
    """List the faces that are ignored."""
    return review.ignored(count)


@router.get("/findings")
def findings(
    review: TheReview, count: Count = 30, kind: FindingKind | None = None, again: Again = False
) -> Findings:
    """List the audit's open findings, the surest first. Ask again while it is `working`."""
    return review.findings(count, kind=kind, again=again, wait=_PATIENCE)


@router.get("/search")
def search(
    review: TheReview, name: Names = None, since: Date = None, until: Date = None, count: Count = 1000
) -> SearchResult:
    """List faces by their names and their photos' dates, the latest first."""
    return review.search(names=name or (), since=since, until=until, count=count)


@router.post("/search", openapi_extra=IMAGE_BODY)
async def search_by_image(
    request: Request,
    review: TheReview,
    face: Annotated[int, Query(ge=0, description="which of the image's faces, from 0 for the largest")] = 0,
    name: Names = None,
    since: Date = None,
    until: Date = None,
    count: Count = 1000,
) -> SearchResult:
    """List the faces of the person in an image, the nearest first."""
    image = await request.body()
    return await in_turn(
        request,
        lambda: review.search(image, face=face, names=name or (), since=since, until=until, count=count),
    )


@router.get("/photo")
def photo(review: TheReview, id: FaceId) -> PhotoFacts:
    """Describe a face's photo, with the boxes of all its faces."""
    return review.photo(id)


@router.get("/face.jpg", response_class=Response, responses={200: JPEG})
def face_picture(review: TheReview, id: FaceId) -> Response:
    """Give the aligned face."""
    return Response(review.face_picture(id), media_type="image/jpeg")


@router.post("/face-pictures")
def face_pictures(
    review: TheReview, ids: Annotated[list[str], Body(embed=True, max_length=200)]
) -> dict[str, str]:
    """Give many aligned faces at once: JPEGs in base64, by id."""
    return {face_id: b64encode(jpeg).decode() for face_id, jpeg in review.face_pictures(ids).items()}


@router.get("/photo.jpg", response_class=Response, responses={200: JPEG})
async def photo_picture(
    request: Request,
    review: TheReview,
    id: FaceId,
    side: Annotated[int, Query(ge=16, le=_LARGEST_SIDE)] = 2048,
) -> Response:
    """Give a face's whole photo. The header `Photo-Size` has the width and height that boxes refer to."""
    jpeg, (width, height) = await in_turn(request, lambda: review.photo_picture(id, side))
    return Response(jpeg, media_type="image/jpeg", headers={"Photo-Size": f"{width}x{height}"})
